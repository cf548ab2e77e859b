// A repair writes what a survey has saved as the records of a new store, such that the store works
// out its own streams and sums:
//
//  1. Search the log for bodies that the catalog has lost, or never had (search).
//  2. Write the objects, and define the sessions, with their windows and what they have passed.
//  3. Publish the messages in order, and open and close each interval between the right two. A
//     broadcast is thus one record again, however many sessions wait for it.
//  4. Count the new queues, and tell each how many of its messages it had passed (recount).

package offline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/durable/bodies"
	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/findings"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/engine/internal/durable/stream"
	"github.com/weirmq/weir/wal"
)

const (
	smallestSegment = 64 << 10
	// These are ample for what the log and the checkpoint add to a body, a posting, a recipient and any other record.
	bodyOverhead    = 96
	postingOverhead = 3
	listingOverhead = 8
	recordOverhead  = 256
	// spareBytes covers directories, the guard and partly used blocks.
	spareBytes = 256 << 10
)

// A salvage is a survey, and what a search has added to it.
type salvage struct {
	*survey
	// found has the bodies that the catalog does not lead to, and more all that no queue leads to.
	found map[uint64]bodies.Entry
	more  bodies.Numbers
	// strays are the messages of which there is only a copy, since their records are in a hole.
	strays bodies.Numbers
	// regained counts the missing bodies that were found.
	regained int64
	// last is the highest message number that is known.
	last uint64
	// extra counts the messages that the census has not.
	extra findings.Holdings
}

// hasLostPostings reports whether messages may be queued that no stream tells of.
func (s *survey) hasLostPostings() bool {
	return s.flawed[checkpoint.Postings] || s.flawed[checkpoint.Streams] || s.flawed[checkpoint.Subscriptions] || s.flawed[checkpoint.Sessions]
}

func (s *survey) search() (*salvage, error) {
	v := &salvage{survey: s, found: make(map[uint64]bodies.Entry), last: max(s.LastMessage, s.State.Counters().LastMessage)}
	for number := range s.pinned.All() {
		v.more.Add(number)
	}
	if s.hasLostPostings() || s.flawed[checkpoint.Retained] {
		bodies.EachBlock(s.checkpoint(), 0, func(_ uint64, entries []bodies.Entry) bool {
			for i := range entries {
				v.add(&entries[i])
			}
			return true
		})
	}
	if s.lostBodies == 0 && len(s.Gaps) == 0 && !s.flawed[checkpoint.Catalog] {
		return v, nil
	}
	var gaps []stream.Range
	for _, gap := range s.Gaps {
		gaps = append(gaps, stream.Range{After: max(gap.First, 1) - 1, Through: gap.Last})
	}
	holes, anyMayBeQueued := stream.Join(gaps), s.hasLostPostings() && s.flawed[checkpoint.Catalog]
	var at int64
	err := readOlder(s.log, s.readEnd(), func(item *wal.Replayed) error {
		body, ok := record.DecodeBody(item.Head)
		if !ok {
			r, _ := s.decoder.Decode(item.Head) // the survey has reported what does not decode
			if commit, ok := r.(*record.Commit); ok {
				at = commit.Time
			}
			return nil
		}
		number := body.Number
		if !s.missing.Has(number) && !holes.Has(number) && (!anyMayBeQueued || v.more.Has(number)) {
			return nil
		}
		if _, known := v.found[number]; known || !hasCargo(item) {
			return nil
		}
		e := bodies.Entry{Number: number, Place: item.Place, At: at, Size: uint32(body.Size())}
		v.found[number], v.last = e, max(v.last, number)
		v.add(&e)
		if holes.Has(number) {
			v.strays.Add(number)
		}
		if s.missing.Has(number) {
			v.regained++
		}
		return nil
	}, nil)
	return v, err
}

func hasCargo(item *wal.Replayed) bool {
	_, err := item.Cargo()
	return err == nil
}

func (s *salvage) add(e *bodies.Entry) {
	s.more.Add(e.Number)
	s.extra.Messages, s.extra.Bytes = s.extra.Messages+1, s.extra.Bytes+int64(e.Size)
}

// readEnd returns where the log ends for a start.
func (s *survey) readEnd() wal.Position {
	if s.Torn() {
		return wal.Position{Segment: findings.SegmentOf(s.Tear), Offset: s.Tear.Offset}
	}
	return wal.Position{Segment: stream.Open}
}

// rebuiltSize estimates, on the high side, the room that a repair takes.
func (s *salvage) rebuiltSize() int64 {
	size := min(s.held.Bytes+s.extra.Bytes, s.segments.Size()) + (s.held.Messages+s.extra.Messages)*bodyOverhead
	size += s.postings*postingOverhead + s.listings*listingOverhead
	var buffer []byte
	add := func(r record.Record) {
		buffer = r.Append(buffer[:0])
		size += 3*int64(len(buffer)) + recordOverhead // in the log, and in pages that are half full
	}
	for _, sess := range s.snapshots {
		for _, r := range s.opening(sess, &s.unreadable) {
			add(r)
		}
	}
	for _, c := range s.changes() {
		add(c.record)
	}
	for _, topic := range s.values {
		size += 3 * int64(len(topic))
	}
	for _, o := range s.objects {
		size += 3 * int64(len(o.Name)+len(o.Value)+objectOverhead)
	}
	return size + size/16 + spareBytes
}

