package conn_test

import (
	"io"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/conn"
	"github.com/weirmq/weir/engine/internal/conn/attempts"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/retained"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/engine/internal/ops/operator"
	"github.com/weirmq/weir/engine/internal/ops/reclaim"
	"github.com/weirmq/weir/engine/internal/session/quota"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/shard/stats"
	"github.com/weirmq/weir/engine/internal/shard/tuning"
	"github.com/weirmq/weir/engine/internal/shard/visits"
)

// rigExpiry is the ceiling on session expiry, in seconds.
const rigExpiry = 600

// A rig is a hub whose shards take their turns on the test's goroutine.
type rig struct {
	tb    testing.TB
	hub   *operator.Operator
	log   *log.Log
	store *store.Store
	loops []*rigLoop
	clock rigClock
	// rung has a token after any Wake.
	rung chan struct{}
	// awaitReads, unless it is nil, waits until no queue is being read from the disk.
	awaitReads func()
	// disk keeps commits from beginning while it is locked.
	disk sync.Mutex
}

type rigClock struct{ atomic.Int64 }

func (c *rigClock) Now() int64  { return c.Load() }
func (c *rigClock) Skew() int64 { return 0 }

type rigLoop struct {
	rig  *rig
	rung atomic.Bool
	// alarm is when WakeAfter wakes the loop, or 0.
	alarm int64
}

func (l *rigLoop) Wake() {
	l.rung.Store(true)
	select {
	case l.rig.rung <- struct{}{}:
	default:
	}
}

func (l *rigLoop) Hurry() { l.Wake() }

func (l *rigLoop) WakeAfter(delay time.Duration) { l.alarm = l.rig.clock.Now() + delay.Milliseconds() }

// Where a rig keeps its sessions.
const inMemory, onDisk = false, true

func newRig(tb testing.TB, shards int, disk bool, configure func(*tuning.Config)) *rig {
	r := &rig{tb: tb, rung: make(chan struct{}, 1)}
	r.clock.Store(1_000_000)
	caps := *quota.Uncapped
	caps.MaxExpiry = rigExpiry
	config := &tuning.Config{
		Caps: &caps, Retained: retained.Caps{MaxMessages: math.MaxInt, MaxBytes: math.MaxInt64, MemoryBytes: math.MaxInt64},
		MaxOffline: math.MaxInt, MaxPacket: 1 << 20, MaxQueueMemory: 1 << 30, MaxInputMemory: 1 << 30,
		ReceiveMaximum: 4, TopicAliases: 4, MaxTopicLevels: 8, StallTimeout: time.Minute,
		Clock: &r.clock, Logger: slog.New(slog.DiscardHandler),
	}
	if configure != nil {
		configure(config)
	}
	opts := store.Options{Log: log.Options{Shards: shards, SyncInterval: time.Hour}, Retained: config.Retained, Clock: config.Clock, Logger: config.Logger}
	opts.Log.BeforeCommit = func() {
		r.disk.Lock()
		defer r.disk.Unlock()
	}
	if !disk {
		r.store = store.InMemory(opts)
	} else if opened, err := store.Open(tb.TempDir(), opts); err != nil {
		tb.Fatal(err)
	} else {
		r.store = opened
	}
	r.log = r.store.Log()
	loops := make([]shard.Loop, shards)
	for i := range loops {
		r.loops = append(r.loops, &rigLoop{rig: r})
		loops[i] = r.loops[i]
	}
	r.hub = operator.New(conn.NewServer(shard.NewHub(config, r.store, loops), new(attempts.Counts)))
	if err := r.hub.Restore(); err != nil {
		tb.Fatal(err)
	}
	r.store.Start(reclaim.Owner{Visitor: visits.Visitor{Hub: r.hub.Hub}})
	r.log.Start(r.hub)
	tb.Cleanup(func() {
		r.hub.Stop()
		r.store.StopKeeping()
		if err := r.store.Close(); err != nil {
			tb.Error(err)
		}
	})
	return r
}

// turn gives a turn to each shard that is due one, and reports whether any was.
func (r *rig) turn() (turned bool) {
	for i, loop := range r.loops {
		due := loop.alarm != 0 && loop.alarm <= r.clock.Now()
		if due {
			loop.alarm = 0
		}
		if loop.rung.Swap(false) || due {
			r.hub.Shards[i].Turn()
			turned = true
		}
	}
	return turned
}

// settle runs the shards and the log until neither has anything to do.
func (r *rig) settle() {
	for rounds := 0; r.turn(); rounds++ {
		if err := r.log.Flush(); err != nil || rounds > 100_000 {
			r.tb.Fatalf("the shards have not come to rest after %d rounds: %v", rounds, err)
		}
		if r.awaitReads != nil {
			r.awaitReads()
		}
	}
}

func (r *rig) advance(d time.Duration) {
	r.clock.Add(d.Milliseconds())
	r.settle()
}

func (r *rig) stats() stats.Totals {
	result := make(chan stats.Totals)
	go func() {
		stats, _ := r.hub.Stats() // fails only once the hub has stopped
		result <- stats
	}()
	for {
		select {
		case stats := <-result:
			return stats
		case <-r.rung:
			r.turn()
		}
	}
}

// A rigLink is a socket that keeps what it is written.
type rigLink struct {
	conn    *conn.Conn
	version codec.Version
	written []byte
	writes  int
	// room is how many more bytes the socket takes.
	room               int
	halfClosed, closed bool
	// misused says that the link was used after its end.
	misused bool
}

func (l *rigLink) Write(first, second []byte) (n int, err error) {
	if l.closed || l.halfClosed {
		l.misused = true
		return 0, io.ErrClosedPipe
	}
	l.writes++
	for _, part := range [][]byte{first, second} {
		part = part[:min(len(part), l.room)]
		l.written, l.room, n = append(l.written, part...), l.room-len(part), n+len(part)
	}
	return n, nil
}

func (l *rigLink) Pause() bool { return false }
func (l *rigLink) Resume()     {}
func (l *rigLink) CloseWrite() { l.halfClosed = true }
func (l *rigLink) Close()      { l.misused, l.closed = l.misused || l.closed, true }

// open returns nil if the CONNECT is refused.
func (r *rig) open(connect *codec.Connect) *rigLink {
	hello, err := r.hub.Greet(connect, nil)
	if err != nil {
		return nil
	}
	if hello.Identify(&auth.Identity{User: string(connect.UserName)}, nil) != nil {
		return nil
	}
	l := &rigLink{version: connect.Version, room: math.MaxInt}
	l.conn = r.hub.Open(l, hello)
	return l
}

func (l *rigLink) subscribe(filter string, qos byte) {
	list := codec.Subscriptions(nil).Append(codec.Subscription{Filter: []byte(filter), QoS: qos})
	l.conn.Received((&codec.Subscribe{ID: 1, Subscriptions: list}).Append(nil, l.version))
}
