package transport

// crypto/tls expects a connection that blocks, and a loop must never block. So TLS and
// WebSocket sit on a carrier, a net.Conn with two modes. During the handshake it passes
// through to the socket. On a loop it reads from the bytes that have just been received, and
// writes into a buffer that layeredLink (layered.go) sends. When its input runs out it returns
// errNoInput, a temporary error, after which crypto/tls goes on where it left off.

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"
)

// layers is TLS, WebSocket or both between a socket and MQTT. During the
// handshake it reads and writes the connection, and blocks. On a loop it reads
// what it has been fed and writes into a buffer, and never does.
type layers struct {
	carrier carrier
	tls     *tls.Conn  // or nil
	frames  *webSocket // or nil
	// lent is the buffer that tls has for as long as a record has come only in part, or nil.
	lent *recordBuffer
	// maxRecord, unless 0, is the most that the client takes in one TLS record.
	maxRecord uint16
}

// lower returns what WebSocket frames, or else MQTT, travel over.
func (l *layers) lower() io.ReadWriter {
	switch {
	case l.maxRecord > 0:
		return (*smallRecords)(l)
	case l.tls != nil:
		return l.tls
	}
	return &l.carrier
}

// startTLS returns the client's longest chain, if it was asked for one. config comes
// from WithSmallRecords.
func (l *layers) startTLS(config *tls.Config) (verified []*x509.Certificate, err error) {
	raw := l.carrier.conn
	sizer := &recordSizer{Conn: raw}
	l.carrier.records = new(recordCursor)
	l.carrier.conn, l.tls = sizer, tls.Server(&l.carrier, config)
	err = l.tls.Handshake()
	l.carrier.conn, l.maxRecord = raw, uint16(sizer.limit)
	*sizer = recordSizer{} // the connection's settings still point to it, and it has keys
	if err != nil {
		return nil, explainHandshake(err)
	}
	for _, chain := range l.tls.ConnectionState().VerifiedChains {
		if len(chain) > len(verified) {
			verified = chain
		}
	}
	l.forgetHandshake()
	return verified, nil
}

// explainHandshake names the setting that would let an old device in. The errors of
// crypto/tls have no types to tell them by.
func explainHandshake(err error) error {
	switch text := err.Error(); {
	case strings.Contains(text, "no cipher suite supported"):
		return fmt.Errorf(`%w; a device with only RSA key exchange needs an RSA certificate and tls.ciphers = "DEFAULT"`, err)
	case strings.Contains(text, "unsupported versions"):
		return fmt.Errorf("%w; see tls.min_version", err)
	}
	return err
}

// Read returns MQTT bytes. On a loop, errNoInput says that there are no more yet.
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

// writeClose writes each layer's own end of the stream. Failing to is no worse
// than the close that follows.
func (l *layers) writeClose() {
	if l.frames != nil {
		l.frames.close()
	}
	if l.tls != nil {
		_ = l.tls.CloseWrite()
	}
}

// errNoInput is temporary, so crypto/tls goes on after it where it left off.
var errNoInput net.Error = noInputError{}

type noInputError struct{}

func (noInputError) Error() string   { return "no more bytes have been received" }
func (noInputError) Timeout() bool   { return true }
func (noInputError) Temporary() bool { return true }

func isNoInput(err error) bool { return errors.Is(err, errNoInput) }

// A carrier is the net.Conn under the layers.
type carrier struct {
	// conn is nil once the connection is on a loop.
	conn net.Conn
	// meter, unless nil, is told what is read from conn, and may end the handshake.
	meter func(n int) error
	// in is a view of bytes received, and out the bytes to be sent.
	in, out []byte
	// records is nil without TLS.
	records *recordCursor
}

func (c *carrier) Read(p []byte) (int, error) {
	if c.conn != nil {
		n, err := c.conn.Read(p)
		for read := p[:n]; c.records != nil && len(read) > 0; {
			read = read[c.records.advance(read):]
		}
		if err == nil && c.meter != nil {
			if err := c.meter(n); err != nil {
				return 0, err
			}
		}
		return n, err
	}
	if len(c.in) == 0 {
		return 0, errNoInput
	}
	next := c.in[:min(len(p), len(c.in))]
	if c.records != nil {
		next = next[:c.records.advance(next)]
	}
	c.in = c.in[len(next):]
	return copy(p, next), nil
}

// A recordCursor follows the TLS records in a stream, so that crypto/tls is given one at a
// time. Its buffer never shrinks, and grows to several records if one begins behind another.
type recordCursor struct {
	// header counts the bytes of the record's header that have passed, and left those of its
	// content that have not.
	header, left uint16
}

// advance passes over data as far as the end of the current record, and returns how far.
func (r *recordCursor) advance(data []byte) (n int) {
	for ; r.header < recordHeader; r.header, n = r.header+1, n+1 {
		if n == len(data) {
			return n
		}
		r.left = r.left<<8 | uint16(data[n]) // the header ends with the length
	}
	content := min(int(r.left), len(data)-n)
	r.left -= uint16(content)
	if r.left == 0 {
		r.header = 0
	}
	return n + content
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
