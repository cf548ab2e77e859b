package route

import (
	"cmp"
	"slices"
)

// A route borrows from a filter with at least leastBorrowed subscribers, if that is
// borrowRatio times as many as the other filters have.
const (
	leastBorrowed = 64
	borrowRatio   = 4
)

// borrow returns the route of a topic that one large filter and some small ones
// match, without copying the large one's lists: a fleet's own topics under one
// broadcast filter would otherwise each hold the whole fleet. It returns nil if the
// lists must be merged, as when a session is in both.
func (c *compiler) borrow(filters []*filter, denied denials) *Route {
	large := slices.MaxFunc(filters, func(a, b *filter) int { return cmp.Compare(len(c.listOf(a)), len(c.listOf(b))) })
	if len(c.listOf(large)) < leastBorrowed || slices.ContainsFunc(large.guards.all(), func(slot guardSlot) bool { return denied[slot.guard] }) {
		return nil
	}
	small := slices.DeleteFunc(slices.Clone(filters), func(f *filter) bool { return f == large })
	room := len(c.listOf(large)) / borrowRatio
	for _, f := range small {
		if room -= len(f.subscribers.list); room < 0 || f.subscribers.absent > 0 ||
			slices.ContainsFunc(f.subscribers.list, func(sub subscriber) bool { return sub.noLocal || large.subscribers.find(sub.to) >= 0 }) {
			return nil
		}
	}
	base := c.compiled(large).Load()
	if base.own != nil {
		return nil
	}
	r := c.compile(small, denied)
	r.Shards, r.Groups = slices.Concat(base.Shards, r.Shards), slices.Concat(base.Groups, r.Groups)
	r.Listed, r.MoreListed, r.Unstreamed = base.Listed, r.Listed, slices.Concat(base.Unstreamed, r.Unstreamed)
	r.Streamed, r.Durable = r.Streamed || base.Streamed, r.Durable || base.Durable
	r.WantsOrigin = r.WantsOrigin || base.WantsOrigin
	r.Absent, r.NeedsAbsent, r.cohorts = base.Absent, base.NeedsAbsent, base.cohorts
	r.targets, r.borrowed = r.targets+base.targets, base
	return r
}
