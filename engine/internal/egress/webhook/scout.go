package webhook

// A run of bad messages may be longer than a lane, whose size bounds the memory. A lane that is full of
// suspects takes no more, so step 2 of a round then goes on in the queue itself: it reads the messages that
// wait there, without taking them, and sends each alone and in order. Only a place is kept of those that are
// refused. Once one is accepted, they are suspects as soon as they reach the lane, and the accepted one is
// not sent again. A restart forgets all this, which costs those requests again and one duplicate.

import (
	"context"
	"maps"
	"time"
	"weak"

	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/session/inspect"
)

const (
	// scoutPage is how many waiting messages are read at once.
	scoutPage = 128
	// Beyond the lane a round sends about scoutBytes at most, and for one scoutShare of max_backoff.
	scoutBytes, scoutShare = 16 << 20, 3
)

// Queues reads sessions' queues, and changes nothing.
type Queues interface {
	// VisitWaiting visits some of the messages behind a session's window, from a place on, each with the place behind it.
	VisitWaiting(clientID string, from inspect.Place, most int, visit func(message.Handed, inspect.Place)) error
}

// A scout is what has been learnt of the messages beyond a lane.
type scout struct {
	place inspect.Place
	// refusedThrough is the number of the last refused message that has one, and refused has the others.
	refusedThrough uint64
	refused        map[weak.Pointer[message.Message]]bool
	// succeeded says that the endpoint has accepted the message behind those.
	succeeded bool
}

func (s *scout) noteRefused(it *item) {
	if it.Number != 0 {
		s.refusedThrough = it.Number
		return
	}
	if s.refused == nil {
		s.refused = make(map[weak.Pointer[message.Message]]bool)
	}
	s.refused[weak.Make(it.Message)] = true
}

// accuses reports whether a message was refused before the one that was accepted.
func (s *scout) accuses(it *item) bool {
	if it.Number != 0 {
		return s.succeeded && it.Number <= s.refusedThrough
	}
	return s.succeeded && s.refused[weak.Make(it.Message)]
}

// lookAhead sends up to probes of the messages beyond a lane, until one is not refused. It returns the last
// answer, or the one that it was given.
func (h *hook) lookAhead(ctx context.Context, l *lane, probes int, last answer) answer {
	s := &l.scout
	if s.succeeded { // that was of an earlier run, and says nothing of this one
		*s = scout{}
	}
	forgetDropped(s.refused)
	forgetDropped(l.salts)
	for i := range l.pending {
		s.place.Number = max(s.place.Number, l.pending[i].Number)
	}
	end, sent := time.Now().Add(h.endpoint.Load().MaxBackoff/scoutShare), 0
	for {
		var page []item
		var places []inspect.Place
		err := h.queues.VisitWaiting(l.clientID, s.place, min(probes, scoutPage), func(m message.Handed, behind inspect.Place) {
			page, places = append(page, item{Handed: m}), append(places, behind)
		})
		if err != nil || len(page) == 0 { // the next round reads again
			return last
		}
		for i := range page {
			if it := &page[i]; !it.isExpired(h.srv.Now()) {
				l.salt(it, true)
				switch _, last = h.post(ctx, l, page[i:i+1]); last.verdict {
				case failed:
					return last
				case accepted:
					s.succeeded, l.delivered = true, it.id()
					return last
				case refused:
					s.noteRefused(it)
				}
			}
			s.place = places[i]
			probes, sent = probes-1, sent+page[i].Message.Size()
			if probes == 0 || sent >= scoutBytes || time.Now().After(end) {
				return last
			}
		}
	}
}

func forgetDropped[V any](known map[weak.Pointer[message.Message]]V) {
	maps.DeleteFunc(known, func(m weak.Pointer[message.Message], _ V) bool { return m.Value() == nil })
}
