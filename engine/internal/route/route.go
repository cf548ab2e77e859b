package route

import (
	"slices"
	"sync/atomic"

	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/base/message"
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
	// Absent counts the sessions that Cache.Present has left out, since they are away. They count for
	// Streamed all the same. NeedsAbsent says that a message at QoS 1 or 2 cannot do without some of them.
	Absent      int
	NeedsAbsent bool
	// Simple says that there are Shards, and no group, denial, absence or No Local.
	Simple bool
	// WantsOrigin says that a subscriber or a group's member does.
	WantsOrigin bool

	targets int
	// cohorts has the Absent.
	cohorts []*cohort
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
	return len(r.Groups) == 1 && len(r.Shards) == 0 && r.Denied+r.Absent == 0 && r.own == nil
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
