package shard

import (
	"cmp"

	"github.com/weirmq/weir/codec"
)

// DeleteValues deletes retained values in one turn, as a client's empty messages would, and waits
// until that is durable. It stops at a refusal, which is a *codec.Error.
func (h *Hub) DeleteValues(topics []string) (deleted int, err error) {
	s := h.Shards[0]
	var refused error
	err = h.Call(s, func() {
		defer s.PostOutboxes()
		for _, topic := range topics {
			if r := s.DeleteOwn(topic); r != nil {
				refused = &codec.Error{Reason: r.Code, Cause: r.Detail}
				return
			}
			deleted++
		}
	})
	return deleted, cmp.Or(err, h.Quiesce(), refused)
}
