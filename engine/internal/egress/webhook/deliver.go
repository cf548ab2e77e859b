package webhook

// An endpoint that answers 400 may mean one message, or be broken and mean all. Setting a whole queue
// aside for a bad deployment would be wrong, and so would stopping for good at one bad message. Only an
// acceptance tells the two apart. So a round goes like this:
//
//  1. The first suspects are sent again, each alone. If one is accepted the endpoint has been mended, and
//     nothing has changed its place.
//  2. What follows the suspects is sent. A refused batch is halved, and a message that is refused alone
//     becomes a suspect. For a run of more than the lane holds, see scout.go.
//  3. Once a batch behind them is accepted, each suspect is sent once more, and set aside if it is refused.
//
// A suspect with nothing behind it holds nothing up, and waits for the next message, unless the endpoint
// has accepted another part of its batch. The price of step 2 is that one batch overtakes the suspects if
// the endpoint is mended in the middle of a round.

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/base/drop"
)

const (
	// fewSuspects is how many a round sends again in step 1.
	fewSuspects = 4
	// A round makes up to leastProbes new suspects, and twice as many after each that has been in vain, so often.
	leastProbes, probeDoublings = 16, 6
	// patientFailures is how many failures in a row are not laid to a batch's size or contents.
	patientFailures = 2
	// tooLargeFor is how long a size that got 413, or took too long, is not tried again.
	tooLargeFor = 10 * time.Minute
	// expiryGrace is how long, in milliseconds, a message in a lane outlives its expiry: it could have left
	// in time, but for the request before it.
	expiryGrace = 1000
)

// round sends until a batch has been accepted, or it is time to pause. The lane has messages.
func (h *hook) round(ctx context.Context, l *lane) {
	if l.overtaken && l.suspects > 0 {
		h.convict(ctx, l)
		return
	}
	var last answer
	l.overtaken = false
	for i := range min(l.suspects, fewSuspects) {
		if _, last = h.send(ctx, l, i, 1); last.verdict == failed {
			return
		} else if last.verdict == accepted {
			l.suspects = i
			h.convict(ctx, l)
			return
		}
	}
	probes := leastProbes << min(l.pause.count, probeDoublings)
	for probes > 0 && l.suspects < len(l.pending) {
		var n int
		n, last = h.send(ctx, l, l.suspects, l.size)
		h.resize(l, n, &last)
		switch {
		case last.verdict == failed:
			return
		case last.verdict == accepted:
			h.convict(ctx, l)
			return
		case n > 1:
		case l.again: // it loses nothing by going back
			h.setAside(l, &last)
			if h.live.suspects == 0 {
				h.recovered()
			}
			return
		default:
			l.suspects++
			probes--
		}
	}
	if probes > 0 && l.isFullOfSuspects() {
		if last = h.lookAhead(ctx, l, probes, last); last.verdict == failed {
			return
		} else if last.verdict == accepted {
			h.convict(ctx, l)
			return
		}
	}
	isLast := l.suspects == len(l.pending) && l.suspects <= fewSuspects
	if isLast && !slices.ContainsFunc(l.pending, func(it item) bool { return it.refusedAt > h.acceptances }) {
		h.convict(ctx, l)
		return
	}
	l.untilArrival = isLast
	h.report(api.WebhookRefusing, &last, l.pause.extend(h.endpoint.Load().Settings, 0))
}

// convict follows an acceptance that came after the suspects were refused. If a failure cuts it short, the
// next round goes on with it.
func (h *hook) convict(ctx context.Context, l *lane) {
	l.overtaken = true
	for l.suspects > 0 {
		switch _, a := h.send(ctx, l, 0, 1); a.verdict {
		case failed:
			return
		case refused:
			h.setAside(l, &a)
		case accepted:
		}
	}
	l.pause, l.overtaken = pause{}, false
	if !l.again || h.live.suspects == 0 {
		h.recovered()
	}
}

// resize sets the size of the next batch, after an answer to one of n messages.
func (h *hook) resize(l *lane, n int, a *answer) {
	if a.kind == "timeout" {
		h.tooSlow, h.tooSlowAt = n, time.Now()
	}
	switch {
	case a.verdict == accepted:
		if n >= h.tooSlow { // so it was not for its size that a batch took too long
			h.tooSlowAt = time.Time{}
		}
		// An endpoint may be as slow for one message as for a full batch, so slowness alone stops no growth.
		if a.took < h.endpoint.Load().Timeout/4 || time.Since(h.tooSlowAt) > tooLargeFor {
			l.size = min(2*l.size, mostBatch)
		}
	case a.verdict == refused,
		// The batch may be too much for the time-out, or have a message that makes the endpoint fail.
		h.pause.count > patientFailures && a.retryAfter == 0 && (a.kind == "timeout" || a.status >= http.StatusInternalServerError):
		l.size = max(1, n/2)
	default: // the same again, under the same id
		l.size = n
	}
}

