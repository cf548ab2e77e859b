package session

// A queue can be as deep as the disk, because only its head is in memory. Behind the head may lie
// a backlog: a range of message numbers in which the log has the rest, and a count of those.
//
//	head (in memory)  |  stored messages numbered in (after, through]  |
//	                  |  later: those that the log does not have        |
//
// While there is a backlog, a stored message that arrives is only counted. Others, such as those at
// QoS 0, wait in later, each with the number that it follows. The shard reads pages from the front of
// the range (pages.go), the two are merged into the head, and when a page reaches through, the backlog
// is gone and messages are pushed again.
//
// A backlog begins when the head grows too long, and when the session goes offline.

import (
	"math"

	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/base/ring"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/index"
)

type backlog struct {
	after, through uint64
	// stored counts the stored messages that are not in the head, and shared those of them that a
	// shared group chose.
	stored, shared message.Tally
	later          queue
	// unsure says that the log may not agree with these counts until all that the shard has
	// appended is applied, and all that has been applied has come.
	unsure bool
	// epoch rises when the head is given up, which voids a page that is being read.
	epoch uint32

	// spared has arrived for free places in the window, and does not count against the caps.
	spared message.Tally
	// overCaps says that the caps are not applied before the next message arrives.
	overCaps bool
	// owed is how much an operator or a full store has asked to drop from the front: messages for the
	// one, and their weight for the other. Some may leave in other ways, so no stored message numbered
	// above owedThrough pays.
	owed        int64
	owedFor     drop.Reason
	owedThrough uint64
	// wholeThrough is where the backlog ended when its first page was asked for under HoldsAll, or 0.
	// Messages may come faster than the last page does, so only those up to here hold the queue up.
	wholeThrough uint64

	passes
	// start is nil unless the session is being restored.
	start *restoring
}

// OnDisk counts the waiting messages that are not in memory, and Queue does not yield. They are
// numbered above after. If sliced, those in memory are not the first, and after is 0.
func (s *Session) OnDisk() (stored message.Tally, after uint64, sliced bool) {
	if b := s.backlog; b != nil {
		return b.stored, b.after, b.sliced
	}
	return stored, 0, false
}

// Lags reports whether the queue has a backlog.
func (s *Session) Lags() bool { return s.backlog != nil }

// KeepInMemory has the whole queue kept in memory, for a caller that takes from its middle.
func (s *Session) KeepInMemory() { s.keepsAll = true }

// HoldsAll reports whether the whole queue belongs in memory. A cap on topics needs that too.
func (s *Session) HoldsAll() bool { return s.keepsAll || s.caps.NeedsTopicKeys() }

// NeedsArrivals reports whether the session must see each message even while it is offline.
func (s *Session) NeedsArrivals() bool { return s.keepsAll || s.caps.BindQueue() }

// headLength returns how many stored messages the head keeps. One that is offline keeps a few only
// if a cap takes from there.
func (s *Session) headLength() int32 {
	switch {
	case s.HoldsAll():
		return math.MaxInt32 / 2
	case s.online:
		return s.env.Head
	case s.caps.BindQueue():
		return (s.env.Head + 7) / 8
	}
	return 0
}

func (s *Session) beginBacklog() *backlog {
	if s.backlog == nil {
		s.backlog = new(backlog)
		for _, r := range s.replays() {
			r.laterAt = s.backlog.later.refs.Head()
		}
	}
	s.backlog.unsure = true
	return s.backlog
}

// countStored adds to the backlog's counts.
func (s *Session) countStored(t message.Tally, shared bool) {
	b := s.backlog
	b.stored = b.stored.Plus(t)
	if shared {
		b.shared = b.shared.Plus(t)
	}
	s.env.Waiting += t.Messages
	s.env.WaitingBytes += t.Bytes
}

// Arrived adds messages, numbered through or less, that the log has queued without a delivery.
func (s *Session) Arrived(t message.Tally, through uint64) {
	if t.Messages == 0 {
		return
	}
	if s.backlog == nil {
		s.unload()
	}
	b := s.beginBacklog()
	b.through = max(b.through, through)
	s.countStored(t, false)
}

// Pass notes a message of the session's streams that is not for it, so that the log can let it go.
// Behind stored messages, it goes when the last of those does.
func (s *Session) Pass(number uint64) {
	if s.backlog == nil && s.queue.stored == 0 {
		s.journal.Left(number, message.Tally{})
	} else {
		s.journal.Postpone(number)
	}
}

// passAgain repeats a Pass that stored messages were in the way of.
func (s *Session) passAgain() {
	if number := s.journal.TakePostponed(); number != 0 {
		s.Pass(number)
	}
}

