// Package memdisk is a store.Disk in memory, for the simulations. It can lose what has not been synced, from
// any record on. It starts no goroutine, and holds no mutex while a callback runs.
package memdisk

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/wal"
)

const (
	// SegmentSize is that of a store with the least room.
	SegmentSize = 64 << 10
	// frameBytes is what an item takes beside its head and its cargo.
	frameBytes = 8
)

// Disk outlives the stores that use it. It is safe for concurrent use.
type Disk struct {
	// Padding is added to each entry's size, so that little traffic fills segments.
	Padding int64

	mu       sync.Mutex
	segments []wal.Segment
	items    []Item
	durable  int
}

// Item is a record and its place.
type Item struct {
	wal.Item
	At wal.Place
}

// New returns an empty one.
func New(padding int64) *Disk { return &Disk{Padding: padding, segments: []wal.Segment{{ID: 1}}} }

// Clone returns one that later writes to d do not reach.
func (d *Disk) Clone() *Disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	return &Disk{Padding: d.Padding, segments: slices.Clone(d.segments), items: slices.Clone(d.items), durable: d.durable}
}

// Items returns all that was ever written and not lost, that of removed segments too.
func (d *Disk) Items() []Item {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.items
}

// Written counts the Items.
func (d *Disk) Written() int { return len(d.Items()) }

// Durable counts those that are synced.
func (d *Disk) Durable() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.durable
}

// End is behind the last item.
func (d *Disk) End() wal.Position {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.end()
}

func (d *Disk) end() wal.Position {
	last := d.segments[len(d.segments)-1]
	return wal.Position{Segment: last.ID, Offset: last.Size}
}

// Has reports whether a segment is there.
func (d *Disk) Has(segment uint64) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.ContainsFunc(d.segments, func(s wal.Segment) bool { return s.ID == segment })
}

// From returns the Items from a position on.
func (d *Disk) From(from wal.Position) []Item {
	items := d.Items()
	i, _ := slices.BinarySearchFunc(items, from, func(item Item, from wal.Position) int {
		return cmp.Or(cmp.Compare(item.At.Segment, from.Segment), cmp.Compare(item.At.Offset, from.Offset))
	})
	return items[i:]
}

// Write adds an entry, and appends the places of its items.
func (d *Disk) Write(items []wal.Item, places []wal.Place) (_ []wal.Place, end wal.Position) {
	d.mu.Lock()
	defer d.mu.Unlock()
	last := &d.segments[len(d.segments)-1]
	for _, item := range items {
		at := wal.Place{Segment: last.ID, Offset: last.Size, Length: uint32(frameBytes + len(item.Head) + len(item.Cargo))}
		d.items = append(d.items, Item{wal.Item{Head: bytes.Clone(item.Head), Cargo: bytes.Clone(item.Cargo)}, at})
		places, last.Size = append(places, at), last.Size+int64(at.Length)
	}
	last.Size += d.Padding
	if last.Size >= SegmentSize {
		d.segments = append(d.segments, wal.Segment{ID: last.ID + 1})
	}
	return places, d.end()
}

// SyncFirst syncs the first items.
func (d *Disk) SyncFirst(count int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.durable = max(d.durable, count)
}

// Keep loses the items from a count on, and syncs the rest as wal.Resume does.
func (d *Disk) Keep(count int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if count < len(d.items) {
		torn := d.items[count].At
		d.segments = slices.DeleteFunc(d.segments, func(s wal.Segment) bool { return s.ID >= torn.Segment })
		d.segments = append(d.segments, wal.Segment{ID: torn.Segment, Size: torn.Offset})
	}
	d.items, d.durable = d.items[:count], count
}

// AppendItems implements store.Disk.
func (d *Disk) AppendItems(items []wal.Item, _ wal.Compression, places []wal.Place) (_ []wal.Place, end wal.Position, _ error) {
	places, end = d.Write(items, places)
	return places, end, nil
}

// Sync implements store.Disk.
func (d *Disk) Sync() error {
	d.SyncFirst(d.Written())
	return nil
}

// ReadItems implements store.Disk.
func (d *Disk) ReadItems(places []wal.Place, visit func(int, wal.Item, error)) error {
	for i, place := range places {
		switch from := d.From(wal.Position{Segment: place.Segment, Offset: place.Offset}); {
		case !d.Has(place.Segment):
			visit(i, wal.Item{}, fmt.Errorf("segment %d: %w", place.Segment, fs.ErrNotExist))
		case len(from) == 0 || from[0].At != place:
			visit(i, wal.Item{}, errors.New("no item is there"))
		default:
			visit(i, from[0].Item, nil)
		}
	}
	return nil
}

// Segments implements store.Disk.
func (d *Disk) Segments() []wal.Segment {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.segments)
}

// Size implements store.Disk.
func (d *Disk) Size() (size int64) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, segment := range d.segments {
		size += segment.Size
	}
	return size
}

// Remove implements store.Disk. It syncs first.
func (d *Disk) Remove(segments ...uint64) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if slices.Contains(segments, d.end().Segment) {
		return errors.New("the segment being written cannot be removed")
	}
	d.durable = len(d.items)
	d.segments = slices.DeleteFunc(d.segments, func(s wal.Segment) bool { return slices.Contains(segments, s.ID) })
	return nil
}

// Salt implements store.Disk.
func (*Disk) Salt() uint64 { return 1 }

// Close implements store.Disk.
func (*Disk) Close() error { return nil }

// Recover does what store.Open does before Recovery.Finish. For a segment that is gone, its error is fs.ErrNotExist.
func (d *Disk) Recover(checkpoints checkpoint.Store, opts store.Options) (*store.Recovery, error) {
	r, err := store.Recover(checkpoints, opts, func(damage error) error { return damage })
	if err != nil {
		return nil, fmt.Errorf("reading the checkpoint: %w", err)
	}
	for use := range r.Catalog().Uses() {
		if !d.Has(use.Segment) {
			return nil, fmt.Errorf("the checkpoint has messages in segment %d: %w", use.Segment, fs.ErrNotExist)
		}
	}
	if end := d.End(); r.From.Segment > end.Segment || r.From.Segment == end.Segment && r.From.Offset > end.Offset {
		return nil, fmt.Errorf("the checkpoint is at %v, beyond the log's end at %v", r.From.Position, end)
	}
	for _, item := range d.From(r.From.Position) {
		if !d.Has(item.At.Segment) {
			return nil, fmt.Errorf("segment %d of the log's tail: %w", item.At.Segment, fs.ErrNotExist)
		}
		if err := r.Replay(item.At, item.Head, func() ([]byte, error) { return item.Cargo, nil }); err != nil {
			return nil, fmt.Errorf("replaying the log's tail: %w", err)
		}
	}
	return r, nil
}
