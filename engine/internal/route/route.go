package route

import (
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/field"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/store"
)

// Route is where the messages of a topic go. It does not change once made.
type Route struct {
	// Shards has the ordinary subscribers, each once.
	Shards []message.ShardTargets
	// Streamed says that a stream queues the topic at QoS 1 and 2. Such a message is then sent only
	// to Unstreamed: Apply sends it to all the sessions that are Streamed, whatever they grant.
	Streamed   bool
	Unstreamed []message.ShardTargets
	// Listed and MoreListed are those that its record must name. MoreListed is short, and
	// empty if any subscription here has No Local.
	Listed, MoreListed record.RecipientList
	// Logged says that Streamed is set or somebody is listed, and Durable that one who is listed is.
	Logged, Durable bool
	// Groups has the shared groups, of which one member each gets a message.
	Groups []*Group
	// Denied counts the subscriptions and whole groups that the ACL has left out.
	Denied int
	// Simple says that there are Shards, and no group, denial or No Local.
	Simple bool
	// WantsOrigin says that a subscriber or a group's member does.
	WantsOrigin bool

	targets int
	// borrowed is the route of a large filter, whose lists this one shares.
	borrowed *Route
	// own has, for each session with a No Local subscription here, what its
	// other subscriptions grant; Recipient is nil if it has no other.
	own map[uint64]Choice
	// overgrown is the last answer of Overgrown.
	overgrown atomic.Pointer[overgrown]
}

type overgrown struct {
	among *store.Overgrown
	// sessions has the first two that the route has.
	sessions []uint64
}

// Overgrown reports whether a QoS 1 or 2 message would add to one of some backlogs, leaving out one
// session and the shared groups. Only the first call for those backlogs looks at the targets.
func (r *Route) Overgrown(among *store.Overgrown, except uint64) bool {
	return r.OvergrownSession(among, except) != 0
}

// OvergrownSession returns such a session, or 0.
func (r *Route) OvergrownSession(among *store.Overgrown, except uint64) uint64 {
	found := r.overgrown.Load()
	if found == nil || found.among != among {
		found = &overgrown{among: among}
		for _, part := range r.Shards {
			for _, t := range part.Targets {
				if len(found.sessions) < 2 && t.Options.QoS() > 0 && among.Sessions[t.Session] {
					found.sessions = append(found.sessions, t.Session)
				}
			}
		}
		r.overgrown.Store(found)
	}
	if i := slices.IndexFunc(found.sessions, func(session uint64) bool { return session != except }); i >= 0 {
		return found.sessions[i]
	}
	return 0
}

// Choice is a single recipient.
type Choice struct {
	Recipient *Recipient
	// Target has one element.
	Target []message.Target
	// Streamed says that Apply would send the message too, if it is posted to streams.
	Streamed bool
	guard    *acl.Policy
}

// Publisher is how a route treats the messages of one session.
type Publisher struct {
	// Except is the session itself, if it must be left out of Shards and Listed
	// [MQTT-3.8.3-3].
	Except uint64
	// Own is how it gets the message instead, if it has a Recipient.
	Own Choice
	// Targets counts what remains of Shards.
	Targets int
}

// LoneGroup reports whether there is one group, and nothing else.
func (r *Route) LoneGroup() bool {
	return len(r.Groups) == 1 && len(r.Shards) == 0 && r.Denied == 0 && r.own == nil
}

// For returns how the route treats messages from a session.
func (r *Route) For(from *Recipient) Publisher {
	p := Publisher{Targets: r.targets}
	if r.own == nil {
		return p
	}
	if own, ok := r.own[from.Session]; ok {
		p.Except, p.Own = from.Session, own
		p.Targets--
	}
	return p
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

// compile builds the route of a topic that these filters match.
func compile(filters []*filter, denied denials) *Route {
	r := new(Route)
	all := merge(filters, func(sub subscriber) bool {
		if denied[sub.guard] {
			r.Denied++
		}
		return !denied[sub.guard]
	})
	slices.SortStableFunc(all, func(a, b merged) int {
		return cmp.Or(cmp.Compare(a.to.Shard, b.to.Shard), cmp.Compare(field.BitIf(a.streamed, 1), field.BitIf(b.streamed, 1)))
	})
	targets := make([]message.Target, len(all))
	start, unstreamed := 0, 0
	for i := range all {
		to := all[i].to
		targets[i] = all[i].target()
		r.WantsOrigin = r.WantsOrigin || to.WantsOrigin
		if all[i].streamed {
			r.Streamed = r.Streamed || all[i].Options.QoS() > 0
		} else {
			unstreamed = i + 1
		}
		if all[i].Options.IsStored() {
			r.Listed = record.AppendRecipient(r.Listed, record.Recipient{Session: to.Session, Grant: targets[i].Options, Via: targets[i].Via})
			r.Durable = r.Durable || to.Durable
		}
		if i+1 < len(all) && all[i+1].to.Shard == to.Shard {
			continue
		}
		r.Shards = append(r.Shards, message.ShardTargets{Shard: int(to.Shard), Targets: targets[start : i+1]})
		if unstreamed > start {
			r.Unstreamed = append(r.Unstreamed, message.ShardTargets{Shard: int(to.Shard), Targets: targets[start:unstreamed]})
		}
		start = i + 1
	}
	r.targets = len(targets)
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
	r.compileOwn(filters, denied)
	r.classify()
	return r
}

func (r *Route) classify() {
	// A session in several groups has their messages in the order of their names, as the log does.
	slices.SortFunc(r.Groups, func(a, b *Group) int {
		return cmp.Compare(a.members[0].Target[0].Via.Share, b.members[0].Target[0].Via.Share)
	})
	r.WantsOrigin = r.WantsOrigin || slices.ContainsFunc(r.Groups, func(g *Group) bool { return g.wantsOrigin })
	r.Logged = r.Streamed || len(r.Listed)+len(r.MoreListed) > 0
	r.Simple = len(r.Shards) > 0 && len(r.Groups) == 0 && r.Denied == 0 && r.own == nil
}

func (r *Route) compileOwn(filters []*filter, denied denials) {
	for _, f := range filters {
		for _, sub := range f.subscribers.list {
			if !sub.noLocal || denied[sub.guard] {
				continue
			}
			if r.own == nil {
				r.own = make(map[uint64]Choice)
			}
			r.own[sub.to.Session] = Choice{}
		}
	}
	if r.own == nil || len(filters) == 1 {
		return
	}
	for _, m := range merge(filters, func(sub subscriber) bool { return !sub.noLocal && !denied[sub.guard] }) {
		if _, ok := r.own[m.to.Session]; ok {
			r.own[m.to.Session] = Choice{Recipient: m.to, Target: []message.Target{m.target()}, Streamed: m.streamed}
		}
	}
}

func merge(filters []*filter, wanted func(subscriber) bool) []merged {
	var places map[*Recipient]int
	if len(filters) > 1 {
		places = make(map[*Recipient]int)
	}
	var all []merged
	for _, f := range filters {
		all = slices.Grow(all, len(f.subscribers.list))
		for _, sub := range f.subscribers.list {
			if !wanted(sub) {
				continue
			}
			i, ok := places[sub.to]
			if !ok {
				i, all = len(all), append(all, merged{})
				if places != nil {
					places[sub.to] = i
				}
			}
			all[i].add(sub)
		}
	}
	return all
}
