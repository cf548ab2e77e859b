package session

import (
	"iter"
	"slices"
	"sort"

	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/base/ring"
	"github.com/weirmq/weir/engine/internal/durable/record"
)

// This file has what only a bridge does with its sessions. The methods that take
// message numbers are for a queue in which every message has one, and that is kept in memory.

// after yields the waiting messages whose numbers are above a number.
func (s *Session) after(number uint64) iter.Seq2[ring.Position, message.Ref] {
	q := &s.queue
	skipped := sort.Search(q.refs.Len(), func(i int) bool {
		for _, ref := range q.from(q.refs.Head() + ring.Position(i)) { // the first that is no hole
			return s.env.Table.At(ref.Slot).Number > number
		}
		return true
	})
	return q.from(q.refs.Head() + ring.Position(skipped))
}

// among yields the waiting messages that have one of some ascending numbers.
func (s *Session) among(numbers []uint64) iter.Seq2[ring.Position, message.Ref] {
	return func(yield func(ring.Position, message.Ref) bool) {
		if len(numbers) == 0 {
			return
		}
		for p, ref := range s.after(numbers[0] - 1) {
			number := s.env.Table.At(ref.Slot).Number
			for numbers[0] < number {
				numbers = numbers[1:]
				if len(numbers) == 0 {
					return
				}
			}
			if numbers[0] == number && !yield(p, ref) {
				return
			}
		}
	}
}

// QueueAfter returns up to most of the waiting messages whose numbers are above a number.
func (s *Session) QueueAfter(number uint64, most int) (refs []message.Ref) {
	for _, ref := range s.after(number) {
		refs = append(refs, ref)
		if len(refs) == most {
			break
		}
	}
	return refs
}

// QueueAmong returns the waiting messages that have one of some ascending numbers.
func (s *Session) QueueAmong(numbers []uint64) (refs []message.Ref) {
	for _, ref := range s.among(numbers) {
		refs = append(refs, ref)
	}
	return refs
}

// Take removes the waiting messages that have one of some ascending numbers. They do
// not count as dropped.
func (s *Session) Take(numbers []uint64) {
	for p, ref := range s.among(numbers) {
		s.takeAt(p, ref)
	}
	s.tidy()
}

// TakeThrough is Take for the oldest messages, up to a number. It stops after most of
// them, and reports whether it has finished.
func (s *Session) TakeThrough(number uint64, most int) (finished bool) {
	defer s.tidy()
	for p, ref := range s.queue.all() {
		if s.env.Table.At(ref.Slot).Number > number {
			break
		}
		most--
		if most < 0 {
			return false
		}
		s.takeAt(p, ref)
	}
	return true
}

func (s *Session) takeAt(p ring.Position, ref message.Ref) {
	if ref.Options.IsStored() {
		s.journal.Removed(s.removalAt(p, ref))
	}
	s.unlink(&s.queue, p, ref, s.env.Table.At(ref.Slot))
	s.env.Table.Release(ref.Slot)
}

// Stage puts a message in the window, ahead of the queue, and returns its packet id, or
// 0 if few are left. If it returns one, it has taken over the reference. The caller logs
// the session's Progress before anything goes out.
func (s *Session) Stage(ref message.Ref) uint16 {
	const spareIDs = 1 << 15
	if s.window.open >= spareIDs {
		return 0
	}
	id := s.window.nextID()
	s.add(ref, id, 0)
	s.journal.Changed = s.durable
	return id
}

// InFlight returns the message that awaits its first answer under a packet id.
func (s *Session) InFlight(id uint16) (ref message.Ref, ok bool) {
	if f := s.window.find(id); f != nil && !f.is(flightReleased) {
		return f.ref, true
	}
	return ref, false
}

// Finish ends the exchange of a message that awaits its first answer, with no PUBREL. It
// counts as dropped unless the reason is None.
func (s *Session) Finish(id uint16, reason drop.Reason) {
	if f := s.window.find(id); f != nil && !f.is(flightReleased) {
		if reason != drop.None {
			s.lose(f.ref, reason)
		}
		s.finish(f)
		s.window.trim()
	}
}

// SetLimit changes how many messages the connection takes at once, until the next Attach.
func (s *Session) SetLimit(limit int) { s.window.limit = int32(limit) }

// LastID returns the packet id that was given last.
func (s *Session) LastID() uint16 { return s.window.lastID }

// Owes reports whether a retained value, or any message with a number up to through, has
// yet to be sent or answered.
func (s *Session) Owes(through uint64) bool {
	for _, ref := range s.queue.all() {
		if number := s.env.Table.At(ref.Slot).Number; number > through {
			break
		} else if number != 0 {
			return true
		}
	}
	for f := range s.window.withMessages {
		if number := s.env.Table.At(f.ref.Slot).Number; number != 0 && number <= through {
			return true
		}
	}
	return len(s.replays()) > 0 || s.backlog != nil && s.backlog.after < through
}

// ReplayMarked owes the session the retained values that match some filters and are
// numbered through or less. Each is sent at QoS 1, whatever its own, with mark as its
// subscription identifier. Send must not be called before they have all arrived.
func (s *Session) ReplayMarked(filters []string, mark uint32, through uint64) {
	for _, filter := range filters {
		if s.mayBeOwed(filter, through) {
			s.addReplay(record.Replay{Filter: filter, Grant: message.NewOptions(1, true, mark), Through: through}).leastQoS = 1
		}
	}
}

// CancelMarked ends what ReplayMarked has begun with any of some marks.
func (s *Session) CancelMarked(marks ...uint32) {
	s.setReplays(slices.DeleteFunc(s.replays(), func(r *replay) bool {
		marked := slices.Contains(marks, r.Grant.ID())
		if marked {
			s.finishReplay(r)
		}
		return marked
	}))
}
