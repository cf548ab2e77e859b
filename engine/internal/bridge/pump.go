package bridge

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/drop"
)

// A pump passes one broker's packets to the other.
type pump struct {
	*relay
	from, to *link
	mappings mappings
	count    *atomic.Uint64
	// lane is that of the messages that the pump reads, and opposite that of the answers.
	lane, opposite *lane

	// forward is for the other broker, and back for the one that is read.
	forward, back []byte
	// messages counts those in forward, and unsafe those of them at QoS 0.
	messages, unsafe uint64
	// answers counts the PUBACKs and PUBRECs that have been read since the last write.
	answers    int64
	topic      []byte
	properties codec.Properties
}

func (p *pump) inward() bool { return p.from == p.remote }

// run writes once for all the packets that a read has brought.
func (p *pump) run() error {
	for {
		header, body, err := p.from.read()
		if err == nil {
			err = p.handle(header, body)
		}
		if err != nil || !p.from.ready() {
			if err = cmp.Or(err, p.flush()); err != nil {
				return err
			}
		}
	}
}

func (p *pump) flush() error {
	err := p.to.write(p.forward)
	if err != nil {
		p.lost(p.unsafe)
	} else if p.count.Add(p.messages); len(p.back) > 0 {
		err = p.from.write(p.back)
	}
	p.opposite.unanswered.Add(-p.answers)
	p.answers = 0
	if p.forward, p.back, p.messages, p.unsafe = p.forward[:0], p.back[:0], 0, 0; cap(p.forward) > keptBuffer {
		p.forward = nil
	}
	return err
}

func (p *pump) handle(header codec.Header, body []byte) error {
	switch kind := header.Type; {
	case kind == codec.PUBLISH && len(body) < header.Length:
		return p.refuseLarge(header, body)
	case len(body) < header.Length:
		return p.from.broke(fmt.Errorf("it sent a %v of %d bytes", kind, header.Length))
	case kind == codec.PUBLISH:
		return p.publish(header, body)
	case kind >= codec.PUBACK && kind <= codec.PUBCOMP:
		return p.ack(header, body)
	case kind == codec.SUBACK && p.inward():
		return p.checkSuback(header, body)
	case kind == codec.UNSUBACK, kind == codec.PINGRESP:
		return nil
	case kind == codec.DISCONNECT:
		return p.from.parting(header, body)
	}
	return p.from.broke(fmt.Errorf("it sent %v", header.Type))
}

func (p *pump) publish(header codec.Header, body []byte) error {
	var m codec.Publish
	if err := m.Decode(header, body, p.from.version); err != nil {
		return p.from.broke(err)
	}
	if p.inward() && m.QoS == 2 && p.open[m.ID] {
		if delete(p.open, m.ID); !m.Dup {
			if err := p.forget(m.ID); err != nil {
				return err
			}
		}
	}
	if p.passesOver(&m) {
		return nil
	}
	p.properties = p.properties[:0]
	for property := range m.Properties.All() {
		switch property.ID {
		case codec.TopicAlias:
			return p.from.broke(errors.New("it used a topic alias, though the bridge allows none"))
		case codec.SubscriptionIdentifier:
		default:
			p.properties = append(p.properties, property.Raw...)
		}
	}
	var ok bool
	if p.topic, ok = p.mappings.translate(p.topic[:0], m.Topic); !ok {
		p.refuse(&m, drop.BridgeForward, "no bridge.forward maps its topic")
		return nil
	}
	next := m
	next.Topic, next.Properties, next.QoS, next.Retain = p.topic, p.properties, min(m.QoS, p.to.maxQoS), m.Retain && p.to.retains
	if next.Size(p.to.version) > p.to.maxPacket {
		p.refuse(&m, p.sizeReason(), "it is larger than "+p.to.name+" takes")
		return nil
	}
	switch {
	case m.QoS == 0:
		p.unsafe++
	case next.QoS == 0:
		p.answer(&m, codec.Success)
	case next.QoS < m.QoS:
		p.lowered.Store(m.ID, true)
	}
	p.forward, p.messages = next.Append(p.forward, p.to.version), p.messages+1
	if next.QoS > 0 {
		if p.lane.unanswered.Add(1); p.lane.trial {
			p.lane.shut.Store(true)
		}
	}
	return nil
}

