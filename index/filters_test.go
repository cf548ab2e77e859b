package index

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"
)

// checkPruned fails unless every node under the one at p has a value or a fork. It returns the bytes of all.
func checkPruned(t *rapid.T, all *nodes, p place) (size int) {
	for _, child := range all.at(p).appendChildren(nil) {
		if n := all.at(child); n.value() == 0 && n.children() < 2 {
			t.Fatalf("node %q is left with %d children", n.label(), n.children())
		}
		size += checkPruned(t, all, child)
	}
	return size + all.at(p).size()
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
				if filters.root != 0 && checkPruned(t, &filters.nodes, filters.root) != filters.nodes.live {
					t.Fatalf("the tree does not have the %d bytes that are counted", filters.nodes.live)
				}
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

func TestFiltersOfAnySizeAndBytesAreFoundAgain(t *testing.T) {
	var filters Filters[int]
	names := []string{"", "a+/#b", "#/#"}
	for i := range maxChildren {
		names = append(names, string([]byte{'k', byte(i)}))
	}
	for _, size := range []int{maxPage - 100, maxPage, 3 * maxPage, 65_535} {
		names = append(names, fmt.Sprint(size, strings.Repeat("x", size)), fmt.Sprint(size, strings.Repeat("x", size/2), "y"))
	}
	for i, name := range names {
		filters.Set(name, i)
	}
	for i, name := range names {
		if v, ok := filters.Get(name); !ok || v != i || !filters.Delete(name) {
			t.Fatalf("%.20q has %d, %t; want %d", name, v, ok, i)
		}
	}
	if filters.Len() != 0 || filters.nodes.held > 32*minPage {
		t.Errorf("%d filters are left, in %d bytes", filters.Len(), filters.nodes.held)
	}
}

func TestSteadyChurnTakesNoFurtherRoom(t *testing.T) {
	filters := fleetFilters(1000)
	churn := func(from, to int) {
		for i := from; i < to; i++ {
			name := fmt.Sprintf("fleet/%04d/alarm/%d", i%1000, 100_000+i)
			filters.Set(name, i)
			filters.Delete(name)
		}
	}
	churn(0, 1000)
	before, first := filters.nodes.held, &filters.nodes.pages[0][0]
	if churn(1000, 20_000); filters.nodes.held != before || &filters.nodes.pages[0][0] != first {
		t.Errorf("the tree has been copied, or has grown from %d to %d bytes", before, filters.nodes.held)
	}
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
