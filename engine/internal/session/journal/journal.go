// Package journal gathers what a session has done, of what the log knows, since its last Progress. A
// message that was sent and acknowledged in between costs only a change of two counts. A Journal belongs
// to its session.
package journal

import (
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/record"
)

// kept is the longest list that a Journal keeps the room for.
const kept = 16

// Journal is empty as its zero value.
type Journal struct {
	// Changed says that there is progress to log.
	Changed bool
	// Diverged says that the next message and its id no longer follow from the log.
	Diverged bool
	// Dropped says that the totals of drops have changed, which alone is no progress.
	Dropped bool
	// changes is nil until there is one, as it always is for a session of which the log knows nothing.
	changes *changes
}

type changes struct {
	// left counts the ordinary messages that have left the front of the queue, up to through.
	through uint64
	left    message.Tally
	done    []record.IDs
	// rare is nil until one of its lists is needed.
	rare *rareChanges
}

type rareChanges struct {
	released []record.IDs
	removed  []record.Removal
	cursors  []*Cursor
	// postponed is the number of a message to pass once those before it have left, or 0.
	postponed uint64
}

// Cursor is one over retained values. It is logged as it then is, however often it has moved.
type Cursor struct {
	record.Replay
	listed bool
}

func (j *Journal) needChanges() *changes {
	if j.changes == nil {
		j.changes = new(changes)
	}
	return j.changes
}

func (j *Journal) needRare() *rareChanges {
	c := j.needChanges()
	if c.rare == nil {
		c.rare = new(rareChanges)
	}
	return c.rare
}

// Left notes that ordinary messages, and all before them, have left the queue.
func (j *Journal) Left(through uint64, messages message.Tally) {
	c := j.needChanges()
	c.through, c.left, j.Changed = max(c.through, through), c.left.Plus(messages), true
}

// Removed notes that messages have left from anywhere in the queue.
func (j *Journal) Removed(r record.Removal) {
	if r.After == 0 && r.Share == "" {
		j.Left(r.Through, r.Tally)
		return
	}
	rare := j.needRare()
	rare.removed, j.Changed = record.AppendRemoval(rare.removed, r), true
}

// Released notes that a logged flight has come to its second stage.
func (j *Journal) Released(id uint16) {
	rare := j.needRare()
	rare.released, j.Changed = record.AppendIDs(rare.released, record.IDs{First: id, Count: 1}), true
}

// Done notes that logged flights have ended.
func (j *Journal) Done(ids record.IDs) {
	c := j.needChanges()
	c.done, j.Changed = record.AppendIDs(c.done, ids), true
}

// CursorChanged notes that a cursor has begun, gone on or ended.
func (j *Journal) CursorChanged(c *Cursor) {
	if !c.listed {
		rare := j.needRare()
		c.listed, rare.cursors, j.Changed = true, append(rare.cursors, c), true
	}
}

// Postpone keeps the number of a message that cannot be passed yet.
func (j *Journal) Postpone(number uint64) { j.needRare().postponed = number }

// TakePostponed returns that number, or 0, and forgets it.
func (j *Journal) TakePostponed() (number uint64) {
	if c := j.changes; c != nil && c.rare != nil {
		number, c.rare.postponed = c.rare.postponed, 0
	}
	return number
}

// Take moves the changes into the lists of p that have them, whose room it reuses.
func (j *Journal) Take(p *record.Progress) {
	p.Removed, p.Released, p.Replays, p.Done = p.Removed[:0], p.Released[:0], p.Replays[:0], p.Done[:0]
	j.Changed, j.Dropped = false, false
	c := j.changes
	if c == nil {
		return
	}
	p.Done, c.done = take(p.Done, c.done)
	if rare := c.rare; rare != nil {
		p.Removed, rare.removed = take(p.Removed, rare.removed)
		p.Released, rare.released = take(p.Released, rare.released)
		for _, cursor := range rare.cursors {
			cursor.listed = false
			p.Replays = append(p.Replays, cursor.Replay)
		}
		rare.cursors = nil
	}
	if c.through != 0 {
		p.Removed = append(p.Removed, record.Removal{Through: c.through, Tally: c.left})
	}
	c.through, c.left = 0, message.Tally{}
}

// Rest gives back the room for changes, if there are none.
func (j *Journal) Rest() {
	if c := j.changes; c != nil && c.through == 0 && len(c.done) == 0 && c.rare.isEmpty() {
		j.changes = nil
	}
}

func (r *rareChanges) isEmpty() bool {
	return r == nil || len(r.released)+len(r.removed)+len(r.cursors) == 0 && r.postponed == 0
}

// take copies list into dst, and empties it.
func take[T record.Removal | record.IDs](dst, list []T) (copied, emptied []T) {
	dst = append(dst[:0], list...)
	if cap(list) > kept {
		return dst, nil
	}
	return dst, list[:0]
}
