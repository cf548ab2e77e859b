package shard

import (
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/shard/refusal"
	"github.com/weirmq/weir/engine/internal/shard/replies"
)

// Publish takes a client's message, which came under a packet id, or counts and logs its
// refusal. suspect says that it may have a disallowed character.
func (s *Shard) Publish(from *Session, m *message.Message, id uint16, suspect bool) (result Outcome) {
	qos, refused := m.QoS, s.Config.CheckTopic(m.Topic())
	switch {
	case refused != nil && !refusal.IsBridgeState(from.ID, m.Topic(), m.Payload(), m.Properties()):
		result.Rejection = refused
	case !from.Policy.CanWrite(m.Topic()):
		result.Rejection = refusal.DenialBy(from.Policy)
	case suspect:
		result = s.publishChecked(from, m, origin{id: id})
	default:
		result = s.publish(from, m, origin{id: id})
	}
	if result.Rejection != nil || qos == 2 {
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

// PublishOwn publishes in the broker's own name, which no ACL restricts. It runs in a task. With
// anyDepth, a topic may exceed limits.max_topic_levels.
func (s *Shard) PublishOwn(m *message.Message, anyDepth bool) (result Outcome) {
	switch refused := s.Config.CheckTopic(m.Topic()); {
	case replies.IsPrivate(m.Topic()):
		result = s.publishPrivately(&s.self, m, 0)
	case refused == nil, anyDepth && refused == refusal.TooManyLevels:
		result = s.publishChecked(&s.self, m, origin{})
	default:
		result.Rejection = refused
	}
	if result.Rejection != nil {
		s.Env.Dropped[result.Rejection.Reason]++
		s.Hub.LogRefusal("", m.Topic(), result.Rejection)
	}
	s.postOutboxes()
	return result
}

// LogRefusal logs a publish that has been refused. It does not count it.
func (h *Hub) LogRefusal(clientID string, topic []byte, r *refusal.Rejection) {
	h.Logger.RefusedPublish(clientID, topic, r.Reason, r.Detail, h.Room.LargestHolder(r.Reason))
}
