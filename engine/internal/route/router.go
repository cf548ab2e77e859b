// Package route finds the sessions that a topic goes to. One Router holds all
// subscriptions; each shard matches through a Cache of its own.
//
// The Router is shared, under a lock that a publish takes only after subscriptions have
// changed. A Route and a Group's list of members never change once made, so they pass
// between shards without one. A match that begins after Subscribe has returned includes
// that subscription. Access rules are applied when a route is made, not on delivery.
//
// Making a route costs in proportion to those who are sent its messages. Sessions that are away
// from a crowded filter are only counted (absent.go), those that may read just a part of a wide one
// are found by that part (parts.go), and a session's filters that nobody else has share one route.
package route

import (
	"strings"
	"sync"
	"sync/atomic"

	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/index"
)

// Queueing is how a session's QoS 1 and 2 messages are queued.
type Queueing uint8

const (
	// InMemory is for a session that does not outlive the broker.
	InMemory Queueing = iota
	// Spilled is for one of those whose client has fallen behind. It is Listed, but needs no sync.
	Spilled
	// Listed has the session named in the record of each message.
	Listed
	// Streamed leaves it to the log's streams to find the session. Shared groups list it.
	Streamed
)

// Recipient is a session as the publishers on other shards see it.
type Recipient struct {
	Session uint64
	Index   uint32
	Shard   uint16
	// Durable says that the session is in the log, and outlives the broker.
	Durable bool
	// Persistent says that the session outlives its connection.
	Persistent bool
	// Policy is what the session may read. Only its own shard uses it and Queueing,
	// and subscribes again after changing either.
	Policy   *acl.Policy
	Queueing Queueing
	// WantsOrigin has the messages that are routed to the session say who published them. It is
	// set before the first subscription.
	WantsOrigin bool
	// absent says that the session is in Router.absences. Only its own shard uses it.
	absent bool

	// The rest guides the choice among a shared group's members.

	// Limit is the size of the session's window, or 0 while it is offline.
	Limit atomic.Int32
	// Routed counts the messages that groups have sent its way, and Settled
	// those that have arrived, less the ones still in its queue and window.
	Routed, Settled atomic.Int32
}

// Load returns about how many messages the session has yet to finish.
func (r *Recipient) Load() int32 { return r.Routed.Load() - r.Settled.Load() }

// Router holds every subscription.
type Router struct {
	// Crowd, unless it is 0, stands in for DefaultCrowd, so that a simulation needs few sessions. It is set first.
	Crowd int

	mu      sync.RWMutex
	filters index.Filters[*filter]
	lastID  uint64
	count   int
	// generation changes with every subscription. It tells a Cache to walk the
	// tree again, not to rebuild what it finds there.
	generation atomic.Uint64
	// solos has, by session number, the last solo that each of some sessions has been given.
	solos    [recentSolos]*filter
	absences map[*Recipient][]seat
}

type group struct {
	members subscribers
	turn    atomic.Uint32
	returns atomic.Uint64
	// choice is compiled by the first use after a change.
	choice atomic.Pointer[Group]
}

// treeFilter returns the topic filter within a subscription's filter, and
// whether the subscription is shared.
func treeFilter(full string) (string, bool) {
	rest, shared := strings.CutPrefix(full, "$share/")
	if !shared {
		return full, false
	}
	_, rest, _ = strings.Cut(rest, "/")
	return rest, true
}

// TopicFilter returns the part of a subscription's filter that topics are matched
// against.
func TopicFilter(full string) string {
	filter, _ := treeFilter(full)
	return filter
}

// IsShared reports whether a valid filter names a shared group.
func IsShared(full string) bool {
	_, shared := treeFilter(full)
	return shared
}

// Subscribe adds or replaces a subscription. Like Unsubscribe, it begins with Return.
func (r *Router) Subscribe(to *Recipient, sub record.Subscription) {
	name, shared := treeFilter(sub.Filter)
	next := subscriber{to: to, guard: to.Policy.Guard(name), grant: sub.Grant, noLocal: sub.NoLocal}
	next.streamed = to.Queueing == Streamed && !shared
	if to.Queueing != InMemory && !next.streamed && sub.Grant.QoS() > 0 {
		next.grant |= message.Stored
	}
	r.Return(to)
	r.mu.Lock()
	defer r.mu.Unlock()
	generation := r.generation.Add(1)
	f, _ := r.filters.Get(name)
	if f != nil && f.isSolo() && !shared && f.subscribers.list[0].to == to {
		r.forgetSolo(f)
		f = nil
		r.count--
	}
	if f == nil && !shared && next.guard == nil {
		r.filters.Set(name, r.solo(next))
		r.count++
		return
	}
	if f == nil || f.isSolo() {
		f = r.newFilter(f)
		r.filters.Set(name, f)
	}
	var existed bool
	if shared {
		existed = f.putMember(sub.Filter, next, generation)
	} else {
		existed = r.put(f, name, next, generation)
	}
	if !existed {
		r.count++
	}
}

// put adds or replaces an ordinary subscriber, in the filter itself or in its parts.
func (r *Router) put(f *filter, name string, next subscriber, generation uint64) (existed bool) {
	existed = f.removeFromParts(next.to, generation)
	if names, ok := f.partsFor(name, next.guard); ok {
		existed = f.remove(next.to, generation) || existed
		r.putInParts(f, names, next, generation)
		return existed
	}
	return f.put(next, generation) || existed
}

// Unsubscribe removes a subscription that exists.
func (r *Router) Unsubscribe(from *Recipient, full string) {
	name, shared := treeFilter(full)
	r.Return(from)
	r.mu.Lock()
	defer r.mu.Unlock()
	generation := r.generation.Add(1)
	r.count--
	f, _ := r.filters.Get(name)
	switch {
	case f.isSolo():
		r.forgetSolo(f)
	case shared:
		f.removeMember(full, from, generation)
	case !f.removeFromParts(from, generation):
		f.remove(from, generation)
	}
	if f.isSolo() || f.isEmpty() {
		r.filters.Delete(name)
	}
}

// Len returns the number of subscriptions.
func (r *Router) Len() int {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.count
}

// Group returns the members of a shared group, or nil if it has none.
func (r *Router) Group(full string) *Group {
	name, _ := treeFilter(full)
	r.mu.RLock()
	defer r.mu.RUnlock()
	if f, ok := r.filters.Get(name); ok && f.groups[full] != nil {
		return f.groups[full].compiled(full)
	}
	return nil
}
