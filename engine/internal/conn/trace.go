package conn

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/base/preview"
)

// tracedFilters is how many of a packet's filters or reasons an event shows.
const tracedFilters = 20

// traceOutput describes what is about to be written. If there is a tail, it is the
// rest of the last packet.
func (c *Conn) traceOutput(bytes, tail []byte) {
	if c.session == nil || !c.set.Traces.Follows(c.session.ID) {
		return
	}
	for len(bytes) > 0 {
		header, err := codec.DecodeHeader(bytes, c.wire.Version)
		if err != nil {
			return
		}
		size := header.Size + header.Length
		if size > len(bytes) {
			bytes = slices.Concat(bytes, tail[:min(len(tail), preview.Bytes)])
		}
		c.tracePacket("sent", header, bytes[header.Size:min(size, len(bytes))], c.wire.Aliases.Topic)
		bytes = bytes[min(size, len(bytes)):]
	}
}

func (c *Conn) traceInput(header codec.Header, body []byte) {
	if c.set.Traces.Follows(c.session.ID) {
		c.tracePacket("received", header, body, c.topicOf)
	}
}

// tracePacket describes a packet, whose body may be cut short within a payload. It
// shows nothing of an AUTH.
func (c *Conn) tracePacket(kind string, header codec.Header, body []byte, aliased func(alias int) []byte) {
	var publish codec.Publish
	if header.Type == codec.PUBLISH && publish.Decode(header, body, c.wire.Version) == nil && len(publish.Topic) == 0 {
		alias, _ := publish.Properties.Uint(codec.TopicAlias)
		publish.Topic = aliased(int(alias))
	}
	c.set.Trace(c.session.ID, publish.Topic, func() api.Event {
		e := api.Event{Kind: kind, Packet: header.Type.String()}
		if header.Type != codec.PUBLISH {
			e.PacketID, e.Detail = describePacket(header, body, c.wire.Version)
			return e
		}
		payload := preview.Payload(publish.Payload, preview.Bytes)
		payload.Bytes += header.Length - len(body)
		payload.Truncated = payload.Bytes > preview.Bytes
		e.PacketID, e.QoS, e.Retain, e.Duplicate, e.Payload = publish.ID, &publish.QoS, publish.Retain, publish.Dup, &payload
		return e
	})
}

// describePacket says nothing of a packet that is not valid.
func describePacket(header codec.Header, body []byte, v codec.Version) (id uint16, detail string) {
	var parts []string
	more := func(part string) bool {
		parts = append(parts, part)
		return len(parts) < tracedFilters
	}
	switch header.Type {
	case codec.PUBACK, codec.PUBREC, codec.PUBREL, codec.PUBCOMP:
		var p codec.Ack
		if p.Decode(header, body, v) == nil && p.Reason != codec.Success {
			more(p.Reason.String())
		}
		id = p.ID
	case codec.SUBSCRIBE:
		var p codec.Subscribe
		if p.Decode(header, body, v) != nil {
			break
		}
		for sub := range p.Subscriptions.All() {
			if !more(fmt.Sprintf("%.200q at QoS %d", sub.Filter, sub.QoS)) {
				break
			}
		}
		id = p.ID
	case codec.UNSUBSCRIBE:
		var p codec.Unsubscribe
		if p.Decode(header, body, v) != nil {
			break
		}
		for filter := range p.Filters.All() {
			if !more(fmt.Sprintf("%.200q", filter)) {
				break
			}
		}
		id = p.ID
	case codec.SUBACK, codec.UNSUBACK:
		var p codec.Suback
		_ = p.Decode(header, body, v) // it is the broker's own
		for _, reason := range p.Reasons[:min(len(p.Reasons), tracedFilters)] {
			more(codec.Reason(reason).String())
		}
		id = p.ID
	}
	return id, strings.Join(parts, ", ")
}
