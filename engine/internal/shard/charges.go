package shard

// What a session holds apart from messages is charged to the ledger, and what it logs must fit the disk.
// The broker's own sessions are charged, and never refused.

import (
	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/state"
	"github.com/weirmq/weir/engine/internal/route"
	"github.com/weirmq/weir/engine/internal/shard/ledger"
)

const (
	// OrdinaryBytes is how much of names and will, or of filters, an ordinary device has. So much is
	// still logged on a full disk.
	OrdinaryBytes = 4 << 10
	// churnReview is the time, in milliseconds, between two reviews of closed intervals.
	churnReview = 500

	// NoSessionMemory is what a client is told when the ledger has no room.
	NoSessionMemory = "there is no room in limits.max_session_memory for a session of this size"
)

// Account returns what the session is charged in the ledger.
func (sess *Session) Account() ledger.Account { return sess.Home.book.Of(sess.Index) }

// Held returns the sum of that.
func (sess *Session) Held() int64 { return sess.Account().Total() }

// chargeOwn follows a change to a session's names, will or connection.
func (s *Shard) chargeOwn(sess *Session) {
	account := s.book.Of(sess.Index)
	account.Own, account.Lasting = ledger.Own(sess.ID, sess.User, sess.Will)+ledger.Rights((*record.Rights)(sess.Rights())), sess.Persistent
	account.IDs = max(account.IDs, ledger.IDCost*int64(sess.State.Received()))
	if !sess.Online {
		account.Aliases, account.Offered = 0, 0
	}
	s.book.Set(sess.Index, account)
}

func (sess *Session) filterCost(filter string, sources []acl.Source) int64 {
	return ledger.Filter(filter, sess.Durable, sources) + ledger.Parts(route.Parts(sess.Policy, filter))
}

// chargeFilters charges all a session's subscriptions anew.
func (s *Shard) chargeFilters(sess *Session) {
	account := s.book.Of(sess.Index)
	account.Filters = 0
	for _, sub := range sess.State.CopySubscriptions() {
		account.Filters += sess.filterCost(sub.Filter, sess.sources(sub.Filter, sess.Policy))
	}
	s.book.Set(sess.Index, account)
}

// HoldAliases charges a connection's topic aliases so many bytes more, if there is room.
func (s *Shard) HoldAliases(sess *Session, bytes int) bool {
	account := s.book.Of(sess.Index)
	account.Aliases += int64(bytes)
	return s.hold(sess, account, account.Aliases)
}

// OfferAlias charges an alias that the broker gives a topic of so many bytes, if there is room to spare.
func (s *Shard) OfferAlias(sess *Session, bytes int) bool {
	return s.book.Offer(sess.Index, int64(ledger.AliasCost+bytes))
}

// HoldExchange charges a further incoming QoS 2 exchange, if there is room. The charge stays, as
// the room in the session's table does.
func (s *Shard) HoldExchange(sess *Session) bool {
	account, cost := s.book.Of(sess.Index), ledger.IDCost*int64(sess.State.Received()+1)
	if cost <= account.IDs {
		return true
	}
	account.IDs = cost
	return s.hold(sess, account, cost)
}

// hold sets an account of which one part has grown, if there is room. It is judged by that part alone,
// since a refusal closes the connection.
func (s *Shard) hold(sess *Session, account ledger.Account, part int64) bool {
	growth := account.Total() - sess.Held()
	if part > ledger.GrantedBytes && !sess.IsLocal() && !s.book.Admits(part-growth, part, account.Lasting) {
		return false
	}
	s.book.Set(sess.Index, account)
	return true
}

// noteClosed charges the intervals that a subscription with these sources leaves as it ends or changes.
func (s *Shard) noteClosed(sess *Session, sources []acl.Source) {
	if len(sources) > 0 {
		s.churn.Close(sess.Index, sources)
		s.scheduleReview()
	}
}

func (s *Shard) scheduleReview() {
	if !s.churn.IsIdle() && !s.reviewTimer.Pending() {
		s.Timers.Set(&s.reviewTimer, s.Env.Now+churnReview)
	}
}

// churnReviewer connects a shard's Churn to its timer and to the durable state.
type churnReviewer struct{ *Shard }

func (r churnReviewer) Timeout() {
	r.churn.Review()
	r.scheduleReview()
}

func (r churnReviewer) CountClosed(index uint32) (count ledger.Count) {
	sess := r.sessions[index]
	if sess == nil || sess.State.Ended() || sess.Queueing != route.Streamed {
		return ledger.Count{Final: true}
	}
	r.Store.WithState(func(st *state.State) { count.Closed, count.FilterBytes = st.Closed(sess.Session) })
	count.Open, count.Final = sess.State.SubscriptionCount(), !sess.Online || count.Closed == 0
	return count
}

// SessionMemory returns what all sessions hold apart from messages, and the most that they may.
func (h *Hub) SessionMemory() (used, limit int64) { return h.Ledger.Use() }
