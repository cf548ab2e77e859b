package engine

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/egress/embedded"
)

// ErrClosed is returned by what needs a broker that has stopped, or a Subscription
// that has been closed.
var ErrClosed = embedded.ErrClosed

// Message is a message that the program publishes or receives.
type Message struct {
	Topic   string
	Payload []byte
	// QoS is 0, 1 or 2.
	QoS    byte
	Retain bool

	// Expiry, unless 0, is how much longer the message is worth delivering. It is
	// rounded up to whole seconds.
	Expiry time.Duration
	// The rest are the MQTT 5 properties of those names.
	ContentType     string
	ResponseTopic   string
	CorrelationData []byte
	UserProperties  []UserProperty

	// ClientID and User say who published a message that has been received. The broker vouches
	// for them. Both are empty if it was no client, but the broker, a bridge, the admin API or
	// [Broker.Publish], which ignores them.
	ClientID, User string
}

// UserProperty is a name and value that travel with a message. Names may repeat.
type UserProperty struct{ Name, Value string }

// Publish publishes a message that no access rule restricts. When it returns nil, the
// message is in every matching session's queue, and as durable as an acknowledged
// one. It keeps nothing of m. Calls from several goroutines share a sync.
//
// A message that is invalid, or that a limit refuses, yields a *[codec.Error].
func (b *Broker) Publish(m Message) error {
	packet, err := m.packet(b.hub.MaxPacket())
	if err != nil {
		return fmt.Errorf("publishing to %.200q: %w", m.Topic, err)
	}
	if b.stopping() {
		return ErrClosed
	}
	own := message.New(packet.Topic, packet.Properties, packet.Payload)
	own.QoS, own.Retain = m.QoS, m.Retain
	if m.Expiry != 0 {
		own.SetExpiry(wholeSeconds(m.Expiry), b.hub.Now())
	}
	switch _, err := b.operator.Publish(own); {
	case err == nil:
		return nil
	case b.stopping():
		return ErrClosed
	default:
		return fmt.Errorf("publishing to %.200q: %w", m.Topic, err)
	}
}

func wholeSeconds(d time.Duration) uint32 {
	return uint32(min((d-1)/time.Second+1, math.MaxUint32))
}

// packet returns the message as a PUBLISH, without its expiry, if a client could
// have sent that.
func (m *Message) packet(maxSize int) (*codec.Publish, error) {
	invalid := func(reason codec.Reason, cause string) (*codec.Publish, error) {
		return nil, &codec.Error{Reason: reason, Cause: cause}
	}
	p := &codec.Publish{Topic: []byte(m.Topic), QoS: m.QoS, ID: 1}
	longest := max(len(m.ContentType), len(m.ResponseTopic), len(m.CorrelationData))
	for _, property := range m.UserProperties {
		longest = max(longest, len(property.Name), len(property.Value))
	}
	switch err := codec.CheckTopic(p.Topic); {
	case err != nil:
		return nil, err
	case m.QoS > 2:
		return invalid(codec.MalformedPacket, fmt.Sprintf("QoS %d is not 0, 1 or 2", m.QoS))
	case m.Expiry < 0:
		return invalid(codec.MalformedPacket, "the expiry is negative")
	case longest > math.MaxUint16:
		return invalid(codec.MalformedPacket, fmt.Sprintf("a property has %d bytes, and may have %d", longest, math.MaxUint16))
	}
	p.Properties = m.properties()
	if len(m.Payload)+len(p.Properties) > maxSize {
		return invalid(codec.PacketTooLarge, fmt.Sprintf("the message is beyond limits.max_packet_size, %d", maxSize))
	}
	if len(p.Properties) > 0 { // decoding is what validates them
		head := p.Append(nil, codec.V5)
		header, err := codec.DecodeHeader(head, codec.V5)
		if err == nil {
			err = new(codec.Publish).Decode(header, head[header.Size:], codec.V5)
		}
		if err != nil {
			return nil, err
		}
	}
	p.Payload = m.Payload
	if p.Size(codec.V5) > maxSize {
		return invalid(codec.PacketTooLarge, fmt.Sprintf("the message is beyond limits.max_packet_size, %d", maxSize))
	}
	return p, nil
}