// passesOver reports whether the lane is shut. Only a QoS 0 message does not come again.
func (p *pump) passesOver(m *codec.Publish) bool {
	shut := p.lane.shut.Load()
	if shut && m.QoS == 0 {
		p.lost(1)
	}
	return shut
}

func (p *pump) sizeReason() drop.Reason {
	if p.inward() {
		return drop.MaxPacketSize
	}
	return drop.ClientMaxPacketSize
}

// refuseLarge takes the head of a PUBLISH that was not kept whole.
func (p *pump) refuseLarge(header codec.Header, head []byte) error {
	end := 2 + int(binary.BigEndian.Uint16(head))
	m := codec.Publish{Topic: head[2:end], QoS: header.Flags >> 1 & 3, ID: binary.BigEndian.Uint16(head[end:])}
	p.refuse(&m, p.sizeReason(), "it is larger than "+p.to.name+" takes")
	return nil
}

// refuse drops a message that could never cross, and would otherwise hold up the rest.
func (p *pump) refuse(m *codec.Publish, reason drop.Reason, cause string) {
	p.noteDrop(cause, slog.String("reason", reason.String()), slog.String("topic", string(m.Topic[:min(len(m.Topic), 256)])))
	p.Hub.CountDrops(reason, 1)
	if p.inward() {
		p.answer(m, codec.ImplementationSpecificError)
	} else { // a failure would be counted a second time
		p.answer(m, codec.Success)
	}
}

func (p *pump) answer(m *codec.Publish, reason codec.Reason) {
	if m.QoS > 0 {
		kind := map[byte]codec.Type{1: codec.PUBACK, 2: codec.PUBREC}[m.QoS]
		p.back = (&codec.Ack{Type: kind, ID: m.ID, Reason: reason}).Append(p.back, p.from.version)
	}
}

func (p *pump) ack(header codec.Header, body []byte) error {
	var ack codec.Ack
	if err := ack.Decode(header, body, p.from.version); err != nil {
		return p.from.broke(err)
	}
	taking := ack.Type == codec.PUBACK || ack.Type == codec.PUBREC
	if taking {
		p.answers++
	}
	if lacksRoom(&ack) && p.opposite.resends {
		p.opposite.full.Store(true)
		p.opposite.shut.Store(true)
		signal(p.noRoom, noRoomError{fmt.Errorf("%s has no room for a message, which is offered again after %v: %w", p.from.name, p.roomWait, refusal(ack.Reason, ack.Properties))})
		return nil
	}
	if taking && p.opposite.trial {
		p.opposite.full.Store(false)
		signal(p.roomAgain, errRoomAgain)
	}
	switch {
	case taking && ack.Reason.Failed(): // this broker counts it, whichever way it went
		p.noteDrop(describe(fmt.Errorf("%s refuses it: %w", p.from.name, refusal(ack.Reason, ack.Properties))))
	case ack.Type == codec.PUBREL && p.inward():
		delete(p.open, ack.ID)
	case ack.Type == codec.PUBREL && p.to.maxQoS < 2:
		p.back = (&codec.Ack{Type: codec.PUBCOMP, ID: ack.ID}).Append(p.back, p.from.version)
		return nil
	}
	if ack.Type == codec.PUBACK && p.inward() && p.remote.maxQoS == 1 {
		if _, lowered := p.lowered.LoadAndDelete(ack.ID); lowered {
			ack.Type = codec.PUBREC
		}
	}
	ack.Properties = nil
	p.forward = ack.Append(p.forward, p.to.version)
	return nil
}
