package transport

import (
	"context"
	"errors"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// ErrClosed is what Dial returns once the server is closed.
var ErrClosed = errors.New("the broker has stopped")

// Dial connects to the server from within the process, over a socket pair. The gate
// sees a Peer that is Local, and no limit on connections counts it.
func (s *Server) Dial(ctx context.Context) (net.Conn, error) {
	s.dialling.RLock()
	defer s.dialling.RUnlock()
	if s.ctx.Err() != nil {
		return nil, ErrClosed
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	near, err := connOf(pair[0])
	if err != nil {
		closeFD(pair[1])
		return nil, err
	}
	far, err := connOf(pair[1])
	if err != nil {
		return nil, errors.Join(err, near.Close())
	}
	h := &handshake{server: s, settings: s.settings.Load(), raw: far, stream: far, peer: Peer{Listener: len(s.listeners), Remote: far.RemoteAddr(), Local: true}}
	s.running.Go(func() { h.run(h.settings.ConnectTimeout) })
	return near, nil
}
