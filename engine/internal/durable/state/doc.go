// Package state is what the log's records mean: the sessions, with their subscriptions, queues,
// windows and open QoS 2 ids, and the retained values. State.Apply is the only code that changes
// it. A running broker's commits, recovery and the offline tools all run that, and a checkpoint
// is written from nothing else.
//
// # Queues
//
// No queue is a list. Each distinct filter has a stream, to which Apply posts the number of every
// message that matches. A subscription is an interval of a stream, and a queue is the merge of
// its session's intervals, less the ranges of numbers that the session has said are gone. So a
// message costs the same for one subscriber as for a million, and postings leave memory with
// each checkpoint.
//
// Where a filter cannot say who receives a message, as in a shared group, the record lists the
// sessions. Each of those has private streams for that, one for each way of delivery.
//
// # A cluster
//
// There Apply also decides which node's records count for a session (cluster.go), sends the messages at
// QoS 0 (spread.go), and chooses the members of shared groups (groups.go).
//
// # Invariants
//
//   - What is durable follows from the records alone, in their order. Apply reads no setting, clock
//     or hook, and neither batches nor checkpoints show in the result.
//   - A batch is applied once, however often it is handed in.
//   - A State knows a message by its number, and never where its body is (package bodies).
//   - Each message that a stream queues for a session is told to its shard once: by an effect of
//     Apply if the session is awake, and else in the count that Seat returns.
//   - A queue's depth is what has arrived less what its session has said has left.
//
// # Ownership
//
// A State is for one goroutine at a time, even for reading: package store has the lock. It keeps
// no part of the records that it is given.
package state
