package shard

import (
	"cmp"
	"math"

	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/hangup"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/route"
	"github.com/weirmq/weir/engine/internal/shard/history"
)

// NoListener is the Listener of an Attachment that none has accepted.
const NoListener = math.MaxUint16

// An Attachment is what a shard needs of a CONNECT that has been admitted.
type Attachment struct {
	ClientID, User string
	// Rights is nil unless they came with the credentials.
	Rights *auth.Rights
	// Assigned says that the broker chose the client id, and Local that the client is
	// one of the broker's own.
	Assigned, Local bool
	CleanStart      bool
	// Expiry is the Session Expiry Interval that the client asks for.
	Expiry uint32
	Will   *record.Will
	// ReceiveMaximum is 0 for MQTT 3, which has none.
	ReceiveMaximum int
	// Listener is the index of the one that accepted the connection.
	Listener uint16
}

// Attached is what a CONNACK depends on.
type Attached struct {
	Session *Session
	Present bool
	// Released has the packet ids whose PUBREL must be resent.
	Released []uint16
	// Ticket must be synced before the client is sent anything.
	Ticket log.Ticket
}

// Attach brings online the session that a CONNECT resumes or starts. Any other
// connection with its client id must have been detached.
func (s *Shard) Attach(a *Attachment, policy *acl.Policy) Attached {
	sess, present := s.sessionFor(a)
	sess.SetListener(int(a.Listener))
	s.Enrol(sess, a.Rights)
	if s.setPolicy(sess, policy) && !present && (!s.InCluster || !policy.AsksProgram()) {
		sess.State.Restrict(policy) // nothing has been routed to it
	}
	if !present {
		s.beginQueueing(sess)
	} else {
		s.Hub.offline.Remove(&sess.needTimes().offline)
		s.rejoinRoutes(sess)
	}
	caps := sess.State.Caps()
	sess.Expiry = sess.CappedExpiry(a.Expiry)
	sess.Will = a.Will // in place of one that was delayed [MQTT-3.1.3-9]
	sess.Window = uint16(cmp.Or(min(a.ReceiveMaximum, caps.MaxInflight), caps.MaxInflightV3))
	sess.Online = true
	sess.Fence = s.Appended // behind the will of an earlier connection
	sess.Limit.Store(int32(sess.Window))
	s.Counts.Online++
	s.chargeOwn(sess)
	released := sess.State.Attach(int(sess.Window))
	if t := sess.times; t != nil {
		t.pubrelLoop.Connected(released)
	}
	var replays log.Ticket
	if present {
		replays = s.resume(sess)
	}
	sess.schedule()
	// "No session" is a promise too, if one has just ended.
	return Attached{sess, present, released, max(s.logSession(sess, true), s.lastEnd, replays)}
}

// sessionFor returns the offline session that a CONNECT resumes or starts.
func (s *Shard) sessionFor(a *Attachment) (sess *Session, present bool) {
	if old := s.ByID(a.ClientID); old != nil {
		old.catchUp() // what is due must not depend on who comes first
	}
	caps := s.Config.CapsFor(a.ClientID, a.User)
	sess = s.ByID(a.ClientID)
	if sess != nil {
		// A user does not inherit what another, or an anonymous client, has left under its id.
		planted := sess.User != a.User && s.Config.Auth != nil && (s.Config.Auth.OwnsSessions() || a.Local)
		if !a.CleanStart && !planted {
			sess.User = a.User
			sess.State.SetCaps(caps)
			return sess, true
		}
		s.End(sess, drop.SessionEnded) // [MQTT-3.1.2-4]
	}
	persistent := a.Expiry > 0
	sess = s.newSession(s.Log.NewSession(), caps, persistent && s.Log.OnDisk() || s.InCluster)
	// An id that is the user's name can be found again, though the client sent none.
	sess.User, sess.assigned, sess.Persistent = a.User, a.Assigned && a.ClientID != a.User, persistent
	s.name(sess, a.ClientID)
	return sess, false
}