// enqueueBehind is Enqueue for a queue with a backlog. Nothing can leave at once there, so the caps
// are applied now.
func (s *Session) enqueueBehind(batch *Batch, options message.Options) (held bool) {
	b, table := s.backlog, s.env.Table
	if options.IsStored() && !s.caps.BindQueue() {
		b.through = max(b.through, table.At(batch.Slots[len(batch.Slots)-1]).Number)
		s.countStored(message.Tally{Messages: int64(len(batch.Slots)), Bytes: batch.Bytes}, batch.Shared)
		return false
	}
	b.overCaps = false
	for _, slot := range batch.Slots {
		ref, e := message.Ref{Slot: slot, Options: options}, table.At(slot)
		switch reason := s.refusalBehind(e); {
		case reason != drop.None:
			if options.IsStored() {
				s.journal.Removed(s.removalOf(ref, min(b.through, e.Number-1)))
				b.unsure = true
				if e.Number <= b.through { // Arrived has passed it, so a page that is being read may have it
					b.epoch++
				}
			}
			s.discard(ref, reason)
		case options.IsStored():
			b.through = max(b.through, e.Number)
			s.countStored(message.One(e.Size()), batch.Shared)
			table.Release(slot)
		default:
			s.push(&b.later, ref)
		}
		s.cutFront()
	}
	return true
}

// refusalBehind returns the cap that keeps a message out of a queue with a backlog.
func (s *Session) refusalBehind(e *message.Entry) drop.Reason {
	b, c, q := s.backlog, s.caps, &s.queue
	switch {
	case !s.online && len(c.Topics) > 0 && !index.MatchAny(c.Topics, e.Message.Topic()):
		return drop.SessionTopics
	case s.HoldsAll(): // the caps come as the pages do
		return drop.None
	case s.spare().Messages < int64(s.room()) && (e.Size() <= c.MaxBytes || s.waiting().Messages < int64(s.room())):
		b.spared = b.spared.Plus(message.One(e.Size()))
		return drop.None
	case e.Size() > c.MaxBytes:
		return drop.SessionMaxBytes
	}
	for c.DropNewest {
		reason := c.PassedBy(s.waiting().Minus(b.spared).Plus(message.One(e.Size())))
		if reason == drop.None || q.waiting == 0 || !s.env.Table.Expired(q.refs.Front().Slot, s.env.Now) {
			return reason
		}
		s.remove(q, q.refs.Head(), drop.MessageExpired)
	}
	return drop.None
}

// room returns how many more messages the connection would take.
func (s *Session) room() int32 {
	if !s.online {
		return 0
	}
	return max(0, s.window.limit-s.window.open)
}

// spare returns spared, less what has taken its places since.
func (s *Session) spare() message.Tally {
	b := s.backlog
	if room := int64(s.room()); b.spared.Messages > room {
		b.spared = message.Tally{Messages: room, Bytes: b.spared.Bytes / b.spared.Messages * room}
	}
	return b.spared
}

// mustCut returns why the first message of a queue with a backlog must go, or drop.None.
func (s *Session) mustCut() drop.Reason {
	switch b := s.backlog; {
	case b.owed > 0:
		return b.owedFor
	case s.caps.DropNewest || b.overCaps || b.start.holdsCaps() || s.HoldsAll():
		return drop.None
	}
	return s.caps.PassedBy(s.waiting().Minus(s.spare()))
}

// cutFront drops what must go of a queue with a backlog, as far as the head reaches.
func (s *Session) cutFront() {
	b, q := s.backlog, &s.queue
	for q.waiting > 0 && !b.sliced {
		slot := q.refs.Front().Slot
		if q.refs.Front().Options.IsStored() && s.env.Table.At(slot).Number > b.owedThrough {
			b.owed = 0
		}
		reason := s.mustCut()
		if reason == drop.None {
			return
		}
		b.pay(s.env.Table.At(slot))
		if s.env.Table.Expired(slot, s.env.Now) {
			reason = drop.MessageExpired
		}
		s.remove(q, q.refs.Head(), reason)
	}
}

func (b *backlog) pay(e *message.Entry) {
	if b.owedFor == drop.Operator {
		b.owed = max(0, b.owed-1)
	} else {
		b.owed = max(0, b.owed-weight(message.One(e.Size())))
	}
}

// owe has messages dropped from the front of a queue with a backlog, as its pages come.
func (s *Session) owe(amount int64, reason drop.Reason) {
	b := s.backlog
	if b.owed > 0 && b.owedFor == drop.Operator && reason != drop.Operator { // a purge takes at least as much
		return
	}
	b.owed, b.owedFor, b.owedThrough = amount, reason, b.through
	b.epoch++ // a page for a pass would pay with messages from the middle
	s.cutFront()
}

