package clustered

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/weirmq/weir/engine/internal/cluster/node"
	"github.com/weirmq/weir/engine/internal/durable/state"
	"github.com/weirmq/weir/engine/internal/ops/why"
)

// A part is one node's answer.
type part[A any] struct {
	node   string
	answer A
}

// gaps are the causes, in plain words, for which some parts are not the whole.
type gaps []string

// String is empty if there are none.
func (g gaps) String() string { return strings.Join(g, "; ") }

func silence(p node.Peer) string {
	if p.HeardAt.IsZero() {
		return fmt.Sprintf("the node %s is silent", p.Name)
	}
	return fmt.Sprintf("the node %s has been silent for %v", p.Name, time.Since(p.HeardAt).Round(100*time.Millisecond))
}

// askPeers asks the other nodes that are in service, all at once. No other has a session.
func (c call[Q, A]) askPeers(ctx context.Context, q Q) (parts []part[A], lacks gaps) {
	if c.broker.own.Node == nil {
		return nil, nil
	}
	peers := c.broker.own.Node.View().Peers
	answers, failures := make([]A, len(peers)), make([]error, len(peers))
	var asking sync.WaitGroup
	for i, p := range peers {
		if !p.Self && p.Heard {
			asking.Go(func() { answers[i], failures[i] = c.ask(ctx, p.Name, q) })
		}
	}
	asking.Wait()
	for i, p := range peers {
		switch {
		case p.Self:
		case !p.Heard:
			lacks = append(lacks, silence(p))
		case failures[i] != nil:
			lacks = append(lacks, failures[i].Error())
		default:
			parts = append(parts, part[A]{p.Name, answers[i]})
		}
	}
	return parts, lacks
}

// askAll returns this node's part, and then those of its peers. Only a failure of its own is an error.
func (c call[Q, A]) askAll(ctx context.Context, q Q) (parts []part[A], lacks gaps, err error) {
	var asking sync.WaitGroup
	asking.Go(func() { parts, lacks = c.askPeers(ctx, q) })
	own, err := c.own(ctx, q)
	asking.Wait()
	return append([]part[A]{{c.broker.name, own}}, parts...), lacks, err
}

// gather is askAll for a question about all sessions.
func (c call[Q, A]) gather(ctx context.Context, q Q) (parts []part[A], lacks gaps, err error) {
	if err := c.broker.CatchUp(ctx); err != nil {
		return nil, nil, err
	}
	orphans, err := c.broker.awaitOrphans(ctx)
	if err != nil {
		return nil, nil, err
	}
	parts, lacks, err = c.askAll(ctx, q)
	if orphans > 0 {
		lacks = append(lacks, "no node has yet adopted "+why.Counted(orphans, "session")+" of one that is out of service")
	}
	return parts, lacks, err
}

// awaitOrphans waits briefly for the sessions of a node that is gone to be adopted, and returns how many have not
// been. Those that are only moving with their clients are like any that come and go during a walk.
func (b *Broker) awaitOrphans(ctx context.Context) (orphans int, err error) {
	for began := time.Now(); b.own.Node != nil && err == nil; err = b.pause(ctx) {
		orphans = 0
		b.own.Operator.Store.WithState(func(st *state.State) {
			st.Orphans(1, func(h *state.Holder) bool {
				if !h.Freed && h.ClientID != "" {
					orphans++
				}
				return false
			})
		})
		if orphans == 0 || time.Since(began) > b.own.Node.Timing.Yield {
			break
		}
	}
	return orphans, err
}
