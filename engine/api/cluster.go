package api

import "time"

// WarningHeader names the header with which a cluster's node says that its answer lacks another node, or may be
// out of date, or that it has none because of the state of the cluster.
const WarningHeader = "Weir-Warning"

// Cluster is the answer to GET /cluster: what one node knows of them all.
type Cluster struct {
	// Node is the one that has answered.
	Node string    `json:"node"`
	Now  time.Time `json:"now"`
	// Majority says that this node can commit. Without one, the rest is what it heard last.
	Majority     bool       `json:"majority"`
	LastCommitAt *time.Time `json:"last_commit_at,omitempty"`
	// Leader orders the log, and Steward runs the bridges and the webhooks. Either is empty if none is known.
	Leader  string `json:"leader,omitempty"`
	Steward string `json:"steward,omitempty"`
	// Nodes is in the order of their names.
	Nodes []Node `json:"nodes"`
}

// Node is one node of a cluster.
type Node struct {
	// Name is the address by which its peers reach it.
	Name  string    `json:"name"`
	State NodeState `json:"state"`
	// Voter says that it counts towards a majority, InService that it may own sessions, and Ready that it admits clients.
	Voter     bool `json:"voter"`
	InService bool `json:"in_service"`
	Ready     bool `json:"ready"`
	Draining  bool `json:"draining"`
	// SilentSince is there while it is silent, if it has been heard at all.
	SilentSince *time.Time `json:"silent_since,omitempty"`
	// LagBytes is about how much of the cluster's log it has yet to apply. It is 0 unless the node is in service.
	LagBytes int64 `json:"lag_bytes"`
	// DifferingSettings has the parts of its settings that are not as on the node that has answered.
	DifferingSettings []string `json:"differing_settings,omitempty"`
}

// NodeState sums a node up.
type NodeState string

// The states.
const (
	NodeReady        NodeState = "ready"          // it admits clients
	NodeNotReady     NodeState = "not_ready"      // it is in service, but starting, stopping or without a majority
	NodeDraining     NodeState = "draining"       // it admits no client until it is started again
	NodeSilent       NodeState = "silent"         // it has missed heartbeats, and keeps its sessions until it is fenced
	NodeOutOfService NodeState = "out_of_service" // it has stopped, has been fenced, or has yet to join
	NodeCatchingUp   NodeState = "catching_up"    // it has been admitted, and does not vote yet
	NodeRemoved      NodeState = "removed"        // it is no member any more, and has yet to be fenced
)

// Drained is the answer to POST /cluster/drain.
type Drained struct {
	// Node is the one that was asked, and has been drained.
	Node         string `json:"node"`
	Disconnected int    `json:"disconnected"`
	// Ready has the other nodes that admit clients.
	Ready []string `json:"ready"`
}

// RemovedNode is the answer to DELETE /cluster/nodes/{name}.
type RemovedNode struct {
	Name string `json:"name"`
}
