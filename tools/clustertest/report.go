package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weirmq/weir/tools/internal/history"
)

// shownViolations is how many of each kind a cluster's failure spells out.
const shownViolations = 5

// What a report counts, beside faults and violations.
const (
	allFaults      = "faults"
	notBegun       = "faults for which there was no time"
	storesReplaced = "stores found damaged"
	logsReplaced   = "etcd's files found damaged"
	exits          = "exits of a node with a flipped bit"
	acknowledged   = "messages acknowledged"
	wills          = "wills accepted"
	delivered      = "deliveries"
	retainedWrites = "retained values written"
	retainedReads  = "retained values read"
)

// A timing is something that is measured, and the most that it should take, if there is such a bar. A busy machine
// can miss that, so it is reported and fails nothing.
type timing struct {
	name string
	bar  time.Duration
}

var (
	afterFollower = timing{"acknowledging after a follower's kill", 3 * time.Second}
	afterLeader   = timing{"acknowledging after the leader's kill", 3 * time.Second}
	afterAll      = timing{"acknowledging after a start of all", 0}
	untilWill     = timing{"a dead node's will", 15 * time.Second}
)

// report is the outcome of a test. The clusters fill it side by side, and it is read once all have ended.
type report struct {
	progress io.Writer
	began    time.Time

	mu       sync.Mutex
	counts   map[string]int
	times    map[timing][]time.Duration
	skips    []string
	failures []error
}

func newReport(progress io.Writer) *report {
	return &report{progress: progress, began: time.Now(), counts: make(map[string]int), times: make(map[timing][]time.Duration)}
}

func (r *report) count(name string, more int) (total int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.counts[name] += more
	return r.counts[name]
}

func (r *report) struck(f fault) {
	r.count(f.name, 1)
	if total := r.count(allFaults, 1); total%progressEvery == 0 {
		_, _ = fmt.Fprintf(r.progress, "%d faults in %v\n", total, time.Since(r.began).Round(time.Second))
	}
}

func (r *report) measured(t timing, took time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.times[t] = append(r.times[t], took)
}

func (r *report) skip(f fault, why error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.skips = append(r.skips, fmt.Sprintf("%s: %v", f.name, why))
}

func (r *report) fail(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failures = append(r.failures, err)
}

// check counts and judges a cluster's history.
func (r *report) check(cluster int, h *history.History) {
	for m := range h.Acknowledged() {
		if m.Stream == history.WillStream {
			r.count(wills, 1)
		} else {
			r.count(acknowledged, 1)
		}
	}
	for _, inbox := range h.Inboxes {
		r.count(delivered, len(inbox.Deliveries))
	}
	for _, a := range h.Accesses {
		if !a.Writes {
			r.count(retainedReads, 1)
		} else if a.Answered != 0 {
			r.count(retainedWrites, 1)
		}
	}
	shown := make(map[history.Kind]int)
	for _, v := range h.Check() {
		r.count(string(v.Kind), 1)
		if shown[v.Kind]++; shown[v.Kind] <= shownViolations {
			r.fail(fmt.Errorf("cluster %d: %v", cluster, v))
		}
	}
}

func (r *report) verdict() error {
	if len(r.failures) == 0 && r.counts[acknowledged] == 0 {
		return errors.New("nothing was acknowledged, so nothing was tested")
	}
	return errors.Join(r.failures...)
}

func (r *report) String() string {
	var text strings.Builder
	rows := func(indent string, names ...string) {
		for _, name := range names {
			fmt.Fprintf(&text, "%-38s %d\n", indent+name, r.counts[name])
		}
	}
	rows("", allFaults)
	rows("  ", faultNames()...)
	rows("", notBegun, storesReplaced, logsReplaced, exits, acknowledged, wills, delivered, retainedWrites, retainedReads)
	for _, kind := range history.Kinds {
		rows("", string(kind))
	}
	for _, t := range []timing{afterFollower, afterLeader, afterAll, untilWill} {
		times := slices.Sorted(slices.Values(r.times[t]))
		if len(times) == 0 {
			continue
		}
		fmt.Fprintf(&text, "%-38s median %.2f s, longest %.2f s, of %d", t.name, times[len(times)/2].Seconds(), times[len(times)-1].Seconds(), len(times))
		if within, _ := slices.BinarySearch(times, t.bar+1); t.bar > 0 {
			fmt.Fprintf(&text, "; %d over %v", len(times)-within, t.bar)
		}
		text.WriteByte('\n')
	}
	for _, skip := range slices.Compact(slices.Sorted(slices.Values(r.skips))) {
		fmt.Fprintf(&text, "skipped %s\n", skip)
	}
	return text.String()
}
