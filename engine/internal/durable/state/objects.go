package state

// The state holds only the objects that have changed since the last checkpoint. Their owners read
// them all once, at a start, and keep them in the form that they need.

import (
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/record"
)

// changedObjects has the last change to each.
type changedObjects map[checkpoint.Key]record.Object

// ObjectKey is a hash that nobody can make two names share.
func ObjectKey(o record.Object) checkpoint.Key {
	sum := sha256.Sum256(append([]byte{byte(o.Kind)}, o.Name...))
	return checkpoint.Key{Major: binary.BigEndian.Uint64(sum[:]), Minor: binary.BigEndian.Uint64(sum[8:])}
}

func (c *changes) putObjects(objects record.Objects) {
	if c.objects == nil {
		c.objects = make(changedObjects)
	}
	for _, o := range objects {
		c.objects[ObjectKey(o)] = o
		c.bytes += len(o.Name) + len(o.Value)
	}
}

func (c changedObjects) write(w checkpoint.Writer) {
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

// Objects visits every object, in no order, and passes over those that are damaged, of which Load
// has told. r is the checkpoint that the state goes on from, so no Capture may be under way.
func (s *State) Objects(r checkpoint.Reader, visit func(record.Object)) {
	var in record.Decoder
	r.Scan(checkpoint.Objects, checkpoint.Key{}, func(key checkpoint.Key, value []byte, intact bool) bool {
		in.Rest, in.Failed = value, false
		if _, changed := s.changes.objects[key]; intact && !changed {
			if o := in.Object(); in.Done() {
				visit(o)
			}
		}
		return true
	})
	for _, o := range s.changes.objects {
		if len(o.Value) > 0 {
			visit(o)
		}
	}
}
