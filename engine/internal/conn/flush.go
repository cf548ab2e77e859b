package conn

// A flush fills the shard's one output buffer with the replies that are ready and then with
// the session's messages, and writes it. If the socket takes only part, the connection keeps
// the rest and is blocked: its messages stay in its queue until Writable has sent that rest.

import (
	"github.com/weirmq/weir/engine/internal/session"
)

// turnBytes is how much one connection is written before others have their turn.
const turnBytes = 8 << 20

func (c *Conn) markDirty() {
	if !c.dirty {
		c.dirty = true
		c.set.dirty = append(c.set.dirty, c)
	}
}

func (c *Conn) flush() {
	if c.isDirect() {
		c.flushDirect()
		return
	}
	s, sess, out := c.set, c.session, c.set.Output
	// delayed says that messages wait for the broker, not for the client.
	delayed := false
	for written := 0; c.blocked == nil && !c.broken; {
		out.Begin(c.wire, s.Env.Now)
		out.Bytes = c.takeReplies(out.Bytes)
		replies, stop := len(out.Bytes), session.NeedsLog
		if sess != nil && c.outputTicket == 0 {
			s.FitWindow(sess)
			stop = sess.State.Send(out)
			switch stop {
			case session.NeedsLog:
				c.Await(s.LogProgress(sess))
			case session.NeedsBodies:
				s.RequestBodies(sess)
			}
		}
		c.windowFull = stop == session.WindowFull
		if len(out.Bytes) > 0 {
			s.Counts.PublishBytesSent += uint64(len(out.Bytes) - replies + len(out.Tail))
			c.write(out.Bytes, out.Tail)
			if written == 0 {
				s.earlyTurns.Wrote(&c.round)
			}
		}
		delayed = c.blocked == nil && !c.windowFull
		written += len(out.Bytes) + len(out.Tail)
		if stop == session.TurnOver || stop == session.OutputFull && written >= turnBytes {
			if !c.yielded {
				c.yielded, s.yielded = true, append(s.yielded, c)
			}
			break
		}
		if stop != session.OutputFull {
			break
		}
	}
	if sess == nil {
		c.finishClosing()
		return
	}
	sess.State.Settle(delayed)
	s.Changed(sess)
}

// write writes scratch bytes and then a payload, and keeps what is left over.
func (c *Conn) write(bytes, tail []byte) {
	if c.set.Traces != nil {
		c.traceOutput(bytes, tail)
	}
	bytes, tail, _ = c.send(bytes, tail)
	if len(bytes)+len(tail) > 0 {
		c.block(bytes, tail, c.set.Output.TailOf)
		c.schedule()
	}
}

// send returns what the socket did not take, and whether it took anything.
func (c *Conn) send(bytes, tail []byte) (restBytes, restTail []byte, progress bool) {
	n, err := c.link.Write(bytes, tail)
	if err != nil {
		// The connection ends when reading does, after all that the client has sent.
		c.broken = true
		c.returnOutbox()
		return nil, nil, false
	}
	c.set.Counts.BytesSent += uint64(n)
	return bytes[min(n, len(bytes)):], tail[max(0, n-len(bytes)):], n > 0
}

// Writable says that the socket can take more.
func (c *Conn) Writable() {
	b := c.blocked
	if b == nil {
		return
	}
	var progress bool
	b.bytes, b.tail, progress = c.send(b.bytes, b.tail)
	if progress {
		b.since = c.set.Config.Clock.Now()
	}
	if len(b.bytes)+len(b.tail) == 0 {
		c.unblock()
		c.markDirty()
		c.set.Loop.Wake()
	}
}
