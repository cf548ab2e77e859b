package store

// The keeper is the goroutine that looks after the files. It takes a checkpoint whenever enough has
// gathered that none has, and soon after the log falls quiet (save.go). Unless that has been costly
// of late, it then cleans (clean.go).

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/engine/internal/durable/bodies"
	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/wal"
)

const (
	// A checkpoint is due at mostTailBytes of log, which bounds the time of a start, and at
	// mostUnsavedMemory. At farBehindLoad times either, publishers wait for it.
	mostTailBytes     = 16 << 20
	mostUnsavedMemory = 8 << 20
	farBehindLoad     = 3
	// entryMemory is about what an entry of the catalog takes on its way to a checkpoint.
	entryMemory = 32
	// checkInterval is the time between two looks at the log and its disk.
	checkInterval = 500 * time.Millisecond
	// Short of those sizes, a checkpoint comes after quietInterval if the log has stood still
	// since the last look, and else after busyInterval.
	quietInterval = 2 * time.Second
	busyInterval  = 15 * time.Second
	// retryInterval is the longest wait after a lack of room, and that between two cleanings of a log
	// that stands still.
	retryInterval = 5 * time.Second
)

// Owner is the shards. Its methods are called from the keeper's goroutine, and may wait. They
// return log.ErrStopped once it cannot answer.
type Owner interface {
	// Pinned visits every logged message that a shard refers to in memory, perhaps more than once.
	// It appends the records of what the shards have let go of.
	Pinned(visit func(number uint64)) error
	// Shed drops the oldest messages of the largest offline queues, about this
	// many bytes of them as the queues count, and reports whether there were any.
	Shed(bytes int64) (bool, error)
}

type keeper struct {
	store   *Store
	owner   Owner
	catalog *bodies.Catalog
	// file is nil unless the checkpoint is a real one.
	file *checkpoint.File
	// beforeStep may be nil.
	beforeStep func()

	// saved is the position of the last checkpoint, and savedThrough its last message.
	saved        wal.Position
	savedThrough uint64
	savedAt      time.Time
	// captured sums the bytes of the log that checkpoints have taken in.
	captured int64
	// seen is the end of the log at the last tick.
	seen wal.Position
	// cleanFrom is when the shards and the processor have been left alone for long enough.
	cleanFrom, cleanedAt time.Time
	// uncleaned says that there has been a checkpoint since the last cleaning, or that one was cut short.
	uncleaned bool
	// wasShort and wasFrozen are how things stood at the last step.
	wasShort, wasFrozen bool
	// abandoned says that changes have been worked out and not saved. If that outlasts a step,
	// no other checkpoint can follow.
	abandoned bool
	// frozen counts the backups for which no segment may be removed.
	frozen atomic.Int32

	checkpoints, passes, rewritten atomic.Uint64
	spent                          atomic.Int64

	requests chan func()
	woken    chan struct{}
	stop     chan struct{}
	done     chan struct{}
}

func (k *keeper) init(s *Store) {
	k.store, k.savedAt, k.uncleaned = s, time.Now(), true
	k.woken, k.stop, k.done = make(chan struct{}, 1), make(chan struct{}), make(chan struct{})
	k.requests = make(chan func())
}

func (k *keeper) wake() {
	select {
	case k.woken <- struct{}{}:
	default:
	}
}

// load returns how many checkpoints are due. The caller holds the lock.
func (s *Store) load() int64 {
	return max(s.unsaved/s.tailBytes, (s.state.Unsaved()+int64(entryMemory*s.tail.Len()))/mostUnsavedMemory)
}

func (k *keeper) isStopping() bool {
	select {
	case <-k.stop:
		return true
	default:
		return false
	}
}

// mustYield reports whether cleaning has to stop for now.
func (k *keeper) mustYield() bool {
	k.store.mu.Lock()
	defer k.store.mu.Unlock()
	return k.store.load() >= 1 || k.isStopping()
}

func (k *keeper) run() {
	defer close(k.done)
	s := k.store
	// Only the first checkpoint needs descriptors, and later there may be none.
	if k.file != nil && !k.file.Exists() && !k.survives(k.checkpoint(nil)) {
		return
	}
	ticker := time.NewTicker(checkInterval)
	defer ticker.Stop()
	for lastTick := time.Now(); ; {
		select {
		case <-k.stop:
			return
		case <-s.log.Failed():
			return
		case request := <-k.requests:
			request()
			if k.abandoned {
				return
			}
		case <-k.woken:
		case <-ticker.C:
		}
		if k.beforeStep != nil {
			k.beforeStep()
		}
		// The step below serves a wake-up and a tick alike, so any that is still waiting is
		// discarded. The number of steps then does not depend on the select's random choice.
		for range 2 {
			select {
			case <-k.woken:
			case <-ticker.C:
			default:
			}
		}
		ticked := time.Since(lastTick) >= checkInterval*9/10
		if ticked {
			lastTick = time.Now()
		}
		if !k.survives(k.step(ticked)) {
			return
		}
	}
}

// survives deals with an error, and reports whether the keeper can go on.
func (k *keeper) survives(err error) bool {
	s := k.store
	switch {
	case err == nil:
	case errors.Is(err, log.ErrStopped):
		return false
	case errors.Is(err, ErrNoRoom), IsOutOfDescriptors(err):
		s.logger.Warn("compaction is put off", "cause", err.Error(), "free_bytes", s.Free())
		s.space.noteStall(s.Size())
		k.cleanFrom = time.Now().Add(retryInterval)
	default:
		s.log.Fail(fmt.Errorf("keeping the store: %w", err))
		return false
	}
	return true
}

// step takes a checkpoint, or cleans, if either is due.
func (k *keeper) step(ticked bool) error {
	s := k.store
	s.measure()
	s.mu.Lock()
	load, changed, quiet := s.load(), s.unsaved > 0 || s.state.Unsaved() > 0, ticked && s.end == k.seen
	untrimmed := s.state.Untrimmed()
	if ticked {
		k.seen = s.end
	}
	s.mu.Unlock()
	s.judgeBacklogs(ticked)
	since, short, now := time.Since(k.savedAt), s.space.isShort(), time.Now()
	// Either change may let a cleaning free what the last one has left.
	frozen := k.frozen.Load() > 0
	k.uncleaned = k.uncleaned || short && !k.wasShort || k.wasFrozen && !frozen
	k.wasShort, k.wasFrozen = short, frozen
	saves := load >= 1 || ticked && untrimmed || changed && (ticked && short || since >= busyInterval || quiet && since >= quietInterval) || s.damage.any()
	switch {
	case s.space.mustMakeRoom() && !s.space.compactionStalled(): // publishers may be waiting
		return k.clean(false)
	case !short && s.Size() <= slackSegments*s.space.segment, now.Before(k.cleanFrom):
	case saves || k.uncleaned || now.Sub(k.cleanedAt) >= retryInterval && k.catalog.MayHaveDied(s.wallTime()):
		return k.clean(false)
	}
	if saves {
		return k.checkpoint(nil)
	}
	return nil
}
