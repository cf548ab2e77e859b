package transport

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"time"
)

// layers is TLS, WebSocket or both between a socket and MQTT. During the
// handshake it reads and writes the connection, and blocks. On a loop it reads
// what it has been fed and writes into a buffer, and never does.
type layers struct {
	carrier carrier
	tls     *tls.Conn  // or nil
	frames  *webSocket // or nil
}

// lower returns what WebSocket frames, or else MQTT, travel over.
func (l *layers) lower() io.ReadWriter {
	if l.tls != nil {
		return l.tls
	}
	return &l.carrier
}

func (l *layers) startTLS(config *tls.Config) (verified []*x509.Certificate, err error) {
	l.tls = tls.Server(&l.carrier, config)
	if err := l.tls.Handshake(); err != nil {
		return nil, err
	}
	if chains := l.tls.ConnectionState().VerifiedChains; len(chains) > 0 {
		return chains[0], nil
	}
	return nil, nil
}

// Read returns MQTT bytes. On a loop, errStarved says that there are no more yet.
func (l *layers) Read(p []byte) (int, error) {
	if l.frames != nil {
		return l.frames.Read(p)
	}
	return l.lower().Read(p)
}

// Write takes MQTT bytes during the handshake.
func (l *layers) Write(p []byte) (int, error) { return len(p), l.write(p, new([]byte)) }

// write takes MQTT bytes. A frame is put together in scratch, so that its header
// needs no TLS record of its own.
func (l *layers) write(p []byte, scratch *[]byte) error {
	if l.frames != nil {
		*scratch = appendFrame((*scratch)[:0], p)
		p = *scratch
	}
	_, err := l.lower().Write(p)
	return err
}

// sayGoodbye writes each layer's own end of the stream. Failing to is no worse
// than the close that follows.
func (l *layers) sayGoodbye() {
	if l.frames != nil {
		l.frames.close()
	}
	if l.tls != nil {
		_ = l.tls.CloseWrite()
	}
}

// errStarved is temporary, so crypto/tls goes on after it where it left off.
var errStarved net.Error = starved{}

type starved struct{}

func (starved) Error() string   { return "no more bytes have been received" }
func (starved) Timeout() bool   { return true }
func (starved) Temporary() bool { return true }

func isStarved(err error) bool { return errors.Is(err, errStarved) }

// A carrier is the net.Conn under the layers.
type carrier struct {
	// conn is nil once the connection is on a loop.
	conn net.Conn
	// meter, unless nil, is told what is read from conn, and may end the handshake.
	meter func(n int) error
	// in is a view of bytes received, and out the bytes to be sent.
	in, out []byte
}

func (c *carrier) Read(p []byte) (int, error) {
	if c.conn != nil {
		n, err := c.conn.Read(p)
		if err == nil && c.meter != nil {
			if err := c.meter(n); err != nil {
				return 0, err
			}
		}
		return n, err
	}
	if len(c.in) == 0 {
		return 0, errStarved
	}
	n := copy(p, c.in)
	c.in = c.in[n:]
	return n, nil
}

// Write never fails on a loop: crypto/tls could not go on after that.
func (c *carrier) Write(p []byte) (int, error) {
	if c.conn != nil {
		return c.conn.Write(p)
	}
	c.out = append(c.out, p...)
	return len(p), nil
}

// The socket's life and deadlines are not the layers' to manage.

func (*carrier) Close() error                     { return nil }
func (*carrier) LocalAddr() net.Addr              { return nil }
func (*carrier) RemoteAddr() net.Addr             { return nil }
func (*carrier) SetDeadline(time.Time) error      { return nil }
func (*carrier) SetReadDeadline(time.Time) error  { return nil }
func (*carrier) SetWriteDeadline(time.Time) error { return nil }
