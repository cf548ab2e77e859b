package engine_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine"
	"github.com/weirmq/weir/engine/internal/testkit/mqtttest"
)

// These tests fill limits.max_session_memory.

const (
	sessionSeries = "weir_session_memory_bytes"
	sessionLimit  = 1 << 20
)

func smallSessionMemory(c *engine.Config) { c.Limits.MaxSessionMemory = sessionLimit }

func delayedWill(id string, size int) []mqtttest.Option {
	will := mqtttest.Message{Topic: "wills/" + id, Payload: strings.Repeat("w", size), QoS: 1}
	return []mqtttest.Option{mqtttest.Persistent, mqtttest.Will(will), mqtttest.WillDelay(3600)}
}

// leaveWillsUntilRefused returns how many sessions were left with a delayed will before one got 0x97.
func (b *testBroker) leaveWillsUntilRefused(prefix string, size int) int {
	b.tb.Helper()
	for i := range sessionLimit / 1000 {
		c, id := b.dial(), fmt.Sprint(prefix, i)
		c.SendConnect(id, delayedWill(id, size)...)
		if reason := c.Expect(codec.CONNACK).Reason; reason == codec.QuotaExceeded {
			return i
		}
		c.Abandon()
	}
	b.tb.Fatal("no will was refused")
	return 0
}

// expectOrdinaryService has a new device connect with a will, subscribe, and get a durable message.
func (b *testBroker) expectOrdinaryService() {
	b.tb.Helper()
	device := b.connect("device", delayedWill("device", 100)...)
	device.Subscribe("commands/device", 1)
	b.publishWords("commands/device:on")
	device.Receive("commands/device", "on")
	device.Disconnect()
}

func TestLargeWillsAreRefusedFirstAndNoAcceptedOneIsLost(t *testing.T) {
	acrossRuns(t, func(t *testing.T, interrupt func(*testBroker)) {
		const size = 60 << 10
		b := startBroker(t, smallSessionMemory)
		kept := b.leaveWillsUntilRefused("hoarder", size)
		held := b.metric(sessionSeries)
		if held < float64(kept*size) || held < sessionLimit*2/3 || held > sessionLimit*3/4 {
			t.Errorf("%d wills are charged %v bytes", kept, held)
		}
		b.awaitMetric(closeSeries("limits_max_session_memory"), 1)
		b.awaitLog("reason=limits_max_session_memory", "limits.max_session_memory")
		b.awaitLog("running out of room", "setting=limits.max_session_memory", "client=hoarder")
		interrupt(b)
		b.awaitMetric(sessionSeries, held)

		old := b.dial()
		old.SendConnect("old", mqtttest.Version(codec.V311), mqtttest.Will(mqtttest.Message{Topic: "t", Payload: strings.Repeat("w", size)}))
		if got := old.Expect(codec.CONNACK).Reason; got != 3 && got != codec.ServerUnavailable {
			t.Errorf("MQTT 3 got %v", got)
		}
		b.expectOrdinaryService()
		b.connect("hoarder0", delayedWill("hoarder0", size)...).Abandon() // in place of the one that it has

		watcher := b.connect("watcher")
		watcher.Subscribe("wills/#", 1)
		for i := range kept {
			id := fmt.Sprint("hoarder", i)
			b.connect(id).Disconnect() // a clean start ends the session
			watcher.Receive("wills/"+id, strings.Repeat("w", size))
		}
		watcher.Disconnect()
		b.connect("device").Disconnect()
		b.awaitMetric(sessionSeries, 0)
	})
}

func TestAStartWithLessSessionMemoryKeepsEverySessionAndServesThem(t *testing.T) {
	t.Parallel()
	b := startBroker(t, smallSessionMemory, func(c *engine.Config) { c.Store.Sync = "interval" })
	b.leaveSubscribed("consumer", "t")
	kept := 1 + b.leaveWillsUntilRefused("large", 60<<10) + b.leaveWillsUntilRefused("medium", 10<<10) + b.leaveWillsUntilRefused("small", 10)
	held := b.metric(sessionSeries)
	if held < sessionLimit*0.93 || held > sessionLimit*15/16 {
		t.Errorf("small sessions are refused at %v bytes", held)
	}
	b.publishWords("t:before")
	b.config.Limits.MaxSessionMemory = sessionLimit / 4
	b.restart()
	b.awaitMetric(sessionSeries, held)
	b.publishWords("t:after")
	consumer := b.connect("consumer", delayedWill("consumer", 100)...)
	consumer.Receive("t", "before")
	consumer.Receive("t", "after")
	consumer.Subscribe("t", 1)
	if got := subscribeReason(consumer, "new"); got != codec.QuotaExceeded {
		t.Errorf("a further filter got %v, beside %d sessions", got, kept)
	}
}

func TestHoardersOfFiltersLeaveRoomForDevices(t *testing.T) {
	acrossRuns(t, func(t *testing.T, interrupt func(*testBroker)) {
		b := startBroker(t, smallSessionMemory)
		hoarder := b.connect("hoarder", mqtttest.Persistent)
		empty := b.metric(sessionSeries)
		filter := func(i int) string { return fmt.Sprint(i, "/", strings.Repeat("f", 4000), "/#") }
		kept := 0
		for ; subscribeReason(hoarder, filter(kept)) != codec.QuotaExceeded; kept++ {
			if kept*4000 > sessionLimit {
				t.Fatal("no filter was refused")
			}
		}
		held := b.metric(sessionSeries)
		if held < sessionLimit*0.7 || held > sessionLimit*3/4 {
			t.Errorf("%d filters are charged %v bytes", kept, held)
		}
		b.awaitLog("client=hoarder", "no room in limits.max_session_memory")
		interrupt(b)
		b.awaitMetric(sessionSeries, held)
		b.expectOrdinaryService()
		b.connect("device").Disconnect()

		hoarder = b.connect("hoarder", mqtttest.Persistent)
		hoarder.Subscribe(filter(0), 1) // replacing one needs no room
		for i := range kept {
			hoarder.Send(&codec.Unsubscribe{ID: hoarder.NextID(), Filters: codec.Filters(nil).Append([]byte(filter(i)))})
			hoarder.Expect(codec.UNSUBACK)
		}
		b.awaitMetric(sessionSeries, empty)
	})
}

