package shard

// A shared group's member is chosen when a message is published, and may be gone before it
// has taken the message. Such a message is published again to another member, in one record
// that also removes the original, so a crash leaves exactly one of them.
//
// An offline member offers what waits in its queue whenever another is online. A session that
// has ended stays as a remnant, with no name, until it has handed over all that it may. An
// online member is given only a little more than its window, so the rest can still go to others.
//
// Thousands of members may wait for the same room, so they stand in line, and a pass goes along a line only
// until it meets one that must still wait. An ACL can keep a message from the members that have room. Its
// session then waits in another line, for those that may read it, and holds up nobody else.
//
// The bodies of many absent members do not fit the cache, and one that is read too soon is read again. So
// a pass reads for a group only about as many messages as it has room for. Room may still be with the
// wrong member, which only the body can show, so a session that has read in vain waits longer each time.

import (
	"math"
	"slices"

	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/state"
	"github.com/weirmq/weir/engine/internal/route"
	"github.com/weirmq/weir/engine/internal/session"
	"github.com/weirmq/weir/engine/internal/session/quota"
	"github.com/weirmq/weir/engine/internal/shard/lines"
)

const (
	// handOverAhead is how many messages beyond its window an online member is
	// handed, so that an absent member's backlog does not overflow its queue.
	handOverAhead = 1024
	// handOverBatch bounds the messages that one session hands over in a turn.
	handOverBatch = 4096
	// handOverPoll is how often, in milliseconds, a busy member is looked at again. It is longer by one
	// for each linesPerMillisecond.
	handOverPoll        = 10
	linesPerMillisecond = 64
	// handOverRead is about the most bodies that one read brings a session.
	handOverRead = 256
	// sliceShare divides the messages that a shard keeps in memory for hand-overs among the sessions
	// that have some to make. Each has at least leastSlice.
	sliceShare = 1 << 16
	leastSlice = 16
	// longestRereadPause is in milliseconds too.
	longestRereadPause = 5000
)

// A wait is what a line of sessions waits for: room in a group, or with full only in some of its members,
// or in the log for one session's large message.
type wait struct {
	share string
	full  uint64
}

// handOvers is a shard's hand-overs that are under way.
type handOvers struct {
	lines lines.Set[wait, *Session]
	// recalled has the groups in which a member has come online since the last pass.
	recalled []string
	// In a pass, toRead has how many more messages may be read for a group, and deserted says that
	// none of its members is online.
	toRead   map[string]int64
	deserted map[string]bool
	// wait is what the last message that was offered must wait for. With busy it waits only for its
	// own session's read or next turn.
	wait wait
	busy bool
	// moved counts the messages that, in a cluster, no member's load shows before movedUnder is synced.
	moved      int64
	movedUnder log.Ticket
}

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

// recallGroup tells a group's absent members that one is online, or may read more. In a cluster Apply does.
func (s *Shard) recallGroup(filter string) {
	s.Hub.Router.NoteOnline(filter)
	if s.InCluster {
		return
	}
	for _, home := range s.Hub.Shards {
		home.Post(func() { home.handOvers.recalled, home.handOverDue = append(home.handOvers.recalled, filter), 0 })
	}
}

// takeRecalls looks through each group once, however many of its members have come.
func (s *Shard) takeRecalls() {
	slices.Sort(s.handOvers.recalled)
	for _, share := range slices.Compact(s.handOvers.recalled) {
		group := s.Hub.Router.Group(share)
		if group == nil {
			continue
		}
		for member := range group.Members() {
			if int(member.Shard) != s.Index || member.Limit.Load() != 0 || member.Load() <= 0 {
				continue
			}
			if sess := s.find(member.Index, member.Session); sess != nil {
				s.startHandOver(sess)
			}
		}
	}
	s.handOvers.recalled = nil
}

// handOverSlice returns how many messages a page for a hand-over may have.
func (s *Shard) handOverSlice() int {
	return max(leastSlice, sliceShare/max(1, len(s.awaitingPages)+s.handOvers.lines.Len()))
}

// handOver makes a pass: along the lines, and then over the sessions to which something has happened.
func (s *Shard) handOver() {
	if s.Env.Now < s.handOverDue {
		return
	}
	h := &s.handOvers
	s.takeRecalls()
	clear(h.toRead)
	clear(h.deserted)
	h.lines.Serve(func(line wait, sess *Session) (stop bool) {
		switch {
		case s.offerAll(sess):
			return false
		case h.wait == line || h.wait == wait{share: line.share}:
			return !h.busy || line.full != 0
		}
		h.lines.Join(h.wait, sess)
		return false
	})
	for _, sess := range s.handing {
		sess.handing = false
		if !s.offerAll(sess) {
			h.lines.Join(h.wait, sess)
		}
	}
	s.handing, s.handOverDue = Emptied(s.handing), Never
	if h.lines.Len() > 0 {
		s.handOverDue = s.Env.Now + handOverPoll + int64(h.lines.Lines()/linesPerMillisecond)
	}
}

