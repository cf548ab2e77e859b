package state

// The state holds only the objects that have changed since the last checkpoint. Their owners read
// them all once, at a start, and keep them in the form that they need.

import (
	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/state/saved"
)

func (c *changes) putObjects(objects record.Objects) {
	if c.objects == nil {
		c.objects = make(saved.Objects)
	}
	for _, o := range objects {
		c.objects[saved.ObjectKey(o)] = o
		c.bytes += len(o.Name) + len(o.Value)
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
