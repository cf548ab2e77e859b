package conn

// The transport lends a connection its bytes only for the length of a call. Whole packets are
// acted on in place, and only the start of an unfinished one is copied, into a buffer that
// never has room for more than twice what has arrived.
//
// When the broker is behind, the connection stalls: its input is kept and not acted on, and
// if more comes its socket is parked. Each turn resumes the stalls whose cause has cleared.
//
// Package budget, claims.go and transit.go bound what all connections' input holds together.

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/hangup"
	"github.com/weirmq/weir/engine/internal/conn/budget"
	"github.com/weirmq/weir/engine/internal/shard/mailbox"
)

const (
	// parkInput is how much a stalled connection takes in before its socket is
	// parked. Most stalls pass sooner, and parking is costly.
	parkInput = 8 << 10
	// maxUnparkedInput closes a stalled connection that could not be parked.
	maxUnparkedInput = 4 << 20
	// maxReplies is how many bytes of replies stall their connection.
	maxReplies = 64 << 10
)

// A stall is why a connection's input waits. Each cause clears without that
// input, and keep-alive does not run meanwhile.
type stall struct {
	conn *Conn
	// The backlog must catch up, and the connection's replies in any case.
	backlog
	// share, if not nil, must be granted what it has asked for.
	share *budget.Share
	// transit says that the shard's packets in transit must make room.
	transit bool
	// bulk says that the shard must take further filters.
	bulk bool
	// until, if not 0, is instead the time when a rate allows more.
	until int64
	// taken counts the bytes received during the stall.
	taken int
}

func (st *stall) isForMemory() bool { return st.share != nil || st.transit }

// Received acts on bytes from the client, which are valid only during the call.
func (c *Conn) Received(data []byte) {
	if c.session == nil {
		return
	}
	s := c.set
	s.Tick()
	c.lastHeard = s.Env.Now
	s.Counts.BytesReceived += uint64(len(data))
	// Only the end of a packet that has begun is copied.
	for len(c.input()) > 0 && len(data) > 0 && c.stall == nil {
		n := min(len(data), max(1, c.need()-len(c.input())))
		c.keepInput(c.consume(c.grownInput(data[:n])))
		data = data[n:]
	}
	switch {
	case c.session == nil:
	case c.stall != nil:
		c.keepStalled(data)
	case len(data) > 0:
		if rest := c.consume(data); len(rest) > 0 {
			c.keepInput(c.grownInput(rest))
		}
	}
	if len(c.input()) > parkInput {
		if c.claimed {
			c.noteProgress()
		}
		c.growIfFull()
		c.parkIfStalled()
	}
	s.Loop.Wake()
	if s.earlyTurns.Due() {
		s.Loop.Hurry()
	}
}

func (c *Conn) parkIfStalled() {
	if c.stall != nil && len(c.input()) > parkInput && !c.link.Pause() && c.stall.taken > maxUnparkedInput {
		c.Close(hangup.MaxInputMemory, "the broker is behind, and has no descriptor left with which to pause the connection")
	}
}

// grownInput returns input and then data. It never has room for more than twice
// what has been received, and for no more at all if the budget has none.
func (c *Conn) grownInput(data []byte) []byte {
	input := c.input()
	if size := len(input) + len(data); size > cap(input) && c.session != nil {
		room := min(2*size, c.need())
		if size <= budget.FreeInput {
			room = min(room, budget.FreeInput)
		}
		if room < size || !c.mayHold(room, false) {
			room = size
		}
		input = append(make([]byte, 0, room), input...)
	}
	return append(input, data...)
}

// keepStalled adds to the input of a stalled connection.
func (c *Conn) keepStalled(data []byte) {
	switch size := len(c.input()) + len(data); {
	case size <= cap(c.input()):
		c.needRare().input = append(c.input(), data...)
	case size > parkInput && c.stall.taken <= parkInput: // no more should come
		c.keepInput(slices.Concat(c.input(), data))
	default:
		c.keepInput(append(c.input(), data...))
	}
	c.stall.taken += len(data)
}

