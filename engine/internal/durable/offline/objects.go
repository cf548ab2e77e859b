// Users, roles, bans and tokens decide who gets in, so a repair that loses a change to one may open
// the broker to somebody, and has to say so. An object is in doubt if its last change that can be read
// lies before a hole, or if the checkpoint has lost it and an older record stands in: the segment
// with a later change may have been removed.

package offline

import (
	"cmp"
	"maps"
	"slices"

	"github.com/weirmq/weir/engine/internal/access/users"
	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/dumpline"
	"github.com/weirmq/weir/engine/internal/durable/findings"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/state/saved"
)

const (
	objectsPerRecord = 256
	// objectOverhead is ample for what the log and the checkpoint add to one.
	objectOverhead = 40
)

// savedObjects is what a survey knows of the objects.
type savedObjects struct {
	// lostKeys has the first halves of the keys of the checkpoint's damaged objects, unless the tail
	// changes them. Those on a damaged page are not known.
	lostKeys map[uint64]bool
	// older has the last record before the checkpoint of each object that it may have lost.
	older map[checkpoint.Key]record.Object
	// epochs has the epoch of each object's last change in the tail.
	epochs map[checkpoint.Key]int
	// objects has all that are saved, in order, and fromOlder those of them that come from older.
	objects, fromOlder []record.Object
}

func (s *survey) beginObjects(unusable []*saved.ValueError) {
	s.savedObjects = savedObjects{lostKeys: make(map[uint64]bool), older: make(map[checkpoint.Key]record.Object), epochs: make(map[checkpoint.Key]int)}
	for _, value := range unusable {
		if value.Table == checkpoint.Objects {
			s.lostKeys[value.Key] = true
		}
	}
}

func (s *survey) noteOlderObjects(objects record.Objects) {
	if !s.flawed[checkpoint.Objects] {
		return
	}
	for _, o := range objects {
		if key := saved.ObjectKey(o); len(s.lostKeys) == 0 || s.lostKeys[key.Major] {
			s.older[key] = o
		}
	}
}

func (s *survey) noteTailObjects(objects record.Objects) {
	for _, o := range objects {
		key := saved.ObjectKey(o)
		s.epochs[key] = s.Epoch
		delete(s.older, key)
		delete(s.lostKeys, key.Major)
	}
}

func (s *survey) countObjects() error {
	err := s.Checkpoint.View(func(r checkpoint.Reader) error {
		s.State.Objects(r, func(o record.Object) {
			s.objects = append(s.objects, o)
			delete(s.older, saved.ObjectKey(o))
		})
		return nil
	})
	s.fromOlder = slices.DeleteFunc(slices.SortedFunc(maps.Values(s.older), compareObjects), func(o record.Object) bool { return len(o.Value) == 0 })
	s.objects = append(s.objects, s.fromOlder...)
	slices.SortFunc(s.objects, compareObjects)
	for _, o := range s.objects {
		if !isDeleted(o) {
			s.held.Objects[o.Kind]++
		}
	}
	return err
}

// isDeleted also holds for a user of whom only the name is kept.
func isDeleted(o record.Object) bool {
	return len(o.Value) == 0 || o.Kind == record.UserObject && users.IsDeleted(o.Value)
}

func compareObjects(a, b record.Object) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
}

// objectDoubts warns even where no object is left, since the only one may be what is lost.
func (r report) objectDoubts() {
	if r.Epoch == 0 && !r.flawed[checkpoint.Objects] {
		return
	}
	if n := len(r.lostKeys) - len(r.fromOlder); n > 0 {
		r.Line("lost: %d of the users, roles, bans and tokens in the checkpoint, whose names cannot be read", n)
	}
	r.nameObjects("in doubt: %s taken from older records, which may have been changed or deleted since: %s", r.fromOlder)
	r.nameObjects("in doubt: %s that the lost part may have changed or deleted: %s", slices.DeleteFunc(slices.Clone(r.objects), func(o record.Object) bool {
		return r.epochs[saved.ObjectKey(o)] == r.Epoch
	}))
	r.Line("warning: changes to users, roles, bans and admin tokens may be undone: a ban can be gone, and a deleted token, a deleted or " +
		"disabled user or an old password can work again; if you use those, check them before you let clients in")
}

// nameObjects writes a line for each kind, with a count and some names.
func (r report) nameObjects(format string, objects []record.Object) {
	names := make(map[record.ObjectKind][]string)
	for _, o := range objects {
		names[o.Kind] = append(names[o.Kind], o.Name)
	}
	for _, kind := range slices.Sorted(maps.Keys(names)) {
		r.Line(format, findings.Count(len(names[kind]), kind.String()), findings.Some(names[kind]))
	}
}

func (p *printer) objectTable(r checkpoint.Reader) {
	var in record.Decoder
	r.Scan(checkpoint.Objects, checkpoint.Key{}, func(key checkpoint.Key, value []byte, intact bool) bool {
		in.Rest, in.Failed = value, false
		if o := in.Object(); intact && in.Done() {
			p.row(checkpoint.Objects, key.Major, "object", func() { p.object(o) })
		}
		return p.Failure == nil
	})
}

func (p *printer) objectRecord(r record.Objects) {
	p.Word("kind", "objects")
	dumpline.Objects(&p.Line, "objects", r, p.object)
}

// object shows the value only of the kinds that are known to have no hash.
func (p *printer) object(o record.Object) {
	p.Word("type", o.Kind.String())
	p.Text("name", o.Name)
	p.Flag("deleted", isDeleted(o))
	p.Optional("bytes", uint64(len(o.Value)))
	if o.Kind == record.BanObject || o.Kind == record.RoleObject || o.Kind == record.ConnectionObject {
		p.Text("value", string(o.Value))
	}
}
