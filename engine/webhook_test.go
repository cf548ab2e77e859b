package engine_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	stdlog "log"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine"
	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/testkit/mqtttest"
)

const hookSession = "/sessions/$webhook%2Fh"

func hookSignature(key []byte, header http.Header, body []byte) string {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(header.Get("webhook-id") + "." + header.Get("webhook-timestamp") + "."))
	mac.Write(body)
	return "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
}

func TestWebhookPostsWholeSignedMessages(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"always", "memory"} {
		key, e := []byte("twenty-four bytes of key"), startHookEndpoint(t, answering(200))
		b := startBroker(t, func(c *engine.Config) { c.Store.Sync, c.Admin.Token = mode, strings.Repeat("k", 32) })
		c := b.connect("dev-1", func(p *codec.Connect) { p.HasUserName, p.UserName = true, []byte("ann") })
		c.PublishMessage(mqtttest.Message{Topic: "t/old", Payload: "not replayed", QoS: 1, Retain: true})
		hookTo(e, func(w *engine.WebhookConfig) {
			w.Secret, w.Headers, w.Topics = "whsec_"+base64.StdEncoding.EncodeToString(key), map[string]string{"x-tenant": "7"}, []string{"t/#", "t/+"}
		})(&b.config)
		b.reload()
		start := time.Now().Truncate(time.Millisecond)
		properties := codec.Properties(nil).AppendUint(codec.PayloadFormatIndicator, 1).AppendUint(codec.MessageExpiryInterval, 600).
			AppendBytes(codec.ContentType, []byte("text/plain")).AppendBytes(codec.ResponseTopic, []byte("r")).
			AppendBytes(codec.CorrelationData, []byte{0xff}).AppendUser([]byte("k"), []byte("v"))
		c.PublishMessage(mqtttest.Message{Topic: "t/a", Payload: `<"é">`, QoS: 2, Retain: true, Properties: properties})
		c.Publish("t/b", "\xff\x00", 0)
		c.Publish("other", "no", 1)
		c.Publish("t/c", "", 1)
		if err := b.Publish(engine.Message{Topic: "t/d", Payload: []byte("own"), QoS: 1}); err != nil {
			t.Fatal(err)
		}
		got, ids := e.awaitAccepted(4), map[string]bool{}
		if m := got[0]; m.ExpiresAt == nil || m.ExpiresAt.Sub(m.Time).Round(time.Second) != 10*time.Minute {
			t.Errorf("published at %v, it expires at %v", m.Time, m.ExpiresAt)
		}
		for i, m := range got {
			if m.Time.Before(start.Add(-5*time.Millisecond)) || m.Time.After(time.Now().Add(5*time.Millisecond)) || len(m.ID) != 32 || ids[m.ID] {
				t.Errorf("message %d has the time %v and the id %q", i, m.Time, m.ID)
			}
			ids[m.ID], got[i].ID, got[i].Time, got[i].ExpiresAt = true, "", time.Time{}, nil
		}
		if diff := cmp.Diff([]api.WebhookMessage{
			{
				Topic: "t/a", Text: new(`<"é">`), QoS: 2, Retain: true, ClientID: "dev-1", User: "ann", PayloadFormat: 1, ContentType: "text/plain",
				ResponseTopic: "r", CorrelationBase64: []byte{0xff}, UserProperties: []api.UserProperty{{Name: "k", Value: "v"}},
			},
			{Topic: "t/b", Base64: []byte{0xff, 0}, ClientID: "dev-1", User: "ann"},
			{Topic: "t/c", Text: new(""), QoS: 1, ClientID: "dev-1", User: "ann"},
			{Topic: "t/d", Text: new("own"), QoS: 1},
		}, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", mode, diff)
		}
		for _, r := range e.awaitRequests(1) {
			if r.Header.Get("webhook-signature") != hookSignature(key, r.Header, r.body) || r.Header.Get("X-Tenant") != "7" || r.Header.Get("Content-Type") != "application/json" {
				t.Errorf("the headers are %v", r.Header)
			}
		}
		b.awaitHookAt(api.WebhookOK, 0, 0)
		b.wantMetrics(map[string]float64{"weir_connections": 1, `weir_webhook_delivered_messages_total{webhook="h"}`: 4})
		b.apiWant("GET "+hookSession+"/why", 200, `"verdict":"Nothing holds`)
	}
}

