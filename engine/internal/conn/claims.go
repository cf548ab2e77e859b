package conn

// A connection has budget.FreeInput bytes of its own, and a claim on the budget for a buffer beyond
// that. When the budget is short it is read only as far as its buffer goes, and stalls until
// that may grow.
//
// The claims that we are waiting to read into clear only if their clients send. So each shard
// reviews its claims, and closes the clients whose slowness keeps others waiting.

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/weirmq/weir/engine/internal/base/hangup"
	"github.com/weirmq/weir/engine/internal/conn/budget"
)

const (
	// A client is slow if it fills less than one part in leastFill of its buffer in
	// fillPeriod milliseconds. Right after many have been, more are likely to be in line, and
	// each batch of them has only shortFillPeriod.
	leastFill       = 16
	fillPeriod      = 3000
	shortFillPeriod = 1000
	// leastNarrowFill is enough from a client whose window is kept narrow: one window for each of a few round trips.
	leastNarrowFill = 32 << 10
	// reviewPeriod is the milliseconds between two reviews.
	reviewPeriod = 250
)

// A claim is a connection's share of the budget.
type claim struct {
	budget.Share
	// had is the length of the input at the time since, when the client last kept up.
	had   int
	since int64
}

// Room returns how many bytes the connection can keep. The transport asks before it reads
// more than a few KiB at once.
func (c *Conn) Room() int {
	switch {
	case c.session == nil || c == c.set.leaving:
		return math.MaxInt
	case c.stall != nil:
		return max(0, parkInput-len(c.input()))
	case c.set.server.inputBudget.IsAmple():
		return math.MaxInt
	}
	return max(smallPacket, cap(c.input())-len(c.input()))
}

// claim returns the connection's claim, which it makes if there is none.
func (c *Conn) claim() *claim {
	s := c.set
	if !c.claimed {
		c.claimed, s.claims[c] = true, &claim{Share: budget.Share{Shard: s.Index}, since: s.Env.Now}
		if !s.review.Pending() {
			s.Timers.Set(&s.review, s.Env.Now+reviewPeriod)
		}
	}
	return s.claims[c]
}

func (c *Conn) dropClaim() {
	c.set.server.inputBudget.Set(&c.claim().Share, 0)
	c.claimed = false
	delete(c.set.claims, c)
}

// claimInput charges a buffer that is there already.
func (c *Conn) claimInput() {
	c.set.server.inputBudget.Set(&c.claim().Share, int64(cap(c.input())-budget.FreeInput))
}

// mayHold reports whether the buffer may grow to size. If not, and wait is set, the
// connection stalls until it may.
func (c *Conn) mayHold(size int, wait bool) bool {
	if size <= budget.FreeInput {
		return true
	}
	shared, share := c.set.server.inputBudget, &c.claim().Share
	if c == c.set.exempt {
		shared.Set(share, int64(size-budget.FreeInput))
		return true
	}
	granted := shared.Grow(share, int64(size-budget.FreeInput), wait)
	if !granted && wait {
		c.stallOn(stall{share: share})
	}
	return granted
}

// growIfFull makes room for more of an unfinished packet before that is read, or stalls.
func (c *Conn) growIfFull() {
	if c.stall != nil || len(c.input()) < cap(c.input()) || len(c.input()) < budget.FreeInput {
		return
	}
	if size := min(2*len(c.input()), c.need()); c.mayHold(size, true) {
		c.keepInput(append(make([]byte, 0, size), c.input()...))
	}
}

// keptUp starts a new period in which the client must fill its part of the buffer.
func (c *Conn) keptUp() {
	cl := c.claim()
	cl.had, cl.since = len(c.input()), c.set.Env.Now
}

// noteProgress follows a read into a buffer that has a claim.
func (c *Conn) noteProgress() {
	if len(c.input())-c.claim().had >= cap(c.input())/leastFill {
		c.keptUp()
	}
}

// isSlow reports whether the client, and not the broker, has left a packet unfinished for long.
func (c *Conn) isSlow() bool {
	now, period := c.set.Env.Now, int64(fillPeriod)
	if now < c.set.strictUntil {
		period = shortFillPeriod
	}
	return c.claimed && c.stall == nil && now-c.claim().since >= period
}

// A narrowLink is one whose receive window the broker may keep small.
type narrowLink interface {
	HeldBack() (refused, unread bool)
}

// wasHeldBack reports whether it is such a window that has made the client slow.
func (c *Conn) wasHeldBack() bool {
	link, ok := c.link.(narrowLink)
	if !ok {
		return false
	}
	refused, unread := link.HeldBack()
	return unread || refused && len(c.input())-c.claim().had >= leastNarrowFill
}

type claimReviewer struct{ set *Set }

// Timeout implements shard.Timed.
func (r claimReviewer) Timeout() {
	s := r.set
	var slow []*Conn
	for c := range s.claims {
		if !c.isSlow() {
			continue
		}
		if c.wasHeldBack() {
			c.keptUp()
		} else {
			slow = append(slow, c)
		}
	}
	slices.SortFunc(slow, func(a, b *Conn) int {
		return cmp.Or(cmp.Compare(b.charged(), a.charged()), cmp.Compare(a.session.Index, b.session.Index))
	})
	s.closeSlow(slow)
	if len(s.claims) > 0 {
		s.Timers.Set(&s.review, s.Env.Now+reviewPeriod)
	}
}

// closeSlow takes the slow connections, largest first. While packets wait they may keep 1/64
// of the budget, which leaves each rank most of its room, but not the right to overdraw it.
// While none waits, one is closed only if it has stopped with most of an overdrawn budget.
func (s *Set) closeSlow(slow []*Conn) {
	shared := s.server.inputBudget
	waiting, overdrawn := shared.Contention()
	var held int64
	for _, c := range slow {
		held += c.charged()
	}
	many := waiting && len(slow) > 1 && held > s.inputPart/32
	for _, c := range slow {
		size := c.charged()
		obstructs := waiting && (held > s.inputPart/64 || c.claimed && &c.claim().Share == overdrawn)
		stopped := shared.IsOverdrawn() && size > shared.Limit()/2 && s.Env.Now-c.lastHeard >= fillPeriod
		held -= size
		if !obstructs && !stopped {
			continue
		}
		heard := c.lastHeard
		c.readPending()
		if (obstructs || c.lastHeard == heard) && c.isSlow() {
			c.Close(hangup.MaxInputMemory, fmt.Sprintf(
				"limits.max_input_memory is short, and the client has stopped or nearly stopped after %d bytes of a packet of %d", len(c.input()), c.need()))
		}
	}
	if many {
		s.strictUntil = s.Env.Now + fillPeriod
	}
}
