package store

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"syscall"

	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/bodies"
	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/stream"
	"github.com/weirmq/weir/wal"
)

// A reader is the buffers of one read.
type reader struct {
	finder bodies.Finder
	merger stream.Merger
}

// view calls f with a transaction, and a reader that also sees the tail of the catalog. It reports the
// damage that f reads past, unless that is a node's to judge.
func (s *Store) view(recent bodies.Recent, f func(checkpoint.Reader, *reader)) error {
	r, _ := s.readers.Get().(*reader)
	defer s.readers.Put(r)
	defer r.finder.Use(nil, bodies.Recent{})
	return s.checkpoints.View(func(tx checkpoint.Reader) error {
		if _, judged := tx.(*witness); !judged {
			w := &witness{reader: tx}
			defer w.report(s)
			tx = w
		}
		r.finder.Use(tx, recent)
		f(tx, r)
		return nil
	})
}

// IsOutOfDescriptors reports whether an operation has failed only for want of a file
// descriptor, so that it can be tried again.
func IsOutOfDescriptors(err error) bool {
	return errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE)
}

// Describe returns the catalog's entries for some numbers, in their order. Those of dead messages
// may be left out. It reads files, so no loop calls it.
func (s *Store) Describe(numbers []uint64) (entries []bodies.Entry, err error) {
	if len(numbers) == 0 {
		return nil, nil
	}
	s.mu.Lock()
	recent := s.tail.Recent()
	s.mu.Unlock()
	entries = make([]bodies.Entry, 0, len(numbers))
	err = s.view(recent, func(_ checkpoint.Reader, r *reader) {
		for _, number := range numbers {
			if e := r.finder.Find(number); e != nil {
				entries = append(entries, *e)
			}
		}
	})
	return entries, err
}

// Read returns the bodies with these numbers, which ascend. It leaves out those that are dead, have
// expired or are damaged. It reads files, so no loop calls it.
func (s *Store) Read(numbers []uint64) ([]*message.Message, error) {
	s.scrub.reads.Add(1)
	read := make([]*message.Message, 0, len(numbers))
	entries, err := s.Describe(numbers)
	if err == nil {
		err = s.readIntact(entries, func(e *bodies.Entry, body *record.Body, content []byte) {
			m := body.Message(content)
			m.At, read = uint32(e.At/1000), append(read, m)
		})
	}
	if err != nil {
		return nil, fmt.Errorf("reading stored messages: %w", err)
	}
	slices.SortFunc(read, func(a, b *message.Message) int { return cmp.Compare(a.Number, b.Number) })
	return read, nil
}

// readIntact is readBodies for those who may be overtaken by the keeper. It follows the bodies that
// have been moved meanwhile, and notes those that are damaged.
func (s *Store) readIntact(entries []bodies.Entry, visit func(e *bodies.Entry, body *record.Body, content []byte)) (err error) {
	var missed map[uint64]wal.Place
	for len(entries) > 0 && err == nil {
		var moved []uint64
		err = s.readBodies(entries, func(e *bodies.Entry, body *record.Body, content []byte, problem error) {
			switch {
			case problem == nil:
				visit(e, body, content)
			case errors.Is(problem, fs.ErrNotExist) && missed[e.Number] != e.Place:
				if missed == nil {
					missed = make(map[uint64]wal.Place)
				}
				missed[e.Number], moved = e.Place, append(moved, e.Number)
			default:
				s.noteDamaged(e, body, problem)
			}
		})
		if err == nil {
			entries, err = s.Describe(moved)
		}
	}
	return err
}

var errOtherRecord = errors.New("another record is in its place")

// readBodies reads those of some entries that have bodies, in the order in which they lie. It
// reorders the list. What visit gets is good only during the call.
func (s *Store) readBodies(entries []bodies.Entry, visit func(e *bodies.Entry, body *record.Body, content []byte, problem error)) error {
	entries = slices.DeleteFunc(entries, func(e bodies.Entry) bool { return !e.HasBody() })
	slices.SortFunc(entries, func(a, b bodies.Entry) int {
		return cmp.Or(cmp.Compare(a.Place.Segment, b.Place.Segment), cmp.Compare(a.Place.Offset, b.Place.Offset))
	})
	places := make([]wal.Place, len(entries))
	for i := range entries {
		places[i] = entries[i].Place
	}
	var body record.Body
	return s.disk.ReadItems(places, func(i int, item wal.Item, problem error) {
		var ok bool
		body, ok = record.DecodeBody(item.Head)
		if problem == nil && (!ok || body.Number != entries[i].Number || body.ContentSize() != len(item.Cargo)) {
			problem = errOtherRecord
		}
		visit(&entries[i], &body, item.Cargo, problem)
	})
}
