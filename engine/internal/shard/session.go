package shard

import (
	"math"

	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/wheel"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/session"
	"github.com/weirmq/weir/engine/internal/session/quota"
	"github.com/weirmq/weir/engine/internal/shard/absent"
	"github.com/weirmq/weir/engine/internal/shard/dispatch"
	"github.com/weirmq/weir/engine/internal/shard/history"
	"github.com/weirmq/weir/engine/internal/shard/ledger"
	"github.com/weirmq/weir/engine/internal/shard/tuning"
)

const (
	// minSweep is the least time, in milliseconds, between two sweeps of a queue
	// for expired messages. With many references on the shard it is longer, by a
	// millisecond for each sweepRefs, so that sweeping stays a small part of a
	// loop's time. An expired message is never delivered, swept or not.
	minSweep  = 250
	sweepRefs = 2000
)

// A Session is a session's protocol state and its place in the broker: its name, its will
// and its deadlines. The Session field of its Recipient is its number. It fills a size class
// of the allocator exactly, so a field that few sessions need belongs behind a pointer.
type Session struct {
	Home  *Shard
	Will  *record.Will
	times *times

	// What a delivery needs of these lies in one cache line, with the start of State.
	dispatch.Sender
	// Each of these says that the session is on one of the shard's work lists.
	ready, journaled, handing, awaitsBodies, awaitsPage, dropping bool
	// dormant says that Apply does not send the session its messages: see queueing.go.
	dormant bool
	// assigned says that the broker chose the client id.
	assigned bool

	State session.Session

	// Expiry is the Session Expiry Interval in seconds.
	Expiry uint32
	// groups counts the shared subscriptions, and arrived the messages from them.
	groups, arrived int32
	Window          uint16
	// mayExpire says that the queue has had a message with an expiry.
	mayExpire bool
	// EndReason is what messages are dropped for if the session ends with its
	// connection.
	EndReason drop.Reason
}

// times has a session's deadlines, and what its earlier connections have left. It is nil until the
// session has been offline, or has had a message that expires.
type times struct {
	timer        wheel.Timer[Timed]
	offlineSince int64
	// sweepAt is when to look for expired messages, or 0.
	sweepAt int64
	reread  reread
	offline *absent.Entry[*Session]
	// lastClose is how the last connection of this run of the broker ended.
	lastClose  history.Closing
	pubrelLoop history.PubrelLoop
	// draining says that Shard.draining counts the session.
	draining bool
}

func (sess *Session) needTimes() *times {
	if sess.times == nil {
		sess.times = &times{timer: wheel.Timer[Timed]{Owner: sess}, offlineSince: sess.Home.Env.Now}
	}
	return sess.times
}

// isAway reports whether the session is a client's that waits for it to come back.
func (sess *Session) isAway() bool { return sess.times != nil && sess.times.offline != nil }

// OfflineSince returns 0 while there is a connection.
func (sess *Session) OfflineSince() int64 {
	if sess.Online {
		return 0
	}
	return sess.needTimes().offlineSince
}

// newSession adds an offline session with no name.
func (s *Shard) newSession(number uint64, caps *quota.Caps, durable bool) *Session {
	sess := &Session{Home: s, EndReason: drop.SessionEnded}
	sess.Session, sess.Shard, sess.Durable = number, uint16(s.Index), durable
	sess.State.Name = &sess.ID
	sess.State.Init(&s.Env, caps, durable)
	sess.Index = s.nextIndex()
	if n := len(s.freeIndexes); n > 0 {
		s.sessions[sess.Index], s.freeIndexes = sess, s.freeIndexes[:n-1]
	} else {
		s.sessions = append(s.sessions, sess)
	}
	return sess
}

func (s *Shard) nextIndex() uint32 {
	if n := len(s.freeIndexes); n > 0 {
		return s.freeIndexes[n-1]
	}
	return uint32(len(s.sessions))
}

// name gives a new session its client id.
func (s *Shard) name(sess *Session, clientID string) {
	sess.ID = clientID
	s.names.Add(clientID, sess.Index)
	sess.WantsOrigin = dispatch.WantsOrigin(clientID, sess.User)
	s.Hub.ListBridge(&sess.Sender, true)
	if _, suffix := tuning.SplitBridgeID(clientID, sess.User); suffix != "" {
		sess.State.KeepInMemory()
	}
}

// ByID returns the session that has a client id, or nil.
func (s *Shard) ByID(clientID string) *Session {
	if index, ok := s.names.Find(clientID); ok && s.sessions[index].ID == clientID {
		return s.sessions[index]
	}
	return nil
}

