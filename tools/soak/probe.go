package main

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/weirmq/weir/tools/internal/weirproc"
)

const (
	// liveHeap and diskBytes name the figures of a sample that are not metrics.
	liveHeap    = "live heap"
	diskBytes   = "disk bytes"
	compactions = "weir_compactions_total"
)

// mustEmpty are the metrics that are 0 in a broker with no clients and no state.
var mustEmpty = []string{
	"weir_connections", `weir_sessions{state="online"}`, `weir_sessions{state="offline"}`, "weir_subscriptions",
	"weir_queued_messages", "weir_queued_bytes", "weir_inflight_messages", "weir_queue_memory_bytes",
	"weir_input_memory_bytes", "weir_mailbox_backlog_bytes", "weir_retained_messages", "weir_retained_bytes",
}

// A sample is the broker's metrics at one moment.
type sample map[string]float64

func (s sample) String() string {
	var parts []string
	for _, g := range gauges {
		parts = append(parts, g.name+" "+g.format(s[g.metric]))
	}
	return strings.Join(parts, ", ")
}

// A probe looks into the brokers through their admin addresses. Its figures are their sums.
type probe struct {
	brokers    []*weirproc.Process
	token, dir string
}

func (p probe) metrics() (sample, error) {
	sum := make(sample)
	for _, broker := range p.brokers {
		metrics, err := broker.Metrics()
		if err != nil {
			return nil, err
		}
		for name, value := range metrics {
			sum[name] += value
		}
	}
	return sum, nil
}

func (p probe) liveBytes() (total float64, err error) {
	for _, broker := range p.brokers {
		// This form of the profile ends with the runtime's figures, as they were just after a collection.
		profile, err := p.get(broker, "/debug/pprof/heap?gc=1&debug=1")
		if err != nil {
			return 0, err
		}
		var live float64
		_, figures, _ := strings.Cut(profile, "\n# HeapAlloc = ")
		if _, err := fmt.Sscan(figures, &live); err != nil {
			return 0, fmt.Errorf("the heap profile has no HeapAlloc: %w", err)
		}
		total += live
	}
	return total, nil
}

func (p probe) sample() (sample, error) {
	live, err := p.liveBytes()
	if err != nil {
		return nil, err
	}
	s, err := p.metrics()
	if err != nil {
		return nil, err
	}
	s[liveHeap] = live
	if s[diskBytes], err = p.dataBytes(); err != nil {
		return nil, err
	}
	for _, g := range gauges {
		if _, found := s[g.metric]; !found {
			return nil, fmt.Errorf("the broker has no metric %s", g.metric)
		}
	}
	return s, nil
}

func (p probe) data() string { return filepath.Join(p.dir, "data") }

// dataBytes adds up the files themselves, since the broker would not count one that it has forgotten.
func (p probe) dataBytes() (total float64, err error) {
	err = filepath.Walk(p.data(), func(_ string, info fs.FileInfo, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil // compacted since it was listed
		}
		if err == nil && info.Mode().IsRegular() {
			total += float64(info.Size())
		}
		return err
	})
	return total, err
}

func (p probe) saveHeap(name string) error {
	profile, err := p.get(p.brokers[0], "/debug/pprof/heap?gc=1")
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(p.dir, name), []byte(profile), 0o644)
}

func (p probe) get(broker *weirproc.Process, path string) (string, error) {
	status, body, err := broker.GetAs(p.token, path)
	if err == nil && status != http.StatusOK {
		err = fmt.Errorf("%s: status %d: %s", path, status, body)
	}
	return body, err
}

// awaitEmpty waits for the broker to hold nothing, and returns what it still holds at the limit.
func (p probe) awaitEmpty(limit time.Duration) ([]string, error) {
	ticker := time.NewTicker(leastInterval)
	defer ticker.Stop()
	for deadline := time.Now().Add(limit); ; <-ticker.C {
		metrics, err := p.metrics()
		if err != nil {
			return nil, err
		}
		var leftovers []string
		for _, name := range mustEmpty {
			value, found := metrics[name]
			if !found {
				return nil, fmt.Errorf("the broker has no metric %s", name)
			}
			if value != 0 {
				leftovers = append(leftovers, fmt.Sprintf("%s %.0f", name, value))
			}
		}
		if len(leftovers) == 0 || time.Now().After(deadline) {
			return leftovers, nil
		}
	}
}
