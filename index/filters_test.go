package index

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"

	"pgregory.net/rapid"
)

// checkPruned fails unless every node under b has a value or a fork.
func checkPruned(t *rapid.T, b *branch[string]) {
	children := append([]*filterNode[string]{b.plus, b.hash}, b.few...)
	if b.many != nil {
		children = slices.AppendSeq(children, maps.Values(b.many.entries))
	}
	for _, n := range children {
		if n == nil {
			continue
		}
		if !n.hasValue && n.below.len() < 2 || n.below != nil && n.below.len() == 0 {
			t.Fatalf("node %q is left with %d children", n.levels, n.below.len())
		}
		if n.below != nil {
			checkPruned(t, n.below)
		}
	}
}

func TestFiltersAgreeWithNaive(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var filters Filters[string]
		model := map[string]bool{}
		set := func(filter string) {
			filters.Set(filter, "stale")
			filters.Set(filter, filter)
			model[filter] = true
		}
		remove := func(filter string) {
			if got := filters.Delete(filter); got != model[filter] {
				t.Fatalf("Delete(%q) = %t", filter, got)
			}
			delete(model, filter)
		}
		t.Repeat(map[string]func(*rapid.T){
			"set":    func(t *rapid.T) { set(drawFilter(t)) },
			"delete": func(t *rapid.T) { remove(drawFilter(t)) },
			"set siblings": func(t *rapid.T) {
				parent := rapid.SampledFrom([]string{"", "a/", "+/", "a/+/"}).Draw(t, "parent")
				filter := drawFilter(t)
				for _, level := range levels {
					set(parent + level + "/" + filter)
				}
			},
			"delete many": func(t *rapid.T) {
				for _, filter := range slices.Sorted(maps.Keys(model)) {
					if rapid.Bool().Draw(t, "delete") {
						remove(filter)
					}
				}
			},
			"": func(t *rapid.T) {
				checkPruned(t, &filters.wild)
				if filters.Len() != len(model) {
					t.Fatalf("Len = %d, want %d", filters.Len(), len(model))
				}
				for _, filter := range append(slices.Collect(maps.Keys(model)), drawFilter(t)) {
					if v, ok := filters.Get(filter); ok != model[filter] || ok && v != filter {
						t.Fatalf("Get(%q) = %q, %t", filter, v, ok)
					}
				}
				// An index of the matching filters alone must give the same order.
				topic := drawTopic(t)
				var matching Filters[string]
				for filter := range model {
					if naiveMatch(filter, topic) {
						matching.Set(filter, filter)
					}
				}
				got, want := filters.AppendMatches(nil, []byte(topic)), matching.AppendMatches(nil, []byte(topic))
				if len(got) != matching.Len() || !slices.Equal(got, want) {
					t.Fatalf("%q matches %q, want %d: %q", topic, got, matching.Len(), want)
				}
			},
		})
	})
}

func fleetFilters(n int) *Filters[int] {
	var filters Filters[int]
	for i := range n {
		filters.Set(fmt.Sprintf("fleet/%04d/telemetry", i), i)
		filters.Set(fmt.Sprintf("fleet/%04d/#", i), i)
	}
	filters.Set("fleet/+/telemetry", -1)
	return &filters
}

func TestAppendMatchesDoesNotAllocate(t *testing.T) {
	filters := fleetFilters(100)
	topic := []byte("fleet/0042/telemetry")
	dst := make([]int, 0, 8)
	if n := testing.AllocsPerRun(10, func() { dst = filters.AppendMatches(dst[:0], topic) }); n != 0 || len(dst) != 3 {
		t.Errorf("%v allocations for %d matches, want 0 for 3", n, len(dst))
	}
}

// Under the race detector, this fails if a read writes anything.
func TestConcurrentReaders(t *testing.T) {
	filters, topics := fleetFilters(100), fleetTopics(100)
	var readers sync.WaitGroup
	for range 4 {
		readers.Go(func() {
			if got := filters.AppendMatches(nil, []byte("fleet/0042/telemetry")); len(got) != 3 {
				t.Errorf("matched %v", got)
			}
			if got := scanned(topics, "fleet/+/status", ""); len(got) != 100 {
				t.Errorf("scanned %d topics", len(got))
			}
		})
	}
	readers.Wait()
}

func BenchmarkAppendMatches(b *testing.B) {
	filters := fleetFilters(100_000)
	topic := []byte("fleet/0042/telemetry")
	var dst []int
	b.ReportAllocs()
	for b.Loop() {
		dst = filters.AppendMatches(dst[:0], topic)
	}
}
