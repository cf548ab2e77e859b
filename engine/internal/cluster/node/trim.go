package node

import (
	"context"
	"net/http"
	"time"
)

const (
	trimBeats = 4
	// The order is kept for a node that is away, until it has missed so much. It then takes a copy of a store.
	missedBytes     = 256 << 20
	missedPositions = 500_000
	// copyGrace is how long a peer has to start, after it has been sent a copy.
	copyGrace = time.Minute
)

// trim has the steward give up what all nodes have saved.
func (n *Node) trim() {
	for trimmed := uint64(0); n.pause(trimBeats*n.Timing.Beat, nil); {
		if floor := n.floor(); n.stewarding.Load() && floor > trimmed {
			ctx, cancel := context.WithTimeout(n.ctx, n.Timing.Fence)
			if n.Member.Trim(ctx, floor) == nil { // or the next does
				trimmed = floor
			}
			cancel()
		}
	}
}

func (n *Node) floor() uint64 {
	nodes, floor := n.Member.Status().Nodes, n.Server.Store.Saved()
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, node := range nodes {
		p := n.latest(node.Name)
		if p == nil { // since this broker started
			p = &peer{here: mark{position: n.first}}
		}
		if n.at.bytes-p.here.bytes < missedBytes && n.at.position-p.here.position < missedPositions {
			floor = min(floor, p.Saved)
		}
	}
	return floor
}

// serveStore keeps the order from the position of a copy on, until its taker can speak for itself.
func (n *Node) serveStore(w http.ResponseWriter, r *http.Request) {
	if _, caughtUp := n.lastCommit(); !caughtUp { // this node's own store may be behind the trimmed order
		http.Error(w, "this node is catching up", http.StatusServiceUnavailable)
		return
	}
	position := new(n.Server.Store.Saved())
	n.mu.Lock()
	n.held[position] = struct{}{}
	n.mu.Unlock()
	defer func() {
		time.AfterFunc(copyGrace, func() {
			n.mu.Lock()
			defer n.mu.Unlock()
			delete(n.held, position)
		})
	}()
	n.Store.ServeHTTP(w, r)
}
