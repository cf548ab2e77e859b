package session

import (
	"github.com/weirmq/weir/engine/internal/drop"
	"github.com/weirmq/weir/engine/internal/message"
	"github.com/weirmq/weir/engine/internal/ring"
)

// Shed drops the oldest waiting messages, and keeps a fraction of the queue's
// weight. An empty message weighs something too.
func (s *Session) Shed(keep float64, reason drop.Reason) {
	q := &s.queue
	weight := func() float64 { return float64(q.bytes + int64(q.waiting)*message.RefCost) }
	for most := keep * weight(); weight() > most; {
		s.remove(q.refs.Head(), reason)
	}
	s.tidy()
}

// Memory estimates, from a sample, the bytes that the queue and the window keep
// in memory, as though no other session shared their messages.
func (s *Session) Memory() (queued, inflight int64) {
	const samples = 16
	q, w, table := &s.queue, &s.window, s.env.Table
	step := max(1, q.refs.Len()/samples)
	for i := 0; i < q.refs.Len(); i += step {
		queued += int64(step) * table.Cost(q.refs.At(q.refs.Head()+ring.Position(i)).Slot)
	}
	step = max(1, w.flights.Len()/samples)
	for i := 0; i < w.flights.Len(); i += step {
		if f := w.flights.At(w.flights.Head() + ring.Position(i)); f.is(flightLive) {
			inflight += int64(step) * table.Cost(f.ref.Slot)
		}
	}
	return queued, inflight
}

// WindowBytes returns the sum of the sizes of the messages in the window.
func (s *Session) WindowBytes() (bytes int64) {
	w := &s.window
	for p := w.flights.Head(); p != w.flights.Tail(); p++ {
		if f := w.flights.At(p); f.is(flightLive) && !f.is(flightReleased) {
			bytes += s.env.Table.At(f.ref.Slot).Size()
		}
	}
	return bytes
}

// ShedWindow drops the messages in the window of a session that has no connection.
// One at QoS 2 that the client may have goes on to PUBREL without its body, so
// that the client does not keep its id.
func (s *Session) ShedWindow(reason drop.Reason) {
	w := &s.window
	for p := w.flights.Head(); p != w.flights.Tail(); p++ {
		f := w.flights.At(p)
		if !f.is(flightLive) || f.is(flightReleased) {
			continue
		}
		s.dropped(f.ref.Slot, reason)
		if f.ref.Options.QoS() == 2 && f.is(flightSent) {
			s.release(f)
		} else {
			s.finish(f)
		}
	}
	w.trim()
}
