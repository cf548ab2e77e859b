// Package budget shares limits.max_input_memory among the buffers of all connections. A Budget is safe
// for concurrent use, and each Share belongs to one shard.
//
// A packet can be acted on only when it is whole, so a budget that is full of parts would
// never empty. Setting aside each packet's announced length would cure that, but would let a
// few headers take it all. Instead a buffer asks for each doubling, when it is full:
//
//   - A first claim is granted while the budget is under half used. Each doubling may go a
//     sixteenth further, so the packets that are furthest along always have room of their own.
//   - Those that must wait are served furthest along first, and then in the order of asking.
//     All enter by the same queue, so none is passed over for ever.
//   - If the first in line does not fit, it may overdraw until its packet is done with. Only
//     one does so at a time, so some packet always finishes, however large.
//
// Package conn has a connection's side of this, and closes those that do not use their room.
package budget

import (
	"container/heap"
	"math/bits"
	"sync"
	"sync/atomic"
)

// FreeInput is the buffer that needs no share. It takes one TLS record.
const FreeInput = 16 << 10

// A Budget is limits.max_input_memory, which all shards share. Only large packets and long
// stalled input come to it.
type Budget struct {
	limit int64
	// wake makes a shard take a turn.
	wake func(shard int)
	// used changes under mu, and is read without it.
	used atomic.Int64

	mu      sync.Mutex
	waiting requests
	asked   uint64
	// overdrawn is the claim that may pass the limit, or nil.
	overdrawn *Share
}

// A Share is what one buffer has of the budget. Its private fields are under Budget.mu.
type Share struct {
	// Shard is the one to wake when a wait ends.
	Shard int
	bytes int64
	// While waits is set, the share is at place in Budget.waiting and wants to have wanted
	// bytes. Its shard reads waits without the lock.
	waits       atomic.Bool
	wanted      int64
	rank, place int
	asked       uint64
}

// New returns a budget of limit bytes. wake makes a shard take a turn.
func New(limit int64, wake func(shard int)) *Budget { return &Budget{limit: limit, wake: wake} }

// Limit returns the budget's size.
func (b *Budget) Limit() int64 { return b.limit }

// Waits reports whether the share has yet to be granted what it has asked for.
func (sh *Share) Waits() bool { return sh.waits.Load() }

// topRank is the rank that may use the whole budget.
const topRank = 8

// rankFor says how far along a share that grows to so many bytes is.
func (sh *Share) rankFor(bytes int64) int {
	if sh.bytes == 0 {
		return 0
	}
	return min(topRank, bits.Len64(uint64(bytes/FreeInput)))
}

func (b *Budget) fits(sh *Share, bytes int64) bool {
	return b.used.Load()+bytes-sh.bytes <= b.limit/(2*topRank)*int64(topRank+sh.rankFor(bytes))
}

// IsAmple reports whether connections may be read further than they have room for. What
// they then keep cannot by itself make a packet wait.
func (b *Budget) IsAmple() bool { return b.used.Load() < b.limit/4 }

// IsOverdrawn reports whether more than the limit is used.
func (b *Budget) IsOverdrawn() bool { return b.used.Load() > b.limit }

// Grow raises a share to at least bytes, and reports whether it has. If not, and wait is
// set, it will: then it clears waits and wakes the share's shard.
func (b *Budget) Grow(sh *Share, bytes int64, wait bool) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case bytes <= sh.bytes:
	case sh == b.overdrawn || len(b.waiting) == 0 && b.fits(sh, bytes):
		b.assign(sh, bytes)
	case wait:
		b.asked++
		sh.wanted, sh.rank, sh.asked = bytes, sh.rankFor(bytes), b.asked
		sh.waits.Store(true)
		heap.Push(&b.waiting, sh)
		b.serve()
	}
	return bytes <= sh.bytes
}

// Set makes a share so many bytes, whatever the limit, and ends its wait. With 0 it also
// gives up the right to overdraw.
func (b *Budget) Set(sh *Share, bytes int64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if sh.waits.Swap(false) {
		heap.Remove(&b.waiting, sh.place)
	}
	if bytes == 0 && sh == b.overdrawn {
		b.overdrawn = nil
	}
	b.assign(sh, bytes)
	b.serve()
}

func (b *Budget) assign(sh *Share, bytes int64) {
	b.used.Add(bytes - sh.bytes)
	sh.bytes = bytes
}

// serve grants the requests whose turn it is.
func (b *Budget) serve() {
	for len(b.waiting) > 0 {
		first := b.waiting[0]
		if !b.fits(first, first.wanted) {
			if b.overdrawn != nil {
				return
			}
			b.overdrawn = first
		}
		heap.Pop(&b.waiting)
		b.assign(first, first.wanted)
		first.waits.Store(false)
		b.wake(first.Shard)
	}
}

// Contention reports whether any share waits, and which one may overdraw.
func (b *Budget) Contention() (waiting bool, overdrawn *Share) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.waiting) > 0, b.overdrawn
}

// requests is a heap of the shares that wait, with the next to be served first.
type requests []*Share

func (r requests) Len() int { return len(r) }

func (r requests) Less(i, j int) bool {
	return r[i].rank > r[j].rank || r[i].rank == r[j].rank && r[i].asked < r[j].asked
}

func (r requests) Swap(i, j int) {
	r[i], r[j] = r[j], r[i]
	r[i].place, r[j].place = i, j
}

func (r *requests) Push(x any) {
	sh := x.(*Share)
	sh.place, *r = len(*r), append(*r, sh)
}

func (r *requests) Pop() any {
	last := len(*r) - 1
	sh := (*r)[last]
	(*r)[last], *r = nil, (*r)[:last]
	return sh
}
