package conn

import (
	"fmt"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/base/hangup"
)

// handle acts on one packet. An error is a *codec.Error that ends the connection.
func (c *Conn) handle(header codec.Header, body []byte) error {
	switch header.Type {
	case codec.PUBLISH:
		return c.handlePublish(header, body)
	case codec.PUBACK, codec.PUBREC, codec.PUBREL, codec.PUBCOMP:
		return c.handleAck(header, body)
	case codec.SUBSCRIBE:
		return c.handleSubscribe(header, body)
	case codec.UNSUBSCRIBE:
		return c.handleUnsubscribe(header, body)
	case codec.PINGREQ:
		c.reply(codec.AppendPing(c.replies(), codec.PINGRESP))
		return nil
	case codec.DISCONNECT:
		return c.handleDisconnect(header, body)
	case codec.CONNECT: // [MQTT-3.1.0-2]
		return protocolError(codec.ProtocolError, "a second CONNECT on one connection")
	case codec.AUTH:
		return c.handleAuth(header, body)
	}
	return protocolError(codec.ProtocolError, fmt.Sprintf("a client may not send %v", header.Type))
}

func (c *Conn) handleAck(header codec.Header, body []byte) error {
	var ack codec.Ack
	if err := ack.Decode(header, body, c.wire.Version); err != nil {
		return err
	}
	s, sess := c.set, c.session
	switch header.Type {
	case codec.PUBACK:
		sess.State.Puback(ack.ID, ack.Reason.Failed())
	case codec.PUBCOMP:
		sess.State.Pubcomp(ack.ID)
	case codec.PUBREC:
		switch known := sess.State.Pubrec(ack.ID, ack.Reason.Failed()); {
		case ack.Reason.Failed():
		case known:
			c.hold(s.LogProgress(sess))
			c.ack(codec.PUBREL, ack.ID, codec.Success, "")
		default:
			c.ack(codec.PUBREL, ack.ID, codec.PacketIdentifierNotFound, "no QoS 2 message is in flight under this id")
		}
	default:
		c.handlePubrel(ack.ID)
	}
	return nil
}

func (c *Conn) handlePubrel(id uint16) {
	ticket, open := c.set.Release(c.session, id)
	if !open {
		c.ack(codec.PUBCOMP, id, codec.PacketIdentifierNotFound, "no QoS 2 message awaits PUBREL under this id")
		return
	}
	c.exchanges = max(0, c.exchanges-1)
	c.hold(ticket)
	c.ack(codec.PUBCOMP, id, codec.Success, "")
}

func (c *Conn) handleDisconnect(header codec.Header, body []byte) error {
	var disconnect codec.Disconnect
	if err := disconnect.Decode(header, body, c.wire.Version); err != nil {
		return err
	}
	sess := c.session
	if expiry, ok := disconnect.Properties.Uint(codec.SessionExpiryInterval); ok {
		if sess.Expiry == 0 && expiry != 0 {
			return protocolError(codec.ProtocolError, "DISCONNECT sets a Session Expiry Interval, but that of the CONNECT was 0")
		}
		sess.Expiry = sess.CappedExpiry(expiry)
	}
	if disconnect.Reason == codec.Success {
		sess.Will = nil // [MQTT-3.14.4-3]
	}
	c.Close(hangup.Disconnect, "")
	return nil
}
