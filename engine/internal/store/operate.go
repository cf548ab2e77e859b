package store

import (
	"errors"
	"slices"

	"github.com/weirmq/weir/wal"
)

// ErrNoLog reports a request that needs a log, of a store that has none.
var ErrNoLog = errors.New(`store.sync is "memory", so there is no log`)

// between calls f on the compactor's goroutine, between its passes, and waits.
func (s *Store) between(f func() error) error {
	if s.log == nil {
		return ErrNoLog
	}
	result := make(chan error, 1)
	select {
	case s.compactor.requests <- func() { result <- f() }:
		return <-result
	case <-s.compactor.done:
		return ErrStopped
	}
}

// Compact runs a pass now, however little it may free. The segment that is being
// written stays.
func (s *Store) Compact() error {
	return s.between(func() error {
		now, err := s.compactor.takeCensus()
		if err == nil {
			_, err = s.compactor.pass(now)
		}
		if err != nil && !errors.Is(err, errNoRoom) && !errors.Is(err, ErrStopped) {
			s.Fail(err)
		}
		return err
	})
}

// Freeze calls f with the segments and their sizes at one moment, after all that
// has been appended. None is removed before f returns. Cut to those sizes, they are
// a log that holds the state of that moment.
func (s *Store) Freeze(f func([]wal.Segment) error) error {
	return s.between(func() error {
		if err := s.Flush(); err != nil {
			return err
		}
		return f(slices.Clone(s.log.Segments()))
	})
}
