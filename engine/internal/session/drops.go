package session

import (
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/session/drops"
)

// dropped counts and records the drop of a message that the session still holds.
func (s *Session) dropped(slot message.Slot, reason drop.Reason) {
	e := s.env.Table.At(slot)
	v := drops.Victim{Key: s.env.Table.Topic(slot), Number: e.Number, Size: e.Size()}
	if e.Message != nil {
		v.Topic = e.Message.Topic()
	}
	s.recordDrop(v, reason, 1)
}

// loseMany accounts for the drop of QoS 1 and 2 messages of which nothing is in memory.
func (s *Session) loseMany(messages int64, reason drop.Reason) {
	if messages > 0 {
		s.recordDrop(drops.Victim{}, reason, uint64(messages))
		s.env.Losses.Add(s.name(), reason, uint64(messages))
	}
}

// droppedTopic is dropped for a message that is not in the table.
func (s *Session) droppedTopic(topic []byte, reason drop.Reason) {
	s.recordDrop(drops.Victim{Topic: topic}, reason, 1)
}

func (s *Session) recordDrop(v drops.Victim, reason drop.Reason, messages uint64) {
	s.env.Dropped[reason] += messages
	if s.env.Watch != nil {
		s.env.Watch(s.name(), v.Topic, reason)
	}
	if !s.ended {
		s.needRare().drops.Add(&s.env.dropBook, v, reason, messages, s.env.Now)
		s.journal.Dropped = s.durable
	}
}

// Missed records messages at QoS 0 that were not even routed to the session, since it was offline. They have
// been counted among the broker's drops.
func (s *Session) Missed(v drops.Victim, messages uint64, at int64) {
	s.needRare().drops.Add(&s.env.dropBook, v, drop.OfflineQoS0, messages, at)
	s.journal.Dropped = s.durable
}

// Gaps returns the causes for which the session's record may lack drops.
func (s *Session) Gaps() drops.Gaps {
	if s.Drops().PassedOn() {
		return s.gaps | drops.GapPassedOn
	}
	return s.gaps
}
