package conn

import (
	"slices"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/base/wheel"
	"github.com/weirmq/weir/engine/internal/conn/announce"
	"github.com/weirmq/weir/engine/internal/conn/earlyturns"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/shard"
)

// Set is one shard's connections. It is used only on that shard's loop.
type Set struct {
	*shard.Shard
	server *Server
	events *announce.Announcer
	// conns has, by their sessions' indexes, the connections that are not closing.
	conns []*Conn

	// The work lists. Each member has a flag that says it is on the list.
	dirty    []*Conn  // may have something to write
	yielded  []*Conn  // have more to write than one turn allows
	awaiting []*Conn  // wait for a ticket
	stalled  []*stall // have input that must wait

	// closing has, in a cluster, those that have replies held and no session, with the number of the one they had.
	closing map[*Conn]uint64

	claims  map[*Conn]*claim
	review  wheel.Timer[shard.Timed]
	transit transit
	bulk    bulk
	// inputPart is the input budget divided by the shards.
	inputPart int64
	// strictUntil is the time until which shortFillPeriod applies.
	strictUntil int64
	// leaving is the connection that is being taken over, and is read to its end. It is also
	// exempt if it need not wait for memory.
	leaving, exempt *Conn

	// spareOutboxes are those that no connection has.
	spareOutboxes []*outbox

	earlyTurns earlyturns.Pace
	// stopping says that publishes are no longer taken.
	stopping bool

	// Scratch space.
	properties codec.Properties
	pubacks    [256]uint16
}

// of returns a session's connection, or nil. The session may be nil.
func (s *Set) of(sess *shard.Session) *Conn {
	if sess == nil || !sess.Online {
		return nil
	}
	return s.conns[sess.Index]
}

func (s *Set) add(sess *shard.Session, conn *Conn) {
	if missing := int(sess.Index) + 1 - len(s.conns); missing > 0 {
		s.conns = append(s.conns, make([]*Conn, missing)...)
	}
	s.conns[sess.Index], conn.session = conn, sess
}

// Confirm implements shard.Connections.
func (s *Set) Confirm(synced log.Ticket) {
	s.awaiting = slices.DeleteFunc(s.awaiting, func(c *Conn) bool {
		c.awaiting = c.confirm(synced)
		return !c.awaiting
	})
}

// Flush implements shard.Connections. Of those with messages and those with replies, the fewer go
// first: a fan-out's publisher does not wait for all its subscribers, nor a fan-in's consumer for its devices.
func (s *Set) Flush(ready []*shard.Session) {
	first := len(ready) < len(s.dirty)
	for _, sess := range ready {
		if conn := s.of(sess); conn != nil && first {
			conn.dirty = false
			conn.flush()
		} else if conn != nil {
			conn.markDirty()
		}
	}
	for _, c := range s.dirty {
		if c.dirty {
			c.dirty = false
			c.flush()
		}
	}
	s.dirty = shard.Emptied(s.dirty)
}

// EndTurn implements shard.Connections.
func (s *Set) EndTurn() (more bool) {
	s.earlyTurns.Turned()
	// The first has had what the turn allowed for retained values, so it goes last.
	for i := range s.yielded {
		c := s.yielded[(i+1)%len(s.yielded)]
		c.yielded = false
		c.markDirty()
	}
	s.yielded = shard.Emptied(s.yielded)
	return len(s.dirty) > 0
}
