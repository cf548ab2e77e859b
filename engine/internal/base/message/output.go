package message

import (
	"github.com/weirmq/weir/codec"
)

const (
	// outputLimit is where an Output is full. It bounds what a blocked
	// connection is left holding.
	outputLimit = 128 << 10
	// largePayload is the size from which a payload is referred to, not copied.
	largePayload = 32 << 10
	// frameCacheSize must be a power of two.
	frameCacheSize = 1024
	// frameArenaLimit bounds the encoded frames kept within one turn.
	frameArenaLimit = 1 << 20
)

// Wire is how one connection wants its PUBLISH packets.
type Wire struct {
	Version codec.Version
	Form    Form
	// MaxPacket is the largest packet that the client takes.
	MaxPacket int
	// Aliases is nil if the client takes no topic aliases and has no mount point.
	Aliases *Aliases
}

// A frame is a whole PUBLISH in the arena, waiting for its flags and packet id.
type frame struct {
	message    *Message
	start, end uint32
	id         uint32 // offset of the packet id from start
}

// Output gathers what one connection is sent in one write. A shard has one and
// reuses it for each connection. Within a turn a message is encoded once for
// each wire form, and copied from there.
type Output struct {
	// Bytes is written first.
	Bytes []byte
	// Tail, if not nil, is the payload of the last packet in Bytes, and TailOf its
	// message.
	Tail   []byte
	TailOf *Message
	// Handed has the messages for a Direct wire.
	Handed []Handed
	// Published counts the PUBLISH packets ever added.
	Published uint64

	table   *Table
	wire    Wire
	now     int64
	frames  [4 * frameCacheSize]frame
	framed  []uint16
	arena   []byte
	stretch stretch
	// own keeps the output's buffer while borrowed, when Bytes is part of the stretch.
	own        []byte
	borrowed   bool
	properties codec.Properties
	// room is what a direct consumer still takes.
	room Tally
}

// NewOutput returns an Output for the messages of a table.
func NewOutput(table *Table) *Output { return &Output{table: table} }

// Begin empties the output for another connection.
func (o *Output) Begin(wire Wire, now int64) {
	if o.borrowed {
		o.Bytes, o.borrowed = o.own, false
	}
	o.Bytes, o.Tail, o.wire, o.now = o.Bytes[:0], nil, wire, now
}

// EndTurn forgets the turn's frames, so that they pin no messages.
func (o *Output) EndTurn() {
	for _, i := range o.framed {
		o.frames[i].message = nil
	}
	o.framed, o.arena, o.Tail, o.TailOf = o.framed[:0], o.arena[:0], nil, nil
	o.stretch.misses = 0
}

// Full reports that the output must be written before more is added.
func (o *Output) Full() bool { return len(o.Bytes) >= outputLimit || o.Tail != nil || o.borrowed }

// Publish adds the PUBLISH for ref, whose entry e must hold the body. It adds
// nothing and returns false if the packet is larger than the client takes.
func (o *Output) Publish(e *Entry, ref Ref, id uint16, dup bool) bool {
	if !e.Popular() && e.size&hasExpiry == 0 && o.encodeSmall(e, ref, id, dup) {
		return true
	}
	form := uint32(0)
	if o.wire.Version == codec.V5 {
		if !e.Plain() || ref.Options.ID() != 0 || o.wire.Aliases != nil {
			return o.encode(e.Message, ref, id, dup)
		}
		form = 2
	}
	qos := ref.Options.QoS()
	if qos > 0 {
		form++
	}
	index := form*frameCacheSize + uint32(ref.Slot%frameCacheSize)
	f := &o.frames[index%uint32(len(o.frames))]
	if f.message != e.Message {
		if !e.Popular() || e.Size() >= largePayload {
			return o.encode(e.Message, ref, id, dup)
		}
		o.frame(index, e.Message, ref.Options)
	}
	if int(f.end-f.start) > o.wire.MaxPacket {
		return false
	}
	at := len(o.Bytes)
	o.Bytes = append(o.Bytes, o.arena[f.start:f.end]...)
	packet := o.Bytes[at:]
	packet[0] = firstByte(ref.Options, dup)
	if qos > 0 {
		packet[f.id], packet[f.id+1] = byte(id>>8), byte(id)
	}
	o.Published++
	return true
}

// Pubrel adds a PUBREL.
func (o *Output) Pubrel(id uint16) {
	o.Bytes = (&codec.Ack{Type: codec.PUBREL, ID: id}).Append(o.Bytes, o.wire.Version)
}

func firstByte(options Options, dup bool) byte {
	b := byte(codec.PUBLISH)<<4 | options.QoS()<<1
	if options.Retain() {
		b |= 1
	}
	if dup {
		b |= 8
	}
	return b
}