// send posts up to most pending messages from a place on, and returns how many those were. If they are
// accepted they leave the lane.
func (h *hook) send(ctx context.Context, l *lane, from, most int) (n int, a answer) {
	n, a = h.post(ctx, l, l.pending[from:min(len(l.pending), from+most)])
	if a.verdict == accepted {
		l.scout = scout{} // the run has ended, or the endpoint has changed
		h.finish(l, l.remove(from, n), drop.None, nil)
	}
	return n, a
}

// post makes one request with the first items, and returns how many those were. A failure begins a pause.
func (h *hook) post(ctx context.Context, l *lane, items []item) (n int, a answer) {
	if ctx.Err() != nil || l.closed.Load() {
		return len(items), answer{verdict: failed}
	}
	e := h.endpoint.Load()
	maxBytes := e.MaxBatchBytes
	if time.Since(h.tooLargeAt) < tooLargeFor {
		maxBytes = min(maxBytes, h.tooLarge/2)
	}
	skew := h.srv.Settings.Load().Clock.Skew()
	batch := items[:min(len(items), e.MaxBatch)]
	id, body, n := encodeBatch(batch, maxBytes, func(it *item) api.WebhookMessage { return l.describe(it, skew) })
	a = e.post(ctx, id, body)
	h.update(func(s *api.Webhook) {
		s.Requests++
		if a.verdict == accepted {
			s.Delivered, s.LastSuccessAt = s.Delivered+uint64(n), new(time.Now().UTC())
		} else if ctx.Err() == nil {
			s.Failures++
		}
	})
	switch a.verdict {
	case accepted:
		h.acceptances, h.pause = h.acceptances+1, pause{}
	case refused:
		h.pause = pause{}
		for i := range batch[:n] {
			if batch[i].refusedAt == 0 {
				batch[i].refusedAt = h.acceptances + 1
			}
		}
		if a.status == http.StatusRequestEntityTooLarge && n > 1 {
			h.tooLarge, h.tooLargeAt = int64(len(body)), time.Now()
		}
	case failed:
		if ctx.Err() == nil { // or a reload or a stop has cut it short
			h.report(api.WebhookFailing, &a, h.pause.extend(e.Settings, a.retryAfter))
		}
	}
	return n, a
}

// describe returns a message as the endpoint gets it. skew is the clock's.
func (l *lane) describe(it *item, skew int64) api.WebhookMessage {
	if l.again {
		return ShowRefused(it.Message).Message
	}
	shown := show(it.Message, it.Message.Properties())
	shown.ID = it.id()
	if it.Expires != 0 {
		shown.ExpiresAt = new(time.UnixMilli(it.Expires + skew).UTC())
	}
	return shown
}

// setAside moves a lane's first message to the end of those that have been set aside.
func (h *hook) setAside(l *lane, why *answer) {
	it := l.pending[0]
	shown, properties := l.describe(&it, h.srv.Settings.Load().Clock.Skew()), it.Message.Properties()
	if l.again {
		_, properties = splitNote(it.Message)
	}
	copied := withNote(it.Message, properties, note{
		ID: shown.ID, QoS: shown.QoS, Time: shown.Time, ExpiresAt: shown.ExpiresAt,
		RefusedAt: time.Now().UTC(), Status: why.status, Cause: strings.TrimSuffix(why.cause+": "+why.text, ": "),
	})
	if h.sessions.setAside(l, l.remove(0, 1), copied) != nil {
		return // the broker is stopping, and the original stays
	}
	var total uint64
	h.update(func(s *api.Webhook) {
		s.SetAside++
		total = s.SetAside
		noteError(s, why)
	})
	if time.Since(h.setAsideLogged) >= time.Second {
		h.setAsideLogged = time.Now()
		h.logger.Warn("webhook set a message aside; see weir ctl webhook refused", "id", shown.ID,
			"topic", strings.ToValidUTF8(shown.Topic[:min(len(shown.Topic), 256)], ""), "cause", why.cause, "total", total)
	}
}

// dropStale takes out of a lane the messages that have expired while it waited, and after a pause those
// that an operator has released.
func (h *hook) dropStale(l *lane) {
	if h.pause.count+l.pause.count > 0 {
		places, _ := h.withdrawn(l) // at a stop there are none
		for _, i := range slices.Backward(places) {
			l.remove(i, 1)
		}
		if len(places) > 0 {
			h.finish(l, nil, drop.None, nil)
		}
	}
	var expired []uint16
	for i, now := len(l.pending)-1, h.srv.Now(); i >= 0; i-- {
		if l.pending[i].isExpired(now) {
			expired = append(expired, l.remove(i, 1)...)
		}
	}
	if len(expired) > 0 {
		slices.Reverse(expired)
		h.finish(l, expired, drop.MessageExpired, nil)
	}
}
