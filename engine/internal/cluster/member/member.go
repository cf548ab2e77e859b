// Package member says what a broker needs of the cluster that it is a node of. Package etcd provides
// that, and the two are apart so that a program with a single broker does not link etcd.
package member

import (
	"context"
	"errors"
	"net/http"

	"github.com/weirmq/weir/engine/internal/durable/log"
)

// Dir is the subdirectory of a data directory in which a Member keeps its files.
const Dir = "cluster"

// The errors of Remove.
var (
	ErrNoNode = errors.New("the cluster has no such node")
	ErrUnsafe = errors.New("the cluster would be left without a majority")
)

// Member is one process's place in a cluster. It outlives the brokers that the process runs, one after
// another. Its methods are safe for concurrent use, and all but Prepare and Name need Prepare to have succeeded.
type Member interface {
	log.Order

	// Prepare waits until the cluster has been formed and has this node as a voter, and the data directory
	// has the cluster's store, which it copies from a peer if need be. A node that has all that needs no peer.
	// Each broker calls it before it opens the store.
	Prepare(ctx context.Context) error
	// ID is the cluster's, the same on every node and never 0.
	ID() uint64
	// Name is this node's: the address by which its peers reach it.
	Name() string
	// Status says what this node knows, at once, also without a majority.
	Status() Status
	// Remove takes a node out of the cluster for good.
	Remove(ctx context.Context, name string) error

	// Serve has a handler answer the peers' requests for paths under BrokerPath, in place of the last. With
	// nil they get 503.
	Serve(http.Handler)
	// Peers carries requests to "https://" + a node's name.
	Peers() http.RoundTripper
}

// BrokerPath begins the paths that one broker asks of another. A peer has shown the secret.
const BrokerPath = "/weir/broker/"

// StorePath is the one that answers GET with the store, as package archive writes it.
const StorePath = BrokerPath + "store"

// Status is a node's view of the cluster.
type Status struct {
	// Leader is a name, or empty if this node knows of none.
	Leader string
	// LeaderChanges counts those that this process has seen.
	LeaderChanges uint64
	// Nodes is in the order of their names.
	Nodes []Node
	// Newest is the last position that this node has of the order, and Bytes what that takes on its disk.
	Newest uint64
	Bytes  int64
}

// Node is one that has been admitted.
type Node struct {
	Name string
	// Voter is false while it is still catching up.
	Voter bool
}
