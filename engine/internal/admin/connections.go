package admin

import (
	"crypto/tls"
	"net"
	"net/http"
	"slices"
	"sync"
)

// connections keeps a place free under MaxConnections, so that clients that ask for
// nothing cannot lock out those that do.
type connections struct {
	mu sync.Mutex
	// open is in the order of the last change of state.
	open []connection
}

type connection struct {
	conn  net.Conn
	state http.ConnState
}

func (c *connections) changed(conn net.Conn, state http.ConnState) {
	spare := c.note(conn, state)
	if secure, ok := spare.(*tls.Conn); ok {
		spare = secure.NetConn() // a TLS close may wait for the peer
	}
	if spare != nil {
		_ = spare.Close() // it may have closed already
	}
}

// note returns the connection to close, if every place is taken: the one that has been
// idle longest, or else the oldest that has yet to send a request, unless it is this one.
func (c *connections) note(conn net.Conn, state http.ConnState) net.Conn {
	c.mu.Lock()
	defer c.mu.Unlock()
	known := len(c.open)
	c.open = slices.DeleteFunc(c.open, func(o connection) bool { return o.conn == conn })
	if state == http.StateClosed || state == http.StateHijacked || state != http.StateNew && len(c.open) == known {
		return nil
	}
	if c.open = append(c.open, connection{conn, state}); len(c.open) < MaxConnections || state == http.StateActive {
		return nil
	}
	i := slices.IndexFunc(c.open, func(o connection) bool { return o.state == http.StateIdle })
	if i < 0 {
		i = slices.IndexFunc(c.open, func(o connection) bool { return o.state == http.StateNew && o.conn != conn })
	}
	if i < 0 {
		return nil
	}
	spare := c.open[i].conn
	c.open = slices.Delete(c.open, i, i+1)
	return spare
}
