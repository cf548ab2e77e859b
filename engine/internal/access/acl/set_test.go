package acl

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/weirmq/weir/index"
)

func TestClientsThatNoPlaceholderTellsApartShareAGuard(t *testing.T) {
	var sets Sets
	rules := []Rule{{"read", "news/#"}, {"deny", "news/secret"}, {"deny", "news/%c/x"}, {"read", "own/%u/#"}, {"write", "own/%c/#"}, {"read", "box/%c"}}
	guard := func(filter, user, id string) *Policy {
		runtime.GC() // what is in use must stay the one
		return sets.Of(slices.Clone(rules), false).For(user, id).Guard(filter)
	}
	for _, c := range []struct {
		filter, user string
		shared       bool
	}{{"news/+", "bob", true}, {"own/#", "ann", true}, {"own/#", "bob", false}, {"box/+", "ann", false}, {"news/#", "ann", false}} {
		first, second := guard(c.filter, "ann", "1"), guard(c.filter, c.user, "2")
		if first == nil || (first == second) != c.shared {
			t.Errorf("%s for ann and %s: guards %p and %p, want shared: %t", c.filter, c.user, first, second, c.shared)
		}
	}
	mount, set := NewMount("news/"), sets.Of(rules[:2], false)
	first, second := mount.Over(set.For("ann", "1")).Guard("news/#"), mount.Over(set.For("bob", "2")).Guard("news/#")
	if first != second || first.CanReadName("news/secret") || first.CanReadName("news/") || !first.CanReadName("news/a") {
		t.Error("under a mount point the guards differ, or are wrong")
	}
	if guard("own/ann/#", "ann", "1") != nil {
		t.Error("a filter that may be read whole has a guard")
	}
}

func TestANameCannotWidenASetsRule(t *testing.T) {
	set := new(Sets).Of([]Rule{{"readwrite", "%u/#"}, {"readwrite", "c/%c/#"}}, false)
	for _, c := range [][3]string{{"+", "1", "a/b"}, {"u", "#", "c/a/b"}, {"a/b", "1", "a/b/c"}, {"u", "a/b", "c/a/b/c"}, {"$SYS", "1", "$SYS/a"}, {"", "1", "/a"}} {
		if set.For(c[0], c[1]).CanReadName(c[2]) {
			t.Errorf("the user %q with the id %q may read %s", c[0], c[1], c[2])
		}
	}
}

// Policies, guards and sources must all say what the rules do: some grant, and no denial.
func TestASetMeansItsRules(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	filter := func(levels ...string) string { return pick(levels...) + "/" + pick(append(levels, "#")...) }
	var sets Sets
	for range 3000 {
		var rules []Rule
		for range random.IntN(6) {
			rules = append(rules, Rule{pick("read", "write", "readwrite", "deny"), filter("a", "b", "+", "%u", "%c")})
		}
		user, id, readOnly := pick("a", "b"), pick("a", "c"), random.IntN(4) == 0
		policy := sets.Of(rules, readOnly).For(user, id)
		topic, subscribed := pick("a", "b", "c")+"/"+pick("a", "b", "c"), pick("#", filter("a", "+"))
		has := func(access ...string) bool {
			return slices.ContainsFunc(rules, func(r Rule) bool {
				return slices.Contains(access, r.Access) && index.Match(strings.NewReplacer("%u", user, "%c", id).Replace(r.Filter), topic)
			})
		}
		reads, writes := has("read", "readwrite") && !has("deny"), has("write", "readwrite") && !has("deny") && !readOnly
		matches := func(filter string) bool { return index.Match(filter, topic) }
		sourced := slices.ContainsFunc(policy.Sources(subscribed), func(s Source) bool { return matches(s.Filter) && !slices.ContainsFunc(s.Denied, matches) })
		if policy.CanReadName(topic) != reads || policy.CanWrite([]byte(topic)) != writes ||
			matches(subscribed) && policy.Guard(subscribed).CanReadName(topic) != reads || sourced != (reads && matches(subscribed)) {
			t.Fatalf("%v for %s as %s, on %s under %s: want reads %t and writes %t", rules, user, id, topic, subscribed, reads, writes)
		}
	}
}