func TestWebhookKeepsABacklogAndItsIDsThroughAnOutage(t *testing.T) {
	t.Parallel()
	e, stream := startHookEndpoint(t, answering(503)), numberedStream{topic: "t", size: 64, qos: 1, count: 6000}
	b := startBroker(t, hookTo(e, onlyWhenAsked, func(w *engine.WebhookConfig) { w.MaxBatch, w.MaxBatchBytes = 300, 32<<10 }), func(c *engine.Config) {
		c.Session.MaxExpiry = time.Second
	})
	stream.publish(b.connect("device"))
	if w := b.awaitHookAt(api.WebhookFailing, stream.count, 0); w.LagSeconds <= 0 || w.LastStatus != 503 || w.Endpoint != e.URL {
		t.Errorf("the webhook is %+v", w)
	}
	b.wantMetrics(map[string]float64{`weir_webhook_up{webhook="h"}`: 0, `weir_webhook_queued_messages{webhook="h"}`: 6000})
	b.awaitMetricAbove(`weir_webhook_last_error_timestamp_seconds{webhook="h",kind="http_503"}`, 1)
	b.apiWant("GET "+hookSession+"/why", 200, `"verdict":"The webhook has not been able to deliver to `+e.URL)
	b.restart()
	e.awaitRequests(2)
	b.crash()
	e.awaitRequests(3)
	if s := b.apiSession("$webhook/h"); s.Inflight > 1100 || s.ExpiresAt != nil || s.Messages() != stream.count {
		t.Errorf("the session has %d of %d messages in flight, and expires at %v", s.Inflight, s.Messages(), s.ExpiresAt)
	}
	b.awaitHookAt(api.WebhookFailing, stream.count, 0)
	e.answer(answering(200))
	b.apiWant("POST /webhooks/h/retry", 200, "")
	accepted, ids := e.awaitAccepted(stream.count), map[string]bool{}
	for i, m := range accepted {
		if *m.Text != stream.message(i).Payload || m.ClientID != "device" || ids[m.ID] {
			t.Fatalf("message %d is %+v", i, m)
		}
		ids[m.ID] = true
	}
	requests := e.awaitRequests(4)
	for i, r := range requests {
		if diff := cmp.Diff(accepted[:len(r.messages)], r.messages); i < 3 && diff != "" {
			t.Errorf("attempt %d differs from what was accepted:\n%s", i, diff)
		}
		if len(r.body) > 32<<10 {
			t.Errorf("a body has %d bytes", len(r.body))
		}
	}
	if len(requests) > 100 {
		t.Errorf("it took %d requests", len(requests))
	}
	b.awaitHookAt(api.WebhookOK, 0, 0)
	b.restart()
	b.sendWords("last")
	e.awaitAccepted(stream.count + 1)
}

func TestWebhookIDsDifferAfterABackupIsRestored(t *testing.T) {
	t.Parallel()
	e := startHookEndpoint(t, answering(200))
	b := startBroker(t, hookTo(e))
	b.stop()
	backup := copyLiveDirectory(t, b.config.Store.Dir)
	for _, dir := range []string{b.config.Store.Dir, backup} {
		b.config.Store.Dir = dir
		b.start()
		b.sendWords("same")
		b.stop() // which lets the request end
	}
	if got := e.expect("same same"); got[0].ID == got[1].ID {
		t.Errorf("both have the id %s", got[0].ID)
	}
}

