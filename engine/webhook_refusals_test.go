package engine_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/weirmq/weir/engine"
	"github.com/weirmq/weir/engine/api"
)

func TestWebhookGetsPastMoreBadMessagesThanItHolds(t *testing.T) {
	t.Parallel()
	for qos := range byte(2) {
		t.Run(fmt.Sprint("QoS ", qos), func(t *testing.T) {
			t.Parallel()
			e := startHookEndpoint(t, answering(503))
			b := startBroker(t, hookTo(e))
			c := b.connect("device")
			const held, run = 1024, 1040
			for i := range run {
				c.Publish("t", fmt.Sprint("bad-", i), byte(i/held*(i%2))) // beyond what it holds, every other is stored
			}
			c.Publish("t", "a", qos)
			c.Publish("t", "b", 1)
			e.answer(answeringBad(422))
			for aside := 0; aside < run; { // each takes a sync, so a busy machine takes long for all
				aside = b.awaitHook(func(w api.Webhook) bool { return w.RefusedMessages >= min(aside+32, run) }).RefusedMessages
			}
			b.awaitHookAt(api.WebhookOK, 0, run)
			e.expect("a b")
			requests, _ := e.seen()
			ids := map[string]string{}
			for _, r := range requests {
				for _, m := range r.messages {
					if id, seen := ids[*m.Text]; seen && id != m.ID {
						t.Fatalf("%s has had the ids %s and %s", *m.Text, id, m.ID)
					}
					ids[*m.Text] = m.ID
				}
			}
		})
	}
}

func TestAnAcceptanceSetsNoLaterRunOfAWebhookAside(t *testing.T) {
	t.Parallel()
	e := startHookEndpoint(t, answering(503))
	b := startBroker(t, hookTo(e, onlyWhenAsked))
	run := strings.Repeat("bad"+strings.Repeat(".", 512<<10)+" ", 9) // a webhook holds 8 of these
	b.sendWords(run + "a " + run)
	b.awaitHookAt(api.WebhookFailing, 19, 0)
	e.answer(answeringBad(400))
	b.apiWant("POST /webhooks/h/retry", 200, "")
	b.awaitHookAt(api.WebhookRefusing, 9, 9)
	b.apiWant("POST /webhooks/h/skip?count=8", 200, `"messages":8`)
	b.awaitHookAt(api.WebhookRefusing, 1, 17)
	e.expect("a")
}

func TestWebhookGoesOnSettingAsideAfterAFailure(t *testing.T) {
	t.Parallel()
	e := startHookEndpoint(t, answering(503))
	b := startBroker(t, hookTo(e, func(w *engine.WebhookConfig) { w.MaxBatch = 1 }))
	b.sendWords(strings.Repeat("bad ", 10) + "a")
	var failNext atomic.Bool
	e.answer(func(header http.Header, r *hookRequest) int {
		if failNext.Swap(*r.messages[0].Text == "a") {
			return http.StatusTooManyRequests
		}
		return answeringBad(400)(header, r)
	})
	b.awaitHookAt(api.WebhookOK, 0, 10)
}

func TestWebhookSkipsMoreThanItHolds(t *testing.T) {
	t.Parallel()
	e := startHookEndpoint(t, answering(500))
	b := startBroker(t, hookTo(e, onlyWhenAsked))
	numberedStream{topic: "t", size: 8, qos: 1, count: 2100}.publish(b.connect("device"))
	b.awaitHookAt(api.WebhookFailing, 2100, 0)
	b.apiWant("POST /webhooks/h/skip?count=2048", 200, `"messages":2048`)
	b.awaitHookAt(api.WebhookFailing, 52, 2048)
	wantEqual(t, "the lines about a recovery", b.log.count("delivers again"), 0)
	b.apiWant("POST /webhooks/h/skip?count=2048", 200, `"messages":52`)
	b.awaitHookAt(api.WebhookOK, 0, 2100)
}
