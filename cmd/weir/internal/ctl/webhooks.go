package ctl

import (
	"cmp"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/engine/api"
)

func webhookPath(name, rest string) string { return "/webhooks/" + url.PathEscape(name) + rest }

func (c *ctl) webhookCommand(group Group) *cobra.Command {
	var count int
	change := func(use, summary, method, rest string, describe func(*page, api.WebhookChange)) *cobra.Command {
		return command(use, summary, func(command *cobra.Command, args []string) error {
			counting := when(command.Flags().Changed("count"), strconv.Itoa(count))
			// The broker first lets a request to the endpoint end.
			return show(c, request{method: method, path: webhookPath(args[0], rest), query: query("count", counting), slow: true}, describe)
		})
	}
	skip := change("skip NAME", "Set aside the first message of a webhook that is stuck", http.MethodPost, "/skip", func(p *page, o api.WebhookChange) {
		p.line("set aside %s of %s", counted(o.Messages, "message"), name(o.Name))
	})
	skip.Flags().IntVar(&count, "count", 1, "set aside up to `N` messages")
	suggest(skip, "count")
	return group("webhook", "Show webhooks, and deal with the messages that their endpoints refuse",
		command("list", "List the webhooks, with their lag and their last error", func(*cobra.Command, []string) error {
			return show(c, request{path: "/webhooks"}, func(p *page, list api.WebhookList) {
				if len(list.Webhooks) == 0 {
					p.line("no webhooks")
				} else {
					p.table("", webhookTable(list.Webhooks, p.now))
				}
			})
		}),
		command("show NAME", "Show one webhook", func(_ *cobra.Command, args []string) error {
			return show(c, request{path: webhookPath(args[0], "")}, (*page).webhook)
		}),
		change("retry NAME", "Have a webhook try again now", http.MethodPost, "/retry", func(p *page, o api.WebhookChange) {
			p.line("%s tries again now", name(o.Name))
		}),
		skip, c.refusedCommand(),
		change("resend NAME", "Send again the messages that a webhook has set aside", http.MethodPost, "/refused/resend", func(p *page, o api.WebhookChange) {
			p.line("%s is sending %s again", name(o.Name), counted(o.Messages, "refused message"))
		}),
		change("purge NAME", "Drop the messages that a webhook has set aside", http.MethodDelete, "/refused", func(p *page, o api.WebhookChange) {
			p.line("purged %s of %s", counted(o.Messages, "refused message"), name(o.Name))
		}),
		change("delete NAME", "Delete what a webhook that has left the settings still holds", http.MethodDelete, "", func(p *page, o api.WebhookChange) {
			p.line("deleted the sessions of %s, with %s", name(o.Name), counted(o.Messages, "message"))
		}))
}

func (c *ctl) refusedCommand() *cobra.Command {
	var after string
	var limit int
	refused := command("refused NAME", "List the messages that a webhook has set aside; --json has them whole", func(_ *cobra.Command, args []string) error {
		r := request{path: webhookPath(args[0], "/refused"), query: query("after", after, "limit", strconv.Itoa(limit))}
		return show(c, r, (*page).refused)
	})
	refused.Flags().StringVar(&after, "after", "", "go on from the `CURSOR` that an earlier call has ended with")
	refused.Flags().IntVar(&limit, "limit", 100, "show up to `N` messages, at most "+strconv.Itoa(api.MaxQueuePage))
	suggest(refused, "after")
	suggest(refused, "limit")
	return refused
}

func (p *page) refused(list api.RefusedPage) {
	if len(list.Messages) == 0 && list.NextAfter == "" {
		p.line("no refused messages")
		return
	}
	t := newTable("lrllll", "ID", "AGE", "TOPIC", "CLIENT", "PAYLOAD", "CAUSE")
	for _, r := range list.Messages {
		m := r.Message
		payload := api.Payload{Text: m.Text, Base64: m.Base64}
		payload.Bytes = len(payload.Content())
		t.add(m.ID, p.age(&m.Time), name(m.Topic), nameOrNone(m.ClientID), preview(payload, previewColumns), r.Cause)
	}
	p.table("", t)
	if list.NextAfter != "" {
		p.line("%s of %s; --after %s goes on from here", number(len(list.Messages)), counted(list.Total, "message"), list.NextAfter)
	}
}

func webhookState(w *api.Webhook, now time.Time) string {
	words := map[api.WebhookState]string{api.WebhookFailing: "FAILING", api.WebhookRefusing: "REFUSING", api.WebhookRemoved: "REMOVED"}
	return cmp.Or(words[w.State], string(w.State)) + " for " + span(now.Sub(w.Since))
}

func webhookLag(w *api.Webhook) string {
	if w.OldestAt == nil {
		return none
	}
	return span(time.Duration(w.LagSeconds * float64(time.Second)))
}

func webhookProblems(w *api.Webhook) string {
	return join(when(w.State != api.WebhookOK, w.LastError), when(w.State == api.WebhookRemoved, "not in the settings"), w.Warning)
}

func webhookTable(all []api.Webhook, now time.Time) *table {
	t := newTable("lllrrrrl", "NAME", "STATE", "ENDPOINT", "QUEUED", "LAG", "DELIVERED", "REFUSED", "PROBLEM")
	for _, w := range all {
		t.add(w.Name, webhookState(&w, now), cmp.Or(w.Endpoint, none), number(w.QueuedMessages), webhookLag(&w), number(w.Delivered), number(w.RefusedMessages), webhookProblems(&w))
	}
	return t
}

func (p *page) webhook(w api.Webhook) {
	t := newTable("ll")
	t.field("Webhook", w.Name, webhookState(&w, p.now), p.until("next attempt in ", w.NextAttemptAt))
	t.field("Endpoint", w.Endpoint)
	t.field("Topics", names(w.Topics))
	t.field("Warning", w.Warning)
	t.field("Queued", counted(w.QueuedMessages, "message"), when(w.OldestAt != nil, "lag "+webhookLag(&w)))
	t.field("Refused", counted(w.RefusedMessages, "message"), when(w.ResendingMessages > 0, number(w.ResendingMessages)+" being sent again"))
	t.field("Messages", number(w.Delivered)+" delivered", number(w.SetAside)+" set aside", number(w.Dropped)+" dropped")
	t.field("Requests", number(w.Requests), number(w.Failures)+" not accepted")
	if w.LastSuccessAt != nil {
		t.field("Last success", p.ago(*w.LastSuccessAt))
	}
	if w.LastErrorAt != nil {
		t.field("Last error", p.ago(*w.LastErrorAt), w.LastError)
	}
	p.table("", t)
}
