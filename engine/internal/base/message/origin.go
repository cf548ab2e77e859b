package message

import "encoding/binary"

// Origin says who published a message. Only a client's message has one, and only if it is
// retained or one of its recipients wants to know: see route.Recipient.WantsOrigin.
type Origin struct {
	// User is empty for an anonymous client.
	ClientID, User string
	// Listener is the address of the publisher's listener, if its rights depend on that.
	Listener string
	// OwnRights says that its rights came with its credentials.
	OwnRights bool
}

// originOwnRights is a flag in the first byte of a packed Origin.
const originOwnRights = 1

// Pack appends the form that messages and records hold: a byte of flags, and then each text
// behind its length.
func (o *Origin) Pack(dst []byte) []byte {
	var flags byte
	if o.OwnRights {
		flags = originOwnRights
	}
	dst = append(dst, flags)
	for _, text := range [...]string{o.ClientID, o.User, o.Listener} {
		dst = append(binary.AppendUvarint(dst, uint64(len(text))), text...)
	}
	return dst
}

// UnpackOrigin undoes Pack, without allocating. It reports false for no bytes, or bad ones.
func UnpackOrigin(packed string) (o Origin, ok bool) {
	if packed == "" || packed[0] > originOwnRights {
		return Origin{}, false
	}
	o.OwnRights, packed = packed[0] == originOwnRights, packed[1:]
	for _, text := range [...]*string{&o.ClientID, &o.User, &o.Listener} {
		length, n := binary.Uvarint([]byte(packed[:min(len(packed), binary.MaxVarintLen32)]))
		if n <= 0 || length > uint64(len(packed)-n) {
			return Origin{}, false
		}
		*text, packed = packed[n:n+int(length)], packed[n+int(length):]
	}
	return o, packed == ""
}

// Origin returns who published the message, or false if it does not say. It allocates once.
func (m *Message) Origin() (Origin, bool) { return UnpackOrigin(string(m.PackedOrigin())) }

// PackedOrigin returns what Origin.Pack wrote, or no bytes.
func (m *Message) PackedOrigin() []byte { return m.data[len(m.data):cap(m.data)] }

// SetOrigin gives a packed Origin to a message that no shard has been handed yet. It copies the
// message's bytes, which NewFrom spares a caller who knows the origin from the start.
func (m *Message) SetOrigin(packed []byte) {
	data := append(make([]byte, 0, len(m.data)+len(packed)), m.data...)
	copy(data[len(data):cap(data)], packed)
	m.data = data
}
