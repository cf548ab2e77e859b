package workload

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/tools/internal/history"
	"github.com/weirmq/weir/tools/internal/wire"
)

// A subscriber takes all streams and wills into an inbox.
type subscriber struct {
	*client
	inbox int
	// absence is the longest time between two connections.
	absence time.Duration
	// held has the ids of the QoS 2 messages that await PUBREL.
	held map[uint16]bool
}

func (w *Workload) newInbox(name string, qos byte, shared bool) int {
	w.history.Inboxes = append(w.history.Inboxes, history.Inbox{Name: name, QoS: qos, Shared: shared})
	return len(w.history.Inboxes) - 1
}

func (w *Workload) newSubscriber(id string, version codec.Version, home, inbox int) *subscriber {
	return &subscriber{client: w.newClient(&w.subscribers, id, version, home), inbox: inbox, held: make(map[uint16]bool)}
}

// enrol creates the session. No other client runs yet.
func (s *subscriber) enrol() error {
	conn, err := wire.Dial(s.Nodes[max(0, s.home)], wire.Persistent(s.version, s.id))
	if err != nil {
		return err
	}
	defer conn.Close()
	inbox, filter := s.history.Inboxes[s.inbox], "streams/+"
	if inbox.Shared {
		filter = "$share/group/" + filter
	}
	conn.Subscribe(filter, inbox.QoS)
	packet, err := conn.Read()
	if err == nil && (packet.Type != codec.SUBACK || packet.Reason != codec.Reason(inbox.QoS)) {
		err = errors.New("the answer is not a SUBACK that grants it")
	}
	s.known = true
	return err
}

func (s *subscriber) run() {
	defer s.hangUp()
	for s.ctx.Err() == nil {
		if !s.resume() {
			continue
		}
		s.stay()
		if s.absence > 0 {
			s.hangUp()
			select { // but not when stirred, or it would never be away for long
			case <-time.After(s.upTo(s.absence)):
			case <-s.publishers.ctx.Done():
			}
		}
	}
}

// stay leaves its last acknowledgement unsent.
func (s *subscriber) stay() {
	defer context.AfterFunc(s.ctx, s.conn.Close)()
	for until := time.Now().Add(s.upTo(longestStay)); s.home != anyNode || time.Now().Before(until); {
		packet, ok := s.read()
		switch message := &packet.Publish; {
		case !ok:
			return
		case packet.Type == codec.PUBREL:
			delete(s.held, packet.ID)
			s.conn.Ack(codec.PUBCOMP, packet.ID)
		case packet.Type == codec.PUBLISH && message.QoS == 1:
			s.record(message)
			s.conn.Ack(codec.PUBACK, packet.ID)
		case packet.Type == codec.PUBLISH && message.QoS == 2:
			if !s.held[packet.ID] {
				s.held[packet.ID] = true
				s.record(message)
			}
			s.conn.Ack(codec.PUBREC, packet.ID)
		case packet.Type == codec.PUBLISH && bytes.Equal(message.Topic, topic(history.Message{Stream: history.WillStream})):
			s.record(message) // a full disk has lowered its QoS
		default:
			s.unexpected(packet)
		}
	}
}

func (s *subscriber) record(message *codec.Publish) {
	var m history.Message
	_, err := fmt.Sscanf(string(message.Payload), "%d %d ", &m.Stream, &m.Index)
	if err != nil || !bytes.Equal(message.Topic, topic(m)) || !bytes.Equal(message.Payload, payload(m)) {
		s.complain(history.Corrupt, "%.40q on %.40q", message.Payload, message.Topic)
		return
	}
	s.with(func(h *history.History) {
		h.Inboxes[s.inbox].Deliveries = append(h.Inboxes[s.inbox].Deliveries, history.Delivery{Message: m, At: s.Now(), Node: s.node})
	})
}
