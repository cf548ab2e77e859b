package session

import (
	"iter"
	"maps"
	"slices"

	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
)

// Queue yields the waiting messages that are in memory, oldest first. Those that OnDisk counts
// lie among them.
func (s *Session) Queue() iter.Seq[message.Ref] {
	return func(yield func(message.Ref) bool) {
		for q := range s.queues {
			for _, ref := range q.all() {
				if !yield(ref) {
					return
				}
			}
		}
	}
}

// Flight describes a message in the window.
type Flight struct {
	// Ref has no Slot once the message is Released.
	Ref message.Ref
	ID  uint16
	// Released says that PUBREC has come and PUBCOMP has not.
	Released bool
	// OnWire says that it has been sent on the present connection.
	OnWire bool
}

// Window yields the messages that have a packet id, oldest first.
func (s *Session) Window() iter.Seq[Flight] {
	return func(yield func(Flight) bool) {
		for p := s.window.flights.Head(); p != s.window.flights.Tail(); p++ {
			f := s.window.flights.At(p)
			if f.is(flightLive) && f.id != 0 && !yield(Flight{f.ref, f.id, f.is(flightReleased), f.is(flightOnWire)}) {
				return
			}
		}
	}
}

// AwaitsPubcomp reports whether a QoS 2 message with this id is at its last step.
func (s *Session) AwaitsPubcomp(id uint16) bool {
	f := s.window.find(id)
	return f != nil && f.is(flightReleased)
}

// ReceivedIDs returns the ids of the incoming QoS 2 messages that await PUBREL, in
// no order.
func (s *Session) ReceivedIDs() []uint16 {
	return slices.AppendSeq(make([]uint16, 0, len(s.received())), maps.Keys(s.received()))
}

// OwedRetained returns the number of subscriptions that are owed retained values.
func (s *Session) OwedRetained() int { return len(s.replays()) }

// Purge drops the oldest waiting messages, up to want of them, and returns their number. It does
// no more than step at once, or else leaves them to go as pages come: see Cutting.
func (s *Session) Purge(want, step int) (n int) {
	if s.backlog != nil {
		n = min(want, int(s.waiting().Messages))
		s.owe(int64(n), drop.Operator)
	}
	for ; s.backlog == nil && n < min(want, step) && s.queue.waiting > 0; n++ {
		s.remove(&s.queue, s.queue.refs.Head(), drop.Operator)
	}
	s.tidy()
	return n
}

// Abandon ends the outgoing exchange under a packet id, at whatever step it is,
// and reports whether there was one.
func (s *Session) Abandon(id uint16) bool {
	w := &s.window
	for p := w.flights.Head(); p != w.flights.Tail(); p++ {
		if f := w.flights.At(p); f.is(flightLive) && f.id == id && id != 0 {
			if !f.is(flightReleased) {
				s.lose(f.ref, drop.Operator)
			}
			s.finish(f)
			w.trim()
			return true
		}
	}
	return false
}
