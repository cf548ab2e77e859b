package sim

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/conn"
	"github.com/weirmq/weir/engine/internal/conn/attempts"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/engine/internal/ops/reclaim"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/shard/stats"
	"github.com/weirmq/weir/engine/internal/shard/visits"
	"github.com/weirmq/weir/wal"
)

// now is the bubble's time, which moves only when the scheduler sleeps.
func now() int64 { return time.Now().UnixMilli() }

// clock implements clock.Clock.
type clock struct {
	// broker is nil for the store, whose goroutines take no turns.
	broker *broker
}

// Now first lets a goroutine that the turn has woken run to its next stop.
func (c clock) Now() int64 {
	if c.broker != nil && c.broker.turning {
		synctest.Wait()
	}
	return now()
}

func (clock) Skew() int64 { return 0 }

// loop implements shard.Loop.
type loop struct {
	rung  atomic.Bool
	alarm int64
	// busy says that the shard's code is on the stack.
	busy bool
	// compared says that the shard has not run since it was compared with the shadow.
	compared bool
	// posted is a number up to which the shard has taken its messages.
	posted uint64
}

func (l *loop) Wake()  { l.rung.Store(true) }
func (l *loop) Hurry() { l.Wake() }

func (l *loop) WakeAfter(delay time.Duration) { l.alarm = now() + delay.Milliseconds() }
func (l *loop) due() bool                     { return l.rung.Load() || l.alarm != 0 && l.alarm <= now() }

// A broker is one run of the real code, from recovery to a power cut.
type broker struct {
	gates   gates
	log     *log.Log
	store   *store.Store
	hub     *shard.Hub
	conns   *conn.Server
	loops   []*loop
	turning bool
	proposals
	// command is nil unless an operator's is under way.
	command *command
	// comparedInFull says that nothing has changed since the last compareInFull.
	comparedInFull bool
	// ready says that recovery has finished, and listeners would be open.
	ready atomic.Bool
	// shutdown is nil until one begins, and then gets its result.
	shutdown chan error
}

// gatedHub makes a step of each call that the store makes to the hub.
type gatedHub struct {
	*shard.Hub
	gates *gates
}

func (h gatedHub) Post(shard int, deliveries []message.Delivery, uncharged int64) []message.Delivery {
	if h.gates.pass("post") != nil {
		return nil
	}
	return h.Hub.Post(shard, deliveries, uncharged)
}

func (h gatedHub) Pinned(visit func(uint64)) error {
	if err := h.gates.pass("pinned"); err != nil {
		return err
	}
	return reclaim.Owner{Visitor: visits.Visitor{Hub: h.Hub}}.Pinned(visit)
}

func (h gatedHub) Shed(bytes int64) (bool, error) {
	if err := h.gates.pass("shed"); err != nil {
		return false, err
	}
	return reclaim.Owner{Visitor: visits.Visitor{Hub: h.Hub}}.Shed(bytes)
}

// startBroker recovers from the disk as engine.Start does.
func (w *world) startBroker() {
	b, shards := new(broker), 1+w.rand.IntN(4)
	w.tracef("start with %d shards", shards)
	if w.shadow == nil || w.shadow.taken > w.disk.Written() {
		w.count(appliedCommitLost, w.shadow != nil)
		w.shadow = newShadow()
	}
	w.follow(math.MaxUint64)
	clear(w.shadow.views)
	b.sessionAt, b.topicAt = map[uint64]int{}, map[string]int{}
	config := w.profile.config
	// After a power cut, what follows a gate fails by itself.
	config.BeforePages = func(shard int) { _ = b.gates.pass(fmt.Sprint("pages ", shard)) }
	config.Clock, config.Auth = clock{b}, w.terms[len(w.terms)-1].rules
	b.gates.open.Store(true)
	b.store = w.openStore(&b.gates, store.Options{
		Log:   log.Options{Shards: shards, Proposed: b.note, BeforeCommit: func() { _ = b.gates.pass("commit") }},
		Space: w.profile.space, Retained: config.Retained, Clock: clock{}, Logger: config.Logger,
		TailBytes: w.profile.tailBytes, BeforeStep: func() { _ = b.gates.pass("keeper") },
	})
	loops := make([]shard.Loop, shards)
	for i := range loops {
		b.loops = append(b.loops, new(loop))
		loops[i] = b.loops[i]
	}
	b.log, b.hub = b.store.Log(), shard.NewHub(&config, b.store, loops)
	b.conns = conn.NewServer(b.hub, new(attempts.Counts))
	err := b.conns.Restore()
	b.gates.open.Store(false)
	b.store.Start(gatedHub{b.hub, &b.gates})
	b.log.Start(gatedHub{b.hub, &b.gates})
	w.broker = b
	b.gates.collect()
	if err != nil {
		w.fail(broken, "restoring the sessions: %v", err)
	}
	w.audit()
	go func() { b.ready.Store(b.hub.Quiesce() == nil) }()
	b.gates.collect()
}

// openStore does what store.Open does.
func (w *world) openStore(g *gates, opts store.Options) *store.Store {
	d := w.disk
	r, err := d.Recover(&openCheckpoint{d.saved, d, g}, opts)
	if errors.Is(err, fs.ErrNotExist) {
		w.fail(lost, "%v", err)
	} else if err != nil {
		w.fail(broken, "%v", err)
	}
	w.count(checkpointAndTail, r.From.Position != wal.Position{} && len(d.From(r.From.Position)) > 0)
	s, err := r.Finish(&openLog{d, w, g}, d.End())
	if err != nil {
		w.fail(broken, "recovery: %v", err)
	}
	return s
}

// on runs f as a shard's loop would.
func (b *broker) on(shard int, f func()) {
	b.loops[shard].busy = true
	f()
	b.loops[shard].busy, b.loops[shard].compared = false, false
	b.gates.collect()
}

func (b *broker) turn(shard int) {
	l, outer := b.loops[shard], b.turning
	l.rung.Store(false)
	if l.alarm <= now() {
		l.alarm = 0
	}
	b.turning = true
	posted := b.log.Posted()
	b.on(shard, b.hub.Shards[shard].Turn)
	b.turning, l.posted = outer, posted
}

// stats takes the turns that Server.Stats needs.
func (b *broker) stats() stats.Totals {
	result := make(chan stats.Totals, 1)
	go func() {
		stats, _ := b.conns.Stats() // the hub has not stopped
		result <- stats
	}()
	synctest.Wait()
	for i := range b.loops {
		b.turn(i)
	}
	return <-result
}

// stop ends the broker's goroutines, with no effect on the disk. It returns any
// error of the log's that the simulation has not caused.
func (b *broker) stop() error {
	b.log.Fail(errPowerCut)
	b.gates.cutPower()
	b.hub.Stop()
	b.store.StopKeeping()
	err := b.store.Close()
	if b.command != nil {
		<-b.command.result // it fails with the log
	}
	if b.stopping() {
		<-b.shutdown // it fails only with the log
	}
	if errors.Is(err, errPowerCut) || errors.Is(err, errDisk) {
		return nil
	}
	return err
}
