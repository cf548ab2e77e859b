package metrics

import (
	"github.com/weirmq/weir/engine/api"
)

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
