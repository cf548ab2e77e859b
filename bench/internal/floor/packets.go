//go:build linux

package floor

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/weirmq/weir/codec"
)

// routes says who gets a message: all that named its topic, and the next member of the one shared group.
type routes struct {
	exact map[string][]*client
	group []*client
	turn  int
}

// consume handles the whole packets in data, and returns the rest.
func (r *relay) consume(c *client, data []byte) (rest []byte) {
	for len(data) >= 2 && c.fd >= 0 {
		length, width := binary.Uvarint(data[1:])
		if width <= 0 || length > uint64(len(data)-1-width) {
			break
		}
		packet := data[:1+width+int(length)]
		switch codec.Type(packet[0] >> 4) {
		case codec.PUBACK:
		case codec.PUBLISH:
			r.publish(c, packet, 1+width)
		default:
			r.control(c, packet)
		}
		data = data[len(packet):]
	}
	return data
}

// publish copies a packet as it came, but for its identifier.
func (r *relay) publish(from *client, packet []byte, body int) {
	id := body + 2 + int(binary.BigEndian.Uint16(packet[body:]))
	acknowledged := packet[0]&6 != 0
	targets := r.exact[string(packet[body+2:id])]
	if len(r.group) > 0 {
		r.turn = (r.turn + 1) % len(r.group)
		targets = r.group[r.turn : r.turn+1]
	}
	for _, to := range targets {
		to.output = append(to.output, packet...)
		if acknowledged {
			to.lastID = to.lastID%math.MaxUint16 + 1
			binary.BigEndian.PutUint16(to.output[len(to.output)-len(packet)+id:], to.lastID)
		}
		r.list(to)
	}
	if acknowledged {
		from.output = append(from.output, byte(codec.PUBACK)<<4, 2, packet[id], packet[id+1])
		r.list(from)
	}
}

func (r *relay) control(c *client, packet []byte) {
	header, err := codec.DecodeHeader(packet, codec.V5)
	var subscribe codec.Subscribe
	switch {
	case err != nil:
		r.drop(c)
	case header.Type == codec.CONNECT:
		c.output = (&codec.Connack{}).Append(c.output, codec.V5)
	case header.Type == codec.PINGREQ:
		c.output = codec.AppendPing(c.output, codec.PINGRESP)
	case header.Type == codec.SUBSCRIBE && subscribe.Decode(header, packet[header.Size:], codec.V5) == nil:
		suback := codec.Suback{Type: codec.SUBACK, ID: subscribe.ID}
		for subscription := range subscribe.Subscriptions.All() {
			if filter := subscription.Filter; bytes.HasPrefix(filter, []byte("$share/")) {
				r.group = append(r.group, c)
			} else {
				r.exact[string(filter)] = append(r.exact[string(filter)], c)
			}
			suback.Reasons = append(suback.Reasons, subscription.QoS)
		}
		c.output = suback.Append(c.output, codec.V5)
	default:
		r.drop(c)
	}
	r.list(c)
}
