package store

// A body may lie unread for weeks, and its damage should show before its reader comes. So the scrub,
// a goroutine, reads all that is stored, in passes:
//
//  1. Read each table of the checkpoint, which checks its pages and values.
//  2. Read each body that the catalog had when the pass began, which checks it.
//
// Both go in short steps, with no transaction open in between. A step waits for its share of the
// rate, and for as long as sessions read the log or publishers write much of it.

import (
	"cmp"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/engine/internal/durable/bodies"
	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/stream"
)

const (
	// scrubDelay is the time from a start to the first pass.
	scrubDelay = 3 * time.Second
	// scrubRate is the bytes a second that a pass reads, in steps of scrubStep. Each value and body
	// counts for leastCharge at least, and one that lies apart from the one before for seekCharge more.
	scrubRate   = 16 << 20
	scrubStep   = 256 << 10
	leastCharge = 64
	seekCharge  = 4 << 10
	// After a pass the scrub rests for so long that it has averaged restingRate, but for at least
	// shortestRest, and never for longer than its interval.
	restingRate  = 64 << 10
	shortestRest = 10 * time.Second
	// It gives way until givingWay has passed with no read, and with commits under heavyCommits a second.
	givingWay    = time.Second
	heavyCommits = 4 << 20
)

type scrubber struct {
	store    *Store
	interval time.Duration
	running  sync.WaitGroup
	// reads counts the reads of bodies by others, and logged the bytes of all commits.
	reads, logged atomic.Int64

	passes, bytes atomic.Uint64
	// finished is in Unix milliseconds, or 0.
	finished atomic.Int64

	// The rest is the goroutine's own.

	// lookedAt is when reads and logged were last noted, and what they were.
	lookedAt              time.Time
	seenReads, seenLogged int64
	// charged is what this pass has cost so far.
	charged int64
	cache   pageCache
}

// Scrubbed returns how often this run has checked all that is stored, the bytes that it has read
// for that, and when the last pass ended, or the zero Time.
func (s *Store) Scrubbed() (passes, bytes uint64, finished time.Time) {
	if at := s.scrub.finished.Load(); at != 0 {
		finished = time.UnixMilli(at)
	}
	return s.scrub.passes.Load(), s.scrub.bytes.Load(), finished
}

func (c *scrubber) run() {
	s := c.store
	c.lookedAt = time.Now()
	for rest := scrubDelay; c.sleep(min(rest, c.interval)); {
		c.charged = 0
		err := c.pass()
		c.cache.moveOn(nil)
		rest = max(shortestRest, time.Duration(c.charged/restingRate)*time.Second)
		switch {
		case err == nil:
			c.finished.Store(s.wallTime())
			c.passes.Add(1)
		case !errors.Is(err, log.ErrStopped):
			s.logger.Warn("the scrub is put off", "cause", err.Error())
		}
	}
}

// sleep reports whether the store is still being kept.
func (c *scrubber) sleep(d time.Duration) bool {
	select {
	case <-c.store.keeper.stop:
	case <-c.store.log.Failed():
	case <-time.After(max(d, time.Millisecond)):
		return true
	}
	return false
}

// isInTheWay reports whether others have had use for the disk of late.
func (c *scrubber) isInTheWay() bool {
	reads, logged, period := c.reads.Load(), c.logged.Load(), time.Since(c.lookedAt)
	busy := reads != c.seenReads || float64(logged-c.seenLogged) > heavyCommits*max(period, givingWay).Seconds()
	if busy || period >= givingWay {
		c.lookedAt, c.seenReads, c.seenLogged = time.Now(), reads, logged
	}
	return busy
}

// step calls read when it is the scrub's turn, and then waits for as long as that is charged.
func (c *scrubber) step(read func() (bytes, charge int64, err error)) error {
	for c.isInTheWay() {
		if !c.sleep(givingWay) {
			return log.ErrStopped
		}
	}
	bytes, charge, err := read()
	c.bytes.Add(uint64(bytes))
	c.charged += charge
	if !c.sleep(time.Duration(charge) * time.Second / scrubRate) {
		return log.ErrStopped
	}
	return err
}

