// Package saved puts a state's changes in a checkpoint, and reads back what needs no state. It works on copies
// and never sees a State, so it runs without that one's lock while commits go on.
// docs/contributing/storage-format.md gives the bytes.
package saved

import (
	"cmp"
	"maps"
	"slices"

	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/stream"
)

// trimBytes bounds the pages that one checkpoint changes to trim the streams that have changed,
// and again those for the streams that earlier ones have left untrimmed.
const trimBytes = 2 << 20

// Changes is what one checkpoint writes.
type Changes struct {
	// Released covers the messages that Write has taken out of streams and values.
	Released []stream.Range

	Puts []Put
	// Streams is put in the order of their ids by Write.
	Streams []Stream
	// Values has the new retained values, and RemovedValues those that have gone, by their messages' numbers.
	Values        map[uint64]Value
	RemovedValues []uint64
	Objects       Objects
}

// A Put with a nil Value is a deletion.
type Put struct {
	Table checkpoint.Table
	Key   uint64
	Value []byte
}

// Stream is the change to one stream.
type Stream struct {
	ID uint64
	// Place is for the caller to find its own stream by.
	Place  int
	Header StreamHeader
	// Fresh has postings after those up to Stored, among them all that are wanted.
	Stored uint64
	Fresh  []uint64
	// Demand is what is kept if it Trims. One that is Unused is then deleted. One that is Overdue
	// has waited for its turn.
	Demand                 stream.Demand
	Trims, Overdue, Unused bool
	// Unless Before is 0, Write has left the stream no posting up to it.
	Before uint64
}

// Write puts the changes in a transaction. It can be called again if that fails.
func (c *Changes) Write(w checkpoint.Writer) {
	c.Released = c.Released[:0]
	slices.SortFunc(c.Puts, func(a, b Put) int { return cmp.Or(cmp.Compare(a.Table, b.Table), cmp.Compare(a.Key, b.Key)) })
	for _, p := range c.Puts {
		if p.Value == nil {
			w.Delete(p.Table, checkpoint.Key{Major: p.Key})
		} else {
			w.Put(p.Table, checkpoint.Key{Major: p.Key}, p.Value)
		}
	}
	var buffer []byte
	for _, number := range c.RemovedValues {
		w.Delete(checkpoint.Retained, checkpoint.Key{Major: number})
		c.Released = append(c.Released, stream.Range{After: number - 1, Through: number})
	}
	for _, number := range slices.Sorted(maps.Keys(c.Values)) {
		buffer = c.Values[number].encode(buffer[:0])
		w.Put(checkpoint.Retained, checkpoint.Key{Major: number}, buffer)
	}
	c.Objects.write(w)
	c.writePostings(w)
	for i := range c.Streams {
		st := &c.Streams[i]
		id, h := st.ID, &st.Header
		if st.Unused && !h.MustTrim {
			w.Delete(checkpoint.Streams, checkpoint.Key{Major: id})
		} else {
			buffer = h.encode(buffer[:0])
			w.Put(checkpoint.Streams, checkpoint.Key{Major: id}, buffer)
		}
	}
}

// writePostings trims and appends, and notes the outcome in the streams' headers.
func (c *Changes) writePostings(w checkpoint.Writer) {
	var writer stream.Writer
	var merger stream.Merger
	var additions []stream.Addition
	forChanged, forOverdue := trimBytes, trimBytes
	released := func(r stream.Range) { c.Released = append(c.Released, r) }
	slices.SortFunc(c.Streams, func(a, b Stream) int { return cmp.Compare(a.ID, b.ID) })
	for i := range c.Streams {
		st := &c.Streams[i]
		h, budget := &st.Header, &forChanged
		if st.Overdue {
			budget = &forOverdue
		}
		wanted, added := st.wanted(w, &merger)
		h.Stored, st.Before = st.Stored, 0
		if st.Trims {
			h.MustTrim = !writer.Trim(w, st.ID, wanted, budget, released)
			if !h.MustTrim && (len(wanted) == 0 || wanted[0].After >= h.Stored) {
				h.Stored = 0
			} else if !h.MustTrim {
				st.Before = wanted[0].After
			}
		}
		if n := len(added); n > 0 {
			if h.Stored == 0 {
				st.Before = added[0] - 1
			}
			additions, h.Stored = append(additions, stream.Addition{Stream: st.ID, Numbers: added}), added[n-1]
		}
	}
	writer.Append(w, additions)
	c.Released = stream.Join(c.Released)
}

// wanted returns what the stream is to keep, and the fresh postings among that.
func (st *Stream) wanted(r checkpoint.Reader, merger *stream.Merger) (wanted stream.Ranges, added []uint64) {
	d := st.Demand
	if len(d.Gapped) == 0 {
		return d.Plain, st.Fresh
	}
	gaps := 0
	for _, g := range d.Gapped {
		gaps += len(g.Gone)
	}
	all := stream.Source{Stream: st.ID, Wanted: stream.Ranges{{Through: stream.Open}}, Fresh: st.Fresh}
	if st.Trims {
		all.Stored = st.Stored
	}
	var numbers []uint64
	few := true
	merger.Merge(r, []stream.Source{all}, func(number uint64, _ int) bool {
		numbers, few = append(numbers, number), len(numbers) < gaps/len(d.Gapped)
		return few
	})
	if few && !merger.Damaged {
		wanted = d.RangesFor(numbers)
	} else {
		wanted = d.Ranges()
	}
	return wanted, wanted.AppendKept(nil, st.Fresh)
}
