package admin

// A request that waits for a device's reply stands aside: its connection counts against a bound of
// its own and against no other, so that any number of slow devices leave the API to operators.

import (
	"slices"

	"github.com/weirmq/weir/engine/internal/base/machine"
)

const (
	mostWaiting = 1024
	// waitingShare divides the process's descriptors into the part that waiting requests may have.
	waitingShare = 32
)

// MaxWaiting bounds the descriptors, beyond MaxConnections, of the requests that wait for a reply.
func MaxWaiting() int {
	if descriptors, known := machine.Descriptors(); known {
		return max(1, min(mostWaiting, descriptors/waitingShare))
	}
	return mostWaiting
}

// reserveWait takes one of the places of those that wait, or reports that none is free.
func (c *connection) reserveWait() bool {
	l := c.owner
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiting >= l.maxWaiting {
		return false
	}
	l.waiting++
	c.waits = true
	return true
}

// standAside gives up the connection's ordinary place, after reserveWait.
func (c *connection) standAside() {
	l := c.owner
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open = slices.DeleteFunc(l.open, func(other *connection) bool { return other == c })
}

// endWait gives the connection an ordinary place again. If those are few it reports false, and the
// connection keeps the one that it has until it is closed, which the caller must see to.
func (c *connection) endWait() bool {
	l := c.owner
	l.mu.Lock()
	defer l.mu.Unlock()
	if !slices.Contains(l.open, c) {
		if !c.waits || len(l.open) >= maxAuthorized {
			return false
		}
		l.open = append(l.open, c)
	}
	l.releaseWait(c)
	return true
}

func (l *connections) releaseWait(c *connection) {
	if c.waits {
		c.waits = false
		l.waiting--
	}
}
