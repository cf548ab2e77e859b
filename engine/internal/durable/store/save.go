package store

import (
	"errors"
	"syscall"
	"time"

	"github.com/weirmq/weir/engine/internal/durable/bodies"
	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/wal"
)

// checkpoint saves the state as it is. Unless pins is nil, it adds that state's windows.
func (k *keeper) checkpoint(pins *bodies.Numbers) error {
	s := k.store
	if k.abandoned {
		return log.ErrStopped
	}
	s.mu.Lock()
	if pins != nil {
		for run := range s.state.Flights() {
			pins.AddRun(run.First, run.Count)
		}
	}
	if s.unsaved == 0 && s.state.Unsaved() == 0 && !s.state.Untrimmed() && k.saved != (wal.Position{}) {
		k.savedThrough = s.state.Counters().LastMessage
		s.mu.Unlock()
		return k.markDamaged()
	}
	s.space.saving.Store(s.state.UnsavedText())
	capture, cut, at, through := s.state.Capture(), s.tail.Cut(), s.end, s.state.Counters().LastMessage
	position := s.position()
	k.captured += s.unsaved
	s.unsaved, k.abandoned = 0, true
	s.mu.Unlock()

	k.catalog.Add(cut)
	if err := s.disk.Sync(); err != nil { // which commits may have left for later
		return err
	}
	err := k.save(func(w checkpoint.Writer) {
		capture.Write(w)
		for _, r := range capture.Released { // in this transaction, or a crash would leave them unswept
			k.catalog.Suspect(r)
		}
		Position{s.disk.Salt(), at}.write(w)
	})
	if err != nil {
		return err
	}
	s.mu.Lock()
	s.state.Written(capture)
	s.tail.Drop(cut)
	s.space.saving.Store(0)
	s.farBehind.Store(s.load() >= farBehindLoad)
	s.space.owed.Store(s.state.UnsavedText())
	s.mu.Unlock()
	k.saved, k.savedThrough, k.savedAt, k.uncleaned = at, through, time.Now(), true
	s.saved.Store(position)
	k.checkpoints.Add(1)
	return k.markDamaged()
}

// save commits the catalog's changes, and those that more makes. What has been worked out cannot be
// taken back, so it waits for room if there is none.
func (k *keeper) save(more func(checkpoint.Writer)) error {
	s := k.store
	defer s.space.obstacle.Store(nil)
	for attempt := 0; more != nil || k.catalog.HasUnwritten(); attempt++ {
		err := s.checkpoints.Update(func(w checkpoint.Writer) error {
			if more != nil {
				more(w)
			}
			k.catalog.Write(w)
			return nil
		})
		s.measure()
		if err == nil {
			k.catalog.Written()
			if attempt > 0 {
				s.logger.Info("the checkpoint that was put off has been written")
			}
			break
		}
		if !mayPass(err) {
			return err
		}
		if attempt == 0 {
			s.logger.Warn("a checkpoint is put off", "cause", err.Error(), "free_bytes", s.Free())
		}
		if err := k.awaitRoom(err, min(time.Duration(attempt+1)*checkInterval, retryInterval)); err != nil {
			return err
		}
	}
	k.abandoned = false
	return nil
}

// awaitRoom removes the segments that the last checkpoint does not need, or else waits.
func (k *keeper) awaitRoom(cause error, wait time.Duration) error {
	s := k.store
	var dead []uint64
	for _, segment := range s.disk.Segments() {
		if segment.ID < k.saved.Segment && !k.catalog.Needs(segment.ID) {
			dead = append(dead, segment.ID)
		}
	}
	if len(dead) > 0 && k.frozen.Load() == 0 {
		k.passes.Add(1)
		return s.disk.Remove(dead...)
	}
	s.space.obstacle.Store(&cause)
	select {
	case <-k.stop:
		return log.ErrStopped
	case <-s.log.Failed():
		return log.ErrStopped
	case <-time.After(wait):
		return nil
	}
}

// checkpointAtStop spares the next start the log's tail.
func (k *keeper) checkpointAtStop() { k.survives(k.checkpoint(nil)) }

// edit has the catalog work out changes from the checkpoint, and saves them.
func (k *keeper) edit(plan func(checkpoint.Reader)) error {
	k.abandoned = true
	if err := k.store.look(plan); err != nil {
		return err
	}
	return k.save(nil)
}

// look reads the checkpoint.
func (s *Store) look(read func(checkpoint.Reader)) error {
	return s.checkpoints.View(func(tx checkpoint.Reader) error {
		read(tx)
		return nil
	})
}

// remove deletes segments that the checkpoint does not need. A file whose newest meta page is
// damaged opens as the Update before left it, so one more Update makes that harmless first.
func (k *keeper) remove(segments []uint64) error {
	if k.file != nil {
		if err := k.file.Update(func(checkpoint.Writer) error { return nil }); err != nil && !mayPass(err) {
			return err
		}
	}
	return k.store.disk.Remove(segments...)
}

// mayPass reports whether the checkpoint could not be written only for want of room or of a descriptor.
func mayPass(err error) bool {
	return !errors.Is(err, checkpoint.ErrFinal) && (errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || IsOutOfDescriptors(err))
}
