package node

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/engine/internal/base/hangup"
	"github.com/weirmq/weir/engine/internal/conn"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/state"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/engine/internal/shard/dispatch"
)

// The causes for which a node's broker stops, and another may start in its place.
var (
	ErrCutOff = errors.New("this node cannot reach a majority of its cluster")
	ErrFenced = errors.New("the cluster has taken this node for dead")
	ErrWorn   = errors.New("this run of the node has used up its session numbers")
)

// Options connects a Node to the rest of its broker.
type Options struct {
	Logger *slog.Logger
	Server *conn.Server
	// Steward starts the bridges and the webhooks. It is called once at most.
	Steward func()
	// Absorb brings the broker's copies of users and the like up to date. take returns the last value of each
	// object of a kind that has changed, and must be called under the lock of whoever changes those.
	Absorb func(take func(record.ObjectKind) map[string][]byte) error
	// Ready is told whenever the node begins or ceases to admit clients.
	Ready func(bool)
	// Store answers a peer that needs a copy of the store.
	Store http.Handler
}

// Node is a broker's part in a cluster.
type Node struct {
	*Process
	Options
	// Mux has what peers may ask, under member.BrokerPath.
	Mux *http.ServeMux
	log *log.Log
	id  uint64

	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
	// These ask for a heartbeat, a look at the orphans and a look at the node's own state, ahead of time.
	beatNow, adoptNow, judgeNow chan struct{}
	// locking holds a token from Lock to Unlock.
	locking chan struct{}

	// run is the number of this node's, or 0 before it has begun.
	run atomic.Uint64
	// settled says that what the node found as it joined has been dealt with, and stewarding that
	// Options.Steward has returned.
	settled, stewarding, ready atomic.Bool
	stopping, leaving          atomic.Bool
	// runsChanged says that one has begun or ended since the urgent orphans were sought.
	runsChanged atomic.Bool
	digests     atomic.Pointer[map[string]uint64]
	objects     changedObjects
	counts      counts

	mu   sync.Mutex
	runs []state.Run
	heard
}

// New makes a server's broker a node. Its store has not been started or used.
func New(p *Process, opts Options) *Node {
	n := &Node{
		Process: p, Options: opts, Mux: http.NewServeMux(), log: opts.Server.Log, id: rand.Uint64() | 1,
		beatNow: make(chan struct{}, 1), adoptNow: make(chan struct{}, 1), judgeNow: make(chan struct{}, 1),
		locking: make(chan struct{}, 1),
	}
	n.ctx, n.cancel = context.WithCancel(context.Background())
	n.init()
	n.objects.init()
	n.digests.Store(new(map[string]uint64))
	hub := opts.Server.Hub
	hub.Store.Replicate(store.Replica{
		Order: p.Member, Cluster: p.Member.ID(), Pacer: n, Tell: n.tell, Replaces: p.replaces,
		Local: state.Local{
			Node: n.id, Shards: len(hub.Shards), Overhears: hub.Overhears, Curious: &hub.Curious,
			WantsOrigin: func(header *record.Session) bool { return dispatch.WantsOrigin(header.ClientID, header.User) },
		},
	})
	n.readRuns()
	opts.Server.Cluster = n
	n.route()
	return n
}

// Start joins the cluster, once that can be reached. The log and the loops are running.
func (n *Node) Start() {
	n.countNodes()
	n.Member.Serve(n.Mux)
	for _, f := range []func(){n.beat, n.judge, n.join, n.absorb, n.trim} {
		n.running.Go(f)
	}
}

