package engine_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine"
	"github.com/weirmq/weir/engine/internal/testkit/mqtttest"
)

const allEvents = sysRoot + "events/+"

func withEvents(c *engine.Config) { c.Sys.Events, c.Sys.Interval = true, 0 }

// wantEvents reads the events of the clients whose ids begin with "dev", and compares those of each
// id with the wanted: "up", or the reason of a disconnect.
func wantEvents(t *testing.T, c *mqtttest.Client, want map[string]string) {
	t.Helper()
	got, left := make(map[string]string), 0
	for _, events := range want {
		left += len(strings.Fields(events))
	}
	for left > 0 {
		p := c.Expect(codec.PUBLISH)
		c.Acknowledge(p)
		if p.Topic == "fill" {
			continue
		}
		var e struct {
			ClientID       string `json:"client_id"`
			Remote, Reason string
		}
		if err := json.Unmarshal([]byte(p.Payload), &e); err != nil || e.Remote == "" || (e.Reason == "") != (p.Topic == sysRoot+"events/connected") {
			t.Fatalf("got %v (%v), want an event", p, err)
		}
		if e.Reason == "" {
			e.Reason = "up"
		}
		if strings.HasPrefix(e.ClientID, "dev") {
			got[e.ClientID] = strings.TrimSpace(got[e.ClientID] + " " + e.Reason)
			left--
		}
	}
	wantEqual(t, "the events", fmt.Sprint(got), fmt.Sprint(want))
}

func TestEveryConnectHasItsDisconnectThroughCrashesAndStops(t *testing.T) {
	t.Parallel()
	b := startBroker(t, withEvents)
	b.subscriber("backend", allEvents, 1, mqtttest.Persistent).Disconnect()
	b.subscriber("member", "$share/g/"+allEvents, 1, mqtttest.Persistent).Disconnect()
	b.connect("dev-left").Disconnect()
	b.connect("dev-clean", mqtttest.Version(codec.V311))
	b.connect("dev-clean")
	b.apiWant("POST /compact", 200, "") // so that this mark is in the checkpoint, and the next in the log's tail
	b.connect("dev-kept", mqtttest.Persistent)
	b.config.Shards = 3
	b.crash()
	b.crash()
	b.connect("dev-clean")
	live := b.subscriber("live", allEvents, 1)
	var stopping sync.WaitGroup
	stopping.Go(func() { _ = b.Close() })
	wantEvents(t, live, map[string]string{"dev-clean": "shutdown"})
	live.Close()
	stopping.Wait()
	b.start()
	b.connect("dev-clean").Disconnect() // behind anything that was told twice
	b.connect("dev-kept").Disconnect()
	for _, id := range []string{"backend", "member"} {
		wantEvents(t, b.connect(id, mqtttest.Persistent), map[string]string{
			"dev-left": "up disconnect", "dev-kept": "up crash up disconnect", "dev-clean": "up taken_over up crash up shutdown up disconnect",
		})
	}
}

func TestAWebhookGetsTheEventsThatItsEndpointWasDownFor(t *testing.T) {
	t.Parallel()
	e, start := startHookEndpoint(t, answering(503)), time.Now().Add(-time.Second)
	b := startBroker(t, withEvents, hookTo(e, func(w *engine.WebhookConfig) { w.Topics = []string{allEvents} }))
	b.connect("dev")
	b.config.Store.Dir = copyLiveDirectory(t, b.config.Store.Dir) // as after kill -9, but the old run must post no more
	b.stop()
	e.answer(answering(200))
	b.start()
	got := e.awaitAccepted(2)
	for i, want := range []string{`"protocol":"5"}`, `"reason":"crash"}`} {
		if m := got[i]; !strings.Contains(*m.Text, `"client_id":"dev"`) || !strings.HasSuffix(*m.Text, want) || m.Time.Before(start) {
			t.Errorf("message %d is %s, of %v; want it to end with %s", i, *m.Text, m.Time, want)
		}
	}
}

func TestTurningEventsOffLeavesNoConnectUnpairedAndThenCostsNothing(t *testing.T) {
	t.Parallel()
	b := startBroker(t, withEvents)
	b.subscriber("backend", allEvents, 1, mqtttest.Persistent).Disconnect()
	first := b.connect("dev-1")
	b.connect("dev-2")
	b.config.Sys.Events = false
	b.reload()
	size := b.metric("weir_wal_bytes")
	b.connect("dev-3").Disconnect()
	b.wantMetrics(map[string]float64{"weir_wal_bytes": size, "weir_wal_pending_bytes": 0})
	first.Disconnect()
	b.reload() // which waits for the log
	b.crash()
	wantEvents(t, b.connect("backend", mqtttest.Persistent), map[string]string{"dev-1": "up disconnect", "dev-2": "up crash"})
}

