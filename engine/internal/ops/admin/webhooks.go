package admin

import (
	"errors"
	"log/slog"
	"math"
	"net/http"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/egress/webhook"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/shard/tuning"
)

func webhookError(err error) error {
	for _, conflict := range []error{webhook.ErrRemoved, webhook.ErrInSettings, webhook.ErrNotStuck, webhook.ErrResending} {
		if errors.Is(err, conflict) {
			return statusError{http.StatusConflict, err}
		}
	}
	if errors.Is(err, webhook.ErrNoWebhook) {
		return statusError{http.StatusNotFound, err}
	}
	return err
}

func (a *service) webhooks(r *request) error {
	return answer(r, api.WebhookList{Webhooks: a.Webhooks.Status(true)})
}

func (a *service) webhook(r *request) error {
	w, err := a.Webhooks.Describe(r.PathValue("name"))
	if err != nil {
		return webhookError(err)
	}
	return answer(r, w)
}

func (a *service) refusedMessages(r *request) error {
	name, limit, from := r.PathValue("name"), r.number("limit", defaultPage, 1, api.MaxQueuePage), r.cursor()
	if r.err != nil {
		return r.err
	}
	if _, err := a.Webhooks.Describe(name); err != nil {
		return webhookError(err)
	}
	page := api.RefusedPage{Messages: []api.RefusedMessage{}}
	var err error
	page.Total, page.NextAfter, err = a.Operator.PeekBodies(tuning.WebhookPrefix+name+tuning.RefusedSuffix, from, limit, func(m *message.Message) {
		page.Messages = append(page.Messages, webhook.ShowRefused(m))
	})
	if err != nil && !errors.Is(err, shard.ErrNoSession) {
		return err
	}
	if len(page.Messages) > 0 {
		a.auditRead(r)
	}
	return answer(r, page)
}

func (a *service) changeWebhook(r *request, action string, change func(name string) (int, error)) error {
	name := r.PathValue("name")
	n, err := change(name)
	if err != nil {
		return webhookError(err)
	}
	return logAndAnswer(a, r, action, api.WebhookChange{Name: name, Messages: n}, slog.String("webhook", name), slog.Int("messages", n))
}

func (a *service) retryWebhook(r *request) error {
	return a.changeWebhook(r, "retry webhook", func(name string) (int, error) { return 0, a.Webhooks.Retry(name) })
}

func (a *service) skipWebhook(r *request) error {
	most := r.number("count", 1, 1, math.MaxUint16)
	if r.err != nil {
		return r.err
	}
	return a.changeWebhook(r, "skip", func(name string) (int, error) { return a.Webhooks.Skip(r.Context(), name, most) })
}

func (a *service) resendRefused(r *request) error {
	return a.changeWebhook(r, "resend refused", func(name string) (int, error) { return a.Webhooks.Resend(r.Context(), name) })
}

func (a *service) purgeRefused(r *request) error {
	return a.changeWebhook(r, "purge refused", func(name string) (int, error) { return a.Webhooks.PurgeRefused(r.Context(), name) })
}

func (a *service) deleteWebhook(r *request) error {
	return a.changeWebhook(r, "delete webhook", a.Webhooks.Delete)
}

// webhookOf returns the state of the webhook whose session has a client id, or nil.
func (a *service) webhookOf(clientID string) *api.Webhook {
	if name, _ := tuning.WebhookOf(clientID); name != "" {
		if w, err := a.Webhooks.Describe(name); err == nil {
			return &w
		}
	}
	return nil
}

