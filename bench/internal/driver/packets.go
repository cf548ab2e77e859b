//go:build linux

package driver

import (
	"bytes"
	"fmt"
	"math"
	"time"

	"github.com/weirmq/weir/bench/internal/workload"
	"github.com/weirmq/weir/codec"
)

const (
	publishByte = byte(codec.PUBLISH) << 4
	pubackByte  = byte(codec.PUBACK) << 4
	pubrecByte  = byte(codec.PUBREC) << 4
	pubrelByte  = byte(codec.PUBREL)<<4 | 2
	pubcompByte = byte(codec.PUBCOMP) << 4
	// packetIDFromEnd locates the identifier in a publishHeader, before the empty properties.
	packetIDFromEnd = 3
	// overheadBytes is the most that a packet may hold beside a payload.
	overheadBytes = 1 << 20

	keepAliveSeconds = 600
	// sessionExpirySeconds clears up after a driver that was killed.
	sessionExpirySeconds = 3600
)

// limits is what a broker's CONNACK allows.
type limits struct {
	receiveMaximum, qos int
	packetBytes         int64         // 0 for no limit
	keepAlive           time.Duration // 0 if it accepts ours
	sessionPresent      bool
}

// appendConnect asks for a clean start, which wipes what an earlier run left,
// unless the client resumes. It is the expiry interval that makes a session persistent.
func (r *run) appendConnect(dst []byte, c *connection) []byte {
	connect := codec.Connect{Version: codec.V5, CleanStart: !c.resumes, KeepAlive: keepAliveSeconds, ClientID: []byte(c.clientID)}
	connect.HasUserName, connect.UserName = r.User != "", []byte(r.User)
	connect.HasPassword, connect.Password = r.Password != "", []byte(r.Password)
	connect.Properties = connect.Properties.AppendUint(codec.ReceiveMaximum, math.MaxUint16)
	if r.Workload.Persistent {
		connect.Properties = connect.Properties.AppendUint(codec.SessionExpiryInterval, sessionExpirySeconds)
	}
	return connect.Append(dst)
}

func (r *run) appendSubscribe(dst []byte, id uint16, filters ...string) []byte {
	const noRetained = 2
	subscription := codec.Subscription{QoS: byte(r.Workload.QoS)}
	if r.Workload.Scenario != workload.Retained {
		subscription.RetainHandling = noRetained
	}
	subscribe := codec.Subscribe{ID: id}
	for _, filter := range filters {
		subscription.Filter = []byte(filter)
		subscribe.Subscriptions = subscribe.Subscriptions.Append(subscription)
	}
	return subscribe.Append(dst, codec.V5)
}

func appendDisconnect(dst []byte, session fate) []byte {
	var disconnect codec.Disconnect
	if session == endSession {
		disconnect.Properties = disconnect.Properties.AppendUint(codec.SessionExpiryInterval, 0)
	}
	return disconnect.Append(dst, codec.V5)
}

func appendPing(dst []byte) []byte { return codec.AppendPing(dst, codec.PINGREQ) }

// publishHeader encodes all of a PUBLISH that comes before its payload.
func publishHeader(w workload.Workload, publisher, payloadBytes int) []byte {
	publish := codec.Publish{
		Topic: []byte(w.Topic(publisher)), QoS: byte(w.PublishQoS()), Retain: w.Scenario == workload.Retained,
		ID: 1, Payload: make([]byte, payloadBytes),
	}
	packet := publish.Append(nil, codec.V5)
	return bytes.Clone(packet[:len(packet)-payloadBytes])
}

// afterTopic returns how many bytes of a publishHeader follow the topic.
func afterTopic(qos int) int { return 1 + 2*min(qos, 1) }

// onControl handles every packet that is not part of the traffic.
func (r *run) onControl(c *connection, packet []byte) error {
	header, err := codec.DecodeHeader(packet, codec.V5)
	if err != nil {
		return fmt.Errorf("received something that is not MQTT 5: %w", err)
	}
	body := packet[header.Size:]
	switch {
	case header.Type == codec.CONNACK && c.stage == connecting:
		granted, err := decodeConnack(header, body)
		if err != nil {
			return err
		}
		return r.onAccepted(c, granted)
	case header.Type == codec.SUBACK && c.stage == subscribing:
		if err := checkSuback(header, body, len(c.filters), r.Workload.QoS); err != nil {
			return fmt.Errorf("subscribe to %s: %w", c.filters[0], err)
		}
		r.onEstablished(c)
		return nil
	case (header.Type == codec.SUBACK || header.Type == codec.UNSUBACK) && r.churn.unanswered > 0:
		return r.onChanged(header, body)
	case header.Type == codec.PINGRESP && c.pings > 0:
		c.pings--
		r.unansweredPings--
		return nil
	case header.Type == codec.DISCONNECT:
		var disconnect codec.Disconnect
		if err := disconnect.Decode(header, body, codec.V5); err != nil {
			return fmt.Errorf("received a bad DISCONNECT: %w", err)
		}
		return fmt.Errorf("the broker disconnected: %s", explain(disconnect.Reason, disconnect.Properties))
	default:
		return fmt.Errorf("received an unexpected %v", header.Type)
	}
}

func decodeConnack(header codec.Header, body []byte) (limits, error) {
	var connack codec.Connack
	if err := connack.Decode(header, body, codec.V5); err != nil {
		return limits{}, fmt.Errorf("received a bad CONNACK: %w", err)
	}
	if connack.Reason.Failed() {
		return limits{}, fmt.Errorf("the broker refused the connection: %s", explain(connack.Reason, connack.Properties))
	}
	property := func(id codec.PropertyID, absent uint32) uint32 {
		if value, present := connack.Properties.Uint(id); present {
			return value
		}
		return absent
	}
	return limits{
		sessionPresent: connack.SessionPresent,
		receiveMaximum: int(property(codec.ReceiveMaximum, math.MaxUint16)),
		qos:            int(property(codec.MaximumQoS, 2)),
		packetBytes:    int64(property(codec.MaximumPacketSize, 0)),
		keepAlive:      time.Duration(property(codec.ServerKeepAlive, 0)) * time.Second,
	}, nil
}

func checkSuback(header codec.Header, body []byte, filters, qos int) error {
	var suback codec.Suback
	switch err := suback.Decode(header, body, codec.V5); {
	case err != nil:
		return fmt.Errorf("received a bad SUBACK: %w", err)
	case len(suback.Reasons) != filters:
		return fmt.Errorf("received %d answers for %d filters", len(suback.Reasons), filters)
	}
	for _, reason := range suback.Reasons {
		if codec.Reason(reason).Failed() {
			return fmt.Errorf("refused: %s", explain(codec.Reason(reason), suback.Properties))
		}
		if int(reason) != qos {
			return fmt.Errorf("granted QoS %d, not %d", reason, qos)
		}
	}
	return nil
}

func explain(reason codec.Reason, properties codec.Properties) string {
	if text, present := properties.Bytes(codec.ReasonString); present {
		return fmt.Sprintf("%v (%q)", reason, text)
	}
	return reason.String()
}