// keepInput makes a whole buffer the connection's input.
func (c *Conn) keepInput(input []byte) {
	if len(input) == 0 || c.session == nil {
		input = nil
	}
	if input != nil || c.rare != nil {
		r := c.needRare()
		c.set.Counts.InputMemory += int64(cap(input)) - int64(r.charged)
		r.input, r.charged = input, int32(cap(input))
	}
	switch {
	case input == nil && c.claimed:
		c.dropClaim()
	case cap(input) > budget.FreeInput && c.stall != nil && c.stall.share == nil:
		c.claimInput()
	}
}

// consume acts on the whole packets in data, and returns the rest.
func (c *Conn) consume(data []byte) []byte {
	if c.rare != nil {
		c.rare.need = 0
	}
	packets := 0
	for len(data) > 0 && c.session != nil && c.stall == nil {
		if c.set.Traces == nil {
			if rest := c.consumePubacks(data); len(rest) < len(data) {
				packets += (len(data) - len(rest)) / 4
				data = rest
				continue
			}
		}
		header, err := codec.DecodeHeader(data, c.wire.Version)
		if err != nil {
			if !errors.Is(err, codec.ErrIncomplete) {
				c.malformed(err)
			}
			break
		}
		size := header.Size + header.Length
		if size > c.announced.MaxPacket {
			c.tooLarge(header.Type, size)
			break
		}
		if (header.Type == codec.SUBSCRIBE || header.Type == codec.UNSUBSCRIBE) && !c.admitsList(header, size <= len(data), packets == 0) {
			break
		}
		if size > len(data) {
			c.needRare().need = int32(size)
			break
		}
		if header.Type == codec.PUBLISH && c.set.stopping {
			c.stallFor(nil, false)
			break
		}
		if size > smallPacket && c.set.transitIsFull() && c != c.set.exempt {
			c.stallOn(stall{transit: true})
			break
		}
		if c.set.Traces != nil {
			c.traceInput(header, data[header.Size:size])
		}
		packets++
		if err := c.handle(header, data[header.Size:size]); err != nil {
			c.malformed(err)
		}
		data = data[size:]
		if size > smallPacket && c.stall != nil {
			c.set.chargeTransit(c.stall.backlog, size)
		}
		if c.owed() > maxReplies {
			c.stallFor(nil, false)
		}
		if config := c.set.Config; (config.PublishRate > 0 || config.ByteRate > 0) && c.identity != auth.Local {
			c.charge(header.Type, size)
		}
	}
	c.set.Counts.Packets += uint64(packets)
	if sess := c.session; sess != nil {
		if waiting, _ := sess.State.Waiting(); waiting > 0 || c.windowFull {
			c.markDirty() // an acknowledgement may have made room
		} else {
			c.set.Changed(sess)
		}
	}
	return data
}

// consumePubacks acts on the leading PUBACKs that have nothing but a packet id,
// which in a fan-out is nearly all that is read, and returns the rest.
func (c *Conn) consumePubacks(data []byte) []byte {
	const header = uint32(codec.PUBACK)<<12 | 2
	ids, n := &c.set.pubacks, 0
	for ; len(data) >= 4 && n < len(ids); n, data = n+1, data[4:] {
		packet := binary.BigEndian.Uint32(data)
		ids[n] = uint16(packet)
		if packet>>16 != header || uint16(packet) == 0 {
			break
		}
	}
	if n > 0 {
		c.session.State.Pubacks(ids[:n])
	}
	return data
}

// unread yields the whole packets that wait behind a stall.
func (c *Conn) unread(yield func(header codec.Header, body []byte) bool) {
	for data := c.input(); c.stall != nil; {
		header, err := codec.DecodeHeader(data, c.wire.Version)
		if err != nil || header.Size+header.Length > len(data) || !yield(header, data[header.Size:][:header.Length]) {
			return
		}
		data = data[header.Size+header.Length:]
	}
}

