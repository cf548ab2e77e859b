package metrics

import (
	"github.com/VictoriaMetrics/metrics"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/cluster/node"
	"github.com/weirmq/weir/engine/internal/ops/clustered"
)

// AttachNode adds the figures of a cluster's node.
func (m *Metrics) AttachNode(n *node.Node) { m.node.Store(n) }

// cluster writes what this node knows, and asks no other.
func (p page) cluster(n *node.Node) {
	if n == nil {
		return
	}
	c, view, status := clustered.Describe(n), n.View(), n.Member.Status()
	p.gauge("weir_cluster_quorum", "1 while this node knows a leader and can commit.", oneIf(c.Majority))
	p.gauge("weir_cluster_has_leader", "1 while this node knows a leader.", oneIf(c.Leader != ""))
	p.gauge("weir_cluster_is_leader", "1 while this node is the leader.", oneIf(c.Leader == c.Node))
	p.gauge("weir_cluster_is_steward", "1 while this node runs the bridges and the webhooks.", oneIf(view.Stewarding))
	p.gauge("weir_cluster_draining", "1 once this node has been drained.", oneIf(view.Draining))
	p.counter("weir_cluster_leader_changes_total", "Changes of leader that this node has seen.", status.LeaderChanges)
	p.nodes(c.Nodes)
	var unapplied uint64
	if view.Applied != 0 { // or this broker has yet to learn its place
		unapplied = status.Newest - min(status.Newest, view.Applied)
	}
	p.gauge("weir_cluster_unapplied_entries", "Entries of the cluster's log that this node has and has yet to apply.", int64(unapplied))
	p.gauge("weir_cluster_log_bytes", "Size of the cluster's log on this node's disk, beside weir_wal_bytes.", status.Bytes)
	p.family("weir_cluster_held_seconds_total", "counter", "Time that this node's commits have waited for a node that lags.")
	metrics.WriteCounterFloat64(p, "weir_cluster_held_seconds_total", view.Held.Seconds())
	p.counter("weir_cluster_fences_total", "Times that this node has proposed to take a silent one for dead.", view.Fences)
	p.counter("weir_cluster_rejoins_total", "Times that this process has left the cluster and begun again.", n.Rejoins.Load())
	p.counter("weir_cluster_sessions_asked_total", "Sessions that this node has asked of another for their clients.", view.Asked)
	p.counter("weir_cluster_sessions_seized_total", "Sessions that this node has taken from one that did not yield them.", view.Seized)
	p.counter("weir_cluster_sessions_adopted_total", "Sessions that have come to this node, with their clients or from a node that is gone.", view.Adopted)
}

func (p page) nodes(all []api.Node) {
	count := func(name, help string, counts func(api.Node) bool) {
		var total int64
		for _, n := range all {
			total += oneIf(n.State != api.NodeRemoved && counts(n))
		}
		p.gauge(name, help, total)
	}
	count("weir_cluster_nodes", "Members of the cluster.", func(api.Node) bool { return true })
	count("weir_cluster_voters", "Members that count towards a majority.", func(n api.Node) bool { return n.Voter })
	count("weir_cluster_nodes_in_service", "Members that are in service and not silent.", func(n api.Node) bool { return n.InService && n.State != api.NodeSilent })
	count("weir_cluster_nodes_ready", "Members that admit clients.", func(n api.Node) bool { return n.Ready })
	each := func(name, help string, value func(api.Node) int64) {
		p.family(name, "gauge", help)
		for _, n := range all {
			p.sample(name, uint64(value(n)), "node", n.Name)
		}
	}
	each("weir_cluster_lag_bytes", "About how much of the cluster's log a node in service has yet to apply.", func(n api.Node) int64 { return n.LagBytes })
	each("weir_cluster_differing_settings", "Parts of a node's settings that are not as on this one.", func(n api.Node) int64 { return int64(len(n.DifferingSettings)) })
}
