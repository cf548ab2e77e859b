package shard

import (
	"github.com/weirmq/weir/engine/internal/base/hangup"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/shard/refusal"
)

// holdWill has the will of a session that has lost its connection wait for those that may be lost with it, if it is
// due and has a crowd to go to: see package departures. A session that ends with its connection ends after that.
func (s *Shard) holdWill(sess *Session, cause hangup.Cause) bool {
	if sess.Will == nil || sess.Will.Delay > 0 && sess.Expiry > 0 || cause != hangup.Lost && cause != hangup.KeepAlive ||
		!s.Routes.IsCrowded(sess.Will.Topic) {
		return false
	}
	s.departures.Lose(sess, s.Env.Now)
	s.scheduleDepartures()
	if sess.Expiry == 0 {
		for sub := range sess.State.Subscriptions() {
			s.Unsubscribe(sess, sub.Filter)
		}
	}
	return true
}

func (s *Shard) scheduleDepartures() {
	if !s.departureTimer.Pending() {
		s.departureTimer.Owner = departureOwner{s}
		s.Timers.Set(&s.departureTimer, s.Env.Now+1)
	}
}

type departureOwner struct{ *Shard }

func (s departureOwner) Timeout() {
	if s.departures.Release(s.Env.Now, s.Synced, s.depart) {
		s.scheduleDepartures()
	}
}

// depart implements departures.Depart.
func (s *Shard) depart(sess *Session) (hadWill bool, ticket log.Ticket) {
	hadWill = sess.Will != nil
	sess.catchUp()
	return hadWill, s.Appended
}

// SettleDepartures publishes the wills, and ends the sessions, that wait for their turn.
func (s *Shard) SettleDepartures() { s.departures.Drain(s.depart) }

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
	if r := s.SendWill(&sess.Sender, m).Rejection; r != nil {
		s.Env.Dropped[r.Reason]++
		s.Hub.LogRefusal(sess.ID, will.Topic, &refusal.Rejection{Reason: r.Reason, Detail: "a will is sent at QoS 0: " + r.Detail})
		m.QoS = 0
		s.SendWill(&sess.Sender, m)
	}
}

// SettleWills publishes or discards, as the settings say for a shutdown, the wills of the
// sessions that are online. Delayed ones stay in the log. It returns the number published.
func (s *Shard) SettleWills() (published int) {
	before := s.Counts.Wills
	s.SettleDepartures()
	published = int(s.Counts.Wills - before)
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
	s.PostOutboxes()
	return published
}

// DiscardWill removes a session's will, from the log too.
func (s *Shard) DiscardWill(sess *Session) {
	sess.Will = nil
	s.chargeOwn(sess)
	s.logSession(sess, false)
}
