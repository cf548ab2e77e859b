package conn

// A direct consumer takes a session's messages within the process, as they are. It has a Conn, so that
// whatever holds for a session that is online holds for its own, but no socket and no packet. It is not
// counted or announced as a connection.

import (
	"math"

	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/base/hangup"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/session"
	"github.com/weirmq/weir/engine/internal/shard"
)

// directWindow is beyond what any consumer holds, so that its Room alone is the bound.
const directWindow = 1 << 15

// A Consumer is called on its session's loop, and must not block.
type Consumer interface {
	// Room returns how much more it takes. After that has grown, it has the session touched.
	Room() message.Tally
	// Take gives it the next messages, in a list that it may not keep. Those with an id stay in the
	// session's window until it finishes them.
	Take([]message.Handed)
	// Closed says that it gets no more. What it has not finished goes to the next consumer.
	Closed()
}

// directLink is the socket of a connection that has none.
type directLink struct{ Consumer }

func (directLink) Write(first, second []byte) (int, error) { return len(first) + len(second), nil }
func (directLink) Pause() bool                             { return true }
func (directLink) Resume()                                 {}
func (directLink) CloseWrite()                             {}
func (l directLink) Close()                                { l.Closed() }

// OpenDirect brings a session of the broker's own online for a consumer, and makes it if need be. It
// never expires. OpenDirect is called on the loop of the client id's home.
func (srv *Server) OpenDirect(clientID string, consumer Consumer) *Conn {
	s := srv.sets[srv.Home(clientID)]
	if old := s.ByID(clientID); old != nil && !old.IsLocal() {
		srv.EndSession(old)
	} else if previous := s.of(old); previous != nil {
		previous.Close(hangup.TakenOver, "another consumer has the session")
	}
	c := &Conn{
		set: s, announced: s.Config, identity: auth.Local, link: directLink{consumer}, wire: message.LocalWire(message.Direct),
		opened: s.Env.Now, lastHeard: s.Env.Now,
	}
	c.timer.Owner = c
	attached := s.Attach(&shard.Attachment{
		ClientID: clientID, User: auth.LocalUser, Local: true, Expiry: math.MaxUint32, Listener: shard.NoListener,
	}, nil)
	sess := attached.Session
	sess.State.SetLimit(directWindow)
	s.add(sess, c)
	c.Await(attached.Ticket)
	sess.Touch()
	return c
}

// Session returns the connection's session, or nil once it is closing.
func (c *Conn) Session() *shard.Session { return c.session }

func (c *Conn) isDirect() bool { return c.wire.Form == message.Direct }

func (c *Conn) flushDirect() {
	s, sess, out := c.set, c.session, c.set.Output
	if sess == nil {
		return
	}
	consumer, stop := c.link.(directLink), session.NeedsLog
	for c.outputTicket == 0 {
		out.BeginDirect(c.wire, s.Env.Now, consumer.Room())
		stop = sess.State.Send(out)
		if len(out.Handed) == 0 {
			break
		}
		consumer.Take(out.Handed)
		out.EndDirect()
		if stop != session.OutputFull {
			break
		}
	}
	switch {
	case stop == session.NeedsLog && c.outputTicket == 0:
		c.Await(s.LogProgress(sess))
	case stop == session.NeedsBodies:
		s.RequestBodies(sess)
	case stop == session.TurnOver && !c.yielded:
		c.yielded, s.yielded = true, append(s.yielded, c)
	}
	sess.State.Settle(stop != session.OutputFull && stop != session.WindowFull)
	s.Changed(sess)
}

func (c *Conn) closeDirect(cause hangup.Cause, detail string) {
	sess := c.session
	c.session, c.closed, c.set.conns[sess.Index] = nil, true, nil
	c.set.Detach(sess, cause, detail)
	c.link.Close()
}
