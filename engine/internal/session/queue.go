package session

import (
	"iter"

	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/base/ring"
)

// minHoles is how many holes a queue may have before it is worth closing them.
const minHoles = 32

// queue holds what waits, of every QoS, in the order in which it came. A message
// removed from the middle leaves a hole: a Ref with the zero Slot.
type queue struct {
	refs  ring.Ring[message.Ref]
	bytes int64
	// qos0 is the cost of the waiting QoS 0 messages: each one's size and HeldCost.
	qos0                 int64
	waiting, waitingQoS0 int32
	// shared counts the waiting messages that a shared group chose, and stored those that the log has queued.
	shared, stored int32
	storedBytes    int64
	// newestStored is at least the number of any stored message before fresh.
	newestStored uint64
	// fresh is where the messages start that Settle has not yet seen.
	fresh ring.Position
	// handed is how far HandOver has looked.
	handed ring.Position
	// qos0From is a place before which no QoS 0 message waits.
	qos0From ring.Position
	// The messages before unchecked must be checked against the policy as they leave, since
	// their topics may be on disk. Later ones were checked when they were matched.
	unchecked ring.Position
	// topics has the settled messages whose topics a cap looks at.
	topics map[uint64]topicCount
}

type topicCount struct {
	count int32
	last  ring.Position
}

func (q *queue) from(start ring.Position) iter.Seq2[ring.Position, message.Ref] {
	return func(yield func(ring.Position, message.Ref) bool) {
		// Removing a message may move the head past the next position.
		for p := start; p != q.refs.Tail(); p = q.within(p + 1) {
			if ref := *q.refs.At(p); ref.Slot != 0 && !yield(p, ref) {
				return
			}
		}
	}
}

func (q *queue) all() iter.Seq2[ring.Position, message.Ref] { return q.from(q.refs.Head()) }

// count returns how many of the messages from one place up to another are wanted.
func (q *queue) count(from, to ring.Position, wanted func(message.Ref) bool) (n ring.Position) {
	for p := from; p.Before(to); p++ {
		if ref := *q.refs.At(p); ref.Slot != 0 && wanted(ref) {
			n++
		}
	}
	return n
}

// within returns p, or the head if the queue has moved past p.
func (q *queue) within(p ring.Position) ring.Position {
	if uint32(p-q.refs.Head()) > uint32(q.refs.Len()) {
		return q.refs.Head()
	}
	return p
}

// Batch is consecutive messages with the same flags, for the same sessions.
type Batch struct {
	Slots []message.Slot
	// Bytes sums their sizes.
	Bytes int64
	// Shared says that a shared group chose the session.
	Shared bool
}

// Enqueue adds a batch, and reports whether it has taken over one reference to each
// of its slots. Caps are applied by Settle, which must follow while the bodies are in
// memory: in between, Send takes what need not wait at all.
func (s *Session) Enqueue(b *Batch, options message.Options) (held bool) {
	q, n := &s.queue, len(b.Slots)
	switch {
	case s.online && s.backlog == nil:
	case !s.online && options.QoS() == 0:
		for _, slot := range b.Slots {
			s.discard(message.Ref{Slot: slot}, drop.OfflineQoS0)
		}
		return true
	case s.ended && !options.IsStored(): // it has no place to keep
	case s.backlog == nil && options.IsStored() && q.stored == 0 && s.headLength() == 0:
		s.beginBacklog()
		fallthrough
	case s.backlog != nil:
		return s.enqueueBehind(b, options)
	}
	for p, slots := q.refs.Extend(n), b.Slots; len(slots) > 0; {
		refs := q.refs.Span(p)
		for i, slot := range slots[:len(refs)] {
			refs[i] = message.Ref{Slot: slot, Options: options}
		}
		p, slots = p+ring.Position(len(refs)), slots[len(refs):]
	}
	q.waiting += int32(n)
	q.bytes += b.Bytes
	if b.Shared {
		q.shared += int32(n)
	}
	s.env.Waiting += int64(n)
	s.env.WaitingBytes += b.Bytes
	if options.IsStored() {
		q.stored, q.storedBytes = q.stored+int32(n), q.storedBytes+b.Bytes
	} else if options.QoS() == 0 {
		s.countQoS0(q, n, b.Bytes)
	}
	return true
}

