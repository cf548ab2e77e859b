package node

import (
	"slices"
	"time"

	"github.com/weirmq/weir/engine/internal/durable/state"
)

// shareRoom lets this node use what the others leave of session.max_offline, so that it need end no session
// to adopt a dead node's, and go by their disks, so that it need lower no will that a majority has room for.
func (n *Node) shareRoom() {
	n.mu.Lock()
	defer n.mu.Unlock()
	var elsewhere int64
	majority := n.nodes/2 + 1
	spares := make([]int64, majority) // zeros, in case too few are heard
	for _, r := range n.runs {
		if r.Node == n.id {
			continue
		}
		p := n.peer(r.Node)
		if elsewhere += p.Offline; p.current && p.silence <= n.Timing.silent() { // not isHeard, which fails in an election
			spares = append(spares, p.Spare)
		}
	}
	n.Server.Offline().Share(n.mostNodes, elsewhere)
	slices.Sort(spares)
	n.Server.Store.SetPeers(max(0, n.nodes-1), spares[len(spares)-majority])
}

// awaitPeersRoom gives the others time to say what room they have, if this node has none. It is about to publish the
// wills of its last run.
func (n *Node) awaitPeersRoom() {
	someUnheard := func() bool {
		n.mu.Lock()
		defer n.mu.Unlock()
		return slices.ContainsFunc(n.runs, func(r state.Run) bool { return r.Node != n.id && !n.peer(r.Node).current })
	}
	for start := time.Now(); n.Server.Store.Spare() == 0 && someUnheard() && time.Since(start) < n.Timing.silent(); {
		if !n.pause(n.Timing.Beat/10, nil) {
			return
		}
	}
}