func nudge(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// pause waits for a time or a nudge, which may be nil, and reports whether the node still runs.
func (n *Node) pause(d time.Duration, nudged <-chan struct{}) bool {
	select {
	case <-time.After(d):
	case <-nudged:
	case <-n.ctx.Done():
	case <-n.log.Failed():
	}
	return n.ctx.Err() == nil && n.log.Err() == nil
}

func (n *Node) readRuns() (runs []state.Run) {
	n.Server.Store.WithState(func(st *state.State) { runs = st.Runs(n.Member.ID()) })
	n.mu.Lock()
	defer n.mu.Unlock()
	n.runs = runs
	return runs
}

// tell implements store.Replica.
func (n *Node) tell(news *state.News) {
	n.Server.Absorb(news)
	n.objects.add(news.Objects)
	if !news.Runs {
		return
	}
	n.mu.Lock()
	before := n.runs
	n.mu.Unlock()
	runs := n.readRuns()
	n.runsChanged.Store(true)
	own := slices.IndexFunc(runs, func(r state.Run) bool { return r.Node == n.id })
	switch {
	case own >= 0 && n.run.Load() == 0:
		n.log.Joined(runs[own].Number)
		n.run.Store(runs[own].Number)
	case own < 0 && n.run.Load() != 0 && !n.leaving.Load():
		n.log.Fail(ErrFenced)
	case own >= 0:
		n.logChanges(before, runs)
	}
	nudge(n.adoptNow)
	nudge(n.judgeNow)
}

func (n *Node) logChanges(before, after []state.Run) {
	lacks := func(runs []state.Run, r state.Run) bool {
		return !slices.ContainsFunc(runs, func(other state.Run) bool { return other.Number == r.Number })
	}
	for _, r := range before {
		if lacks(after, r) {
			n.Logger.Info("a node is out of service", "node", r.Name)
		}
	}
	for _, r := range after {
		if lacks(before, r) {
			n.Logger.Info("a node is in service", "node", r.Name)
		}
	}
}

// join begins the node's run once it has caught up, and then looks after the orphans.
func (n *Node) join() {
	for n.run.Load() == 0 {
		if !n.pause(n.Timing.Beat, n.adoptNow) {
			return
		}
		if _, caughtUp := n.lastCommit(); caughtUp && n.run.Load() == 0 {
			var join *record.Join
			n.Server.Store.WithState(func(st *state.State) { join = st.NextJoin(n.Member.Name()) })
			ctx, cancel := context.WithTimeout(n.ctx, n.Timing.silent())
			_ = n.log.ProposeJoin(ctx, join) // if it has not counted, the next does
			cancel()
		}
	}
	n.awaitPeersRoom()
	n.adoptOrphans()
}

// AwaitRun returns once the node has joined, or is stopping.
func (n *Node) AwaitRun() {
	for waits := true; waits && n.run.Load() == 0 && !n.stopping.Load(); {
		waits = n.pause(n.Timing.Beat/10, nil)
	}
}

// judge keeps the node's readiness, gives up if it is cut off, and fences the runs that have fallen silent or
// whose nodes have been removed.
func (n *Node) judge() {
	for n.pause(n.Timing.Beat/4, n.judgeNow) {
		if n.run.Load() == 0 {
			continue
		}
		last, _ := n.lastCommit()
		patience := n.Timing.GiveUp
		if n.stopping.Load() {
			patience /= 3
		}
		switch {
		case time.Since(last) > patience:
			n.log.Fail(ErrCutOff)
		case n.log.SessionsMade() >= 1<<(record.RunShift-1):
			n.log.Fail(ErrWorn)
		}
		n.shareRoom()
		ready := n.settled.Load() && !n.draining.Load() && !n.stopping.Load() && time.Since(last) < n.Timing.Unready
		if ready = ready && (n.ready.Load() || !n.awaitsSteward()); n.ready.Swap(ready) != ready {
			n.Ready(ready)
			nudge(n.beatNow)
		}
		for _, r := range n.takeSilent() {
			n.Logger.Warn("a node has been silent for too long; its clients count as lost", "node", r.Name, "after", n.Timing.Fence)
			n.counts.fences.Add(1)
			n.propose(&record.Fence{Run: r.Number})
		}
		for _, r := range n.takeRemoved() {
			n.propose(&record.Fence{Run: r.Number})
		}
	}
}

func (n *Node) propose(r record.Record) {
	n.log.Append(0, r, true)
	n.log.RequestCommit()
}

// Refusal implements conn.Cluster.
func (n *Node) Refusal() (cause hangup.Cause, detail string) {
	switch {
	case n.draining.Load():
		return hangup.Drained, "this node is being drained; use another"
	case !n.ready.Load():
		return hangup.NoMajority, "this node is not in service, or cannot reach a majority of its cluster; use another"
	}
	return 0, ""
}

// Drain sends the node's clients away, and admits no more until the program is started again.
func (n *Node) Drain() (closed int, err error) {
	n.draining.Store(true)
	n.Ready(false)
	nudge(n.judgeNow)
	if n.run.Load() == 0 {
		return 0, nil
	}
	return n.Server.Drain()
}

// Remove takes a node out of the cluster for good. If that is another, it then waits briefly for the end of its run.
func (n *Node) Remove(ctx context.Context, name string) error {
	if err := n.Member.Remove(ctx, name); err != nil || name == n.Member.Name() {
		return err
	}
	nudge(n.judgeNow)
	runs := func() bool { return n.hasRun(func(r state.Run) bool { return r.Name == name }) }
	for start := time.Now(); runs() && time.Since(start) < n.Timing.Unready; {
		if !n.pause(n.Timing.Beat/100, nil) {
			break
		}
	}
	return nil
}

// BeginStop has the node wait less long for a majority, which may be stopping too.
func (n *Node) BeginStop() { n.stopping.Store(true) }

// Stop ends the node's run, if the cluster can be told, so that its sessions are adopted at once. It then stops the log.
func (n *Node) Stop() {
	n.Member.Serve(nil)
	if run := n.run.Load(); run != 0 && n.log.Err() == nil {
		n.leaving.Store(true)
		n.propose(&record.Fence{Run: run})
		own := func(r state.Run) bool { return r.Number == run }
		for waits := true; waits && n.hasRun(own); { // no later batch of its own would be applied
			waits = n.pause(n.Timing.Beat/100, nil)
		}
	}
	n.cancel()
	n.log.Stop()
	n.running.Wait()
	n.Server.Replies.Forget()
}

func (n *Node) hasRun(wanted func(state.Run) bool) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.ContainsFunc(n.runs, wanted)
}

// Describe tells the node of its settings, as a digest for each part that all nodes should have alike.
func (n *Node) Describe(digests map[string]uint64) { n.digests.Store(&digests) }
