package conn

import (
	"time"

	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/base/hangup"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/shard/presence"
)

// A Watcher is told of the start and the end of each connection but the broker's own. The loops
// call it, so no method blocks.
type Watcher interface {
	// IsBehind reports that no further client may connect for now.
	IsBehind() bool
	Note(presence.Event)
}

func (c *Conn) isWatched() bool { return c.set.server.Watcher != nil && c.identity != auth.Local }

func (c *Conn) event(sess *shard.Session, reason string) presence.Event {
	e := presence.Event{
		Time: time.UnixMilli(c.set.Wall(c.set.Env.Now)).UTC(), ClientID: sess.ID, User: sess.User,
		Protocol: c.wire.Version.String(), Reason: reason,
	}
	if c.remote().IsValid() {
		e.Remote = c.remote().String()
	}
	return e
}

// announceStart comes before the CONNACK, which it may hold.
func (c *Conn) announceStart() {
	if c.set.Config.Events {
		e := c.event(c.session, "")
		state, ticket := c.set.events.Connect(c.session, &e)
		c.presence = state
		c.hold(ticket)
	}
	if c.isWatched() {
		c.set.server.Watcher.Note(c.event(c.session, ""))
	}
}

// announceEnd publishes the disconnect once, and reports whether it has now. One whose connect was
// published is so even if sys.events has been turned off since.
func (c *Conn) announceEnd(sess *shard.Session, cause hangup.Cause) bool {
	if c.presence == presence.Ended || c.presence == presence.Untold && !c.set.Config.Events {
		return false
	}
	c.set.events.Disconnect(presence.Owed{Event: c.event(sess, cause.String()), State: c.presence})
	c.presence = presence.Ended
	return true
}

func (c *Conn) tellWatcherOfEnd(sess *shard.Session, cause hangup.Cause) {
	if c.isWatched() {
		c.set.server.Watcher.Note(c.event(sess, cause.String()))
	}
}

// EndWatch tells the Watcher of the connections that a failure has kept from being closed. It is
// called once the loops have stopped.
func (srv *Server) EndWatch() {
	for _, s := range srv.sets {
		s.Tick()
		for _, c := range s.conns {
			if c != nil {
				c.tellWatcherOfEnd(c.session, hangup.SystemError)
			}
		}
	}
}
