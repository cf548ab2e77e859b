package state

// In a cluster a publisher may not yet know of a member that has been sent its SUBACK, so Apply chooses
// a shared group's member. Every node must choose the same. So the choice goes only by what the records say:
// a member's load is what it was given less what it has reported, and whose turn it is follows from
// the turn that each member had last.

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
	"strings"

	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/record"
)

const sharePrefix = "$share/"

func isShared(filter string) bool { return strings.HasPrefix(filter, sharePrefix) }

// topicsOf returns the part of a shared filter that topics match.
func topicsOf(share string) string {
	_, filter, _ := strings.Cut(share[len(sharePrefix):], "/")
	return filter
}

// MemberSources returns the Sources of a shared subscription in a cluster: what its session may be chosen for.
func MemberSources(share string, policy *acl.Policy) []acl.Source {
	switch sources := policy.Sources(topicsOf(share)); {
	case len(sources) == 0:
		return []acl.Source{{Filter: UnknownFilter}}
	case len(sources) == 1 && sources[0].Equal(acl.Source{Filter: topicsOf(share)}):
		return nil
	default:
		return sources
	}
}

type group struct {
	via *message.Via
	// members is in the order of their sessions' numbers, and never empty.
	members []*member
	// last is the index of the one with the highest turn.
	last int
	// recalls counts the calls of recall in this run.
	recalls uint64
}

// A member is a session's shared subscription.
type member struct {
	session *session
	share   string
	// sources is what it may read, or empty for all.
	sources []acl.Source
	// turn is 0 until it is chosen, and then one more than the highest in its group.
	turn uint64
	// target is nil until a message is sent to the session here.
	target []message.Target
}

// member returns the one with a filter, which it adds if there is none.
func (s *session) member(share string) *member {
	t := s.needTenure()
	if t.members[share] == nil {
		if t.members == nil {
			t.members = make(map[string]*member)
		}
		t.members[share] = &member{session: s, share: share}
	}
	return t.members[share]
}

func (g *group) find(m *member) (int, bool) {
	return slices.BinarySearchFunc(g.members, m, func(a, b *member) int { return cmp.Compare(a.session.header.Number, b.session.header.Number) })
}

// findLast follows a change of members. If none has been chosen, the first is next.
func (g *group) findLast() {
	g.last = 0
	for i, m := range g.members {
		if m.turn >= g.members[g.last].turn {
			g.last = i
		}
	}
}

func (c *cluster) enlist(m *member) {
	g := c.groups[m.share]
	if g == nil {
		g = &group{via: &message.Via{Share: m.share}}
		alike, _ := c.groupsOf.Get(topicsOf(m.share))
		c.groups[m.share] = g
		c.groupsOf.Set(topicsOf(m.share), append(alike, g))
	}
	if i, listed := g.find(m); !listed {
		g.members = slices.Insert(g.members, i, m)
		g.findLast()
	}
}

// leaveGroup follows the end of a subscription, also outside a cluster.
func (s *State) leaveGroup(sess *session, share string) {
	if sess.tenure == nil || sess.tenure.members[share] == nil {
		return
	}
	c, m := s.cluster, sess.tenure.members[share]
	delete(sess.tenure.members, share)
	if c == nil {
		return
	}
	g := c.groups[share]
	i, _ := g.find(m)
	if g.members = slices.Delete(g.members, i, i+1); len(g.members) > 0 {
		g.findLast()
		return
	}
	delete(c.groups, share)
	alike, _ := c.groupsOf.Get(topicsOf(share))
	if alike = slices.DeleteFunc(alike, func(other *group) bool { return other == g }); len(alike) > 0 {
		c.groupsOf.Set(topicsOf(share), alike)
	} else {
		c.groupsOf.Delete(topicsOf(share))
	}
}

// match returns a topic's groups by name, as a queue has their copies. It is good until the next call.
func (c *cluster) match(topic []byte) []*group {
	if len(c.groups) == 0 {
		return nil
	}
	c.matches, c.matched = c.groupsOf.AppendMatches(c.matches[:0], topic), c.matched[:0]
	for _, alike := range c.matches {
		c.matched = append(c.matched, alike...)
	}
	slices.SortFunc(c.matched, func(a, b *group) int { return cmp.Compare(a.via.Share, b.via.Share) })
	return c.matched
}

