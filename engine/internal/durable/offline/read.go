package offline

import (
	"cmp"
	"slices"

	"github.com/weirmq/weir/engine/internal/durable/bodies"
	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/wal"
)

const (
	// Bodies are read in batches of about batchBytes, each counting for at least messageBytes.
	batchBytes   = 4 << 20
	messageBytes = 256
)

// A stored message is one that something needs, on its way through readAll.
type stored struct {
	// Entry has only its Number unless the message is known.
	bodies.Entry
	known, readable bool
	in              []*queueStream
	// item is a copy, if that was asked for.
	item wal.Item
}

// isLost reports whether the body ought to be there and is not. That of an expired message need not be.
func (m *stored) isLost() bool { return !m.readable && (!m.known || m.Damaged || m.HasBody()) }

// readAll visits in order the messages of the queues and those in more, after reading their bodies.
// found has entries that take the place of the catalog's.
func (s *survey) readAll(more *bodies.Numbers, found map[uint64]bodies.Entry, keep bool, visit func(*stored) error) error {
	var (
		finder  bodies.Finder
		batch   []stored
		size    int
		failure error
	)
	flush := func() error {
		err := s.readBodies(batch, keep)
		for i := 0; i < len(batch) && err == nil; i++ {
			err = visit(&batch[i])
		}
		batch, size = batch[:0], 0
		return err
	}
	return s.Checkpoint.View(func(r checkpoint.Reader) error {
		finder.Use(r, s.Recent)
		s.queues.each(r, more, func(number uint64, in []*queueStream) bool {
			m := stored{in: slices.Clone(in)}
			if e, ok := found[number]; ok {
				m.Entry, m.known = e, true
			} else if e := finder.Find(number); e != nil {
				m.Entry, m.known = *e, true
			}
			m.Number = number
			batch, size = append(batch, m), size+messageBytes+int(m.Size)+8*len(in)
			if size >= batchBytes {
				failure = flush()
			}
			return failure == nil
		})
		if failure != nil {
			return failure
		}
		return flush()
	})
}

// readBodies reads in the order in which the bodies lie.
func (s *survey) readBodies(batch []stored, keep bool) error {
	var placed []*stored
	for i := range batch {
		if batch[i].HasBody() {
			placed = append(placed, &batch[i])
		}
	}
	slices.SortFunc(placed, func(a, b *stored) int {
		return cmp.Or(cmp.Compare(a.Place.Segment, b.Place.Segment), cmp.Compare(a.Place.Offset, b.Place.Offset))
	})
	places := make([]wal.Place, len(placed))
	for i, m := range placed {
		places[i] = m.Place
	}
	return s.log.ReadItems(places, func(i int, item wal.Item, problem error) {
		m := placed[i]
		body, ok := record.DecodeBody(item.Head)
		m.readable = problem == nil && ok && body.Number == m.Number && body.ContentSize() == len(item.Cargo)
		if m.readable && keep {
			m.item = wal.Item{Head: slices.Clone(item.Head), Cargo: slices.Clone(item.Cargo)}
		}
	})
}

// readOlder is Reader.Replay for what lies before a position. Segments may be missing there.
func readOlder(log *wal.Reader, before wal.Position, visit func(*wal.Replayed) error, damaged func(*wal.DamageError)) error {
	for _, segment := range log.Segments() {
		isOlder := func(offset int64) bool {
			return segment.ID < before.Segment || segment.ID == before.Segment && offset < before.Offset
		}
		if !isOlder(0) {
			break
		}
		err := log.ScanSegment(segment.ID, func(item *wal.Replayed) error {
			if !isOlder(item.Place.Offset) {
				return nil
			}
			return visit(item)
		}, func(damage *wal.DamageError) {
			// What is missing altogether is for the replay or the catalog to report.
			if damage.Length > 0 && isOlder(damage.Offset) && damaged != nil {
				damage.Tail = false // it was synced before the checkpoint was written
				damaged(damage)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}
