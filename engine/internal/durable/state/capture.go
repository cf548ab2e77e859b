package state

// A checkpoint writes only what has changed, and commits must go on while it does. So it has
// three steps, of which only the first and the last need the state:
//
//  1. Capture encodes the changed sessions and copies the postings that somebody still wants.
//  2. Write puts those in a transaction, and trims the streams whose readers have moved on.
//  3. Written lets go of the postings that are now on the disk.

import (
	"cmp"
	"maps"
	"slices"

	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/stream"
)

const (
	// trimBytes bounds the pages that one checkpoint changes to trim the streams that have changed,
	// and again those for up to mostOverdue of the streams that earlier ones have left untrimmed.
	trimBytes   = 2 << 20
	mostOverdue = 512
	// perPage is about how many sessions, streams or open blocks share a page of the checkpoint.
	perPage = 32
)

// changes is what the next checkpoint must write.
type changes struct {
	sessions []*session
	streams  []*postings
	// values is nil if there are no checkpoints.
	values        map[uint64]storedValue
	removedValues []uint64
	objects       changedObjects
	// postings counts those added, and bytes the wills, filters, topics and objects.
	postings, bytes int
}

func (c *changes) session(sess *session) {
	if !sess.changed {
		sess.changed, c.sessions = true, append(c.sessions, sess)
	}
}

func (c *changes) stream(st *postings) {
	if !st.changed {
		st.changed, c.streams = true, append(c.streams, st)
	}
}

func (c *changes) trim(st *postings) {
	st.mustTrim = true
	c.stream(st)
}

func (c *changes) removeValue(number uint64) {
	if _, fresh := c.values[number]; fresh {
		delete(c.values, number)
	} else if number != 0 && c.values != nil {
		c.removedValues = append(c.removedValues, number)
	}
}

// Unsaved returns about how much memory a checkpoint would take now, and then free. A few changes
// among very many sessions weigh more, since each then rewrites a page of its own.
func (s *State) Unsaved() int64 {
	const posting, other, page = 16, 512, 1024
	c := &s.changes
	pages := min(len(c.sessions), len(s.sessions)/perPage) + 2*min(len(c.streams), s.streamCount/perPage)
	pages += len(c.objects)
	if len(c.removedValues) > 0 {
		values, _, _ := s.values.Totals()
		pages += min(len(c.removedValues), values/perPage)
	}
	return int64(c.bytes + posting*c.postings + max(page*pages, other*(len(c.sessions)+len(c.streams))+other/4*(len(c.values)+len(c.removedValues))))
}

// UnsavedText returns the bytes of the wills, filters and topics that no checkpoint has captured.
func (s *State) UnsavedText() int64 { return int64(s.changes.bytes) }

// Untrimmed reports whether checkpoints have left postings that nobody wants. The next removes some.
func (s *State) Untrimmed() bool { return len(s.untrimmed) > 0 }

// trimLater puts a stream at the end of the line, unless it is in it.
func (s *State) trimLater(st *postings) {
	if !st.untrimmed {
		st.untrimmed, s.untrimmed = true, append(s.untrimmed, st)
	}
}

// Capture is a state's changes up to one moment.
type Capture struct {
	// Released covers the messages that Write has taken out of streams and values.
	Released []stream.Range

	puts          []put
	streams       []capturedStream
	values        map[uint64]storedValue
	removedValues []uint64
	objects       changedObjects
	// wills has those that their sessions keep in memory until the checkpoint has them.
	wills []capturedWill
}

type capturedWill struct {
	of   *session
	will *record.Will
}

// A put with a nil value is a deletion.
type put struct {
	table checkpoint.Table
	key   uint64
	value []byte
}

type capturedStream struct {
	of     *postings
	header streamHeader
	// fresh has postings after those up to stored, among them all that are wanted.
	stored uint64
	fresh  []uint64
	// demand is what is kept if it trims. One that is unused is then deleted. One that is overdue
	// has waited for its turn.
	demand                 demand
	trims, overdue, unused bool
	// Unless before is 0, Write has left the stream no posting up to it.
	before uint64
}

// Capture returns what has changed since the last one, which must have been Written.
func (s *State) Capture() *Capture {
	s.settle()
	c := &Capture{puts: []put{{checkpoint.Meta, MetaKey, s.encodeMeta()}}, values: s.changes.values, removedValues: s.changes.removedValues}
	c.objects, s.savingObjects = s.changes.objects, s.changes.objects
	for _, sess := range s.changes.sessions {
		s.captureSession(c, sess)
	}
	overdue := s.untrimmed[:min(len(s.untrimmed), mostOverdue)]
	for _, st := range overdue {
		st.untrimmed, st.overdue = false, true
		s.changes.trim(st)
	}
	s.untrimmed = s.untrimmed[len(overdue):]
	clear(overdue)
	c.streams = make([]capturedStream, len(s.changes.streams))
	copies := make(map[*lane]stream.Ranges)
	for i, st := range s.changes.streams {
		c.streams[i] = st.capture(copies)
	}
	s.changes = changes{values: make(map[uint64]storedValue)}
	return c
}