// opening returns the records that define a session, and say what it has passed.
func (s *salvage) opening(sess *record.Snapshot, missing *bodies.Numbers) []record.Record {
	header := sess.Header
	header.Will, _ = s.willOf(&header)
	header.KeepsWill = false
	progress := &record.Progress{Session: header.Number, Added: savedWindow(sess.Window, missing), LastID: sess.LastID, Drops: sess.Drops}
	// Numbers that only lost records used will be given out again.
	for _, r := range s.State.Gone(header.Number, "") {
		if r.After < s.last {
			progress.Removed = append(progress.Removed, record.Removal{After: r.After, Through: min(r.Through, s.last)})
		}
	}
	for _, r := range sess.Replays {
		r.Through = min(r.Through, s.last)
		progress.Replays = append(progress.Replays, r)
	}
	records := []record.Record{&header, progress}
	for _, id := range sess.Received {
		if received := (record.Release{Session: header.Number, ID: id}); !s.MayBeReleased(received) {
			records = append(records, &record.Publish{Received: received})
		}
	}
	return records
}

// A change opens or closes an interval, behind a message.
type change struct {
	after  uint64
	record record.Record
}

// changes returns those of all sessions, in order.
func (s *salvage) changes() (all []change) {
	for _, sess := range s.snapshots {
		number := sess.Header.Number
		var floor uint64
		if gone := s.State.Gone(number, ""); len(gone) > 0 && gone[0].After == 0 {
			floor = gone[0].Through
		}
		opened := make(map[string]uint64)
		for i, in := range s.State.Intervals(number) {
			st := s.queues.byID[in.Stream]
			switch after := max(in.After, floor); {
			case in.Subscription != "":
				opened[in.Subscription] = in.After
			case in.Queues && after < in.Through && !st.isListed():
				// The filter of a subscription only names it, and none of a client's is like this.
				sub := record.Subscription{Filter: fmt.Sprintf("#%d", i), Grant: in.Grant, NoLocal: in.NoLocal}
				all = append(all, change{after, &record.Subscribe{Session: number, Subscription: sub, Sources: []acl.Source{st.Topics}}},
					change{in.Through, &record.Unsubscribe{Session: number, Filter: sub.Filter}})
			}
		}
		for i := range sess.Subscriptions {
			sub := &sess.Subscriptions[i]
			after, mended := s.since[subscriptionKey{number, sub.Filter}]
			if !mended {
				after = opened[sub.Filter]
			}
			all = append(all, change{max(after, floor), sub})
		}
	}
	slices.SortStableFunc(all, func(a, b change) int { return cmp.Compare(a.after, b.after) })
	return all
}

// rebuild writes what was saved as a new store in target.
func (s *salvage) rebuild(target string) error {
	// Under a small store.max_bytes the broker needs segments as small as its own.
	segmentSize := max(smallestSegment, s.segments.Largest())
	return store.Build(context.Background(), target, store.Space{MaxBytes: 32 * segmentSize}, func(b *store.Builder) error {
		if err := s.write(b); err != nil {
			return err
		}
		return recount(b)
	})
}

func (s *salvage) write(b *store.Builder) error {
	for objects := range slices.Chunk(s.objects, objectsPerRecord) {
		if err := b.Add(record.Objects(objects)); err != nil {
			return err
		}
	}
	var missing bodies.Numbers
	for number := range s.unreadable.All() {
		if _, ok := s.found[number]; !ok {
			missing.Add(number)
		}
	}
	for _, sess := range s.snapshots {
		for _, r := range s.opening(sess, &missing) {
			if err := b.Add(r); err != nil {
				return err
			}
		}
	}
	changes := s.changes()
	reach := func(number uint64) (err error) {
		for ; err == nil && len(changes) > 0 && changes[0].after <= number; changes = changes[1:] {
			err = b.Add(changes[0].record)
		}
		return err
	}
	shared := s.sharedFlights()
	err := s.readAll(&s.more, s.found, true, func(m *stored) error {
		if !m.readable {
			return nil
		}
		if err := reach(m.Number - 1); err != nil {
			return err
		}
		body, _ := record.DecodeBody(m.item.Head)
		p := s.effects(m, &body, shared)
		if !p.Streamed && !p.Retains && len(p.List) == 0 && !s.pinned.Has(m.Number) {
			return nil
		}
		saved := body.Message(m.item.Cargo)
		saved.Expires, saved.At = body.Expires, uint32(m.At/1000)
		return b.Publish(saved, p)
	})
	if err == nil {
		err = b.Add(&record.Mark{Format: record.Format, LastSession: max(s.LastSession, s.State.Counters().LastSession), LastMessage: s.last})
	}
	if err != nil {
		return err
	}
	return reach(stream.Open)
}

