package conn

// keptReplies is the largest buffer that a spare outbox keeps.
const keptReplies = 1024

// An outbox has a connection's packets other than PUBLISH, in order, and the holds on them. Most
// connections owe none for most of the time, so each borrows one from its set while it does. The one
// that was given back last is lent first, since it is still in the processor's cache.
//
// A set has no more outboxes than connections.
type outbox struct {
	bytes []byte
	holds []hold
}

func (c *Conn) needOutbox() *outbox {
	if c.outbox == nil {
		c.outbox = c.set.takeOutbox()
	}
	return c.outbox
}

func (s *Set) takeOutbox() *outbox {
	last := len(s.spareOutboxes) - 1
	if last < 0 {
		return new(outbox)
	}
	o := s.spareOutboxes[last]
	s.spareOutboxes[last], s.spareOutboxes = nil, s.spareOutboxes[:last]
	return o
}

// returnOutbox gives the outbox back, without what it holds.
func (c *Conn) returnOutbox() {
	o := c.outbox
	if o == nil {
		return
	}
	if cap(o.bytes) > keptReplies {
		o.bytes = nil
	}
	if len(o.holds) > 0 {
		o.holds = nil
	}
	o.bytes = o.bytes[:0]
	c.outbox, c.set.spareOutboxes = nil, append(c.set.spareOutboxes, o)
}

// dropSpareOutbox follows each connection's end and each rest, so that what a burst has needed goes in time.
func (s *Set) dropSpareOutbox() {
	if len(s.spareOutboxes) > 0 {
		s.takeOutbox()
	}
}

// replies returns the packets that are owed, for one more to be appended and the whole given to reply.
func (c *Conn) replies() []byte { return c.needOutbox().bytes }

// owed returns the size of those packets.
func (c *Conn) owed() int {
	if c.outbox == nil {
		return 0
	}
	return len(c.outbox.bytes)
}

func (c *Conn) holds() []hold {
	if c.outbox == nil {
		return nil
	}
	return c.outbox.holds
}
