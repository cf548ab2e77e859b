package etcd

// A watch that falls behind loads all that it has missed into memory at once. This one cannot fall behind:
// its filter takes each entry as it is applied, and lets none into the watch's queue. Only a snapshot from the
// leader could leave it behind, so it is closed while one is expected, and readers are woken by a timer.

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
)

const (
	tailEntries, tailBytes = 1024, 16 << 20
	// snapshotGrace is how long after its arrival a snapshot is still expected to be applied.
	snapshotGrace = 2 * time.Second
	pollInterval  = 5 * time.Millisecond
)

// A tail has the newest entries, so that a reader that keeps up never reads the database.
type tail struct {
	// newest is the position of the last entry.
	newest atomic.Int64
	// snapshots counts those that are expected, and interrupt tells the watch of one.
	snapshots atomic.Int32
	interrupt chan struct{}

	mu sync.Mutex
	// entries has no gaps, and ends with the last that has been applied.
	entries []*mvccpb.KeyValue
	bytes   int
	changed chan struct{}
}

func newTail() *tail { return &tail{interrupt: make(chan struct{}, 1), changed: make(chan struct{})} }

// add is the watch's filter. etcd calls it while it applies.
func (t *tail) add(event *mvccpb.Event) (filtered bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.entries = append(t.entries, event.Kv)
	t.bytes += len(event.Kv.Value)
	for len(t.entries) > tailEntries || t.bytes > tailBytes {
		t.drop(1)
	}
	t.wake(event.Kv.ModRevision)
	return true
}

func (t *tail) drop(count int) {
	for _, entry := range t.entries[:count] {
		t.bytes -= len(entry.Value)
	}
	clear(t.entries[:count])
	t.entries = t.entries[count:]
}

func (t *tail) wake(newest int64) {
	t.newest.Store(max(newest, t.newest.Load()))
	close(t.changed)
	t.changed = make(chan struct{})
}

// reset is for when entries may have been applied unwatched.
func (t *tail) reset(newest int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.drop(len(t.entries))
	t.wake(newest)
}

// after returns the entry that follows a position, if the tail knows that. It is nil if there is none yet.
func (t *tail) after(position int64) (next *mvccpb.KeyValue, known bool, changed <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	i, known := slices.BinarySearchFunc(t.entries, position, func(entry *mvccpb.KeyValue, position int64) int { return cmp.Compare(entry.ModRevision, position) })
	if known {
		t.drop(i)
		if len(t.entries) > 1 {
			next = t.entries[1]
		}
	}
	return next, known, t.changed
}

// expectSnapshot is called as one begins to arrive, and its result once it has.
func (t *tail) expectSnapshot() (arrived func()) {
	t.snapshots.Add(1)
	select {
	case t.interrupt <- struct{}{}:
	default:
	}
	return func() { time.AfterFunc(snapshotGrace, func() { t.snapshots.Add(-1) }) }
}

func (s *server) resetTail() {
	last, _ := s.get(logKey, 0, false) // the present is neither trimmed nor ahead
	s.tail.reset(last.ModRevision)
}

// followEntries keeps the tail until the server ends.
func (s *server) followEntries() {
	for s.ctx.Err() == nil {
		if s.tail.snapshots.Load() > 0 {
			s.resetTail()
			pause(s.ctx, pollInterval)
			continue
		}
		stream := s.KV().NewWatchStream()
		_, _ = stream.Watch(s.ctx, 0, logKey, nil, 0, s.tail.add) // it fails only for a range, or once closed
		s.resetTail()
		select {
		case <-stream.Chan(): // a snapshot has come all the same, and is beyond the watch's reach
		case <-s.tail.interrupt:
		case <-s.ctx.Done():
		}
		stream.Close()
		s.tail.reset(0)
	}
}
