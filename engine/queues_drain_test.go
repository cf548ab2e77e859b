package engine_test

import (
	"fmt"
	"testing"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine"
	"github.com/weirmq/weir/engine/internal/testkit/mqtttest"
)

func TestOnlyACrowdThatDrainsShortensTheWindowOfABacklog(t *testing.T) {
	t.Parallel()
	const share, crowd, backlog, window = 1 << 18, 15, 2500, 20_000
	b := startBroker(t, func(c *engine.Config) { c.Shards, c.Session.MaxInflight = 1, window }).oneNode()
	resume := func(id string, window uint32) *mqtttest.Client {
		return b.connect(id, mqtttest.Persistent, mqtttest.Property(codec.ReceiveMaximum, window))
	}
	awaitInflight := func(id string, want int) {
		t.Helper()
		if !eventually(func() bool { return b.apiSession(id).Inflight == want }) {
			t.Fatalf("%s has %d in flight, want %d", id, b.apiSession(id).Inflight, want)
		}
	}
	b.subscriber("deep", "+", 1, mqtttest.Persistent).Disconnect()
	for i := range crowd {
		b.subscriber(fmt.Sprint(i), "all", 1, mqtttest.Persistent).Disconnect()
	}
	rotating("all", 1).publishTo(b, 0, backlog)
	rotating("own", 1).publishTo(b, 0, window+backlog)

	var others []*mqtttest.Client
	for i := range crowd {
		others = append(others, resume(fmt.Sprint(i), 1))
		others[i].Expect(codec.PUBLISH)
	}
	deep := resume("deep", window)
	for range share / (crowd + 1) {
		deep.Expect(codec.PUBLISH)
	}
	deep.Ping()
	awaitInflight("deep", share/(crowd+1))

	for _, c := range others {
		c.Disconnect()
	}
	deep.Send(&codec.Ack{Type: codec.PUBACK, ID: 1})
	for range window + 1 - share/(crowd+1) {
		deep.Expect(codec.PUBLISH)
	}
	awaitInflight("deep", window)
}
