// Package shard runs the sessions of one event loop: it hands their publishes to package
// dispatch, queues what arrives, and keeps their timers and the bounds on
// memory. A Shard is one loop's share of the sessions; the Hub is what shards have in
// common. Loops and the clock are interfaces, so the same code runs in a simulation.
//
// # Ownership
//
// A session lives on the shard that its client id hashes to, and never moves. A Shard, its
// Sessions and their exported fields are used only on that shard's loop. Other goroutines
// reach them through Hub.Call and package visits, which run a function
// in a turn. A shard knows of a connection only that its session is online; package conn
// calls Attach, Publish, Subscribe and Detach, and is called back through Connections.
//
// # Invariants
//
//   - A loop never waits for a file, the logger or another loop.
//   - A delivery costs no lock, allocation, map look-up, interface call or system call.
//   - A message that has been acknowledged is not dropped for room; see memory.go.
//
// # Tickets and numbers
//
// Each record that is appended gets the ticket of the commit that it will be in. Tickets
// rise, and on every shard
//
//	Synced <= the log's synced ticket
//	Fence  <= Appended                    for each of its sessions
//
// Synced is the newest commit whose messages this shard has queued, and Appended the newest
// that it has appended to. A session's Fence is the ticket of its last record: while
// Fence > Synced its publishes go through the committer even if they log nothing, or they
// would overtake that record. Package conn holds a reply, and a session's output, until
// Synced reaches the ticket that they depend on.
//
// Messages have numbers in log order, and reach a shard in that order. The log's state is the
// authority on what is durable, and the shard reads it at a start and for the rest of a queue
// whose head it has. A session's window runs ahead of it, and reports its progress.
//
// # A cluster
//
// There a shard has only its node's sessions (tenure.go), and logs every publish for Apply to route (dispatch/spread.go).
//
// # Locks
//
// The retained values' Order comes first, then a dispatcher's routing, the lock of the $SYS values,
// the router's, the store's, the retained values' own, the log's and a mailbox's. None is held over I/O.
package shard
