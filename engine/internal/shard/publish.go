package shard

import (
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/route"
	"github.com/weirmq/weir/engine/internal/shard/dispatch"
	"github.com/weirmq/weir/engine/internal/shard/presence"
	"github.com/weirmq/weir/engine/internal/shard/refusal"
	"github.com/weirmq/weir/engine/internal/shard/replies"
)

// Publish takes a client's message, which came under a packet id, or counts and logs its
// refusal. suspect says that it may have a disallowed character.
func (s *Shard) Publish(from *Session, m *message.Message, id uint16, suspect bool) (result dispatch.Outcome) {
	qos, refused := m.QoS, s.Config.CheckTopic(m.Topic())
	switch {
	case refused != nil && !refusal.IsBridgeState(from.ID, m.Topic(), m.Payload(), m.Properties()):
		result.Rejection = refused
	case !from.Policy.CanWrite(m.Topic()):
		result.Rejection = refusal.DenialBy(from.Policy)
	default:
		result = s.Send(&from.Sender, m, id, suspect)
	}
	if result.Rejection != nil || qos == 2 {
		s.conclude(from, m, id, result.Rejection)
	}
	return result
}

// Reply is Publish for a topic that is replies.IsPrivate, to which no access rule applies.
func (s *Shard) Reply(from *Session, m *message.Message, id uint16) dispatch.Outcome {
	result := s.SendPrivately(&from.Sender, m, id)
	if result.Rejection != nil || m.QoS == 2 {
		s.conclude(from, m, id, result.Rejection)
	}
	return result
}

// conclude counts and logs the refusal of a client's message. If there is none, the message was at
// QoS 2, and its exchange is opened.
func (s *Shard) conclude(from *Session, m *message.Message, id uint16, r *refusal.Rejection) {
	if r == nil {
		from.State.Receive(id)
		return
	}
	s.Env.Dropped[r.Reason]++
	s.Hub.History.RefusedPublish(s.Env.Now, from.ID, m.Topic(), r.Reason, r.Detail)
	s.traceDrop(from.ID, m.Topic(), r.Reason)
	s.Hub.LogRefusal(from.ID, m.Topic(), r)
}

// Release closes the exchange of an incoming QoS 2 message, and reports whether it was
// open. The PUBCOMP waits for the ticket.
func (s *Shard) Release(sess *Session, id uint16) (ticket log.Ticket, open bool) {
	open = sess.State.Pubrel(id)
	if open && sess.State.Durable() {
		ticket = s.Append(&record.Release{Session: sess.Session, ID: id})
	}
	return ticket, open
}

// PublishEvent is SendEvent about the session that the event's client now has.
func (s *Shard) PublishEvent(e *presence.Event, m *message.Message, r *route.Route, mark record.Objects) dispatch.Outcome {
	var about uint64
	if sess := s.ByID(e.ClientID); sess != nil {
		about = sess.Session
	}
	return s.SendEvent(e, about, m, r, mark)
}

// StopWaiting ends the wait of Ask on all nodes, unless it has ended. It does not wait.
func (h *Hub) StopWaiting(w *replies.Wait) {
	if request, s := h.Replies.Remove(w), h.Shards[0]; request != "" {
		s.Post(func() { s.Withdraw(request) })
	}
}
