package main

import (
	"fmt"
	"slices"
)

const mebibyte = 1 << 20

// A gauge is something that must stay flat.
type gauge struct {
	name, metric string
	bytes        bool
	// quantile picks the level of a stretch of samples. A low one sees the floor
	// under bursts of work, which a leak raises; 1 sees the peaks of a sawtooth.
	quantile float64
	// The level may rise by this share of itself, or by this amount if that is more.
	share, amount float64
}

var gauges = []gauge{
	{name: "resident memory", metric: "process_resident_memory_bytes", bytes: true, quantile: 0.5, share: 0.1, amount: 4 * mebibyte},
	{name: "live heap", metric: liveHeap, bytes: true, quantile: 0.25, share: 0.05, amount: mebibyte / 2},
	{name: "disk", metric: diskBytes, bytes: true, quantile: 1, share: 0.25, amount: mebibyte},
	{name: "goroutines", metric: "go_goroutines", quantile: 0.25, amount: 3},
	{name: "descriptors", metric: "process_open_fds", quantile: 0.25, amount: 8},
}

// A trend compares the first and the last third of the samples.
type trend struct{ early, late, allowed float64 }

func (t trend) grew() bool { return t.late-t.early > t.allowed }

// thirds returns the first and the last third of the samples, of which there must be some.
func thirds(samples []sample) (first, last []sample) {
	third := max(len(samples)/3, 1)
	return samples[:third], samples[len(samples)-third:]
}

func (g gauge) judge(samples []sample) trend {
	first, last := thirds(samples)
	early := g.level(first)
	return trend{early: early, late: g.level(last), allowed: max(g.share*early, g.amount)}
}

func (g gauge) level(samples []sample) float64 {
	values := make([]float64, len(samples))
	for i, s := range samples {
		values[i] = s[g.metric]
	}
	slices.Sort(values)
	return values[int(g.quantile*float64(len(values)-1))]
}

func (g gauge) format(value float64) string {
	if g.bytes {
		return fmt.Sprintf("%.2f MiB", value/mebibyte)
	}
	return fmt.Sprintf("%.0f", value)
}
