package shard

import (
	"container/list"
	"sync"
	"sync/atomic"

	"github.com/weirmq/weir/engine/internal/drop"
)

// offlineSessions orders the offline sessions of all shards for
// session.max_offline: empty ones first, then those longest offline.
type offlineSessions struct {
	mu         sync.Mutex
	all, empty list.List // of *offlineEntry
	count      atomic.Int64
}

// An offlineEntry stands for one absence of a session.
type offlineEntry struct {
	client *client
	// inAll is nil once the session has been chosen to end.
	inAll, inEmpty *list.Element
	// empty is the owning shard's copy of inEmpty != nil.
	empty bool
}

func (o *offlineSessions) add(c *client) *offlineEntry {
	o.mu.Lock()
	defer o.mu.Unlock()
	e := &offlineEntry{client: c}
	e.inAll = o.all.PushBack(e)
	o.count.Add(1)
	return e
}

func (o *offlineSessions) setEmpty(e *offlineEntry, empty bool) {
	if e.empty == empty {
		return
	}
	e.empty = empty
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case e.inAll == nil:
	case empty:
		e.inEmpty = o.empty.PushBack(e)
	default:
		o.empty.Remove(e.inEmpty)
		e.inEmpty = nil
	}
}

// remove takes out the entry that *entry points to, if any, and clears that.
func (o *offlineSessions) remove(entry **offlineEntry) {
	if e := *entry; e != nil {
		*entry = nil
		o.mu.Lock()
		defer o.mu.Unlock()
		o.unlink(e)
	}
}

func (o *offlineSessions) unlink(e *offlineEntry) {
	if e.inEmpty != nil {
		o.empty.Remove(e.inEmpty)
	}
	if e.inAll != nil {
		o.all.Remove(e.inAll)
		o.count.Add(-1)
	}
	e.inAll, e.inEmpty = nil, nil
}

// takeExcess returns the next session to end if there are more than most.
func (o *offlineSessions) takeExcess(most int) *offlineEntry {
	if o.count.Load() <= int64(most) {
		return nil
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.all.Len() <= most {
		return nil
	}
	first := o.empty.Front()
	if first == nil {
		first = o.all.Front()
	}
	e, _ := first.Value.(*offlineEntry)
	o.unlink(e)
	return e
}

func (s *Shard) keepOfflineLimit() {
	for {
		e := s.hub.offline.takeExcess(s.config.MaxOffline)
		if e == nil {
			return
		}
		c, home := e.client, e.client.shard
		home.run(func() {
			if c.offline == e { // it has not come back meanwhile
				home.stats.Evicted++
				home.hub.log.evicted(c.id, "session.max_offline")
				home.end(c, drop.SessionMaxOffline)
			}
		})
	}
}
