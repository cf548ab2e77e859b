package route

// Under a rule such as "pattern read dev/%c/#", each subscriber of dev/# has a guard of its own, and a new topic
// would be put to them all. So once a filter has more than a few guards, a further subscriber is kept under
// the parts of the filter that it may read, here dev/ID/#, in a tree of the filter's own. A part is a filter
// like any other, and needs a guard only where a denial or a hook has a say.

import (
	"cmp"
	"slices"

	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/index"
)

// maxParts is the most that one subscription is kept under.
const maxParts = 32

type parts struct {
	filters index.Filters[*filter]
	// names has the parts of each subscriber. One that may read nothing has none.
	names map[*Recipient][]string
}

// Parts returns the filters that a subscription may be kept under, for its memory to be charged.
func Parts(policy *acl.Policy, full string) []string {
	if IsShared(full) {
		return nil
	}
	names, _ := partsOf(full, policy.Guard(full))
	return names
}

// partsOf reports false if a filter is better left whole.
func partsOf(name string, guard *acl.Policy) (names []string, ok bool) {
	if guard == nil {
		return nil, false
	}
	names = guard.Readable(name)
	if len(names) > maxParts || slices.Contains(names, name) {
		return nil, false
	}
	return names, true
}

// partsFor returns the parts that a subscriber with a guard is to be kept under, if it is.
func (f *filter) partsFor(name string, guard *acl.Policy) (names []string, ok bool) {
	if f.guards == nil || len(f.guards.slots)-len(f.guards.free) < fewGuards || f.guards.find(guard) >= 0 {
		return nil, false
	}
	return partsOf(name, guard)
}

func (r *Router) putInParts(f *filter, names []string, sub subscriber, generation uint64) {
	if f.parts == nil {
		f.ownExtras().parts = &parts{names: make(map[*Recipient][]string)}
	}
	f.parts.names[sub.to] = names
	for _, name := range names {
		part, ok := f.parts.filters.Get(name)
		if !ok {
			part = r.newFilter(nil)
			f.parts.filters.Set(name, part)
		}
		sub.guard = sub.to.Policy.Guard(name)
		part.put(sub, generation)
	}
}

// namesOf returns a subscriber's parts, and whether it is kept in those. p may be nil.
func (p *parts) namesOf(to *Recipient) (names []string, ok bool) {
	if p != nil {
		names, ok = p.names[to]
	}
	return names, ok
}

func (f *filter) removeFromParts(from *Recipient, generation uint64) (existed bool) {
	names, ok := f.parts.namesOf(from)
	if !ok {
		return false
	}
	for _, name := range names {
		part, _ := f.parts.filters.Get(name)
		part.remove(from, generation)
		if part.isEmpty() {
			f.parts.filters.Delete(name)
		}
	}
	delete(f.parts.names, from)
	if len(f.parts.names) == 0 {
		f.parts = nil
	}
	f.changed()
	return true
}

// leftOut returns what must be added to the denials of a topic's parts, for each subscription that may
// not read the topic to count once. It does not go through the largest part. p may be nil.
func (p *parts) leftOut(topic []byte, denied denials) int {
	if p == nil {
		return 0
	}
	var few [4]*filter
	matches, out := p.filters.AppendMatches(few[:0], topic), len(p.names)
	slices.SortFunc(matches, func(a, b *filter) int { return cmp.Compare(len(b.subscribers.list), len(a.subscribers.list)) })
	for i, part := range matches {
		if i == 0 {
			out -= len(part.subscribers.list)
			continue
		}
		for _, sub := range part.subscribers.list {
			seen := slices.ContainsFunc(matches[:i], func(f *filter) bool { return f.subscribers.find(sub.to) >= 0 })
			if !seen || denied[sub.guard] {
				out--
			}
		}
	}
	return out
}