// explainWebhook explains either of a webhook's sessions. It reports done for the second, to which nothing
// is routed.
func (e *explanation) explainWebhook(w *api.Webhook) (done bool) {
	command, since := func(verb string) string { return "weir ctl webhook " + verb + " -- " + w.Name }, span(e.now.Sub(w.Since))
	next := ""
	if w.NextAttemptAt != nil && w.NextAttemptAt.After(e.now) {
		next = " It tries again in " + span(w.NextAttemptAt.Sub(e.now)) + "."
	}
	if w.RefusedMessages > 0 {
		f := e.add("webhook", problem, "The webhook has set aside %s that its endpoint refused.", counted(w.RefusedMessages, "message"))
		f.weight, f.Command = pastLoss, command("refused")
	}
	if _, refused := tuning.WebhookOf(e.ClientID); refused {
		e.add("webhook", note, "This session keeps what the webhook sets aside. Ask about %q for the rest.", tuning.WebhookPrefix+w.Name).weight = absence
		return true
	}
	switch w.State {
	case api.WebhookRemoved:
		e.add("webhook", problem, "This is the session of a webhook that is not in the settings. Nothing posts what it holds or goes on queueing.").Command = command("delete")
	case api.WebhookFailing:
		e.add("webhook", problem, "The webhook has not been able to deliver to %s for %s: %s.%s", w.Endpoint, since, w.LastError, next).weight = delay
	case api.WebhookRefusing:
		f := e.add("webhook", problem, "The webhook's first messages have been refused for %s: %s. They are set aside once %s accepts a later one; until then it may be refusing everything.%s",
			since, w.LastError, w.Endpoint, next)
		f.weight, f.Command = delay, command("skip")
	case api.WebhookOK:
		e.add("webhook", fine, "The webhook has delivered %s to %s, and nothing has held it up for %s.", counted(w.Delivered, "message"), w.Endpoint, since)
		if w.LastErrorAt != nil {
			e.add("webhook", note, "Its last error was %s: %s.", e.ago(*w.LastErrorAt), w.LastError)
		}
	}
	if w.OldestAt != nil {
		e.add("webhook", note, "Its lag is %s.", span(e.now.Sub(*w.OldestAt)))
	}
	if w.Warning != "" {
		e.add("webhook", problem, "The webhook reports that %s.", w.Warning)
	}
	return false
}

func (p page) webhooks(all []api.Webhook) {
	if len(all) == 0 {
		return
	}
	each := func(name, kind, help string, value func(api.Webhook) uint64) {
		p.family(name, kind, help)
		for _, w := range all {
			p.sample(name, value(w), "webhook", w.Name)
		}
	}
	each("weir_webhook_up", "gauge", "1 unless the webhook's endpoint fails or refuses, or it has left the settings.", func(w api.Webhook) uint64 { return uint64(oneIf(w.State == api.WebhookOK)) })
	each("weir_webhook_removed", "gauge", "1 if the webhook has left the settings, and its sessions behind.", func(w api.Webhook) uint64 { return uint64(oneIf(w.State == api.WebhookRemoved)) })
	each("weir_webhook_lag_seconds", "gauge", "The age of the oldest message that the endpoint has yet to accept.", func(w api.Webhook) uint64 { return uint64(w.LagSeconds) })
	each("weir_webhook_queued_messages", "gauge", "Messages waiting or in flight to the endpoint.", func(w api.Webhook) uint64 { return uint64(w.QueuedMessages) })
	each("weir_webhook_refused_messages", "gauge", "Messages that have been set aside, and wait for an operator.", func(w api.Webhook) uint64 { return uint64(w.RefusedMessages) })
	each("weir_webhook_delivered_messages_total", "counter", "Messages that the endpoint has accepted.", func(w api.Webhook) uint64 { return w.Delivered })
	each("weir_webhook_dropped_messages_total", "counter", "Messages that the webhook's session has dropped. Each is also counted under its reason.", func(w api.Webhook) uint64 { return w.Dropped })
	each("weir_webhook_requests_total", "counter", "Requests made.", func(w api.Webhook) uint64 { return w.Requests })
	each("weir_webhook_failures_total", "counter", "Requests that were not accepted.", func(w api.Webhook) uint64 { return w.Failures })
	p.family("weir_webhook_last_error_timestamp_seconds", "gauge", "When the webhook had its last error, and of what kind.")
	for _, w := range all {
		at, kind := uint64(0), "none"
		if w.LastErrorAt != nil {
			at, kind = uint64(w.LastErrorAt.Unix()), w.LastErrorKind
		}
		p.sample("weir_webhook_last_error_timestamp_seconds", at, "webhook", w.Name, "kind", kind)
	}
}
