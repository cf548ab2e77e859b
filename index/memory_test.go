package index

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
)

type store interface {
	Set(name string, v int)
	Delete(name string) bool
}

var stores = []struct {
	name      string
	make      func() store
	suffix    string
	bytesEach int64 // the budget for an entry, its 24-byte name included
}{
	{"topics", func() store { return new(Topics[int]) }, "/telemetry", 64},
	{"exact filters", func() store { return new(Filters[int]) }, "/telemetry", 48},
	{"wildcard filters", func() store { return new(Filters[int]) }, "/command/#", 48},
}

// summaryBytes is the further budget for what Topics says that its summaries take.
const summaryBytes = 20

// slack allows for what the runtime and the test framework allocate meanwhile.
const slack = 64 << 10

func liveBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties sync.Pools
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestMemoryIsSmallAndComesBack(t *testing.T) {
	const siblings, survivorEvery = 200_000, 10_000
	for _, c := range stores {
		t.Run(c.name, func(t *testing.T) {
			name := func(i int) string { return fmt.Sprintf("fleet/%06d%s", i, c.suffix) }
			s := c.make()
			before := liveBytes()
			for i := range siblings {
				s.Set(name(i), i)
			}
			each := (liveBytes() - before) / siblings
			if topics, ok := s.(*Topics[int]); ok {
				summary := int64(topics.SummaryBytes() / siblings)
				each -= summary
				if summary > summaryBytes {
					t.Errorf("%d bytes of summaries an entry, over the budget of %d", summary, summaryBytes)
				}
			}
			t.Logf("%d bytes an entry", each)
			if each > c.bytesEach {
				t.Errorf("over the budget of %d", c.bytesEach)
			}
			for i := range siblings {
				if i%survivorEvery != 0 && !s.Delete(name(i)) {
					t.Fatalf("%s is lost", name(i))
				}
			}
			if kept := liveBytes() - before; kept > slack {
				t.Errorf("%d bytes are kept for %d entries", kept, siblings/survivorEvery)
			}
			runtime.KeepAlive(s)
		})
	}
}

func TestSurvivorsPinNothingElse(t *testing.T) {
	const entries = 200
	padding := strings.Repeat("x", 60_000)
	for _, c := range stores {
		t.Run(c.name, func(t *testing.T) {
			s := c.make()
			before := liveBytes()
			for i := range entries {
				s.Set(fmt.Sprint(i, "/", padding, c.suffix), i)
				// Short names that share levels with a long one, and are views
				// into a large string themselves. The second Set replaces.
				for _, short := range []string{fmt.Sprint(i, "/a", c.suffix), fmt.Sprint(i, "/b", c.suffix)} {
					s.Set((short + padding)[:len(short)], i)
					s.Set((short + padding)[:len(short)], i)
				}
			}
			for i := range entries {
				s.Delete(fmt.Sprint(i, "/", padding, c.suffix))
			}
			if kept := liveBytes() - before; kept > slack+entries*512 {
				t.Errorf("%d bytes are kept for %d short entries", kept, 2*entries)
			}
			runtime.KeepAlive(s)
		})
	}
}