// queues yields the head and, if there is a backlog, those of its messages that are in memory.
func (s *Session) queues(yield func(*queue) bool) {
	if yield(&s.queue) && s.backlog != nil {
		yield(&s.backlog.later)
	}
}

func (s *Session) waiting() message.Tally {
	t := message.Tally{Messages: int64(s.queue.waiting), Bytes: s.queue.bytes}
	if b := s.backlog; b != nil {
		t = t.Plus(b.stored).Plus(message.Tally{Messages: int64(b.later.waiting), Bytes: b.later.bytes})
	}
	return t
}

// Waiting returns the number and the bytes of the messages in the queue.
func (s *Session) Waiting() (messages int, bytes int64) {
	t := s.waiting()
	return int(t.Messages), t.Bytes
}

// Backlog returns the number of messages in the queue and the window.
func (s *Session) Backlog() int { return int(s.waiting().Messages) + int(s.window.open) }

func (s *Session) push(q *queue, ref message.Ref) {
	q.refs.Push(ref)
	s.count(q, ref, s.env.Table.At(ref.Slot), 1)
}

// count adds a message to a queue's totals, or with sign -1 takes it out.
func (s *Session) count(q *queue, ref message.Ref, e *message.Entry, sign int32) {
	size := e.Size() * int64(sign)
	q.waiting += sign
	q.bytes += size
	s.env.Waiting += int64(sign)
	s.env.WaitingBytes += size
	if ref.Options.IsStored() {
		q.stored, q.storedBytes = q.stored+sign, q.storedBytes+size
	} else if ref.Options.QoS() == 0 {
		s.countQoS0(q, int(sign), size)
	}
	if !e.Plain() && s.env.Table.Via(ref.Slot).Group() != "" {
		q.shared += sign
	}
}

// unlink takes the message at p out of a queue. The caller owns its reference.
func (s *Session) unlink(q *queue, p ring.Position, ref message.Ref, e *message.Entry) {
	s.count(q, ref, e, -1)
	if q.topics != nil && p.Before(q.fresh) {
		q.forgetTopic(s.env.Table.Topic(ref.Slot))
	}
	q.refs.At(p).Slot = 0
	q.trim()
}

// trim removes the holes at the head.
func (q *queue) trim() {
	for q.refs.Len() > 0 && q.refs.Front().Slot == 0 {
		q.refs.Pop()
	}
}

func (q *queue) forgetTopic(key uint64) {
	switch t, ok := q.topics[key]; {
	case !ok:
	case t.count == 1:
		delete(q.topics, key)
	default:
		t.count--
		q.topics[key] = t
	}
}

func (q *queue) noteTopic(key uint64, p ring.Position) {
	if q.topics == nil {
		q.topics = make(map[uint64]topicCount)
	}
	q.topics[key] = topicCount{q.topics[key].count + 1, p}
}

// remove drops the message at p.
func (s *Session) remove(q *queue, p ring.Position, reason drop.Reason) {
	ref := *q.refs.At(p)
	if ref.Options.IsStored() {
		s.journal.Removed(s.removalAt(p, ref))
	}
	s.unlink(q, p, ref, s.env.Table.At(ref.Slot))
	s.discard(ref, reason)
}

// lostFor returns why the log no longer has a message's body.
func (s *Session) lostFor(slot message.Slot) drop.Reason {
	if s.env.Table.Expired(slot, s.env.Now) {
		return drop.MessageExpired
	}
	return drop.StoreDamaged
}

