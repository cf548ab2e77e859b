package node

import (
	"context"
	"fmt"
	"sync"

	"github.com/weirmq/weir/engine/internal/durable/record"
)

// changedObjects has the changes to users and the like that the broker's own copies may lack. Only the last
// value of each is kept, so a change that this node has made itself is never undone by an earlier one.
type changedObjects struct {
	mu     sync.Mutex
	values map[record.ObjectKind]map[string][]byte
	// absorbed is closed once all changes so far have been, and added says that there are some.
	absorbed chan struct{}
	added    chan struct{}
	waiting  bool
}

func (c *changedObjects) init() {
	c.values, c.absorbed, c.added = make(map[record.ObjectKind]map[string][]byte), make(chan struct{}), make(chan struct{}, 1)
	close(c.absorbed)
}

func (c *changedObjects) add(objects record.Objects) {
	if len(objects) == 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, o := range objects {
		if c.values[o.Kind] == nil {
			c.values[o.Kind] = make(map[string][]byte)
		}
		c.values[o.Kind][o.Name] = o.Value
	}
	if !c.waiting {
		c.waiting, c.absorbed = true, make(chan struct{})
		nudge(c.added)
	}
}

func (c *changedObjects) take(kind record.ObjectKind) map[string][]byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer delete(c.values, kind)
	return c.values[kind]
}

// await waits until the changes so far have been absorbed.
func (c *changedObjects) await(ctx context.Context) error {
	c.mu.Lock()
	absorbed := c.absorbed
	c.mu.Unlock()
	select {
	case <-absorbed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (n *Node) absorb() {
	c := &n.objects
	for {
		select {
		case <-c.added:
		case <-n.ctx.Done():
			return
		}
		c.mu.Lock()
		absorbed := c.absorbed
		c.waiting = false
		c.mu.Unlock()
		if err := n.Absorb(c.take); err != nil && n.ctx.Err() == nil { // or the node would admit whom the others refuse
			n.log.Fail(fmt.Errorf("taking up the cluster's users, bans and tokens: %w", err))
		}
		close(absorbed)
	}
}
