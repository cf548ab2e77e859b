package route

import (
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/field"
	"github.com/weirmq/weir/engine/internal/durable/record"
)

// keptScratch is the longest list that a compiler keeps the room for.
const keptScratch = 1 << 14

// A compiler makes routes, under the router's lock.
type compiler struct {
	// whole says that they are to have the sessions that are away.
	whole bool

	// Scratch space.
	all  []merged
	ends []int
}

// merged is what several subscriptions of one session grant together.
type merged struct {
	to *Recipient
	message.Grants
	streamed bool
}

func (m *merged) add(sub subscriber) {
	m.to, m.streamed = sub.to, sub.streamed
	m.Add(sub.grant)
}

func (m *merged) target() message.Target {
	return message.Target{Session: m.to.Session, Index: m.to.Index, Options: m.Options, Via: m.Via()}
}

// rank orders a route's targets: by shard, and in each the streamed last.
func (m *merged) rank() int { return 2*int(m.to.Shard) + int(field.BitIf(m.streamed, 1)) }

func (c *compiler) listOf(f *filter) []subscriber {
	if c.whole {
		return f.subscribers.list
	}
	return f.subscribers.present()
}

// compiled returns the place of the route of the topics that only one filter matches.
func (c *compiler) compiled(f *filter) *atomic.Pointer[Route] {
	place := &f.route
	if c.whole && f.subscribers.absent > 0 {
		place = &f.whole
	}
	if place.Load() == nil {
		r := c.compile([]*filter{f}, nil)
		r.classify()
		place.CompareAndSwap(nil, r)
	}
	return place
}

// compile builds the route of a topic that these filters match, which has yet to be classified.
func (c *compiler) compile(filters []*filter, denied denials) *Route {
	r := new(Route)
	if !c.whole {
		r.countAbsent(filters, denied)
	}
	noLocal := false
	c.merge(filters, func(sub subscriber) bool {
		switch {
		case denied[sub.guard]:
			r.Denied++
			return false
		case r.Absent > 0 && len(filters) > 1 && slices.ContainsFunc(filters, func(f *filter) bool { return f.subscribers.isAbsent(sub.to) }):
			r.Streamed = r.Streamed || sub.streamed && sub.grant.QoS() > 0
			return false
		}
		noLocal = noLocal || sub.noLocal
		return true
	})
	c.setTargets(r)
	for _, f := range filters {
		for _, g := range f.compiledGroups() {
			g = g.without(func(guard *acl.Policy) bool { return denied[guard] })
			if g != nil {
				r.Groups = append(r.Groups, g)
			} else {
				r.Denied++
			}
		}
	}
	if noLocal {
		c.setOwn(r, filters, denied)
	}
	clear(c.all)
	if cap(c.all) > keptScratch {
		c.all = nil
	}
	return r
}

// setTargets gives a route the merged sessions, sorted by counting their ranks.
func (c *compiler) setTargets(r *Route) {
	ends := c.ends[:0]
	for i := range c.all {
		rank := c.all[i].rank()
		for len(ends) <= rank {
			ends = append(ends, 0, 0)
		}
		ends[rank]++
	}
	for rank, count := range ends { // each begins as its rank's start, and ends as its end
		ends[rank], r.targets = r.targets, r.targets+count
	}
	targets := make([]message.Target, r.targets)
	for i := range c.all {
		m := &c.all[i]
		target := m.target()
		targets[ends[m.rank()]] = target
		ends[m.rank()]++
		r.WantsOrigin = r.WantsOrigin || m.to.WantsOrigin
		r.Streamed = r.Streamed || m.streamed && m.Options.QoS() > 0
		if m.Options.IsStored() {
			r.Listed = record.AppendRecipient(r.Listed, record.Recipient{Session: target.Session, Grant: target.Options, Via: target.Via})
			r.Durable = r.Durable || m.to.Durable
		}
	}
	for shard, start := 0, 0; 2*shard < len(ends); shard++ {
		unstreamed, end := ends[2*shard], ends[2*shard+1]
		if end > start {
			r.Shards = append(r.Shards, message.ShardTargets{Shard: shard, Targets: targets[start:end]})
		}
		if unstreamed > start {
			r.Unstreamed = append(r.Unstreamed, message.ShardTargets{Shard: shard, Targets: targets[start:unstreamed]})
		}
		start = end
	}
	c.ends = ends
}

func (r *Route) classify() {
	// A session in several groups has their messages in the order of their names, as the log does.
	slices.SortFunc(r.Groups, func(a, b *Group) int {
		return cmp.Compare(a.members[0].Target[0].Via.Share, b.members[0].Target[0].Via.Share)
	})
	r.WantsOrigin = r.WantsOrigin || slices.ContainsFunc(r.Groups, func(g *Group) bool { return g.wantsOrigin })
	r.Logged = r.Streamed || len(r.Listed)+len(r.MoreListed) > 0
	r.Simple = len(r.Shards) > 0 && len(r.Groups) == 0 && r.Denied+r.Absent == 0 && r.own == nil
}

func (c *compiler) setOwn(r *Route, filters []*filter, denied denials) {
	r.own = make(map[uint64]Choice)
	for _, f := range filters {
		for _, sub := range c.listOf(f) {
			if sub.noLocal && !denied[sub.guard] {
				r.own[sub.to.Session] = Choice{}
			}
		}
	}
	if len(filters) == 1 {
		return
	}
	clear(c.all)
	c.merge(filters, func(sub subscriber) bool { return !sub.noLocal && !denied[sub.guard] })
	for _, m := range c.all {
		if _, ok := r.own[m.to.Session]; ok {
			r.own[m.to.Session] = Choice{Recipient: m.to, Target: []message.Target{m.target()}, Streamed: m.streamed}
		}
	}
}

// merge puts in all, once each, the sessions of the wanted subscribers.
func (c *compiler) merge(filters []*filter, wanted func(subscriber) bool) {
	total := 0
	for _, f := range filters {
		total += len(c.listOf(f))
	}
	var places map[*Recipient]int
	if len(filters) > 1 && total > searched {
		places = make(map[*Recipient]int, total)
	}
	all := slices.Grow(c.all[:0], total)
	for _, f := range filters {
		earlier := len(all)
		for _, sub := range c.listOf(f) {
			if !wanted(sub) {
				continue
			}
			i, ok := places[sub.to]
			if places == nil && earlier > 0 {
				i = slices.IndexFunc(all[:earlier], func(m merged) bool { return m.to == sub.to })
				ok = i >= 0
			}
			if !ok {
				i, all = len(all), append(all, merged{})
				if places != nil {
					places[sub.to] = i
				}
			}
			all[i].add(sub)
		}
	}
	c.all = all
}
