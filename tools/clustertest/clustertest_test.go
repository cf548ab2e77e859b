package main

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirmq/weir/tools/internal/history"
	"github.com/weirmq/weir/tools/internal/weirproc"
)

func TestFaults(t *testing.T) {
	binary, err := weirproc.Build(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	strike := func(t *testing.T, schedules [][]fault, plant bool) *report {
		t.Helper()
		t.Parallel()
		dir := t.TempDir()
		t.Cleanup(func() {
			logs, _ := filepath.Glob(filepath.Join(dir, "*", "log")) // the pattern is valid
			for _, path := range logs {
				if text, _ := os.ReadFile(path); t.Failed() {
					t.Logf("%s:\n%s", path, text[max(0, len(text)-20_000):])
				}
			}
		})
		return run(options{binary: binary, dir: dir, schedules: schedules, seed: 1, pause: defaultPause, plant: plant, progress: io.Discard})
	}
	t.Run("no kind breaks a promise", func(t *testing.T) {
		result := strike(t, schedule(faults, len(faults), 5, 1), false)
		if t.Logf("\n%v", result); result.verdict() != nil {
			t.Fatal(result.verdict())
		}
		for _, name := range append(faultNames(), wills, retainedWrites, retainedReads) {
			if result.counts[name] == 0 && !strings.Contains(strings.Join(result.skips, " "), name) {
				t.Errorf("the count of %s is 0", name)
			}
		}
	})
	t.Run("a swallowed publish is caught", func(t *testing.T) {
		result := strike(t, [][]fault{nil}, true)
		if result.verdict() == nil || result.counts[string(history.Lost)] == 0 {
			t.Fatalf("no loss was found: %v\n%v", result.verdict(), result)
		}
		for _, failure := range result.failures {
			if !strings.Contains(failure.Error(), "lacks message 0 of stream 0,") {
				t.Errorf("besides: %v", failure)
			}
		}
	})
}

func TestAScheduleFollowsTheWeights(t *testing.T) {
	total := 0
	for _, f := range faults {
		total += f.weight
	}
	counts := make(map[string]int)
	for _, list := range schedule(faults, 5*total, 10, 1) {
		for _, f := range list {
			counts[f.name]++
		}
	}
	for _, f := range faults {
		if counts[f.name] != 5*f.weight {
			t.Errorf("%s comes %d times, want %d", f.name, counts[f.name], 5*f.weight)
		}
	}
}