func TestWebhookSetsAsideWhatItsEndpointRefuses(t *testing.T) {
	t.Parallel()
	e := startHookEndpoint(t, answering(503))
	b := startBroker(t, hookTo(e, func(w *engine.WebhookConfig) {
		w.URL = strings.Replace(e.URL, "//", "//ann:hunter2@", 1) + "/path-token?key=query-token"
	}))
	var run []string
	for i := range 40 {
		run = append(run, fmt.Sprint("bad-", i))
	}
	b.sendWords("bad1 a b bad2 c " + strings.Join(run, " ") + " d e")
	e.answer(answeringBad(422))
	e.expect("a b c d e")
	b.awaitHookAt(api.WebhookOK, 0, 42)
	b.apiWant("GET "+hookSession+"/why", 200, `"verdict":"The webhook has set aside 42 messages`)
	b.apiWant("DELETE /sessions?offline_for=1ms", 200, `"sessions":0`)
	for _, path := range []string{"/status", "/webhooks", "/webhooks/h/refused", hookSession, hookSession + "/why", hookSession + "%2Frefused/why", hookSession + "%2Frefused/queue"} {
		_, metrics := b.get("/metrics")
		text := string(wantAnswer(t, b.apiOpen("GET "+path), 200, "")) + metrics + b.log.String()
		for _, secret := range []string{"hunter2", "path-token", "query-token", base64.StdEncoding.EncodeToString([]byte("ann:hunter2"))} {
			if strings.Contains(text, secret) {
				t.Errorf("%s, the metrics or the log show %s", path, secret)
			}
		}
	}
	b.awaitLog("read payloads", "/webhooks/h/refused")
	b.apiWant("POST /compact", 200, "")
	b.crash()
	first := apiCall[api.RefusedPage](b, "GET /webhooks/h/refused?limit=1")
	sent := e.awaitRequests(1)[0]
	if user, password, _ := sent.BasicAuth(); user != "ann" || password != "hunter2" {
		t.Errorf("the credentials are %q and %q", user, password)
	}
	if r := first.Messages[0]; first.Total != 42 || !cmp.Equal(r.Message, sent.messages[0]) || r.Status != 422 || !strings.HasSuffix(r.Cause, "Entity: said ... Basic ...") {
		t.Fatalf("the first of %d is %+v, and was sent as %+v", first.Total, r, sent.messages[0])
	}
	if rest := apiCall[api.RefusedPage](b, "GET /webhooks/h/refused?after="+first.NextAfter); len(rest.Messages) != 41 || *rest.Messages[0].Message.Text != "bad2" {
		t.Fatalf("the rest is %+v", rest)
	}

	e.answer(func(_ http.Header, r *hookRequest) int {
		if strings.Contains(string(r.body), "bad-") {
			return 400
		}
		return 200
	})
	b.apiWant("POST /webhooks/h/refused/resend", 200, `"messages":42`)
	b.awaitHookAt(api.WebhookOK, 0, 40)
	if again := e.expect("a b c d e bad1 bad2")[5]; !cmp.Equal(again, sent.messages[0]) {
		t.Errorf("%+v was sent again as %+v", sent.messages[0], again)
	}
	b.apiWant("GET /webhooks/h/refused?limit=1", 200, `"text":"bad-0"`)
	b.apiChange("DELETE /webhooks/h/refused", `"messages":40`, "purge refused")
	b.awaitHookAt(api.WebhookOK, 0, 0)
	b.apiWant("GET /webhooks/h/refused", 200, `{"messages":[],"total":0}`)
	b.apiWant("POST /webhooks/h/refused/resend", 200, `"messages":0`)
	b.apiWant("GET /webhooks/h/refused?after=x", 400, "after")
	b.apiWant("GET /webhooks/other/refused", 404, "other")
}

