package engine_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weirmq/weir/engine"
	"github.com/weirmq/weir/engine/api"
)

// A hookEndpoint is a webhook's endpoint on loopback, which keeps what it is sent.
type hookEndpoint struct {
	*httptest.Server
	tb testing.TB

	mu       sync.Mutex
	judge    hookJudge
	requests []hookRequest
	accepted []api.WebhookMessage
}

type hookRequest struct {
	*http.Request
	at       time.Time
	body     []byte
	messages []api.WebhookMessage
}

// A hookJudge returns the status for a request, and may set headers.
type hookJudge func(http.Header, *hookRequest) int

func answering(status int) hookJudge { return func(http.Header, *hookRequest) int { return status } }

// answeringBad gives a status to the requests that have a payload which begins with "bad".
func answeringBad(status int) hookJudge {
	return func(_ http.Header, r *hookRequest) int {
		if slices.ContainsFunc(r.messages, func(m api.WebhookMessage) bool { return strings.HasPrefix(*m.Text, "bad") }) {
			return status
		}
		return http.StatusOK
	}
}

func newHookEndpoint(tb testing.TB, judge hookJudge) *hookEndpoint {
	e := &hookEndpoint{tb: tb, judge: judge}
	e.Server = httptest.NewUnstartedServer(e)
	tb.Cleanup(e.Close)
	return e
}

func startHookEndpoint(tb testing.TB, judge hookJudge) *hookEndpoint {
	e := newHookEndpoint(tb, judge)
	e.Start()
	return e
}

func (e *hookEndpoint) ServeHTTP(w http.ResponseWriter, raw *http.Request) {
	body, err := io.ReadAll(raw.Body)
	if err != nil {
		return // the broker has given up
	}
	var batch api.WebhookBatch
	if err := json.Unmarshal(body, &batch); err != nil || len(batch.Messages) == 0 {
		e.tb.Errorf("the body is %.200q: %v", body, err)
	}
	r := hookRequest{raw, time.Now(), body, batch.Messages}
	e.mu.Lock()
	judge := e.judge
	e.mu.Unlock()
	status := judge(w.Header(), &r)
	e.mu.Lock()
	e.requests = append(e.requests, r)
	if status == http.StatusOK {
		e.accepted = append(e.accepted, r.messages...)
	}
	e.mu.Unlock()
	w.WriteHeader(status)
	_, _ = io.WriteString(w, "said\x1b\n"+raw.RequestURI+" "+raw.Header.Get("Authorization"))
}

func (e *hookEndpoint) answer(judge hookJudge) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.judge = judge
}

func (e *hookEndpoint) seen() ([]hookRequest, []api.WebhookMessage) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clip(e.requests), slices.Clip(e.accepted)
}

func (e *hookEndpoint) awaitRequests(least int) (requests []hookRequest) {
	e.tb.Helper()
	if !eventually(func() bool { requests, _ = e.seen(); return len(requests) >= least }) {
		e.tb.Fatalf("%d requests have come, want %d", len(requests), least)
	}
	return requests
}

func (e *hookEndpoint) awaitAccepted(count int) (accepted []api.WebhookMessage) {
	e.tb.Helper()
	if eventually(func() bool { _, accepted = e.seen(); return len(accepted) >= count }); len(accepted) != count {
		e.tb.Fatalf("%d messages have been accepted, want %d", len(accepted), count)
	}
	return accepted
}

// expect waits until these payloads, and no others, are all that has been accepted.
func (e *hookEndpoint) expect(words string) []api.WebhookMessage {
	e.tb.Helper()
	accepted := e.awaitAccepted(len(strings.Fields(words)))
	var got []string
	for _, m := range accepted {
		got = append(got, *m.Text)
	}
	if strings.Join(got, " ") != words {
		e.tb.Fatalf("accepted %.300q, want %.300q", strings.Join(got, " "), words)
	}
	return accepted
}

// hookTo sets up the webhook h for t/#, with short pauses.
func hookTo(e *hookEndpoint, changes ...func(*engine.WebhookConfig)) func(*engine.Config) {
	return func(c *engine.Config) {
		w := engine.WebhookConfig{Name: "h", URL: e.URL, Topics: []string{"t/#"}, MinBackoff: time.Millisecond, MaxBackoff: 20 * time.Millisecond}
		for _, change := range changes {
			change(&w)
		}
		c.Webhooks = []engine.WebhookConfig{w}
	}
}

// onlyWhenAsked leaves each further attempt to POST /webhooks/h/retry.
func onlyWhenAsked(w *engine.WebhookConfig) { w.MinBackoff, w.MaxBackoff = time.Hour, time.Hour }

// sendWords publishes each word to t at QoS 1.
func (b *testBroker) sendWords(words string) {
	b.tb.Helper()
	c := b.connect("device")
	for word := range strings.FieldsSeq(words) {
		c.Publish("t", word, 1)
	}
	c.Disconnect()
}

func (b *testBroker) awaitHook(holds func(api.Webhook) bool) (w api.Webhook) {
	b.tb.Helper()
	if !eventually(func() bool { w = apiCall[api.Webhook](b, "GET /webhooks/h"); return holds(w) }) {
		b.tb.Fatalf("the webhook stays at %+v", w)
	}
	return w
}

func (b *testBroker) awaitHookAt(state api.WebhookState, queued, refused int) api.Webhook {
	b.tb.Helper()
	return b.awaitHook(func(w api.Webhook) bool {
		return w.State == state && w.QueuedMessages == queued && w.RefusedMessages == refused && w.ResendingMessages == 0
	})
}
