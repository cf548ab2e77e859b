// Package conn is the MQTT exchange on each connection: it admits a CONNECT, turns packets
// into calls on the session's shard, and writes the replies and the session's messages.
//
// # Ownership
//
// A Conn belongs to the Set of its session's shard, and both are used only on that loop.
// The Server has all the Sets, and is the transport's gate: that part runs on the
// handshakes' goroutines, and hands the loop a Hello.
//
// # Invariants
//
//   - Replies leave in the order of their packets, and none is dropped. One that promises
//     durable state waits for its ticket, and so do all behind it; see replies.go.
//   - Input waits only for a cause that clears without that input; see input.go.
//   - Memory is reserved only for bytes that have been received.
//   - A packet is charged to one budget from its first byte until the log and the mailboxes
//     have room for it, beyond a small constant for each connection; see package budget.
//   - A socket is written once in a turn, unless it has more than one buffer to take.
package conn
