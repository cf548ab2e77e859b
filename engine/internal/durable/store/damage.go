package store

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"unicode"

	"github.com/weirmq/weir/engine/internal/durable/bodies"
	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/state"
	"github.com/weirmq/weir/engine/internal/durable/state/saved"
	"github.com/weirmq/weir/engine/internal/durable/stream"
	"github.com/weirmq/weir/wal"
)

const (
	// loggedDamage is how many damaged messages the log names between two checkpoints.
	loggedDamage = 20
	// loggedTopic is how many bytes of a topic it shows.
	loggedTopic = 256
	// reportedParts bounds the damaged parts of the checkpoint that a run reports.
	reportedParts = 1024
)

// damage is the bodies that have been found unreadable. Each is reported once: it is kept here until
// the keeper has marked its entry.
type damage struct {
	mu       sync.Mutex
	unmarked map[uint64]struct{}
	// marked has the last that were, for a reader that had their entries from before.
	marked map[uint64]struct{}
	// unnamed counts those that the log has yet to tell of.
	named, unnamed int
	// parts has the causes for which the checkpoint has been called damaged.
	parts map[string]bool
	found atomic.Uint64
}

// Damaged returns how many stored messages, and parts of the checkpoint, this run has found to be damaged.
func (s *Store) Damaged() uint64 { return s.damage.found.Load() }

// noteDamaged reports a message. body is what its record's head has given, if anything.
func (s *Store) noteDamaged(e *bodies.Entry, body *record.Body, problem error) {
	if s.replaceIfDamaged(e.Number, problem) {
		return
	}
	d := &s.damage
	d.mu.Lock()
	defer d.mu.Unlock()
	_, known := d.unmarked[e.Number]
	if _, marked := d.marked[e.Number]; known || marked {
		return
	}
	if d.unmarked == nil {
		d.unmarked = make(map[uint64]struct{})
	}
	d.unmarked[e.Number] = struct{}{}
	d.found.Add(1)
	if d.named == loggedDamage {
		d.unnamed++
		return
	}
	d.named++
	logger := s.logger
	if body.Number == e.Number {
		logger = logger.With("topic", printable(body.Topic))
	}
	logger.Error("a stored message is damaged, and is lost to those who have yet to get it",
		"message", e.Number, "segment", wal.SegmentName(e.Place.Segment), "offset", e.Place.Offset, "bytes", e.Size, "cause", problem.Error())
}

// noteDamagedPart reports damage to the checkpoint, once for each cause.
func (s *Store) noteDamagedPart(cause string) {
	d := &s.damage
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.parts[cause] || len(d.parts) == reportedParts {
		return
	}
	d.parts[cause] = true
	d.found.Add(1)
	if len(d.parts) <= loggedDamage {
		s.logger.Error("the checkpoint is damaged; stop the broker and run weir store repair", "file", checkpoint.FileName, "cause", cause)
	}
}

// printable returns the start of a topic, with nothing in it that a terminal would act on.
func printable(topic []byte) string {
	text := string(topic[:min(len(topic), loggedTopic)])
	if len(topic) > loggedTopic {
		text = strings.ToValidUTF8(text, "") + "..."
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}

func (d *damage) any() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return len(d.unmarked) > 0
}

// upTo returns those that are not marked, in order, up to a number.
func (d *damage) upTo(through uint64) []uint64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(d.unmarked)), func(number uint64) bool { return number > through })
}

// noteMarked says that the catalog has some, and returns how many the log has not named.
func (d *damage) noteMarked(moves []bodies.Move) (unnamed int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.marked = make(map[uint64]struct{}, len(moves))
	for _, m := range moves {
		d.marked[m.Number] = struct{}{}
		delete(d.unmarked, m.Number)
	}
	unnamed, d.named, d.unnamed = d.unnamed, 0, 0
	return unnamed
}

// markDamaged takes the bodies from the entries of damaged messages, after a checkpoint. One that is
// a retained value leaves the values first, and is marked after the next checkpoint: a marked entry
// is never looked at again, so a crash in between would leave the value for good.
func (k *keeper) markDamaged() error {
	s := k.store
	numbers := s.damage.upTo(k.savedThrough)
	if len(numbers) == 0 {
		return nil
	}
	var moves []bodies.Move
	err := k.edit(func(tx checkpoint.Reader) {
		for _, number := range numbers {
			if !s.dropValues(tx, stream.Range{After: number - 1, Through: number}) {
				moves = append(moves, bodies.Move{Number: number})
			}
		}
		k.catalog.Move(tx, moves)
	})
	if unnamed := s.damage.noteMarked(moves); unnamed > 0 {
		s.logger.Error("more stored messages are damaged", "messages", unnamed)
	}
	return err
}

// dropValues removes the retained values that a checkpoint has in a range of numbers, and reports
// whether it has any.
func (s *Store) dropValues(tx checkpoint.Reader, within stream.Range) (found bool) {
	tx.Scan(checkpoint.Retained, checkpoint.Key{Major: within.After + 1}, func(key checkpoint.Key, value []byte, _ bool) bool {
		if topic, _, ok := saved.DecodeValue(key.Major, value); ok && key.Major <= within.Through {
			found = true
			s.WithState(func(st *state.State) { st.DropValue(topic, key.Major) })
		}
		return key.Major < within.Through
	})
	return found
}
