package session

import (
	"bytes"

	"github.com/weirmq/weir/engine/internal/drop"
	"github.com/weirmq/weir/engine/internal/message"
)

const (
	// keptDrops is how many lines a session's record of drops has.
	keptDrops = 8
	// keptTopic is how much of a topic a line keeps.
	keptTopic = 128
	// maxDropRecords is how many sessions of a shard have a record. Beyond it, the
	// oldest record passes to the session that needs one.
	maxDropRecords = 8192
)

// Drop is a line in a session's record: messages that were dropped one after
// another, for one reason and as far as is known of one topic.
type Drop struct {
	// At is the time of the last of them.
	At     int64
	Count  uint64
	Reason drop.Reason
	// Cut says that Topic is only the start of the topic.
	Cut bool
	// Topic is that of the last. It is empty if the body was on disk, where Number
	// may still find it.
	Topic  []byte
	Number uint64
}

type dropRecord struct {
	owner *Session // nil once the session has ended
	lines [keptDrops]Drop
	// count is the number of lines ever written; the newest is count-1.
	count int
}

// dropped counts and records the drop of a message that the session still holds.
func (s *Session) dropped(slot message.Slot, reason drop.Reason) {
	e := s.env.Table.At(slot)
	var topic []byte
	if e.Message != nil {
		topic = e.Message.Topic()
	}
	s.droppedTopic(topic, e.Number, reason)
}

func (s *Session) droppedTopic(topic []byte, number uint64, reason drop.Reason) {
	s.env.Dropped[reason]++
	if s.env.Watch != nil {
		s.env.Watch(s.Name, topic, reason)
	}
	if s.ended {
		return
	}
	if s.drops == nil {
		s.newDropRecord()
	}
	r := s.drops
	cut := len(topic) > keptTopic
	topic = topic[:min(len(topic), keptTopic)]
	line := &r.lines[(r.count+keptDrops-1)%keptDrops]
	if r.count == 0 || line.Reason != reason || !bytes.Equal(line.Topic, topic) {
		line = &r.lines[r.count%keptDrops]
		*line = Drop{Reason: reason, Topic: append(line.Topic[:0], topic...)}
		r.count++
	}
	line.At, line.Number, line.Cut = s.env.Now, number, cut
	line.Count++
}

func (s *Session) newDropRecord() {
	records := &s.env.dropRecords
	if records.Len() < maxDropRecords {
		s.drops = new(dropRecord)
	} else {
		s.drops = *records.Front()
		if records.Pop(); s.drops.owner != nil {
			s.drops.owner.drops = nil
		}
	}
	s.drops.owner, s.drops.count = s, 0
	records.Push(s.drops)
}

// forgetDrops keeps the shard's list of records from pinning an ended session.
func (s *Session) forgetDrops() {
	if s.drops != nil {
		s.drops.owner, s.drops = nil, nil
	}
}

// Drops returns a copy of the session's recent drops, newest first.
func (s *Session) Drops() []Drop {
	if s.drops == nil {
		return nil
	}
	var lines []Drop
	for i := s.drops.count - 1; i >= max(0, s.drops.count-keptDrops); i-- {
		line := s.drops.lines[i%keptDrops]
		line.Topic = bytes.Clone(line.Topic)
		lines = append(lines, line)
	}
	return lines
}
