package conn

import (
	"fmt"
	"strings"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/base/hangup"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/base/wheel"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/shard/presence"
	"github.com/weirmq/weir/engine/internal/shard/tuning"
)

// linger is how long, in milliseconds, a closing connection has to take its last
// replies and close its own side.
const linger = 2000

// Link is a connection's socket. No method blocks.
type Link interface {
	// Write sends what it can of first and then second. If that is not all and
	// there is no error, the connection's Writable will be called.
	Write(first, second []byte) (int, error)
	// Pause stops the calls of Received until Resume, or reports that it cannot.
	Pause() bool
	Resume()
	CloseWrite()
	Close()
}

// A bufferedLink can hold received bytes that the loop has not read yet.
type bufferedLink interface {
	// ReadPending calls Received with them, paused or not.
	ReadPending()
}

// Conn is a connection after its handshake. What a delivery touches comes first. It fills a size
// class of the allocator exactly, so a field that few connections need belongs in rare.
type Conn struct {
	set  *Set
	link Link
	// session is nil once the connection is closing.
	session *shard.Session
	wire    message.Wire
	// outbox is nil while no reply is owed.
	outbox *outbox
	// outputTicket is the ticket that the session's messages wait for.
	outputTicket log.Ticket
	// blocked is what the socket has not taken of the last write.
	blocked *blocked
	// round is the round of the set's earlyTurns at the last write.
	round    uint16
	presence presence.State

	problemInfo, bridge bool
	dirty, awaiting     bool
	yielded             bool
	windowFull          bool // the session stopped sending at a full window
	hungUp              bool // nothing more will be received
	broken              bool // nothing more can be written
	halfClosed, closed  bool
	claimed             bool // the set has a claim for input
	keepAlive           uint16

	rare      *rare
	stall     *stall
	lastHeard int64
	// announced has the limits that the CONNACK stated, which no reload changes.
	announced *tuning.Config

	identity *auth.Identity
	timer    wheel.Timer[shard.Timed]
	opened   int64
	// exchanges counts the QoS 2 publishes of this connection that await PUBREL.
	exchanges int32
	listener  uint16
	// port and address are the client's: see remote.
	port    uint16
	address [16]byte
}

// HungUp says that the client has closed the connection, or lost it. What it sent
// before still counts.
func (c *Conn) HungUp() {
	c.set.Tick()
	c.hungUp = true
	if c.stall == nil || len(c.input()) == 0 {
		c.Close(hangup.Lost, "")
	}
	c.finishClosing()
	c.set.Loop.Wake()
}

// Garbled says that the bytes under MQTT were not valid TLS or WebSocket.
func (c *Conn) Garbled(err error) { c.closeWith(hangup.Garbled, codec.Success, err.Error()) }

// readPending takes in what has arrived, so that a client is not judged by how far
// the broker has read. It may close the connection.
func (c *Conn) readPending() {
	if link, ok := c.link.(bufferedLink); ok && !c.hungUp {
		link.ReadPending()
	}
}

// takeOver closes the connection in favour of a newer one. What it sent before
// still counts. That cannot wait for a rate, for a second turn's filters, nor for memory once the budget is overdrawn:
// from the first packet that would have to, only a DISCONNECT counts.
func (c *Conn) takeOver() {
	s := c.set
	s.leaving, s.exempt = c, c
	if s.server.inputBudget.IsOverdrawn() {
		s.exempt = nil
	}
	s.bulk.filters = 0
	c.readPending()
	for c.stall != nil && !s.stopping && !c.stall.waitsForBulk() && c.stall.until <= s.Env.Now+burst && (c == s.exempt || !c.stall.isForMemory()) {
		c.unstall()
	}
	s.leaving, s.exempt = nil, nil
	c.skipToDisconnect()
	c.Close(hangup.TakenOver, "another connection has the same client id")
}

// fail closes the connection for a packet that breaks the protocol.
func (c *Conn) fail(reason codec.Reason, detail string) {
	c.closeWith(hangup.Of(reason), reason, detail)
}

// Close ends the connection for a cause. The log and an MQTT 5 client are told detail.
func (c *Conn) Close(cause hangup.Cause, detail string) { c.closeWith(cause, cause.Code(), detail) }

// closeWith parts the connection from its session at once. The socket stays for
// the replies that are owed, and then a DISCONNECT unless code is 0.
func (c *Conn) closeWith(cause hangup.Cause, code codec.Reason, detail string) {
	c.closeTelling(cause, code, detail, detail)
}

