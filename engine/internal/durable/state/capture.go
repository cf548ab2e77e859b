package state

// A checkpoint writes only what has changed, and commits must go on while it does. So it has
// three steps, of which only the first and the last need the state:
//
//  1. Capture encodes the changed sessions and copies the postings that somebody still wants.
//  2. Write, in package saved, puts those in a transaction, and trims the streams whose readers have moved on.
//  3. Written lets go of the postings that are now on the disk.

import (
	"slices"

	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/state/saved"
	"github.com/weirmq/weir/engine/internal/durable/stream"
)

const (
	// mostOverdue is how many of the streams that earlier checkpoints have left untrimmed one takes up.
	mostOverdue = 512
	// perPage is about how many sessions, streams or open blocks share a page of the checkpoint.
	perPage = 32
)

// changes is what the next checkpoint must write.
type changes struct {
	sessions []*session
	streams  []*postings
	// values is nil if there are no checkpoints.
	values        map[uint64]saved.Value
	removedValues []uint64
	objects       saved.Objects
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
	saved.Changes

	// streams has those of Changes, by their Place.
	streams []*postings
	// wills has those that their sessions keep in memory until the checkpoint has them.
	wills []capturedWill
}

type capturedWill struct {
	of   *session
	will *record.Will
}

// Capture returns what has changed since the last one, which must have been Written.
func (s *State) Capture() *Capture {
	s.settle()
	c := new(Capture)
	c.Puts = []saved.Put{{Table: checkpoint.Meta, Key: MetaKey, Value: s.encodeMeta()}}
	c.Values, c.RemovedValues = s.changes.values, s.changes.removedValues
	c.Objects, s.savingObjects = s.changes.objects, s.changes.objects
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
	c.streams, c.Streams = s.changes.streams, make([]saved.Stream, len(s.changes.streams))
	copies := make(map[*lane]stream.Ranges)
	for i, st := range s.changes.streams {
		c.Streams[i] = st.capture(i, copies)
	}
	s.changes = changes{values: make(map[uint64]saved.Value)}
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
	c.Puts = append(c.Puts, saved.Put{Table: checkpoint.Sessions, Key: number, Value: value})
	if sess.intervalsChanged {
		if len(sess.subscriptions)+len(sess.intervals) > 0 {
			intervals = sess.encodeIntervals()
		}
		c.Puts = append(c.Puts, saved.Put{Table: checkpoint.Subscriptions, Key: number, Value: intervals})
	}
	if sess.willChanged {
		c.Puts = append(c.Puts, saved.Put{Table: checkpoint.Wills, Key: number, Value: saved.EncodeWill(sess.will)})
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

func (st *postings) capture(place int, copies map[*lane]stream.Ranges) saved.Stream {
	c := saved.Stream{ID: st.id, Place: place, Stored: st.stored, Overdue: st.overdue, Unused: len(st.intervals) == 0}
	c.Trims = st.mustTrim && st.stored != 0 && !st.untrimmed
	c.Header = saved.StreamHeader{Source: st.source, Total: st.total, Last: st.last, LastExpiring: st.lastExpiring, MustTrim: st.untrimmed}
	if c.Trims || len(st.fresh) > 0 {
		c.Demand = st.demand(copies)
		if len(c.Demand.Gapped) == 0 {
			c.Fresh = c.Demand.Plain.AppendKept(nil, st.fresh)
		} else {
			c.Fresh = slices.Clone(st.fresh)
		}
	}
	st.changed, st.mustTrim, st.overdue = false, false, false
	return c
}

// Written says that the transaction with a capture has been committed.
func (s *State) Written(c *Capture) {
	s.savingObjects = nil
	for _, captured := range c.wills {
		if captured.of.will == captured.will {
			captured.of.will = nil
		}
	}
	for i := range c.Streams {
		st, h := c.streams[c.Streams[i].Place], &c.Streams[i].Header
		n, _ := slices.BinarySearch(st.fresh, h.Last+1)
		// The room is kept only by a stream that is in steady use, and no more than it has used.
		if rest := st.fresh[n:]; len(rest) == 0 || cap(st.fresh) > keptFresh {
			st.fresh = append([]uint64(nil), rest...)
		} else {
			st.fresh = st.fresh[:copy(st.fresh, rest)]
		}
		st.stored, st.before = h.Stored, max(st.before, c.Streams[i].Before)
		if h.MustTrim {
			s.trimLater(st)
		} else if c.Streams[i].Unused {
			s.streamCount--
		}
	}
}

// keptFresh is the most postings that a stream keeps the room for.
const keptFresh = 512