func TestWebhookSetsNothingAsideForABrokenEndpoint(t *testing.T) {
	t.Parallel()
	for status, state := range map[int]api.WebhookState{
		307: api.WebhookFailing, 400: api.WebhookRefusing, 401: api.WebhookFailing, 403: api.WebhookFailing, 404: api.WebhookFailing,
		413: api.WebhookRefusing, 500: api.WebhookFailing,
	} {
		elsewhere, e := startHookEndpoint(t, answering(200)), startHookEndpoint(t, answering(200))
		b := startBroker(t, hookTo(e, onlyWhenAsked))
		b.sendWords("first")
		e.expect("first")
		e.answer(func(header http.Header, _ *hookRequest) int {
			header.Set("Location", elsewhere.URL)
			return status
		})
		b.sendWords("a b c d e f g h")
		for range 5 {
			before := b.awaitHookAt(state, 8, 0)
			b.apiWant("POST /webhooks/h/retry", 200, "")
			b.awaitHook(func(w api.Webhook) bool { return !w.NextAttemptAt.Equal(*before.NextAttemptAt) })
		}
		b.restart() // so that no round is under way when it is mended
		b.awaitHookAt(state, 8, 0)
		b.stop()
		e.answer(answering(200))
		b.start()
		e.expect("first a b c d e f g h")
		if requests, _ := elsewhere.seen(); len(requests) > 0 {
			t.Errorf("%d was followed", status)
		}
	}
}

func TestWebhookJudgesALoneMessageByTheNext(t *testing.T) {
	t.Parallel()
	e := startHookEndpoint(t, answering(400))
	b := startBroker(t, hookTo(e, onlyWhenAsked))
	b.sendWords("a")
	b.awaitHookAt(api.WebhookRefusing, 1, 0)
	b.apiWant("GET "+hookSession+"/why", 200, "weir ctl webhook skip")
	e.answer(answeringBad(400))
	b.sendWords("b") // it was the endpoint, and the order holds
	e.expect("a b")
	b.sendWords("bad")
	b.awaitHookAt(api.WebhookRefusing, 1, 0)
	b.sendWords("c")
	b.awaitHookAt(api.WebhookOK, 0, 1)

	e.answer(answering(503))
	b.sendWords("d e bad") // here the rest of its batch tells
	b.awaitHookAt(api.WebhookFailing, 3, 1)
	e.answer(answeringBad(400))
	b.restart()
	b.awaitHookAt(api.WebhookOK, 0, 2)
	e.expect("a b c d e")
}

func TestWebhookNarrowsDownToWhatBreaksItsEndpoint(t *testing.T) {
	t.Parallel()
	e := startHookEndpoint(t, answering(401))
	b := startBroker(t, hookTo(e))
	b.apiWant("POST /webhooks/h/skip", 409, "not stuck")
	b.sendWords("a b c bad1 d bad2 e")
	e.answer(answeringBad(500))
	e.expect("a b c")
	b.awaitHookAt(api.WebhookFailing, 4, 0)
	b.apiWant("POST /webhooks/h/skip?count=0", 400, "count")
	b.apiWant("POST /webhooks/h/skip", 200, `"messages":1`)
	b.awaitHookAt(api.WebhookFailing, 2, 1)
	b.apiWant("GET /webhooks/h/refused", 200, "an operator has skipped")
	b.apiWant(fmt.Sprint("POST ", hookSession, "/release?packet_id=", b.apiSession("$webhook/h").Window[0].PacketID), 200, "")
	e.expect("a b c d e")
}

func TestWebhookLearnsHowLargeABodyMayBe(t *testing.T) {
	t.Parallel()
	e, stream := startHookEndpoint(t, answering(503)), numberedStream{topic: "t", size: 800, qos: 1, count: 400}
	b := startBroker(t, hookTo(e, onlyWhenAsked))
	c := b.connect("device")
	c.Publish("t", strings.Repeat("x", 100<<10), 1)
	stream.publish(c)
	b.awaitHookAt(api.WebhookFailing, 401, 0)
	e.answer(func(_ http.Header, r *hookRequest) int {
		if len(r.body) > 20<<10 {
			return 413
		}
		return 200
	})
	b.apiWant("POST /webhooks/h/retry", 200, "")
	e.awaitAccepted(400)
	if w := b.awaitHookAt(api.WebhookOK, 0, 1); w.Failures > 8 {
		t.Errorf("%d of %d requests failed", w.Failures, w.Requests)
	}
}