// closeTelling is closeWith for a detail that only the log may have.
func (c *Conn) closeTelling(cause hangup.Cause, code codec.Reason, detail, told string) {
	sess, s := c.session, c.set
	if sess == nil {
		return
	}
	if c.isDirect() {
		c.closeDirect(cause, detail)
		return
	}
	s.Counts.Closed[cause]++
	s.Hub.Logger.Closed(cause, sess.ID, sess.User, c.remote(), detail)
	if s.Traces != nil {
		s.TraceNote(sess.ID, "disconnected", strings.TrimSuffix(cause.String()+": "+detail, ": "))
	}
	c.countUnread()
	c.session, c.stall = nil, nil
	if c.rare != nil {
		c.rare.aliases = nil
	}
	c.keepInput(nil)
	// A client that sees the close knows that its will is gone for good.
	c.outputTicket = 0
	s.conns[sess.Index] = nil
	if s.InCluster {
		c.retire(sess, cause)
	}
	c.Await(s.Detach(sess, cause, detail))
	c.announceEnd(sess, cause)
	c.tellWatcherOfEnd(sess, cause)
	if code != codec.Success && c.wire.Version == codec.V5 {
		c.replyExplained(told, func(dst []byte, properties codec.Properties) []byte {
			return (&codec.Disconnect{Reason: code, Properties: properties}).Append(dst, codec.V5)
		})
	}
	c.link.Resume() // to discard input until its end: unread, it would cause a reset
	s.Timers.Set(&c.timer, s.Env.Now+linger)
	c.markDirty()
}

// finishClosing goes as far with closing the socket as the replies allow.
func (c *Conn) finishClosing() {
	switch {
	case c.session != nil || c.closed:
	case !c.broken && (c.owed() > 0 || c.blocked != nil || c.outputTicket > c.set.Synced):
	case c.hungUp:
		c.release()
	case !c.halfClosed:
		c.halfClosed = true
		c.link.CloseWrite()
	}
}

func (c *Conn) release() {
	c.closed, c.broken = true, true
	c.returnOutbox()
	c.set.dropSpareOutbox()
	delete(c.set.closing, c)
	c.unblock()
	c.link.Close()
	c.set.Timers.Stop(&c.timer)
	c.set.Counts.Connections--
	c.set.Counts.Listener(c.listener).Connections--
}

// silenceDeadline is when one and a half keep-alives have passed [MQTT-3.1.2-22].
func (c *Conn) silenceDeadline() int64 {
	if c.keepAlive == 0 || c.stall != nil {
		return shard.Never
	}
	return c.lastHeard + int64(c.keepAlive)*1500 + 1
}

func (c *Conn) stallDeadline() int64 {
	if c.blocked == nil || c.identity == auth.Local && c.session != nil {
		return shard.Never
	}
	return c.blocked.since + c.set.Config.StallTimeout.Milliseconds() + 1
}

// schedule arms the timer, unless it goes off early enough as it is. Traffic only
// stamps the connection: the timer moves when it fires.
func (c *Conn) schedule() {
	next := min(c.silenceDeadline(), c.stallDeadline(), c.rateDeadline(), c.tokenDeadline())
	if c.session != nil && next != shard.Never && (!c.timer.Pending() || next < c.timer.Deadline()) {
		c.set.Timers.Set(&c.timer, next)
	}
}

// Timeout implements shard.Timed, for keep-alive, stalled output, rates, a token's expiry
// and the end of a close.
func (c *Conn) Timeout() {
	s := c.set
	if c.session == nil {
		c.release()
		return
	}
	if s.Env.Now >= c.stallDeadline() {
		c.Writable() // the kernel says so only once much of its buffer is free
	}
	if s.Env.Now >= c.rateDeadline() {
		c.unstall()
	}
	if c.session != nil && s.Env.Now >= c.silenceDeadline() {
		c.readPending()
	}
	switch {
	case c.session == nil:
	case s.Env.Now >= c.tokenDeadline():
		c.Close(hangup.TokenExpired, "the token has expired")
	case s.Env.Now >= c.silenceDeadline():
		c.Close(hangup.KeepAlive, fmt.Sprintf("nothing was received for 1.5 times the keep-alive of %d s", c.keepAlive))
	case s.Env.Now >= c.stallDeadline():
		c.Close(hangup.StallTimeout, fmt.Sprintf("the client took no output for limits.stall_timeout, %v", s.Config.StallTimeout))
	default:
		c.rest()
		c.schedule()
	}
}