// offerAll offers what a session has in memory, and reports whether it is done with that.
func (s *Shard) offerAll(sess *Session) (finished bool) {
	h, left := &s.handOvers, handOverBatch
	finished = sess.Online || sess.State.HandOver(func(ref message.Ref, moved *record.Moved) session.Verdict {
		left--
		h.wait, h.busy = wait{share: s.Table.Via(ref.Slot).Share}, left < 0
		if h.busy {
			return session.Later
		}
		return s.offer(sess, ref, moved)
	})
	if finished {
		h.lines.Leave(sess)
	}
	s.Changed(sess)
	return finished
}

// offer publishes a waiting message again, to another member. One record logs
// its arrival there and its removal here.
func (s *Shard) offer(from *Session, ref message.Ref, moved *record.Moved) session.Verdict {
	h, e, ended := &s.handOvers, s.Table.At(ref.Slot), from.State.Ended()
	share := h.wait.share
	if !ended && h.deserted[share] {
		return session.Stays
	}
	switch takers, _ := s.findTaker(from, share, nil); {
	case !takers.Any && ended:
		return s.withoutTaker(from)
	case !ended && !takers.Online:
		h.deserted[share] = true
		return session.Stays
	case s.Hub.StoredDisallowed.Messages[e.Number] != nil: // the next member may hang up on it too
		return session.Stays
	case s.Store.IsBehind() || s.Store.AdmitToReserve(1) != drop.None: // this backlog may be what fills the log
		return session.Later
	case s.Store.AdmitToReserve(int(e.Size())) != drop.None: // others' smaller messages may fit
		h.wait.full = from.Session
		return session.Later
	case takers.Online && takers.Room == 0:
		return session.Later
	case e.Message == nil:
		h.busy = s.readToHandOver(from, share, takers)
		return session.Later
	}
	takers, choice := s.findTaker(from, share, e.Message.Topic())
	if takers.Online && takers.Room == 0 {
		h.wait.full = takers.Full
		return session.Later
	}
	from.needTimes().reread = reread{}
	switch {
	case !takers.Any && ended:
		return s.withoutTaker(from)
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
	s.Move(&from.Sender, m, share, choice, moved)
	h.moved, h.movedUnder = h.moved+1, from.Fence
	return session.Moved
}

// withoutTaker judges an ended session's message for which no member is known. A cluster's node may not
// know of one that another has accepted, until it has applied the session's end.
func (s *Shard) withoutTaker(from *Session) session.Verdict {
	if s.InCluster && from.Fence > s.Synced {
		return session.Later
	}
	return session.Abandoned
}

// reread is when a session may next read bodies to hand over, and how long it is to wait after that.
type reread struct{ at, pause int64 }

// readToHandOver reports whether the session's bodies are being read.
func (s *Shard) readToHandOver(from *Session, share string, takers state.Takers) bool {
	left, counted := s.handOvers.toRead[share]
	if !counted {
		left = takers.Room
	}
	if !counted && !takers.Online { // an absent member takes all
		left = handOverBatch
	}
	next := &from.needTimes().reread
	if left <= 0 || !from.awaitsBodies && s.Env.Now < next.at {
		return false
	}
	if !from.awaitsBodies {
		pause := max(next.pause, handOverPoll)
		*next = reread{s.Env.Now + pause, min(2*pause, longestRereadPause)}
		s.RequestBodies(from)
	}
	onDisk, _, _ := from.State.OnDisk()
	s.handOvers.toRead[share] = left - min(int64(from.State.Backlog())-onDisk.Messages, handOverRead)
	return true
}

// findTaker says what a group's members could take of a message with a topic, or with none of any. Outside
// a cluster it also chooses one for the former, and Room is that one's.
func (s *Shard) findTaker(from *Session, share string, topic []byte) (t state.Takers, choice route.Choice) {
	ahead := int64(min(handOverAhead, s.Config.Caps.MaxMessages))
	if h := &s.handOvers; s.InCluster {
		if h.movedUnder <= s.Synced {
			h.moved = 0
		}
		s.Store.WithState(func(st *state.State) { t = st.Takers(share, topic, from.Session, ahead-h.moved) })
		return t, choice
	}
	group := s.Hub.Router.Group(share)
	if group == nil {
		return t, choice
	}
	if topic == nil {
		return state.Takers{Any: true, Online: group.HasOnline(), Room: group.Online().Room(ahead)}, choice
	}
	returns := group.Returns() // before the members, or a new one could be missed under the new count
	takers := group.Online().For(topic)
	if t.Online = takers != nil && takers.HasOnline(); !t.Online {
		if !from.State.Ended() { // it keeps the message, whoever else could take it
			return t, choice
		}
		takers = group.For(topic)
	}
	if t.Any = takers != nil; !t.Any {
		return t, choice
	}
	choice = takers.Choose(s.MovingStrategy(), 0)
	switch member := choice.Recipient; {
	case s.Hub.Shards[member.Shard].mailbox.IsBehind():
	case !t.Online: // an absent member takes all
		t.Room = math.MaxInt64
	case takers.Room(ahead) > 0:
		t.Room = member.Room(ahead)
	default:
		t.Full = signature(takers, returns)
	}
	return t, choice
}

// signature is Takers.Full for some members of a group. A recall changes it, since that may bring a
// member for a session in the middle of a line.
func signature(takers *route.Group, returns uint64) (full uint64) {
	for member := range takers.Members() {
		if member.Limit.Load() > 0 {
			full += uint64(state.StickyRank(returns, member.Session))
		}
	}
	return full
}
