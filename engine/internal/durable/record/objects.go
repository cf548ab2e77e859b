package record

import (
	"bytes"

	"github.com/weirmq/weir/engine/internal/durable/field"
)

// ObjectKind says what an Object is. The numbers are part of the format.
type ObjectKind byte

// The kinds of object.
const (
	UserObject ObjectKind = iota + 1
	RoleObject
	BanObject
	TokenObject
	// ConnectionObject marks a client id whose disconnect has yet to be published.
	ConnectionObject
	// LastObjectKind is the highest of them.
	LastObjectKind = ConnectionObject
)

func (k ObjectKind) String() string {
	return [...]string{UserObject: "user", RoleObject: "role", BanObject: "ban", TokenObject: "token", ConnectionObject: "connection"}[k]
}

// Object is something that an operator has named and stored. Whoever owns its kind gives its
// Value a meaning.
type Object struct {
	Kind ObjectKind
	Name string
	// Value is empty to delete the object.
	Value []byte
}

// Objects creates, replaces and deletes objects, all at once and in its order.
type Objects []Object

// Append implements Record.
func (r Objects) Append(dst []byte) []byte {
	dst = field.AppendNumber(append(dst, byte(KindObjects)), len(r))
	for _, o := range r {
		dst = AppendObject(dst, o)
	}
	return dst
}

// AppendObject adds one object, as a record and a checkpoint have it.
func AppendObject(dst []byte, o Object) []byte {
	return field.AppendText(field.AppendText(append(dst, byte(o.Kind)), o.Name), o.Value)
}

// Object reads what AppendObject wrote, into memory of its own.
func (d *Decoder) Object() Object {
	o := Object{ObjectKind(d.ByteUpTo(byte(LastObjectKind))), d.Text(), bytes.Clone(d.Bytes())}
	if o.Kind == 0 {
		d.Fail()
	}
	return o
}

func (d *Decoder) objects() (r Objects) {
	for n := d.Count(); n > 0 && !d.Failed; n-- {
		r = append(r, d.Object())
	}
	return r
}
