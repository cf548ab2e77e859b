//go:build linux

package driver

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"iter"
	"net"
	"os"
	"slices"
)

// recordBytes is the most that one TLS record carries.
const recordBytes = 16 << 10

// tlsLayer runs crypto/tls inside the loop, over memory instead of a socket.
//
// A tls.Conn survives a read that times out, but not during its handshake. So
// the handshake is a coroutine that yields when it runs out of input, and
// afterwards running out is reported as a timeout.
type tlsLayer struct {
	conn *tls.Conn
	pipe pipe
	held []byte // written before the handshake was over

	resume  func() (struct{}, bool) // nil once the handshake is over
	stop    func()
	failure error // of the handshake
}

// pipe is the net.Conn beneath a tlsLayer, which calls only Read and Write.
type pipe struct {
	net.Conn
	input []byte // valid during one call of unwrap
	below func([]byte) error
	yield func(struct{}) bool // nil once the handshake is over
}

func (p *pipe) Read(dst []byte) (int, error) {
	for len(p.input) == 0 {
		if p.yield == nil || !p.yield(struct{}{}) {
			return 0, os.ErrDeadlineExceeded
		}
	}
	n := copy(dst, p.input)
	p.input = p.input[n:]
	return n, nil
}

func (p *pipe) Write(data []byte) (int, error) { return len(data), p.below(data) }

func newTLSLayer(config *tls.Config, below func([]byte) error) *tlsLayer {
	l := &tlsLayer{pipe: pipe{below: below}}
	l.conn = tls.Client(&l.pipe, config)
	l.resume, l.stop = iter.Pull(func(yield func(struct{}) bool) {
		l.pipe.yield = yield
		l.failure = l.conn.Handshake()
		l.pipe.yield = nil
	})
	return l
}

func (l *tlsLayer) open() error { return l.shake() }

// shake takes the handshake as far as the input allows.
func (l *tlsLayer) shake() error {
	if _, waiting := l.resume(); waiting {
		return nil
	}
	if l.failure != nil {
		return fmt.Errorf("TLS handshake: %w", l.failure)
	}
	held := l.held
	l.resume, l.held = nil, nil
	return l.write(held)
}

func (l *tlsLayer) write(data []byte) (err error) {
	if l.resume != nil {
		l.held = append(l.held, data...)
	} else if len(data) > 0 {
		_, err = l.conn.Write(data)
	}
	return err
}

func (l *tlsLayer) unwrap(dst, wire []byte) ([]byte, error) {
	l.pipe.input = wire
	if l.resume != nil {
		if err := l.shake(); err != nil || l.resume != nil {
			return dst, err
		}
	}
	for before := len(dst); ; {
		dst = slices.Grow(dst, recordBytes)
		n, err := l.conn.Read(dst[len(dst):cap(dst)])
		dst = dst[:len(dst)+n]
		switch {
		case err == nil:
		case errors.Is(err, os.ErrDeadlineExceeded):
			return dst, nil
		case !errors.Is(err, io.EOF):
			return dst, err
		case len(dst) > before:
			return dst, nil // It may say why the broker is closing.
		default:
			return dst, errClosed
		}
	}
}

func (l *tlsLayer) close() { l.stop() }