func (m *Message) properties() (p codec.Properties) {
	if m.ContentType != "" {
		p = p.AppendBytes(codec.ContentType, []byte(m.ContentType))
	}
	if m.ResponseTopic != "" {
		p = p.AppendBytes(codec.ResponseTopic, []byte(m.ResponseTopic))
	}
	if m.CorrelationData != nil {
		p = p.AppendBytes(codec.CorrelationData, m.CorrelationData)
	}
	for _, property := range m.UserProperties {
		p = p.AppendUser([]byte(property.Name), []byte(property.Value))
	}
	return p
}

// messageOf copies a PUBLISH in the form message.WithPublisher.
func messageOf(p *codec.Publish) Message {
	m := Message{Topic: string(p.Topic), Payload: bytes.Clone(p.Payload), QoS: p.QoS, Retain: p.Retain}
	for property := range p.Properties.All() {
		switch property.ID {
		case codec.MessageExpiryInterval:
			m.Expiry = time.Duration(max(1, property.Uint)) * time.Second
		case codec.ContentType:
			m.ContentType = string(property.Bytes)
		case codec.ResponseTopic:
			m.ResponseTopic = string(property.Bytes)
		case codec.CorrelationData:
			m.CorrelationData = bytes.Clone(property.Bytes)
		case codec.UserProperty:
			m.UserProperties = append(m.UserProperties, UserProperty{string(property.Key), string(property.Bytes)})
		}
	}
	if n := len(m.UserProperties) - 2; n >= 0 {
		m.ClientID, m.User = m.UserProperties[n].Value, m.UserProperties[n+1].Value
		m.UserProperties = append([]UserProperty(nil), m.UserProperties[:n]...)
	}
	return m
}

// A Subscription is a session of the program's own. It has a client's queue and
// caps, so a slow handler slows nobody else, and what it misses is counted.
type Subscription struct {
	client *embedded.Subscription[Message]
}

// Subscribe subscribes to filters, which may be shared ones, at QoS 1. When it
// returns, whatever is published to them waits for [Subscription.Receive], behind
// their retained values. ctx bounds only this call.
//
// With no name, the subscription ends at its Close. With one, it is the persistent
// session "$local/" + name, which goes on queueing for Session.MaxExpiry, also through
// a crash. Subscribing under that name again resumes it, with these filters in place
// of the old, and ends any Subscription that has it open.
func (b *Broker) Subscribe(ctx context.Context, name string, filters ...string) (*Subscription, error) {
	client, err := b.subscriptions.Subscribe(ctx, name, filters)
	if err != nil {
		return nil, err
	}
	return &Subscription{client}, nil
}

// Receive calls handle with each message in order, on the caller's goroutine, until
// ctx ends, the subscription ends or handle returns an error. It returns that cause.
//
// A message is acknowledged when handle returns nil. Otherwise the next Receive starts
// with it, as does the next subscription of this name: handle may see it twice.
// handle may keep the message, and may call the Broker. Calls of Receive take turns.
func (s *Subscription) Receive(ctx context.Context, handle func(Message) error) error {
	return s.client.Receive(ctx, handle)
}

// Close ends the subscription, and a Receive that is under way once its handler has
// returned. [Broker.Close] closes every Subscription.
func (s *Subscription) Close() { s.client.Close() }

func (b *Broker) newSubscriptions() *embedded.Set[Message] {
	return embedded.NewSet(embedded.Broker{
		Dial: b.dialLocal, Stopping: b.stopping, Filters: b.operator.Filters,
		MaxExpiry: func() uint32 { return b.loaded.Load().maxExpiry },
	}, messageOf)
}