// Named yields the sessions that have a client id, in no order.
func (s *Shard) Named(yield func(*Session) bool) {
	for index := range s.names.All {
		if !yield(s.sessions[index]) {
			return
		}
	}
}

// find returns the session with this number, if it is still at this index.
func (s *Shard) find(index uint32, number uint64) *Session {
	if int(index) < len(s.sessions) && s.sessions[index] != nil && s.sessions[index].Session == number {
		return s.sessions[index]
	}
	return nil
}

// wake has the session's connection, if it has one, written to in this turn or the next.
func (sess *Session) wake() {
	if sess.Online && !sess.ready {
		sess.ready = true
		sess.Home.ready = append(sess.Home.ready, sess)
	}
}

// Changed follows any change to a session's queue or window.
func (s *Shard) Changed(sess *Session) {
	s.noteProgress(sess)
	if !sess.Online {
		s.fitDormancy(sess)
	} else if !sess.Durable {
		s.fitSpilling(sess)
	}
	if sess.State.Lags() && sess.State.WantsPage() {
		s.requestPage(sess)
	}
	if s.holdings != nil {
		s.noteHolding(sess)
	}
	if sess.groups > 0 {
		sess.Settled.Store(sess.arrived - int32(sess.State.Backlog()))
	}
	if sess.Online {
		return
	}
	empty := sess.State.Backlog() == 0
	if t := sess.times; t != nil && t.offline != nil {
		s.Hub.offline.SetEmpty(t.offline, empty && sess.State.Received() == 0)
	} else if empty && s.remnants[sess.Session] == sess && !s.IsAdopting(sess) {
		s.forget(sess)
	}
}

func (s *Shard) wentOffline(sess *Session) {
	if t := sess.needTimes(); !sess.IsLocal() { // which strangers must not be able to crowd out
		t.offline = s.Hub.offline.Add(sess)
		s.leaveRoutes(sess)
	}
	s.chargeOwn(sess)
	s.startHandOver(sess)
	s.Changed(sess)
	sess.schedule()
}

// End ends a session that has no connection, and publishes its will
// [MQTT-3.1.2-8]. It returns the ticket of that, if the log knew the session.
func (s *Shard) End(sess *Session, reason drop.Reason) (ticket log.Ticket) {
	if sess.dormant { // so that what arrives before the end is applied is counted too
		s.seat(sess, true)
	}
	s.unname(sess)
	if !sess.assigned { // nobody will ask about such an id
		s.Hub.History.Ended(sess.ID, history.End{At: s.Env.Now, Reason: reason, Messages: sess.State.Backlog(), Persistent: sess.Expiry > 0, Closed: sess.needTimes().lastClose})
	}
	if sess.Will != nil && s.InCluster {
		s.Retire(sess, true)
	} else if sess.Will != nil {
		s.publishWill(sess)
	}
	if sess.Stored {
		s.LogProgress(sess)
		ticket = s.Append(&record.End{Session: sess.Session})
		s.lastEnd = ticket
		sess.KeepBehind(ticket)
	}
	releasing := s.Table.HasAbandoned()
	sess.State.End(reason)
	if !releasing {
		s.releaseLater()
	}
	delete(s.adopting, sess)
	s.Roster.Set(sess.Index, "", nil)
	s.book.Set(sess.Index, ledger.Account{})
	s.churn.Forget(sess.Index)
	s.remnants[sess.Session] = sess
	s.startHandOver(sess)
	s.Changed(sess)
	return ticket
}

// releaseLater frees the long queues of ended sessions, a part in each turn.
func (s *Shard) releaseLater() {
	if s.Table.HasAbandoned() {
		s.Post(func() {
			s.Table.ReleaseAbandoned()
			s.releaseLater()
		})
	}
}

// unname takes a session out of all that leads to it by its client id or its filters.
func (s *Shard) unname(sess *Session) {
	s.takeMissed(sess)
	s.departures.Remove(sess)
	s.Hub.offline.Remove(&sess.needTimes().offline)
	s.Timers.Stop(&sess.times.timer)
	s.names.Remove(sess.ID, sess.Index)
	s.Hub.ListBridge(&sess.Sender, false)
	for _, sub := range sess.State.CopySubscriptions() {
		s.Hub.Router.Unsubscribe(&sess.Recipient, sub.Filter)
	}
	s.Counts.SharedSubscriptions -= int64(sess.groups)
	sess.groups = 0
}

