//go:build linux

package driver

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/weirmq/weir/bench/internal/workload"
)

var (
	errMalformed = errors.New("received a malformed PUBLISH")
	errForeign   = errors.New("received a damaged message, or one that this run did not publish")
)

// subscriber is what one client expects to receive.
type subscriber struct {
	// expected holds, for each publisher from firstSource on, one more than the
	// highest sequence number received.
	expected    []uint64
	firstSource int
	// shares is set in a shared group, where the numbers that a member sees have gaps.
	shares bool
	// behind means that it is away or not reading while messages are published, so that no window waits for it.
	behind bool
	// replayed has a bit for each retained value, as they come in any order. It is nil for other traffic.
	replayed []uint64
	// unreleased counts the QoS 2 deliveries that await a PUBREL.
	unreleased int
}

func newSubscriber(w workload.Workload, index int) *subscriber {
	s := &subscriber{expected: make([]uint64, w.Sources()), shares: w.Shape == workload.Shared}
	if w.Shape == workload.Pairs {
		s.firstSource = index
	}
	if w.Scenario == workload.Retained {
		s.replayed = make([]uint64, w.Publishers*w.Topics/64+1)
	}
	return s
}

// onPublish checks, counts and acknowledges one delivery. It runs for every one
// of them, and so reads the packet in place instead of having codec validate it.
func (r *run) onPublish(s *subscriber, first byte, body []byte) error {
	qos := int(first >> 1 & 3)
	if qos != r.Workload.QoS {
		return fmt.Errorf("received a message at QoS %d, not %d", qos, r.Workload.QoS)
	}
	if len(body) < 2 {
		return errMalformed
	}
	topicEnd := 2 + int(binary.BigEndian.Uint16(body))
	properties := topicEnd + 2*min(qos, 1)
	if properties >= len(body) {
		return errMalformed
	}
	payload := properties + 1
	if body[properties] != 0 {
		length, width := variableInteger(body[properties:])
		if payload = properties + width + length; width <= 0 || payload > len(body) {
			return errMalformed
		}
	}
	switch qos {
	case 1:
		r.output = append(r.output, pubackByte, 2, body[topicEnd], body[topicEnd+1])
	case 2:
		r.output = append(r.output, pubrecByte, 2, body[topicEnd], body[topicEnd+1])
		s.unreleased++
		r.inFlight++
	}

	index, sequence, intact := r.payloads.identify(body[payload:])
	if !intact || index >= len(r.publishers) || sequence >= r.publishers[index].next {
		return errForeign
	}
	p, source := &r.publishers[index], index-s.firstSource
	topic := p.topic
	if r.Workload.Topics > 0 {
		r.topic = append(r.topic[:0], topic...)
		workload.SetDevice(r.topic, r.Workload.Device(index, sequence))
		topic = r.topic
	}
	if source < 0 || source >= len(s.expected) || !bytes.Equal(body[2:topicEnd], topic) {
		return fmt.Errorf("received under %q a message published to %s, against its subscription", body[2:topicEnd], topic)
	}

	expected := &s.expected[source]
	if p.wasRefused(sequence) {
		return errRefusedDelivered
	}
	for p.wasRefused(*expected) {
		*expected++
	}
	switch {
	case s.replayed != nil:
		if fresh, err := r.admitRetained(s, first, r.Workload.Device(index, sequence)); !fresh {
			return err
		}
	case s.shares:
		if !r.admitShared(p, expected, sequence) {
			return nil
		}
	case sequence == *expected:
		*expected++
	case !r.admitOutOfTurn(expected, sequence):
		return nil
	}
	r.delivered++
	r.progress++
	if s.behind {
		return nil
	}
	owed := &p.debts[p.place(sequence)]
	if *owed--; *owed == 0 {
		r.release(p)
	}
	if r.schedule.latencies != nil && !p.apart {
		r.schedule.record(index, sequence)
	}
	return nil
}

func (r *run) onPubrel(s *subscriber, body []byte) error {
	if len(body) < 2 || s.unreleased == 0 {
		return errors.New("received a PUBREL that answers no PUBREC")
	}
	r.output = append(r.output, pubcompByte, 2, body[0], body[1])
	s.unreleased--
	r.inFlight--
	r.progress++
	return nil
}
