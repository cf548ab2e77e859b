package inspect

import (
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/session"
)

// Oldest has the candidates for the oldest of some messages.
type Oldest struct {
	// Number is the lowest of those that are in the log, and At the earliest Message.At of those
	// that are in memory. 0 is none.
	Number uint64
	At     uint32
}

// Add takes in a message. body may be nil if it has a number. A retained value that is sent for a new
// subscription is not late however old it is, so it is left out, and Add then reports false.
func (o *Oldest) Add(number uint64, body *message.Message, options message.Options, inflight bool) bool {
	if inflight && options.Retain() && !options.IsStored() {
		return false
	}
	other := Oldest{Number: number}
	if body != nil {
		other.At = body.At
	}
	o.Join(other)
	return true
}

// Join takes in more candidates.
func (o *Oldest) Join(other Oldest) {
	// Less one and unsigned, 0 is the greatest.
	o.Number, o.At = min(o.Number-1, other.Number-1)+1, min(o.At-1, other.At-1)+1
}

// OldestOf returns the candidates in the window and the queue that are in memory. If unloaded, the
// log's first message of the queue above a number is one too.
func OldestOf(s *session.Session) (o Oldest, after uint64, unloaded bool) {
	add := func(ref message.Ref, inflight bool) bool {
		e := s.Table().At(ref.Slot)
		return o.Add(e.Number, e.Message, ref.Options, inflight)
	}
	for f := range s.Window() {
		if !f.Released && add(f.Ref, true) {
			return o, 0, false
		}
	}
	for q := range s.Parts {
		for p := q.Start(); p != q.End(); p++ {
			if ref := q.At(p); ref.Slot != 0 {
				add(ref, false)
				break
			}
		}
	}
	stored, after, sliced := s.OnDisk()
	if sliced {
		return o, 0, true
	}
	return o, after, stored.Messages > 0 && s.Head().Stored() == 0
}
