package index

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func deviceTopic(i int) string {
	return fmt.Sprintf("r/site%d/dev%d/%s", i/30, i/3, []string{"state", "cmd0", "cmd1"}[i%3])
}

// looks returns what a whole scan takes from its budget, and how many topics it yields.
func looks(topics *Topics[int], filter string) (taken, matches int) {
	budget := math.MaxInt
	topics.ScanWithin(filter, "", &budget, func(string, int) bool {
		matches++
		return true
	})
	return math.MaxInt - budget, matches
}

func TestAScanCostsByItsMatchesAndNotByTheTopics(t *testing.T) {
	// Each match may cost a look at the children of every node above it, and a few sieves are wrong or not whole.
	const most = 8 * splitKeys
	var topics Topics[int]
	for _, size := range []int{15_000, 150_000} {
		for i := topics.Len(); i < size; i++ {
			topics.Set(deviceTopic(i), i)
		}
		for filter, want := range map[string]int{
			"r/+/+/cmd7": 0, "+/+/+/cmd7": 0, "r/+/+": 0, "+/+/+/+/+/#": 0, "r/+/state/#": 0, "+/+/dev42/#": 3, "r/+/dev42/state": 1, "+/site77/+/cmd0": 10,
		} {
			taken, matches := looks(&topics, filter)
			t.Logf("%s among %d: %d looks", filter, size, taken)
			if matches != want || taken > most {
				t.Errorf("%s among %d topics: %d matches in %d looks, want %d in at most %d", filter, size, matches, taken, want, most)
			}
		}
	}
}

func TestDeletedTopicsAreNotLookedAt(t *testing.T) {
	const size = 30_000
	var topics Topics[int]
	for i := range size {
		topics.Set(deviceTopic(i), i)
	}
	for i := 1; i < size; i += 3 {
		topics.Delete(deviceTopic(i))
	}
	if taken, matches := looks(&topics, "r/+/+/cmd0"); matches != 0 || taken > size/minKeys {
		t.Errorf("%d matches in %d looks, want none and at most a look for each leaf", matches, taken)
	}
}

// sieveWords sums the words of the sieves under n, and fails if a whole one would hide a topic.
func sieveWords(t *testing.T, n *topicNode[int], above []*sieve) (words int) {
	if n.sieve != nil {
		words, above = len(n.sieve.words), append(above, n.sieve)
	}
	for _, child := range n.children {
		words += sieveWords(t, child, above)
	}
	for i, has := range n.signatures {
		var own terms
		own.setTopic(n.keys[i])
		if has != own.signature() || slices.ContainsFunc(above, func(s *sieve) bool { return !s.admits(&own) }) {
			t.Fatalf("the summaries hide %q", n.keys[i])
		}
	}
	return words
}

// The tree grows to three levels and shrinks again, so scans meet sieves in every state.
func TestSummariesHideNoMatch(t *testing.T) {
	const steps, checkEvery = 16_000, 400
	random := rand.New(rand.NewPCG(3, 4))
	var topics Topics[int]
	var names []string
	add := func() {
		levels := make([]string, 1+random.IntN(5))
		if random.IntN(50) == 0 {
			levels = make([]string, deepest-2+random.IntN(5))
		}
		for i := range levels {
			levels[i] = strings.Repeat(fmt.Sprint(random.IntN(1+random.IntN(300))), min(1, random.IntN(10)))
		}
		if name := strings.Join(levels, "/"); name != "" {
			topics.Set(name, 0)
			names = append(names, name)
		}
	}
	for step := range 2 * steps {
		if step < steps || random.IntN(8) == 0 {
			add()
		}
		if step >= steps || random.IntN(8) == 0 && step > 10 {
			i, last := random.IntN(len(names)), len(names)-1
			topics.Delete(names[i])
			names[i], names = names[last], names[:last]
		}
		if len(names) < 2 && step >= steps {
			break
		}
		if step%checkEvery != checkEvery-1 {
			continue
		}
		if words := sieveWords(t, &topics.root, nil); topics.SummaryBytes() != 8*(topics.Len()+words) {
			t.Fatalf("%d bytes are counted for %d topics and %d words", topics.SummaryBytes(), topics.Len(), words)
		}
		all := scanned(&topics, "", "")
		for range 4 {
			levels := strings.Split(all[random.IntN(len(all))], "/")
			for i := range levels {
				if random.IntN(3) > 0 {
					levels[i] = "+"
				}
			}
			if random.IntN(2) == 0 {
				levels = append(levels[:random.IntN(len(levels)+1)], "#")
			}
			filter := strings.Join(levels, "/")
			var got []string
			for after, more := "", true; more; more = after != "" {
				budget := 1 + random.IntN(300)
				after = topics.ScanWithin(filter, after, &budget, func(topic string, _ int) bool {
					got = append(got, topic)
					return true
				})
			}
			if want := slices.DeleteFunc(slices.Clone(all), func(topic string) bool { return !Match(filter, topic) }); !slices.Equal(got, want) {
				t.Fatalf("%q has %d matches, want %d", filter, len(got), len(want))
			}
		}
	}
}

func BenchmarkSetTopic(b *testing.B) {
	names := make([]string, 300_000)
	for i := range names {
		names[i] = deviceTopic(i)
	}
	for b.Loop() {
		var topics Topics[int]
		for i, name := range names {
			topics.Set(name, i)
		}
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(names)), "ns/topic")
}
