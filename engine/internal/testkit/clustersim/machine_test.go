package clustersim

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/cluster/node"
	"github.com/weirmq/weir/engine/internal/conn"
	"github.com/weirmq/weir/engine/internal/conn/attempts"
	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/state"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/engine/internal/ops/reclaim"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/shard/visits"
	"github.com/weirmq/weir/engine/internal/testkit/memcheckpoint"
	"github.com/weirmq/weir/engine/internal/testkit/memcluster"
	"github.com/weirmq/weir/engine/internal/testkit/memdisk"
	"github.com/weirmq/weir/wal"
)

var errKilled = errors.New("the node has been killed")

// A machine has a node's files, and runs one broker after another.
type machine struct {
	*memcluster.Member
	world *world
	disk  *memdisk.Disk
	saved *memcheckpoint.Store
	clock clock
	// broker is nil while none runs.
	broker *broker
	// down counts the faults that keep a broker from being started, and impaired says that another fault lasts.
	down     int
	impaired bool
	// slow has proposals take long, and lagging the entries. With unsure, every proposal ends in an error.
	slow, lagging, unsure atomic.Bool
	// All of the machine waits for paused, and a part of it for each of the others.
	paused, turns, posts, proposals gate
}

// A gate holds up goroutines, and the world's own work, while it is shut.
type gate struct {
	opened  atomic.Pointer[chan struct{}]
	waiting []func()
}

func (g *gate) shut() { g.opened.Store(new(make(chan struct{}))) }

func (g *gate) open() {
	close(*g.opened.Swap(nil))
	waiting := g.waiting
	g.waiting = nil
	for _, do := range waiting {
		do()
	}
}

func (g *gate) set(shut bool) {
	if shut {
		g.shut()
	} else {
		g.open()
	}
}

func (g *gate) then(do func()) {
	if g.opened.Load() == nil {
		do()
	} else {
		g.waiting = append(g.waiting, do)
	}
}

// clock implements clock.Clock. It is ahead by so many milliseconds.
type clock int64

func (c clock) Now() int64 { return time.Now().UnixMilli() + int64(c) }
func (clock) Skew() int64  { return 0 }

func newMachine(w *world) *machine {
	m := &machine{Member: w.order.Add(), world: w, disk: memdisk.New(pick[int64](w, 20, 1<<10, 3<<10)), saved: memcheckpoint.New(), clock: clock(w.below(300))}
	m.start()
	return m
}

func (m *machine) String() string { return m.Name() }

func (m *machine) isUnwell() bool {
	return m.broker == nil || m.down > 0 || m.impaired || m.broker.stopping.Load() || !m.broker.node.View().Ready
}

// A broker is one run of the real code.
type broker struct {
	*machine
	*conn.Server
	node  *node.Node
	links []*link
	// troubled says that it has had a cause to give up.
	troubled bool

	// ctx is that of the handshakes, which end when it is stopping.
	ctx      context.Context
	stopping atomic.Bool
	// closing asks for an orderly stop, and halted says that the loops take no more turns.
	closing, halted chan struct{}
}

