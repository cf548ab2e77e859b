package clustersim

import (
	"net"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/engine/internal/transport"
)

// A link is a socket, with the bytes that are under way in each direction. It implements transport.Link.
type link struct {
	broker *broker
	conn   *connection
	// receiver is nil during the handshake.
	receiver transport.Receiver

	up, down []byte
	// rising and falling say that the agenda has the next event in that direction.
	rising, falling bool
	paused          bool
	// clientClosed says that the end of the stream follows up, and hungUp that the broker has been told so.
	clientClosed atomic.Bool
	hungUp       bool
	// brokerClosed says that it follows down, halfClosed that it does in good order, and released that the
	// broker wants to hear no more.
	brokerClosed, halfClosed, released bool
}

func (l *link) send(packet []byte) {
	l.up = append(l.up, packet...)
	l.rise()
}

func (l *link) hangUp() {
	l.clientClosed.Store(true)
	l.conn.end()
	l.rise()
}

func (l *link) rise() {
	if l.rising || l.receiver == nil {
		return
	}
	l.rising = true
	l.broker.onLoop(l.broker.world.delay(), func() {
		if l.rising = false; l.paused {
			return
		}
		l.ReadPending()
		if l.clientClosed.Load() && !l.hungUp && !l.released {
			l.hungUp = true
			l.receiver.HungUp()
		}
	})
}

func (l *link) fall() {
	if l.falling {
		return
	}
	l.falling = true
	w := l.broker.world
	w.after(max(w.delay(), time.Until(l.conn.deafUntil)), func() {
		data := l.down
		l.down, l.falling = nil, false
		l.conn.read(data, l.brokerClosed)
	})
}

func (l *link) Write(first, second []byte) (int, error) {
	if l.released {
		return 0, net.ErrClosed
	}
	l.down = append(append(l.down, first...), second...)
	l.fall()
	return len(first) + len(second), nil
}

func (l *link) ReadPending() {
	if data := l.up; len(data) > 0 && !l.released {
		l.up = nil
		l.receiver.Received(data)
	}
}

func (l *link) Pause() bool {
	l.paused = true
	return true
}

func (l *link) Resume() {
	if l.paused {
		l.paused = false
		l.rise()
	}
}

func (l *link) CloseWrite() {
	l.brokerClosed, l.halfClosed = true, true
	l.conn.end()
	l.fall()
}

func (l *link) Close() {
	if !l.released {
		l.brokerClosed, l.released = true, true
		l.conn.end()
		l.fall()
	}
}
