// Package route finds the sessions that a topic goes to. One Router holds all
// subscriptions; each shard matches through a Cache of its own.
//
// The Router is shared, under a lock that a publish takes only after subscriptions have
// changed. A Route and a Group's list of members never change once made, so they pass
// between shards without one. A match that begins after Subscribe has returned includes
// that subscription. Access rules are applied when a route is made, not on delivery.
package route

import (
	"maps"
	"slices"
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
	mu      sync.RWMutex
	filters index.Filters[*filter]
	lastID  uint64
	count   int
	// generation changes with every subscription. It tells a Cache to walk the
	// tree again, not to rebuild what it finds there.
	generation atomic.Uint64
}

// A filter holds the subscriptions to one topic filter.
type filter struct {
	id          uint64
	version     uint64
	subscribers subscribers
	groups      map[string]*group
	// route is compiled by the first publish after a change.
	route atomic.Pointer[Route]
	// guards is nil unless a subscriber or a group's member has one.
	guards *guardSet
}

type group struct {
	members subscribers
	turn    atomic.Uint32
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

// Subscribe adds or replaces a subscription.
func (r *Router) Subscribe(to *Recipient, sub record.Subscription) {
	name, shared := treeFilter(sub.Filter)
	next := subscriber{to: to, guard: to.Policy.Guard(name), grant: sub.Grant, noLocal: sub.NoLocal}
	next.streamed = to.Queueing == Streamed && !shared
	if to.Queueing != InMemory && !next.streamed && sub.Grant.QoS() > 0 {
		next.grant |= message.Stored
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	f, ok := r.filters.Get(name)
	if !ok {
		r.lastID++
		f = &filter{id: r.lastID}
		r.filters.Set(name, f)
	}
	list := &f.subscribers
	if shared {
		g := f.groups[sub.Filter]
		if g == nil {
			g = new(group)
			if f.groups == nil {
				f.groups = make(map[string]*group)
			}
			f.groups[sub.Filter] = g
		}
		g.choice.Store(nil)
		list = &g.members
	}
	old := list.put(next)
	if old.to == nil {
		r.count++
	}
	f.replaceGuard(old.guard, next.guard, r.changed(f))
}

// Unsubscribe removes a subscription that exists.
func (r *Router) Unsubscribe(from *Recipient, full string) {
	name, shared := treeFilter(full)
	r.mu.Lock()
	defer r.mu.Unlock()
	f, _ := r.filters.Get(name)
	var old subscriber
	if shared {
		g := f.groups[full]
		g.choice.Store(nil)
		old = g.members.remove(from)
		if len(g.members.list) == 0 {
			delete(f.groups, full)
		}
	} else {
		old = f.subscribers.remove(from)
	}
	if len(f.subscribers.list) == 0 && len(f.groups) == 0 {
		r.filters.Delete(name)
	}
	r.count--
	f.replaceGuard(old.guard, nil, r.changed(f))
}

// changed returns the new generation.
func (r *Router) changed(f *filter) uint64 {
	f.version++
	f.route.Store(nil)
	return r.generation.Add(1)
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

// compiledGroups returns the filter's groups in a fixed order.
func (f *filter) compiledGroups() (groups []*Group) {
	if len(f.groups) == 0 {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(f.groups)) {
		groups = append(groups, f.groups[name].compiled(name))
	}
	return groups
}
