package node

// A change to users, roles, bans or tokens reads a node's copy of them, and logs whole values. So the nodes share
// one lock, which the order hands to the runs in the order of their asking.
//
// Apply need not check who holds it. A run loses the lock only by its own record, which comes behind its change, or
// by its fence, behind which none of its batches count. The price is that a node which dies with the lock keeps it
// until then.

import (
	"context"

	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/state"
)

// Lock waits until this node's copies have every change, and no other caller on any node can make one. Unless it
// fails, Unlock must follow.
func (n *Node) Lock(ctx context.Context) error {
	if n.run.Load() == 0 {
		return log.ErrNotJoined
	}
	select {
	case n.locking <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	n.log.Append(0, &record.Lock{Wanted: true}, true)
	err := n.log.FlushWithin(ctx) // or the state could still show the last caller's hold
	if err == nil {
		err = n.reach(ctx, func(st *state.State) bool { return st.HoldsLock(n.id) })
	}
	if err != nil {
		n.Unlock()
	}
	return err
}

// Unlock does not wait.
func (n *Node) Unlock() {
	n.propose(&record.Lock{})
	<-n.locking
}
