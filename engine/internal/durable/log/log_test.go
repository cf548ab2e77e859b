package log

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/wal"
)

// A witness is a log's disk, applier and mailboxes, and notes what the committer does to them.
type witness struct {
	log               *Log
	events            []string
	batches           []uint64
	syncErr, applyErr error
	// posted has each shard's deliveries, as payload>session, and uncharged the cost of the effects.
	posted    [2][]string
	uncharged [2]int64
	// early says that a shard was posted a message which Synced or Posted had covered before.
	early bool
}

// The sessions that the witness streams to, and that publishers route to.
const streamed, routed = 1, 2

func newWitness(t *testing.T, from Counters, opts Options) *witness {
	w := new(witness)
	opts.Shards, opts.Now = 2, func() int64 { return 1 }
	w.log = New(w, w, from, opts)
	w.log.Start(w)
	t.Cleanup(w.log.Stop)
	return w
}

func (w *witness) AppendItems(items []wal.Item, _ wal.Compression, places []wal.Place) ([]wal.Place, wal.Position, error) {
	w.events = append(w.events, "write")
	return append(places, make([]wal.Place, len(items))...), wal.Position{}, nil
}

func (w *witness) Sync() error {
	w.events = append(w.events, "sync")
	return w.syncErr
}

func delivery(shard int32, m *message.Message, session uint64) Routed {
	return Routed{Shard: shard, Delivery: message.Delivery{Message: m, Targets: []message.Target{{Session: session}}}}
}

func (w *witness) Apply(b *Batch, effects []Routed) ([]Routed, error) {
	w.events, w.batches = append(w.events, "apply"), append(w.batches, b.ID)
	for i, item := range b.Items {
		r, err := new(record.Decoder).Decode(item.Head)
		if commit, ok := r.(*record.Commit); err != nil || ok != (i == 0) || ok && commit.ID != b.ID {
			return nil, fmt.Errorf("record %d of batch %d is %x", i, b.ID, item.Head)
		}
		if p, ok := r.(*record.Publish); ok && p.Streamed {
			if m := b.Messages[i]; m.Number != p.Body.Number || string(item.Cargo) != string(m.Content()) {
				return nil, fmt.Errorf("message %d has the cargo %q", p.Body.Number, item.Cargo)
			}
			effect := delivery(0, b.Messages[i], streamed)
			effect.Record = int32(i)
			effects = append(effects, effect)
		}
	}
	return effects, w.applyErr
}

func (w *witness) Post(shard int, deliveries []message.Delivery, uncharged int64) []message.Delivery {
	w.events = append(w.events, "post")
	w.uncharged[shard] += uncharged
	for _, d := range deliveries {
		w.posted[shard] = append(w.posted[shard], fmt.Sprintf("%s>%d", d.Message.Payload(), d.Targets[0].Session))
		w.early = w.early || d.Message.Number != 0 && d.Message.Number <= w.log.Posted()
	}
	return nil
}

func (w *witness) Wake(int) { w.events = append(w.events, "wake") }

// publication has a message with a body in the log, unless its record is empty and it is not durable.
func publication(payload string, r record.Publish, durable bool, shards ...int32) *Publication {
	m := message.New([]byte("t"), nil, []byte(payload))
	p := &Publication{Message: m, Record: r, Numbered: durable || !r.Empty(), Durable: durable}
	if p.Numbered {
		p.Record.Body = record.BodyOf(m, 0)
	}
	for _, shard := range shards {
		p.Deliveries = append(p.Deliveries, delivery(shard, m, routed))
	}
	return p
}

func publishTo(l *Log) Ticket { return l.Publish(0, publication("p", record.Publish{}, true, 0)) }

func (w *witness) flush(t *testing.T) {
	t.Helper()
	if err := w.log.Flush(); err != nil {
		t.Fatal(err)
	}
}

// commit is flush without its sync.
func (w *witness) commit(t *testing.T) {
	t.Helper()
	done := make(chan struct{})
	w.log.mu.Lock()
	w.log.open.done = done
	w.log.mu.Unlock()
	w.log.RequestCommit()
	select {
	case <-done:
	case <-w.log.Failed():
		t.Fatal(w.log.Err())
	}
}

func TestADozingCommitterMissesNoRequest(t *testing.T) {
	w := newWitness(t, Counters{}, Options{Dozes: true})
	for i := range 500 {
		ticket := w.log.Append(0, &record.End{Session: 1}, true)
		if w.flush(t); w.log.Synced() < ticket {
			t.Fatalf("commit %d has not been made", i)
		}
	}
}

func TestOnlyCommitsWithRecordsAreBatches(t *testing.T) {
	w := newWitness(t, Counters{LastBatch: 7}, Options{})
	l := w.log
	for range 2 {
		ticket := publishTo(l)
		if err := errors.Join(l.Flush(), l.Flush()); err != nil || l.Synced() < ticket {
			t.Fatalf("ticket %d is synced up to %d: %v", ticket, l.Synced(), err)
		}
	}
	want := slices.Repeat([]string{"write", "sync", "apply", "post", "wake"}, 2)
	if !slices.Equal(w.events, want) || !slices.Equal(w.batches, []uint64{8, 9}) {
		t.Errorf("got %v, with the batches %v", w.events, w.batches)
	}
}

