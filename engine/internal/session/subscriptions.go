package session

import (
	"iter"
	"slices"
	"strings"

	"github.com/weirmq/weir/engine/internal/durable/record"
)

// Subscription returns the subscription to a filter, if there is one.
func (s *Session) Subscription(filter string) (sub record.Subscription, ok bool) {
	place, ok := s.subscriptions.Find(filter)
	if !ok {
		return sub, false
	}
	return s.subscriptions.List()[place], true
}

// FilterBytes returns the sum of the lengths of the subscriptions' filters.
func (s *Session) FilterBytes() int { return s.subscriptions.Bytes() }

// Subscribe adds or replaces a subscription. It returns false for ok, and changes
// nothing, if the session has all the subscriptions that it may, by count or bytes.
func (s *Session) Subscribe(sub record.Subscription) (existed, ok bool) {
	_, existed = s.subscriptions.Find(sub.Filter)
	if !existed && !s.caps.AllowSubscriptions(s.SubscriptionCount()+1, s.FilterBytes()+len(sub.Filter)) {
		return false, false
	}
	s.subscriptions.Put(sub)
	return existed, true
}

// Unsubscribe removes a subscription and the retained values still owed to it.
func (s *Session) Unsubscribe(filter string) (existed bool) {
	existed = s.subscriptions.Remove(filter)
	if existed {
		s.cancelReplays(filter)
	}
	return existed
}

// SubscriptionCount returns the number of subscriptions.
func (s *Session) SubscriptionCount() int { return len(s.subscriptions.List()) }

// Subscriptions yields the subscriptions in the order of their filters.
func (s *Session) Subscriptions() iter.Seq[record.Subscription] {
	list := s.CopySubscriptions()
	slices.SortFunc(list, func(a, b record.Subscription) int { return strings.Compare(a.Filter, b.Filter) })
	return slices.Values(list)
}

// CopySubscriptions returns the subscriptions in no order, which for thousands is
// many times quicker than Subscriptions.
func (s *Session) CopySubscriptions() []record.Subscription {
	return slices.Clone(s.subscriptions.List())
}
