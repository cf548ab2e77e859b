package acl_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/index"
)

func TestSourcesOfAFleet(t *testing.T) {
	rules := parse(t, "pattern read fleet/%c/#\npattern deny +/+/key\nuser u\ntopic read news/#\ntopic read news/a\ntopic deny news/draft/#\ntopic write up/#\n")
	policy := rules.For("u", "d1")
	for _, c := range []struct {
		policy *acl.Policy
		filter string
		want   []acl.Source
	}{
		{policy, "#", []acl.Source{{"fleet/d1/#", []string{"+/+/key"}}, {"news/#", []string{"news/draft/#"}}}},
		{policy, "+/+/cmd", []acl.Source{{"fleet/d1/cmd", nil}, {"news/+/cmd", []string{"news/draft/#"}}}},
		{policy, "news/a/key", []acl.Source{{"news/a/key", nil}}},
		{policy, "news/draft/+", nil},
		{policy, "up/#", nil},
		{nil, "$SYS/#", []acl.Source{{"$SYS/#", nil}}},
		{acl.NewMount("m/").Over(nil), "#", []acl.Source{{"m/#", []string{"m", "m/"}}}},
		{acl.NewMount("m").Over(nil), "m1/#", []acl.Source{{"m1/#", nil}}},
		{acl.NewMount("m").Over(nil), "n/#", nil},
	} {
		if diff := cmp.Diff(c.want, c.policy.Sources(c.filter)); diff != "" {
			t.Errorf("%s: %s", c.filter, diff)
		}
	}
}

func TestAsksProgram(t *testing.T) {
	refuse := func(_, _, _ string) bool { return false }
	receiving, publishing := (&acl.Checks{Receive: refuse}).Over(nil, "u", "c"), (&acl.Checks{Publish: refuse}).Over(nil, "u", "c")
	for policy, want := range map[*acl.Policy]bool{
		nil: false, parse(t, "topic a").For("", "c"): false, publishing: false, acl.NewMount("m/").Over(publishing): false,
		receiving: true, acl.NewMount("m/").Over(receiving): true, acl.NewMount("m").Over(nil): true,
	} {
		if policy.AsksProgram() != want {
			t.Errorf("AsksProgram of %+v is not %t", policy, want)
		}
	}
	if len(receiving.Sources("a")) != 1 {
		t.Error("Sources asked the program")
	}
}

func randomFilter(random *rand.Rand, names ...string) string {
	names = append(names, "a", "a", "b", "+", "+", "+", "$s", "")
	var levels []string
	for range random.IntN(4) {
		levels = append(levels, names[random.IntN(len(names))])
	}
	if strings.Join(levels, "/") == "" || random.IntN(2) == 0 {
		levels = append(levels, "#")
	}
	return strings.Join(levels, "/")
}

func belongs(source acl.Source, topic string) bool {
	return index.Match(source.Filter, topic) && !index.MatchAny(source.Denied, topic)
}

func TestSourcesHaveWhatThePolicyReads(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	topics := slices.DeleteFunc(allTopics(), func(topic string) bool { return topic == "" })
	for _, topic := range topics {
		if strings.Count(topic, "/") == 3 {
			topics = append(topics, topic+"/z")
		}
	}
	several := 0
	for range 600 {
		text := "user b\n"
		for range 1 + random.IntN(8) {
			access := pick("read ", "read ", "readwrite ", "write ", "deny ", "deny ")
			text += pick("topic "+access+randomFilter(random), "pattern "+access+randomFilter(random, "%c", "%u")) + "\n"
		}
		mount := pick("", "", "", "", "a/", "a/b/", "/", "a", "a/b")
		policy := acl.NewMount(mount).Over(new(acl.Checks).Over(parse(t, text).For("b", "a"), "b", "a"))
		for range 8 {
			filter := randomFilter(random)
			sources := policy.Sources(filter)
			if fault := faultOfSources(policy, filter, sources, topics); fault != "" {
				t.Fatalf("%s: %q of %s, mounted at %q under\n%s", fault, sources, filter, mount, text)
			}
			if len(sources) > 1 {
				several++
			}
		}
	}
	if several < 100 {
		t.Errorf("only %d subscriptions had several sources", several)
	}
}

func faultOfSources(policy *acl.Policy, filter string, sources []acl.Source, topics []string) string {
	all, readable := true, policy.Readable(filter)
	for _, topic := range topics {
		matches := index.Match(filter, topic)
		want := matches && policy.CanReadName(topic)
		got := slices.ContainsFunc(sources, func(s acl.Source) bool { return belongs(s, topic) })
		if got != want && (want || !matches || !policy.AsksProgram()) {
			return "wrong about " + topic
		}
		if within := index.MatchAny(readable, topic); want && !within || within && !matches {
			return "Readable is wrong about " + topic
		}
		all = all && want == matches
	}
	if all && !cmp.Equal(sources, []acl.Source{{Filter: filter}}) {
		return "not the filter itself"
	}
	for i, source := range sources {
		if codec.CheckFilter([]byte(source.Filter)) != nil || i > 0 && sources[i-1].Filter >= source.Filter || !slices.IsSorted(source.Denied) {
			return "invalid or out of order"
		}
		if slices.ContainsFunc(source.Denied, func(denial string) bool { return !acl.Overlaps(denial, source.Filter) }) {
			return "a needless denial"
		}
		if !slices.ContainsFunc(topics, func(topic string) bool { return belongs(source, topic) }) {
			return "empty"
		}
		for j, other := range sources {
			if i != j && !slices.ContainsFunc(topics, func(topic string) bool { return belongs(source, topic) && !belongs(other, topic) }) {
				return "subsumed"
			}
		}
	}
	return ""
}

func TestSourcesOfThousandsOfRules(t *testing.T) {
	const sites = 5000
	var text strings.Builder
	for i := range sites {
		fmt.Fprintf(&text, "topic read site/%d/#\ntopic read site/%[1]d/+/state\ntopic deny site/%[1]d/key\n", i)
	}
	sources := parse(t, text.String()).For("", "c").Sources("#")
	if len(sources) != sites || !cmp.Equal(sources[0], acl.Source{Filter: "site/0/#", Denied: []string{"site/0/key"}}) {
		t.Errorf("got %d sources, from %q", len(sources), sources[0])
	}
}
