package saved

import (
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/record"
)

// Objects has the last change to each of some objects.
type Objects map[checkpoint.Key]record.Object

// ObjectKey is a hash that nobody can make two names share.
func ObjectKey(o record.Object) checkpoint.Key {
	sum := sha256.Sum256(append([]byte{byte(o.Kind)}, o.Name...))
	return checkpoint.Key{Major: binary.BigEndian.Uint64(sum[:]), Minor: binary.BigEndian.Uint64(sum[8:])}
}

func (c Objects) write(w checkpoint.Writer) {
	var buffer []byte
	for _, key := range slices.SortedFunc(maps.Keys(c), checkpoint.Key.Compare) {
		if o := c[key]; len(o.Value) == 0 {
			w.Delete(checkpoint.Objects, key)
		} else {
			buffer = record.AppendObject(buffer[:0], o)
			w.Put(checkpoint.Objects, key, buffer)
		}
	}
}

// ReadObject returns the value that a checkpoint has for an object's kind and name, or nil.
func ReadObject(r checkpoint.Reader, o record.Object) (value []byte) {
	wanted := ObjectKey(o)
	r.Scan(checkpoint.Objects, wanted, func(key checkpoint.Key, stored []byte, intact bool) bool {
		if key == wanted && intact {
			in := record.Decoder{}
			in.Rest = stored
			value = in.Object().Value
		}
		return false
	})
	return value
}