func (o *Output) frame(index uint32, m *Message, options Options) {
	if len(o.arena) > frameArenaLimit {
		o.EndTurn()
	}
	f := &o.frames[index]
	if f.message == nil {
		o.framed = append(o.framed, uint16(index))
	}
	*f = frame{message: m, start: uint32(len(o.arena))}
	o.arena, f.id = appendFrame(o.arena, m, options, o.wire.Version)
	f.end = uint32(len(o.arena))
}

// appendFrame appends a PUBLISH with no properties but the message's own, and
// returns where in it the packet id goes.
func appendFrame(dst []byte, m *Message, options Options, v codec.Version) (frames []byte, id uint32) {
	start := len(dst)
	p := codec.Publish{Topic: m.Topic(), Properties: m.Properties(), Payload: m.Payload(), QoS: options.QoS(), Retain: options.Retain()}
	dst = p.Append(dst, v)
	topic := start + 2
	for dst[topic-1] >= 0x80 { // the remaining length goes on
		topic++
	}
	return dst, uint32(topic + 2 + len(p.Topic) - start)
}

// encodeSmall is encode for a packet of under 128 bytes with no properties, and reports
// whether this is one. Where each message has one recipient, most are.
func (o *Output) encodeSmall(e *Entry, ref Ref, id uint16, dup bool) bool {
	const mostLength, mostAdded = 127, 5
	m := e.Message
	if m.Size() > mostLength-mostAdded || len(m.Properties()) > 0 || ref.Options.ID() != 0 || o.wire.Aliases != nil || o.wire.MaxPacket < 2+mostLength ||
		!e.Plain() && len(o.table.Via(ref.Slot).MoreIDs) > 0 {
		return false
	}
	start := len(o.Bytes)
	b := append(append(o.Bytes, firstByte(ref.Options, dup), 0, 0, byte(m.topicEnd)), m.Topic()...)
	if ref.Options.QoS() > 0 {
		b = append(b, byte(id>>8), byte(id))
	}
	if o.wire.Version == codec.V5 {
		b = append(b, 0)
	}
	b = append(b, m.Payload()...)
	b[start+1] = byte(len(b) - start - 2)
	o.Bytes = b
	o.Published++
	return true
}

// encode adds a PUBLISH that shares no frame with another connection's.
func (o *Output) encode(m *Message, ref Ref, id uint16, dup bool) bool {
	if o.wire.Form == Direct {
		o.hand(m, ref, id)
		return true
	}
	p := codec.Publish{
		Topic: m.Topic(), Payload: m.Payload(),
		ID: id, QoS: ref.Options.QoS(), Retain: ref.Options.Retain(), Dup: dup,
	}
	if o.wire.Version == codec.V5 {
		p.Properties = o.deliveryProperties(m, ref)
	}
	if a := o.wire.Aliases; a != nil && len(a.mount) < len(p.Topic) {
		p.Topic = p.Topic[len(a.mount):] // the session's policy lets no other topic through
	}
	size := p.Size(o.wire.Version)
	if size > o.wire.MaxPacket {
		return false
	}
	if o.wire.Aliases != nil && size+aliasCost <= o.wire.MaxPacket {
		if alias, known := o.wire.Aliases.assign(p.Topic); alias != 0 {
			p.Properties = p.Properties.AppendUint(codec.TopicAlias, uint32(alias))
			if known {
				p.Topic = nil
			}
		}
	}
	if len(p.Payload) >= largePayload {
		o.Bytes, o.Tail, o.TailOf = p.AppendHead(o.Bytes, o.wire.Version), p.Payload, m
	} else {
		o.Bytes = p.Append(o.Bytes, o.wire.Version)
	}
	if cap(p.Properties) > cap(o.properties) && cap(p.Properties) <= largePayload {
		o.properties = p.Properties
	}
	o.Published++
	return true
}

// deliveryProperties adds to a message's own properties those of this delivery.
func (o *Output) deliveryProperties(m *Message, ref Ref) codec.Properties {
	properties := o.properties[:0]
	properties = append(properties, m.Properties()...)
	if expires := o.table.Expires(ref.Slot); expires != 0 {
		left := max(0, expires-o.now+999) / 1000 // [MQTT-3.3.2-6]
		properties = properties.AppendUint(codec.MessageExpiryInterval, uint32(left))
	}
	if id := ref.Options.ID(); id != 0 {
		properties = properties.AppendUint(codec.SubscriptionIdentifier, id)
	}
	if via := o.table.Via(ref.Slot); via != nil {
		for _, id := range via.MoreIDs {
			properties = properties.AppendUint(codec.SubscriptionIdentifier, id)
		}
	}
	if o.wire.Form == WithPublisher {
		properties = appendPublisher(properties, m)
	}
	return properties
}