// countUnread counts the QoS 0 messages in input that will never be acted on. Their
// publisher, unlike one at QoS 1 or 2, has no other way to learn of it.
func (c *Conn) countUnread() {
	for header, body := range c.unread {
		var packet codec.Publish
		if header.Type == codec.PUBLISH && packet.Decode(header, body, c.wire.Version) == nil && packet.QoS == 0 {
			c.set.Env.Dropped[drop.ConnectionClosed]++
		}
	}
}

// skipToDisconnect acts on a DISCONNECT that waits behind a stall, and on nothing before it.
func (c *Conn) skipToDisconnect() {
	for header, body := range c.unread {
		if header.Type == codec.DISCONNECT {
			if err := c.handleDisconnect(header, body); err != nil {
				c.malformed(err)
			}
			return
		}
	}
}

func (c *Conn) malformed(err error) {
	problem := &codec.Error{Reason: codec.MalformedPacket, Cause: err.Error()}
	errors.As(err, &problem)
	c.fail(problem.Reason, problem.Cause)
}

func (c *Conn) tooLarge(t codec.Type, size int) {
	if t == codec.PUBLISH {
		c.set.Env.Dropped[drop.MaxPacketSize]++
	}
	c.fail(codec.PacketTooLarge, fmt.Sprintf("a %v of %d bytes is beyond limits.max_packet_size, %d", t, size, c.announced.MaxPacket))
}

func (c *Conn) stallFor(slow *mailbox.Mailbox, log bool) {
	c.stallOn(stall{backlog: backlog{slow, log}})
}

func (c *Conn) stallOn(cause stall) {
	if c.stall == nil && c.session != nil {
		cause.conn = c
		c.stall = new(cause)
		c.set.stalled = append(c.set.stalled, c.stall)
		c.set.Counts.Stalls++
	}
}

// stallForLog follows a packet that may have appended to the log.
func (c *Conn) stallForLog() {
	if c.set.Store.IsBehind() {
		c.stallFor(nil, true)
	}
}

func (st *stall) cleared() bool {
	s := st.conn.set
	return !s.stopping && st.conn.owed() <= maxReplies && !s.isBehind(st.backlog) &&
		(st.share == nil || !st.share.Waits()) && (!st.transit || !s.transitIsFull()) && !st.waitsForBulk()
}

// ResumeInput implements shard.Connections. They go on in the order in which they stalled.
func (s *Set) ResumeInput() {
	s.bulk.renew(s.Log.Synced())
	if len(s.stalled) == 0 {
		return
	}
	s.releaseTransit()
	stalled := s.stalled
	s.stalled = nil // those that stall again go to the back
	stalled = slices.DeleteFunc(stalled, func(st *stall) bool {
		if st.conn.stall == st && st.cleared() {
			st.conn.unstall()
		}
		return st.conn.stall != st
	})
	s.stalled = append(stalled, s.stalled...)
}

// WaitsForBroker implements shard.Connections.
func (s *Set) WaitsForBroker() bool {
	return len(s.transit.packets) > 0 ||
		slices.ContainsFunc(s.stalled, func(st *stall) bool { return st.mailbox != nil || st.log || st.bulk || st.cleared() })
}

func (c *Conn) unstall() {
	forMemory := c.stall.isForMemory()
	c.stall, c.lastHeard = nil, c.set.Env.Now
	switch rest := c.consume(c.input()); {
	case c.session == nil:
		return
	case len(rest) == len(c.input()):
	case c.stall != nil && !forMemory && 2*len(rest) > int(c.rare.charged):
		c.rare.input = rest // the whole buffer stays, and stays charged
	default:
		c.keepInput(nil)
		c.keepInput(c.grownInput(rest))
	}
	if !c.hungUp {
		c.growIfFull()
	}
	if c.stall != nil {
		c.parkIfStalled()
		return
	}
	if c.claimed {
		c.keptUp()
	}
	if c.hungUp {
		c.Close(hangup.Lost, "")
	}
	c.link.Resume()
	c.schedule()
}
