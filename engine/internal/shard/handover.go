package shard

// A shared group's member is chosen when a message is published, and may be gone before it
// has taken the message. Such a message is published again to another member, in one record
// that also removes the original, so a crash leaves exactly one of them.
//
// An offline member offers what waits in its queue whenever another is online. A session that
// has ended stays as a remnant, with no name, until it has handed over all that it may. An
// online member is given only a little more than its window, so the rest can still go to others.
//
// The bodies of many absent members do not fit the cache, and one that is read too soon is read again. So
// in each pass only as many sessions read for a group as it has room for messages. Room may still be with the
// wrong member, which only the body can show, so a session that has read in vain waits longer each time.

import (
	"cmp"
	"math"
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
	// longestRereadPause is in milliseconds too.
	longestRereadPause = 5000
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
	clear(s.readersLeft)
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
	if left, counted := s.readersLeft[share]; counted && left == 0 {
		return session.Later
	}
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
	case takers.Online && takers.Room == 0:
		s.readersLeft[share] = 0
		return session.Later
	case e.Message == nil:
		s.readToHandOver(from, share, takers)
		return session.Later
	}
	takers, choice := s.findTaker(from, share, e.Message.Topic(), e.Number)
	if takers.Online && takers.Room == 0 {
		return session.Later
	}
	from.needTimes().reread = reread{}
	switch {
	case !takers.Any && ended:
		return session.Abandoned
	case !ended && !takers.Online:
		return session.Stays
	case takers.Room == 0 && !s.InCluster:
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

// reread is when a session may next read bodies to hand over, and how long it is to wait after that.
type reread struct{ at, pause int64 }

func (s *Shard) readToHandOver(from *Session, share string, takers state.Takers) {
	if next := &from.needTimes().reread; !from.awaitsBodies {
		if s.Env.Now < next.at {
			return
		}
		pause := max(next.pause, handOverPoll)
		*next = reread{s.Env.Now + pause, min(2*pause, longestRereadPause)}
		s.RequestBodies(from)
	}
	if takers.Online {
		s.readersLeft[share] = cmp.Or(s.readersLeft[share], takers.Room) - 1
	}
}

// findTaker says what a group's members could take of a message with a topic, or with none of any. Outside
// a cluster it also chooses one for the former, and Room is that one's.
func (s *Shard) findTaker(from *Session, share string, topic []byte, key uint64) (t state.Takers, choice route.Choice) {
	ahead := int64(min(handOverAhead, s.Config.Caps.MaxMessages))
	if s.InCluster {
		if s.movedUnder <= s.Synced {
			s.moved = 0
		}
		s.Store.WithState(func(st *state.State) { t = st.Takers(share, topic, from.Session, ahead-s.moved) })
		return t, choice
	}
	group := s.Hub.Router.Group(share)
	if group != nil && topic != nil {
		group = group.For(topic)
	}
	if group == nil {
		return t, choice
	}
	if t.Any, t.Online = true, group.HasOnline(); topic == nil {
		t.Room = group.Room(ahead)
		return t, choice
	}
	choice = group.Choose(s.Config.Strategy, key)
	switch member := choice.Recipient; {
	case s.Hub.Shards[member.Shard].mailbox.IsBehind():
	case t.Online:
		t.Room = member.Room(ahead)
	default: // an absent member takes all
		t.Room = math.MaxInt64
	}
	return t, choice
}
