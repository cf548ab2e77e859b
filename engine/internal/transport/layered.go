package transport

import (
	"errors"
	"io"
	"slices"
)

const (
	// layeredChunk is how much is wrapped for one write. It bounds what a blocked
	// connection holds in wrapped form.
	layeredChunk = 160 << 10
	// maxUnsent ends a connection that keeps asking for pongs or key updates, and
	// does not read them.
	maxUnsent = 1 << 20
)

var errUnread = errors.New("the client does not read the answers to its control messages")

// A layeredLink is a Link over TLS or WebSocket. It is its socket's Receiver.
type layeredLink struct {
	*Socket
	*layers
	above Receiver
	// closing says that CloseWrite has been called.
	closing bool
	// ended says that the receiver above has been told of the end.
	ended bool
}

// Received unwraps bytes for the receiver above.
func (l *layeredLink) Received(data []byte) {
	l.carrier.in = data
	plain := l.loop.plainBuffer()
	for err := error(nil); !l.ended && !isStarved(err); {
		// Gathering records keeps the packets that span them in one piece.
		n := 0
		for err == nil && n < len(plain) {
			var read int
			read, err = l.layers.Read(plain[n:])
			n += read
		}
		if n > 0 {
			l.above.Received(plain[:n])
		}
		if len(l.carrier.out) > maxUnsent {
			err = errUnread
		}
		if err != nil && !isStarved(err) {
			l.end(err)
		}
	}
	l.carrier.in = nil
	_ = l.flush() // a failure shows at the next Write, or as the end of the input
}

func (l *layeredLink) end(err error) {
	if l.ended {
		return
	}
	if l.ended = true; !errors.Is(err, io.EOF) {
		l.above.Garbled(err)
	}
	l.above.HungUp()
}

// HungUp implements Receiver.
func (l *layeredLink) HungUp() { l.end(io.EOF) }

// Garbled implements Receiver. A bare socket never calls it.
func (l *layeredLink) Garbled(err error) { l.end(err) }

// Writable implements Receiver.
func (l *layeredLink) Writable() {
	if l.flush() != nil || len(l.carrier.out) == 0 {
		l.above.Writable()
	}
}

// flush writes what has been wrapped and not sent.
func (l *layeredLink) flush() error {
	if len(l.carrier.out) == 0 {
		return nil
	}
	n, err := l.Socket.Write(l.carrier.out, nil)
	if l.carrier.out = l.carrier.out[n:]; err != nil || len(l.carrier.out) == 0 {
		if l.carrier.out = nil; l.closing {
			l.Socket.CloseWrite()
		}
	}
	return err
}

// Write implements Link. Bytes count as taken once they are wrapped.
func (l *layeredLink) Write(first, second []byte) (taken int, err error) {
	err = l.flush()
	for _, plain := range [...][]byte{first, second} {
		for err == nil && len(l.carrier.out) == 0 && len(plain) > 0 {
			n := min(len(plain), layeredChunk)
			err = l.wrap(plain[:n])
			plain, taken = plain[n:], taken+n
		}
	}
	return taken, err
}

// wrap wraps and writes in the loop's buffer, and keeps only what is left over.
func (l *layeredLink) wrap(plain []byte) error {
	l.carrier.out = l.loop.wrapped[:0]
	_, err := l.layers.Write(plain)
	if l.loop.wrapped = l.carrier.out; err == nil {
		err = l.flush()
	}
	l.carrier.out = slices.Clone(l.carrier.out)
	return err
}

// CloseWrite implements Link.
func (l *layeredLink) CloseWrite() {
	if l.closing {
		return
	}
	l.closing = true
	l.sayGoodbye()
	if len(l.carrier.out) == 0 {
		l.Socket.CloseWrite()
	}
	_ = l.flush() // Close follows in any case
}

// Close implements Link.
func (l *layeredLink) Close() {
	l.CloseWrite()
	l.ended = true
	l.Socket.Close()
}
