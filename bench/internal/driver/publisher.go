//go:build linux

package driver

import (
	"encoding/binary"
	"fmt"
	"math/bits"

	"github.com/weirmq/weir/bench/internal/workload"
	"github.com/weirmq/weir/codec"
)

// debt is what the broker still owes for one message: a count of deliveries
// and, in the top bits, acknowledgements. At 0 the message has left the window.
type debt uint32

const (
	owesPuback debt = 1 << (31 - iota)
	owesPubrec
	owesPubcomp
	owesAck = owesPuback | owesPubrec | owesPubcomp
)

// publisher is one client's window of messages.
type publisher struct {
	// debts is a ring indexed by sequence number, a power of two long.
	// A message's packet identifier is its place there plus one.
	debts    []debt
	next     uint64 // the sequence number of the next message
	topic    []byte
	inFlight int  // messages in the window
	quota    int  // what is left of the broker's Receive Maximum
	listed   bool // whether it is in flow.refills
	// absent counts its subscribers that have fallen behind, for which the window does not wait.
	absent int
	// apart means that it sends up to flow.apartLimit, unpaced, whatever the others do.
	apart bool
	// refused marks, by sequence number, the messages that the broker had no room for. It ends at the last.
	refused  []bool
	refusals int

	index      int
	header     []byte // a PUBLISH up to its payload
	connection *connection
}

// flow is what all publishers share.
type flow struct {
	refills    []*publisher // those that may have room
	limit      uint64       // the first sequence number that may not be sent yet
	ahead      int          // how many publishers, from the first, may send that one too
	inFlight   int          // messages in all windows, and deliveries that await a PUBREL
	apartLimit uint64       // limit, for the publisher that is apart
	erasing    bool         // whether payloads are left out
	publishQoS int
	copies     int // deliveries that each message makes
}

func newPublisher(w workload.Workload, index int, c *connection) publisher {
	span := w.Window
	if w.Shape == workload.Shared {
		// Members finish out of turn, so a window's messages are not consecutive.
		span *= 4
	}
	return publisher{
		debts:      make([]debt, 1<<bits.Len(uint(span-1))),
		topic:      []byte(w.Topic(index)),
		index:      index,
		header:     publishHeader(w, index, w.PayloadBytes),
		connection: c,
	}
}

func (p *publisher) place(sequence uint64) int { return int(sequence & uint64(len(p.debts)-1)) }

func (f *flow) list(p *publisher) {
	if !p.listed {
		p.listed = true
		f.refills = append(f.refills, p)
	}
}

// release takes a message that is owed nothing more out of its window.
func (f *flow) release(p *publisher) {
	p.inFlight--
	f.inFlight--
	f.list(p)
}

// allow lets every publisher send the sequence numbers below limit.
func (r *run) allow(limit uint64) {
	r.limit = limit
	for i := range r.publishers {
		r.list(&r.publishers[i])
	}
}

// refill fills every window that has room, each with one write.
func (r *run) refill() error {
	for _, p := range r.refills {
		p.listed = false
		r.output = r.appendMessages(r.output[:0], p)
		if err := p.connection.write(r.output); err != nil {
			return r.drop(p.connection, err)
		}
	}
	r.refills = r.refills[:0]
	return nil
}

func (r *run) appendMessages(dst []byte, p *publisher) []byte {
	owed, room := debt(r.copies-p.absent), r.Workload.Window-p.inFlight
	if r.publishQoS > 0 {
		owed, room = owed|[...]debt{1: owesPuback, 2: owesPubrec}[r.publishQoS], min(room, p.quota)
	}
	sent, limit := 0, r.limit
	if p.apart {
		limit = r.apartLimit
	} else if p.index < r.ahead {
		limit++
	}
	for ; sent < room && p.next < limit; sent++ {
		place := p.place(p.next)
		if p.debts[place] != 0 {
			break
		}
		p.debts[place] = owed
		dst = append(dst, p.header...)
		if r.Workload.Topics > 0 {
			workload.SetDevice(dst[:len(dst)-afterTopic(r.publishQoS)], r.Workload.Device(p.index, p.next))
		}
		if r.publishQoS > 0 {
			binary.BigEndian.PutUint16(dst[len(dst)-packetIDFromEnd:], uint16(place+1))
			p.quota--
		}
		if !r.erasing {
			dst = r.payloads.append(dst, p.index, p.next)
		}
		p.next++
	}
	p.inFlight += sent
	r.inFlight += sent
	r.published += uint64(sent)
	r.deferred += uint64(sent * p.absent)
	return dst
}

// onAck handles a PUBACK, PUBREC or PUBCOMP.
func (r *run) onAck(p *publisher, first byte, body []byte) error {
	kind, paid := codec.Type(first>>4), owesPuback
	switch first {
	case pubrecByte:
		paid = owesPubrec
	case pubcompByte:
		paid = owesPubcomp
	}
	if len(body) < 2 {
		return fmt.Errorf("received a %v of %d bytes", kind, len(body))
	}
	id := int(binary.BigEndian.Uint16(body))
	refused := len(body) > 2 && codec.Reason(body[2]).Failed()
	if refused && (r.Workload.StoreBytes == 0 || paid == owesPubcomp || codec.Reason(body[2]) != codec.QuotaExceeded) {
		return fmt.Errorf("the broker refused a message: %v", codec.Reason(body[2]))
	}
	if id == 0 || id > len(p.debts) || p.debts[id-1]&paid == 0 {
		return fmt.Errorf("received a %v for packet %d, which awaits none", kind, id)
	}
	r.progress++
	if refused {
		return r.onRefused(p, id-1)
	}
	owed := &p.debts[id-1]
	*owed &^= paid
	if paid == owesPubrec {
		*owed |= owesPubcomp
		r.output = append(r.output, pubrelByte, 2, body[0], body[1])
		return nil
	}
	r.acknowledged++
	p.quota++
	r.list(p)
	if *owed == 0 {
		r.release(p)
	}
	return nil
}
