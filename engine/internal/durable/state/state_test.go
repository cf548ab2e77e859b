package state

// Package store compares the queues with plain lists. Here the records are wilder.

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/retained"
	"github.com/weirmq/weir/engine/internal/durable/state/saved"
	"github.com/weirmq/weir/engine/internal/durable/stream"
	"github.com/weirmq/weir/engine/internal/testkit/memcheckpoint"
	"github.com/weirmq/weir/wal"
)

var (
	topics  = []string{"a/x", "a/y", "b/x"}
	filters = []string{"#", "a/#", "+/x", "a/x"}
)

func empty() *State {
	return New(retained.New(retained.Caps{MaxMessages: math.MaxInt, MaxBytes: math.MaxInt64}, 0), true)
}

// A writer draws records, with numbers that are never used again.
type writer struct {
	*rapid.T
	lastSession, lastMessage uint64
	ended                    []uint64
}

func (w *writer) upTo(most uint64) uint64 { return rapid.Uint64Max(most).Draw(w.T, "n") }
func (w *writer) flag() bool              { return w.upTo(1) == 1 }
func (w *writer) session() uint64         { return 1 + w.upTo(max(w.lastSession, 1)-1) }
func (w *writer) id() uint16              { return uint16(1 + w.upTo(5)) }
func (w *writer) of(list []string) string { return rapid.SampledFrom(list).Draw(w.T, "name") }

func (w *writer) grant(least byte) message.Options {
	return message.NewOptions(least+byte(w.upTo(uint64(2-least))), w.flag(), uint32(w.upTo(1)))
}

func (w *writer) via() *message.Via {
	if w.flag() {
		return nil
	}
	return &message.Via{Share: w.of([]string{"$share/g/#", "$share/h/#"})}
}

func (w *writer) header() *record.Session {
	r := &record.Session{Number: w.session(), Durable: true, OfflineSince: int64(w.upTo(2))}
	if w.lastSession == 0 || w.upTo(2) == 0 || slices.Contains(w.ended, r.Number) {
		w.lastSession++
		r.Number = w.lastSession
	}
	r.ClientID = fmt.Sprint("c", r.Number)
	if w.flag() {
		r.Will = &record.Will{Topic: []byte(w.of(topics)), Payload: []byte("gone")}
	} else {
		r.KeepsWill = w.flag()
	}
	return r
}

func (w *writer) publish() *record.Publish {
	w.lastMessage++
	p := &record.Publish{Streamed: w.upTo(3) < 3, Retains: w.flag(), Body: record.Body{
		Number: w.lastMessage, Topic: []byte(w.of(topics)), PayloadSize: uint32(w.upTo(3)), QoS: 1, Publisher: w.upTo(w.lastSession),
	}}
	if w.flag() {
		p.List = record.AppendRecipient(nil, record.Recipient{Session: w.session(), Grant: w.grant(1), Via: w.via()})
	}
	switch w.upTo(5) {
	case 1:
		p.Received = record.Release{Session: w.session(), ID: w.id()}
	case 2:
		p.WillOf = w.session()
	}
	return p
}

func (w *writer) progress() *record.Progress {
	p := &record.Progress{Session: w.session(), LastID: w.id(), Done: []record.IDs{{First: w.id(), Count: w.id()}}}
	if slices.Contains(w.ended, p.Session) || w.lastMessage == 0 {
		return p
	}
	after := w.upTo(w.lastMessage - 1)
	p.Removed = []record.Removal{{After: after, Through: w.lastMessage - w.upTo(w.lastMessage-after-1), Tally: message.One(1)}}
	switch w.upTo(4) {
	case 1:
		p.Added = []record.Flights{{Run: record.Run{First: after + 1, Count: uint32(w.id()), Options: w.grant(1), Via: w.via()}, ID: w.id()}}
	case 2:
		p.Released = []record.IDs{{First: w.id(), Count: w.id()}}
	case 3:
		p.Replays = []record.Replay{{ID: uint64(w.id()), Filter: w.of([]string{"", "#"})}}
	case 4:
		p.Drops = []drop.Total{{Reason: drop.StoreDamaged, Count: 1}}
	}
	return p
}

func (w *writer) record() record.Record {
	switch choice := w.upTo(15); {
	case w.lastSession == 0 || choice == 15 || choice == 14:
		return w.header()
	case choice < 5:
		return w.publish()
	case choice < 8:
		filter := w.of(filters)
		sources := []acl.Source{{Filter: filter}, {Filter: filter, Denied: []string{"a/y"}}, {Filter: "a/x"}}[w.upTo(2):]
		return &record.Subscribe{
			Session: w.session(), Subscription: record.Subscription{Filter: filter, Grant: w.grant(0), NoLocal: w.flag()}, Sources: sources[:min(len(sources), int(w.upTo(2)))],
		}
	case choice < 11:
		return w.progress()
	case choice == 11:
		return &record.Unsubscribe{Session: w.session(), Filter: w.of(filters)}
	case choice == 12:
		return &record.Release{Session: w.session(), ID: w.id()}
	}
	w.ended = append(w.ended, w.session())
	return &record.End{Session: w.ended[len(w.ended)-1]}
}

