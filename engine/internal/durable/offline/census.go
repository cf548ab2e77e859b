package offline

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sort"

	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/bodies"
	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/findings"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/wal"
)

// mostSharing is the longest list of recipients that many messages of one batch can share.
const mostSharing = 10_000

// census is what a survey finds by going through the messages. Beside the sessions and the retained
// values, it keeps a bit for each message that is lost.
type census struct {
	queues *queues
	// snapshots has the sessions, by number.
	snapshots []*record.Snapshot
	values    map[uint64]string
	// pinned has the messages of the windows and the values.
	pinned bodies.Numbers
	held   findings.Holdings
	// postings counts those that are wanted, and listings those for which a repair may have to write
	// a recipient. lastIn has the streams of the last message.
	postings, listings int64
	lastIn             []*queueStream

	lostBodies int64
	// unplaced says that the catalog does not tell where one of them lay.
	unplaced bool
	// missing has those, and unreadable the pinned messages without a body, be it lost or expired.
	missing, unreadable bodies.Numbers
	// miscounts says where the checkpoint's sums are not what they sum up.
	miscounts []string
}

func (s *survey) takeCensus() error {
	s.queues, s.values = newQueues(s.State), make(map[uint64]string)
	for _, number := range slices.Sorted(slices.Values(s.State.Sessions())) {
		if sess := s.State.Session(number); sess != nil {
			s.snapshots = append(s.snapshots, sess)
		}
	}
	for run := range s.State.Flights() {
		s.pinned.AddRun(run.First, run.Count)
	}
	_ = s.Values.Each(func(topic string, value message.Summary) { // nothing can fail
		s.values[value.Number] = topic
		s.pinned.Add(value.Number)
	}, func() error { return nil })
	slices.SortStableFunc(s.spoiled, func(a, b spoiled) int {
		return cmp.Or(cmp.Compare(a.segment, b.segment), cmp.Compare(a.Offset, b.Offset))
	})
	if err := s.readAll(&s.pinned, nil, false, s.countMessage); err != nil {
		return err
	}
	for i := 0; s.unplaced && i < len(s.spoiled); i++ {
		d := &s.spoiled[i]
		d.costly = d.costly || d.message == 0 || s.missing.Has(d.message)
	}
	s.queues.settle()
	s.countSessions()
	if err := s.countObjects(); err != nil {
		return err
	}
	s.Damage = append(s.Damage, s.checkSegments(s.recovery.Catalog())...)
	// Once anything is lost, the sums are bound to differ.
	if len(s.flaws) == 0 && s.Epoch == 0 {
		s.checkDepths()
	}
	if s.flawed[checkpoint.Catalog] || s.flawed[checkpoint.Segments] {
		return nil
	}
	return s.checkUses()
}

func (s *survey) countMessage(m *stored) error {
	if m.known {
		s.queues.count(&m.Entry, m.in, m.readable)
	}
	s.postings += int64(len(m.in))
	if len(m.in) > mostSharing || !slices.Equal(m.in, s.lastIn) {
		s.listings += int64(len(m.in))
	}
	s.lastIn = m.in
	if m.readable {
		s.held.Messages, s.held.Bytes = s.held.Messages+1, s.held.Bytes+int64(m.Size)
		if _, ok := s.values[m.Number]; ok {
			s.held.Retained++
		}
	}
	if !m.readable && s.pinned.Has(m.Number) {
		s.unreadable.Add(m.Number)
	}
	if !m.isLost() {
		return nil
	}
	s.lostBodies++
	s.missing.Add(m.Number)
	for _, st := range m.in {
		st.missing.add(m.Number)
	}
	s.unplaced = s.unplaced || !m.HasBody()
	at := m.Place
	i := sort.Search(len(s.spoiled), func(i int) bool {
		d := &s.spoiled[i]
		return d.segment > at.Segment || d.segment == at.Segment && d.Offset+d.Length > at.Offset
	})
	for ; i < len(s.spoiled) && s.spoiled[i].segment == at.Segment && s.spoiled[i].Offset < at.Offset+int64(at.Length); i++ {
		s.spoiled[i].costly = true
	}
	return nil
}

func (s *survey) countSessions() {
	h := &s.held
	for _, l := range s.queues.lanes {
		h.Queued += l.readable
	}
	for _, sess := range s.snapshots {
		h.Subscriptions += len(sess.Subscriptions)
		if sess.Header.ClientID != "" && sess.Header.Durable {
			h.Sessions++
		}
		if will, _ := s.willOf(&sess.Header); will != nil {
			h.Wills++
		}
		for _, f := range savedWindow(sess.Window, &s.unreadable) {
			h.InFlight += int64(f.Count)
		}
	}
}

// savedWindow returns a window without its references to missing bodies.
func savedWindow(window []record.Flights, missing *bodies.Numbers) (saved []record.Flights) {
	for _, run := range window {
		for i := range run.Count {
			f := run
			f.First, f.Count, f.ID = run.First+uint64(i), 1, run.ID+uint16(i)
			if f.Stage != record.Released && missing.Has(f.First) {
				if f.Options.QoS() != 2 {
					continue
				}
				// The client may hold the id, and only a PUBREL frees it.
				f.Stage = record.Released
			}
			saved = record.AppendFlights(saved, f)
		}
	}
	return saved
}

// checkDepths compares what each queue is said to hold with what its streams have for it.
func (s *survey) checkDepths() {
	for _, sess := range s.snapshots {
		number := sess.Header.Number
		said := s.State.Groups(number)
		said[""] = sess.Waiting.Minus(sess.Shared)
		for _, group := range slices.Sorted(maps.Keys(said)) {
			if found := s.queues.depthOf(number, group).Tally; found != said[group] {
				part := ""
				if group != "" {
					part = fmt.Sprintf(" for %q", group)
				}
				s.miscounts = append(s.miscounts, fmt.Sprintf("the queue of %s%s should have %s of %s, and has %d of %d",
					s.Describe(number), part, findings.Count(said[group].Messages, "message"), findings.Count(said[group].Bytes, "byte"), found.Messages, found.Bytes))
			}
		}
	}
}

func sortedUses(catalog *bodies.Catalog) []*bodies.Use {
	return slices.SortedFunc(catalog.Uses(), func(a, b *bodies.Use) int { return cmp.Compare(a.Segment, b.Segment) })
}

// checkSegments reports, as a start does, those that are gone or too short for their live bodies.
func (s *source) checkSegments(catalog *bodies.Catalog) []wal.DamageError {
	return store.CheckSegments(s.dir, s.log.Segments(), catalog)
}

// checkUses compares each segment's live bytes, by which it is removed, with the catalog.
func (s *survey) checkUses() error {
	found := make(map[uint64]int64)
	for _, use := range sortedUses(s.recovery.Catalog()) {
		found[use.Segment] = 0
	}
	err := s.Checkpoint.View(func(r checkpoint.Reader) error {
		bodies.EachBlock(r, 0, func(_ uint64, entries []bodies.Entry) bool {
			for i := range entries {
				if e := &entries[i]; e.HasBody() {
					found[e.Place.Segment] += int64(e.Place.Length)
				}
			}
			return true
		})
		return nil
	})
	for _, segment := range slices.Sorted(maps.Keys(found)) {
		if said := s.recovery.Catalog().LiveIn(segment); said != found[segment] {
			s.miscounts = append(s.miscounts, fmt.Sprintf("segment %s should have %s, and the catalog has %d there",
				wal.SegmentName(segment), findings.Count(said, "live byte"), found[segment]))
		}
	}
	return err
}
