package main

import (
	"io"
	"testing"

	"github.com/weirmq/weir/tools/internal/weirproc"
)

func TestKills(t *testing.T) {
	binary, err := weirproc.Build(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	kill := func(t *testing.T, kills int, settings ...string) report {
		t.Helper()
		t.Parallel()
		result, err := run(options{binary: binary, dir: t.TempDir(), kills: kills, seed: 1, settings: settings, progress: io.Discard})
		if err != nil {
			t.Fatal(err)
		}
		return result
	}
	for mode, kills := range map[string]int{"always": 25, "interval": 10} {
		t.Run("nothing is lost with "+mode, func(t *testing.T) {
			if result := kill(t, kills, "store.sync="+mode); result.verdict() != nil || result.kills != kills {
				t.Errorf("%v:\n%v", result.verdict(), result)
			}
		})
	}
	t.Run("a broker with no disk is caught", func(t *testing.T) {
		if result := kill(t, 10, "store.sync=memory"); result.verdict() == nil || result.lost == 0 || result.lostSessions == 0 {
			t.Errorf("no loss was found:\n%v", result)
		}
	})
}

func TestLedger(t *testing.T) {
	for _, test := range []struct {
		name    string
		qos     byte
		arrived []int
		want    tally
	}{
		{"all in order", 2, []int{1, 2, 3}, tally{delivered: 3}},
		{"a gap", 2, []int{1, 3}, tally{delivered: 2, lost: 1}},
		{"a missing end", 2, []int{1}, tally{delivered: 1, lost: 2}},
		{"twice at QoS 2", 2, []int{1, 2, 2, 3}, tally{delivered: 3, duplicates: 1}},
		{"twice at QoS 1", 1, []int{1, 2, 1, 2, 3}, tally{delivered: 3, repeated: 2}},
		{"swapped", 1, []int{1, 3, 2}, tally{delivered: 2, outOfOrder: 1}},
	} {
		t.Run(test.name, func(t *testing.T) {
			from := stream{qos: 2}
			l := newLedger([]stream{from}, test.qos, 1)
			for _, number := range test.arrived {
				l.record(from.topic(number), from.payload(number))
			}
			if l.lost = l.missing(from, 3); l.tally != test.want {
				t.Errorf("got %+v, want %+v", l.tally, test.want)
			}
			if l.record(from.topic(4), append(from.payload(4), 1)); l.corrupt != 1 {
				t.Error("a changed payload passed")
			}
		})
	}
}
