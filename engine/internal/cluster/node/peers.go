package node

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/engine/internal/cluster/member"
	"github.com/weirmq/weir/engine/internal/durable/state"
)

// settlePath answers once the node has applied the order up to a position, and acted on that.
const settlePath = member.BrokerPath + "settle"

func (n *Node) route() {
	n.Mux.HandleFunc("GET "+member.StorePath, n.serveStore)
	n.Mux.HandleFunc("GET "+settlePath, func(w http.ResponseWriter, r *http.Request) {
		position, _ := strconv.ParseUint(r.URL.Query().Get("position"), 10, 64) // 0 asks only whether it runs
		reached := func(st *state.State) bool { return st.Entry(n.Member.ID()).Position >= position }
		if err := n.reach(r.Context(), reached); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	})
}

func (n *Node) position() (position uint64) {
	n.Server.Store.WithState(func(st *state.State) { position = st.Entry(n.Member.ID()).Position })
	return position
}

// reach waits for a state, and until the node has acted on all that led to it.
func (n *Node) reach(ctx context.Context, wanted func(*state.State) bool) error {
	reached := func() (is bool) {
		n.Server.Store.WithState(func(st *state.State) { is = wanted(st) })
		return is
	}
	for applied := n.log.Applied(); !reached(); applied = n.log.Applied() {
		select {
		case <-applied:
		case <-n.log.Failed():
			return n.log.Err()
		case <-ctx.Done():
			return ctx.Err()
		case <-n.ctx.Done():
			return n.ctx.Err()
		}
	}
	if err := n.log.Settle(); err != nil {
		return err
	}
	return n.objects.await(ctx)
}

// CatchUp waits until this node has acted on all that any node had committed before the call.
func (n *Node) CatchUp(ctx context.Context) error {
	if err := n.log.FlushWithin(ctx); err != nil {
		return err
	}
	return n.objects.await(ctx)
}

// Settle waits until the other nodes that answer have acted on all that this one has applied. One that does not
// answer acts on it as soon as it can commit, and admits nobody before.
func (n *Node) Settle(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, n.Timing.Unready)
	defer cancel()
	position := n.position()
	var asking sync.WaitGroup
	for _, p := range n.View().Peers {
		if p.Heard && !p.Self {
			asking.Go(func() { askToSettle(ctx, n.Member, p.Name, position) })
		}
	}
	asking.Wait()
}

// askToSettle returns the status of the answer, or 0 without one.
func askToSettle(ctx context.Context, m member.Member, name string, position uint64) (status int) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("https://%s%s?position=%d", name, settlePath, position), nil)
	if err != nil {
		return 0
	}
	answer, err := m.Peers().RoundTrip(request)
	if err != nil {
		return 0
	}
	_ = answer.Body.Close() // the status says all
	return answer.StatusCode
}

// FindDonor reports whether another node has a broker running, whose store could be copied, and whether any has
// answered at all. It asks all at once, so that a silent one hides no other.
func (p *Process) FindDonor() (found, answered bool) {
	ctx, cancel := context.WithTimeout(p.Life, p.Timing.Unready)
	defer cancel()
	others := slices.DeleteFunc(p.Member.Status().Nodes, func(node member.Node) bool { return node.Name == p.Member.Name() })
	statuses := make(chan int, len(others))
	for _, node := range others {
		go func() { statuses <- askToSettle(ctx, p.Member, node.Name, 0) }()
	}
	for range others {
		status := <-statuses
		if status == http.StatusOK {
			return true, true
		}
		answered = answered || status != 0
	}
	return false, answered
}

type counts struct {
	asked, seized, adopted, fences atomic.Uint64
	held                           atomic.Int64
}

// View is what a node knows of its cluster, from the order.
type View struct {
	// Peers has the nodes in service, the steward first.
	Peers []Peer
	// Ready says that this node admits clients, and LastCommit is when it last could commit, or zero.
	Ready, Draining bool
	LastCommit      time.Time
	// Stewarding says that it has started the bridges and the webhooks.
	Stewarding bool
	// Applied is its position in the order.
	Applied uint64
	// Asked, Seized and Adopted count sessions, and Fences the runs that it has proposed to end. Held is about how
	// long its proposals have waited for peers that lag.
	Asked, Seized, Adopted, Fences uint64
	Held                           time.Duration
}

// Peer is a node that has a run.
type Peer struct {
	Name string
	// Self is also set for this node's earlier run, which lasts until it has joined.
	// Heard says that it is not silent. The rest is what it said last, at HeardAt, which may be zero.
	Self, Heard, Ready, Draining bool
	HeardAt                      time.Time
	// LagBytes is about how much of the order it had yet to apply.
	LagBytes int64
	// Differs has the parts of the settings that are not the same there.
	Differs []string
}

// View does not wait.
func (n *Node) View() View {
	c := &n.counts
	v := View{
		Ready: n.ready.Load(), Draining: n.draining.Load(), Stewarding: n.stewarding.Load(),
		Asked: c.asked.Load(), Seized: c.seized.Load(), Adopted: c.adopted.Load(), Fences: c.fences.Load(), Held: time.Duration(c.held.Load()),
	}
	v.LastCommit, _ = n.lastCommit()
	n.mu.Lock()
	defer n.mu.Unlock()
	v.Applied = n.at.position
	for _, r := range n.runs {
		p := n.peer(r.Node)
		v.Peers = append(v.Peers, Peer{
			Name: r.Name, Self: r.Name == n.Member.Name(), Heard: n.isHeard(p), Ready: p.Ready, Draining: p.Draining, HeardAt: p.heardAt,
			LagBytes: n.lag(p), Differs: p.differs,
		})
	}
	return v
}
