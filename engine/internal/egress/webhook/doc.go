// Package webhook posts messages to HTTP endpoints.
//
// A webhook is a durable session with a direct consumer. The session is online for as long as the
// webhook is in the settings, whatever its endpoint does, so a backlog is an ordinary slow subscriber's:
// on disk, but for QoS 0. A second session keeps the messages that have been set aside.
//
// # Words
//
// A lane is a session's consumer, and the few messages that it has been handed. A batch is the messages
// of one request. An endpoint accepts a batch, refuses it for its contents, or fails. A suspect is a
// message that it has refused by itself.
//
// # Ownership
//
// A Set starts and stops hooks. Each hook has one goroutine, which makes one request at a time and owns
// its lanes, but for the parts that they share with a loop. The sessions belong to their shards, and are
// reached through tasks: see sessions.go.
//
// # Invariants
//
//   - A message leaves its session only once the endpoint has accepted it, its copy is in the log ahead
//     of that, or it has been counted as dropped.
//   - A message has one id, in every request and after a restart.
//   - No message is set aside unless the endpoint has accepted another between two refusals of it, or an
//     operator says so: see deliver.go.
//   - Of a URL only the scheme and the host are ever shown, and of headers and secrets nothing.
//   - A webhook that leaves the settings keeps its sessions.
package webhook
