package metrics

import (
	"bytes"
	"strings"

	"github.com/VictoriaMetrics/metrics"
)

// processFamilies are those of the library's that Prometheus's own Go client has too.
var processFamilies = []struct{ name, kind, help string }{
	{"process_cpu_seconds_total", "counter", "User and system processor time."},
	{"process_resident_memory_bytes", "gauge", "Resident memory."},
	{"process_virtual_memory_bytes", "gauge", "Virtual memory."},
	{"process_start_time_seconds", "gauge", "When the process started, in Unix time."},
	{"process_open_fds", "gauge", "Open file descriptors."},
	{"process_max_fds", "gauge", "The limit on open file descriptors."},
	{"go_info", "gauge", "Always 1, with the version of Go as a label."},
	{"go_goroutines", "gauge", "Goroutines."},
	{"go_threads", "gauge", "Threads of the operating system."},
	{"go_gc_duration_seconds", "summary", "Pauses for garbage collection."},
	{"go_memstats_alloc_bytes_total", "counter", "Bytes ever allocated on the heap."},
	{"go_memstats_mallocs_total", "counter", "Objects ever allocated on the heap."},
	{"go_memstats_heap_alloc_bytes", "gauge", "Heap objects that have not been freed."},
	{"go_memstats_heap_inuse_bytes", "gauge", "Heap spans that are in use."},
	{"go_memstats_heap_idle_bytes", "gauge", "Heap spans that are not in use."},
	{"go_memstats_heap_released_bytes", "gauge", "Idle heap that has been given back to the system."},
	{"go_memstats_stack_inuse_bytes", "gauge", "Stacks that are in use."},
	{"go_memstats_next_gc_bytes", "gauge", "The size of the heap at which the next collection is due."},
	{"go_memstats_sys_bytes", "gauge", "Memory that Go has had from the system."},
}

// process writes the chosen families, as far as this system has them.
func (p page) process() {
	var all bytes.Buffer
	metrics.WriteProcessMetrics(&all)
	metrics.WriteFDMetrics(&all)
	samples := make(map[string]string)
	for line := range strings.Lines(all.String()) {
		if end := strings.IndexAny(line, "{ "); end > 0 {
			samples[line[:end]] += line
		}
	}
	for _, f := range processFamilies {
		lines := samples[f.name]
		if f.kind == "summary" {
			lines += samples[f.name+"_sum"] + samples[f.name+"_count"]
		}
		if lines != "" {
			p.family(f.name, f.kind, f.help)
			p.WriteString(lines)
		}
	}
}
