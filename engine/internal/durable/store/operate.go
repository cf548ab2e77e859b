package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/wal"
)

// ErrNoLog reports a request that needs a log, of a store that has none.
var ErrNoLog = errors.New(`store.sync is "memory", so there is no log`)

const (
	// thawPoll is how often a compaction asks whether a backup has let go of the log.
	thawPoll = 20 * time.Millisecond
	// obstaclePoll is how often a request asks whether the keeper is stuck. A lack of room that has
	// passed shows by then, since the keeper has tried again.
	obstaclePoll = retryInterval + checkInterval
)

// betweenSteps has the keeper's goroutine call f, after all that has been appended is applied,
// unless ctx ends before it is free or it is held up by a checkpoint that cannot be written.
func (s *Store) betweenSteps(ctx context.Context, f func() error) <-chan error {
	result := make(chan error, 1)
	if s.disk == nil {
		result <- ErrNoLog
		return result
	}
	request := func() {
		err := s.log.Settle()
		if err == nil {
			err = f()
			s.keeper.survives(err)
		}
		result <- err
	}
	for len(result) == 0 {
		select {
		case s.keeper.requests <- request:
			return result
		case <-s.keeper.done:
			result <- log.ErrStopped
		case <-ctx.Done():
			result <- ctx.Err()
		case <-time.After(obstaclePoll):
			if cause := s.space.obstacle.Load(); cause != nil {
				result <- *cause
			}
		}
	}
	return result
}

// Compact cleans now, or once no backup has the log frozen, however little that may free. The segment
// that is being written stays. The end of ctx ends the wait, and not a cleaning that has begun.
func (s *Store) Compact(ctx context.Context) error {
	for {
		frozen := false
		err := s.outcome(ctx, s.betweenSteps(ctx, func() error {
			if s.keeper.frozen.Load() > 0 {
				frozen = true
				return nil
			}
			return s.keeper.clean(true)
		}))
		if IsOutOfDescriptors(err) {
			return fmt.Errorf("the compaction is put off, as there are no file descriptors left: %w; raise the limit on open files and try again", err)
		}
		if err != nil || !frozen {
			return err
		}
		time.Sleep(thawPoll)
	}
}

// outcome waits for the result of a request, but not for a checkpoint that cannot be written.
func (s *Store) outcome(ctx context.Context, result <-chan error) error {
	for {
		select {
		case err := <-result:
			return err
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(obstaclePoll):
			if cause := s.space.obstacle.Load(); cause != nil {
				return *cause
			}
		}
	}
}

// Freeze calls f with a checkpoint, and with the segments and their sizes at one moment, after all
// that has been appended. None is removed before f returns. Cut to those sizes, they and the checkpoint
// are a data directory that holds the state of that moment. f must close the snapshot, and may keep
// it until later.
func (s *Store) Freeze(ctx context.Context, f func(*checkpoint.Snapshot, []wal.Segment) error) error {
	k := &s.keeper
	var snapshot *checkpoint.Snapshot
	var segments []wal.Segment
	err := <-s.betweenSteps(ctx, func() (err error) {
		if !k.file.Exists() { // else the last one will do, and a backup needs no room
			if err := k.checkpoint(nil); err != nil {
				return err
			}
		}
		if snapshot, err = k.file.Snapshot(); err == nil {
			segments = s.disk.Segments()
			k.frozen.Add(1)
		}
		return err
	})
	if err != nil {
		return err
	}
	defer k.frozen.Add(-1)
	return f(snapshot, segments)
}
