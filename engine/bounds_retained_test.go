package engine_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine"
	"github.com/weirmq/weir/engine/internal/testkit/mqtttest"
)

func retainedWord(word string, qos byte) mqtttest.Message {
	topic, payload, _ := strings.Cut(word, ":")
	return mqtttest.Message{Topic: topic, Payload: payload, QoS: qos, Retain: true}
}

func (b *testBroker) retainWords(words string) {
	b.tb.Helper()
	c := b.connect("retainer")
	for word := range strings.FieldsSeq(words) {
		c.PublishMessage(retainedWord(word, 1))
	}
	c.Disconnect()
}

func (b *testBroker) expectRetainedWords(want string) {
	b.tb.Helper()
	c := b.connect("reader")
	defer c.Disconnect()
	c.Subscribe("#", 1)
	got := strings.Fields(b.wordsUpToMarker(c))
	if slices.Sort(got); strings.Join(got, " ") != want {
		b.tb.Errorf("the retained values are %q, want %q", got, want)
	}
}

func TestRetainedCapsRefuseWhatWouldPassThem(t *testing.T) {
	t.Parallel()
	for reason, set := range map[string]func(*engine.Config){
		"retained_max_messages": func(c *engine.Config) { c.Retained.MaxMessages = 2 },
		"retained_max_bytes":    func(c *engine.Config) { c.Retained.MaxBytes = 5 },
	} {
		t.Run(reason, func(t *testing.T) {
			acrossRuns(t, func(t *testing.T, interrupt func(*testBroker)) {
				b := startBroker(t, set)
				b.retainWords("a:1 b:1")
				interrupt(b)
				watcher := b.connect("watcher")
				watcher.Subscribe("c", 1)

				v5 := b.connect("v5")
				v5.Send(retainedWord("c:1", 1).Packet(1), retainedWord("c:2", 2).Packet(2))
				v5.ExpectReason(codec.PUBACK, codec.QuotaExceeded)
				v5.ExpectReason(codec.PUBREC, codec.QuotaExceeded)
				v3 := b.connect("v3", mqtttest.Version(codec.V311))
				v3.Send(retainedWord("c:3", 1).Packet(1))
				v3.ExpectClosed()
				v5.PublishMessage(retainedWord("c:4", 0))
				watcher.Receive("c", "4")
				b.awaitDrops(reason, 4)
				b.awaitMetric(closeSeries("publish_refused"), 1)

				b.retainWords("a:22 b: d:1")
				interrupt(b)
				b.awaitMetric("weir_retained_messages", 2)
				b.awaitMetric("weir_retained_bytes", 5)
				b.expectRetainedWords("a:22 d:1")
			})
		})
	}
}

func TestRetainedTopicsDeliversTheRestWithoutStoringThem(t *testing.T) {
	acrossRuns(t, func(t *testing.T, interrupt func(*testBroker)) {
		b := startBroker(t, func(c *engine.Config) { c.Retained.Topics = []string{"state/#"} })
		b.leaveSubscribed("away", "#")
		b.retainWords("state/a:1 event:2")
		b.awaitDrops("retained_topics", 1)
		interrupt(b)
		if got, want := b.backlogOf("away"), "state/a:1 event:2"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		b.expectRetainedWords("state/a:1")
	})
}

func TestReplayOnResumeIsOptIn(t *testing.T) {
	acrossRuns(t, func(t *testing.T, interrupt func(*testBroker)) {
		for replay, want := range map[bool]string{false: "event:1", true: "event:1 state:on"} {
			b := startBroker(t, func(c *engine.Config) { c.Retained.ReplayOnResume = replay })
			b.retainWords("state:on")
			c := b.connect("c", mqtttest.Persistent)
			c.Subscribe("#", 1)
			c.Receive("state", "on")
			c.Disconnect()
			b.publishWords("event:1")
			interrupt(b)
			if got := b.backlogOf("c"); got != want {
				t.Errorf("with replay_on_resume %v, got %q, want %q", replay, got, want)
			}
		}
	})
}

func TestALargeRetainedSetIsReadBackFromDisk(t *testing.T) {
	t.Parallel()
	// 16 MiB of bodies stay in memory while the broker runs, and none after a start.
	values := numberedStream{topic: "r", count: 2500, size: 8 << 10, qos: 1, retain: true}
	b := startBroker(t, func(c *engine.Config) {
		c.Session.MaxMessages, c.Session.MaxBytes, c.Limits.MaxQueueMemory = 10, 100<<10, 64<<20
	})
	values.publish(b.connect("publisher"))
	for qos := range byte(2) {
		c := b.connect("reader")
		c.Subscribe("r/#", qos)
		values.receive(c, 0, values.count)
		c.Ping()
		if qos == 0 {
			b.crash()
		}
	}
}
