package route

import (
	"bytes"
	"encoding/binary"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"github.com/weirmq/weir/engine/internal/durable/field"
)

const (
	// recentTopics must be a power of two.
	recentTopics   = 4096
	maxRecentTopic = 256
	// maxMergedWeight bounds, in targets, the routes kept for overlapping filters.
	// At the bound they are all forgotten.
	maxMergedWeight = 1 << 18
	mergedWeight    = 16
)

var nowhere Route

// Cache is one shard's way into a Router. Its methods are not concurrent.
//
// The route of a single filter is kept on that filter. A topic that several
// filters match, or that a guard denies, has its route here, under their ids and
// answers, so all such topics share it.
type Cache struct {
	router *Router
	recent [recentTopics]recentTopic
	// last is the place of the latest topic, which a publisher often repeats.
	last   *recentTopic
	merged map[string]*mergedRoute
	// borrowed has the routes that merged ones share, which count once.
	borrowed map[*Route]bool
	weight   int
	empty    atomic.Pointer[Route]
	matches  []*filter
	key      []byte
	answers  answers
	compiler compiler
}

// A recentTopic refers to the place of its route, not to the route, so that it
// does not keep an outdated list of subscribers alive.
type recentTopic struct {
	topic      []byte
	generation uint64
	route      *atomic.Pointer[Route]
}

type mergedRoute struct {
	versions uint64 // the sum of the filters' versions, which only grow
	route    atomic.Pointer[Route]
}

// NewCache returns an empty cache.
func NewCache(router *Router) *Cache {
	c := &Cache{router: router, merged: make(map[string]*mergedRoute), borrowed: make(map[*Route]bool)}
	c.empty.Store(&nowhere)
	c.last = &c.recent[0]
	return c
}

// Match returns the route of a topic, with the sessions that are away.
func (c *Cache) Match(topic []byte) *Route {
	if r := c.Present(topic); r.Absent == 0 {
		return r
	}
	c.router.mu.RLock()
	defer c.router.mu.RUnlock()
	return c.walk(topic, true).Load()
}

// IsCrowded reports whether a topic has a crowd of subscriptions. It makes no route.
func (c *Cache) IsCrowded(topic []byte) bool {
	c.router.mu.RLock()
	defer c.router.mu.RUnlock()
	c.findFilters(topic)
	subscriptions := 0
	for _, f := range c.matches {
		subscriptions += len(f.subscribers.list)
		for _, g := range f.groups {
			subscriptions += len(g.members.list)
		}
	}
	return subscriptions >= c.router.crowd()
}

// Present returns the route of a topic, without the sessions that are away from a crowded filter.
func (c *Cache) Present(topic []byte) *Route {
	recent := c.last
	known := bytes.Equal(recent.topic, topic)
	if !known {
		recent = &c.recent[xxhash.Sum64(topic)%recentTopics]
		known, c.last = bytes.Equal(recent.topic, topic), recent
	}
	if known && recent.generation == c.router.generation.Load() {
		if route := recent.route.Load(); route != nil {
			return route
		}
	}
	c.router.mu.RLock()
	defer c.router.mu.RUnlock()
	place := c.walk(topic, false)
	if len(topic) <= maxRecentTopic {
		*recent = recentTopic{append(recent.topic[:0], topic...), c.router.generation.Load(), place}
	}
	return place.Load()
}

// findFilters puts the filters that match a topic in matches, and then those of their parts that do.
func (c *Cache) findFilters(topic []byte) (anyParts bool) {
	c.matches = c.router.filters.AppendMatches(c.matches[:0], topic)
	for _, f := range c.matches {
		if f.parts != nil {
			c.matches, anyParts = f.parts.filters.AppendMatches(c.matches, topic), true
		}
	}
	return anyParts
}

// walk returns the place of a topic's route. A whole one has the sessions that are away.
func (c *Cache) walk(topic []byte, whole bool) *atomic.Pointer[Route] {
	anyParts := c.findFilters(topic)
	if len(c.matches) == 0 {
		return &c.empty
	}
	c.compiler.whole = whole
	alone := len(c.matches) == 1 && !anyParts
	if alone && c.matches[0].guards == nil {
		return c.compiler.compiled(c.matches[0])
	}
	var versions uint64
	c.key = append(c.key[:0], field.BitIf(whole, 1))
	for _, f := range c.matches {
		c.key = binary.AppendUvarint(c.key, f.id)
		versions += f.version
	}
	c.key = append(c.key, 0) // no id is 0
	ids := len(c.key)
	c.key = c.answers.append(c.key, c.matches, topic, c.router.generation.Load())
	anyDenied := anySet(c.key[ids:])
	if alone && !anyDenied {
		return c.compiler.compiled(c.matches[0])
	}
	m := c.merged[string(c.key)]
	if m != nil && m.versions == versions {
		return &m.route
	}
	var denied denials
	if anyDenied {
		denied = denialsOf(c.matches, c.key[ids:])
	}
	route := c.compiler.borrow(c.matches, denied)
	if route == nil {
		route = c.compiler.compile(c.matches, denied)
	}
	for _, f := range c.matches {
		route.Denied += f.parts.leftOut(topic, denied)
	}
	route.classify()
	return c.keep(m, versions, route)
}

// keep stores the route of the present key, in m if that is not nil.
func (c *Cache) keep(m *mergedRoute, versions uint64, route *Route) *atomic.Pointer[Route] {
	if c.weight > maxMergedWeight {
		c.merged, c.borrowed, c.weight, m = make(map[string]*mergedRoute), make(map[*Route]bool), 0, nil
		clear(c.recent[:])
	}
	if m == nil {
		m = new(mergedRoute)
		m.route.Store(&nowhere)
		c.merged[string(c.key)] = m
		c.weight += mergedWeight + len(c.key)/8
	}
	if base := route.borrowed; base != nil && !c.borrowed[base] {
		c.borrowed[base] = true
		c.weight += min(base.weight(), maxMergedWeight/4) // one huge filter must not empty the cache each time
	}
	m.versions = versions
	c.weight += route.weight() - m.route.Swap(route).weight()
	return &m.route
}

// weight counts the targets that the route alone may keep in memory.
func (r *Route) weight() int {
	weight := r.targets + len(r.Shards) + len(r.cohorts)
	for _, g := range r.Groups {
		weight += len(g.members)
	}
	if r.borrowed != nil {
		weight += len(r.borrowed.Shards) + len(r.borrowed.Groups) - r.borrowed.weight()
	}
	return weight
}
