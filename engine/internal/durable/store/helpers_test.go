package store

import (
	"bytes"
	"log/slog"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/retained"
	"github.com/weirmq/weir/engine/internal/durable/stream"
	"github.com/weirmq/weir/wal"
)

var anyValues = retained.Caps{MaxMessages: math.MaxInt, MaxBytes: math.MaxInt64}

// A rig is a store on real files with the smallest segments, and stands in for its shards, clock and
// log. Until start, the test takes the keeper's steps itself.
type rig struct {
	*Store
	t       testing.TB
	dir     string
	opts    Options
	started bool
	now     atomic.Int64
	pinned  []uint64

	guard      sync.Mutex
	deliveries []message.Delivery
	logged     strings.Builder
}

func newRig(t testing.TB, configure ...func(*Options)) *rig {
	r := &rig{t: t, dir: t.TempDir()}
	r.now.Store(1e12)
	r.opts = Options{
		Log: log.Options{Shards: 1, SyncInterval: time.Hour}, Space: Space{MinFree: 4 * smallestSegment}, TailBytes: mostTailBytes,
		Retained: anyValues, Clock: r, Logger: slog.New(slog.NewTextHandler(r, nil)),
	}
	for _, change := range configure {
		change(&r.opts)
	}
	r.open()
	t.Cleanup(r.close)
	return r
}

func (r *rig) Now() int64               { return r.now.Load() }
func (r *rig) Skew() int64              { return 0 }
func (r *rig) Wake(int)                 {}
func (r *rig) Shed(int64) (bool, error) { return false, nil }

func (r *rig) Pinned(visit func(uint64)) error {
	for _, number := range r.pinned {
		visit(number)
	}
	return nil
}

func (r *rig) Post(_ int, deliveries []message.Delivery, _ int64) []message.Delivery {
	r.guard.Lock()
	defer r.guard.Unlock()
	r.deliveries = append(r.deliveries, deliveries...)
	return nil
}

func (r *rig) Write(line []byte) (int, error) {
	r.guard.Lock()
	defer r.guard.Unlock()
	return r.logged.Write(line)
}

func (r *rig) lines(part string) int {
	r.guard.Lock()
	defer r.guard.Unlock()
	return strings.Count(r.logged.String(), part)
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) open() {
	r.t.Helper()
	s, err := Open(r.dir, r.opts)
	r.must(err)
	r.Store, s.keeper.owner = s, r
	s.log.Start(r)
}

func (r *rig) start() {
	r.started = true
	r.Start(r)
}

func (r *rig) close() {
	r.t.Helper()
	s := r.Store
	if s == nil {
		return
	}
	if r.started {
		s.StopKeeping()
	}
	r.Store, r.started = nil, false
	r.must(s.Close())
}

// kill closes the store as it is, with no last checkpoint.
func (r *rig) kill() {
	r.flush()
	r.keeper.abandoned = true
	r.close()
}

func (r *rig) flush() {
	r.t.Helper()
	r.must(r.log.Flush())
}

func (r *rig) save() {
	r.t.Helper()
	r.flush()
	r.must(r.keeper.checkpoint(nil))
}

func (r *rig) compact() {
	r.t.Helper()
	r.flush()
	r.must(r.keeper.clean(true))
}

