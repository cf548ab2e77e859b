package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/weirmq/weir/engine/api"
)

func TestAWebhookGoesThroughAKillAndCtlMendsIt(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var accepted []string
	ids, down, refuses := map[string]string{}, true, "bad"
	change := func(f func()) {
		mu.Lock()
		defer mu.Unlock()
		f()
	}
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var batch api.WebhookBatch
		if json.NewDecoder(r.Body).Decode(&batch) != nil {
			return // the broker has been killed
		}
		mu.Lock()
		defer mu.Unlock()
		var texts []string
		for _, m := range batch.Messages {
			if id, known := ids[*m.Text]; known && id != m.ID {
				t.Errorf("%s had the id %s, and now has %s", *m.Text, id, m.ID)
			}
			ids[*m.Text], texts = m.ID, append(texts, *m.Text)
		}
		switch {
		case down || r.Header.Get("X-Key") != "hunter2":
			w.WriteHeader(http.StatusServiceUnavailable)
		case slices.Contains(texts, refuses):
			http.Error(w, "no such \x1b[2J sensor", http.StatusBadRequest)
		default:
			accepted = append(accepted, texts...)
		}
	}))
	t.Cleanup(endpoint.Close)
	b := serve(t, fmt.Sprintf(`webhook=[{name="h", url=%q, topics=["t"], headers={X-Key="hunter2"}, min_backoff="1h"}]`, endpoint.URL))
	await := func(state api.WebhookState, queued, refused int) {
		t.Helper()
		eventually(t, "the webhook's state", func() bool {
			w := decoded[api.Webhook](b.ctl("webhook", "show", "h", "--json"))
			return w.State == state && w.QueuedMessages == queued && w.RefusedMessages == refused
		})
	}
	publisher := b.publisher()
	for _, text := range []string{"skipped", "a", "bad", "b"} {
		publisher.send("t", text, false)
	}
	await(api.WebhookFailing, 4, 0)
	b.crash()
	await(api.WebhookFailing, 4, 0)
	b.ctl("status").prints(`h +FAILING for \d+s +http://127.0.0.1:\d+ +4 +\d+s +0 +0 +the endpoint answered 503`)
	b.ctl("webhook", "show", "h").prints(`^Queued +4 messages, lag \d+s$`, `^Last error +\d+s ago, the endpoint answered 503`)
	b.ctl("session", "$webhook/h").prints(`^Webhook +FAILING`)
	b.ctl("webhook", "retry", "h").prints(`^h tries again now$`)
	b.ctl("webhook", "skip", "h").prints(`^set aside 1 message of h$`)
	b.kill()
	change(func() { down = false })
	b.start()
	await(api.WebhookOK, 0, 2)
	b.ctl("webhook", "refused", "h").prints(`skipped +.*an operator has skipped`, `^[0-9a-f]{32} +\d+s +t +\S+ +bad +the endpoint answered 400 Bad Request: no such \[2J sensor$`)
	b.ctl("webhook", "resend", "h").prints(`^h is sending 2 refused messages again$`)
	await(api.WebhookOK, 0, 1)
	b.ctl("webhook", "purge", "h").prints(`^purged 1 refused message of h$`)
	b.ctl("webhook", "list").prints(`^h +ok for \d+s +\S+ +0 +- +3 +0$`)
	b.ctl("webhook", "delete", "h").fails(1, "in the settings")
	b.ctl("webhook", "show", "ghost").fails(1, "ghost")
	change(func() {
		if got := strings.Join(accepted, " "); got != "a b skipped" {
			t.Errorf("accepted %q", got)
		}
	})
}
