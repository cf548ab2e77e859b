package shard

import (
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/shard/refusal"
)

// publishWill publishes a session's will and, in the same record, removes it.
func (s *Shard) publishWill(sess *Session) {
	will := sess.Will
	sess.Will = nil
	s.chargeOwn(sess)
	// A will that was recovered has not passed the checks of a CONNECT.
	refused := refusal.CheckCharacters(will.Topic, will.Properties)
	if !sess.Policy.CanWrite(will.Topic) { // the rules have changed since the CONNECT
		refused = refusal.DenialBy(sess.Policy)
	}
	if refused != nil {
		s.Env.Dropped[refused.Reason]++
		s.Hub.LogRefusal(sess.ID, will.Topic, refused)
		s.logSession(sess, false)
		return
	}
	m := message.New(will.Topic, will.Properties, will.Payload)
	m.QoS, m.Retain = will.QoS, will.Retain
	if will.HasExpiry {
		m.SetExpiry(will.Expiry, s.Env.Now)
	}
	s.Counts.Wills++
	// A will has nobody to refuse. Without room it still reaches those who are online.
	if r := s.publish(sess, m, origin{will: true}).Rejection; r != nil {
		s.Env.Dropped[r.Reason]++
		s.Hub.LogRefusal(sess.ID, will.Topic, &refusal.Rejection{Reason: r.Reason, Detail: "a will is sent at QoS 0: " + r.Detail})
		m.QoS = 0
		s.publish(sess, m, origin{will: true})
	}
}

// SettleWills publishes or discards, as the settings say for a shutdown, the wills of the
// sessions that are online. Delayed ones stay in the log. It returns the number published.
func (s *Shard) SettleWills() (published int) {
	for _, sess := range s.sessions {
		switch {
		case sess == nil || !sess.Online || sess.Will == nil:
		case !s.Config.WillsOnShutdown:
			s.DiscardWill(sess)
		case sess.Will.Delay == 0 || sess.Expiry == 0:
			s.publishWill(sess)
			published++
		}
	}
	s.postOutboxes()
	return published
}

// DiscardWill removes a session's will, from the log too.
func (s *Shard) DiscardWill(sess *Session) {
	sess.Will = nil
	s.chargeOwn(sess)
	s.logSession(sess, false)
}