func (r *rig) await(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (r *rig) add(records ...record.Record) {
	for _, each := range records {
		r.log.Append(0, each, true)
	}
}

func subscription(session uint64, filter string, qos byte) *record.Subscribe {
	return &record.Subscribe{
		Session: session, Subscription: record.Subscription{Filter: filter, Grant: message.NewOptions(qos, false, 0)}, Sources: []acl.Source{{Filter: filter}},
	}
}

// subscriber adds a session that is away.
func (r *rig) subscriber(filter string) uint64 {
	session := r.log.NewSession()
	r.add(&record.Session{Number: session, ClientID: "c", Durable: true, OfflineSince: 1}, subscription(session, filter, 1))
	return session
}

// payload does not compress, and follows from the number.
func payload(number uint64, size int) []byte {
	b, random := make([]byte, size), rand.NewPCG(number, 0)
	for i := range b {
		b[i] = byte(random.Uint64())
	}
	return b
}

// send logs a message with p, and returns it.
func (r *rig) send(m *message.Message, p record.Publish) *message.Message {
	publisher := p.Body.Publisher
	p.Body = record.BodyOf(m, m.Expires)
	p.Body.Publisher = publisher
	r.log.Publish(0, &log.Publication{Record: p, Message: m, Numbered: true, Durable: true})
	return m
}

// publish logs messages to the topics in turn, and returns the number of the last.
func (r *rig) publish(count, size int, topics ...string) (last uint64) {
	r.flush()
	last = r.log.Posted()
	for i := range count {
		m := message.New([]byte(topics[i%len(topics)]), nil, payload(last+1, size))
		m.QoS = 1
		last = r.send(m, record.Publish{Streamed: true}).Number
	}
	r.flush()
	return last
}

// queue reads a session's whole queue, in pages.
func (r *rig) queue(session uint64, most int) (all []Queued) {
	r.t.Helper()
	for after := uint64(0); after < r.log.Posted(); {
		pages, err := r.ReadPages([]Request{{Session: session, Range: stream.Range{After: after, Through: stream.Open}, Most: most}})
		r.must(err)
		if pages[0].Through <= after {
			r.t.Fatalf("a page after %d ends at %d", after, pages[0].Through)
		}
		all, after = append(all, pages[0].Messages...), pages[0].Through
	}
	return all
}

// intact reads the bodies of a session's queue, and returns how many there are.
func (r *rig) intact(session uint64) int {
	r.t.Helper()
	var numbers []uint64
	for _, m := range r.queue(session, 1000) {
		numbers = append(numbers, m.Number)
	}
	read, err := r.Read(numbers)
	r.must(err)
	for _, m := range read {
		if !bytes.Equal(m.Payload(), payload(m.Number, len(m.Payload()))) {
			r.t.Fatalf("message %d has another's payload", m.Number)
		}
	}
	return len(read)
}

func (r *rig) wantIntact(session uint64, want int) {
	r.t.Helper()
	if got := r.intact(session); got != want {
		r.t.Fatalf("session %d has %d messages, want %d", session, got, want)
	}
}

func (r *rig) flip(name string, offset int64) {
	r.t.Helper()
	file, err := os.OpenFile(filepath.Join(r.dir, name), os.O_RDWR, 0)
	r.must(err)
	b := []byte{0}
	_, err = file.ReadAt(b, offset)
	r.must(err)
	_, err = file.WriteAt([]byte{b[0] ^ 4}, offset)
	r.must(err)
	r.must(file.Close())
}

// damageBody flips a bit in a message's payload.
func (r *rig) damageBody(number uint64) {
	r.t.Helper()
	entries, err := r.Describe([]uint64{number})
	r.must(err)
	place := entries[0].Place
	r.flip(wal.SegmentName(place.Segment), place.Offset+int64(place.Length)-10)
}

// damageValue flips a bit in each copy that the checkpoint's file has of a table's first value.
func (r *rig) damageValue(table checkpoint.Table) {
	r.t.Helper()
	value := r.savedIn(table)[0]
	data, err := os.ReadFile(filepath.Join(r.dir, checkpoint.FileName))
	r.must(err)
	for at := 0; len(value) > 0 && bytes.Contains(data[at:], value); at += len(value) {
		at += bytes.Index(data[at:], value)
		r.flip(checkpoint.FileName, int64(at))
	}
}

func (r *rig) savedIn(table checkpoint.Table) (values [][]byte) {
	r.t.Helper()
	r.must(r.look(func(tx checkpoint.Reader) {
		tx.Scan(table, checkpoint.Key{}, func(_ checkpoint.Key, value []byte, _ bool) bool {
			values = append(values, bytes.Clone(value))
			return true
		})
	}))
	return values
}
