// Package etcd makes a process a node of a cluster, with an embedded etcd for elections, replication and
// membership. It is the only importer of etcd. etcd opens no port: its peers' requests arrive on the
// node's own, and this package calls the server directly.
//
// Invariants:
//   - An identity belongs to one set of etcd's files. A node without them draws a new one, and joins as a
//     learner, since a voter that has forgotten its log can lose what it has acknowledged.
//   - A new cluster forms only when every listed peer answers that it has none.
//   - A node wipes etcd's files only after the cluster has committed its removal, for which a majority
//     without it must be alive.
//   - A store gives way only to the copy from a peer of the same cluster, and one that was there before
//     the node had a cluster only if it is the store that the cluster began with.
//   - Each step of Prepare follows from the record in package nodedir, so a kill may come between any two.
//
// The goroutine in Prepare starts and replaces the server. Everything else only loads it.
//
//	prepare.go, form.go   what a node does for itself, until it is a voter with the store
//	hello.go, change.go   what it asks of its peers and does for them
//	server.go, fault.go   starting and stopping etcd, and what happens when that fails
//	order.go, tail.go     the log, as revisions of one key
//	upkeep.go, logging.go its disk, and its lines in the broker's log
package etcd
