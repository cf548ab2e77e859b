package conn

// A reply that promises durable state must wait for the log, and the loop must not. So replies
// are encoded at once into one buffer, and a hold marks the offset from which they wait for a
// ticket. Holds rise in both ticket and offset:
//
//   shard.Synced < holds[0].ticket < holds[1].ticket < ...
//
// A flush takes the bytes before the first hold. The session's messages are not in the buffer:
// they wait as a whole while outputTicket > shard.Synced, which keeps them behind a CONNACK or
// a SUBACK, and keeps a packet id from leaving before a restart could recover it.

import (
	"slices"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/log"
)

// A hold keeps a connection's replies from an offset on until a ticket is synced.
type hold struct {
	ticket log.Ticket
	from   int
	// message is nil unless holdVerdict has made the hold, which may then have the ticket of the one before.
	message *message.Message
}

// hold makes all replies that are added from now on wait for a ticket.
func (c *Conn) hold(ticket log.Ticket) {
	if ticket > max(c.set.Synced, c.lastHold()) {
		c.addHold(ticket, nil)
	}
}

func (c *Conn) addHold(ticket log.Ticket, m *message.Message) {
	o := c.needOutbox()
	o.holds = append(o.holds, hold{ticket, len(o.bytes), m})
	c.listAwaiting()
}

func (c *Conn) lastHold() log.Ticket {
	if holds := c.holds(); len(holds) > 0 {
		return holds[len(holds)-1].ticket
	}
	return 0
}

// Await makes the session's messages, and the end of a close, wait for a ticket.
func (c *Conn) Await(ticket log.Ticket) {
	if ticket > max(c.set.Synced, c.outputTicket) {
		c.outputTicket = ticket
		c.listAwaiting()
	}
}

// holdMessages keeps the session's messages behind the replies so far.
func (c *Conn) holdMessages() { c.Await(c.lastHold()) }

func (c *Conn) listAwaiting() {
	if !c.awaiting {
		c.awaiting = true
		c.set.awaiting = append(c.set.awaiting, c)
	}
}

// confirm lifts the holds up to a ticket, and reports whether anything still waits.
func (c *Conn) confirm(synced log.Ticket) bool {
	holds, lifted := c.holds(), 0
	for lifted < len(holds) && holds[lifted].ticket <= synced {
		lifted++
	}
	if c.set.InCluster {
		c.addVerdicts(lifted)
	}
	if lifted > 0 {
		c.outbox.holds = slices.Delete(holds, 0, lifted)
	}
	if lifted > 0 || c.outputTicket != 0 && c.outputTicket <= synced {
		c.markDirty()
	}
	if c.outputTicket <= synced {
		c.outputTicket = 0
	}
	return len(holds) > lifted || c.outputTicket != 0
}

// reply takes the replies with one packet appended, unless that packet is larger
// than the client takes [MQTT-3.1.2-24].
func (c *Conn) reply(replies []byte) bool {
	o := c.needOutbox()
	if len(replies)-len(o.bytes) > c.wire.MaxPacket {
		return false
	}
	if !c.broken {
		c.set.Counts.Replies++
		o.bytes = replies
		if len(o.holds) == 0 {
			c.markDirty()
		}
	}
	return true
}

// replyExplained adds a packet with a Reason String, or without if it is too large.
func (c *Conn) replyExplained(cause string, encode func(dst []byte, properties codec.Properties) []byte) bool {
	return cause != "" && c.reply(encode(c.replies(), codec.Properties(nil).AppendBytes(codec.ReasonString, []byte(cause)))) ||
		c.reply(encode(c.replies(), nil))
}

// ack adds a PUBACK, PUBREC, PUBREL or PUBCOMP.
func (c *Conn) ack(t codec.Type, id uint16, reason codec.Reason, cause string) {
	ack := codec.Ack{Type: t, ID: id, Reason: reason}
	if cause != "" && c.problemInfo { // [MQTT-3.1.2-29]
		ack.Properties = ack.Properties.AppendBytes(codec.ReasonString, []byte(cause))
		if c.reply(ack.Append(c.replies(), c.wire.Version)) {
			return
		}
		ack.Properties = nil
	}
	c.reply(ack.Append(c.replies(), c.wire.Version))
}

// accept is ack for a PUBACK or PUBREC that refuses nothing, as nearly all do.
func (c *Conn) accept(t codec.Type, id uint16, reason codec.Reason) {
	if reason == codec.Success {
		c.reply(append(c.replies(), byte(t)<<4, 2, byte(id>>8), byte(id)))
	} else {
		c.ack(t, id, reason, "")
	}
}

// takeReplies appends the replies that are not held.
func (c *Conn) takeReplies(dst []byte) []byte {
	o := c.outbox
	if o == nil {
		return dst
	}
	if len(o.holds) == 0 {
		dst = append(dst, o.bytes...)
		c.returnOutbox()
		return dst
	}
	if ready := o.holds[0].from; ready > 0 {
		dst = append(dst, o.bytes[:ready]...)
		o.bytes = o.bytes[:copy(o.bytes, o.bytes[ready:])]
		for i := range o.holds {
			o.holds[i].from -= ready
		}
	}
	return dst
}

// Pubrel sends a PUBREL for a message that has been withdrawn, once that is durable.
func (c *Conn) Pubrel(id uint16) {
	c.hold(c.set.LogProgress(c.session))
	c.ack(codec.PUBREL, id, codec.Success, "")
}
