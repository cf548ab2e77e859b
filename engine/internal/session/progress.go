package session

import (
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/base/ring"
	"github.com/weirmq/weir/engine/internal/durable/record"
)

// lookBack is how far a removal looks for the stored message before its own.
const lookBack = 64

// The log has no list of a queue's messages, so a removal names a range of numbers. The range reaches
// back to the stored message before, which lets the log join the ranges of neighbours.

// noteFirstLeft records that the first message of the whole queue has left it.
func (s *Session) noteFirstLeft(ref message.Ref, e *message.Entry) {
	switch {
	case !ref.Options.IsStored():
	case e.Plain():
		s.journal.Left(e.Number, message.One(e.Size()))
	default:
		s.journal.Removed(s.removalOf(ref, 0))
	}
}

// removalOf returns that of a stored message, between which and a number no other waits.
func (s *Session) removalOf(ref message.Ref, after uint64) record.Removal {
	e := s.env.Table.At(ref.Slot)
	return record.Removal{Share: s.env.Table.Via(ref.Slot).Group(), After: after, Through: e.Number, Tally: message.One(e.Size())}
}

// removalAt returns that of the stored message at a place in the head.
func (s *Session) removalAt(p ring.Position, ref message.Ref) record.Removal {
	q, number := &s.queue, s.env.Table.At(ref.Slot).Number
	for looked := 0; p != q.refs.Head() && q.stored > 1; looked++ {
		p--
		if before := *q.refs.At(p); looked == lookBack {
			return s.removalOf(ref, number-1)
		} else if before.Slot != 0 && before.Options.IsStored() && s.env.Table.At(before.Slot).Number < number {
			return s.removalOf(ref, s.env.Table.At(before.Slot).Number)
		}
	}
	return s.removalOf(ref, s.headAfter())
}

// headAfter returns the number above which the head has all that waits, up to its own end.
func (s *Session) headAfter() uint64 {
	if s.backlog != nil {
		return s.backlog.before
	}
	return 0
}

// lastStored returns a number between which and a later one no stored message of the head waits.
// Every message of the head must be settled.
func (s *Session) lastStored(later uint64) uint64 {
	if s.queue.stored == 0 {
		return s.headAfter()
	}
	return min(s.queue.newestStored, later-1)
}

func (s *Session) noteReplay(r *replay) {
	if s.durable {
		s.journal.CursorChanged(&r.Cursor)
	}
}

// HasProgress reports whether the session has changes to log.
func (s *Session) HasProgress() bool { return s.journal.Changed }

// HasUnloggedDrops reports whether TakeProgress would give new counts of drops.
func (s *Session) HasUnloggedDrops() bool { return s.journal.Dropped }

// TakeProgress puts the changes since the last call into p, reusing its slices.
func (s *Session) TakeProgress(p *record.Progress) {
	s.passAgain()
	w := &s.window
	p.Added, p.Drops, p.LastID = p.Added[:0], p.Drops[:0], w.lastID
	if s.journal.Dropped {
		p.Drops = s.Drops().AppendTotals(p.Drops)
	}
	s.journal.Take(p)
	if !s.durable { // its window ends with the broker
		return
	}
	first := w.flights.Tail()
	for first != w.flights.Head() && !w.flights.At(first-1).is(flightLogged) {
		first--
	}
	p.Added = s.logFlights(p.Added, first)
}

// logFlights appends the flights from a position on, and marks them as logged.
func (s *Session) logFlights(runs []record.Flights, p ring.Position) []record.Flights {
	table := s.env.Table
	for flights := s.window.flights.Span(p); len(flights) > 0; flights = s.window.flights.Span(p) {
		f, n := flights[0], 1
		flights[0].flags |= flightLogged
		run := record.Flights{Run: record.Run{Options: f.ref.Options &^ message.Stored}, ID: f.id}
		switch {
		case !f.is(flightLive) || f.id == 0:
		case f.is(flightReleased):
			run.Count, run.Stage = 1, record.Released
			runs = append(runs, run)
		default:
			if f.is(flightPresumed) {
				run.Stage = record.Presumed
			}
			run.First, run.Via = table.At(f.ref.Slot).Number, table.Via(f.ref.Slot)
			for ; n < len(flights) && run.Via == nil; n++ {
				next := &flights[n]
				if next.flags != f.flags || next.ref.Options != f.ref.Options || next.id != f.id+uint16(n) {
					break
				}
				if e := table.At(next.ref.Slot); e.Number != run.First+uint64(n) || !e.Plain() {
					break
				}
				next.flags |= flightLogged
			}
			run.Count = uint32(n)
			runs = record.AppendFlights(runs, run)
		}
		p += ring.Position(n)
	}
	return runs
}
