package main

import (
	"math/rand/v2"
	"strings"
	"testing"
)

// healthy returns the samples of a flat run: noise, bursts, and a sawtooth on disk.
func healthy() []sample {
	random := rand.New(rand.NewPCG(1, 1))
	samples := make([]sample, 180)
	for i := range samples {
		burst := float64(random.IntN(10) / 9)
		samples[i] = sample{
			"process_resident_memory_bytes": (40 + 6*random.Float64() + 20*burst) * mebibyte,
			liveHeap:                        (5 + random.Float64()/2 + 6*burst) * mebibyte,
			diskBytes:                       float64(1+i%41) / 2 * mebibyte,
			"go_goroutines":                 20 + 30*burst,
			"process_open_fds":              float64(30+random.IntN(10)) + 60*burst,
			compactions:                     float64(i / 41),
		}
	}
	return samples
}

func TestJudge(t *testing.T) {
	rising := func(metric string, total float64) func(int, sample) {
		return func(i int, s sample) { s[metric] += total * float64(i) / 180 }
	}
	for _, test := range []struct {
		name   string
		change func(i int, s sample)
		want   string
	}{
		{"flat", func(int, sample) {}, ""},
		{"falling", rising(liveHeap, -3*mebibyte), ""},
		{"a spike at the end", func(i int, s sample) { s[liveHeap] *= float64(1 + 9*(i/175)) }, ""},
		{"resident memory", rising("process_resident_memory_bytes", 12*mebibyte), "resident memory grew"},
		{"a slow leak", rising(liveHeap, 1.5*mebibyte), "live heap grew"},
		{"a step", func(i int, s sample) { s[liveHeap] += float64(i / 100 * mebibyte) }, "live heap grew"},
		{"a rising sawtooth", rising(diskBytes, 16*mebibyte), "disk grew"},
		{"goroutines", rising("go_goroutines", 10), "goroutines grew"},
		{"descriptors", rising("process_open_fds", 20), "descriptors grew"},
		{"no compaction", func(_ int, s sample) { s[compactions] = 0 }, "the log was not compacted"},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := report{samples: healthy()}
			for i, s := range r.samples {
				test.change(i, s)
			}
			err := r.verdict()
			if (err == nil) != (test.want == "") || err != nil && (!strings.HasPrefix(err.Error(), test.want) || strings.Contains(err.Error(), "\n")) {
				t.Errorf("got %v, want only %q:\n%v", err, test.want, r)
			}
			if strings.Contains(r.String(), "GREW") != strings.HasSuffix(test.want, "grew") {
				t.Errorf("the table disagrees with %v:\n%v", err, r)
			}
		})
	}
}
