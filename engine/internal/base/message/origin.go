package message

import "encoding/binary"

// Origin says who published a message. A message has one if it is a client's and retained, or if
// one of its recipients wants to know: see route.Recipient.WantsOrigin.
type Origin struct {
	// ClientID is empty if no client published it. User is also empty for an anonymous one.
	ClientID, User string
	// Listener is the address of the publisher's listener, or empty if that is not known.
	Listener string
	// OwnRights says that its rights came with its credentials.
	OwnRights bool
	// Roles is for a retained message whose publisher had OwnRights, and could write it only by roles.
	// It has their names, with RoleSeparator between them.
	Roles string
	// Time is when the broker took the message, in Unix milliseconds. It is 0 unless a recipient
	// wants to know.
	Time int64
}

// RoleSeparator is in no role's name.
const RoleSeparator = "\x00"

// The flags in the first byte of a packed Origin.
const (
	originOwnRights = 1 << iota
	originTime
	originRoles
	originFlags = 1<<iota - 1
)

// Pack appends the form that messages and records hold: a byte of flags, each text behind its
// length, and the roles and the time if it has them.
func (o *Origin) Pack(dst []byte) []byte {
	var flags byte
	if o.OwnRights {
		flags = originOwnRights
	}
	if o.Time != 0 {
		flags |= originTime
	}
	texts := []string{o.ClientID, o.User, o.Listener, o.Roles}
	if o.Roles != "" {
		flags |= originRoles
	} else {
		texts = texts[:3]
	}
	dst = append(dst, flags)
	for _, text := range texts {
		dst = append(binary.AppendUvarint(dst, uint64(len(text))), text...)
	}
	if o.Time != 0 {
		dst = binary.AppendUvarint(dst, uint64(o.Time))
	}
	return dst
}

// AppendTimed appends a packed Origin, which may be empty, with a Time unless it has one.
func AppendTimed(dst, packed []byte, time int64) []byte {
	if len(packed) == 0 {
		return (&Origin{Time: time}).Pack(dst)
	}
	if packed[0]&originTime != 0 {
		return append(dst, packed...)
	}
	return binary.AppendUvarint(append(append(dst, packed[0]|originTime), packed[1:]...), uint64(time))
}

// UnpackOrigin undoes Pack, without allocating. It reports false for no bytes, or bad ones.
func UnpackOrigin(packed string) (o Origin, ok bool) {
	if packed == "" || packed[0] > originFlags {
		return Origin{}, false
	}
	flags := packed[0]
	o.OwnRights, packed = flags&originOwnRights != 0, packed[1:]
	for i, text := range [...]*string{&o.ClientID, &o.User, &o.Listener, &o.Roles} {
		if i == 3 && flags&originRoles == 0 {
			break
		}
		length, n := binary.Uvarint([]byte(packed[:min(len(packed), binary.MaxVarintLen32)]))
		if n <= 0 || length > uint64(len(packed)-n) {
			return Origin{}, false
		}
		*text, packed = packed[n:n+int(length)], packed[n+int(length):]
	}
	if flags&originTime != 0 {
		time, n := binary.Uvarint([]byte(packed[:min(len(packed), binary.MaxVarintLen64)]))
		if n <= 0 {
			return Origin{}, false
		}
		o.Time, packed = int64(time), packed[n:]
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
