package tracing

import (
	"fmt"
	"strings"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/base/preview"
)

// tracedFilters is how many of a packet's filters or reasons an event shows.
const tracedFilters = 20

// PacketEvent describes a packet, whose body may be cut short within a payload. If that is a PUBLISH,
// publish has it decoded. It shows nothing of an AUTH.
func PacketEvent(kind string, header codec.Header, body []byte, v codec.Version, publish *codec.Publish) api.Event {
	e := api.Event{Kind: kind, Packet: header.Type.String()}
	if header.Type != codec.PUBLISH {
		e.PacketID, e.Detail = describePacket(header, body, v)
		return e
	}
	payload := preview.Payload(publish.Payload, preview.Bytes)
	payload.Bytes += header.Length - len(body)
	payload.Truncated = payload.Bytes > preview.Bytes
	e.PacketID, e.QoS, e.Retain, e.Duplicate, e.Payload = publish.ID, &publish.QoS, publish.Retain, publish.Dup, &payload
	return e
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
