//go:build linux

// Package floor is a relay that speaks just enough MQTT 5 for the steady workloads. It keeps no
// sessions, checks nothing and forgets a message once it is written, so what it costs is close to
// the least that a broker can: one wait, one read for each socket with input and one write for
// each with output.
//
// It trusts its clients, so it listens only on loopback.
package floor

import (
	"context"
	"fmt"
	"net/netip"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	readBytes = 256 << 10
	// waitMilliseconds bounds how late the loop notices a cancellation.
	waitMilliseconds = 100
)

// client is one connection.
type client struct {
	fd      int
	partial []byte // the start of a packet whose end has not arrived
	output  []byte
	listed  bool // whether it is in relay.writers
	lastID  uint16
}

type relay struct {
	epoll, listener int
	clients         []*client // by descriptor
	writers         []*client // those with output
	input           []byte
	routes
}

// Serve relays until ctx ends.
func Serve(ctx context.Context, address netip.AddrPort) (err error) {
	if !address.Addr().Is4() || !address.Addr().IsLoopback() {
		return fmt.Errorf("the relay listens only on an IPv4 loopback address, not on %v", address)
	}
	r := &relay{epoll: -1, listener: -1, input: make([]byte, readBytes), routes: routes{exact: map[string][]*client{}}}
	defer r.close()
	if err := r.listen(address); err != nil {
		return fmt.Errorf("listen on %v: %w", address, err)
	}

	// The calls are raw, so the loop keeps its P while it waits, and the runtime needs another.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(max(2, runtime.GOMAXPROCS(0))))
	events := make([]unix.EpollEvent, 1024)
	for ctx.Err() == nil {
		n, _, errno := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(r.epoll), uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), waitMilliseconds, 0, 0)
		if errno == unix.EINTR {
			continue
		} else if errno != 0 {
			return fmt.Errorf("wait for sockets: %w", errno)
		}
		for _, event := range events[:n] {
			if int(event.Fd) == r.listener {
				r.accept()
			} else {
				r.serve(r.clients[event.Fd], event.Events)
			}
		}
		r.flush()
	}
	return nil
}

func (r *relay) listen(address netip.AddrPort) (err error) {
	if r.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return err
	}
	if r.listener, err = unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0); err != nil {
		return err
	}
	// Accepted sockets inherit the option.
	if err := unix.SetsockoptInt(r.listener, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1); err != nil {
		return err
	}
	if err := unix.Bind(r.listener, &unix.SockaddrInet4{Port: int(address.Port()), Addr: address.Addr().As4()}); err != nil {
		return err
	}
	if err := unix.Listen(r.listener, unix.SOMAXCONN); err != nil {
		return err
	}
	return unix.EpollCtl(r.epoll, unix.EPOLL_CTL_ADD, r.listener, &unix.EpollEvent{Events: unix.EPOLLIN, Fd: int32(r.listener)})
}

func (r *relay) close() {
	for _, c := range r.clients {
		if c != nil {
			r.drop(c)
		}
	}
	_ = unix.Close(r.listener)
	_ = unix.Close(r.epoll)
}

func (r *relay) accept() {
	fd, _, err := unix.Accept4(r.listener, unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)
	if err != nil {
		return // The driver tells of a connection that gets no answer.
	}
	r.clients = append(r.clients, make([]*client, max(0, fd+1-len(r.clients)))...)
	r.clients[fd] = &client{fd: fd}
	event := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLOUT | unix.EPOLLRDHUP | unix.EPOLLET, Fd: int32(fd)}
	if unix.EpollCtl(r.epoll, unix.EPOLL_CTL_ADD, fd, &event) != nil {
		r.drop(r.clients[fd])
	}
}

// drop closes a connection. Its subscriptions stay, since a relay serves one run.
func (r *relay) drop(c *client) {
	if c.fd >= 0 {
		_ = unix.Close(c.fd)
		c.fd, c.output = -1, nil
	}
}

func (r *relay) serve(c *client, events uint32) {
	if len(c.output) > 0 {
		r.list(c)
	}
	// A short read has emptied the socket, unless its end lies behind the data.
	for again := events&^unix.EPOLLOUT != 0; again && c.fd >= 0; {
		if len(c.partial) > len(r.input)/2 {
			r.input = make([]byte, 2*len(r.input))
		}
		held := copy(r.input, c.partial)
		room := r.input[held:]
		n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(c.fd), uintptr(unsafe.Pointer(&room[0])), uintptr(len(room)), 0, 0, 0)
		if errno == unix.EAGAIN {
			return
		} else if errno != 0 || n == 0 {
			r.drop(c)
			return
		}
		c.partial = append(c.partial[:0], r.consume(c, r.input[:held+int(n)])...)
		again = int(n) == len(room) || events&unix.EPOLLRDHUP != 0
	}
}

func (r *relay) list(c *client) {
	if !c.listed {
		c.listed, r.writers = true, append(r.writers, c)
	}
}

func (r *relay) flush() {
	for _, c := range r.writers {
		c.listed = false
		if c.fd < 0 {
			c.output = nil
			continue
		}
		n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(c.fd), uintptr(unsafe.Pointer(&c.output[0])), uintptr(len(c.output)), unix.MSG_NOSIGNAL, 0, 0)
		if errno == 0 {
			c.output = c.output[:copy(c.output, c.output[n:])]
		} else if errno != unix.EAGAIN {
			r.drop(c)
		}
	}
	r.writers = r.writers[:0]
}
