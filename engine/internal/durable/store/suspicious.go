package store

import (
	"errors"

	"github.com/cespare/xxhash/v2"

	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
)

// A single broker reads past a damaged value of its checkpoint, and does without what that has held. A
// cluster's node must not: its peers have those messages, and it would log for all that they are gone.
// So whoever reads its checkpoint, for whatever purpose, gets an error and changes nothing. Only if
// Replica.Replaces says no, as when a peer's store has had the same damage, does it read on.
type suspicious struct {
	checkpoint.Store
	owner *Store
}

// A witness is a transaction that keeps the first damage that it meets.
type witness struct {
	checkpoint.Writer // nil in a View
	reader            checkpoint.Reader
	damage            error
}

func (w *witness) Scan(t checkpoint.Table, from checkpoint.Key, visit func(checkpoint.Key, []byte, bool) bool) {
	if key, damaged := checkpoint.DamagedBefore(w.reader, t, from); damaged {
		w.note(t, key)
	}
	w.reader.Scan(t, from, func(key checkpoint.Key, value []byte, intact bool) bool {
		if !intact {
			w.note(t, key)
		}
		return visit(key, value, intact)
	})
}

func (w *witness) note(t checkpoint.Table, key checkpoint.Key) {
	if w.damage == nil {
		w.damage = errors.New(checkpoint.FailsChecksum(t, key))
	}
}

func (w *witness) report(s *Store) {
	if w.damage != nil {
		s.noteDamagedPart(w.damage.Error())
	}
}

func (c suspicious) View(read func(checkpoint.Reader) error) error {
	return c.judgePage(c.Store.View(func(r checkpoint.Reader) error {
		w := &witness{reader: r}
		err := read(w)
		if err = c.judge(err, w.damage); err == nil {
			w.report(c.owner)
		}
		return err
	}))
}

func (c suspicious) Update(write func(checkpoint.Writer) error) error {
	return c.judgePage(c.Store.Update(func(tx checkpoint.Writer) error {
		w := &witness{Writer: tx, reader: tx}
		err := write(w)
		return c.judge(err, w.damage)
	}))
}

// judge returns err, or the log's failure if the node is to take a peer's store for the damage.
func (c suspicious) judge(err, damage error) error {
	// The top bit keeps its name apart from the numbers of messages.
	if damage != nil && c.owner.replaceIfDamaged(1<<63|xxhash.Sum64String(damage.Error()), damage) {
		return c.owner.log.Err()
	}
	return err
}

func (c suspicious) judgePage(err error) error {
	if _, ok := errors.AsType[*checkpoint.DamageError](err); ok {
		return c.judge(err, err)
	}
	return err
}