func TestWebhookObeysRetryAfter(t *testing.T) {
	t.Parallel()
	e := startHookEndpoint(t, func(header http.Header, _ *hookRequest) int {
		header.Set("Retry-After", "1")
		return 429
	})
	b := startBroker(t, hookTo(e))
	b.sendWords("a")
	e.awaitRequests(1)
	e.answer(answering(200))
	b.sendWords("b")
	b.reload()
	e.expect("a b")
	r := e.awaitRequests(2)
	if waited := r[1].at.Sub(r[0].at); waited < time.Second || r[0].Header.Get("webhook-id") != r[1].Header.Get("webhook-id") {
		t.Errorf("after %v came %v, and first %v", waited, r[1].Header, r[0].Header)
	}
}

func TestWebhookOutlastsAnEndpointThatHangs(t *testing.T) {
	t.Parallel()
	hanging := func(_ http.Header, r *hookRequest) int {
		<-r.Context().Done()
		return 500
	}
	e, other := startHookEndpoint(t, hanging), startHookEndpoint(t, answering(200))
	b := startBroker(t, hookTo(e, func(w *engine.WebhookConfig) { w.Timeout = 20 * time.Millisecond }))
	b.sendWords("a b")
	b.awaitHook(func(w api.Webhook) bool { return w.LastErrorKind == "timeout" })
	hookTo(e, func(w *engine.WebhookConfig) { w.Timeout = time.Hour })(&b.config)
	b.restart()
	hookTo(other)(&b.config)
	b.reload()
	other.expect("a b")
}

func TestWebhookChecksItsEndpointsCertificate(t *testing.T) {
	t.Parallel()
	e := newHookEndpoint(t, answering(200))
	e.Config.ErrorLog = stdlog.New(io.Discard, "", 0)
	e.StartTLS()
	b := startBroker(t, hookTo(e, onlyWhenAsked))
	b.sendWords("a")
	b.awaitHook(func(w api.Webhook) bool { return w.LastErrorKind == "certificate" })
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: e.Certificate().Raw})
	b.config.Webhooks[0].CAFile = apiWriteFile(t, filepath.Join(t.TempDir(), "ca.pem"), string(ca))
	b.reload()
	e.expect("a")
}

func TestWebhookBoundsQoS0AndDropsWhatExpires(t *testing.T) {
	t.Parallel()
	e, stream := startHookEndpoint(t, answering(503)), numberedStream{topic: "t", size: 64, count: 3000}
	b := startBroker(t, hookTo(e), func(c *engine.Config) { c.Session.MaxQoS0Bytes = 64 << 10 })
	c := b.connect("device")
	c.PublishMessage(mqtttest.Message{Topic: "t", Payload: "brief", QoS: 1, Properties: codec.Properties(nil).AppendUint(codec.MessageExpiryInterval, 0)})
	stream.publish(c)
	c.Publish("t", "last", 1)
	b.awaitDrops("message_expired", 1)
	dropped := int(b.metric(dropSeries("session_max_qos0_bytes")))
	if w := b.awaitHookAt(api.WebhookFailing, 3001-dropped, 0); dropped < 1000 || int(w.Dropped) != dropped+1 {
		t.Errorf("%d were dropped, and the webhook is %+v", dropped, w)
	}
	e.answer(answering(200))
	got := e.awaitAccepted(3001 - dropped)
	for i := 1; i < len(got); i++ {
		if *got[i-1].Text >= *got[i].Text {
			t.Fatalf("%s came before %s", *got[i-1].Text, *got[i].Text)
		}
	}
	e.answer(answering(503))
	c.Publish("t", "lost", 0)
	c.Publish("t", "kept", 1)
	b.awaitHookAt(api.WebhookFailing, 2, 0)
	b.apiWant("POST "+hookSession+"/kick", 200, "")
	b.awaitDrops("offline_qos0", 1)
	b.awaitHookAt(api.WebhookFailing, 1, 0)
}