func (s *State) captureSession(c *Capture, sess *session) {
	number := sess.header.Number
	s.tidy(sess)
	s.noteWindow(sess)
	for _, in := range sess.intervals {
		if in.stream.stored != 0 && (sess.advanced || sess.intervalsChanged) {
			s.changes.trim(in.stream)
		}
	}
	var value, intervals []byte
	if !sess.isEmpty() {
		value = sess.encode()
	} else if !sess.lost { // or its shard has yet to ask about it, and Unseat forgets it
		s.forget(sess)
	}
	c.puts = append(c.puts, put{checkpoint.Sessions, number, value})
	if sess.intervalsChanged {
		if len(sess.subscriptions)+len(sess.intervals) > 0 {
			intervals = sess.encodeIntervals()
		}
		c.puts = append(c.puts, put{checkpoint.Subscriptions, number, intervals})
	}
	if sess.willChanged {
		c.puts = append(c.puts, put{checkpoint.Wills, number, encodeWill(sess.will)})
		c.wills = append(c.wills, capturedWill{sess, sess.will})
	}
	sess.changed, sess.willChanged, sess.intervalsChanged, sess.advanced = false, false, false, false
}

// isEmpty reports whether a checkpoint has nothing of a session.
func (s *session) isEmpty() bool { return s.hasEnded() && len(s.intervals)+len(s.window) == 0 }

func (s *State) forget(sess *session) {
	delete(s.sessions, sess.header.Number)
	if s.cluster != nil {
		delete(s.cluster.orphans, sess)
	}
}

func (st *postings) capture(copies map[*lane]stream.Ranges) capturedStream {
	c := capturedStream{of: st, stored: st.stored, overdue: st.overdue, unused: len(st.intervals) == 0}
	c.trims = st.mustTrim && st.stored != 0 && !st.untrimmed
	c.header = streamHeader{source: st.source, total: st.total, last: st.last, lastExpiring: st.lastExpiring, mustTrim: st.untrimmed}
	if c.trims || len(st.fresh) > 0 {
		c.demand = st.demand(copies)
		if len(c.demand.gapped) == 0 {
			c.fresh = c.demand.plain.AppendKept(nil, st.fresh)
		} else {
			c.fresh = slices.Clone(st.fresh)
		}
	}
	st.changed, st.mustTrim, st.overdue = false, false, false
	return c
}

// Write puts the changes in a transaction. It can be called again if that fails.
func (c *Capture) Write(w checkpoint.Writer) {
	c.Released = c.Released[:0]
	slices.SortFunc(c.puts, func(a, b put) int { return cmp.Or(cmp.Compare(a.table, b.table), cmp.Compare(a.key, b.key)) })
	for _, p := range c.puts {
		if p.value == nil {
			w.Delete(p.table, checkpoint.Key{Major: p.key})
		} else {
			w.Put(p.table, checkpoint.Key{Major: p.key}, p.value)
		}
	}
	var buffer []byte
	for _, number := range c.removedValues {
		w.Delete(checkpoint.Retained, checkpoint.Key{Major: number})
		c.Released = append(c.Released, stream.Range{After: number - 1, Through: number})
	}
	for _, number := range slices.Sorted(maps.Keys(c.values)) {
		buffer = c.values[number].encode(buffer[:0])
		w.Put(checkpoint.Retained, checkpoint.Key{Major: number}, buffer)
	}
	c.objects.write(w)
	c.writePostings(w)
	for i := range c.streams {
		st := &c.streams[i]
		id, h := st.of.id, &st.header
		if st.unused && !h.mustTrim {
			w.Delete(checkpoint.Streams, checkpoint.Key{Major: id})
		} else {
			buffer = h.encode(buffer[:0])
			w.Put(checkpoint.Streams, checkpoint.Key{Major: id}, buffer)
		}
	}
}

// writePostings trims and appends, and notes the outcome in the streams' headers.
func (c *Capture) writePostings(w checkpoint.Writer) {
	var writer stream.Writer
	var merger stream.Merger
	var additions []stream.Addition
	forChanged, forOverdue := trimBytes, trimBytes
	released := func(r stream.Range) { c.Released = append(c.Released, r) }
	slices.SortFunc(c.streams, func(a, b capturedStream) int { return cmp.Compare(a.of.id, b.of.id) })
	for i := range c.streams {
		st := &c.streams[i]
		h, budget := &st.header, &forChanged
		if st.overdue {
			budget = &forOverdue
		}
		wanted, added := st.wanted(w, &merger)
		h.stored, st.before = st.stored, 0
		if st.trims {
			h.mustTrim = !writer.Trim(w, st.of.id, wanted, budget, released)
			if !h.mustTrim && (len(wanted) == 0 || wanted[0].After >= h.stored) {
				h.stored = 0
			} else if !h.mustTrim {
				st.before = wanted[0].After
			}
		}
		if n := len(added); n > 0 {
			if h.stored == 0 {
				st.before = added[0] - 1
			}
			additions, h.stored = append(additions, stream.Addition{Stream: st.of.id, Numbers: added}), added[n-1]
		}
	}
	writer.Append(w, additions)
	c.Released = stream.Join(c.Released)
}

// Written says that the transaction with a capture has been committed.
func (s *State) Written(c *Capture) {
	s.savingObjects = nil
	for _, saved := range c.wills {
		if saved.of.will == saved.will {
			saved.of.will = nil
		}
	}
	for i := range c.streams {
		st, h := c.streams[i].of, &c.streams[i].header
		n, _ := slices.BinarySearch(st.fresh, h.last+1)
		// The room is kept only by a stream that is in steady use, and no more than it has used.
		if rest := st.fresh[n:]; len(rest) == 0 || cap(st.fresh) > keptFresh {
			st.fresh = append([]uint64(nil), rest...)
		} else {
			st.fresh = st.fresh[:copy(st.fresh, rest)]
		}
		st.stored, st.before = h.stored, max(st.before, c.streams[i].before)
		if h.mustTrim {
			s.trimLater(st)
		} else if c.streams[i].unused {
			s.streamCount--
		}
	}
}

// keptFresh is the most postings that a stream keeps the room for.
const keptFresh = 512
