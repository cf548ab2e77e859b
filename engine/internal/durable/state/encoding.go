package state

// The values of a checkpoint. docs/contributing/storage-format.md gives their bytes.

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/field"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/state/saved"
	"github.com/weirmq/weir/engine/internal/durable/stream"
)

// MetaKey is that of the counters, in the table checkpoint.Meta.
const MetaKey = 1

func (s *State) encodeMeta() (b []byte) {
	c := &s.counters
	for _, n := range []uint64{record.Format, c.LastSession, c.LastMessage, c.LastSet, c.LastBatch, s.lastStream, uint64(s.now)} {
		b = field.AppendNumber(b, n)
	}
	if s.cluster == nil {
		return b
	}
	b = append(field.AppendText(b, (&record.Commit{Entry: s.cluster.entry}).Append(nil)), field.BitIf(s.cluster.founded, 1))
	for _, run := range s.cluster.runs {
		b = field.AppendText(field.AppendNumber(field.AppendNumber(field.AppendNumber(b, run.Number), run.Node), run.sequence), run.Name)
		b = field.AppendNumber(b, run.lockAskedAt)
	}
	return b
}

func (s *State) decodeMeta(in *record.Decoder) error {
	if format := in.Number(); format > record.Format {
		return fmt.Errorf("checkpoint format %d: %w", format, record.ErrNewerFormat)
	}
	c := &s.counters
	c.LastSession, c.LastMessage, c.LastSet, c.LastBatch, s.lastStream, s.now = in.Number(), in.Number(), in.Number(), in.Number(), in.Number(), in.Int64()
	if len(in.Rest) == 0 {
		return nil
	}
	decoded, _ := s.decoder.Decode(in.Bytes())
	last, ok := decoded.(*record.Commit)
	if !ok {
		return saved.ErrMalformed
	}
	s.cluster = &cluster{entry: last.Entry, founded: in.ByteUpTo(1) != 0}
	for len(in.Rest) > 0 {
		s.cluster.runs = append(s.cluster.runs, Run{in.Number(), in.Number(), in.Number(), in.Text(), in.Number()})
	}
	s.cluster.noteProposer()
	return nil
}

func decodeStream(id uint64, in *record.Decoder) *postings {
	h := saved.DecodeStreamHeader(in)
	return &postings{id: id, source: h.Source, total: h.Total, last: h.Last, lastExpiring: h.LastExpiring, stored: h.Stored, mustTrim: h.MustTrim}
}

func (l *lane) encode(b []byte) []byte {
	gone := l.gone.Ranges()
	b = field.AppendNumber(record.AppendTally(record.AppendTally(b, l.listed), l.left), len(gone))
	var previous uint64
	for _, r := range gone {
		b, previous = field.AppendNumber(field.AppendNumber(b, r.After-previous), r.Through-r.After), r.Through
	}
	return b
}

func decodeLane(in *record.Decoder) lane {
	l := lane{listed: in.Tally(), left: in.Tally()}
	var r stream.Range
	for n := in.Count(); n > 0 && !in.Failed; n-- {
		r.After = r.Through + in.Number()
		r.Through = r.After + in.Number()
		l.gone.Add(r)
	}
	return l
}

// encode gives the session as a Session record, a Progress record from nothing, and then the rest.
func (s *session) encode() []byte {
	var scratch [256]byte
	header := s.header
	header.KeepsWill = s.hasWill
	b := field.AppendText(make([]byte, 0, 128), header.Append(scratch[:0]))
	b = field.AppendText(b, (&record.Progress{Added: s.window, LastID: s.lastID, Replays: s.sortedReplays(), Drops: s.drops}).Append(scratch[:0]))
	b = field.AppendNumber(s.ordinary.encode(record.AppendTally(b, s.streamed)), len(s.shared))
	for _, share := range sortedKeys(s.shared) {
		b = s.shared[share].encode(field.AppendText(b, share))
	}
	for _, id := range sortedKeys(s.received) {
		b = field.AppendNumber(b, id)
	}
	if s.tenure != nil {
		b = s.tenure.encode(append(b, 0)) // which is no packet id
	}
	return b
}

func (t *tenure) encode(b []byte) []byte {
	b = field.AppendNumber(field.AppendNumber(field.AppendNumber(b, t.owner), t.epoch), t.load)
	for _, share := range sortedKeys(t.members) {
		m := t.members[share]
		b = field.AppendNumber(field.AppendNumber(field.AppendText(b, share), m.turn), len(m.sources))
		for _, source := range m.sources {
			b = field.AppendTexts(field.AppendText(b, source.Filter), source.Denied)
		}
	}
	return b
}