func TestALaggingSessionCannotChangeSubscriptionsWithoutEnd(t *testing.T) {
	t.Parallel()
	b := startBroker(t, func(c *engine.Config) { c.Store.Sync = "interval" })
	c := b.connect("c", mqtttest.Persistent, mqtttest.Property(codec.ReceiveMaximum, 1))
	c.Subscribe("first", 1)
	b.publishWords("first:unacknowledged")
	first, before := c.ExpectMessage("first", "unacknowledged"), b.metric(sessionSeries)
	const batch = 256
	kept := 0
	for refused := false; !refused; {
		var filters codec.Filters
		var subscriptions codec.Subscriptions
		for i := range batch {
			filter := fmt.Append(nil, "t/", kept+i)
			filters, subscriptions = filters.Append(filter), subscriptions.Append(codec.Subscription{Filter: filter, QoS: 1})
		}
		c.Send(&codec.Subscribe{ID: 1, Subscriptions: subscriptions})
		if refused = c.Expect(codec.SUBACK).Reasons[0] == codec.QuotaExceeded; refused {
			break
		}
		var packets []mqtttest.Encoder
		for range batch {
			packets, kept = append(packets, mqtttest.Message{Topic: fmt.Sprint("t/", kept), Payload: "x", QoS: 1}.Packet(1)), kept+1
		}
		c.Send(append(packets, &codec.Unsubscribe{ID: 2, Filters: filters})...)
		for range batch {
			c.Expect(codec.PUBACK)
		}
		if c.Expect(codec.UNSUBACK); kept > 6000 {
			t.Fatal("no subscription was refused")
		}
	}
	if held := b.metric(sessionSeries) - before; kept < 4096 || held < 4096*500 {
		t.Errorf("%d ended subscriptions are charged %v bytes", kept, held)
	}
	c.Acknowledge(first)
	for i := range kept {
		c.Receive(fmt.Sprint("t/", i), "x")
	}
	b.awaitMetric(sessionSeries, before)
	c.Subscribe("again", 1)
}

func TestASessionThatKeepsUpMayChangeSubscriptionsWithoutEnd(t *testing.T) {
	t.Parallel()
	c := startBroker(t).connect("c", mqtttest.Persistent)
	var subscriptions codec.Subscriptions
	for i := range 10_000 {
		subscriptions = subscriptions.Append(codec.Subscription{Filter: []byte("t"), QoS: byte(i % 2)})
	}
	c.Send(&codec.Subscribe{ID: 1, Subscriptions: subscriptions})
	for i, reason := range c.Expect(codec.SUBACK).Reasons {
		if reason.Failed() {
			t.Fatalf("change %d got %v", i, reason)
		}
	}
}

func TestRetainedTopicsAreCharged(t *testing.T) {
	acrossRuns(t, func(t *testing.T, interrupt func(*testBroker)) {
		b := startBroker(t, smallSessionMemory)
		values := numberedStream{topic: strings.Repeat("t", 29_000), count: 30, size: 8, qos: 1, retain: true}
		kept := values.publishUntilRefused(b)
		b.awaitDrops("limits_max_session_memory", 1)
		interrupt(b)
		b.expectOrdinaryService()
		publisher := b.connect("publisher")
		if got := offer(publisher, values.message(kept)); got != codec.QuotaExceeded {
			t.Errorf("a further long topic got %v", got)
		}
		publisher.PublishMessage(retainedWord("short:1", 1))
		publisher.PublishMessage(values.message(0))
		publisher.PublishMessage(mqtttest.Message{Topic: values.message(0).Topic, QoS: 1, Retain: true})
		publisher.PublishMessage(values.message(kept))
		b.awaitMetric("weir_retained_messages", float64(kept+1))
	})
}

func TestAliasesAndOpenQoS2IDsAreCharged(t *testing.T) {
	t.Parallel()
	b := startBroker(t, func(c *engine.Config) { c.Limits.MaxSessionMemory = 64 << 10 }, withoutDisk)
	aliased := b.connect("aliased")
	alias := func(number uint32) {
		aliased.Send(&codec.Publish{Topic: []byte(strings.Repeat("t", 30_000)), Properties: codec.Properties(nil).AppendUint(codec.TopicAlias, number)})
	}
	alias(1)
	alias(1)
	aliased.Ping()
	alias(2)
	aliased.ExpectDisconnect(codec.QuotaExceeded)
	b.awaitMetric(sessionSeries, 0)

	// MQTT 3 has no Receive Maximum.
	old, open := b.connect("old", mqtttest.Version(codec.V311)), 0
	for ; open < 10_000; open++ {
		old.Send(mqtttest.Message{Topic: "t", QoS: 2}.Packet(uint16(open + 1)))
		if _, err := old.Read(); err != nil {
			break
		}
	}
	if open < 2000 || open > 4000 {
		t.Errorf("%d exchanges were open", open)
	}
	b.awaitMetric(closeSeries("limits_max_session_memory"), 2)
	b.awaitMetric(sessionSeries, 0)
}
