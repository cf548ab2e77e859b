package transport

import (
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
)

// census counts connections from their accept to their close.
type census struct {
	connections, handshakes atomic.Int64

	mu        sync.Mutex
	byAddress map[netip.Addr]int
}

// A place is one connection's part in the census.
type place struct {
	census  *census
	address netip.Addr // if it is counted by address
	// admitted says that it no longer counts as a handshake.
	admitted bool
}

// enter counts a connection and its handshake, unless that would pass a limit.
func (c *census) enter(settings *Settings) (place, error) {
	if c.connections.Add(1) > int64(settings.MaxConnections) {
		c.connections.Add(-1)
		return place{}, ErrMaxConnections
	}
	if c.handshakes.Add(1) > int64(settings.MaxHandshakes) {
		c.handshakes.Add(-1)
		c.connections.Add(-1)
		return place{}, ErrMaxHandshakes
	}
	return place{census: c}, nil
}

// from counts the connection against its address. It does so without a limit too,
// since a reload may set one.
func (p *place) from(remote net.Addr, most int) error {
	tcp, ok := remote.(*net.TCPAddr)
	if !ok {
		return nil
	}
	c, address := p.census, tcp.AddrPort().Addr().Unmap()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byAddress[address] >= most {
		return ErrMaxPerAddress
	}
	if c.byAddress == nil {
		c.byAddress = make(map[netip.Addr]int)
	}
	c.byAddress[address]++
	p.address = address
	return nil
}

// admit stops counting the connection as a handshake.
func (p *place) admit() {
	if p.census != nil && !p.admitted {
		p.admitted = true
		p.census.handshakes.Add(-1)
	}
}

// leave gives up the place. It does nothing the second time.
func (p *place) leave() {
	p.admit()
	c := p.census
	if p.census = nil; c == nil {
		return
	}
	c.connections.Add(-1)
	if p.address.IsValid() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.byAddress[p.address]--; c.byAddress[p.address] == 0 {
			delete(c.byAddress, p.address)
		}
	}
}
