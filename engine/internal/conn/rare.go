package conn

import "net/netip"

// rare has what most connections need never, or only now and then. It is nil until one does.
type rare struct {
	// input is what has been received and not acted on: part of a packet of need
	// bytes, or whatever came while the connection was stalled.
	input []byte
	need  int32
	// charged is what input counts for in the shard's input memory.
	charged int32
	// aliases has the topics of the client's aliases, from 1.
	aliases [][]byte

	reauthentication *reauthentication // nil unless SCRAM admitted the client
	rates            *rateDebt         // nil without a rate limit
	remote           *netip.AddrPort   // nil unless a Conn's own fields cannot hold it
}

func (c *Conn) needRare() *rare {
	if c.rare == nil {
		c.rare = new(rare)
	}
	return c.rare
}

// rest gives back what an idle connection does not need.
func (c *Conn) rest() {
	if r := c.rare; r != nil && r.input == nil && r.aliases == nil && r.reauthentication == nil && r.rates == nil && r.remote == nil {
		c.rare = nil
	}
	c.set.dropSpareOutbox()
	c.session.State.Rest()
}

func (c *Conn) input() []byte {
	if c.rare == nil {
		return nil
	}
	return c.rare.input
}

func (c *Conn) need() int {
	if c.rare == nil {
		return 0
	}
	return int(c.rare.need)
}

func (c *Conn) charged() int64 {
	if c.rare == nil {
		return 0
	}
	return int64(c.rare.charged)
}

// topicOf returns that of one of the client's aliases, or nil.
func (c *Conn) topicOf(alias int) []byte {
	if c.rare == nil || alias < 1 || alias > len(c.rare.aliases) {
		return nil
	}
	return c.rare.aliases[alias-1]
}

// remote returns the client's address, which is not valid on a unix socket.
func (c *Conn) remote() netip.AddrPort {
	switch {
	case c.rare != nil && c.rare.remote != nil:
		return *c.rare.remote
	case c.address == [16]byte{}:
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(netip.AddrFrom16(c.address).Unmap(), c.port)
}

func (c *Conn) setRemote(remote netip.AddrPort) {
	c.address, c.port = remote.Addr().As16(), remote.Port()
	if c.remote() != remote { // it has a zone, or is ::
		c.needRare().remote = new(remote)
	}
}
