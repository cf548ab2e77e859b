package sim

import (
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/weirmq/weir/engine/internal/durable/record"
)

const (
	quickSeeds, spareSeeds = 60, 300
	// firstSpare reaches the rarest race.
	firstSpare = 178
)

var (
	seeds   = flag.Uint64("seeds", quickSeeds, "how many seeds to run")
	seed    = flag.Uint64("seed", 1, "the first seed")
	verbose = flag.Bool("steps", false, "print every step and record of a run that fails")
)

func simulate(t *testing.T, w *world) *world {
	t.Helper()
	synctest.Test(t, func(*testing.T) { w.run() })
	return w
}

func TestSimulation(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var reached raceCounts
	failures := 0
	run := func(t *testing.T, n uint64) {
		mu.Lock()
		enough := failures >= 20
		mu.Unlock()
		if enough {
			t.Skip("enough seeds have failed")
		}
		w := simulate(t, newWorld(n))
		mu.Lock()
		defer mu.Unlock()
		for r, count := range w.reached {
			reached[r] += min(count, 1)
		}
		if w.violation == nil {
			return
		}
		failures++
		if *verbose {
			fmt.Println(strings.Join(w.trace, "\n"))
		}
		t.Errorf("seed %d: %s: %s\nrepeat it with: go test ./engine/internal/testkit/sim -run TestSimulation -seed %d -seeds 1 -steps",
			n, w.violation.kind, w.violation.detail, n)
	}
	t.Run("seed", func(t *testing.T) {
		for n := *seed; n < *seed+*seeds; n++ {
			t.Run(fmt.Sprint(n), func(t *testing.T) {
				t.Parallel()
				run(t, n)
			})
		}
	})
	// Any change of timing deals the rare races to other seeds, so a few more may be needed.
	lacks := func() bool { return *seeds >= quickSeeds && failures == 0 && slices.Contains(reached[:], 0) }
	for n := uint64(firstSpare); n < firstSpare+spareSeeds && lacks(); n++ {
		t.Run(fmt.Sprint("spare/", n), func(t *testing.T) { run(t, n) })
	}
	for r, count := range reached {
		t.Logf("%6d seeds: %s", count, raceNames[r])
		if count == 0 && lacks() {
			t.Errorf("no seed reached this race: %s", raceNames[r])
		}
	}
}

// In this seed, several absent members have bodies to hand over that do not fit the cache, and no taker has room.
func TestHandOversWithoutRoomComeToRest(t *testing.T) {
	t.Parallel()
	if v := simulate(t, newWorld(189)).violation; v != nil {
		t.Errorf("%s: %s", v.kind, v.detail)
	}
}

func TestASeedRepeatsItsRun(t *testing.T) {
	t.Parallel()
	trace := func(seed uint64) []string {
		w := newWorld(seed)
		w.tracing = true
		return simulate(t, w).trace
	}
	for n := range *seeds / 20 {
		first, second := trace(*seed+n), trace(*seed+n)
		if slices.Equal(first, second) {
			continue
		}
		i := 0
		for i < min(len(first), len(second))-1 && first[i] == second[i] {
			i++
		}
		t.Errorf("seed %d: after\n%s\none run has %q, and another %q", *seed+n, strings.Join(first[max(0, i-5):i], "\n"), first[i], second[i])
	}
}

func TestAMissingSyncIsCaught(t *testing.T) {
	t.Parallel()
	for n := range uint64(quickSeeds) {
		w := newWorld(n + 1)
		w.disk.lazy = true
		if v := simulate(t, w).violation; v != nil && v.kind == lost {
			t.Logf("seed %d: %s", n+1, v.detail)
			return
		}
	}
	t.Error("Sync returned before its records were durable, and nothing was found lost")
}

// Only the shadow loses the records, so no client could notice.
func TestAShadowThatDiffersIsCaught(t *testing.T) {
	t.Parallel()
	for name, kind := range map[string]record.Kind{
		"facts": record.KindSession, "ends": record.KindEnd, "subscriptions": record.KindSubscribe, "unsubscriptions": record.KindUnsubscribe,
		"messages": record.KindPublish, "releases": record.KindRelease, "progress": record.KindProgress,
	} {
		t.Run(name, func(t *testing.T) {
			for n := range uint64(quickSeeds) {
				w := newWorld(n + 1)
				w.shadowIgnores = kind
				if v := simulate(t, w).violation; v != nil && v.kind == diverged {
					t.Logf("seed %d: %s", n+1, v.detail)
					return
				}
			}
			t.Error("the shadow ignored these records, and was found equal to the shards")
		})
	}
}