// start does what engine.Start does, unless a broker runs or the machine is down.
func (m *machine) start() {
	if m.broker != nil || m.down > 0 {
		return
	}
	w, b := m.world, &broker{machine: m, troubled: m.impaired, closing: make(chan struct{}, 1), halted: make(chan struct{})}
	config, loops := w.config, make([]shard.Loop, 1+w.below(3))
	config.Clock, config.BeforePages = m.clock, func(int) { b.dawdle() }
	for i := range loops {
		loops[i] = &loop{broker: b, shard: i}
	}
	r, err := m.disk.Recover(slowCheckpoint{m.saved, b}, store.Options{
		Log: log.Options{Shards: len(loops)}, Space: store.Space{MinFree: 1}, // for the smallest segments
		Retained: config.Retained, Clock: m.clock, Logger: config.Logger, TailBytes: pick[int64](w, 0, 2000, 10000),
	})
	w.must(err)
	st, err := r.Finish(slowDisk{m.disk, b}, m.disk.End())
	w.must(err)
	st.WithState(func(s *state.State) {
		last := s.Entry(m.ID())
		w.tracef("%v starts with %d shards, at %+v", m, len(loops), last)
		w.count(cutBatch, last.Records > 0)
	})
	b.Server = conn.NewServer(shard.NewHub(&config, st, loops), new(attempts.Counts))
	b.node = node.New(&node.Process{Member: port{m.Member, b}, Timing: node.DefaultTiming, Life: context.Background()}, node.Options{
		Logger: config.Logger, Server: b.Server, Steward: func() {},
		Absorb: func(func(record.ObjectKind) map[string][]byte) error { return nil },
		Ready:  func(bool) { b.wait(&m.paused) }, // or a node that is paused would give up on time
	})
	w.must(b.Restore())
	st.Start(reclaim.Owner{Visitor: visits.Visitor{Hub: b.Hub}})
	b.Log.Start(slowMail{b})
	b.node.Start()
	ctx, cancel := context.WithCancel(context.Background())
	m.broker, b.ctx = b, ctx
	w.running.Go(func() { b.supervise(cancel) })
}

// supervise stops the broker as engine.Broker does.
func (b *broker) supervise(endHandshakes func()) {
	hubStopped := make(chan struct{})
	go func() {
		<-b.halted
		b.Stop()
		close(hubStopped)
	}()
	select {
	case <-b.closing:
	case <-b.Log.Failed():
	}
	b.wait(&b.paused)
	b.node.BeginStop()
	b.stopping.Store(true)
	endHandshakes()
	if b.Log.Err() == nil {
		_ = b.Shutdown() // it fails only with the log
	}
	if b.Log.Err() != nil {
		b.SendAway("use another node")
	}
	b.node.Stop()
	b.Store.StopKeeping()
	b.world.after(0, b.stopLoops)
	<-hubStopped
	err := b.Store.Close()
	b.world.after(b.world.upTo(200*ms), func() { b.ended(err) })
}

func (b *broker) ended(err error) {
	w, m := b.world, b.machine
	w.tracef("a broker of %v has ended: %v", m, err)
	cutOff, fenced := errors.Is(err, node.ErrCutOff), errors.Is(err, node.ErrFenced)
	w.count(gaveUp, cutOff)
	w.count(sawOwnFence, fenced)
	if err != nil && !errors.Is(err, errKilled) && (!b.troubled || !cutOff && !fenced) {
		w.fail(broken, "%v stops for no good cause: %v", m, err)
	}
	b.checkDrops()
	if m.broker != b {
		return
	}
	m.broker, m.saved = nil, m.saved.Clone()
	m.disk.Keep(m.disk.Written())
	m.start()
}

func (b *broker) dropped(reason drop.Reason) (n uint64) {
	for _, s := range b.Shards {
		n += s.Env.Dropped[reason]
	}
	return n
}

func (b *broker) checkDrops() {
	for _, reason := range []drop.Reason{drop.StoreDamaged, drop.SessionMaxMessages} {
		if n := b.dropped(reason); n > 0 {
			b.world.fail(lost, "%v has dropped %d messages for %v", b.machine, n, reason)
		}
	}
}

func (b *broker) isHalted() bool {
	select {
	case <-b.halted:
		return true
	default:
		return false
	}
}

func (b *broker) stopLoops() {
	if !b.isHalted() {
		close(b.halted)
		for _, l := range b.links {
			l.Close()
		}
	}
}

// halt ends the machine's broker at this instant. What that still writes does not reach the files.
func (m *machine) halt() {
	if b := m.broker; b != nil {
		synctest.Wait()
		m.broker, m.disk, m.saved = nil, m.disk.Clone(), m.saved.Clone()
		b.Log.Fail(errKilled)
		b.stopLoops()
	}
}

