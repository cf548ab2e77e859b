package index

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func naiveMatch(filter, topic string) bool {
	want, got := strings.Split(filter, "/"), strings.Split(topic, "/")
	if strings.HasPrefix(topic, "$") && (want[0] == "+" || want[0] == "#") {
		return false
	}
	for i, level := range want {
		if level == "#" {
			return true
		}
		if i == len(got) || level != "+" && level != got[i] {
			return false
		}
	}
	return len(want) == len(got)
}

// levels has names that are prefixes of each other, followed by bytes on both
// sides of the slash.
var levels = []string{"a", "", "b", "a!", "a0", "ab", "$", "$s", "%", "!", "a.", "c"}

func drawTopic(t *rapid.T) string {
	parts := rapid.SliceOfN(rapid.SampledFrom(levels), 1, 4).Draw(t, "topic")
	if topic := strings.Join(parts, "/"); topic != "" {
		return topic
	}
	return "/"
}

func drawFilter(t *rapid.T) string {
	parts := strings.Split(drawTopic(t), "/")
	for i := range parts {
		if rapid.IntRange(0, 2).Draw(t, "plus") == 0 {
			parts[i] = "+"
		}
	}
	if rapid.Bool().Draw(t, "hash") {
		parts[len(parts)-1] = "#"
	}
	return strings.Join(parts, "/")
}

// allTopics returns every topic of up to three levels.
func allTopics() (topics []string) {
	for _, a := range levels {
		if a != "" {
			topics = append(topics, a)
		}
		for _, b := range levels {
			topics = append(topics, a+"/"+b)
			for _, c := range levels {
				topics = append(topics, a+"/"+b+"/"+c)
			}
		}
	}
	return topics
}

func TestMatchExamples(t *testing.T) {
	for _, c := range []struct {
		filter, topic string
		want          bool
	}{
		{"sport/#", "sport", true}, {"sport/#", "sport/", true}, {"sport/#", "sports", false},
		{"sport/+", "sport", false}, {"sport/+", "sport/", true}, {"sport/+", "sport/a/b", false},
		{"+/+", "/finance", true}, {"/+", "/finance", true}, {"+", "/finance", false},
		{"#", "$SYS/a", false}, {"+/a", "$SYS/a", false}, {"$SYS/#", "$SYS/a", true}, {"a/+", "a/$b", true},
		{"a/b", "a/B", false}, {"a", "a/", false}, {"a/", "a", false}, {"+/#", "a", true},
	} {
		var filters Filters[int]
		filters.Set(c.filter, 1)
		var topics Topics[int]
		topics.Set(c.topic, 1)
		for name, got := range map[string]bool{
			"Match":         Match(c.filter, c.topic),
			"Match bytes":   Match(c.filter, []byte(c.topic)),
			"AppendMatches": len(filters.AppendMatches(nil, []byte(c.topic))) == 1,
			"Scan":          len(scanned(&topics, c.filter, "")) == 1,
		} {
			if got != c.want {
				t.Errorf("%s: %q against %q gives %t", name, c.filter, c.topic, got)
			}
		}
	}
}

func TestMatchAgreesWithNaive(t *testing.T) {
	topics := allTopics()
	rapid.Check(t, func(t *rapid.T) {
		filter := drawFilter(t)
		for _, topic := range topics {
			if got := Match(filter, topic); got != naiveMatch(filter, topic) {
				t.Fatalf("Match(%q, %q) = %t", filter, topic, got)
			}
		}
	})
}

func TestDeepestNames(t *testing.T) {
	topic := strings.Repeat("/", 65_535)
	var filters Filters[int]
	var topics Topics[int]
	topics.Set(topic, 1)
	deep := []string{topic, topic[1:] + "#", strings.Repeat("+/", 32_767) + "#"}
	for i, filter := range deep {
		filters.Set(filter, i)
		if got := scanned(&topics, filter, ""); len(got) != 1 {
			t.Errorf("filter %d scans %d topics", i, len(got))
		}
	}
	if got := filters.AppendMatches(nil, []byte(topic)); len(got) != len(deep) {
		t.Errorf("matched %v", got)
	}
	for i, filter := range deep {
		if !filters.Delete(filter) {
			t.Errorf("filter %d not deleted", i)
		}
	}
}
