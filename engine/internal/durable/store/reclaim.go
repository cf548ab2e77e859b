package store

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weirmq/weir/engine/internal/durable/bodies"
	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/wal"
)

const (
	// copyBytes is how much is copied between two syncs, which keeps the next commit's short.
	copyBytes = 1 << 20
	// mostVictims is how many segments are emptied at once, if they hold little.
	mostVictims = 64
)

// ErrNoRoom reports a compaction that would have filled the disk.
var ErrNoRoom = errors.New("the disk has no room to compact the log")

// Compactions returns how often segments have been removed, and the bytes copied out of them.
func (s *Store) Compactions() (passes, rewritten uint64) {
	return s.keeper.passes.Load(), s.keeper.rewritten.Load()
}

// CompactionTime returns how long that has taken.
func (s *Store) CompactionTime() time.Duration { return time.Duration(s.keeper.spent.Load()) }

// Checkpoints returns how many this run has taken.
func (s *Store) Checkpoints() uint64 { return s.keeper.checkpoints.Load() }

// A victim is a segment that may be worth emptying.
type victim struct {
	wal.Segment
	live int64
}

func (v victim) dead() int64 { return v.Size - v.live }

// victims returns the segments to empty, sparsest first. Copying is put off until half of the log is
// dead, since what waits a little often dies by itself.
func (k *keeper) victims(thorough bool) []victim {
	s := k.store
	var all []victim
	var dead, reclaimable int64
	for _, segment := range s.disk.Segments() {
		if v := (victim{segment, k.catalog.LiveIn(segment.ID)}); v.ID < k.saved.Segment && v.dead() > v.Size/32 {
			all, dead = append(all, v), dead+v.dead()
			if v.dead() >= v.Size/8 {
				reclaimable += v.dead()
			}
		}
	}
	s.space.reclaimable.Store(reclaimable)
	slices.SortStableFunc(all, func(a, b victim) int { return cmp.Compare(a.live*b.Size, b.live*a.Size) })
	short, allowed := s.space.isShort(), k.catalog.Live()+slackSegments*s.space.segment
	for i, v := range all {
		if v.live > 0 && !thorough && (short && v.dead() < v.Size/8 || !short && dead <= allowed) {
			return all[:i]
		}
		dead -= v.dead()
	}
	return all
}

// reclaim removes segments, and returns the bytes that this has freed and whether it has finished.
func (k *keeper) reclaim(thorough bool) (freed int64, finished bool, err error) {
	s := k.store
	victims := k.victims(thorough)
	if k.frozen.Load() > 0 {
		k.wasFrozen = true
		s.space.reclaimable.Store(0)
		return 0, true, nil
	}
	if len(victims) == 0 && !thorough {
		return 0, true, k.shrink()
	}
	start := time.Now()
	defer func() { k.spent.Add(int64(time.Since(start))) }()
	for first := true; len(victims) > 0 && (first || thorough || !k.mustYield()); first = false {
		if thorough && k.mustYield() {
			if k.isStopping() {
				return freed, false, log.ErrStopped
			}
			if err := k.checkpoint(nil); err != nil {
				return freed, false, err
			}
		}
		var segments []uint64
		var live, dead int64
		// Those that are all dead go by themselves, since they need no room.
		for n := 0; len(victims) > 0 && (n == 0 || victims[0].live == 0 || live > 0 && n < mostVictims && live+victims[0].live <= s.space.segment); n++ {
			segments, live, dead = append(segments, victims[0].ID), live+victims[0].live, dead+victims[0].dead()
			victims = victims[1:]
		}
		if live > 0 {
			err = k.vacate(segments, live)
		}
		if err == nil {
			err = k.remove(segments)
		}
		if err != nil {
			s.space.reclaimable.Store(0)
			return freed, false, err
		}
		freed += dead
		s.space.reclaimable.Store(max(0, s.space.reclaimable.Load()-dead))
		s.measure()
	}
	k.passes.Add(1)
	return freed, len(victims) == 0, k.shrink()
}