func TestNothingFollowsAFailure(t *testing.T) {
	failure := errors.New("input/output error")
	for _, c := range []struct {
		syncErr, applyErr error
		events            []string
	}{{failure, nil, []string{"write", "sync"}}, {nil, failure, []string{"write", "sync", "apply"}}} {
		w := &witness{syncErr: c.syncErr, applyErr: c.applyErr}
		l := New(w, w, Counters{}, Options{Shards: 1, Now: func() int64 { return 1 }})
		l.Start(w)
		publishTo(l)
		if l.Flush() == nil {
			t.Error("the flush has succeeded")
		}
		publishTo(l)
		l.Stop()
		if err := l.Err(); !errors.Is(err, failure) || l.Synced() != 0 || l.Posted() != 0 || !slices.Equal(w.events, c.events) {
			t.Errorf("got %v, ticket %d and %v", w.events, l.Synced(), err)
		}
	}
}

func TestEffectsAndRoutedDeliveriesArePostedInLogOrder(t *testing.T) {
	w := newWitness(t, Counters{LastMessage: 10}, Options{})
	w.flush(t)
	toStreams := record.Publish{Streamed: true}
	all := []*Publication{
		publication("a", record.Publish{}, false, 0), // before any record
		publication("b", toStreams, false, 0, 1),
		publication("c", record.Publish{}, false, 1, 0),
		publication("d", toStreams, false),
		publication("e", record.Publish{}, true, 0),
		publication("f", toStreams, false, 0),
		publication("g", record.Publish{}, false, 0),
	}
	// This list has a record of its own, before that of the publish.
	all[5].Recipients = slices.Repeat(record.AppendRecipient(nil, record.Recipient{Session: 9, Grant: 1}), inlineRecipients)
	var places [][2]uint64
	for _, p := range all {
		w.log.Publish(0, p)
		places = append(places, [2]uint64{p.Message.Number, p.Message.Follows})
	}
	w.flush(t)
	if want := [][2]uint64{{0, 10}, {11, 0}, {0, 11}, {12, 0}, {13, 0}, {14, 0}, {0, 14}}; !slices.Equal(places, want) {
		t.Errorf("the numbers, and those that the others follow, are %v", places)
	}
	if got, want := fmt.Sprint(w.posted), "[[a>2 b>1 b>2 c>2 d>1 e>2 f>1 f>2 g>2] [b>2 c>2]]"; got != want {
		t.Errorf("posted %s, want %s", got, want)
	}
	if want := [2]int64{3 * all[0].Deliveries[0].Cost(), 0}; w.uncharged != want {
		t.Errorf("the effects cost %v, want %v", w.uncharged, want)
	}
	if w.early || w.log.Posted() != 14 || w.log.Pending() != 0 {
		t.Errorf("posted up to %d (too early: %t), with %d bytes pending", w.log.Posted(), w.early, w.log.Pending())
	}
}

func TestOnlyWhatMustOutliveACrashIsSynced(t *testing.T) {
	publish := func(r record.Publish, durable bool) func(*Log) {
		return func(l *Log) { l.Publish(0, publication("p", r, durable)) }
	}
	list := record.AppendRecipient(nil, record.Recipient{Session: 9, Grant: 1})
	spilled := publish(record.Publish{List: list}, false)
	for name, c := range map[string]struct {
		add           func(*Log)
		writes, syncs bool
	}{
		"a message that only keeps its place": {publish(record.Publish{}, false), false, false},
		"a message for a spilled session":     {spilled, true, false},
		"a record of a spilled session":       {func(l *Log) { l.Append(0, &record.End{Session: 1}, false) }, true, false},
		"a record of a durable session":       {func(l *Log) { l.Append(0, &record.End{Session: 1}, true); spilled(l) }, true, true},
		"a message for a durable session":     {publish(record.Publish{List: list}, true), true, true},
		"a message for a stream":              {publish(record.Publish{Streamed: true}, false), true, true},
		"a retained value":                    {publish(record.Publish{Retains: true}, false), true, true},
		"a QoS 2 id":                          {publish(record.Publish{Received: record.Release{Session: 1, ID: 1}}, false), true, true},
		"a will":                              {publish(record.Publish{WillOf: 1}, false), true, true},
		"a message that is handed over":       {publish(record.Publish{Moved: record.Moved{Session: 1}}, false), true, true},
	} {
		for _, interval := range []time.Duration{0, time.Hour} {
			w := newWitness(t, Counters{}, Options{SyncInterval: interval})
			for range 3 { // both proposals have asked for a sync before
				publishTo(w.log)
				w.flush(t)
			}
			w.events = nil
			c.add(w.log)
			w.commit(t)
			if slices.Contains(w.events, "write") != c.writes || slices.Contains(w.events, "sync") != (c.syncs && interval == 0) {
				t.Errorf("%s, with an interval of %v: %v", name, interval, w.events)
			}
			w.events = nil
			w.log.RequireSync(0)
			w.commit(t)
			if slices.Contains(w.events, "sync") != (c.writes && !c.syncs && interval == 0) {
				t.Errorf("%s, with an interval of %v, and then a call for a sync: %v", name, interval, w.events)
			}
		}
	}
}
