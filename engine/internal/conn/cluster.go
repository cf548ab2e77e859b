package conn

// In a cluster a CONNECT first brings its session to this node, on the handshake's goroutine. It then goes on
// as anywhere. The session may still be taken away at any time, and from then on this node's records for it do
// not count: see state/cluster.go. So a connection that has had it is never sent a reply that still waits.

import (
	"context"
	"slices"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/base/hangup"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/shard/presence"
	"github.com/weirmq/weir/engine/internal/shard/visits"
)

// Cluster is what connections need of their node.
type Cluster interface {
	// Refusal returns why the node admits no client now, or an empty detail. It does not wait.
	Refusal() (cause hangup.Cause, detail string)
	// Acquire returns once no other node has a session with a client id, unless mayTake says no to its user.
	Acquire(ctx context.Context, clientID string, mayTake func(user string) bool) error
}

// awayError sends a client to another node.
type awayError struct {
	public codec.Error
	cause  hangup.Cause
}

func sendAway(cause hangup.Cause, detail string) error {
	return &awayError{codec.Error{Reason: codec.ServerUnavailable, Cause: detail}, cause}
}

func (e *awayError) Error() string { return e.public.Cause }

func (e *awayError) Unwrap() error { return &e.public }

// checkCluster comes before a client is authenticated.
func (srv *Server) checkCluster(local bool) error {
	if srv.Cluster == nil || local {
		return nil
	}
	if cause, detail := srv.Cluster.Refusal(); detail != "" {
		return sendAway(cause, detail)
	}
	return nil
}

// clientPatience is how long a client that has closed its side may still have meant its CONNECT: one that sends a
// message and leaves does not wait for the answer.
const clientPatience = time.Second

// acquire fetches a client's session. One that is going to be refused takes nothing over. Nor does one that has given
// up on this node, since it may be connected to another by now. gone may be nil.
func (srv *Server) acquire(ctx context.Context, hello *Hello, gone func() bool) error {
	s, start := srv.sets[hello.Shard], time.Now()
	hasGivenUp := func() bool { return time.Since(start) > clientPatience && gone != nil && gone() }
	err := srv.Cluster.Acquire(ctx, hello.ClientID, func(holder string) bool {
		err := srv.Call(s.Shard, func() { _, hello.refusedFor, hello.refusal = s.judge(hello, holder) })
		return err == nil && hello.refusal == "" && !hasGivenUp()
	})
	switch {
	case err != nil:
		return sendAway(hangup.NoMajority, "this node cannot reach the session now; try again: "+err.Error())
	case hasGivenUp():
		return sendAway(hangup.Lost, "the client has left while this node was fetching its session")
	}
	return nil
}

// clusterRefusal returns why a client whose session has been fetched is not admitted after all.
func (s *Set) clusterRefusal(hello *Hello) (cause hangup.Cause, detail string) {
	switch {
	case s.server.Cluster == nil:
	case hello.refusal != "":
		return hello.refusedFor, hello.refusal
	case s.IsAdopting(s.ByID(hello.ClientID)):
		return hangup.NoMajority, "the session is moving between nodes; try again"
	case !hello.Local:
		return s.server.Cluster.Refusal()
	}
	return 0, ""
}

// TakeOver implements shard.Connections.
func (s *Set) TakeOver(sess *shard.Session) { s.of(sess).takeOver() }

// Evict implements shard.Connections. Whoever has the session now tells of the connection's end.
func (s *Set) Evict(sess *shard.Session, cause hangup.Cause, detail string) {
	c := s.of(sess)
	c.presence = presence.Ended
	c.dropHeld()
	c.Close(cause, detail)
}

// Void implements shard.Connections.
func (s *Set) Void(session uint64) {
	for c, number := range s.closing {
		if number == session {
			c.dropHeld()
		}
	}
}

