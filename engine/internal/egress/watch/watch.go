// Package watch calls an embedding program with connects and disconnects, away from the loops.
//
// # Invariants
//
//   - The calls for one client id come one at a time, in order. A call that blocks holds up only those,
//     and one of maxWorkers.
//   - No event is dropped. What bounds them is that clients are refused while the queue IsBehind, after
//     which only the disconnects of those that are connected can be added.
//
// # Ownership
//
// A Queue is safe for concurrent use. Its goroutines exist only while it has events.
package watch

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/engine/internal/shard/presence"
)

const (
	maxWorkers = 64
	// maxBytes is what the events may cost that wait or are being handled, each eventBytes and its names.
	maxBytes, eventBytes = 16 << 20, 256
	// closeGrace is how long Close waits for the calls that are left.
	closeGrace = 3 * time.Second
)

// Queue holds the events that the program has yet to handle.
type Queue struct {
	handle func(context.Context, presence.Event)
	ctx    context.Context
	cancel context.CancelFunc
	bytes  atomic.Int64

	mu sync.Mutex
	// events has those of each client id, of which the first may be being handled. ready has the ids
	// of which it is not.
	events  map[string][]presence.Event
	ready   []string
	workers int
	// idle is closed when the last worker ends. It is nil until Close waits for that.
	idle chan struct{}
}

// NewQueue returns an empty queue. The context that handle gets ends when Close returns.
func NewQueue(handle func(context.Context, presence.Event)) *Queue {
	q := &Queue{handle: handle, events: make(map[string][]presence.Event)}
	q.ctx, q.cancel = context.WithCancel(context.Background())
	return q
}

func cost(e *presence.Event) int64 { return int64(eventBytes + len(e.ClientID) + len(e.User)) }

// IsBehind implements conn.Watcher.
func (q *Queue) IsBehind() bool { return q.bytes.Load() >= maxBytes }

// Note implements conn.Watcher.
func (q *Queue) Note(e presence.Event) {
	q.bytes.Add(cost(&e))
	q.mu.Lock()
	defer q.mu.Unlock()
	earlier := q.events[e.ClientID]
	q.events[e.ClientID] = append(earlier, e)
	if len(earlier) > 0 {
		return
	}
	q.ready = append(q.ready, e.ClientID)
	if q.workers < maxWorkers {
		q.workers++
		go q.work()
	}
}

func (q *Queue) work() {
	q.mu.Lock()
	for len(q.ready) > 0 {
		id := q.ready[0]
		q.ready = q.ready[1:]
		e := q.events[id][0]
		q.mu.Unlock()
		q.handle(q.ctx, e)
		q.bytes.Add(-cost(&e))
		q.mu.Lock()
		if rest := q.events[id][1:]; len(rest) > 0 {
			q.events[id], q.ready = rest, append(q.ready, id)
		} else {
			delete(q.events, id)
		}
	}
	q.ready = nil
	q.workers--
	if q.workers == 0 && q.idle != nil {
		close(q.idle)
	}
	q.mu.Unlock()
}

// Close waits for the calls that are left, up to closeGrace, and then ends their context. Any that
// remain are still made. No event may be noted after it.
func (q *Queue) Close() {
	defer q.cancel()
	q.mu.Lock()
	idle, busy := make(chan struct{}), q.workers > 0
	q.idle = idle
	q.mu.Unlock()
	if busy {
		select {
		case <-idle:
		case <-time.After(closeGrace):
		}
	}
}
