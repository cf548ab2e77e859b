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
	how := origin{event: true, owed: mark != nil && e.Reason != ""}
	s.self.ID, s.mark = e.ClientID, mark
	defer func() { s.self.ID, s.mark = "", nil }()
	if sess := s.ByID(e.ClientID); sess != nil {
		how.about = sess.Session
	}
	if s.InCluster {
		return s.spread(&s.self, m, how)
	}
	m.Follows, m.At = s.Log.Posted(), uint32(s.Env.Now/1000)
	if r.WantsOrigin {
		s.addTimedOrigin(&s.self, m)
	}
	return s.routeInFull(&s.self, m, how, r)
}

// KeepBehind keeps what the session publishes from now on behind the record with a ticket.
func (sess *Session) KeepBehind(ticket log.Ticket) { sess.fence = max(sess.fence, ticket) }