func TestWebhookFollowsReloadsAndKeepsItsSessions(t *testing.T) {
	t.Parallel()
	e := startHookEndpoint(t, answering(200))
	b := startBroker(t, hookTo(e), func(c *engine.Config) { c.Metrics.Sessions = []string{"*"} })
	for _, id := range []string{"$webhook/h", "$webhook/later", "$webhook/h/refused"} {
		c := b.dial()
		c.SendConnect(id)
		c.ExpectReason(codec.CONNACK, codec.ClientIdentifierNotValid)
	}
	b.apiWant("DELETE /webhooks/h", 409, "in the settings")
	b.config.Webhooks[0].Topics = []string{"u"}
	b.reload()
	b.sendWords("unwanted")
	b.connect("").Publish("u", "a", 1)
	e.expect("a")
	b.config.Webhooks[0].URL = "ftp://" + e.Listener.Addr().String()
	if _, err := b.tryReload(); err == nil || !strings.Contains(err.Error(), "webhook[0].url") {
		t.Errorf("the reload said %v", err)
	}
	b.config.Webhooks = nil
	b.reload()
	b.connect("").Publish("u", "b", 1)
	b.crash()
	b.awaitLog("not in the settings", "webhook=h", "queued=1")
	b.awaitHookAt(api.WebhookRemoved, 1, 0)
	b.wantMetrics(map[string]float64{`weir_webhook_removed{webhook="h"}`: 1})
	b.apiWant("GET "+hookSession+"/why?topic=u", 200, "weir ctl webhook delete")
	b.apiWant("POST /webhooks/h/retry", 409, "not in the settings")
	b.apiWant("DELETE /sessions?offline_for=1ms", 200, `"sessions":0`)
	hookTo(e)(&b.config)
	b.reload()
	b.sendWords("c")
	e.expect("a b c")

	b.apiWant("DELETE "+hookSession, 200, "")
	eventually(func() bool { return b.apiList("client_id=$webhook/*") != "" })
	b.sendWords("d")
	e.expect("a b c d")
	b.config.Webhooks = nil
	b.reload()
	b.sendWords("e f")
	b.apiChange("DELETE /webhooks/h", `"messages":2`, "delete webhook")
	b.apiWant("GET /webhooks", 200, `{"webhooks":[]}`)
}

func TestWebhookBacklogTakesNoMoreMemoryAsItGrows(t *testing.T) {
	t.Parallel()
	e, stream := startHookEndpoint(t, answering(503)), numberedStream{topic: "t", size: 8, qos: 1, count: 20_000}
	b := startBroker(t, hookTo(e, onlyWhenAsked))
	c := b.connect("device")
	var memory [2]int64
	for i := range memory {
		stream.publish(c)
		b.awaitHookAt(api.WebhookFailing, (i+1)*stream.count, 0)
		memory[i] = apiCall[api.Status](b, "GET /status").QueueMemoryBytes
	}
	if memory[0] == 0 || memory[1] > memory[0] {
		t.Errorf("queues took %d bytes, and then %d", memory[0], memory[1])
	}
}

func TestWebhookPostsPresenceThroughACrash(t *testing.T) {
	t.Parallel()
	e := startHookEndpoint(t, answering(503))
	b := startBroker(t, hookTo(e, onlyWhenAsked, func(w *engine.WebhookConfig) { w.Topics = []string{"$SYS/broker/events/#"} }), func(c *engine.Config) {
		c.Sys.Events = true
	})
	b.connect("device")
	first := e.awaitRequests(1)[0].messages[0]
	var event struct{ Time time.Time }
	if err := json.Unmarshal([]byte(*first.Text), &event); err != nil || first.Time.Sub(event.Time).Abs() > 5*time.Millisecond {
		t.Errorf("%s has the time %v (%v)", *first.Text, first.Time, err)
	}
	b.crash()
	b.awaitHookAt(api.WebhookFailing, 2, 0) // its own session is not announced
	e.answer(answering(200))
	b.apiWant("POST /webhooks/h/retry", 200, "")
	if got := e.awaitAccepted(2); !cmp.Equal(got[0], first) || got[1].Topic != "$SYS/broker/events/disconnected" {
		t.Errorf("got %+v, and before the crash %+v", got, first)
	}
}

