package clustersim

import (
	"flag"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
)

const quickSeeds = 32

var (
	seeds   = flag.Uint64("seeds", quickSeeds, "how many seeds to run")
	seed    = flag.Uint64("seed", 1, "the first seed")
	verbose = flag.Bool("steps", false, "print every step and record of a run that fails")
)

func simulate(t *testing.T, w *world, script func(*world)) *violation {
	t.Helper()
	synctest.Test(t, func(*testing.T) { w.run(script) })
	return w.violation
}

func mustHold(t *testing.T, w *world, script func(*world)) {
	t.Helper()
	v := simulate(t, w, script)
	if v == nil {
		return
	}
	for i := 0; *verbose && i < len(w.steps); i++ {
		t.Logf("%12v %s", w.steps[i].at, fmt.Sprintf(w.steps[i].format, w.steps[i].args...))
	}
	t.Errorf("%s: %s", v.kind, v.detail)
}

func TestSimulation(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var reached [races]int
	failures := 0
	t.Cleanup(func() { // which follows the seeds
		for r, count := range reached {
			t.Logf("%6d seeds: %s", count, raceNames[r])
			if count == 0 && *seeds >= quickSeeds && failures == 0 {
				t.Errorf("no seed reached this race: %s", raceNames[r])
			}
		}
	})
	for n := *seed; n < *seed+*seeds; n++ {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			t.Parallel()
			mu.Lock()
			enough := failures >= 5
			mu.Unlock()
			if enough {
				t.Skip("enough seeds have failed")
			}
			w := newWorld(n)
			mustHold(t, w, (*world).improvise)
			mu.Lock()
			defer mu.Unlock()
			for r, count := range w.reached {
				reached[r] += min(count, 1)
			}
			if w.violation != nil {
				failures++
			}
		})
	}
}

func TestAPlantedFaultIsCaught(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		plant
		kind string
	}{
		"one node misreads some messages":   {plant{topic: "group/kept", oneNode: true}, diverged},
		"acknowledged messages go astray":   {plant{topic: "data/b"}, lost},
		"a retained value goes astray":      {plant{topic: "value/b"}, stale},
		"wills go astray":                   {plant{topic: willTopic}, late},
		"a message at QoS 2 is taken twice": {plant{echo: true}, repeated},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for n := range uint64(quickSeeds) {
				w := newWorld(n + 1)
				w.plant = c.plant
				if v := simulate(t, w, (*world).improvise); v != nil && v.kind == c.kind {
					t.Logf("seed %d: %.200s", n+1, v.detail)
					return
				}
			}
			t.Errorf("no seed has found anything %s", c.kind)
		})
	}
}