func (s *session) decodeTenure(in *record.Decoder) {
	s.tenure = &tenure{owner: in.Number(), epoch: in.Number(), load: in.Int64(), flying: -1}
	for len(in.Rest) > 0 {
		m := s.member(in.Text())
		m.turn = in.Number()
		for n := in.Count(); n > 0 && !in.Failed; n-- {
			m.sources = append(m.sources, acl.Source{Filter: in.Text(), Denied: in.Texts()})
		}
	}
}

func sortedKeys[K cmp.Ordered, V *lane | *member | struct{}](m map[K]V) []K {
	if len(m) == 0 { // as nearly always, and then with no allocation
		return nil
	}
	return slices.Sorted(maps.Keys(m))
}

func (s *State) decodeSession(number uint64, in *record.Decoder) error {
	first, _ := s.decoder.Decode(in.Bytes())
	header, isHeader := first.(*record.Session)
	second, _ := s.decoder.Decode(in.Bytes())
	progress, isProgress := second.(*record.Progress)
	if !isHeader || !isProgress || header.Number != number {
		return saved.ErrMalformed
	}
	sess := s.session(number)
	sess.hasWill, header.KeepsWill = header.KeepsWill, false
	sess.header, sess.streamed, sess.ordinary = *header, in.Tally(), decodeLane(in)
	sess.progress(progress)
	for n := in.Count(); n > 0 && !in.Failed; n-- {
		if sess.shared == nil {
			sess.shared = make(map[string]*lane)
		}
		share := in.Text()
		sess.shared[share] = new(decodeLane(in))
	}
	for len(in.Rest) > 0 {
		if id := in.Uint16(); id != 0 {
			sess.receive(id)
		} else {
			sess.decodeTenure(in)
		}
	}
	return nil
}

func (in *interval) encode(b []byte) []byte {
	b = field.AppendNumber(field.AppendNumber(field.AppendNumber(b, in.stream.id), in.After), in.Through+1) // 0 if it is open
	return append(record.AppendDelivery(record.AppendTally(b, in.start), in.grant, in.via), field.BitIf(in.noLocal, 1))
}

// encodeIntervals gives the subscriptions, each with its open intervals, and then the other intervals.
func (s *session) encodeIntervals() []byte {
	b := field.AppendNumber(nil, len(s.subscriptions))
	for _, sub := range s.subscriptions {
		b = append(field.AppendNumber(field.AppendText(b, sub.Filter), sub.Grant), field.BitIf(sub.NoLocal, 1))
		b = field.AppendNumber(b, len(sub.intervals))
		for _, in := range sub.intervals {
			b = in.encode(b)
		}
	}
	for _, in := range s.intervals {
		if !in.isOpen() || in.isPrivate() {
			b = in.encode(b)
		}
	}
	return b
}

func (s *State) decodeIntervals(sess *session, streams map[uint64]*postings, in *record.Decoder) error {
	var failure error
	next := func(filter string) *interval {
		id := in.Number()
		found := &interval{session: sess, stream: streams[id], Range: stream.Range{After: in.Number(), Through: in.Number() - 1}, start: in.Tally()}
		found.grant, found.via = in.Delivery()
		found.noLocal = in.ByteUpTo(1) != 0
		if found.stream == nil {
			failure = fmt.Errorf("it needs stream %d, which is missing", id)
			found.stream = s.standIn(id, filter, found.isOpen())
			streams[id] = found.stream
		}
		if filter != "" && found.stream.source.Filter == UnknownFilter {
			found.stream.source.Filter = filter
		}
		switch {
		case found.isPrivate():
			s.attachPrivate(found)
		default:
			s.attach(found)
			if found.isOpen() && found.stream.open == 1 {
				s.index(found.stream)
			}
		}
		return found
	}
	for n := in.Count(); n > 0 && !in.Failed; n-- {
		sub := &subscription{place: len(sess.subscriptions)}
		sub.Filter, sub.Grant, sub.NoLocal = in.Text(), message.Options(in.Uint32()), in.ByteUpTo(1) != 0
		for n := in.Count(); n > 0 && !in.Failed; n-- {
			found := next(sub.Filter)
			sub.intervals = append(sub.intervals, found)
			if found.stream.source.Filter == sub.Filter {
				sub.Filter = found.stream.source.Filter // one copy for all its subscribers
			}
		}
		s.subscriptions[subscriptionKey{sess.header.Number, sub.Filter}], sess.subscriptions = sub, append(sess.subscriptions, sub)
	}
	for len(in.Rest) > 0 {
		next("")
	}
	return failure
}
