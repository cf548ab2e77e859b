package main

import (
	"fmt"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/tools/internal/wire"
)

// A subscriber takes every stream, and keeps its side of the session across
// connections.
type subscriber struct {
	*ledger
	id      string
	version codec.Version
	// presence is the share of the broker's runs in which it connects.
	presence   float64
	subscribed bool
	// held has the ids of the QoS 2 messages that await PUBREL.
	held map[uint16]bool
}

// connect returns a connection whose session has the subscription.
func (s *subscriber) connect(address string) (*wire.Conn, error) {
	conn, err := wire.Dial(address, wire.Persistent(s.version, s.id))
	if err != nil {
		return nil, err
	}
	if !conn.Resumed {
		if s.subscribed {
			s.lostSessions++
		}
		s.subscribed, s.held = false, make(map[uint16]bool)
	}
	if !s.subscribed {
		filter := "crash/#"
		if s.step == rareEvery {
			filter = "crash/rare/+"
		}
		conn.Subscribe(filter, s.qos)
		if err := s.receive(conn, func() bool { return s.subscribed }); err != nil {
			conn.Close()
			return nil, err
		}
	}
	return conn, nil
}

// run takes messages until the connection ends.
func (s *subscriber) run(address string) error {
	conn, err := s.connect(address)
	if err != nil {
		return err
	}
	defer conn.Close()
	return s.receive(conn, func() bool { return false })
}

func (s *subscriber) receive(conn *wire.Conn, done func() bool) error {
	for !done() {
		packet, err := conn.Read()
		if err != nil {
			return err
		}
		switch message := &packet.Publish; {
		case packet.Type == codec.SUBACK && packet.Reason == codec.Reason(s.qos):
			s.subscribed = true
		case packet.Type == codec.PUBREL:
			delete(s.held, packet.ID)
			conn.Ack(codec.PUBCOMP, packet.ID)
		case packet.Type == codec.PUBLISH && message.QoS == 1:
			s.record(message.Topic, message.Payload)
			conn.Ack(codec.PUBACK, packet.ID)
		case packet.Type == codec.PUBLISH && message.QoS == 2:
			if !s.held[packet.ID] {
				s.held[packet.ID] = true
				s.record(message.Topic, message.Payload)
			}
			conn.Ack(codec.PUBREC, packet.ID)
		default:
			return fmt.Errorf("%w: %s got an unexpected %v with reason %v", wire.ErrProtocol, s.id, packet.Type, packet.Reason)
		}
	}
	return nil
}
