package store

// Cleaning goes:
//
//  1. Take a checkpoint, and gather the pins: its windows, and what the shards have in memory.
//  2. Sweep the catalog where messages may have died (package bodies).
//  3. Remove the segments in which nothing lives, and empty the sparse ones (reclaim.go).
//
// It gives way when the next checkpoint is due, since publishers may come to wait for that.

import (
	"cmp"
	"time"

	"github.com/weirmq/weir/engine/internal/durable/bodies"
	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/log"
)

const (
	// cleaningShare keeps sweeps to one part in this many of the time, unless room is short.
	cleaningShare = 20
	shedRounds    = 12
	// sweepRounds bounds the checkpoints of a thorough sweep, for which traffic makes ever more work.
	sweepRounds = 1024
)

// clean frees what it can before the next checkpoint is due. A thorough one frees all that it can.
func (k *keeper) clean(thorough bool) error {
	s := k.store
	nearSizeLimit, mustMakeRoom, before, start := s.space.nearSizeLimit(), s.space.mustMakeRoom(), s.Size(), time.Now()
	s.logger.Debug("compacting the log", "bytes", s.Size())
	finished, err := k.sweep(thorough)
	if err == nil && finished && nearSizeLimit && s.space.shed {
		err = k.shed()
	}
	if err != nil {
		return err
	}
	freed, emptied, err := k.reclaim(thorough)
	k.uncleaned, k.cleanedAt = !finished || !emptied, time.Now()
	if err != nil || mustMakeRoom && !k.uncleaned && freed < s.space.segment/2 {
		s.space.noteStall(before) // it knows nothing of what has come since
	} else if err == nil {
		s.space.stalledAt.Store(0)
	}
	s.measure()
	s.judgeBacklogs(true)
	s.logger.Debug("compacted the log", "freed_bytes", freed, "bytes", s.Size(), "took", time.Since(start))
	return err
}

// sweep finds the dead messages, and reports whether it has found them all.
func (k *keeper) sweep(thorough bool) (finished bool, err error) {
	finished, err = k.sweepOnce()
	for round := 1; thorough && !finished && err == nil && round < sweepRounds; round++ {
		if k.isStopping() {
			return false, log.ErrStopped
		}
		finished, err = k.sweepOnce()
	}
	return finished, err
}

// sweepOnce takes a checkpoint, and sweeps until the next is due.
func (k *keeper) sweepOnce() (finished bool, err error) {
	s := k.store
	var pins bodies.Numbers
	if err := k.checkpoint(&pins); err != nil {
		return false, err
	}
	// A shard has the checkpoint's messages in memory, if at all, once they have been posted.
	if err := s.log.Settle(); err != nil {
		return false, err
	}
	start, now := time.Now(), s.wallTime()
	if err := k.owner.Pinned(pins.Add); err != nil {
		return false, err
	}
	// A message that a window has taken and finished since the checkpoint has no pin. A crash must
	// not keep the first of those records alone.
	if err := cmp.Or(s.log.Settle(), s.disk.Sync()); err != nil {
		return false, err
	}
	k.catalog.Review(&pins, now)
	// The second step is for older suspects, which the newest must not starve.
	for steps := 0; err == nil && k.catalog.HasSuspects() && (steps < 2 || !k.mustYield()); steps++ {
		err = k.edit(func(tx checkpoint.Reader) { k.catalog.Sweep(tx, &pins, now) })
	}
	pause := time.Since(start)
	if !s.space.isShort() {
		pause *= cleaningShare
	}
	k.cleanFrom = time.Now().Add(pause)
	return !k.catalog.HasSuspects() && !k.untrimmed(), err
}

func (k *keeper) untrimmed() bool {
	k.store.mu.Lock()
	defer k.store.mu.Unlock()
	return k.store.state.Untrimmed()
}

// shed brings the live data down to three quarters of the cap. Queues share messages, and count
// them before compression, so what dropping frees shows only in the next sweep.
func (k *keeper) shed() error {
	s := k.store
	live := func() int64 {
		if k.file != nil { // whose free pages no message need pay for
			return k.catalog.Live() + k.file.Used()
		}
		return k.catalog.Live() + s.checkpoints.Size()
	}
	target, factor := s.space.maxBytes/4*3, 1.0
	for round := 0; round < shedRounds && live() > target+target/64; round++ {
		before, captured := live(), k.captured
		need := before - target
		if found, err := k.owner.Shed(int64(float64(need) * factor)); !found || err != nil {
			return err
		}
		if _, err := k.sweep(true); err != nil {
			return err
		}
		// What the round's checkpoints have added is live, and does not count against what it freed.
		freed := before - live() + k.captured - captured
		factor *= max(1, float64(need)/float64(max(freed, need/8, 1)))
	}
	return nil
}
