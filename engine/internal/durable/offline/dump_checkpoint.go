package offline

import (
	"cmp"
	"maps"
	"slices"

	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/bodies"
	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/dumpline"
	"github.com/weirmq/weir/engine/internal/durable/findings"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/state"
	"github.com/weirmq/weir/engine/internal/durable/state/saved"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/engine/internal/durable/stream"
	"github.com/weirmq/weir/wal"
)

// runsPerLine is how many runs of postings a line has at most.
const runsPerLine = 256

// row prints a line about the checkpoint.
func (p *printer) row(table checkpoint.Table, key uint64, kind string, fields func()) {
	p.Print(func() {
		p.Word("table", table.String())
		p.Number("key", key)
		p.Word("kind", kind)
		fields()
	})
}

// checkpoint prints one, and returns where the tail begins.
func (p *printer) checkpoint(src *source) (wal.Position, error) {
	recovery, unusable, err := src.load()
	if err != nil {
		return wal.Position{}, err
	}
	for _, flaw := range src.flaws {
		p.row(checkpoint.Meta, 0, "damage", func() { p.Text("cause", flaw) })
	}
	for _, value := range unusable {
		p.row(value.Table, value.Key, "damage", func() { p.Text("cause", value.Cause.Error()) })
	}
	p.Damaged = len(src.flaws)+len(unusable) > 0
	if src.file == nil {
		return wal.Position{}, p.Failure
	}
	c, from := recovery.Contents(), recovery.From.Position
	p.row(checkpoint.Meta, state.MetaKey, "checkpoint", func() {
		counters := c.State.Counters()
		p.Number("last_session", counters.LastSession)
		p.Number("last_message", counters.LastMessage)
		p.Number("last_commit", counters.LastBatch)
		p.Number("tail_segment", from.Segment)
		p.Number("tail_offset", uint64(from.Offset))
	})
	err = c.Checkpoint.View(func(r checkpoint.Reader) error {
		for _, number := range slices.Sorted(slices.Values(c.State.Sessions())) {
			if sess := c.State.Session(number); sess != nil {
				p.row(checkpoint.Sessions, number, "snapshot", func() { p.snapshot(r, c.State, sess) })
			}
		}
		for _, st := range c.State.Streams() {
			p.stream(r, &st)
		}
		p.values(r)
		p.catalog(r)
		p.objectTable(r)
		return p.Failure
	})
	p.uses(src, recovery)
	return from, cmp.Or(err, p.Failure)
}

func (p *printer) span(r stream.Range) {
	p.Optional("after", r.After)
	if r.Through != stream.Open {
		p.Number("through", r.Through)
	}
}

func (p *printer) snapshot(r checkpoint.Reader, s *state.State, sess *record.Snapshot) {
	header, number := sess.Header, sess.Header.Number
	if header.KeepsWill {
		header.Will, header.KeepsWill = saved.ReadWill(r, number), false
	}
	p.Session(&header)
	dumpline.Objects(&p.Line, "subscriptions", sess.Subscriptions, p.subscription)
	dumpline.Integers(&p.Line, "received_ids", sess.Received)
	lane := func(share string, depth message.Tally) {
		p.Text("share", share)
		p.tally(depth)
		dumpline.Objects(&p.Line, "gone", s.Gone(number, share), p.span)
	}
	p.Object("queue", func() { lane("", sess.Waiting.Minus(sess.Shared)) })
	groups := s.Groups(number)
	dumpline.Objects(&p.Line, "groups", slices.Sorted(maps.Keys(groups)), func(share string) { lane(share, groups[share]) })
	dumpline.Objects(&p.Line, "intervals", s.Intervals(number), func(in state.Interval) {
		p.Number("stream", in.Stream)
		p.span(in.Range)
		p.Delivery(in.Grant, in.Via)
		p.Flag("no_local", in.NoLocal)
	})
	p.Sending("window", sess.Window, sess.LastID, sess.Replays)
	dumpline.Objects(&p.Line, "drops", sess.Drops, p.drops)
}

func (p *printer) stream(r checkpoint.Reader, st *state.Stream) {
	p.row(checkpoint.Streams, st.Stream, "stream", func() {
		p.Flag("private", st.Topics.Filter == "")
		p.source(st.Topics)
		p.tally(st.Total)
	})
	var runs []findings.Numbers
	flush := func() {
		if len(runs) > 0 {
			p.row(checkpoint.Postings, st.Stream, "postings", func() { p.runs("messages", runs) })
		}
		runs = runs[:0]
	}
	new(stream.Merger).Merge(r, []stream.Source{st.Source}, func(number uint64, _ int) bool {
		if len(runs) == runsPerLine {
			flush()
		}
		runs = findings.AppendNumber(runs, number)
		return p.Failure == nil
	})
	flush()
}

func (p *printer) runs(name string, runs []findings.Numbers) {
	dumpline.Objects(&p.Line, name, runs, func(run findings.Numbers) {
		p.Number("first", run.First)
		p.Number("count", run.Last-run.First+1)
	})
}

func (p *printer) values(r checkpoint.Reader) {
	r.Scan(checkpoint.Retained, checkpoint.Key{}, func(key checkpoint.Key, value []byte, _ bool) bool {
		if topic, summary, ok := saved.DecodeValue(key.Major, value); ok {
			p.row(checkpoint.Retained, key.Major, "retain", func() {
				p.Number("message", key.Major)
				p.Text("topic", topic)
				p.Optional("expires", uint64(summary.Expires))
				p.Origin(summary.Origin)
			})
		}
		return p.Failure == nil
	})
}

// catalog prints a line for each block, without the places within the segments.
func (p *printer) catalog(r checkpoint.Reader) {
	bodies.EachBlock(r, 0, func(last uint64, entries []bodies.Entry) bool {
		var all, damaged, expired []findings.Numbers
		var segments []uint64
		var size uint64
		for i := range entries {
			e := &entries[i]
			all, size = findings.AppendNumber(all, e.Number), size+uint64(e.Size)
			switch {
			case e.Damaged:
				damaged, p.Damaged = findings.AppendNumber(damaged, e.Number), true
			case !e.HasBody():
				expired = findings.AppendNumber(expired, e.Number)
			case !slices.Contains(segments, e.Place.Segment):
				segments = append(segments, e.Place.Segment)
			}
		}
		p.row(checkpoint.Catalog, last, "catalog", func() {
			p.runs("messages", all)
			p.Number("bytes", size)
			dumpline.Integers(&p.Line, "segments", segments)
			p.runs("expired", expired)
			p.runs("damaged", damaged)
		})
		return p.Failure == nil
	})
}

func (p *printer) uses(src *source, recovery *store.Recovery) {
	for _, use := range sortedUses(recovery.Catalog()) {
		p.row(checkpoint.Segments, use.Segment, "use", func() {
			p.Number("live_bytes", uint64(use.Live))
			p.Number("extent", uint64(use.Extent))
		})
	}
	for _, damage := range src.checkSegments(recovery.Catalog()) {
		p.PrintDamage(&damage)
	}
}
