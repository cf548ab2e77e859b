package message

// The broker's own consumers get more of a message than MQTT carries. Their wires have Aliases, which
// keeps them from every shared encoding, so other connections pay nothing for this.

import (
	"github.com/weirmq/weir/codec"
)

// Form is how a connection is given its messages.
type Form uint8

const (
	// Packets is MQTT.
	Packets Form = iota
	// WithPublisher is MQTT 5 in which the last two user properties of each message are its publisher's
	// client id and user.
	WithPublisher
	// Direct encodes nothing: see BeginDirect.
	Direct
)

// LocalWire returns the wire of a consumer within the process.
func LocalWire(form Form) Wire {
	return Wire{Version: codec.V5, Form: form, MaxPacket: codec.MaxPacketSize, Aliases: new(Aliases)}
}

func appendPublisher(properties codec.Properties, m *Message) codec.Properties {
	o, _ := m.Origin()
	return properties.AppendUser(nil, []byte(o.ClientID)).AppendUser(nil, []byte(o.User))
}

// Handed is a message as a direct consumer gets it.
type Handed struct {
	Message *Message
	// Number and Expires hold also where those of a body that has been read back do not.
	Number  uint64
	Expires int64
	// ID is its packet id in the session's window, or 0 at QoS 0.
	ID uint16
}

// BeginDirect is Begin for a Direct wire. Messages go to Handed until they have used up room, whose
// bytes the last may pass.
func (o *Output) BeginDirect(wire Wire, now int64, room Tally) {
	o.Begin(wire, now)
	o.room = room
	o.checkRoom()
}

// EndDirect empties Handed, so that it pins no message.
func (o *Output) EndDirect() {
	clear(o.Handed)
	o.Handed = o.Handed[:0]
}

func (o *Output) hand(m *Message, ref Ref, id uint16) {
	o.Handed = append(o.Handed, Handed{Message: m, Number: o.table.At(ref.Slot).Number, Expires: o.table.Expires(ref.Slot), ID: id})
	o.room = o.room.Minus(One(int64(m.Size())))
	o.Published++
	o.checkRoom()
}

// checkRoom makes the output Full, by an empty tail, once there is no room.
func (o *Output) checkRoom() {
	if o.room.Messages <= 0 || o.room.Bytes <= 0 {
		o.Tail = []byte{}
	}
}
