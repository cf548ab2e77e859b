package workload

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/tools/internal/history"
)

const (
	longestBurst = 4
	// One in moveEvery bursts is followed at once by a move.
	moveEvery = 6
)

// A publisher sends a stream. That with a node's number stays on the node.
type publisher struct {
	*client
	stream int
	qos    byte
	window []flight
	// toldAt is when it first saw that it is to stop.
	toldAt time.Time
}

type flight struct {
	history.Message
	released bool
}

func (f flight) id() uint16 { return uint16(f.Index%math.MaxUint16) + 1 }

func (w *Workload) newPublisher(stream int) *publisher {
	home, version := stream, codec.V5
	if stream >= len(w.Nodes) {
		home = anyNode
	}
	if stream%4 == 1 || stream%4 == 2 {
		version = codec.V311
	}
	return &publisher{client: w.newClient(&w.publishers, fmt.Sprint("publisher-", stream), version, home), stream: stream, qos: byte(1 + stream%2)}
}

// run sends one more burst once it is told to stop.
func (p *publisher) run() {
	defer p.hangUp()
	for connected, more := false, true; more; {
		more = p.rest(2 * p.Pause)
		if !connected && !p.reconnect() {
			return
		}
		for range 1 + p.random.IntN(longestBurst) {
			p.sendNext()
		}
		moves := p.home == anyNode && p.random.IntN(moveEvery) == 0
		if moves {
			_ = p.conn.Flush() // what does not leave is sent again
		}
		for connected = !moves && p.complete(); !connected; connected = p.complete() {
			if !p.reconnect() {
				return
			}
		}
	}
}

// reconnect gives up only once it has been told to stop, and has then tried for a while.
func (p *publisher) reconnect() bool {
	for resumed := false; !resumed; resumed = p.resume() {
		switch {
		case p.ctx.Err() == nil:
		case p.toldAt.IsZero():
			p.toldAt = time.Now()
		case time.Since(p.toldAt) > longWait:
			return false
		}
	}
	for _, f := range p.window {
		p.send(f, true)
	}
	return true
}

func (p *publisher) sendNext() {
	f := flight{Message: history.Message{Stream: p.stream}}
	p.with(func(h *history.History) {
		f.Index = len(h.Streams[p.stream])
		h.Streams[p.stream] = append(h.Streams[p.stream], history.Publish{Exchange: history.Exchange{Sent: p.Now()}, QoS: p.qos})
	})
	p.window = append(p.window, f)
	p.send(f, false)
}

func (p *publisher) send(f flight, again bool) {
	if f.released {
		p.conn.Ack(codec.PUBREL, f.id())
		return
	}
	p.conn.Publish(&codec.Publish{Topic: topic(f.Message), Payload: payload(f.Message), ID: f.id(), QoS: p.qos, Dup: again})
}

// complete reports whether the connection has lasted until the window was empty.
func (p *publisher) complete() bool {
	acceptance := codec.PUBACK
	if p.qos == 2 {
		acceptance = codec.PUBREC
	}
	for len(p.window) > 0 {
		packet, ok := p.read()
		if !ok {
			return false
		}
		i := slices.IndexFunc(p.window, func(f flight) bool { return f.id() == packet.ID })
		answers := i >= 0 && !p.window[i].released && packet.Type == acceptance
		switch {
		case answers && packet.Reason == codec.Success:
			p.with(func(h *history.History) {
				sent := &h.Streams[p.stream][p.window[i].Index]
				sent.Answered, sent.Node = p.Now(), p.node
			})
			if p.qos == 2 {
				p.window[i].released = true
				p.send(p.window[i], false)
				continue
			}
		case answers && packet.Reason == codec.QuotaExceeded: // on a full disk
		case i >= 0 && p.window[i].released && packet.Type == codec.PUBCOMP:
		default:
			p.unexpected(packet)
			if !answers {
				return false
			}
		}
		p.window = slices.Delete(p.window, i, i+1)
	}
	return true
}
