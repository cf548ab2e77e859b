package why

import (
	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/shard/tuning"
)

// explainWebhook explains either of a webhook's sessions. It reports done for the second, to which nothing
// is routed.
func (e *explanation) explainWebhook(w *api.Webhook) (done bool) {
	command, since := func(verb string) string { return "weir ctl webhook " + verb + " -- " + w.Name }, span(e.now.Sub(w.Since))
	next := ""
	if w.NextAttemptAt != nil && w.NextAttemptAt.After(e.now) {
		next = " It tries again in " + span(w.NextAttemptAt.Sub(e.now)) + "."
	}
	if w.RefusedMessages > 0 {
		f := e.add("webhook", problem, "The webhook has set aside %s that its endpoint refused.", Counted(w.RefusedMessages, "message"))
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
		e.add("webhook", fine, "The webhook has delivered %s to %s, and nothing has held it up for %s.", Counted(w.Delivered, "message"), w.Endpoint, since)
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
