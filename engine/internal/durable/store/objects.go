package store

import (
	"errors"
	"fmt"

	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/record"
)

// ordinaryObjects is the bytes up to which a change may use the space that is kept free, so that a
// full store does not keep an operator from banning a device.
const ordinaryObjects = 4 << 10

// ErrFull reports a change that the store has no room for.
var ErrFull = errors.New("the store has no room for this change")

// Objects visits every object, in no order. It must be called before Start.
func (s *Store) Objects(visit func(record.Object)) error {
	if s.disk == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.look(func(r checkpoint.Reader) { s.state.Objects(r, visit) })
}

// PutObjects makes changes, all or none, and returns once they are as durable as an acknowledged
// message. Of two calls at once either may come last, so whoever keeps a copy holds a lock over both
// the call and the copy's change. No loop calls it.
func (s *Store) PutObjects(objects ...record.Object) error {
	size, need := 0, Resumes
	for _, o := range objects {
		size += len(o.Name) + len(o.Value)
	}
	if size > ordinaryObjects {
		need = Hoards
	}
	if reason := s.AdmitSession(size, need); reason != drop.None {
		return fmt.Errorf("%w: %v", ErrFull, reason)
	}
	s.log.Append(0, record.Objects(objects), true)
	return s.log.Flush()
}

// Saver returns PutObjects for the owner of one kind, who gives it values by their names.
func (s *Store) Saver(kind record.ObjectKind) func(values map[string][]byte) error {
	return func(values map[string][]byte) error {
		objects := make([]record.Object, 0, len(values))
		for name, value := range values {
			objects = append(objects, record.Object{Kind: kind, Name: name, Value: value})
		}
		return s.PutObjects(objects...)
	}
}
