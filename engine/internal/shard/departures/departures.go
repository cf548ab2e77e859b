// Package departures paces the wills and the ends of sessions that fall due together.
//
// When a network fails, the clients that watch each other's wills go at once. Publishing each will as its
// loss is seen would send it to all those whose loss has yet to be, which is quadratic and reaches nobody.
// So such wills wait until no shard has seen a further loss for a moment. Then they go out a slice at a
// time, each after the commit of the last, and so does a mass of sessions that expire.
//
// A Queue belongs to one shard. All of a broker's share one Waves.
package departures

import (
	"sync/atomic"

	"github.com/weirmq/weir/engine/internal/base/ring"
	"github.com/weirmq/weir/engine/internal/durable/log"
)

const (
	// Quiet is how long, in milliseconds, a shard must see no loss for its wave to be over.
	Quiet = 5
	// MaxWait is how long waves may keep a session waiting.
	MaxWait = 1000
	// Slice is how many sessions depart in a millisecond. One with a will counts as willWeight.
	Slice      = 512
	willWeight = 4
)

// Waves counts the shards that are losing connections.
type Waves struct{ open atomic.Int32 }

// A Queue has the sessions, of type S, that wait to depart. It is ready once it has its Waves.
type Queue[S comparable] struct {
	Waves *Waves

	// order may also have sessions that are no longer among waiting.
	order   ring.Ring[entry[S]]
	waiting map[S]struct{}

	// open says that the shard counts in Waves, and fresh that it has had a loss since the last Release.
	open, fresh bool
	lastLoss    int64
	// spent is how much of the slice of the millisecond spentAt has been.
	spent   int
	spentAt int64
	// willsUnder covers the wills of the last slice.
	willsUnder log.Ticket
}

type entry[S any] struct {
	session S
	since   int64
}

// Lose adds a session whose connection has been lost.
func (q *Queue[S]) Lose(s S, now int64) {
	if !q.open {
		q.Waves.open.Add(1)
	}
	q.open, q.fresh, q.lastLoss = true, true, now
	q.add(s, now)
}

func (q *Queue[S]) add(s S, now int64) {
	if q.waiting == nil {
		q.waiting = make(map[S]struct{})
	}
	q.waiting[s] = struct{}{}
	q.order.Push(entry[S]{s, now})
}

// Admit reports whether a session that is due may depart at once. If not, it waits.
func (q *Queue[S]) Admit(s S, hasWill bool, now int64) bool {
	if _, waits := q.waiting[s]; waits {
		return false
	}
	if q.order.Len() > 0 || !q.hasRoom(now) {
		q.add(s, now)
		return false
	}
	q.spend(hasWill)
	return true
}

func (q *Queue[S]) hasRoom(now int64) bool {
	if now != q.spentAt {
		q.spent, q.spentAt = 0, now
	}
	return q.spent < Slice
}

func (q *Queue[S]) spend(hasWill bool) {
	if hasWill {
		q.spent += willWeight
	} else {
		q.spent++
	}
}

// Remove reports whether a session was waiting.
func (q *Queue[S]) Remove(s S) bool {
	_, waits := q.waiting[s]
	delete(q.waiting, s)
	return waits
}

// Depart does what is due to a session. It reports whether that had a will, and the ticket of the shard's last record.
type Depart[S any] func(S) (hadWill bool, ticket log.Ticket)

// Release lets a slice depart, if it is time. It reports whether it must be called again, in a millisecond.
func (q *Queue[S]) Release(now int64, synced log.Ticket, depart Depart[S]) (more bool) {
	// A loop that has only been kept from running has not seen a quiet: it must have looked at its sockets since.
	if q.open && !q.fresh && now-q.lastLoss >= Quiet {
		q.open = false
		q.Waves.open.Add(-1)
	}
	q.fresh = false
	for mayGo := synced >= q.willsUnder; mayGo && q.order.Len() > 0 && q.hasRoom(now); {
		if q.Waves.open.Load() > 0 && now-q.order.Front().since < MaxWait {
			break
		}
		q.releaseFirst(depart)
	}
	return q.open || q.order.Len() > 0
}

// Drain lets all depart.
func (q *Queue[S]) Drain(depart Depart[S]) {
	for q.order.Len() > 0 {
		q.releaseFirst(depart)
	}
}

func (q *Queue[S]) releaseFirst(depart Depart[S]) {
	s := q.order.Front().session
	*q.order.Front() = entry[S]{}
	q.order.Pop()
	if q.Remove(s) {
		hadWill, ticket := depart(s)
		q.spend(hadWill)
		if hadWill {
			q.willsUnder = ticket
		}
	}
	if q.order.Len() == 0 {
		q.order, q.waiting = ring.Ring[entry[S]]{}, nil
	}
}
