package store

import (
	"cmp"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/engine/internal/base/clock"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/bodies"
	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/retained"
	"github.com/weirmq/weir/engine/internal/durable/state"
	"github.com/weirmq/weir/wal"
)

// Disk is what this package needs of a wal.Log.
type Disk interface {
	log.Disk
	ReadItems(places []wal.Place, visit func(i int, item wal.Item, problem error)) error
	Segments() []wal.Segment
	Size() int64
	Salt() uint64
	Remove(segments ...uint64) error
	Close() error
}

// Options sets up a Store.
type Options struct {
	// Log is passed on, with Now filled in.
	Log      log.Options
	Space    Space
	Retained retained.Caps
	Clock    clock.Clock
	Logger   *slog.Logger
	// TailBytes is how much of the log calls for a checkpoint. 0 chooses that by Space.
	TailBytes int64
	// ScrubInterval is the longest rest between two checks of all that is stored. With 0 there are none.
	ScrubInterval time.Duration
	// BeforeStep, if not nil, is called before each step of the keeper. A simulation blocks in it to
	// choose that instant.
	BeforeStep func()
}

// Store is a broker's durable state. Its methods are safe for concurrent use.
type Store struct {
	log *log.Log
	// disk and checkpoints are nil if nothing is kept on disk.
	disk        Disk
	checkpoints checkpoint.Store
	values      *retained.Values
	clock       clock.Clock
	logger      *slog.Logger

	mu    sync.Mutex
	state *state.State
	tail  bodies.Tail
	// end is behind the last batch that has been applied, and unsaved the bytes of the log before
	// it that no checkpoint has captured.
	end     wal.Position
	unsaved int64
	// reported sums what Seat has returned.
	reported message.Tally
	// batch is the one being applied.
	batch *log.Batch

	// tailBytes is the unsaved bytes at which a checkpoint is due. At several times that, the keeper
	// is farBehind.
	tailBytes int64
	farBehind atomic.Bool
	// replica is nil outside a cluster.
	replica   *Replica
	saved     atomic.Uint64
	replacing sync.Mutex

	space     space
	overgrown overgrown
	damage    damage
	scrub     scrubber
	keeper    keeper
	// readers stands apart, or the runtime's list of pools would keep a closed broker for two collections.
	readers *sync.Pool
}

func newStore(checkpoints checkpoint.Store, opts Options) *Store {
	s := &Store{checkpoints: checkpoints, values: retained.New(opts.Retained, opts.Clock.Now()), clock: opts.Clock, logger: opts.Logger}
	s.state = state.New(s.values, checkpoints != nil)
	s.space.init(opts.Space)
	s.tailBytes = cmp.Or(opts.TailBytes, min(mostTailBytes, max(s.space.segment, s.space.maxBytes/32), max(s.space.segment, cmp.Or(s.space.minFree/4, mostTailBytes))))
	s.keeper.init(s)
	s.scrub.store, s.scrub.interval = s, opts.ScrubInterval
	s.keeper.beforeStep = opts.BeforeStep
	s.damage.parts = make(map[string]bool)
	s.readers = &sync.Pool{New: func() any { return new(reader) }}
	return s
}

// InMemory returns a store that keeps nothing but the retained values, and those only in memory.
func InMemory(opts Options) *Store {
	s := newStore(nil, opts)
	s.begin(nil, opts.Log)
	return s
}

// begin makes the log that goes on from the state.
func (s *Store) begin(disk Disk, opts log.Options) {
	opts.Now, opts.Skew = s.wallTime, s.clock.Skew
	if disk == nil {
		s.log = log.New(nil, s, s.state.Counters(), opts)
		return
	}
	s.disk, s.log = disk, log.New(disk, s, s.state.Counters(), opts)
	s.state.Noted = func(i int, body *record.Body, at int64) {
		s.note(body, s.batch.Places[i], at, func() ([]byte, error) { return s.batch.Items[i].Cargo, nil })
	}
	s.measure()
}

func (s *Store) wallTime() int64 { return s.clock.Now() + s.clock.Skew() }

// note enters a body in the catalog.
func (s *Store) note(body *record.Body, place wal.Place, at int64, content func() ([]byte, error)) {
	s.tail.Note(body, place, at)
	if !body.Disallowed {
		return
	}
	cargo, _ := content() // if it is damaged, so is the message
	if d, found := bodies.FindDisallowed(body.Topic, cargo[:min(len(cargo), int(body.PropertiesSize))]); found {
		s.tail.NoteDisallowed(body.Number, d)
	}
}

// Apply implements log.Applier.
func (s *Store) Apply(batch *log.Batch, effects []log.Routed) ([]log.Routed, error) {
	if s.disk != nil {
		s.measure()
	}
	var news state.News
	if s.replica != nil {
		defer s.replica.Tell(&news)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	isNew := batch.ID > s.state.Counters().LastBatch
	s.batch = batch
	effects, err := s.state.Apply(batch, effects)
	s.batch, news = nil, s.state.TakeNews()
	if s.disk == nil || err != nil || !isNew {
		return effects, err
	}
	before := s.unsaved
	s.end = batch.End
	for _, place := range batch.Places {
		s.unsaved += int64(place.Length)
	}
	if load := s.load(); load >= 1 {
		s.farBehind.Store(load >= farBehindLoad)
		s.keeper.wake()
	}
	s.scrub.logged.Add(s.unsaved - before)
	s.space.owed.Store(s.state.UnsavedText())
	s.judgeGrowth()
	return effects, nil
}

// Log returns the store's log, which the caller starts.
func (s *Store) Log() *log.Log { return s.log }

// Values returns the retained values.
func (s *Store) Values() *retained.Values { return s.values }

// ExpireValues is state.State.ExpireValues.
func (s *Store) ExpireValues(now int64) (next int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state.ExpireValues(now)
}

// Seat is state.State.Seat.
func (s *Store) Seat(session uint64, seat state.Seat, awake bool) state.Arrivals {
	s.mu.Lock()
	defer s.mu.Unlock()
	arrivals := s.state.Seat(session, seat, awake)
	s.reported = s.reported.Plus(arrivals.Tally)
	return arrivals
}

// ArrivedDormant returns all that has arrived for dormant sessions in this run, whether or not Seat has
// returned it yet. A sum over the shards, less what each has had from Seat, then needs no instant at
// which they all stand still.
func (s *Store) ArrivedDormant() message.Tally {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state.Unreported().Plus(s.reported)
}

// WithState calls f with the state, which it must only read. Commits wait meanwhile.
func (s *Store) WithState(f func(*state.State)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f(s.state)
}

// Start runs the keeper and the scrub, if the store is on disk.
func (s *Store) Start(owner Owner) {
	if s.disk != nil {
		s.keeper.owner = owner
		go s.keeper.run()
		if s.scrub.interval > 0 {
			s.scrub.running.Go(s.scrub.run)
		}
	}
}

// StopKeeping ends the scrub and the keeper, which needs the shards to be running.
func (s *Store) StopKeeping() {
	if s.disk != nil {
		close(s.keeper.stop)
		<-s.keeper.done
		s.scrub.running.Wait()
	}
}

// Close commits what has been appended, takes a last checkpoint and closes the files. The keeper
// and the shards must have been stopped. It returns the error that the log has failed with.
func (s *Store) Close() error {
	s.log.Stop()
	if s.disk == nil {
		return s.log.Err()
	}
	if s.log.Err() == nil {
		s.keeper.checkpointAtStop()
	}
	if err := cmp.Or(s.checkpoints.Close(), s.disk.Close()); err != nil {
		s.log.Fail(err)
	}
	return s.log.Err()
}
