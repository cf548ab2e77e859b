package ledger

import (
	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/durable/record"
)

// These are bytes of heap. A filter is charged as though no other session had it. The trees join the
// levels between two forks, so its depth adds nothing to its length.
const (
	// sessionCost has the shard's part, and the connection's or the durable state's.
	sessionCost = 1280
	willCost    = 128
	// rightsCost is the policy that rights make, and ruleCost each of their roles and rules.
	rightsCost = 384
	ruleCost   = 128
	// filterCost has the session's and the router's parts, and loggedCost the durable state's.
	filterCost = 384
	loggedCost = 128
	// sourceCost is a stream and an interval on it.
	sourceCost = 576
	deniedCost = 16
	// partCost is a part of a filter that the router may keep a subscription under.
	partCost = 192

	// IDCost is an open incoming QoS 2 exchange, in the session and in the durable state.
	IDCost = 16
	// AliasCost is a place in a connection's table of topic aliases.
	AliasCost = 32
)

// allocated allows for the allocator's rounding.
func allocated(bytes int) int64 { return int64(bytes + bytes/8) }

// Own returns the cost of a session with its will, which may be nil.
func Own(clientID, user string, will *record.Will) int64 {
	cost := sessionCost + 2*allocated(len(clientID)+len(user))
	if will != nil {
		cost += willCost + allocated(will.Size())
	}
	return cost
}

// Rights returns the cost of the rights that a session keeps, which may be nil.
func Rights(r *record.Rights) int64 {
	if r == nil {
		return 0
	}
	return rightsCost + ruleCost*int64(len(r.Roles)+len(r.Rules)) + 3*allocated(r.Size())
}

// Filter returns the cost of a subscription, which in a durable session is fed from some sources.
func Filter(filter string, durable bool, sources []acl.Source) int64 {
	cost := filterCost + 2*allocated(len(filter))
	if durable {
		cost += loggedCost + allocated(len(filter))
	}
	for _, source := range sources {
		cost += sourceCost + 2*allocated(len(source.Filter))
		for _, denied := range source.Denied {
			cost += deniedCost + allocated(len(denied))
		}
	}
	return cost
}

// Parts returns the cost of keeping a subscription under some parts of its filter.
func Parts(filters []string) (cost int64) {
	for _, filter := range filters {
		cost += partCost + 2*allocated(len(filter))
	}
	return cost
}

// Closed returns the cost of closed intervals whose filters have so many bytes in all.
func Closed(intervals, filterBytes int) int64 {
	return int64(intervals)*sourceCost + allocated(filterBytes)
}
