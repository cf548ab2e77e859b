package shard

// A shared group's member is chosen when a message is published, and may be gone before it
// has taken the message. Such a message is published again to another member, in one record
// that also removes the original, so a crash leaves exactly one of them.
//
// An offline member offers what waits in its queue whenever another is online. A session that
// has ended stays as a remnant, with no name, until it has handed over all that it may. An
// online member is given only a little more than its window, so the rest can still go to others.

import (
	"slices"

	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/state"
	"github.com/weirmq/weir/engine/internal/route"
	"github.com/weirmq/weir/engine/internal/session"
	"github.com/weirmq/weir/engine/internal/session/quota"
)

const (
	// handOverAhead is how many messages beyond its window an online member is
	// handed, so that an absent member's backlog does not overflow its queue.
	handOverAhead = 1024
	// handOverBatch bounds the messages that one session hands over in a turn.
	handOverBatch = 4096
	// handOverPoll is how often, in milliseconds, a busy member is looked at again.
	handOverPoll = 10
)

// remnantFor returns where a message waits for another member, when its group
// chose a session that has ended since. For any other message it returns nil.
func (s *Shard) remnantFor(target *message.Target, m *message.Message) *Session {
	if target.Via.Group() == "" || min(m.QoS, target.Options.QoS()) == 0 {
		return nil
	}
	if sess := s.remnants[target.Session]; sess != nil {
		return sess
	}
	return s.newRemnant(target.Session, target.Options.IsStored())
}

func (s *Shard) newRemnant(number uint64, durable bool) *Session {
	sess := s.newSession(number, quota.Uncapped, durable)
	sess.Stored = durable
	sess.State.End(drop.None)
	s.remnants[number] = sess
	return sess
}

// startHandOver offers the shared messages of a session without a connection to
// the other members of their groups.
func (s *Shard) startHandOver(sess *Session) {
	sess.State.RestartHandOver()
	s.continueHandOver(sess)
}

func (s *Shard) continueHandOver(sess *Session) {
	if !sess.handing && sess.State.HoldsShared() && !s.IsAdopting(sess) {
		sess.handing = true
		s.handing = append(s.handing, sess)
	}
	if sess.handing {
		s.handOverDue = 0
	}
}

// hasOnlineMember may be called from any goroutine.
func (s *Shard) hasOnlineMember(share string) (online bool) {
	if s.InCluster {
		s.Store.WithState(func(st *state.State) { online = st.Takers(share, nil, 0, 0).Online })
		return online
	}
	group := s.Hub.Router.Group(share)
	return group != nil && group.HasOnline()
}

// recallGroup tells a group's absent members that one is online. In a cluster Apply does.
func (s *Shard) recallGroup(filter string) {
	if s.InCluster {
		return
	}
	for member := range s.Hub.Router.Group(filter).Members() {
		if member.Limit.Load() != 0 || member.Load() <= 0 {
			continue
		}
		home := s.Hub.Shards[member.Shard]
		home.Post(func() {
			if sess := home.find(member.Index, member.Session); sess != nil && !sess.Online {
				home.startHandOver(sess)
			}
		})
	}
}

func (s *Shard) handOver() {
	if s.Env.Now < s.handOverDue {
		return
	}
	s.handing = slices.DeleteFunc(s.handing, func(sess *Session) bool {
		left := handOverBatch
		sess.handing = !sess.Online && !sess.State.HandOver(func(ref message.Ref, moved *record.Moved) session.Verdict {
			left--
			if left < 0 {
				return session.Later
			}
			return s.offer(sess, ref, moved)
		})
		s.Changed(sess)
		return !sess.handing
	})
	s.handOverDue = Never
	if len(s.handing) > 0 {
		s.handOverDue = s.Env.Now + handOverPoll
	}
}

// offer publishes a waiting message again, to another member. One record logs
// its arrival there and its removal here.
func (s *Shard) offer(from *Session, ref message.Ref, moved *record.Moved) session.Verdict {
	e, share := s.Table.At(ref.Slot), s.Table.Via(ref.Slot).Share
	ended := from.State.Ended()
	switch takers, _ := s.findTaker(from, share, nil, 0); {
	case !takers.Any && ended:
		return session.Abandoned
	case !ended && !takers.Online:
		return session.Stays
	case s.Hub.StoredDisallowed.Messages[e.Number] != nil: // the next member may hang up on it too
		return session.Stays
	case s.Store.IsBehind() || s.Store.AdmitToReserve(int(e.Size())) != drop.None: // this backlog may be what fills the log
		return session.Later
	case e.Message == nil:
		if s.Env.Now >= from.needTimes().rereadAt {
			s.RequestBodies(from)
		}
		return session.Later
	}
	takers, choice := s.findTaker(from, share, e.Message.Topic(), e.Number)
	switch {
	case !takers.Any && ended:
		return session.Abandoned
	case !ended && !takers.Online:
		return session.Stays
	case !takers.Room && (takers.Online || !s.InCluster):
		from.needTimes().rereadAt = s.Env.Now + handOverPoll
		return session.Later
	}
	m := e.Message.Copy()
	m.Expires = s.Table.Expires(ref.Slot)
	if moved != nil {
		s.LogProgress(from)
	}
	s.Move(&from.Sender, m, share, e.Number, choice, moved)
	s.moved, s.movedUnder = s.moved+1, from.Fence
	return session.Moved
}

// findTaker says what a group's members could take of a message with a topic, or with none of any. Outside
// a cluster it also chooses one for the former, and Room is that one's.
func (s *Shard) findTaker(from *Session, share string, topic []byte, key uint64) (t state.Takers, choice route.Choice) {
	ahead := min(handOverAhead, s.Config.Caps.MaxMessages)
	if s.InCluster {
		if s.movedUnder <= s.Synced {
			s.moved = 0
		}
		s.Store.WithState(func(st *state.State) { t = st.Takers(share, topic, from.Session, int64(ahead)-s.moved) })
		return t, choice
	}
	group := s.Hub.Router.Group(share)
	if group != nil && topic != nil {
		group = group.For(topic)
	}
	if t = (state.Takers{Any: group != nil, Online: group != nil && group.HasOnline()}); group == nil || topic == nil {
		return t, choice
	}
	choice = group.Choose(s.Config.Strategy, key)
	member := choice.Recipient
	limit := member.Limit.Load()
	t.Room = !s.Hub.Shards[member.Shard].mailbox.IsBehind() && (limit == 0 && !t.Online || limit != 0 && member.Load() < limit+ahead)
	return t, choice
}