// sharedFlights returns the messages that are in a window for a shared group.
func (s *salvage) sharedFlights() *bodies.Numbers {
	shared := new(bodies.Numbers)
	for run := range s.State.Flights() {
		if run.Via.Group() != "" {
			shared.AddRun(run.First, run.Count)
		}
	}
	return shared
}

// effects returns where a message belongs.
func (s *salvage) effects(m *stored, body *record.Body, sharedFlights *bodies.Numbers) record.Publish {
	p := record.Publish{Body: record.Body{Publisher: body.Publisher}}
	_, p.Retains = s.values[m.Number]
	stray := s.strays.Has(m.Number)
	unsure := stray || s.hasLostPostings()
	var listed map[laneKey]bool
	if unsure {
		listed = make(map[laneKey]bool)
	}
	forGroup := sharedFlights.Has(m.Number)
	for _, st := range m.in {
		p.Streamed = p.Streamed || !st.isListed()
		for i := 0; st.isListed() && i < len(st.shares); i++ {
			if part := &st.shares[i]; part.wanted.Has(m.Number) {
				p.List = record.AppendRecipient(p.List, record.Recipient{Session: part.lane.session, Grant: part.Grant, Via: part.Via})
				forGroup = forGroup || part.lane.group != ""
				if unsure {
					listed[part.lane.laneKey] = true
				}
			}
		}
	}
	valueUnsure := stray || s.flawed[checkpoint.Retained] && (len(s.lostValues) == 0 || s.lostValues[m.Number])
	if !unsure && !valueUnsure {
		return p
	}
	// The message's own record says more than a copy, of which it is guessed that it went where its topic leads.
	r, _ := s.decoder.Decode(m.item.Head)
	original, ok := r.(*record.Publish)
	if !ok {
		original = &record.Publish{Streamed: body.QoS > 0 && !forGroup, Retains: body.Retain && !forGroup}
	}
	if topic := string(body.Topic); valueUnsure && original.Retains && max(s.Values.Number(topic), s.Retained[topic].Number) < m.Number {
		p.Retains = true
	}
	if unsure {
		p.Streamed = p.Streamed || original.Streamed
		for to := range s.decoder.All(original.List) {
			if key := (laneKey{to.Session, to.Via.Group()}); !listed[key] && s.mayWait(key, m.Number) {
				p.List = record.AppendRecipient(p.List, to)
			}
		}
	}
	return p
}

// mayWait reports whether a message that a record has listed for a lane may still be there. The lane
// of a group goes when it is empty, with all that it knew.
func (s *salvage) mayWait(key laneKey, number uint64) bool {
	if h := s.Sessions[key.session]; key.group == "" && (h == nil || h.Ended || !h.Defined) {
		return false
	}
	if l := s.queues.lanes[key]; key.group != "" && (l == nil || number <= l.after) {
		return false
	}
	return !s.State.Gone(key.session, key.group).Has(number)
}

// recount makes each depth that of its queue. So far, none has counted anything as having left.
func recount(b *store.Builder) error {
	built, err := b.Contents()
	if err != nil {
		return err
	}
	q := newQueues(built.State)
	err = built.Checkpoint.View(func(r checkpoint.Reader) error {
		var finder bodies.Finder
		finder.Use(r, built.Recent)
		q.each(r, new(bodies.Numbers), func(number uint64, in []*queueStream) bool {
			if e := finder.Find(number); e != nil {
				q.count(e, in, true)
			}
			return true
		})
		return nil
	})
	q.settle()
	for _, number := range built.State.Sessions() {
		sess := built.State.Session(number)
		if sess == nil || err != nil {
			continue
		}
		if passed := sess.Waiting.Minus(sess.Shared).Minus(q.depthOf(number, "").Tally); passed.Messages != 0 {
			err = b.Add(&record.Progress{Session: number, Removed: []record.Removal{{Tally: passed}}, LastID: sess.LastID})
		}
	}
	return err
}

// check makes sure that a rebuilt store is sound and holds what was saved, and returns what that is.
func (s *salvage) check(dir string) (findings.Holdings, error) {
	rebuilt, err := takeSurvey(dir)
	if err != nil {
		return findings.Holdings{}, err
	}
	defer rebuilt.close()
	got, want := rebuilt.held, s.held
	same := got.Sessions == want.Sessions && got.Subscriptions == want.Subscriptions && got.Wills == want.Wills && got.Objects == want.Objects &&
		got.Retained >= want.Retained && got.InFlight >= want.InFlight
	if s.extra.Messages == 0 {
		same = same && got.Queued == want.Queued
	}
	if rebuilt.damaged() || rebuilt.Torn() || !same {
		return got, errors.New("the new store does not read back as it was written")
	}
	return got, nil
}
