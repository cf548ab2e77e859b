package transport

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"
)

const (
	// maxHandshakes bounds the goroutines of connections before their CONNECT.
	// Beyond it, new ones wait in the kernel's backlog.
	maxHandshakes = 4096
	acceptRetry   = 50 * time.Millisecond
)

// keepAlive finds dead peers among the clients that have turned MQTT's own
// keep-alive off, at little cost to those on metered links.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: 30 * time.Minute, Interval: time.Minute, Count: 5}

func tune(conn net.Conn) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetKeepAliveConfig(keepAlive) // fails only if the peer is gone
	}
}

// Listen binds a TCP address. Connections wait until a Server accepts them.
func Listen(address string) (net.Listener, error) {
	config := net.ListenConfig{KeepAliveConfig: keepAlive}
	config.SetMultipathTCP(false)
	return config.Listen(context.Background(), "tcp", address)
}

// Server accepts connections and runs their handshakes.
type Server struct {
	loops     *Loops
	gate      Gate
	limits    HandshakeLimits
	listeners []net.Listener
	slots     chan struct{}
	ctx       context.Context
	cancel    context.CancelFunc
	running   sync.WaitGroup
}

// Serve takes over listeners and accepts on them.
func Serve(listeners []net.Listener, loops *Loops, gate Gate, limits HandshakeLimits) *Server {
	s := &Server{loops: loops, gate: gate, limits: limits, listeners: listeners, slots: make(chan struct{}, maxHandshakes)}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	for _, listener := range listeners {
		s.running.Go(func() { s.accept(listener) })
	}
	return s
}

func (s *Server) accept(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil { // most likely out of descriptors, which passes
			s.gate.Refused(listener.Addr(), err)
			time.Sleep(acceptRetry)
			continue
		}
		s.slots <- struct{}{}
		s.running.Go(func() {
			defer func() { <-s.slots }()
			s.handshake(conn)
		})
	}
}

// Close stops accepting, cuts handshakes short and waits for them.
func (s *Server) Close() {
	for _, listener := range s.listeners {
		_ = listener.Close() // there is nothing to flush
	}
	s.cancel()
	s.running.Wait()
}
