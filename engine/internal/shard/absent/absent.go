// Package absent counts the sessions that are offline, and chooses those to end when there are too
// many. Sessions is shared by all shards, and an Entry belongs to the shard of its session.
package absent

import (
	"container/list"
	"sync"
	"sync/atomic"
)

// Sessions counts the offline sessions of all shards for session.max_offline.
// Beyond it, those that have been empty for longest end. One that holds anything never
// does: if such sessions fill the limit, no new persistent session is made.
type Sessions[S any] struct {
	mu    sync.Mutex
	empty list.List // of *Entry[S]
	// count is of them all, and holding of those that are not empty.
	count, holding atomic.Int64
	// nodes and elsewhere are 0 outside a cluster.
	nodes, elsewhere atomic.Int64
}

// Share says how many nodes a cluster has, and how many offline sessions the others have. Each node may
// have as many as the limit, and also those for which the others have room.
func (o *Sessions[S]) Share(nodes int, elsewhere int64) {
	o.nodes.Store(int64(nodes))
	o.elsewhere.Store(elsewhere)
}

func (o *Sessions[S]) room(most int) int64 {
	return max(int64(most), int64(most)*o.nodes.Load()-o.elsewhere.Load())
}

// An Entry stands for one absence of a session.
type Entry[S any] struct {
	Session S
	// inEmpty is nil unless the session is empty, and chosen says that it has been taken
	// out of the counts, to end. Both are under the lock.
	inEmpty *list.Element
	chosen  bool
	// empty is the owning shard's copy of inEmpty != nil.
	empty bool
}

// Add counts a session as one that holds something.
func (o *Sessions[S]) Add(sess S) *Entry[S] {
	o.count.Add(1)
	o.holding.Add(1)
	return &Entry[S]{Session: sess}
}

// SetEmpty says whether the session holds nothing.
func (o *Sessions[S]) SetEmpty(e *Entry[S], empty bool) {
	if e.empty == empty {
		return
	}
	e.empty = empty
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case e.chosen:
	case empty:
		e.inEmpty = o.empty.PushBack(e)
		o.holding.Add(-1)
	default:
		o.empty.Remove(e.inEmpty)
		e.inEmpty = nil
		o.holding.Add(1)
	}
}

// Remove takes out the entry that *entry points to, if any, and clears that.
func (o *Sessions[S]) Remove(entry **Entry[S]) {
	if e := *entry; e != nil {
		*entry = nil
		o.mu.Lock()
		defer o.mu.Unlock()
		o.unlink(e)
	}
}

func (o *Sessions[S]) unlink(e *Entry[S]) {
	switch {
	case e.chosen:
		return
	case e.inEmpty != nil:
		o.empty.Remove(e.inEmpty)
	default:
		o.holding.Add(-1)
	}
	o.count.Add(-1)
	e.inEmpty, e.chosen = nil, true
}

// TakeExcess returns the next session to end if there are more than most.
func (o *Sessions[S]) TakeExcess(most int) *Entry[S] {
	room := o.room(most)
	if count := o.count.Load(); count <= room || count == o.holding.Load() {
		return nil
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.count.Load() <= room || o.empty.Len() == 0 {
		return nil
	}
	e, _ := o.empty.Front().Value.(*Entry[S])
	o.unlink(e)
	return e
}

// IsEmpty returns what SetEmpty has said last.
func (e *Entry[S]) IsEmpty() bool { return e.empty }

// IsFull reports whether sessions that are not empty take all the room.
func (o *Sessions[S]) IsFull(most int) bool { return o.holding.Load() >= o.room(most) }

// Count returns how many sessions there are.
func (o *Sessions[S]) Count() int64 { return o.count.Load() }
