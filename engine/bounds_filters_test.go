package engine_test

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/testkit/mqtttest"
)

func TestASessionIsFilledInBulkAndAHugeSubscribeIsRefused(t *testing.T) {
	t.Parallel()
	const packets, each = 10, 1000
	b := startBroker(t)
	var lists []mqtttest.Encoder
	var list codec.Subscriptions
	for i := range packets * each {
		if i%each == 0 {
			list = nil
		}
		list = list.Append(codec.Subscription{Filter: fmt.Append(nil, "f/", i), QoS: 1})
		if i%each == each-1 {
			lists = append(lists, &codec.Subscribe{ID: uint16(1 + i/each), Subscriptions: list})
		}
	}
	c := b.connect("gateway", mqtttest.Persistent)
	c.Send(lists...)
	for i := range uint16(packets) {
		if p := c.ExpectAck(codec.SUBACK, i+1); !slices.Equal(p.Reasons, slices.Repeat([]codec.Reason{1}, each)) {
			t.Fatalf("SUBACK %d does not grant all of its filters", i+1)
		}
	}

	c.Send(&codec.Subscribe{ID: 99, Subscriptions: bytes.Repeat(list, 12<<20/len(list))})
	c.ExpectDisconnect(codec.QuotaExceeded)
	b.awaitLog("subscribe_refused", "one SUBSCRIBE may have 20000 filters and 5120000 bytes")

	c = b.connect("gateway", mqtttest.Persistent)
	b.connect("publisher").Publish("f/9999", "still subscribed", 1)
	c.Receive("f/9999", "still subscribed")
}
