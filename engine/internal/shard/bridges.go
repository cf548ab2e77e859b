package shard

import (
	"github.com/weirmq/weir/engine/internal/drop"
	"github.com/weirmq/weir/engine/internal/view"
)

// Summary describes a session briefly.
func (h *Hub) Summary(clientID string) (summary view.Summary, err error) {
	err = h.with(clientID, func(c *client) error {
		summary = c.summary()
		return nil
	})
	return summary, err
}

// Received returns the ids of a client's QoS 2 messages that await its PUBREL.
func (h *Hub) Received(clientID string) (ids []uint16, err error) {
	err = h.with(clientID, func(c *client) error {
		ids = c.session.ReceivedIDs()
		return nil
	})
	return ids, err
}

// CountDrops counts messages that were dropped outside the shards.
func (h *Hub) CountDrops(reason drop.Reason, messages uint64) {
	s := h.shards[0]
	_ = h.call(s, func() { s.env.Dropped[reason] += messages }) // fails only once there is nobody to tell
}
