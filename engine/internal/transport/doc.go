// Package transport brings connections from a listener to an event loop, and there moves
// their bytes. It knows TCP, unix sockets, PROXY headers, TLS and WebSocket, and of MQTT
// only enough to read a CONNECT and refuse it. No other package imports gnet.
//
// A connection passes through three stages:
//
//  1. A Server accepts it, and counts it against the limits (server.go, slots.go).
//  2. A handshake opens its layers, reads its CONNECT and asks the Gate, in blocking code on
//     a goroutine of its own (handshake.go).
//  3. The Loop that the Gate has named takes it over as a Link, and tells a Receiver what
//     happens on it (socket.go, layered.go).
//
// Before that, an Endpoint checks a listener's options, and Bind binds the addresses.
//
// # Ownership
//
// A connection belongs to its handshake's goroutine, and then to one loop for good. A Link
// is used, and a Receiver called, only on that loop. Bytes that are received are a view of
// the loop's buffer, valid during the call. Settings does not change once a Server has it.
//
// # Invariants
//
//   - A loop never blocks on a socket. It waits only for all of them at once, in gnet or in stay.go.
//   - A socket is read beyond its first few KiB only as far as its Receiver has room.
//   - Write does not queue: the caller keeps what the socket has not taken. A link with TLS
//     or WebSocket holds one wrapped chunk, and its answers to control messages.
//   - A handshake's memory grows with the bytes that have arrived, never with a length that
//     the client announces.
//   - A connection on a loop has no goroutine.
package transport
