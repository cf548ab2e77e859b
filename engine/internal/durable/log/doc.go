// Package log puts the broker's records in one order and makes them durable. Shards append
// records and get tickets. One goroutine, the committer, writes all that has been appended as
// one batch, syncs it, has it applied, and only then hands its messages to the shards.
//
// The package knows nothing of what records mean (package state) or of how their space is
// reclaimed (package store). It reaches the disk through Disk, the state through Applier and the
// shards through Mailboxes. In a cluster, an Order comes before the first: see replicated.go.
//
// # Invariants
//
//   - Tickets rise by one with each commit, and Synced() < the ticket of the open batch.
//   - Message numbers rise in log order, and so do the deliveries that a shard is posted.
//   - Every shard has a commit's messages before Synced reaches its ticket.
//   - The first error is final. No ticket is synced after it and nothing is written again, so a
//     record whose ticket was never synced may or may not be there at the next start.
//
// # Ownership
//
// The open batch belongs to whoever holds Log.mu, which is never held over I/O. The committer
// swaps it for an empty one, and owns it from then on.
package log
