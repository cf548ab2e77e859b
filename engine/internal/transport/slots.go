package transport

import (
	"hash/maphash"
	"net"
	"sync"
	"sync/atomic"
)

// An addressKey is a hash of an IP address, in a third of its size. It is never 0. That two
// of a million addresses have the same key, and so share a limit, has a chance of one in ten million.
type addressKey uint64

var addressSeed = maphash.MakeSeed()

// A zonedAddress is what is hashed. A netip.Addr has its zone by a pointer, which may change once no Addr holds it.
type zonedAddress struct {
	ip   [16]byte
	zone string
}

// slots counts connections against the limits, from their accept to their close. Any
// goroutine may use it.
type slots struct {
	connections, handshakes atomic.Int64

	mu        sync.Mutex
	byAddress map[addressKey]int
}

// A slot is one connection's part in the counts of connections. The zero slot counts nothing.
type slot struct {
	slots   *slots
	address addressKey // if it is counted by address
}

// take counts a connection and its handshake, unless that would pass a limit.
func (c *slots) take(settings *Settings) (slot, error) {
	if c.connections.Add(1) > int64(settings.MaxConnections) {
		c.connections.Add(-1)
		return slot{}, ErrMaxConnections
	}
	if c.handshakes.Add(1) > int64(settings.MaxHandshakes) {
		c.handshakes.Add(-1)
		c.connections.Add(-1)
		return slot{}, ErrMaxHandshakes
	}
	return slot{slots: c}, nil
}

// countAddress counts the connection against its address. It does so without a limit too,
// since a reload may set one.
func (p *slot) countAddress(remote net.Addr, most int) error {
	tcp, ok := remote.(*net.TCPAddr)
	if !ok {
		return nil
	}
	ip := tcp.AddrPort().Addr()
	c, address := p.slots, addressKey(maphash.Comparable(addressSeed, zonedAddress{ip.As16(), ip.Zone()})|1)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byAddress[address] >= most {
		return ErrMaxPerAddress
	}
	if c.byAddress == nil {
		c.byAddress = make(map[addressKey]int)
	}
	c.byAddress[address]++
	p.address = address
	return nil
}

// release gives up the slot. It does nothing the second time.
func (p *slot) release() {
	c := p.slots
	p.slots = nil
	if c == nil {
		return
	}
	c.connections.Add(-1)
	if p.address != 0 {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.byAddress[p.address]--
		if c.byAddress[p.address] == 0 {
			delete(c.byAddress, p.address)
		}
	}
}