func TestADeadSubscriberOfEventsKeepsNoDeviceOutAndIsOwedItsDisconnects(t *testing.T) {
	t.Parallel()
	b := startBroker(t, withEvents, func(c *engine.Config) { c.Store.MaxBytes = 4 << 20 })
	dead := b.subscriber("dead", "fill", 1, mqtttest.Persistent)
	dead.Subscribe(allEvents, 1)
	dead.Disconnect()
	early := b.connect("dev-early")
	noise := make([]byte, 32<<10)
	for filled := 0; ; filled++ {
		_, _ = rand.Read(noise)
		if b.Publish(engine.Message{Topic: "fill", Payload: noise, QoS: 1}) != nil {
			break
		} else if filled > 1000 {
			t.Fatal("the store takes everything")
		}
	}
	live := b.subscriber("live", allEvents, 1)
	before := b.metric("weir_sys_events_dropped_total")
	b.connect("dev-late").Disconnect()
	early.Disconnect()
	wantEvents(t, live, map[string]string{"dev-late": "up disconnect", "dev-early": "disconnect"})
	wantEqual(t, "the events dropped", b.metric("weir_sys_events_dropped_total")-before, 2)
	b.awaitLog("publish refused", "client=dev-late", "events/connected", "store_max_bytes", "dead")

	b.config.Store.MaxBytes = 1 << 30
	b.restart()
	b.connect("dev-late")
	dead = b.connect("dead", mqtttest.Persistent)
	wantEvents(t, dead, map[string]string{"dev-early": "up disconnect", "dev-late": "up"})
}

func TestConnectionHooksArePairedAndInOrderAndMayBlock(t *testing.T) {
	t.Parallel()
	var b *testBroker
	var mu sync.Mutex
	calls, released := make(map[string]string), make(chan struct{})
	note := func(_ context.Context, c engine.Connection) {
		if c.ClientID == "slow" {
			<-released
		}
		mu.Lock()
		defer mu.Unlock()
		calls[c.ClientID] += c.User + ":" + c.Reason + " "
		if c.ClientID == "quick" && c.Reason == "" {
			_ = b.Publish(engine.Message{Topic: "welcome", Payload: []byte(c.Protocol), QoS: 1})
		}
	}
	mu.Lock()
	b = startBroker(t, func(c *engine.Config) { c.Shards, c.Hooks.Connected, c.Hooks.Disconnected = 1, note, note })
	mu.Unlock()
	if _, err := b.Subscribe(t.Context(), "", "own"); err != nil {
		t.Fatal(err)
	}
	b.connect("slow", loggingIn("ann", ""))
	slow := b.subscriber("slow", "welcome", 0, loggingIn("bob", ""))
	b.connect("quick").Disconnect()
	slow.ExpectMessage("welcome", "5")
	close(released)
	go func() { _, _ = io.Copy(io.Discard, slow.Conn); slow.Close() }()
	b.stop()
	wantEqual(t, "the calls", fmt.Sprint(calls), "map[quick:: :disconnect  slow:ann: ann:taken_over bob: bob:shutdown ]")
}

func TestClientsAreRefusedWhileTheConnectionHooksAreFarBehind(t *testing.T) {
	t.Parallel()
	var open atomic.Int64
	released := make(chan struct{})
	b := startBroker(t, func(c *engine.Config) {
		c.Logger = slog.New(slog.DiscardHandler)
		c.Hooks.Connected = func(context.Context, engine.Connection) { <-released; open.Add(1) }
		c.Hooks.Disconnected = func(context.Context, engine.Connection) { open.Add(-1) }
	})
	id := strings.Repeat("x", 32<<10-256) // so that 512 calls are 16 MiB
	for range 256 {
		b.connect(id).Disconnect()
	}
	expectConnack(b.dial(), codec.ServerBusy, "another")
	b.awaitMetric(closedFor("hooks_behind"), 1)
	close(released)
	admitted := func() bool {
		c := b.dial()
		defer c.Close()
		c.SendConnect("another")
		return c.Expect(codec.CONNACK).Reason == codec.Success
	}
	wantEqual(t, "that a client is admitted again", eventually(admitted), true)
	b.stop()
	wantEqual(t, "the connects without a disconnect", open.Load(), 0)
}