// Cutting reports whether messages are yet to be dropped, for a cap, a Purge or a Shed.
func (s *Session) Cutting() bool {
	return s.backlog != nil && (s.HoldsAll() && !s.backlog.wasWhole() || s.mustCut() != drop.None)
}

// wasWhole reports whether the head has had all that waited when HoldsAll began.
func (b *backlog) wasWhole() bool { return b.wholeThrough != 0 && b.after >= b.wholeThrough }

// spill keeps the head within its length. Every message must be settled.
func (s *Session) spill() {
	q, keep := &s.queue, s.headLength()
	switch {
	case q.stored <= 2*keep, s.backlog != nil && s.backlog.sliced:
	case keep == 0:
		s.unload()
	case s.backlog == nil:
		s.spillBeyond(keep)
	}
}

// spillBeyond begins a backlog behind the first stored messages. It does not part two that have
// one number, nor leave the newest number in the head, whose second copy may be on its way.
func (s *Session) spillBeyond(keep int32) {
	q, table := &s.queue, s.env.Table
	var last uint64
	for p, ref := range q.all() {
		number := table.At(ref.Slot).Number
		switch {
		case !ref.Options.IsStored():
		case keep > 0 || number == last:
			keep, last = keep-1, number
		default:
			s.beginBacklog().after = number - 1
			s.giveUp(p, true)
			q.newestStored = last
			return
		}
	}
}

// unload gives up the stored messages of the head, which the log has too.
func (s *Session) unload() {
	if s.queue.stored > 0 {
		s.beginBacklog()
		s.giveUp(s.queue.refs.Head(), false)
	}
	b := s.backlog
	if b == nil {
		return
	}
	b.after, b.before, b.wholeThrough, b.sliced, b.unsure = 0, 0, 0, false, true
	b.epoch++
	if b.stored.Messages == 0 && b.later.waiting == 0 && b.start == nil {
		s.backlog = nil
	}
}

// giveUp moves the stored messages from a place on to the backlog, and with all the others too.
func (s *Session) giveUp(from ring.Position, all bool) {
	q, b, table := &s.queue, s.backlog, s.env.Table
	for _, r := range s.replays() {
		if all {
			r.laterAt = b.later.refs.Tail() + s.queue.count(from, q.within(r.at), func(ref message.Ref) bool { return !ref.Options.IsStored() })
		}
		if from.Before(q.within(r.at)) {
			r.at = from
		}
		r.placed = false
	}
	for p, ref := range q.from(from) {
		e := table.At(ref.Slot)
		switch {
		case ref.Options.IsStored():
			b.through = max(b.through, e.Number)
			s.countStored(message.One(e.Size()), table.Via(ref.Slot).Group() != "")
			s.unlink(q, p, ref, e)
			table.Release(ref.Slot)
		case all:
			s.unlink(q, p, ref, e)
			s.push(&b.later, ref)
		}
	}
	if all {
		q.refs.Truncate(q.within(from))
	}
	q.fresh, q.qos0From, q.handed = q.refs.Tail(), q.refs.Head(), q.refs.Head()
	q.refs.Fit()
}

// bringForward moves to the head those of later that come before any stored message above a number.
func (s *Session) bringForward(number uint64) {
	later := &s.backlog.later
	for later.waiting > 0 {
		ref := *later.refs.Front()
		e := s.env.Table.At(ref.Slot)
		if e.Number > number || e.Number == 0 && e.Message.Follows > number {
			return
		}
		place := later.refs.Head()
		s.unlink(later, place, ref, e)
		s.pushRead(ref)
		for _, r := range s.replays() {
			if place.Before(r.laterAt) {
				r.at = s.queue.refs.Tail()
			}
		}
	}
}

// endBacklog follows the page that has reached its end. What the counts still have, the log has lost.
func (s *Session) endBacklog() {
	b := s.backlog
	s.bringForward(math.MaxUint64)
	s.cutFront()
	if s.HoldsAll() && !b.overCaps {
		s.cutHead()
	}
	if lost := b.stored; lost.Messages > 0 {
		s.loseMany(lost.Messages, drop.StoreDamaged)
		s.journal.Removed(record.Removal{After: s.lastStored(b.through + 1), Through: b.through, Tally: lost.Minus(b.shared)})
		s.journal.Diverged = s.durable
	}
	s.countStored(b.stored.Times(-1), false)
	s.backlog = nil
	s.passAgain()
}
