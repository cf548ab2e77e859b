package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// report is the outcome of a run in which every message arrived.
type report struct {
	// samples follow the warm-up. There is at least one.
	samples []sample
	// played counts the scenes by name.
	played    map[string]int
	delivered int64
	// leftovers is what the broker still held after the churn.
	leftovers []string
}

func (r report) verdict() error {
	var faults []error
	for _, g := range gauges {
		if t := g.judge(r.samples); t.grew() {
			faults = append(faults, fmt.Errorf("%s grew from %s to %s", g.name, g.format(t.early), g.format(t.late)))
		}
	}
	if first, _ := thirds(r.samples); increase(first, compactions) == 0 {
		faults = append(faults, errors.New("the log was not compacted in the first third after the warm-up, so its peak is unknown: if the run was short, raise -duration or -rate"))
	}
	if len(r.leftovers) > 0 {
		faults = append(faults, fmt.Errorf("left after the churn: %s", strings.Join(r.leftovers, ", ")))
	}
	return errors.Join(faults...)
}

func increase(samples []sample, counter string) float64 {
	return samples[len(samples)-1][counter] - samples[0][counter]
}

func (r report) String() string {
	var text strings.Builder
	var played []string
	for _, name := range slices.Sorted(maps.Keys(r.played)) {
		played = append(played, fmt.Sprint(name, " ", r.played[name]))
	}
	fmt.Fprintf(&text, "scenes: %s\n%d deliveries checked, none lost\n", strings.Join(played, ", "), r.delivered)
	fmt.Fprintf(&text, "after the warm-up: %.0f connections, %.0f compactions, %.0f s of the broker's processor time\n\n",
		increase(r.samples, "weir_connections_accepted_total"), increase(r.samples, compactions), increase(r.samples, "process_cpu_seconds_total"))
	const row = "%-16s %12s %12s %13s  %s\n"
	fmt.Fprintf(&text, row, "", "first third", "last third", "allowed rise", "verdict")
	for _, g := range gauges {
		t, verdict := g.judge(r.samples), "flat"
		if t.grew() {
			verdict = "GREW"
		}
		fmt.Fprintf(&text, row, g.name, g.format(t.early), g.format(t.late), g.format(t.allowed), verdict)
	}
	return text.String()
}
