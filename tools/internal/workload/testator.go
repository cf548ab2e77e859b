package workload

import (
	"context"
	"fmt"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/tools/internal/history"
	"github.com/weirmq/weir/tools/internal/wire"
)

// A testator leaves a will of its own with each CONNECT, and never says DISCONNECT.
type testator struct{ *client }

func (w *Workload) newTestator(home int) testator {
	return testator{w.newClient(&w.extras, fmt.Sprint("testator-", home+1), codec.V5, home)}
}

func (t testator) run() {
	defer t.hangUp()
	for t.ctx.Err() == nil {
		will := history.Message{Stream: history.WillStream}
		t.with(func(h *history.History) {
			will.Index = len(h.Wills)
			h.Wills = append(h.Wills, history.Publish{Exchange: history.Exchange{Sent: t.Now()}, QoS: 2})
		})
		connect := wire.Persistent(t.version, t.id)
		if t.home != anyNode { // no takeover sends this one's will
			connect = wire.Clean(t.version, fmt.Sprint(t.id, "-", will.Index))
		}
		connect.HasWill, connect.Will = true, codec.Will{Topic: topic(will), Payload: payload(will), QoS: 2}
		if !t.connect(connect) {
			continue
		}
		t.with(func(h *history.History) { h.Wills[will.Index].Answered, h.Wills[will.Index].Node = t.Now(), t.node })
		if t.home == anyNode {
			t.rest(longestStay)
		} else {
			t.hold(will.Index)
		}
	}
}

// hold keeps the connection for as long as the node does.
func (t testator) hold(will int) {
	defer context.AfterFunc(t.ctx, t.conn.Close)()
	t.with(func(*history.History) { t.wills[t.home] = will })
	defer t.with(func(*history.History) { delete(t.wills, t.home) })
	for {
		start := time.Now()
		if packet, ok := t.read(); ok {
			t.unexpected(packet)
		} else if time.Since(start) < longWait {
			return
		}
	}
}
