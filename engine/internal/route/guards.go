package route

import (
	"slices"

	"github.com/weirmq/weir/engine/internal/access/acl"
)

// Access control is part of matching, so a delivery has no check of its own. A
// subscriber who may read all that its filter matches has no guard. For the others,
// a topic has one route for each combination of their policies' answers.

// denials is the guards that do not allow a topic.
type denials map[*acl.Policy]bool

// distinctGuards returns the guards of the filter's subscribers, each once. The
// caller holds the router's lock.
func (f *filter) distinctGuards() []*acl.Policy {
	if f.guarded == 0 {
		return nil
	}
	if guards := f.guards.Load(); guards != nil {
		return *guards
	}
	var guards []*acl.Policy
	seen := make(map[*acl.Policy]bool)
	add := func(list []subscriber) {
		for _, sub := range list {
			if sub.guard != nil && !seen[sub.guard] {
				seen[sub.guard], guards = true, append(guards, sub.guard)
			}
		}
	}
	add(f.subscribers.list)
	for _, g := range f.groups {
		add(g.members.list)
	}
	// The order is part of cache keys, so all shards must use the first that is stored.
	f.guards.CompareAndSwap(nil, &guards)
	return *f.guards.Load()
}

// appendAnswers appends a bit for each guard of the filters, set if it denies the
// topic, and reports whether any does.
func appendAnswers(key []byte, filters []*filter, topic []byte) (answers []byte, denied bool) {
	for _, f := range filters {
		for i, guard := range f.distinctGuards() {
			if i%8 == 0 {
				key = append(key, 0)
			}
			if !guard.CanRead(topic) {
				key[len(key)-1] |= 1 << (i % 8)
				denied = true
			}
		}
	}
	return key, denied
}

func denialsOf(filters []*filter, topic []byte) denials {
	denied := make(denials)
	for _, f := range filters {
		for _, guard := range f.distinctGuards() {
			denied[guard] = !guard.CanRead(topic)
		}
	}
	return denied
}

// For returns the members that may read a topic, or nil if none may. g may be nil.
func (g *Group) For(topic []byte) *Group {
	return g.without(func(guard *acl.Policy) bool { return !guard.CanRead(topic) })
}

func (g *Group) without(denies func(*acl.Policy) bool) *Group {
	denied := func(member Choice) bool { return member.guard != nil && denies(member.guard) }
	if g == nil || !g.guarded || !slices.ContainsFunc(g.members, denied) {
		return g
	}
	members := slices.DeleteFunc(slices.Clone(g.members), denied)
	if len(members) == 0 {
		return nil
	}
	return &Group{members: members, turn: g.turn, guarded: true, wantsOrigin: g.wantsOrigin, Volatile: g.Volatile}
}