// lose accounts for the drop of a message that the session still holds.
func (s *Session) lose(ref message.Ref, reason drop.Reason) {
	s.dropped(ref.Slot, reason)
	if ref.Options.QoS() > 0 {
		s.env.Losses.Add(s.name(), reason, 1)
	}
}

// discard drops a message that is in neither the queue nor the window.
func (s *Session) discard(ref message.Ref, reason drop.Reason) {
	s.lose(ref, reason)
	s.env.Table.Release(ref.Slot)
	if s.durable && ref.Options.QoS() > 0 {
		s.journal.Diverged = true
	}
}

// removeIf drops the unwanted messages that are in memory.
func (s *Session) removeIf(reason drop.Reason, unwanted func(message.Ref) bool) {
	for q := range s.queues {
		s.removeFrom(q, reason, unwanted)
	}
}

func (s *Session) removeFrom(q *queue, reason drop.Reason, unwanted func(message.Ref) bool) {
	for p, ref := range q.all() {
		if unwanted(ref) {
			s.remove(q, p, reason)
		}
	}
	s.tidy()
}

// tidy closes the queue's holes once they outnumber its messages. Every message
// must be settled.
func (s *Session) tidy() {
	q := &s.queue
	for p, fresh := q.refs.Tail(), q.within(q.fresh); q.stored > 0 && p != fresh; p-- {
		if ref := *q.refs.At(p - 1); ref.Slot != 0 && ref.Options.IsStored() {
			q.newestStored = s.env.Table.At(ref.Slot).Number
			break
		}
	}
	if s.backlog != nil {
		s.backlog.later.tidyLater(s.replays())
	}
	if holes := q.refs.Len() - int(q.waiting); holes >= minHoles && holes > int(q.waiting) {
		s.closeHoles()
	}
	q.fresh = q.refs.Tail()
	q.refs.Trim()
	if q.waiting == 0 {
		q.topics = nil
	}
}

// tidyLater is tidy for a backlog's queue.
func (q *queue) tidyLater(replays []*replay) {
	if holes := q.refs.Len() - int(q.waiting); holes >= minHoles && holes > int(q.waiting) {
		var closed ring.Ring[message.Ref]
		for _, ref := range q.all() {
			closed.Push(ref)
		}
		for _, r := range replays {
			r.laterAt = closed.Head() + q.count(q.refs.Head(), r.laterAt, func(message.Ref) bool { return true })
		}
		q.refs, q.qos0From = closed, closed.Head()
	}
	q.refs.Trim()
}

func (s *Session) closeHoles() {
	q := &s.queue
	for _, r := range s.replays() {
		r.at = q.within(r.at)
	}
	next, replays, handed := q.refs.Head(), s.replays(), q.within(q.handed)
	for p := next; ; p++ {
		for ; len(replays) > 0 && !p.Before(replays[0].at); replays = replays[1:] {
			replays[0].at = next
		}
		if p == handed {
			q.handed = next
		}
		if p == q.refs.Tail() {
			break
		}
		ref := *q.refs.At(p)
		if ref.Slot == 0 {
			continue
		}
		*q.refs.At(next) = ref
		if key := s.env.Table.Topic(ref.Slot); q.topics[key].count > 0 {
			q.topics[key] = topicCount{q.topics[key].count, next}
		}
		next++
	}
	q.refs.Truncate(next)
	q.qos0From = q.refs.Head()
}

// Expire drops the waiting messages that have expired [MQTT-3.3.2-5], and
// returns when the next one will, or 0. Those of a backlog follow as its pages come.
func (s *Session) Expire() (next int64) {
	if b := s.backlog; b != nil && !s.online && !b.expiring {
		b.beginExpiry()
	} else if b != nil && !s.online {
		b.expireAgain = true
	}
	s.removeIf(drop.MessageExpired, func(ref message.Ref) bool {
		expires := s.env.Table.Expires(ref.Slot)
		if expires >= s.env.Now && (next == 0 || expires < next) {
			next = expires
		}
		return expires != 0 && expires < s.env.Now
	})
	return next
}
