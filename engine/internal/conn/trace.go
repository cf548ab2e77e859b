package conn

import (
	"slices"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/base/preview"
	"github.com/weirmq/weir/engine/internal/shard/tracing"
)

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

// tracePacket hands the traces a packet, under its topic if it has one.
func (c *Conn) tracePacket(kind string, header codec.Header, body []byte, aliased func(alias int) []byte) {
	var publish codec.Publish
	if header.Type == codec.PUBLISH && publish.Decode(header, body, c.wire.Version) == nil && len(publish.Topic) == 0 {
		alias, _ := publish.Properties.Uint(codec.TopicAlias)
		publish.Topic = aliased(int(alias))
	}
	c.set.Trace(c.session.ID, publish.Topic, func() api.Event {
		return tracing.PacketEvent(kind, header, body, c.wire.Version, &publish)
	})
}
