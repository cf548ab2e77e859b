package store

import (
	"fmt"

	"github.com/weirmq/weir/engine/internal/durable/bodies"
	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/field"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/state"
	"github.com/weirmq/weir/engine/internal/durable/state/saved"
	"github.com/weirmq/weir/wal"
)

// positionKey is that of a checkpoint's place in the log, in the table checkpoint.Meta. The
// key after it is the catalog's.
const positionKey = state.MetaKey + 1

// Position is the log that a checkpoint belongs to, and where in it the tail begins.
type Position struct {
	Salt uint64
	wal.Position
}

func (p Position) write(w checkpoint.Writer) {
	w.Put(checkpoint.Meta, checkpoint.Key{Major: positionKey}, field.AppendNumber(field.AppendNumber(field.AppendNumber(nil, p.Salt), p.Segment), p.Offset))
}

// ReadPosition returns the zero Position if the checkpoint has none.
func ReadPosition(r checkpoint.Reader) (p Position) {
	r.Scan(checkpoint.Meta, checkpoint.Key{Major: positionKey}, func(key checkpoint.Key, value []byte, _ bool) bool {
		if in := (field.Reader{Rest: value}); key.Major == positionKey {
			p = Position{in.Number(), wal.Position{Segment: in.Number(), Offset: in.Int64()}}
		}
		return false
	})
	return p
}

// Recovery is a store whose checkpoint has been read, and which takes the log's tail.
type Recovery struct {
	// From is where the tail begins.
	From  Position
	store *Store
	opts  Options
	// place and cargo are those of the record being replayed.
	place wal.Place
	cargo func() ([]byte, error)
}

// Recover reads a checkpoint. It tells damaged of each part that it cannot use, and goes on
// without that unless damaged returns an error.
func Recover(checkpoints checkpoint.Store, opts Options, damaged func(error) error) (*Recovery, error) {
	s := newStore(checkpoints, opts)
	r := &Recovery{store: s, opts: opts}
	s.state.Noted = func(_ int, body *record.Body, at int64) { s.note(body, r.place, at, r.cargo) }
	return r, checkpoints.View(func(tx checkpoint.Reader) (err error) {
		if err := s.state.Load(tx, damaged); err != nil {
			return err
		}
		r.From = ReadPosition(tx)
		s.end, s.keeper.saved = r.From.Position, r.From.Position
		s.keeper.catalog, err = bodies.Load(tx, s.state.Counters().LastMessage)
		if err != nil {
			return damaged(err)
		}
		return nil
	})
}

// Catalog returns what the checkpoint says of the segments.
func (r *Recovery) Catalog() *bodies.Catalog { return r.store.keeper.catalog }

// Replay takes the tail's next record. cargo is asked only for a message with a disallowed character.
func (r *Recovery) Replay(place wal.Place, head []byte, cargo func() ([]byte, error)) error {
	r.place, r.cargo = place, cargo
	r.store.unsaved += int64(place.Length)
	return r.store.state.Replay(head)
}

// Finish ends the recovery of a log that now ends at end. The store then owns the disk and the checkpoint.
func (r *Recovery) Finish(disk Disk, end wal.Position) (*Store, error) {
	if r.From.Salt != 0 && r.From.Salt != disk.Salt() {
		return nil, fmt.Errorf("%s belongs to another log", checkpoint.FileName)
	}
	r.store.end = end
	r.store.begin(disk, r.opts.Log)
	return r.store, nil
}

// EachSession visits the sessions, longest offline first, with their wills. It is for before the
// log has been started.
func (s *Store) EachSession(visit func(*record.Snapshot) error) error {
	for _, number := range s.state.Sessions() {
		sess := s.state.Session(number)
		if sess == nil {
			continue
		}
		if h := &sess.Header; h.KeepsWill {
			err := s.checkpoints.View(func(tx checkpoint.Reader) error {
				h.Will, h.KeepsWill = saved.ReadWill(tx, number), false
				return nil
			})
			if err != nil {
				return err
			}
		}
		if err := visit(sess); err != nil {
			return err
		}
	}
	return nil
}

// Disallowed returns, by number, the messages that the broker would refuse for a character. Some
// may be dead. It is for before the log has been started.
func (s *Store) Disallowed() (found map[uint64]*bodies.Disallowed, err error) {
	if s.disk == nil {
		return nil, nil
	}
	err = s.checkpoints.View(func(tx checkpoint.Reader) error {
		found = bodies.ReadDisallowed(tx, &s.tail)
		return nil
	})
	return found, err
}
