package state

// A stream keeps the postings that some interval has yet to pass. Those are nearly always a few ranges.
// But a queue from whose middle messages go, as under keep_latest, has a gap for each that stays, and its
// session may have a stream for each too. Ranges for all of those would cost the product of the two. So
// such a queue's gaps are copied once, and a stream with fewer postings than that looks each of them up.

import (
	"math"
	"slices"

	"github.com/weirmq/weir/engine/internal/durable/stream"
)

// fewGaps is the most that an interval may have for them to be written out as ranges.
const fewGaps = 8

// demand looks no further than an interval that wants every posting. copies has the gone ranges that
// have been copied so far. If it is nil none are, and the result is good until the state changes.
func (st *postings) demand(copies map[*lane]stream.Ranges) (d stream.Demand) {
	floor := uint64(stream.Open) // of those that want all from some number on, which is most
	before, start := st.before, int(st.slowest)
	if st.stored == 0 && len(st.fresh) > 0 {
		before = st.fresh[0] - 1
	}
	for i := 0; i < len(st.intervals) && floor > before; i++ {
		in := st.intervals[(start+i)%len(st.intervals)]
		if !in.queues() {
			continue
		}
		l, rest := in.lane(), in.Range
		gone := l.gone.Ranges()
		if len(gone) > fewGaps && len(gone.Touching(rest)) > fewGaps {
			if copies != nil {
				if copies[l] == nil {
					copies[l] = slices.Clone(gone)
				}
				gone = copies[l]
			}
			gone = gone.Touching(rest)
			rest.After = min(gone[len(gone)-1].Through, rest.Through)
			d.Gapped = append(d.Gapped, stream.Gapped{Range: stream.Range{After: in.After, Through: rest.After}, Gone: gone})
		}
		d.Plain = gone.AppendOutside(d.Plain, rest, math.MaxInt)
		if n := len(d.Plain) - 1; n >= 0 && d.Plain[n].Through == stream.Open {
			if d.Plain[n].After < floor {
				floor, st.slowest = d.Plain[n].After, in.inStream
			}
			d.Plain = d.Plain[:n]
		}
	}
	if floor <= before {
		d.Gapped = nil
	}
	d.Plain = stream.Join(append(d.Plain, stream.Range{After: floor, Through: stream.Open}))
	return d
}
