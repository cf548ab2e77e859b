package clustersim

import (
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/durable/retained"
	"github.com/weirmq/weir/engine/internal/route"
	"github.com/weirmq/weir/engine/internal/session/quota"
	"github.com/weirmq/weir/engine/internal/shard/tuning"
	"github.com/weirmq/weir/engine/internal/testkit/memcluster"
)

const ms = time.Millisecond

// A world is one seed's nodes, order and clients. Only its own goroutine uses it, but for the dice, the agenda and
// what is atomic.
type world struct {
	dice
	agenda
	history
	config   tuning.Config
	order    *memcluster.Cluster
	machines []*machine
	witness  *witness
	clients  []*client
	// archive is subscribed to the wills and the events, and is away until the end.
	archive *client
	plant   plant

	// busy says that clients act by themselves, and that goroutines are delayed.
	busy atomic.Bool
	// trimmed is the position before which the order has been given up.
	trimmed atomic.Uint64
	running sync.WaitGroup

	began     time.Time
	steps     []step
	reached   [races]int
	violation *violation
}

type violation struct{ kind, detail string }

// The kinds of violation.
const (
	lost      = "lost"
	repeated  = "repeated"
	reordered = "reordered"
	stale     = "stale"
	late      = "late"
	diverged  = "diverged"
	leaked    = "leaked"
	stuck     = "stuck"
	broken    = "broken"
)

// A step is formatted only if it is printed.
type step struct {
	at     time.Duration
	format string
	args   []any
}

func (w *world) tracef(format string, args ...any) {
	w.steps = append(w.steps, step{time.Since(w.began), format, args})
}

func (w *world) fail(kind, format string, args ...any) {
	panic(&violation{kind, fmt.Sprintf("at %v: %s", time.Since(w.began), fmt.Sprintf(format, args...))})
}

func (w *world) must(err error) {
	if err != nil {
		w.fail(broken, "%v", err)
	}
}

type dice struct {
	rolling sync.Mutex
	rand    *rand.Rand
}

func (d *dice) below(n int) int {
	d.rolling.Lock()
	defer d.rolling.Unlock()
	return d.rand.IntN(n)
}

func (d *dice) oneIn(n int) bool { return d.below(n) == 0 }

// upTo is never 0, so that what repeats itself lets time pass.
func (d *dice) upTo(most time.Duration) time.Duration {
	return most * time.Duration(1+d.below(100)) / 100
}

func pick[T any](w *world, from ...T) T { return from[w.below(len(from))] }

// delay is how long a goroutine or a packet is held up.
func (w *world) delay() time.Duration {
	switch n := w.below(100); {
	case !w.busy.Load() || n < 60:
		return 0
	case n < 97:
		return w.upTo(2 * ms)
	}
	return w.upTo(80 * ms)
}

// An agenda is what the world's goroutine is to do, soonest first.
type agenda struct {
	planning sync.Mutex
	events   []event
	planned  chan struct{}
}

type event struct {
	at time.Time
	do func()
}

func (a *agenda) after(delay time.Duration, do func()) {
	a.planning.Lock()
	defer a.planning.Unlock()
	at := time.Now().Add(delay)
	a.events = slices.Insert(a.events, sort.Search(len(a.events), func(i int) bool { return a.events[i].at.After(at) }), event{at, do})
	select {
	case a.planned <- struct{}{}:
	default:
	}
}

// due takes the next event, or says how long there will be none.
func (a *agenda) due() (do func(), wait time.Duration) {
	a.planning.Lock()
	defer a.planning.Unlock()
	if len(a.events) == 0 {
		return nil, time.Hour
	}
	if wait = time.Until(a.events[0].at); wait <= 0 {
		do = a.events[0].do
		a.events = slices.Delete(a.events, 0, 1)
	}
	return do, wait
}

// pass lets time go by, and returns when every other goroutine waits.
func (w *world) pass(d time.Duration) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	for end := time.Now().Add(d); time.Now().Before(end); {
		do, wait := w.due()
		if do != nil {
			do()
			continue
		}
		timer.Reset(min(wait, time.Until(end)))
		select {
		case <-timer.C:
		case <-w.planned:
		}
	}
	synctest.Wait()
}

func (w *world) await(what string, holds func() bool) {
	for start := time.Now(); !holds(); w.pass(10*ms + time.Since(start)/8) {
		if time.Since(start) > time.Minute {
			w.fail(stuck, "it does not come about that %s", what)
		}
	}
}