func (c *scrubber) pass() error {
	for table := checkpoint.Meta; table <= checkpoint.LastTable; table++ {
		if err := c.unlessDamage(c.checkTable(table)); err != nil {
			return err
		}
	}
	return c.unlessDamage(c.checkBodies())
}

// unlessDamage reports an error that is about a page of the checkpoint, and returns any other. A node
// that is to take a peer's store for it needs no repair.
func (c *scrubber) unlessDamage(err error) error {
	if damage, ok := errors.AsType[*checkpoint.DamageError](err); ok && !errors.Is(err, ErrDamaged) {
		c.store.noteDamagedPart(damage.Cause)
		return nil
	}
	return err
}

func (c *scrubber) checkTable(table checkpoint.Table) (err error) {
	var from, previous checkpoint.Key
	for more := true; more && err == nil; {
		err = c.step(func() (bytes, charge int64, err error) {
			more = false
			var damaged []checkpoint.Key
			var lost []stream.Range
			err = c.store.look(func(tx checkpoint.Reader) {
				tx.Scan(table, from, func(key checkpoint.Key, value []byte, intact bool) bool {
					from, more = key, charge >= scrubStep
					if more {
						return false
					}
					if !intact {
						damaged = append(damaged, key)
					}
					if !intact && table == checkpoint.Catalog { // no body that it has described can be found
						lost = append(lost, stream.Range{After: previous.Major, Through: key.Major})
					}
					previous, bytes, charge = key, bytes+int64(len(value)), charge+max(int64(len(value)), leastCharge)
					return true
				})
			})
			if errors.Is(err, ErrDamaged) { // a peer's store will take this one's place
				return bytes, charge, err
			}
			for _, key := range damaged {
				c.store.noteDamagedPart(checkpoint.FailsChecksum(table, key))
			}
			return bytes, charge, cmp.Or(c.dropValues(lost), err)
		})
	}
	return err
}

func (c *scrubber) dropValues(lost []stream.Range) error {
	if len(lost) == 0 {
		return nil
	}
	return c.store.look(func(tx checkpoint.Reader) {
		for _, within := range lost {
			c.store.dropValues(tx, within)
		}
	})
}

func (c *scrubber) checkBodies() (err error) {
	s := c.store
	s.mu.Lock()
	left := stream.Range{Through: s.state.Counters().LastMessage}
	s.mu.Unlock()
	for left.After < left.Through && err == nil {
		err = c.step(func() (bytes, charge int64, err error) {
			entries, charge, err := c.takeEntries(&left)
			if err != nil {
				return 0, charge, err
			}
			c.cache.moveOn(entries)
			err = s.readIntact(entries, func(e *bodies.Entry, _ *record.Body, _ []byte) { bytes += int64(e.Place.Length) })
			return bytes, charge, err
		})
	}
	return err
}

// takeEntries takes one step's numbers from the start of a range.
func (c *scrubber) takeEntries(left *stream.Range) (entries []bodies.Entry, charge int64, err error) {
	s, after := c.store, left.After
	s.mu.Lock()
	recent := s.tail.Recent()
	s.mu.Unlock()
	left.After = left.Through
	err = s.look(func(tx checkpoint.Reader) {
		bodies.EachAfter(tx, recent, after, func(e *bodies.Entry) bool {
			if e.Number > left.Through || charge >= scrubStep {
				left.After = min(e.Number-1, left.Through)
				return false
			}
			charge += max(int64(e.Place.Length), leastCharge)
			if !e.HasBody() {
				return true
			}
			if n := len(entries) - 1; n >= 0 && (entries[n].Place.Segment != e.Place.Segment || e.Place.Offset-entries[n].Place.Offset > int64(entries[n].Place.Length)+seekCharge) {
				charge += seekCharge
			}
			entries = append(entries, *e)
			return true
		})
	})
	return entries, charge, err
}
