package index

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func scanned(topics *Topics[int], filter, after string) (names []string) {
	for topic := range topics.Scan(filter, after) {
		names = append(names, topic)
	}
	return names
}

// topicsModel applies each change to an index and to a plain map.
type topicsModel struct {
	index Topics[int]
	plain map[string]int
}

// churn sets or deletes many topics at once, so that the tree grows and shrinks.
func (m *topicsModel) churn(t *rapid.T, universe []string, most int) {
	random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
	setPercent := rapid.SampledFrom([]int{100, 0, 50}).Draw(t, "set percent")
	for range random.IntN(most) {
		topic := universe[random.IntN(len(universe))]
		if random.IntN(100) < setPercent {
			m.plain[topic] = random.Int()
			m.index.Set(topic, m.plain[topic])
			continue
		}
		if _, had := m.plain[topic]; m.index.Delete(topic) != had {
			t.Fatalf("Delete(%q) = %t", topic, !had)
		}
		delete(m.plain, topic)
	}
}

func (m *topicsModel) matches(filter, after string) (names []string) {
	for topic := range m.plain {
		if topic > after && (filter == "" || naiveMatch(filter, topic)) {
			names = append(names, topic)
		}
	}
	slices.Sort(names)
	return names
}

func TestTopicsAgreeWithNaive(t *testing.T) {
	universe := allTopics()
	rapid.Check(t, func(t *rapid.T) {
		m := topicsModel{plain: map[string]int{}}
		for range 5 {
			m.churn(t, universe, 4000)
			topic := drawTopic(t)
			want, had := m.plain[topic]
			if got, ok := m.index.Get(topic); got != want || ok != had || m.index.Len() != len(m.plain) {
				t.Fatalf("Get(%q) = %d, %t with Len %d; want %d, %t with %d", topic, got, ok, m.index.Len(), want, had, len(m.plain))
			}
			if !maps.Equal(maps.Collect(m.index.Scan("", "")), m.plain) {
				t.Fatal("a full scan differs from the model")
			}
			filter := drawFilter(t)
			for _, after := range []string{"", topic} {
				if got, want := scanned(&m.index, filter, after), m.matches(filter, after); !slices.Equal(got, want) {
					t.Fatalf("Scan(%q, %q) = %q, want %q", filter, after, got, want)
				}
			}
		}
	})
}

// Each topic yielded must be the least that matches at that moment, whether
// the index changes inside the loop or between a break and a new scan.
func TestScanUnderMutation(t *testing.T) {
	universe := allTopics()
	rapid.Check(t, func(t *rapid.T) {
		m := topicsModel{plain: map[string]int{}}
		m.churn(t, universe, 400)
		filter, after := drawFilter(t), ""
		for resume := true; resume; {
			resume = false
			for topic := range m.index.Scan(filter, after) {
				if want := m.matches(filter, after); len(want) == 0 || topic != want[0] {
					t.Fatalf("Scan(%q) yields %q after %q, want the first of %q", filter, topic, after, want)
				}
				after = topic
				m.churn(t, []string{topic, drawTopic(t), drawTopic(t)}, 4)
				if resume = rapid.Bool().Draw(t, "break"); resume {
					break
				}
			}
		}
		if missed := m.matches(filter, after); len(missed) > 0 {
			t.Fatalf("Scan(%q) ended before %q", filter, missed)
		}
	})
}

// checkBalanced returns the height of n, and fails unless the tree is sound.
func checkBalanced(t *testing.T, n *topicNode[int], least int) int {
	if len(n.keys) < least || len(n.keys) >= splitKeys || !slices.IsSorted(n.keys) {
		t.Fatalf("node with keys %q", n.keys)
	}
	height := 0
	for i, child := range n.children {
		below := checkBalanced(t, child, minKeys)
		if n.keys[i] != child.lastKey() || i > 0 && below != height {
			t.Fatalf("child %q of height %d under key %q", child.lastKey(), below, n.keys[i])
		}
		height = below
	}
	return height + 1
}

func TestTreeStaysBalanced(t *testing.T) {
	const n = 20_000
	random := rand.New(rand.NewPCG(1, 2))
	var topics Topics[int]
	for _, i := range random.Perm(n) {
		topics.Set(fmt.Sprint(i), i)
	}
	if height := checkBalanced(t, &topics.root, 2); height != 3 {
		t.Errorf("height %d, want 3", height)
	}
	for step, i := range random.Perm(n) {
		if v, ok := topics.Get(fmt.Sprint(i)); !ok || v != i || !topics.Delete(fmt.Sprint(i)) {
			t.Fatalf("topic %d is lost", i)
		}
		if step%500 == 0 {
			checkBalanced(t, &topics.root, 2)
		}
	}
	if topics.Len() != 0 || !topics.root.isLeaf() {
		t.Errorf("%d topics and %d children are left", topics.Len(), len(topics.root.children))
	}
}

func TestScanJumpsOverUnrelatedTopics(t *testing.T) {
	const end = "the scan ends"
	for _, c := range []struct{ filter, at, want string }{
		{"m/x", "a/1", "m/"},
		{"m/x", "m/a", "m/x"},
		{"m/x", "m/x/1", end},
		{"m/#", "a", "m"},
		{"m/#", "m!", "m/"},
		{"m/#", "n", end},
		{"#", "$SYS/a", "%"},
		{"m/+", "m/1/a", "m/10"},
		{"m/+/x", "m/1/a", "m/1/x"},
		{"m/+/x", "m/1/y", "m/10"},
	} {
		got := end
		if target, ok := skipTarget(nil, c.filter, c.at); ok {
			got = string(target)
		}
		if got != c.want {
			t.Errorf("%q at %q: got %q, want %q", c.filter, c.at, got, c.want)
		}
	}
}

func fleetTopics(n int) *Topics[int] {
	var topics Topics[int]
	for i := range n {
		topics.Set(fmt.Sprintf("fleet/%04d/status", i), i)
		topics.Set(fmt.Sprintf("fleet/%04d/telemetry", i), i)
	}
	return &topics
}

func TestScanDoesNotAllocate(t *testing.T) {
	topics := fleetTopics(1000)
	seen := 0
	allocs := testing.AllocsPerRun(5, func() {
		seen = 0
		for range topics.Scan("fleet/+/status", "fleet/0099/status") {
			seen++
		}
	})
	if allocs != 0 || seen != 900 {
		t.Errorf("%v allocations for %d topics, want 0 for 900", allocs, seen)
	}
}

func BenchmarkResumeScan(b *testing.B) {
	topics := fleetTopics(100_000)
	b.ReportAllocs()
	for b.Loop() {
		for range topics.Scan("fleet/+/status", "fleet/5000/status") {
			break
		}
	}
}
