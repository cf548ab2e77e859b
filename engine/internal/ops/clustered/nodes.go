package clustered

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/cluster/member"
	"github.com/weirmq/weir/engine/internal/cluster/node"
)

// The reasons for which a request about the nodes is refused.
var (
	ErrNoCluster = errors.New("this broker is in no cluster: cluster.listen is not set")
	ErrLastReady = errors.New("no other node is ready, so clients would have none to go to")
)

// Describe returns what a node knows of its cluster. It does not wait.
func Describe(n *node.Node) api.Cluster {
	status, view := n.Member.Status(), n.View()
	c := api.Cluster{Node: n.Member.Name(), Now: time.Now().UTC(), Leader: status.Leader, Nodes: []api.Node{}}
	if last := view.LastCommit; !last.IsZero() {
		c.LastCommitAt, c.Majority = new(last.UTC()), status.Leader != "" && time.Since(last) < n.Timing.Unready
	}
	for _, m := range status.Nodes {
		if !slices.ContainsFunc(view.Peers, func(p node.Peer) bool { return p.Name == m.Name }) {
			c.Nodes = append(c.Nodes, describeAbsent(m, m.Name == c.Node && view.Draining))
		}
	}
	for _, p := range view.Peers {
		if p.Self { // of which this node knows more than it has been able to say
			p.Heard, p.Ready, p.Draining = true, view.Ready && c.Majority, view.Draining
		}
		c.Steward, c.Nodes = cmp.Or(c.Steward, p.Name), append(c.Nodes, describePeer(&p, status.Nodes))
	}
	slices.SortFunc(c.Nodes, func(a, b api.Node) int { return cmp.Compare(a.Name, b.Name) })
	return c
}

func describeAbsent(m member.Node, draining bool) api.Node {
	if !m.Voter {
		return api.Node{Name: m.Name, State: api.NodeCatchingUp, Draining: draining}
	}
	return api.Node{Name: m.Name, State: api.NodeOutOfService, Voter: true, Draining: draining}
}

func describePeer(p *node.Peer, members []member.Node) api.Node {
	i := slices.IndexFunc(members, func(m member.Node) bool { return m.Name == p.Name })
	v := api.Node{
		Name: p.Name, State: api.NodeNotReady, Voter: i >= 0 && members[i].Voter, InService: true, Ready: i >= 0 && p.Heard && p.Ready && !p.Draining,
		Draining: p.Draining, LagBytes: p.LagBytes, DifferingSettings: p.Differs,
	}
	if !p.Heard && !p.HeardAt.IsZero() {
		v.SilentSince = new(p.HeardAt.UTC())
	}
	switch {
	case i < 0:
		v.State = api.NodeRemoved
	case !p.Heard:
		v.State = api.NodeSilent
	case p.Draining:
		v.State = api.NodeDraining
	case p.Ready:
		v.State = api.NodeReady
	}
	return v
}

// Cluster is Describe for this node.
func (b *Broker) Cluster() (api.Cluster, error) {
	if b.own.Node == nil {
		return api.Cluster{}, ErrNoCluster
	}
	return Describe(b.own.Node), nil
}

// WhyUnready says why this node of a cluster admits no client, if it does not.
func (b *Broker) WhyUnready() string {
	if b.own.Node.View().Draining {
		return "this node has been drained, and admits clients once it is started again"
	}
	if err := b.CheckMajority(); err != nil {
		return err.Error()
	}
	return "this node is joining its cluster, or stopping"
}

func (b *Broker) ownReadiness(context.Context, struct{}) (bool, error) {
	view := b.own.Node.View()
	return view.Ready && !view.Draining, nil
}

// Drain sends this node's clients away, and admits no more. Without force, another must be ready for them. If the
// result names the node it is draining, even with an error.
func (b *Broker) Drain(ctx context.Context, force bool) (done api.Drained, err error) {
	if b.own.Node == nil {
		return done, ErrNoCluster
	}
	parts, lacks := b.ready.askPeers(ctx, struct{}{}) // a heartbeat would miss a drain that has only just begun
	ready := []string{}
	for _, p := range parts {
		if p.answer {
			ready = append(ready, p.node)
		}
	}
	slices.Sort(ready)
	switch {
	case ctx.Err() != nil:
		return done, ctx.Err()
	case len(ready) > 0 || force || b.own.Node.View().Draining:
	case len(lacks) > 0:
		return done, fmt.Errorf("%w (%v)", ErrLastReady, lacks)
	default:
		return done, ErrLastReady
	}
	closed, err := b.own.Node.Drain()
	return api.Drained{Node: b.name, Disconnected: closed, Ready: ready}, err
}

// Remove takes a node out of the cluster for good.
func (b *Broker) Remove(ctx context.Context, name string) error {
	if b.own.Node == nil {
		return ErrNoCluster
	}
	if err := b.CatchUp(ctx); err != nil {
		return err
	}
	switch err := b.own.Node.Remove(ctx, name); {
	case err == nil:
		return nil
	case errors.Is(err, member.ErrNoNode), errors.Is(err, member.ErrUnsafe):
		return fmt.Errorf("%.300q: %w", name, err)
	default:
		return unavailable("the node %.300q may or may not have been removed: %v", name, err)
	}
}
