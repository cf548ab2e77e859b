package codec

import (
	"encoding/hex"
	"fmt"
	"strings"
)

var versions = []Version{V31, V311, V5}

// wire builds bytes from fields that are hexadecimal or 'text'.
func wire(fields string) []byte {
	var b []byte
	for field := range strings.FieldsSeq(fields) {
		if field[0] == '\'' {
			b = append(b, strings.Trim(field, "'")...)
			continue
		}
		decoded, err := hex.DecodeString(field)
		if err != nil {
			panic(err)
		}
		b = append(b, decoded...)
	}
	return b
}

// frame is wire with the Remaining Length filled in after the first byte.
func frame(fields string) []byte {
	b := wire(fields)
	return append(appendHeader(nil, b[0], len(b)-1), b[1:]...)
}

// decoder has room for every kind of packet, so that decoding allocates nothing
// and a reused decoder shows any field that Decode fails to overwrite.
type decoder struct {
	connect     Connect
	connack     Connack
	publish     Publish
	ack         Ack
	subscribe   Subscribe
	unsubscribe Unsubscribe
	suback      Suback
	disconnect  Disconnect
	auth        Auth
}

// decode returns the first packet in b: a pointer into d, or a ping's Type.
func (d *decoder) decode(b []byte, v Version) (any, error) {
	h, err := DecodeHeader(b, v)
	if err != nil {
		return nil, err
	}
	if len(b) < h.Size+h.Length {
		return nil, ErrIncomplete
	}
	body := b[h.Size : h.Size+h.Length]
	switch h.Type {
	case CONNECT:
		return &d.connect, d.connect.Decode(body)
	case CONNACK:
		return &d.connack, d.connack.Decode(h, body, v)
	case PUBLISH:
		return &d.publish, d.publish.Decode(h, body, v)
	case PUBACK, PUBREC, PUBREL, PUBCOMP:
		return &d.ack, d.ack.Decode(h, body, v)
	case SUBSCRIBE:
		return &d.subscribe, d.subscribe.Decode(h, body, v)
	case UNSUBSCRIBE:
		return &d.unsubscribe, d.unsubscribe.Decode(h, body, v)
	case SUBACK, UNSUBACK:
		return &d.suback, d.suback.Decode(h, body, v)
	case DISCONNECT:
		return &d.disconnect, d.disconnect.Decode(h, body, v)
	case AUTH:
		return &d.auth, d.auth.Decode(h, body, v)
	}
	return h.Type, nil
}

func encode(dst []byte, packet any, v Version) []byte {
	switch p := packet.(type) {
	case Type:
		return AppendPing(dst, p)
	case *Connect:
		return p.Append(dst)
	case interface{ Append([]byte, Version) []byte }:
		return p.Append(dst, v)
	}
	panic(fmt.Sprintf("%T is not a packet", packet))
}
