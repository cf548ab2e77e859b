package shard

// How a session's QoS 1 and 2 messages reach it, and when that changes.
//
// A durable session is fed by the log's streams. While it is awake, Apply sends it each message. Once it
// is offline and holds something it becomes dormant: it is sent nothing, and a publish costs nothing for
// it. Refresh then asks the state how much has arrived. It stays awake while it is empty, so that the
// shard knows at once when it no longer is, and always if a cap must see each message.
//
// A session that does not persist has its messages in memory, until its client falls behind. It is
// then listed in the record of each further message, as a durable one could be, until it has caught up.

import (
	"slices"

	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/state"
	"github.com/weirmq/weir/engine/internal/route"
	"github.com/weirmq/weir/engine/internal/session/drops"
)

// fitHeads sets how much of their queues sessions keep in memory, from now on.
func (s *Shard) fitHeads() {
	s.Env.Head, s.spillCost = s.Hub.Queues.Head(s.Counts.Online), s.Hub.Queues.SpillCost(s.Table.Memory())
	s.Env.Drain = s.Hub.Queues.Drain(s.draining)
	if c := s.Config; c.Head != 0 {
		s.Env.Head, s.spillCost = c.Head, c.SpillCost
	}
}

// beginQueueing says how a durable session is fed, before it has a subscription in the router. A
// program's hook cannot be asked by Apply, so then each publisher lists the session.
func (s *Shard) beginQueueing(sess *Session) {
	if sess.Durable {
		sess.Queueing = route.Streamed
		if sess.Policy.AsksProgram() && !s.InCluster {
			sess.Queueing = route.Listed
		}
		s.seat(sess, true)
	}
}

// StreamsTooMuch reports whether a session has come under a policy that its streams cannot express,
// so that each message must be checked as it leaves.
func (sess *Session) StreamsTooMuch() bool {
	return sess.Queueing == route.Streamed && sess.Policy.AsksProgram()
}

// sources returns what the log is to feed a subscription from, under a policy.
func (sess *Session) sources(filter string, policy *acl.Policy) []acl.Source {
	switch shared := route.IsShared(filter); {
	case sess.Queueing != route.Streamed || shared && !sess.Home.InCluster:
		return nil
	case shared:
		return state.MemberSources(filter, policy)
	}
	return policy.Sources(filter)
}

// logSources logs a subscription again, if the log has other sources for it than it needs.
func (s *Shard) logSources(sess *Session, sub record.Subscription, logged []acl.Source) {
	if sources := sess.sources(sub.Filter, sess.Policy); !slices.EqualFunc(sources, logged, acl.Source.Equal) {
		s.Append(&record.Subscribe{Session: sess.Session, Subscription: sub, Sources: sources})
	}
}

// seat tells the state whether a session is awake, and takes in what has arrived while it was not.
func (s *Shard) seat(sess *Session, awake bool) {
	arrivals := s.Store.Seat(sess.Session, state.Seat{Shard: sess.Shard, Index: sess.Index, Away: s.InCluster && sess.isAway()}, awake)
	sess.dormant, s.reported = !awake, s.reported.Plus(arrivals.Tally)
	sess.State.Arrived(arrivals.Tally, arrivals.Through)
	// The state's time stands still between commits, so it may name a time that has long passed.
	if at := arrivals.Recheck - s.Config.Clock.Skew(); arrivals.Recheck != 0 && !awake && at+minSweep > s.Env.Now {
		sess.expiresAt(at)
	}
}

// leaveRoutes spares messages at QoS 0 the way to a session that is offline, where it is one of a crowd.
func (s *Shard) leaveRoutes(sess *Session) {
	if !s.InCluster {
		s.Hub.Router.Leave(&sess.Recipient, sess.State.CopySubscriptions())
	} else if sess.Queueing == route.Streamed {
		s.seat(sess, !sess.dormant)
	}
}

// rejoinRoutes has a session that is no longer offline sent all its messages again.
func (s *Shard) rejoinRoutes(sess *Session) {
	s.takeMissed(sess)
	s.Hub.Router.Return(&sess.Recipient)
	if sess.dormant || s.InCluster {
		s.seat(sess, true)
	}
}

// takeMissed puts on a session's record the drops that their publishers have counted for it.
func (s *Shard) takeMissed(sess *Session) {
	for _, m := range s.Hub.Router.TakeMissed(&sess.Recipient) {
		sess.State.Missed(drops.Victim{Topic: m.Topic, Key: m.Key}, m.Count, m.At)
		s.noteProgress(sess)
	}
}

// Refresh brings the counts of an offline session's queue and drops up to date.
func (sess *Session) Refresh() {
	sess.Home.takeMissed(sess)
	if sess.dormant {
		sess.Home.seat(sess, false)
	}
}

// fitDormancy wakes an offline session, or lets it become dormant.
func (s *Shard) fitDormancy(sess *Session) {
	for sess.Queueing == route.Streamed && !sess.State.Ended() && sess.dormant != (sess.State.Backlog() > 0 && !sess.State.NeedsArrivals()) {
		s.seat(sess, sess.dormant)
	}
}

// fitSpilling has the messages for a session that does not persist go to the log, or no longer.
func (s *Shard) fitSpilling(sess *Session) {
	waiting, _ := sess.State.Waiting()
	// A window is weighed only while memory is short, since that takes as long as it is.
	heavy := s.holdings != nil && sess.State.OwedCost() > s.spillCost
	switch {
	case sess.Queueing == route.InMemory && s.Log.OnDisk() && (heavy || waiting > 0 && sess.State.UnstoredCost() > s.spillCost):
		if !sess.Stored { // the log must know the session before a publisher lists it
			sess.Stored = true
			s.logSession(sess, false)
		}
		sess.Queueing = route.Spilled
	case sess.Queueing == route.Spilled && waiting == 0 && !heavy:
		sess.Queueing = route.InMemory
	default:
		return
	}
	for _, sub := range sess.State.CopySubscriptions() {
		s.Hub.Router.Subscribe(&sess.Recipient, sub)
	}
}
