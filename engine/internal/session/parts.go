package session

import (
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/base/ring"
)

// A Part shows a part of the queue that is in memory. It is good until the session changes.
type Part struct{ q *queue }

// Parts yields the head and, if there is a backlog, those of its messages that are in memory.
func (s *Session) Parts(yield func(Part) bool) {
	s.queues(func(q *queue) bool { return yield(Part{q}) })
}

// Head returns the first of the Parts.
func (s *Session) Head() Part { return Part{&s.queue} }

// Table returns the one that has the session's messages.
func (s *Session) Table() *message.Table { return s.env.Table }

// Start returns the first position.
func (p Part) Start() ring.Position { return p.q.refs.Head() }

// End returns the position behind the last.
func (p Part) End() ring.Position { return p.q.refs.Tail() }

// At returns what is at a position between those. A hole has the zero Slot.
func (p Part) At(position ring.Position) message.Ref { return *p.q.refs.At(position) }

// Waiting counts the messages.
func (p Part) Waiting() int { return int(p.q.waiting) }

// Stored counts those that the log has queued.
func (p Part) Stored() int { return int(p.q.stored) }

// QoS0 counts those at QoS 0.
func (p Part) QoS0() int { return int(p.q.waitingQoS0) }

// Topics counts the topics that a cap looks at.
func (p Part) Topics() int { return len(p.q.topics) }

// HasStored reports whether the log has queued any of the waiting messages.
func (s *Session) HasStored() bool {
	return s.queue.stored > 0 || s.backlog != nil && s.backlog.stored.Messages > 0
}

// SharedWaiting reports whether messages of shared groups may be waiting: among the stored
// ones, and among the rest.
func (s *Session) SharedWaiting() (stored, unstored bool) {
	stored = s.backlog != nil && s.backlog.shared.Messages > 0
	for q := range s.queues {
		stored, unstored = stored || q.shared > 0 && q.stored > 0, unstored || q.shared > 0 && q.waiting > q.stored
	}
	return stored, unstored
}