// dropHeld discards the replies that wait for the log, but for a DISCONNECT behind them.
func (c *Conn) dropHeld() {
	if len(c.holds()) == 0 {
		return
	}
	from := c.holds()[0].from
	var last []byte
	for rest := c.outbox.bytes[from:]; len(rest) > 0; rest = rest[len(last):] {
		header, _ := codec.DecodeHeader(rest, c.wire.Version)                      // it is the broker's own
		if last = rest[:header.Size+header.Length]; header.Type == codec.CONNACK { // before which nothing may be sent
			c.wire.MaxPacket = 0
			c.returnOutbox()
			c.markDirty()
			return
		}
	}
	if len(last) == 0 || codec.Type(last[0]>>4) != codec.DISCONNECT {
		last = nil
	}
	c.outbox.bytes, c.outbox.holds = append(c.outbox.bytes[:from], last...), nil
	c.markDirty()
}

// retire comes before a session is parted from its connection. The disconnect must be published while
// the session is this node's, and that means before its end.
func (c *Conn) retire(sess *shard.Session, cause hangup.Cause) {
	s := c.set
	if len(c.holds()) > 0 {
		s.closing[c] = sess.Session
	}
	if c.presence != presence.Ended && (c.presence != presence.Untold || s.Config.Events) {
		s.Retire(sess, sess.Expiry == 0)
		c.announceEnd(sess, cause)
	}
}

// holdVerdict is hold for the next reply, which is to say so if no subscription matches a message.
func (c *Conn) holdVerdict(ticket log.Ticket, m *message.Message) {
	c.addHold(ticket, m)
}

// addVerdicts follows the sync of the first holds.
func (c *Conn) addVerdicts(lifted int) {
	const plainAck = 4
	unheard := func(h hold) bool { return h.message != nil && h.message.Unheard }
	if !slices.ContainsFunc(c.holds()[:lifted], unheard) || c.wire.MaxPacket <= plainAck {
		return
	}
	replies, copied := make([]byte, 0, c.owed()+lifted), 0
	for i := range c.outbox.holds {
		h := &c.outbox.holds[i]
		from := h.from
		h.from += len(replies) - copied
		if i < lifted && unheard(*h) {
			replies = append(append(replies, c.outbox.bytes[copied:from+plainAck]...), byte(codec.NoMatchingSubscribers))
			replies[h.from+1], copied = plainAck-1, from+plainAck
		}
	}
	c.outbox.bytes = append(replies, c.outbox.bytes[copied:]...)
}

// Adopted follows the adoption of a session, which has the mark of a connection if that has a Value. It is called
// on the session's loop.
func (srv *Server) Adopted(sess *shard.Session, mark record.Object) {
	if s := srv.sets[sess.Shard]; len(mark.Value) > 0 {
		s.Retire(sess, sess.Expiry == 0)
		s.events.Lost(mark)
	}
}

// SendAway closes the connections of a node that is out of its cluster, and leaves their sessions to the others.
func (srv *Server) SendAway(detail string) {
	_ = srv.eachSet(func(s *Set) { // it fails only if the loops have stopped
		for c := range s.closing {
			c.dropHeld()
		}
		for _, c := range s.conns {
			if c != nil {
				s.Shard.Evict(c.session, hangup.NoMajority, detail)
			}
		}
	})
	_ = srv.eachSet(func(*Set) {}) // so that the turn has written them
}

// Drain closes the clients' connections as a shutdown would, with advice to use another node, and returns their number.
func (srv *Server) Drain() (closed int, err error) {
	err = srv.EachSession(func(sess *shard.Session) int {
		c := srv.Of(sess)
		if c == nil || sess.IsLocal() {
			return 0
		}
		if sess.Will != nil && !sess.Home.Config.WillsOnShutdown {
			sess.Home.DiscardWill(sess)
		}
		c.Close(hangup.Drained, "this node is being drained")
		closed++
		return 4 * visits.SessionWork
	}, srv.Log.FlushIfLarge)
	if err == nil {
		err = srv.Quiesce()
	}
	return closed, err
}
