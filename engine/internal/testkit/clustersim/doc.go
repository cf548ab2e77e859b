// Package clustersim has only tests: a seeded simulation of a cluster. It runs three real nodes (cluster/node,
// conn, shard, session and durable) in a testing/synctest bubble, on the default timing, with fake loops, sockets
// and disks, over an order that delays, repeats and loses proposals.
//
//	go test ./engine/internal/testkit/clustersim                    # the quick run
//	go test ./engine/internal/testkit/clustersim -run TestSimulation -seeds 2000 -timeout 0
//	go test ./engine/internal/testkit/clustersim -run TestSimulation -seed 57 -seeds 1 -count 50 -steps
//
// One goroutine plays all loops, sockets and clients. The nodes' other goroutines run freely, and are delayed
// wherever they call the order, the disk or a mailbox. So a seed fixes the settings and the odds, and does not
// repeat its run. With -steps a failure prints every step and record that led to it.
//
// Clients move between nodes, while those are killed, lose power, stop in good order, or are mute, deaf, slow,
// stuck or paused (faults_test.go). What the clients receive is checked as it comes (inbound_test.go), and what they
// are owed whenever the cluster has become quiet (history_test.go). The nodes' states and queues are then compared with
// one another, with the shards, and with a witness that began empty and takes no checkpoint (compare_test.go).
// With -v the run says how many seeds reached each race in witness_test.go; it fails if none did. Races that are
// too narrow for chance have scripts, in scenarios_test.go.
//
// The checks allow one thing after a session has been seized or its node has died: a message at QoS 1 may come again,
// even behind newer ones. The order has no majority of its own, so it goes on for one node that is left.
package clustersim