// shrink gives back the room that a deep backlog has left in the checkpoint's file. Its free pages count
// against the store's room, so a quarter of the file is worth that once messages may be refused. The copy
// must not take the last of the disk.
func (k *keeper) shrink() (err error) {
	s := k.store
	if k.file == nil || s.Free()-s.log.Pending()-k.file.Used()/4*5 < max(s.space.minFree/2, smallestSegment) {
		return nil
	}
	if used, room, _ := s.Room(); used >= room/5*4 || s.space.isShort() {
		_, err = k.file.ShrinkBy(max(k.file.Size()/4, s.space.segment))
	} else {
		_, err = k.file.Shrink()
	}
	if mayPass(err) {
		return nil
	}
	return err
}

// vacate copies the live bodies of some segments to the end of the log, and has the checkpoint say so.
func (k *keeper) vacate(segments []uint64, live int64) error {
	s := k.store
	s.measure()
	if s.Free() < live+s.log.Pending()+smallestSegment {
		return ErrNoRoom
	}
	var entries []bodies.Entry
	var passedDamage bool
	if err := k.edit(func(tx checkpoint.Reader) { entries, passedDamage = k.catalog.In(tx, segments) }); err != nil {
		return err
	}
	c := copier{store: s}
	err := s.readBodies(entries, c.add)
	if err = cmp.Or(err, c.write()); err != nil {
		return err
	}
	k.rewritten.Add(uint64(c.written))
	slices.SortFunc(c.moves, func(a, b bodies.Move) int { return cmp.Compare(a.Number, b.Number) })
	if err := k.edit(func(tx checkpoint.Reader) { k.catalog.Move(tx, c.moves) }); err != nil {
		return err
	}
	if err := k.passCopies(c.written); err != nil {
		return err
	}
	// A checkpoint marks the bodies that could not be copied. A retained value takes two.
	for i := 0; i < 2 && len(c.moves) < len(entries); i++ {
		if err := k.checkpoint(nil); err != nil {
			return err
		}
	}
	for _, segment := range segments {
		if left := k.catalog.LiveIn(segment); left != 0 && passedDamage {
			k.catalog.Abandon(segment)
		} else if left != 0 {
			return fmt.Errorf("the catalog lacks %d live bytes of segment %d; run weir store verify", left, segment)
		}
	}
	return k.edit(func(checkpoint.Reader) {})
}

// passCopies lets the next checkpoint's position lie behind some copies. Only a commit moves it, and
// if none came, each start would read them all.
func (k *keeper) passCopies(bytes int64) error {
	s := k.store
	if s.replica == nil { // a cluster's log never stands still
		s.log.Append(0, &record.Mark{Format: record.Format}, false)
	}
	err := s.log.Settle()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unsaved += bytes
	return err
}

// A copier writes bodies again.
type copier struct {
	store *Store
	// moves has all that has been added intact. The last of them, one for each of items, have no place yet.
	moves   []bodies.Move
	items   []wal.Item
	bytes   []byte
	written int64
	failure error
}

func (c *copier) add(e *bodies.Entry, body *record.Body, content []byte, problem error) {
	if problem != nil {
		c.store.noteDamaged(e, body, problem)
		return
	}
	start := len(c.bytes)
	c.bytes = (&record.Copy{Body: *body}).Append(c.bytes)
	headEnd := len(c.bytes)
	c.bytes = append(c.bytes, content...)
	c.items = append(c.items, wal.Item{Head: c.bytes[start:headEnd], Cargo: c.bytes[headEnd:]})
	c.moves = append(c.moves, bodies.Move{Number: e.Number})
	if len(c.bytes) >= copyBytes {
		_ = c.write() // kept in c.failure
	}
}

func (c *copier) write() error {
	if len(c.items) > 0 && c.failure == nil {
		var places []wal.Place
		places, _, c.failure = c.store.disk.AppendItems(c.items, wal.Dense, nil)
		for i, place := range places {
			c.moves[len(c.moves)-len(c.items)+i].To, c.written = place, c.written+int64(place.Length)
		}
		if c.failure == nil {
			c.failure = c.store.disk.Sync()
		}
	}
	c.items, c.bytes = c.items[:0], c.bytes[:0]
	return c.failure
}