// forget removes an ended session that holds nothing.
func (s *Shard) forget(sess *Session) {
	s.LogProgress(sess)
	if sess.times != nil {
		s.Timers.Stop(&sess.times.timer)
	}
	delete(s.remnants, sess.Session)
	s.handOvers.lines.Leave(sess)
	s.sessions[sess.Index] = nil
	s.freeIndexes = append(s.freeIndexes, sess.Index)
}

// Deadline returns the first millisecond that is surely more than a delay after
// the session went offline.
func (sess *Session) Deadline(seconds uint32) int64 {
	switch {
	case sess.Online || sess.State.Ended() || seconds == math.MaxUint32:
		return Never
	case seconds == 0:
		return sess.OfflineSince()
	}
	return sess.OfflineSince() + int64(seconds)*1000 + 1
}

// schedule arms the session's one timer for the first of its deadlines.
func (sess *Session) schedule() {
	next := sess.Deadline(sess.Expiry)
	if sess.Will != nil {
		next = min(next, sess.Deadline(sess.Will.Delay))
	}
	t := sess.times // which any deadline has made
	if t == nil {
		return
	}
	if t.sweepAt != 0 {
		next = min(next, t.sweepAt)
	}
	if next == Never {
		sess.Home.Timers.Stop(&t.timer)
	} else {
		sess.Home.Timers.Set(&t.timer, next)
	}
}

// expiresAt notes that a message in the queue will expire.
func (sess *Session) expiresAt(expires int64) {
	t := sess.needTimes()
	sess.mayExpire = true
	if at := max(expires+1, sess.Home.Env.Now+minSweep); t.sweepAt == 0 || at < t.sweepAt {
		t.sweepAt = at
		sess.schedule()
	}
}

// MayHideExpired reports whether the session's counts may include expired messages that are too deep
// in its queue to have been seen.
func (sess *Session) MayHideExpired() bool {
	return sess.mayExpire && !sess.Online && sess.State.Lags()
}

// ExpireWhole has all of those dropped soon.
func (sess *Session) ExpireWhole() {
	sess.State.ExpireWhole()
	sess.expiresAt(sess.Home.Env.Now)
}

// Timeout implements Timed, for the session's expiry, its will's delay and its messages' expiry.
func (sess *Session) Timeout() {
	s, now := sess.Home, sess.Home.Env.Now
	departs := now >= sess.Deadline(sess.Expiry) || sess.Will != nil && now >= sess.Deadline(sess.Will.Delay)
	if departs && !s.departures.Admit(sess, sess.Will != nil, now) {
		s.scheduleDepartures()
		return
	}
	sess.catchUp()
}

// catchUp does all that is due to the session, without waiting for its turn.
func (sess *Session) catchUp() {
	s, now := sess.Home, sess.Home.Env.Now
	s.departures.Remove(sess)
	if s.IsAdopting(sess) { // whose end sets the timer again
		return
	}
	if now >= sess.Deadline(sess.Expiry) && sess.Expiry == 0 && !sess.isAway() { // its will has been held
		s.End(sess, sess.EndReason)
		return
	}
	if now >= sess.Deadline(sess.Expiry) {
		sess.Refresh()
		s.Counts.Expired++
		if setting := sess.expiryCeiling(); setting != "" && sess.State.Backlog() > 0 {
			s.Hub.Logger.Evicted(sess.ID, setting)
		}
		s.End(sess, drop.SessionExpired)
		return
	}
	if sess.Will != nil && now >= sess.Deadline(sess.Will.Delay) {
		s.publishWill(sess)
	}
	t := sess.needTimes()
	if t.sweepAt != 0 && !sess.Online && sess.State.Lags() && sess.State.Caps().BindSize() {
		t.sweepAt = max(t.sweepAt, s.sweptUntil) // its pass reads the whole queue
	}
	if t.sweepAt != 0 && now >= t.sweepAt {
		sess.Refresh()
		t.sweepAt = sess.State.Expire()
		if t.sweepAt != 0 {
			t.sweepAt = max(t.sweepAt+1, now+minSweep+s.Table.Refs()/sweepRefs)
		}
		sess.reconsider()
	}
	sess.schedule()
	s.Changed(sess)
}

// Touch follows a change to a session's queue or window that its client did not make.
func (sess *Session) Touch() {
	sess.Home.Changed(sess)
	sess.reconsider()
}

// reconsider follows the loss of a message that others may have waited behind.
func (sess *Session) reconsider() {
	if sess.wake(); !sess.Online {
		sess.Home.continueHandOver(sess)
	}
}

// Rules returns those that hold for the session. They may be nil.
func (sess *Session) Rules() *auth.Rules { return sess.RulesIn(sess.Home.Config) }
