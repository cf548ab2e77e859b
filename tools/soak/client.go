package main

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/tools/internal/wire"
)

// A stage is where one scene is played. Its client ids and topics are used by no
// other. After the first fault, its clients do nothing.
type stage struct {
	churn   *churn
	name    string
	random  *rand.Rand
	clients []*wire.Conn
	err     error
}

func (s *stage) failf(format string, values ...any) {
	if s.err == nil {
		s.err = fmt.Errorf(format, values...)
	}
}

func (s *stage) topic(rest string) string { return "soak/" + s.name + "/" + rest }

func (s *stage) coin() bool { return s.random.IntN(2) == 0 }

func (s *stage) qos(least int) byte { return byte(least + s.random.IntN(3-least)) }

func (s *stage) version() codec.Version {
	if s.coin() {
		return codec.V311
	}
	return codec.V5
}

// clean returns the CONNECT of a session that ends with its connection.
func (s *stage) clean(role string, version codec.Version) *codec.Connect {
	connect := wire.Clean(version, s.name+"-"+role)
	connect.KeepAlive = 600 // for the broker to keep a timer
	return connect
}

// lasting returns the CONNECT of a persistent session. MQTT 3 cannot send the expiry.
func (s *stage) lasting(role string, version codec.Version, expirySeconds uint32) *codec.Connect {
	connect := s.clean(role, version)
	connect.CleanStart = false
	connect.Properties = connect.Properties.AppendUint(codec.SessionExpiryInterval, expirySeconds)
	return connect
}

// messages returns messages on topics of their own under a prefix, with payloads that do not compress.
func (s *stage) messages(prefix string, count, size int, qos byte) []codec.Publish {
	messages := make([]codec.Publish, count)
	for i := range messages {
		payload := make([]byte, size)
		for j := range payload {
			payload[j] = byte(s.random.Uint32())
		}
		messages[i] = codec.Publish{Topic: []byte(s.topic(fmt.Sprint(prefix, "/", i))), Payload: payload, QoS: qos}
	}
	return messages
}

// A client is a connection that keeps its side of the protocol.
type client struct {
	*stage
	id      string
	conn    *wire.Conn
	resumed bool
	// inbox has the messages that came while it waited for something else.
	inbox []codec.Publish
}

func (s *stage) connect(connect *codec.Connect) *client {
	c := &client{stage: s, id: string(connect.ClientID)}
	if s.err != nil {
		return c
	}
	conn, err := wire.Dial(s.churn.brokers[s.random.IntN(len(s.churn.brokers))].Addr, connect)
	if err != nil {
		s.failf("%s could not connect: %w", c.id, err)
		return c
	}
	c.conn, c.resumed, s.clients = conn, conn.Resumed, append(s.clients, conn)
	return c
}

// await reads until a packet of this type has come, and answers those on the way.
func (c *client) await(kind codec.Type) {
	for c.err == nil {
		packet, err := c.conn.Read()
		switch {
		case err != nil:
			c.failf("%s got no %v: %w", c.id, kind, err)
		case packet.Type == codec.DISCONNECT || packet.Reason >= codec.UnspecifiedError:
			c.failf("%s got %v with reason %v", c.id, packet.Type, packet.Reason)
		case packet.Type == codec.PUBLISH:
			c.inbox = append(c.inbox, packet.Publish)
			switch packet.Publish.QoS {
			case 1:
				c.conn.Ack(codec.PUBACK, packet.ID)
			case 2:
				c.conn.Ack(codec.PUBREC, packet.ID)
			}
		case packet.Type == codec.PUBREC:
			c.conn.Ack(codec.PUBREL, packet.ID)
		case packet.Type == codec.PUBREL:
			c.conn.Ack(codec.PUBCOMP, packet.ID)
		}
		if packet.Type == kind {
			return
		}
	}
}

func (c *client) subscribe(filter string, qos byte) {
	if c.err == nil {
		c.conn.Subscribe(filter, qos)
		c.await(codec.SUBACK)
	}
}

func (c *client) unsubscribe(filter string) {
	if c.err == nil {
		c.conn.Unsubscribe(filter)
		c.await(codec.UNSUBACK)
	}
}

// publish sends the messages together, and waits until all are acknowledged.
func (c *client) publish(messages ...codec.Publish) {
	if c.err != nil {
		return
	}
	for i, message := range messages {
		message.ID = uint16(i + 1)
		c.conn.Publish(&message)
	}
	if err := c.conn.Flush(); err != nil {
		c.failf("%s could not publish: %w", c.id, err)
	}
	for _, message := range messages {
		switch message.QoS {
		case 1:
			c.await(codec.PUBACK)
		case 2:
			c.await(codec.PUBCOMP)
		}
	}
}

// next returns the next message, or an empty one after a fault.
func (c *client) next() (message codec.Publish) {
	if len(c.inbox) == 0 {
		c.await(codec.PUBLISH)
	}
	if c.err == nil {
		message, c.inbox = c.inbox[0], c.inbox[1:]
		c.churn.delivered.Add(1)
	}
	return message
}

var errLost = errors.New("a message was lost, repeated, changed or out of order")

// expect checks that exactly these messages come next.
func (c *client) expect(messages ...codec.Publish) {
	for _, want := range messages {
		if got := c.next(); !same(got, want) {
			c.failf("%w: %s got %q in place of %q", errLost, c.id, got.Topic, want.Topic)
		}
	}
}

func same(a, b codec.Publish) bool {
	return bytes.Equal(a.Topic, b.Topic) && bytes.Equal(a.Payload, b.Payload)
}

// leave ends the connection, with a DISCONNECT or abruptly.
func (c *client) leave() {
	if c.err == nil && c.coin() {
		c.conn.Disconnect()
		_ = c.conn.Flush() // it is then an abrupt end
	}
	c.vanish()
}

// vanish closes the socket with nothing more sent, acknowledgements included.
func (c *client) vanish() {
	if c.conn != nil {
		c.conn.Close()
	}
}