// onLoop does something as one of the broker's loops, later. Any goroutine may call it.
func (b *broker) onLoop(delay time.Duration, do func()) {
	b.world.after(delay, func() {
		b.paused.then(func() {
			if !b.isHalted() {
				do()
			}
		})
	})
}

func (b *broker) wait(g *gate) {
	if opened := g.opened.Load(); opened != nil {
		select {
		case <-*opened:
		case <-b.halted:
		}
	}
}

// dawdle holds up one of the broker's goroutines.
func (b *broker) dawdle() {
	time.Sleep(b.world.delay())
	b.wait(&b.paused)
}

// loop implements shard.Loop.
type loop struct {
	broker *broker
	shard  int
	rung   atomic.Bool
	alarms int
}

func (l *loop) Hurry() { l.Wake() }

func (l *loop) Wake() {
	b := l.broker
	if l.rung.Swap(true) {
		return
	}
	b.onLoop(ms/10+b.world.delay(), func() {
		b.turns.then(func() {
			if l.rung.Store(false); !b.isHalted() {
				b.Shards[l.shard].Turn()
			}
		})
	})
}

func (l *loop) WakeAfter(delay time.Duration) {
	l.alarms++
	alarm := l.alarms
	l.broker.world.after(delay, func() {
		if l.alarms == alarm {
			l.Wake()
		}
	})
}

// A port is one broker's way to the order.
type port struct {
	*memcluster.Member
	broker *broker
}

// Propose may land an entry after its broker has died.
func (p port) Propose(ctx context.Context, entry []byte) error {
	b, w := p.broker, p.broker.world
	b.wait(&b.paused)
	b.wait(&b.proposals)
	if b.isHalted() {
		return errKilled
	}
	if b.slow.Load() {
		time.Sleep(w.upTo(1400 * ms))
	}
	time.Sleep(ms/2 + w.delay())
	err := p.Member.Propose(ctx, w.plant.proposed(entry))
	if b.unsure.Load() {
		err = context.DeadlineExceeded
	}
	return cmp.Or(err, ctx.Err())
}

func (p port) Next(ctx context.Context, after uint64) (uint64, []byte, error) {
	b, w := p.broker, p.broker.world
	if after < w.trimmed.Load() && ctx.Err() == nil {
		return 0, nil, log.ErrTrimmed
	}
	position, entry, err := p.Member.Next(ctx, after)
	if b.lagging.Load() {
		time.Sleep(w.upTo(100 * ms))
	}
	b.dawdle()
	return position, w.plant.read(b.machine, entry), err
}

func (p port) Trim(_ context.Context, position uint64) error {
	w := p.broker.world
	w.after(0, func() {
		w.trimmed.Store(max(w.trimmed.Load(), position))
		w.count(orderTrimmed, true)
	})
	return nil
}

// slowMail lets time pass between a batch's Apply and its deliveries.
type slowMail struct{ *broker }

func (m slowMail) Post(shard int, deliveries []message.Delivery, uncharged int64) []message.Delivery {
	m.dawdle()
	m.wait(&m.posts)
	return m.Hub.Post(shard, deliveries, uncharged)
}

type slowDisk struct {
	*memdisk.Disk
	broker *broker
}

func (d slowDisk) Sync() error {
	covered := d.Written()
	d.broker.dawdle()
	d.SyncFirst(covered)
	return nil
}

func (d slowDisk) ReadItems(places []wal.Place, visit func(int, wal.Item, error)) error {
	d.broker.dawdle()
	return d.Disk.ReadItems(places, visit)
}

type slowCheckpoint struct {
	*memcheckpoint.Store
	broker *broker
}

func (c slowCheckpoint) Update(write func(checkpoint.Writer) error) error {
	c.broker.dawdle()
	defer c.broker.dawdle()
	return c.Store.Update(write)
}
