// Package wire is an MQTT connection that does nothing by itself: its user sends
// every packet and sees every reply. Packets are buffered until Flush, or until
// Read has to wait. A Conn is for one goroutine at a time.
package wire

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/weirmq/weir/codec"
)

// defaultPatience is there to end a hang.
const defaultPatience = time.Minute

// ErrProtocol is wrapped by the error for a packet that the broker should not
// have sent, as opposed to a connection that has ended.
var ErrProtocol = errors.New("the broker broke the protocol")

// Refusal is the error for a CONNACK that does not accept. It wraps ErrProtocol, since most users expect none.
type Refusal struct{ Reason codec.Reason }

func (r *Refusal) Error() string { return fmt.Sprintf("CONNECT was refused with %v", r.Reason) }

func (r *Refusal) Unwrap() error { return ErrProtocol }

// Conn is a connection whose CONNECT has been accepted.
type Conn struct {
	// Resumed is CONNACK's Session Present.
	Resumed bool

	version  codec.Version
	patience time.Duration
	socket   net.Conn
	reader   *codec.Reader
	output   []byte
}

// Packet is what the broker sent. Its slices are the receiver's to keep.
type Packet struct {
	Type codec.Type
	// ID is set for PUBLISH and its acknowledgements.
	ID uint16
	// Reason is that of an acknowledgement, a DISCONNECT or a SUBACK's first filter.
	Reason  codec.Reason
	Publish codec.Publish
}

// Persistent returns the CONNECT of a session that outlives its connections.
func Persistent(version codec.Version, id string) *codec.Connect {
	return &codec.Connect{Version: version, ClientID: []byte(id), Properties: codec.Properties(nil).AppendUint(codec.SessionExpiryInterval, 86400)}
}

// Clean returns the CONNECT of a session that ends with its connection.
func Clean(version codec.Version, id string) *codec.Connect {
	return &codec.Connect{Version: version, ClientID: []byte(id), CleanStart: true}
}

// Dial connects, and waits for CONNACK.
func Dial(address string, connect *codec.Connect) (*Conn, error) {
	return DialWithin(address, connect, defaultPatience)
}

// DialWithin is Dial for a connection that gives each read and write only so long.
func DialWithin(address string, connect *codec.Connect, patience time.Duration) (*Conn, error) {
	socket, err := net.DialTimeout("tcp", address, patience)
	if err != nil {
		return nil, err
	}
	c := &Conn{version: connect.Version, patience: patience, socket: socket, output: connect.Append(nil)}
	c.reader = codec.NewReader(flushingReader{c}, 32<<10)
	header, body, err := c.readPacket()
	if err == nil {
		var connack codec.Connack
		if header.Type != codec.CONNACK || connack.Decode(header, body, c.version) != nil {
			err = fmt.Errorf("%w: CONNECT was answered by %v % x", ErrProtocol, header.Type, body)
		} else if connack.Reason != codec.Success {
			err = &Refusal{connack.Reason}
		}
		c.Resumed = connack.SessionPresent
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Close drops the connection without a DISCONNECT. Any goroutine may call it.
func (c *Conn) Close() { _ = c.socket.Close() }

// Publish buffers a PUBLISH.
func (c *Conn) Publish(p *codec.Publish) { c.output = p.Append(c.output, c.version) }

// Ack buffers a PUBACK, PUBREC, PUBREL or PUBCOMP.
func (c *Conn) Ack(kind codec.Type, id uint16) {
	c.output = (&codec.Ack{Type: kind, ID: id}).Append(c.output, c.version)
}

// Subscribe buffers a SUBSCRIBE.
func (c *Conn) Subscribe(filter string, qos byte) { c.SubscribeWith(filter, qos, nil) }

// SubscribeWith buffers a SUBSCRIBE that has properties.
func (c *Conn) SubscribeWith(filter string, qos byte, properties codec.Properties) {
	subscriptions := codec.Subscriptions(nil).Append(codec.Subscription{Filter: []byte(filter), QoS: qos})
	c.output = (&codec.Subscribe{ID: 1, Properties: properties, Subscriptions: subscriptions}).Append(c.output, c.version)
}

// Unsubscribe buffers an UNSUBSCRIBE.
func (c *Conn) Unsubscribe(filter string) {
	c.output = (&codec.Unsubscribe{ID: 1, Filters: codec.Filters(nil).Append([]byte(filter))}).Append(c.output, c.version)
}

// Disconnect buffers a DISCONNECT.
func (c *Conn) Disconnect() { c.output = new(codec.Disconnect).Append(c.output, c.version) }

// Flush writes what is buffered.
func (c *Conn) Flush() error {
	if len(c.output) == 0 {
		return nil
	}
	_ = c.socket.SetWriteDeadline(time.Now().Add(c.patience)) // a closed socket fails the write too
	_, err := c.socket.Write(c.output)
	c.output = c.output[:0]
	return err
}

// Read returns the next packet. It flushes before it waits.
func (c *Conn) Read() (Packet, error) {
	header, body, err := c.readPacket()
	if err != nil {
		return Packet{}, err
	}
	p := Packet{Type: header.Type}
	switch header.Type {
	case codec.PUBLISH:
		err = p.Publish.Decode(header, body, c.version)
		p.ID = p.Publish.ID
	case codec.PUBACK, codec.PUBREC, codec.PUBREL, codec.PUBCOMP:
		var ack codec.Ack
		err = ack.Decode(header, body, c.version)
		p.ID, p.Reason = ack.ID, ack.Reason
	case codec.SUBACK:
		var suback codec.Suback
		err = suback.Decode(header, body, c.version)
		if err == nil {
			p.Reason = codec.Reason(suback.Reasons[0])
		}
	case codec.DISCONNECT:
		var disconnect codec.Disconnect
		err = disconnect.Decode(header, body, c.version)
		p.Reason = disconnect.Reason
	}
	if err != nil {
		return p, fmt.Errorf("%w: %v: %w", ErrProtocol, header.Type, err)
	}
	return p, nil
}

func (c *Conn) readPacket() (codec.Header, []byte, error) {
	header, body, err := c.reader.Next(c.version)
	if _, malformed := errors.AsType[*codec.Error](err); malformed {
		err = fmt.Errorf("%w: %w", ErrProtocol, err)
	}
	return header, bytes.Clone(body), err
}

// A flushingReader writes a connection's output before it waits for input. It ignores a
// failed write, so that replies which arrived before the connection ended are still read.
type flushingReader struct{ conn *Conn }

func (r flushingReader) Read(p []byte) (int, error) {
	_ = r.conn.Flush()
	_ = r.conn.socket.SetReadDeadline(time.Now().Add(r.conn.patience))
	return r.conn.socket.Read(p)
}