func TestWebhookQueuesAgainAsSoonAsItsSessionHasBeenDeleted(t *testing.T) {
	t.Parallel()
	begun := make(chan struct{}, 1)
	e := startHookEndpoint(t, func(_ http.Header, r *hookRequest) int {
		if *r.messages[0].Text != "old" {
			return 200
		}
		begun <- struct{}{}
		<-r.Context().Done()
		return 500
	})
	b := startBroker(t, hookTo(e, func(w *engine.WebhookConfig) { w.Timeout = time.Hour }))
	c := b.connect("device")
	c.Publish("t", "old", 1)
	<-begun
	b.apiWant("DELETE "+hookSession, 200, "")
	expectPuback(c, mqtttest.Message{Topic: "t", Payload: "new", QoS: 1}, codec.Success)
	e.expect("new")
}

func TestWebhookIsWellOnceWhatHeldItUpHasBeenSetAside(t *testing.T) {
	t.Parallel()
	e := startHookEndpoint(t, answering(500))
	b := startBroker(t, hookTo(e))
	b.sendWords("bad")
	b.awaitHookAt(api.WebhookFailing, 1, 0)
	b.apiWant("POST /webhooks/h/skip", 200, `"messages":1`)
	wantEqual(t, "the state after a skip", apiCall[api.Webhook](b, "GET /webhooks/h").State, api.WebhookOK)
	b.apiWant("POST /webhooks/h/refused/resend", 200, `"messages":1`)
	b.awaitHook(func(w api.Webhook) bool { return w.State == api.WebhookFailing })
	e.answer(answering(400))
	b.awaitHook(func(w api.Webhook) bool { return w.ResendingMessages == 0 && w.State == api.WebhookOK })
}

func TestWebhookDatesTheBrokersOwnValues(t *testing.T) {
	t.Parallel()
	e := startHookEndpoint(t, answering(200))
	b := startBroker(t, sysEvery(time.Second), hookTo(e, func(w *engine.WebhookConfig) { w.Topics = []string{"$SYS/#"} }))
	b.connect("device")
	if m := e.awaitRequests(1)[0].messages[0]; time.Since(m.Time).Abs() > time.Hour {
		t.Errorf("%s has the time %v", m.Topic, m.Time)
	}
}

// A message is matched on its publisher's loop, and queued by the subscriptions that precede it in the log.
func TestAMessageNamesItsPublisherWhileFiltersChange(t *testing.T) {
	t.Parallel()
	e := startHookEndpoint(t, answering(200))
	b := startBroker(t, hookTo(e))
	away := b.subscriber("away", "t/#", 1, mqtttest.Persistent)
	var groups codec.Subscribe // choosing their members makes the way from the match to the log long
	for i := range 900 {
		groups.Subscriptions = groups.Subscriptions.Append(codec.Subscription{Filter: fmt.Appendf(nil, "$share/%d/t", i)})
	}
	groups.ID = away.NextID()
	away.Send(&groups)
	away.Expect(codec.SUBACK)
	away.Disconnect()
	var publishers sync.WaitGroup
	var done atomic.Bool
	for i := range 4 {
		c := b.connect(fmt.Sprint("device-", i))
		publishers.Go(func() {
			for !done.Load() {
				var packets []mqtttest.Encoder
				for id := range uint16(10) {
					packets = append(packets, mqtttest.Message{Topic: "t", Payload: "x", QoS: 1}.Packet(id+1))
				}
				c.Send(packets...)
				for range packets {
					c.Expect(codec.PUBACK)
				}
			}
		})
	}
	for i := range 20 {
		b.config.Webhooks[0].Topics = []string{[]string{"u", "t/#"}[i%2]}
		b.reload()
	}
	done.Store(true)
	publishers.Wait()
	b.awaitHookAt(api.WebhookOK, 0, 0)
	_, accepted := e.seen()
	nameless := 0
	for _, m := range accepted {
		if m.ClientID == "" {
			nameless++
		}
	}
	if nameless > 0 || len(accepted) == 0 {
		t.Errorf("%d of %d messages name no publisher", nameless, len(accepted))
	}
}
