package admin

import (
	"errors"
	"log/slog"
	"math"
	"net/http"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/egress/webhook"
	"github.com/weirmq/weir/engine/internal/shard/tuning"
	"github.com/weirmq/weir/engine/internal/shard/visits"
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
	if err != nil && !errors.Is(err, visits.ErrNoSession) {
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
