// Package memcheckpoint is a checkpoint.Store in memory, for the simulation.
//
// It is deterministic, and starts no goroutine. Committed tables never change: an Update
// copies those that it writes, so Views and Clones share the rest. No mutex is held while a
// callback runs, so one may be parked inside a synctest bubble.
package memcheckpoint

import (
	"slices"
	"sync/atomic"

	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
)

// entryOverhead is what the file spends on a value beside its bytes.
const entryOverhead = 40

// Entry is a value in a table.
type Entry struct {
	Table checkpoint.Table
	Key   checkpoint.Key
	Value []byte
}

// state is all the tables, each sorted by key.
type state struct {
	tables [checkpoint.LastTable + 1][]Entry
	size   int64
}

// Store implements checkpoint.Store.
type Store struct {
	committed atomic.Pointer[state]
	closed    atomic.Bool
	// writing holds a token during an Update.
	writing chan struct{}
}

var _ checkpoint.Store = (*Store)(nil)

// New returns an empty Store.
func New() *Store { return newStore(new(state)) }

func newStore(committed *state) *Store {
	s := &Store{writing: make(chan struct{}, 1)}
	s.committed.Store(committed)
	return s
}

// Clone returns an open Store with what has been committed, as after a power cut. s may be
// closed.
func (s *Store) Clone() *Store { return newStore(s.committed.Load()) }

// Dump returns what has been committed, by table and key. The values must not be changed.
func (s *Store) Dump() []Entry { return slices.Concat(s.committed.Load().tables[:]...) }

// View implements checkpoint.Store.
func (s *Store) View(read func(checkpoint.Reader) error) error {
	if s.closed.Load() {
		return checkpoint.ErrClosed
	}
	return read(s.committed.Load())
}

// Update implements checkpoint.Store.
func (s *Store) Update(write func(checkpoint.Writer) error) error {
	s.writing <- struct{}{}
	defer func() { <-s.writing }()
	if s.closed.Load() {
		return checkpoint.ErrClosed
	}
	w := &writer{state: *s.committed.Load()}
	if err := write(w); err != nil {
		return err
	}
	s.committed.Store(&w.state)
	return nil
}

// Size returns about what the values would take in a file with no free room.
func (s *Store) Size() int64 { return s.committed.Load().size }

// Close makes later Views and Updates fail.
func (s *Store) Close() error {
	s.closed.Store(true)
	return nil
}

func (s *state) find(t checkpoint.Table, k checkpoint.Key) (int, bool) {
	return slices.BinarySearchFunc(s.tables[t], k, func(e Entry, k checkpoint.Key) int { return e.Key.Compare(k) })
}

// Scan lends each value in a buffer that it then overwrites, so that a visitor that keeps
// one fails here as it would with a file.
func (s *state) Scan(t checkpoint.Table, from checkpoint.Key, visit func(checkpoint.Key, []byte, bool) bool) {
	start, _ := s.find(t, from)
	lent := []byte{}
	for _, e := range s.tables[t][start:] {
		lent = append(lent[:0], e.Value...)
		more := visit(e.Key, lent, true)
		clear(lent)
		if !more {
			return
		}
	}
}

type writer struct {
	state
	copied [checkpoint.LastTable + 1]bool
	// scans is how many Scans are under way.
	scans int
}

func (w *writer) Scan(t checkpoint.Table, from checkpoint.Key, visit func(checkpoint.Key, []byte, bool) bool) {
	w.scans++
	defer func() { w.scans-- }()
	w.state.Scan(t, from, visit)
}

// prepare makes a table the writer's own, and takes the old value of a key off the size.
func (w *writer) prepare(t checkpoint.Table, k checkpoint.Key) (at int, found bool) {
	if w.scans > 0 {
		panic("memcheckpoint: a write during a Scan")
	}
	if !w.copied[t] {
		w.tables[t], w.copied[t] = slices.Clone(w.tables[t]), true
	}
	at, found = w.find(t, k)
	if found {
		w.size -= int64(entryOverhead + len(w.tables[t][at].Value))
	}
	return at, found
}

func (w *writer) Put(t checkpoint.Table, k checkpoint.Key, value []byte) {
	at, found := w.prepare(t, k)
	if !found {
		w.tables[t] = slices.Insert(w.tables[t], at, Entry{})
	}
	w.tables[t][at] = Entry{t, k, append([]byte{}, value...)}
	w.size += int64(entryOverhead + len(value))
}

func (w *writer) Delete(t checkpoint.Table, k checkpoint.Key) {
	if at, found := w.prepare(t, k); found {
		w.tables[t] = slices.Delete(w.tables[t], at, at+1)
	}
}
