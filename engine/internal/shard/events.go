package shard

import (
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/route"
	"github.com/weirmq/weir/engine/internal/shard/presence"
)

// PublishEvent publishes in the broker's name, under the client's id for the sake of sticky groups.
// The fence that all events share keeps them in order.
func (s *Shard) PublishEvent(e *presence.Event, m *message.Message, r *route.Route, mark record.Objects) Outcome {
	if r.WantsOrigin && len(m.PackedOrigin()) == 0 {
		s.addTimedOrigin(&s.self, m)
	}
	m.Follows, m.At = s.Log.Posted(), uint32(s.Env.Now/1000)
	if r.WantsOrigin {
		s.addTimedOrigin(&s.self, m)
	}
	s.self.ID, s.mark = e.ClientID, mark
	result := s.routeInFull(&s.self, m, origin{event: true, owed: mark != nil && e.Reason != ""}, r)
	s.self.ID, s.mark = "", nil
	return result
}

// KeepBehind keeps what the session publishes from now on behind the record with a ticket.
func (sess *Session) KeepBehind(ticket log.Ticket) { sess.fence = max(sess.fence, ticket) }
