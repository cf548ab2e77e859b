package session

// A cap must not drop a message that could have left at once. So Enqueue only appends, Send
// takes what it can, and Settle then applies the caps to the new messages that still wait, one
// at a time as if each had just arrived.

import (
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/index"
)

// Settle applies the caps to the messages that came since the last call and are
// still waiting, one at a time in their order.
//
// With delayed, the session waits for the broker and not for its client: for a
// sync or a read. Then messages for which the window has room are as good as in
// flight, and do not count.
func (s *Session) Settle(delayed bool) {
	q, c := &s.queue, s.caps
	var room int32
	if delayed {
		room = s.room()
	}
	byTopic := c.NeedsTopicKeys() || !s.online && len(c.Topics) > 0
	if s.backlog != nil {
		s.cutFront()
	} else if q.waiting > 0 && (byTopic || q.waiting > c.MaxMessages || q.bytes > c.MaxBytes) {
		for _, ref := range s.takeFresh() {
			topic := s.env.Table.At(ref.Slot).Message.Topic()
			if !s.online && len(c.Topics) > 0 && !index.MatchAny(c.Topics, topic) {
				s.refuse(ref, drop.SessionTopics)
			} else {
				s.admit(ref, c.KeepsLatest(topic), room)
			}
		}
	}
	if s.QoS0Cost() > c.MaxQoS0Bytes && (!delayed || s.backlog != nil) {
		s.dropQoS0(c.MaxQoS0Bytes, drop.SessionMaxQoS0Bytes)
	}
	s.tidy()
	if q.stored > 0 {
		s.spill()
	}
}

// takeFresh takes the unsettled messages out of the queue.
func (s *Session) takeFresh() []message.Ref {
	q := &s.queue
	start, fresh := q.within(q.fresh), s.env.scratch[:0]
	for _, ref := range q.from(start) {
		fresh = append(fresh, ref)
		s.count(&s.queue, ref, s.env.Table.At(ref.Slot), -1)
	}
	// Fewer of them may come back, so a cursor among them must find its place again.
	for _, r := range s.replays() {
		if start.Before(q.within(r.at)) {
			r.at, r.placed = start, false
		}
	}
	q.refs.Truncate(start)
	q.fresh, s.env.scratch = start, fresh
	return fresh
}

// admit queues a message if the caps allow, at the expense of older ones if the
// overflow policy says so.
func (s *Session) admit(ref message.Ref, latest bool, room int32) {
	q, c, table := &s.queue, s.caps, s.env.Table
	size, key := table.At(ref.Slot).Size(), table.Topic(ref.Slot)
	if size > c.MaxBytes && q.waiting >= room {
		s.refuse(ref, drop.SessionMaxBytes)
		return
	}
	if older, ok := q.topics[key]; ok && latest {
		if c.DropNewest && q.bytes-table.At(q.refs.At(older.last).Slot).Size()+size > c.MaxBytes {
			s.refuse(ref, drop.SessionMaxBytes)
			return
		}
		s.supersede(key)
	}
	for q.waiting > 0 {
		reason := s.overflow(size, key, room)
		if reason == drop.None {
			break
		}
		if table.Expired(q.refs.Front().Slot, s.env.Now) {
			reason = drop.MessageExpired
		} else if c.DropNewest {
			s.refuse(ref, reason)
			return
		}
		s.remove(&s.queue, q.refs.Head(), reason)
	}
	s.pushSettled(ref, latest)
}

// supersede drops the waiting messages of a topic.
func (s *Session) supersede(key uint64) {
	q := &s.queue
	for p := q.topics[key].last; q.topics[key].count > 0; p-- {
		if ref := *q.refs.At(p); ref.Slot != 0 && s.env.Table.Topic(ref.Slot) == key {
			s.remove(&s.queue, p, drop.SessionKeepLatest)
		}
	}
}

func (s *Session) pushSettled(ref message.Ref, latest bool) {
	q := &s.queue
	if latest || s.caps.CountsTopics() {
		q.noteTopic(s.env.Table.Topic(ref.Slot), q.refs.Tail())
	}
	s.push(q, ref)
	if ref.Options.IsStored() {
		q.newestStored = s.env.Table.At(ref.Slot).Number
	}
	q.fresh = q.refs.Tail()
}

// overflow returns the cap that one more message would pass.
func (s *Session) overflow(size int64, key uint64, room int32) drop.Reason {
	q, c := &s.queue, s.caps
	switch {
	case q.waiting < room:
	case q.waiting-room >= c.MaxMessages:
		return drop.SessionMaxMessages
	case q.bytes+size > c.MaxBytes:
		return drop.SessionMaxBytes
	case len(q.topics) >= int(c.MaxTopics) && q.topics[key].count == 0:
		return drop.SessionMaxTopics
	}
	return drop.None
}

// excess returns the cap that the head is beyond.
func (s *Session) excess() drop.Reason {
	q := &s.queue
	reason := s.caps.PassedBy(message.Tally{Messages: int64(q.waiting), Bytes: q.bytes})
	if reason == drop.None && len(q.topics) > int(s.caps.MaxTopics) {
		return drop.SessionMaxTopics
	}
	return reason
}

// dropExcess brings a drop-oldest queue within its caps. A drop-newest queue
// keeps what it has accepted.
func (s *Session) dropExcess() {
	if b := s.backlog; b != nil {
		b.overCaps = false
		s.cutFront()
	} else {
		s.cutHead()
	}
	s.tidy()
}

// cutHead is dropExcess for the head alone.
func (s *Session) cutHead() {
	for reason := s.excess(); reason != drop.None && !s.caps.DropNewest; reason = s.excess() {
		s.remove(&s.queue, s.queue.refs.Head(), reason)
	}
}

// refuse drops a message that would have gone to the end of the head.
func (s *Session) refuse(ref message.Ref, reason drop.Reason) {
	if ref.Options.IsStored() {
		s.journal.Removed(s.removalOf(ref, s.lastStored(s.env.Table.At(ref.Slot).Number)))
	}
	s.discard(ref, reason)
}

// reindexTopics rebuilds the topic counts for other caps. The topics themselves
// may be on disk, so all are counted, not only those that keep the latest.
func (s *Session) reindexTopics() {
	q := &s.queue
	q.topics = nil
	if s.caps.NeedsTopicKeys() {
		for p, ref := range q.all() {
			if !p.Before(q.within(q.fresh)) { // Settle will count the rest
				break
			}
			q.noteTopic(s.env.Table.Topic(ref.Slot), p)
		}
	}
}
