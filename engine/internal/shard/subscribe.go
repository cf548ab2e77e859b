package shard

import (
	"fmt"

	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/state"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/engine/internal/route"
	"github.com/weirmq/weir/engine/internal/shard/ledger"
	"github.com/weirmq/weir/engine/internal/shard/refusal"
	"github.com/weirmq/weir/engine/internal/shard/system"
)

// The values of Retain Handling.
const (
	retainedAlways = 0
	retainedIfNew  = 1
)

// Subscribe adds or replaces a valid subscription, or says which bound has no room for
// it. The SUBACK and the session's messages wait for the ticket.
func (s *Shard) Subscribe(sess *Session, sub record.Subscription, retainHandling byte) (ticket log.Ticket, noRoom string) {
	account, sources := s.book.Of(sess.Index), sess.sources(sub.Filter, sess.Policy)
	old, existed := sess.State.Subscription(sub.Filter)
	if existed {
		sub.Filter = old.Filter // or each cursor over retained values would hold a copy
	} else {
		account.Filters += sess.filterCost(sub.Filter, sources)
	}
	if noRoom = s.admitFilter(sess, sub.Filter, account, sub == old); noRoom != "" {
		return 0, noRoom
	}
	if _, ok := sess.State.Subscribe(sub); !ok {
		return 0, fmt.Sprintf("the session has session.max_subscriptions, %d, or the bytes of filters that go with that", sess.State.Caps().MaxSubscriptions)
	}
	s.book.Set(sess.Index, account)
	if existed && sub != old {
		s.noteClosed(sess, sources)
	}
	shared := route.IsShared(sub.Filter)
	sess.NoLocal = sess.NoLocal || sub.NoLocal
	ticket = s.routeTo(sess, sub, !shared && (retainHandling == retainedAlways || retainHandling == retainedIfNew && !existed), sess.State.Durable())
	if shared && !existed {
		sess.groups++
		s.Counts.SharedSubscriptions++
		s.Changed(sess)
		s.recallGroup(sub.Filter)
	}
	return ticket, ""
}

// admitFilter says which bound has no room for a subscription that leaves its session with an
// account. One that is repeated changes nothing, but is logged.
func (s *Shard) admitFilter(sess *Session, filter string, account ledger.Account, repeated bool) (noRoom string) {
	need := store.Hoards
	switch {
	case sess.IsLocal():
		return ""
	case repeated:
		need = store.Resumes
	case s.churn.IsFull(sess.Index):
		return fmt.Sprintf("the session has yet to take the messages of %d subscriptions that it has ended or changed", ledger.MaxClosed)
	case !s.book.Allows(sess.Index, account):
		return NoSessionMemory
	case sess.State.FilterBytes()+len(filter) <= OrdinaryBytes:
		need = store.Adds
	}
	if sess.Durable {
		if reason := s.Store.AdmitSession(len(filter), need); reason != drop.None {
			return refusal.OverQuota[reason].Detail
		}
	}
	return ""
}

// routeTo has messages routed to a subscription, and with logs has the log queue them. With
// replay it owes the subscription the retained values that came before those. It returns the
// ticket that the record or the values wait for.
func (s *Shard) routeTo(sess *Session, sub record.Subscription, replay, logs bool) (ticket log.Ticket) {
	h := s.Hub
	switch {
	case !replay:
		h.Router.Subscribe(&sess.Recipient, sub)
	case system.IsSystem(sub.Filter):
		s.subscribeSystem(sess, sub)
	case s.InCluster:
		h.Router.Subscribe(&sess.Recipient, sub)
		sess.State.Replay(sub, state.OpenCursor, false)
	default:
		h.Values.Order.RLock()
		defer h.Values.Order.RUnlock()
		h.Router.Subscribe(&sess.Recipient, sub)
		ticket = h.LastChange()
		sess.State.Replay(sub, h.Values.Newest(), ticket <= s.Synced)
	}
	if logs {
		if sess.WantsOrigin && !s.InCluster {
			h.AwaitRouting()
		}
		s.LogProgress(sess) // the cursor first: without its subscription, recovery drops it
		ticket = s.Append(&record.Subscribe{Session: sess.Session, Subscription: sub, Sources: sess.sources(sub.Filter, sess.Policy)})
	}
	return ticket
}

// Unsubscribe removes a subscription, and reports whether there was one. The UNSUBACK
// waits for the ticket.
func (s *Shard) Unsubscribe(sess *Session, filter string) (ticket log.Ticket, existed bool) {
	if !sess.State.Unsubscribe(filter) {
		return 0, false
	}
	s.Hub.Router.Unsubscribe(&sess.Recipient, filter)
	account, sources := s.book.Of(sess.Index), sess.sources(filter, sess.Policy)
	account.Filters = max(0, account.Filters-sess.filterCost(filter, sources))
	s.book.Set(sess.Index, account)
	s.noteClosed(sess, sources)
	if route.IsShared(filter) {
		sess.groups--
		s.Counts.SharedSubscriptions--
	}
	if sess.State.Durable() {
		s.LogProgress(sess)
		ticket = s.Append(&record.Unsubscribe{Session: sess.Session, Filter: filter})
	}
	return ticket, true
}
