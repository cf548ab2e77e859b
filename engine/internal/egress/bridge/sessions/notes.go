package sessions

import (
	"math"
	"slices"

	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/session/drops"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/shard/tuning"
)

// RemoveNotes removes a bridge's notes with a number up to through.
func (h *Hub) RemoveNotes(bridge string, through uint64) (err error) {
	for more := true; more && err == nil; {
		more = false
		err = h.withBridge(bridge+tuning.StateSuffix, func(sess *shard.Session) {
			more = !sess.State.TakeThrough(through, takeStep)
			sess.Touch()
		})
	}
	return err
}

// NewestRetained returns the number of the last change to a retained value.
func (h *Hub) NewestRetained() uint64 {
	number, _ := h.NewestChange()
	return number
}

// HasRetained reports whether a filter matches any retained value.
func (h *Hub) HasRetained(filter string) bool {
	found := false
	h.Values.Scan(filter, "", math.MaxUint64, h.Now(), func(string, *message.Message, message.Value) bool {
		found = true
		return false
	})
	return found
}

// Owes reports whether a bridge's session has a retained value to send, or a message with
// a number up to through that the remote has not answered.
func (h *Hub) Owes(bridge string, through uint64) (owes bool) {
	err := h.withBridge(bridge, func(sess *shard.Session) { owes = sess.State.Owes(through) })
	return owes || err != nil
}

// Overflowed reports whether a bound on a bridge's queue has dropped a message since a time.
func (h *Hub) Overflowed(bridge string, since int64) (overflowed bool) {
	_ = h.withBridge(bridge, func(sess *shard.Session) { // fails only at a stop
		overflowed = slices.ContainsFunc(sess.State.Drops().Lines(), func(d drops.Line) bool { return d.At >= since && slices.Contains(overflows, d.Reason) })
	})
	return overflowed
}

var overflows = []drop.Reason{drop.SessionMaxQoS0Bytes, drop.SessionMaxMessages, drop.SessionMaxBytes, drop.SessionMaxTopics, drop.MaxQueueMemory}

// ResendValues has a bridge's session sent the retained values that match some filters,
// behind what it has queued, with a mark. It ends an earlier such run with that mark, and
// MarkAll ends any.
func (h *Hub) ResendValues(bridge string, filters []string, mark Mark) error {
	return h.withBridge(bridge, func(sess *shard.Session) {
		sess.State.CancelMarked(uint32(mark))
		if mark == MarkAll {
			sess.State.CancelMarked(uint32(MarkChanged), uint32(MarkMissing))
		}
		through, ticket := h.NewestChange()
		if sess.Online {
			sess.State.ReplayMarked(filters, uint32(mark), through)
			h.Of(sess).Await(ticket)
		}
		sess.Touch()
	})
}

// ResendDeletions queues for a bridge's session a deletion, with MarkChanged, of each of
// the topics that has no retained value.
func (h *Hub) ResendDeletions(bridge string, topics []string) error {
	return h.withBridge(bridge, func(sess *shard.Session) {
		h.Values.Order.Lock() // so that a later value follows the deletion
		defer h.Values.Order.Unlock()
		for _, topic := range topics {
			if m := message.New([]byte(topic), nil, nil); !h.Values.Has(m.Topic()) {
				m.QoS, m.Retain = 1, true
				sess.Home.SendTo(&sess.Sender, m, message.NewOptions(1, true, uint32(MarkChanged)), 0)
			}
		}
	})
}
