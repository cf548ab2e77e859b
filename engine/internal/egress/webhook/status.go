package webhook

import (
	"time"

	"github.com/weirmq/weir/engine/api"
)

func (h *hook) update(change func(*api.Webhook)) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change(&h.state)
}

func noteError(s *api.Webhook, a *answer) {
	s.LastError, s.LastErrorKind, s.LastStatus, s.LastErrorAt = a.cause, a.kind, a.status, new(time.Now().UTC())
}

// report notes an attempt that has been in vain. It logs only what is news.
func (h *hook) report(state api.WebhookState, a *answer, next time.Time) {
	isNews := false
	h.update(func(s *api.Webhook) {
		isNews = s.State != state || s.LastErrorKind != a.kind
		if s.State == api.WebhookOK {
			s.Since = time.Now().UTC()
		}
		s.State, s.NextAttemptAt = state, new(next.UTC())
		noteError(s, a)
	})
	if isNews {
		h.logger.Warn("webhook cannot deliver, and will try again", "endpoint", h.endpoint.Load().endpoint(), "cause", a.cause)
	}
}

// recovered notes that nothing holds the webhook up.
func (h *hook) recovered() {
	var lasted time.Duration
	h.update(func(s *api.Webhook) {
		if s.State != api.WebhookOK {
			lasted = time.Since(s.Since)
			s.State, s.Since, s.NextAttemptAt = api.WebhookOK, time.Now().UTC(), nil
		}
	})
	if lasted != 0 {
		h.logger.Info("webhook delivers again", "after", lasted.Round(time.Millisecond))
	}
}

// measure notes what the sessions hold, so that a scrape need not wait for a loop.
func (h *hook) measure() {
	h.mu.Lock()
	live, again := h.live, h.again
	h.mu.Unlock()
	c, err := h.count()
	if err != nil { // the broker is stopping
		return
	}
	if again != nil && c.refused == 0 { // damage may have cost some of those that it waits for
		again.takeNoMore()
		h.wake()
	}
	qos0, _ := live.outside()
	h.update(func(s *api.Webhook) {
		s.QueuedMessages, s.RefusedMessages, s.Dropped = c.queued+qos0, c.refused, c.dropped
	})
}

func (h *hook) status() api.Webhook {
	h.mu.Lock()
	s, again := h.state, h.again
	h.mu.Unlock()
	e := h.endpoint.Load()
	s.Endpoint, s.Topics = e.endpoint(), e.Topics
	if s.OldestAt != nil {
		s.LagSeconds = max(0, time.Since(*s.OldestAt)).Round(time.Millisecond).Seconds()
	}
	if again != nil {
		_, left := again.outside()
		s.ResendingMessages = int(left)
	}
	return s
}
