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
	// unreported counts the bytes that Write has wrapped and not yet reported as taken.
	unreported int
	// closing says that CloseWrite has been called.
	closing bool
	// garbled says that input is discarded, and ended that the receiver above has
	// been told of its end.
	garbled, ended bool
}

// Received unwraps bytes for the receiver above.
func (l *layeredLink) Received(data []byte) {
	l.carrier.in = data
	l.lendBuffer()
	plain := l.loop.plainBuffer()
	for err := error(nil); !l.ended && !l.garbled && !isNoInput(err); {
		// Gathering records keeps the packets that span them in one piece.
		n := 0
		for err == nil && n < len(plain) {
			var read int
			read, err = l.Read(plain[n:])
			n += read
		}
		if n > 0 {
			l.above.Received(plain[:n])
		}
		if len(l.carrier.out) > maxUnsent {
			err = errUnread
		}
		if errors.Is(err, io.EOF) {
			l.HungUp()
		} else if err != nil && !isNoInput(err) {
			l.Garbled(err)
		}
	}
	l.carrier.in = nil
	l.reclaimBuffers(l.paused)
	_ = l.flush() // a failure shows at the next Write, or as the end of the input
}

// Room implements Receiver. Unwrapping makes bytes no more.
func (l *layeredLink) Room() int { return l.above.Room() }

// HungUp implements Receiver.
func (l *layeredLink) HungUp() {
	if !l.ended {
		l.ended = true
		l.above.HungUp()
	}
}

// Garbled implements Receiver. HungUp waits for the socket's own end: to close with
// input unread would reset the connection, and lose the alert or closing frame.
func (l *layeredLink) Garbled(err error) {
	l.garbled = true
	l.above.Garbled(err)
}

// Writable implements Receiver.
func (l *layeredLink) Writable() {
	_ = l.flush() // the Write that follows fails too
	l.above.Writable()
}

// flush writes what has been wrapped and not sent.
func (l *layeredLink) flush() error {
	if len(l.carrier.out) == 0 {
		return nil
	}
	n, err := l.Socket.Write(l.carrier.out, nil)
	l.carrier.out = l.carrier.out[n:]
	if err != nil || len(l.carrier.out) == 0 {
		l.carrier.out = nil
		if l.closing {
			l.Socket.CloseWrite()
		}
	}
	return err
}

// Write implements Link. Bytes count as taken only as the socket takes their wrapped
// form, so the caller sees a stalled reader, and a slow one's progress, as it does
// on a bare socket. The caller offers the rest again, and the part of it that is
// already wrapped is skipped.
func (l *layeredLink) Write(first, second []byte) (taken int, err error) {
	for err = l.flush(); err == nil; {
		unsent := min(l.unreported, len(l.carrier.out))
		taken, l.unreported = taken+l.unreported-unsent, unsent
		if len(l.carrier.out) > 0 || taken == len(first)+len(second) {
			break
		}
		plain := first[min(taken, len(first)):]
		if len(plain) == 0 {
			plain = second[taken-len(first):]
		}
		l.unreported = min(len(plain), layeredChunk)
		err = l.wrap(plain[:l.unreported])
	}
	return taken, err
}

// wrap wraps and writes in the loop's buffer, and keeps only what is left over.
func (l *layeredLink) wrap(plain []byte) error {
	l.carrier.out = l.loop.wrapped[:0]
	err := l.write(plain, &l.loop.framed)
	l.loop.wrapped = l.carrier.out
	if err == nil {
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
	l.writeClose()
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