func (w *world) every(period time.Duration, do func()) {
	w.after(period, func() {
		do()
		w.every(period, do)
	})
}

func newWorld(seed uint64) *world {
	w := &world{dice: dice{rand: rand.New(rand.NewPCG(seed, 0))}}
	w.config = tuning.Config{
		InCluster: true, Caps: quota.Uncapped, Auth: &auth.Rules{Anonymous: true}, WillsOnShutdown: true, Events: true,
		Retained:   retained.Caps{MaxMessages: math.MaxInt, MaxBytes: math.MaxInt64, MemoryBytes: pick[int64](w, 0, 1<<20)},
		Strategy:   pick(w, route.RoundRobin, route.Sticky, route.LeastInflight),
		MaxOffline: math.MaxInt, MaxPacket: codec.MaxPacketSize, MaxQueueMemory: math.MaxInt64, MaxInputMemory: math.MaxInt64,
		ReceiveMaximum: math.MaxUint16, MaxTopicLevels: math.MaxInt, StallTimeout: time.Hour,
		Head: pick[int32](w, 0, 2, 8), ReplayOnResume: w.oneIn(6), Logger: slog.New(slog.DiscardHandler),
	}
	if seed%4 == 2 { // wills are then held, which an event's place before the session's end would prevent
		w.config.Events, w.config.Crowd = false, 1
	}
	if w.oneIn(3) {
		capQueues(&w.config)
	}
	return w
}

// capQueues sets a cap that no queue reaches. A session that is offline then stays awake, and keeps a head in memory.
func capQueues(c *tuning.Config) {
	c.Caps = new(*quota.Uncapped)
	c.Caps.MaxMessages = 1 << 20
}

// run starts the cluster, plays a script and ends every goroutine.
func (w *world) run(script func(*world)) {
	w.began, w.planned, w.order = time.Now(), make(chan struct{}, 1), memcluster.New()
	w.init()
	w.witness = newWitness(w)
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case *violation:
			w.violation = cause
		default:
			panic(cause)
		}
		for _, m := range w.machines {
			m.halt()
		}
		w.witness.store.Log().Stop()
		w.running.Wait()
	}()
	for range 3 {
		w.machines = append(w.machines, newMachine(w))
	}
	w.every(time.Second, w.order.LandLate)
	w.every(500*ms, w.checkWillsAreOnTime)
	w.await("the nodes are ready", func() bool { return !slices.ContainsFunc(w.machines, (*machine).isUnwell) })
	script(w)
}

// improvise is the script of a seed.
func (w *world) improvise() {
	w.archive = w.add("archive", keeper).visit(w.machines[0])
	w.archive.join(willTopic, eventFilter)
	w.archive.disconnect()
	anchor := w.add("anchor", keeper).visit(w.machines[1])
	anchor.join(soloGroup, openGroup, keptGroup)
	anchor.anchors = true
	for i, kind := range []kind{keeper, keeper, restless, brief, fleeting} {
		w.add(fmt.Sprint(kind, i), kind)
	}
	first, second := w.add("twin", fleeting), w.add("twin", fleeting)
	first.twin, second.twin = second, first
	for _, c := range w.clients[1:] {
		c.live()
	}
	w.order.Misbehave(uint64(w.below(math.MaxInt32)))
	for range 2 {
		w.busy.Store(true)
		for range 3 {
			w.pass(w.upTo(4 * time.Second))
			w.strike()
			w.pass(w.upTo(pick(w, time.Second, 8*time.Second)))
		}
		w.busy.Store(false)
		w.settle()
		w.drain(w.clients[1 : len(w.clients)-1]...)
	}
	w.finish()
}

// drain brings clients online, lets them take all that they are owed, and checks that they have.
func (w *world) drain(clients ...*client) {
	for _, c := range clients {
		c.visit(pick(w, w.machines...))
	}
	w.settle()
	w.checkHistories()
}

// finish checks the wills and the events, and that nothing is left once every session has ended.
func (w *world) finish() {
	for _, c := range w.clients {
		c.leave()
	}
	w.await("the wills are out", func() bool { return !slices.ContainsFunc(w.connections, (*connection).owesWill) })
	for _, c := range w.clients[1:] {
		c.wipe()
	}
	w.settle()
	w.drain(w.archive)
	w.checkArchive()
	w.archive.wipe()
	w.settle()
	w.checkNothingIsLeft()
}
