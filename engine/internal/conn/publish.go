package conn

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/base/hangup"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/shard/dispatch"
	"github.com/weirmq/weir/engine/internal/shard/ledger"
	"github.com/weirmq/weir/engine/internal/shard/refusal"
	"github.com/weirmq/weir/engine/internal/shard/replies"
)

var errNoRoomForAlias = errors.New("no room for a topic alias")

func (c *Conn) handlePublish(header codec.Header, body []byte) error {
	var packet codec.Publish
	disallowed, err := packet.DecodeAndCheck(header, body, c.wire.Version)
	if err != nil {
		return err
	}
	s, sess, aliased := c.set, c.session, len(packet.Topic) == 0
	m, err := c.message(&packet)
	if errors.Is(err, errNoRoomForAlias) {
		c.Close(hangup.MaxSessionMemory, "a topic alias is refused: "+shard.NoSessionMemory)
		return nil
	} else if err != nil {
		return err
	}
	reply := codec.PUBACK
	if packet.QoS == 2 {
		reply = codec.PUBREC
		if sess.State.HasReceived(packet.ID) { // [MQTT-4.3.3-10]
			c.ack(reply, packet.ID, codec.Success, "") // behind the first one's hold, or the CONNACK's
			return nil
		}
		if c.wire.Version == codec.V5 && int(c.exchanges) >= c.announced.ReceiveMaximum && !sess.IsLocal() {
			return protocolError(codec.ReceiveMaximumExceeded, fmt.Sprintf("more QoS 2 messages await PUBREL than the Receive Maximum, %d", c.announced.ReceiveMaximum))
		}
		if !s.HoldExchange(sess) {
			c.Close(hangup.MaxSessionMemory, "a further QoS 2 message that awaits PUBREL is refused: "+shard.NoSessionMemory)
			return nil
		}
	}
	s.Counts.Received++
	s.Counts.PayloadReceived += uint64(len(packet.Payload))
	suspect := disallowed || aliased && codec.CheckMessageCharacters(m.Topic(), nil) != nil
	var result dispatch.Outcome
	if written := m.Topic()[len(c.wire.Aliases.Mount()):]; replies.IsPrivate(written) {
		result = s.Reply(sess, m, packet.ID)
	} else {
		result = s.Publish(sess, m, packet.ID, suspect)
	}
	if result.Rejection != nil {
		c.reject(reply, &packet, result.Rejection)
		return nil
	}
	if packet.QoS == 2 {
		c.exchanges++
	}
	if packet.QoS > 0 {
		if s.InCluster && c.wire.Version == codec.V5 && result.Code == codec.Success && result.Ticket != 0 && !c.broken {
			c.holdVerdict(result.Ticket, m)
		} else {
			c.hold(result.Ticket)
		}
		c.accept(reply, packet.ID, result.Code)
	}
	switch {
	case result.SlowMailbox != nil:
		c.stallFor(result.SlowMailbox, false)
	case result.Ticket != 0:
		c.stallForLog()
	}
	s.earlyTurns.Published()
	return nil
}

// reject tells a publisher that its message was not taken. MQTT 3 can say so only
// by closing, which would make a client that may never publish there come back
// with the same message for ever: that one is acknowledged
// (3.1.1 [MQTT-3.3.5-2]).
func (c *Conn) reject(reply codec.Type, packet *codec.Publish, r *refusal.Rejection) {
	switch {
	case packet.QoS == 0:
	case c.wire.Version == codec.V5 || r.Code == codec.NotAuthorized:
		c.ack(reply, packet.ID, r.Code, cmp.Or(r.Told, r.Detail))
	default:
		c.Close(hangup.PublishRefused, r.Detail)
	}
}

// message copies a PUBLISH, with its alias resolved and without the properties
// that concern only this hop.
func (c *Conn) message(packet *codec.Publish) (*message.Message, error) {
	s := c.set
	forwarded := s.properties[:0]
	var expiry uint32
	var expires bool
	if len(packet.Properties) > 0 {
		for property := range packet.Properties.All() {
			switch property.ID {
			case codec.MessageExpiryInterval:
				expiry, expires = property.Uint, true
			case codec.TopicAlias:
				if err := c.resolveAlias(packet, int(property.Uint)); err != nil {
					return nil, err
				}
			case codec.SubscriptionIdentifier: // [MQTT-3.3.4-6]
				return nil, protocolError(codec.ProtocolError, "a client's PUBLISH has a Subscription Identifier")
			default:
				forwarded = append(forwarded, property.Raw...)
			}
		}
		if cap(forwarded) <= keptReplies {
			s.properties = forwarded
		}
	}
	if c.wire.Aliases != nil {
		var err error
		if packet.Topic, err = mountTopic(c.wire.Aliases.Mount(), packet.Topic); err != nil {
			return nil, err
		}
	}
	var origin []byte
	if packet.Retain && len(packet.Payload) > 0 { // the shard would add it, and copy the payload again
		origin = s.OriginOf(&c.session.Sender, packet.Topic)
	}
	m := message.NewFrom(packet.Topic, forwarded, packet.Payload, origin)
	m.QoS, m.Retain = packet.QoS, packet.Retain
	if expires {
		m.SetExpiry(expiry, s.Env.Now)
	}
	return m, nil
}

func (c *Conn) resolveAlias(packet *codec.Publish, alias int) error {
	if most := c.announced.TopicAliases; alias > most {
		return protocolError(codec.TopicAliasInvalid, fmt.Sprintf("topic alias %d is beyond the Topic Alias Maximum, %d", alias, most))
	}
	if len(packet.Topic) > 0 {
		r := c.needRare()
		missing := max(0, alias-len(r.aliases))
		r.aliases = append(r.aliases, make([][]byte, missing)...)
		topic := &r.aliases[alias-1]
		before := cap(*topic)
		*topic = append((*topic)[:0], packet.Topic...)
		if growth := missing*ledger.AliasCost + cap(*topic) - before; growth > 0 && !c.set.HoldAliases(c.session, growth) {
			return errNoRoomForAlias
		}
		return nil
	}
	if packet.Topic = c.topicOf(alias); packet.Topic == nil {
		return protocolError(codec.ProtocolError, fmt.Sprintf("topic alias %d has not been given a topic on this connection", alias))
	}
	return nil
}