func (c *cluster) isOnline(sess *session) bool {
	return sess.header.OfflineSince == 0 && c.owner(sess) != nil
}

// load returns the messages that a member has yet to finish.
func (s *session) load() int64 {
	t := s.tenure
	if t.flying < 0 {
		t.flying = 0
		for _, f := range s.window {
			t.flying += int64(f.Count)
		}
	}
	return t.load + t.flying
}

// The ranks below any online member.
const (
	absent  = math.MaxInt64 - 2
	leaving = math.MaxInt64 - 1
)

// rank orders members for a message: lowest first, and 0 cannot be beaten.
func (c *cluster) rank(sess *session, how *record.Spread) int64 {
	switch online := c.isOnline(sess); {
	case !online && sess.header.Expiry > 0:
		return absent
	case !online:
		return leaving
	case how.Strategy == record.Sticky:
		return StickyRank(how.Key, sess.header.Number)
	case how.Strategy == record.LeastInflight:
		return sess.load()
	}
	return max(0, sess.load()-int64(sess.header.Window)+1)
}

// StickyRank orders a group's members for a publisher, by rendezvous hashing: a change of members moves few publishers.
func StickyRank(publisher, session uint64) int64 {
	high, low := bits.Mul64(publisher^0x9e3779b97f4a7c15, session*0xbf58476d1ce4e5b9|1)
	return int64((high ^ low) * 0x94d049bb133111eb >> 2)
}

// choose returns the member whose turn it is, or nil if none may read the topic.
func (c *cluster) choose(g *group, p *record.Publish) *member {
	best, bestRank := -1, int64(math.MaxInt64)
	for skipped := 0; skipped < len(g.members) && bestRank != 0; skipped++ {
		i := (g.last + 1 + skipped) % len(g.members)
		if rank := c.rank(g.members[i].session, &p.Spread); rank < bestRank && g.members[i].mayRead(p.Body.Topic) {
			best, bestRank = i, rank
		}
	}
	if best < 0 {
		return nil
	}
	g.members[best].turn, g.last = g.members[g.last].turn+1, best
	return g.members[best]
}

// postToGroup gives a message to one member, and reports whether there is one.
func (s *State) postToGroup(g *group, p *record.Publish, out *output) bool {
	m := s.cluster.choose(g, p)
	if m == nil {
		return false
	}
	sess := m.session
	grant := stored(s.subscriptions[subscriptionKey{sess.header.Number, m.share}].Grant)
	s.changes.session(sess)
	if p.Body.QoS > 0 && grant.IsStored() {
		s.postPrivately(sess, record.Recipient{Session: sess.header.Number, Grant: grant &^ message.Stored, Via: g.via}, &p.Body)
		sess.tenure.load++
	}
	if sess.seated {
		if target := (message.Target{Session: sess.header.Number, Index: sess.seat.Index, Options: grant, Via: g.via}); m.target == nil || m.target[0] != target {
			m.target = []message.Target{target}
		}
		out.deliver([]message.ShardTargets{{Shard: int(sess.seat.Shard), Targets: m.target}}, 0)
	}
	return true
}

// recall tells the absent members of a group, if they hold something, that one is online.
func (s *State) recall(share string, out *output) {
	s.cluster.groups[share].recalls++
	for _, m := range s.cluster.groups[share].members {
		if sess := m.session; sess.header.OfflineSince != 0 && len(sess.shared) > 0 {
			out.notify(sess, message.Recalled, noMessage)
		}
	}
}

// recallFor follows a Session record. A session that has gone offline has had no recall while that was on its way.
func (s *State) recallFor(sess *session, out *output) {
	for share := range sess.tenure.members {
		if sess.header.OfflineSince == 0 {
			s.recall(share, out)
		} else if sess.seated && sess.shared[share] != nil && s.Takers(share, nil, 0, 0).Online {
			out.notify(sess, message.Recalled, noMessage)
		}
	}
}
