// Package node is one broker's life in a cluster: it joins, tells the others that it lives, fences those that do
// not, fetches sessions for its clients, adopts those of the dead, and gives up when it is cut off.
//
// # Invariants
//
//   - Whatever is decided here is only proposed. Apply says what counts (package state), so no clock, and no
//     mistake about who is alive, can cost a message.
//   - A node gives up before the others fence it, so its clients are gone before their wills go out.
//   - The oldest run is the steward, and stays so until it ends. It alone has the sessions of bridges and webhooks.
//
// # Ownership
//
// A Process lasts as long as the program, and a Node as long as one broker. Node.mu guards what has been heard,
// and is held over no other lock. The methods of both are safe for concurrent use, and no loop calls one that waits.
package node
