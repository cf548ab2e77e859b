package shard

import (
	"cmp"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/base/message"
)

// DeleteValues deletes retained values in one turn, as a client's empty messages would, and waits
// until that is durable. It stops at a refusal, which is a *codec.Error.
func (h *Hub) DeleteValues(topics []string) (deleted int, err error) {
	s := h.Shards[0]
	var refused error
	err = h.Call(s, func() {
		defer s.postOutboxes()
		for _, topic := range topics {
			m := message.New([]byte(topic), nil, nil)
			m.QoS, m.Retain = 1, true
			if r := s.publishChecked(&s.self, m, origin{}).Rejection; r != nil {
				s.Env.Dropped[r.Reason]++
				h.LogRefusal("", m.Topic(), r)
				refused = &codec.Error{Reason: r.Code, Cause: r.Detail}
				return
			}
			deleted++
		}
	})
	return deleted, cmp.Or(err, h.Quiesce(), refused)
}
