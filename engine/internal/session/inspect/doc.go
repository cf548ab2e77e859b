// Package inspect answers an operator's questions of a session: what it holds, which of that is oldest or has a
// topic, and whether it is full. Its functions only read, and run on the session's loop.
package inspect