type contents struct {
	Sessions map[uint64]*record.Snapshot
	Queues   map[uint64][]string
	Values   map[string]uint64
	Flights  []string
	Last     [2]uint64
}

func contentsOf(t *rapid.T, s *State, disk checkpoint.Store) contents {
	c := contents{Sessions: make(map[uint64]*record.Snapshot), Queues: make(map[uint64][]string), Values: make(map[string]uint64)}
	c.Last = [2]uint64{s.Counters().LastSession, s.Counters().LastMessage}
	must(t, disk.View(func(r checkpoint.Reader) error {
		for _, number := range s.Sessions() {
			sess := s.Session(number)
			if sess == nil {
				continue
			}
			if h := &sess.Header; h.KeepsWill {
				h.Will, h.KeepsWill = saved.ReadWill(r, number), false
			}
			if sess.Header.ClientID == "" { // it gives out no more ids
				sess.LastID = 0
			}
			q := s.Query(number, stream.Range{Through: stream.Open}, 1000)
			new(stream.Merger).Merge(r, q.Sources, func(n uint64, source int) bool {
				feed := q.Feeds[source]
				c.Queues[number] = append(c.Queues[number], fmt.Sprint(n, feed.Grant, feed.Via.Group(), feed.NoLocal, feed.Filter))
				return true
			})
			c.Sessions[number] = sess
			slices.Sort(c.Queues[number])
		}
		return nil
	}))
	for run := range s.Flights() {
		c.Flights = append(c.Flights, fmt.Sprint(run.First, run.Count))
	}
	slices.Sort(c.Flights)
	for _, topic := range topics {
		c.Values[topic] = s.values.Number(topic)
	}
	return c
}

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func batchOf(id uint64, items []wal.Item) *log.Batch {
	return &log.Batch{ID: id, Items: append([]wal.Item{{Head: (&record.Commit{ID: id}).Append(nil)}}, items...)}
}

// feedInPieces applies records in batches, some of them twice, with checkpoints that are written
// while further batches come, and starts from those.
func feedInPieces(t *rapid.T, items []wal.Item) (*State, checkpoint.Store) {
	s, disk := empty(), memcheckpoint.New()
	var batches []*log.Batch
	var capture *Capture
	apply := func(batch *log.Batch) {
		_, err := s.Apply(batch, nil)
		must(t, err)
	}
	for len(items) > 0 {
		n := rapid.IntRange(1, min(len(items), 8)).Draw(t, "records")
		batches, items = append(batches, batchOf(uint64(len(batches)+1), items[:n])), items[n:]
		apply(batches[len(batches)-1])
		apply(rapid.SampledFrom(batches).Draw(t, "repeated"))
		switch step := rapid.IntRange(0, 3).Draw(t, "step"); {
		case step == 3:
			s, capture = empty(), nil
			must(t, disk.View(func(r checkpoint.Reader) error { return s.Load(r, func(err error) error { return err }) }))
			for _, batch := range batches {
				apply(batch)
			}
		case capture != nil || step > 0 && len(items) > 0:
			if capture == nil {
				capture = s.Capture()
				continue
			}
			must(t, disk.Update(func(w checkpoint.Writer) error { capture.Write(w); return nil }))
			s.Written(capture)
			capture = nil
		}
	}
	return s, disk
}

func TestStatesFedTheSameRecordsAreEqual(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, items := writer{T: t}, make([]wal.Item, rapid.IntRange(20, 200).Draw(t, "records"))
		for i := range items {
			items[i].Head = w.record().Append(nil)
		}
		whole, replayed := empty(), empty()
		_, err := whole.Apply(batchOf(1, items), nil)
		must(t, err)
		for _, item := range items {
			must(t, replayed.Replay(item.Head))
		}
		want := contentsOf(t, whole, memcheckpoint.New())
		if diff := cmp.Diff(want, contentsOf(t, replayed, memcheckpoint.New()), cmpopts.EquateEmpty()); diff != "" {
			t.Fatalf("live, and replayed:\n%s", diff)
		}
		pieced, disk := feedInPieces(t, items)
		if diff := cmp.Diff(want, contentsOf(t, pieced, disk), cmpopts.EquateEmpty()); diff != "" {
			t.Fatalf("one batch, and many with checkpoints:\n%s", diff)
		}
	})
}

func TestABatchBeforeItsTurnIsRefused(t *testing.T) {
	s, items := empty(), []wal.Item{{Head: (&record.Session{Number: 1, ClientID: "c"}).Append(nil)}}
	if _, err := s.Apply(batchOf(2, items), nil); err == nil || s.Session(1) != nil {
		t.Errorf("batch 2 was taken before batch 1: %v", err)
	}
	if _, err := s.Apply(batchOf(1, items), nil); err != nil || s.Session(1) == nil {
		t.Errorf("batch 1 was not taken after that: %v", err)
	}
}