// resume does what a session's subscriptions call for when it comes back. It returns
// the ticket that its retained values wait for.
func (s *Shard) resume(sess *Session) (ticket log.Ticket) {
	if s.book.Of(sess.Index).Closed > 0 {
		s.churn.Recount(sess.Index)
		s.scheduleReview()
	}
	if sess.groups == 0 && !s.Config.ReplayOnResume {
		return 0
	}
	for sub := range sess.State.Subscriptions() {
		if route.IsShared(sub.Filter) {
			s.recallGroup(sub.Filter)
		} else if s.Config.ReplayOnResume {
			ticket = max(ticket, s.routeTo(sess, sub, true, s.InCluster))
		}
	}
	return ticket
}

// Provide makes a persistent, offline session of the broker's own. Its id must be free.
func (s *Shard) Provide(clientID string) *Session {
	sess := s.newSession(s.Log.NewSession(), s.Config.CapsFor(clientID, auth.LocalUser), s.Log.OnDisk())
	sess.User, sess.Persistent, sess.Expiry = auth.LocalUser, true, math.MaxUint32
	s.name(sess, clientID)
	s.beginQueueing(sess)
	s.logSession(sess, false)
	s.wentOffline(sess)
	return sess
}

// CappedExpiry cuts a Session Expiry Interval to the ceilings that hold for the session.
func (sess *Session) CappedExpiry(seconds uint32) uint32 {
	caps := sess.State.Caps()
	switch {
	case sess.IsLocal():
		return seconds
	case sess.assigned:
		seconds = min(seconds, caps.MaxAssignedExpiry)
	}
	return min(seconds, caps.MaxExpiry)
}

// expiryCeiling returns the key of the setting that the session's expiry is at, or "".
func (sess *Session) expiryCeiling() string {
	switch caps := sess.State.Caps(); {
	case sess.Expiry == caps.MaxExpiry:
		return "session.max_expiry"
	case sess.Expiry == caps.MaxAssignedExpiry && sess.assigned:
		return "session.max_anonymous_expiry"
	}
	return ""
}

// setPolicy applies a policy to a session's subscriptions and to what it has
// queued or is on its way. It reports whether the policy differs from the last.
func (s *Shard) setPolicy(sess *Session, policy *acl.Policy) bool {
	if sess.Policy.Equal(policy) {
		return false
	}
	old := sess.Policy
	s.takeMissed(sess)
	sess.Policy = policy
	for sub := range sess.State.Subscriptions() {
		s.Hub.Router.Subscribe(&sess.Recipient, sub)
		s.logSources(sess, sub, sess.sources(sub.Filter, old))
		if sess.Online && route.IsShared(sub.Filter) {
			s.recallGroup(sub.Filter)
		}
	}
	if sess.isAway() {
		s.leaveRoutes(sess)
	}
	s.chargeFilters(sess)
	sess.State.RecheckACL(policy)
	return true
}

// Detach parts a session from its connection. It returns a ticket that covers
// what becomes of the session and its will.
func (s *Shard) Detach(sess *Session, cause hangup.Cause, detail string) log.Ticket {
	t := sess.needTimes()
	t.lastClose = history.NewClosing(s.Env.Now, cause, detail)
	sess.Online, t.offlineSince = false, s.Env.Now
	sess.Limit.Store(0)
	s.Counts.Online--
	s.noteDraining(sess)
	if sess == s.evicting {
		return 0
	}
	t.pubrelLoop.Disconnected(sess.State.AwaitsPubcomp)
	held := s.holdWill(sess, cause)
	if sess.Expiry == 0 && held {
		return s.logSession(sess, false)
	} else if sess.Expiry == 0 {
		return s.End(sess, sess.EndReason)
	}
	sess.State.Settle(false)
	sess.State.Detach()
	if sess.mayExpire && sess.State.Lags() { // sweepAt knows only of what has been in memory
		sess.expiresAt(s.sweptUntil)
	}
	if sess.Will != nil && sess.Will.Delay == 0 && !held {
		s.publishWill(sess)
	}
	ticket := s.logSession(sess, false)
	s.wentOffline(sess)
	return ticket
}
