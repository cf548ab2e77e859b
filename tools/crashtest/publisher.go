package main

import (
	"fmt"
	"math"
	"slices"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/tools/internal/wire"
)

const publishWindow = 24

// A publisher sends a stream, and keeps its side of the session across connections.
type publisher struct {
	stream
	version codec.Version
	known   bool // the broker has acknowledged the session
	// Messages up to limit may be sent, up to sent have been, and up to
	// acknowledged have their PUBACK or PUBREC.
	limit, sent, acknowledged int
	window                    []flight
	lostSessions              int
}

type flight struct {
	number   int
	released bool
}

func (f flight) id() uint16 { return uint16(f.number%math.MaxUint16) + 1 }

// run publishes until everything up to the limit is complete.
func (p *publisher) run(address string) error {
	conn, err := wire.Dial(address, wire.Persistent(p.version, fmt.Sprint("publisher-", p.index)))
	if err != nil {
		return err
	}
	defer conn.Close()
	if p.known && !conn.Resumed {
		p.lostSessions++
	}
	p.known = true
	for _, f := range p.window {
		p.send(conn, f, true)
	}
	for {
		for p.sent < p.limit && len(p.window) < publishWindow {
			p.sent++
			p.window = append(p.window, flight{number: p.sent})
			p.send(conn, flight{number: p.sent}, false)
		}
		if len(p.window) == 0 {
			return nil
		}
		packet, err := conn.Read()
		if err == nil {
			err = p.handle(conn, packet)
		}
		if err != nil {
			return err
		}
	}
}

func (p *publisher) send(conn *wire.Conn, f flight, again bool) {
	if f.released {
		conn.Ack(codec.PUBREL, f.id())
		return
	}
	conn.Publish(&codec.Publish{Topic: p.topic(f.number), Payload: p.payload(f.number), ID: f.id(), QoS: p.qos, Dup: again})
}

func (p *publisher) handle(conn *wire.Conn, packet wire.Packet) error {
	i := slices.IndexFunc(p.window, func(f flight) bool { return f.id() == packet.ID })
	switch {
	case i < 0:
	case packet.Type == codec.PUBCOMP && p.window[i].released:
		p.window = slices.Delete(p.window, i, i+1)
		return nil
	case packet.Reason.Failed() || p.window[i].number != p.acknowledged+1:
	case packet.Type == codec.PUBACK && p.qos == 1:
		p.acknowledged++
		p.window = slices.Delete(p.window, i, i+1)
		return nil
	case packet.Type == codec.PUBREC && p.qos == 2:
		p.acknowledged++
		p.window[i].released = true
		p.send(conn, p.window[i], false)
		return nil
	}
	return fmt.Errorf("%w: publisher %d got %v for id %d with reason %v, after %d acknowledgements",
		wire.ErrProtocol, p.index, packet.Type, packet.ID, packet.Reason, p.acknowledged)
}
