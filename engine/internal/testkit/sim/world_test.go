package sim

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/testkit/memcheckpoint"
	"github.com/weirmq/weir/engine/internal/testkit/memdisk"
	"github.com/weirmq/weir/wal"
)

const (
	// A run is rounds of random steps, each of which ends in a checkpoint.
	rounds     = 3
	roundSteps = 1200
	// maxIdleSteps is more than a broker needs to finish anything here.
	maxIdleSteps = 200_000
)

// A moment is a place in the order of events, and its time. The zero moment is none.
type moment struct {
	order int
	time  int64
}

func (m moment) set() bool { return m.order != 0 }

// before reports whether m has happened, and earlier than other if that has.
func (m moment) before(other moment) bool { return m.set() && (!other.set() || m.order < other.order) }

// A world is one seed's broker, disk, network and clients.
type world struct {
	rand    *rand.Rand
	profile *profile
	disk    *disk
	broker  *broker
	shadow  *shadow
	links   []*link
	clients []*client
	order   int
	nested  bool
	// terms ends with the policy that a start would read.
	terms []term
	// diskMayFail is false during a checkpoint.
	diskMayFail bool
	// shadowIgnores is a deliberate fault, unless it is 0: the shadow leaves out records of this kind.
	shadowIgnores record.Kind

	model
	watcher
	// dropped sums the counters of the brokers that have ended.
	dropped   drop.Counts
	reached   raceCounts
	tracing   bool
	trace     []string
	violation *violation
}

func newWorld(seed uint64) *world {
	w := &world{rand: rand.New(rand.NewPCG(seed, 0)), tracing: *verbose}
	w.profile = newProfile(w.rand)
	w.disk = &disk{Disk: memdisk.New(pick[int64](w.rand, 3<<10, 12<<10, 40<<10)), saved: memcheckpoint.New()}
	w.terms, w.vacating, w.segmentOf = []term{{policy: w.profile.policy}}, map[uint64]bool{}, map[uint64]uint64{}
	if w.profile.space.MaxBytes != 0 {
		w.disk.Padding = 20
	}
	for i, caps := range w.profile.caps {
		w.clients = append(w.clients, &client{world: w, id: clientID(i), caps: caps})
	}
	return w
}

func (w *world) moment() moment {
	w.order++
	return moment{w.order, now()}
}

func (w *world) tracef(format string, args ...any) {
	if w.tracing {
		w.trace = append(w.trace, fmt.Sprintf("%6d ", now()%1e6)+fmt.Sprintf(format, args...))
	}
}

// fail ends the run. Only the scheduler's goroutine calls it.
func (w *world) fail(kind violationKind, format string, args ...any) {
	panic(&violation{kind, fmt.Sprintf(format, args...)})
}

// run must be called in a synctest bubble.
func (w *world) run() {
	defer func() {
		switch failure := recover().(type) {
		case nil:
		case *violation:
			w.violation = failure
		default:
			w.violation = &violation{broken, fmt.Sprintf("panic: %v\n%s", failure, debug.Stack())}
		}
		if w.broker != nil {
			if err := w.broker.stop(); err != nil {
				w.violation = &violation{broken, fmt.Sprint("the log failed: ", err)}
			}
		}
	}()
	if oneIn(w.rand, 3) {
		w.ageSessions()
	}
	w.startBroker()
	for range rounds {
		w.diskMayFail = w.profile.diskFaults
		for range roundSteps {
			w.step()
		}
		w.mendDisk()
		w.finishCommand()
		w.finishShutdown()
		w.checkpoint()
	}
	w.endEverything()
}

// ageSessions gives each client a stored session whose packet ids are about to wrap.
func (w *world) ageSessions() {
	for i, c := range w.clients {
		c.newSession(codec.V5, math.MaxUint32)
		c.session.confirmed, c.session.onlineUntil = true, now()
		header := record.Session{Number: uint64(i + 1), ClientID: c.id, Expiry: math.MaxUint32, Durable: true, OfflineSince: now()}
		progress := record.Progress{Session: header.Number, LastID: math.MaxUint16 - uint16(w.rand.IntN(20))}
		w.disk.Write([]wal.Item{{Head: header.Append(nil)}, {Head: progress.Append(nil)}}, nil)
	}
	w.disk.Keep(w.disk.Written())
}

type action struct {
	weight int
	do     func(*world)
}

func byClient(do func(*client)) func(*world) {
	return func(w *world) {
		for range 1 + len(w.clients)/8 {
			do(pick(w.rand, w.clients...))
		}
	}
}

var actions = []action{
	{400, func(w *world) { w.work() }},
	{200, (*world).carry},
	{150, byClient((*client).readSome)},
	{80, byClient((*client).acknowledgeSome)},
	{60, byClient((*client).publishSome)},
	{40, byClient((*client).connectIfAbsent)},
	{15, byClient((*client).subscribe)},
	{3, byClient((*client).unsubscribe)},
	{4, byClient((*client).connect)},
	{6, byClient((*client).leave)},
	{2, byClient((*client).toggleStall)},
	{6, (*world).finishWork},
	{15, func(w *world) {
		milliseconds := pick(w.rand, 1, 1, 6, 6, 20, 200, 600, 1500)
		w.beforeSleep(now()+int64(milliseconds), true)
		w.sleep(milliseconds)
	}},
	{8, (*world).repeatBatch},
	{2, (*world).audit},
	{2, byClient((*client).purge)},
	{2, (*world).reload},
	{1, (*world).compact},
	{1, (*world).breakDisk},
	{1, (*world).beginShutdown},
	{1, (*world).cutPower},
}

func (w *world) step() {
	total := 0
	for _, weight := range w.profile.weights {
		total += weight
	}
	i := 0
	for n := w.rand.IntN(total); n >= w.profile.weights[i]; i++ {
		n -= w.profile.weights[i]
	}
	actions[i].do(w)
	w.compare()
	if w.broker.stopping() {
		w.hurryShutdown()
	}
	// Most instants are alike, so the delicate ones get more than their share.
	delicate := !w.broker.ready.Load() || w.compacting || w.disk.former != nil || w.disk.Durable() < w.disk.Written()
	if delicate && oneIn(w.rand, w.profile.cutOdds) || w.disk.failed && oneIn(w.rand, 40) {
		w.cutPower()
	}
}

// work lets one goroutine past its gate or one shard take a turn, and reports
// whether any was waiting.
func (w *world) work() bool {
	b := w.broker
	select {
	case <-b.log.Failed():
		if !w.disk.failed {
			w.fail(broken, "the log failed")
		}
	default:
	}
	var due []int
	for i, l := range b.loops {
		if l.due() && !l.busy {
			due = append(due, i)
		}
	}
	choices := len(due) + len(b.gates.waiting)
	if choices == 0 {
		w.compacting = false
		w.checkSilence(true)
		if !w.nested && !w.disk.failed {
			w.followStore()
			w.noticeCommand()
			if !w.isGathering() {
				w.compareInFull()
				w.quiet()
			}
		}
		return false
	}
	if i := w.rand.IntN(choices); i < len(due) {
		w.tracef("turn of shard %d", due[i])
		b.turn(due[i])
		w.checkSilence(false)
	} else {
		name := b.gates.waiting[i-len(due)].name
		if strings.HasPrefix(name, w.profile.slow) && !oneIn(w.rand, 20) {
			return true
		}
		w.atGate(name)
		b.gates.release(i - len(due))
		if (name == "update" || name == "updated" || name == "remove") && oneIn(w.rand, 8) {
			w.audit()
		}
	}
	w.compare()
	if !w.nested {
		w.noticeCommand()
	}
	return true
}

// interleave has the rest of the broker go on in the middle of a shard's turn.
func (w *world) interleave() {
	if w.nested || !oneIn(w.rand, 8) {
		return
	}
	w.nested = true
	w.broker.gates.collect()
	for range 1 + w.rand.IntN(6) {
		w.work()
	}
	w.nested = false
}

func (w *world) finishWork() {
	for steps := 0; w.work(); steps++ {
		if steps == maxIdleSteps {
			w.fail(stuck, "the broker never comes to rest")
		}
	}
}

func (w *world) carry() {
	w.links = slices.DeleteFunc(w.links, func(l *link) bool { return l.released })
	most := pick(w.rand, 3, 30, math.MaxInt, math.MaxInt, math.MaxInt)
	for _, i := range w.rand.Perm(len(w.links)) {
		if w.links[i].carry(most) {
			return
		}
	}
}

func (w *world) sleep(milliseconds int) {
	w.beforeSleep(now()+int64(milliseconds), false)
	time.Sleep(time.Duration(milliseconds) * time.Millisecond)
	w.broker.gates.collect()
}

// cutPower ends the broker at this instant, and starts another on what is synced
// and a random part of the rest.
func (w *world) cutPower() {
	unsynced := w.disk.Written() - w.disk.Durable()
	w.restart(pick(w.rand, 0, unsynced, w.rand.IntN(unsynced+1)))
}

// restart is cutPower with a given number of the unsynced records kept.
func (w *world) restart(kept int) {
	b, d := w.broker, w.disk
	unsynced := d.Written() - d.Durable()
	w.tracef("power cut: %d of %d unsynced records stay", kept, unsynced)
	w.cutting(kept, unsynced)
	for _, l := range w.links {
		l.released, l.brokerClosed = true, true
	}
	for _, c := range w.clients {
		if oneIn(w.rand, 2) { // what was written may still arrive
			c.read(math.MaxInt)
		}
		c.hangUp()
	}
	w.dropped, w.links, w.broker = w.drops(), nil, nil
	saved := d.saved
	if d.former != nil && oneIn(w.rand, 2) {
		w.tracef("the last checkpoint is lost")
		saved = d.former
	}
	w.count(checkpointInDoubtKept, d.former != nil && saved != d.former)
	w.count(checkpointInDoubtLost, saved == d.former)
	if err := b.stop(); err != nil {
		w.fail(broken, "the log failed: %v", err)
	}
	if d.failed {
		w.recoveringFromFault(d.Durable() + kept)
	}
	if b.command != nil {
		b.command.ended(false)
	}
	d.Keep(d.Durable() + kept)
	d.saved, d.former = saved.Clone(), nil
	w.loseRetained(d.Durable())
	time.Sleep(time.Duration(pick(w.rand, 1, 100, 2500)) * time.Millisecond)
	w.restarted()
	w.startBroker()
}

// drops returns what all brokers so far have counted.
func (w *world) drops() drop.Counts {
	counts := w.broker.stats().Dropped
	if n := w.broker.store.Damaged(); n > 0 {
		w.fail(lost, "the store has found %d messages damaged", n)
	}
	for i := range counts {
		if reason := drop.Reason(i); counts[i] > 0 && !w.profile.allowed[reason] {
			w.fail(lost, "%d dropped for %v, which the settings rule out", counts[i], reason)
		}
		counts[i] += w.dropped[i]
	}
	return counts
}

// exchange lets everything happen that needs no time.
func (w *world) exchange() {
	for steps, busy := 0, true; busy; steps++ {
		w.finishWork()
		busy = false
		for _, l := range w.links {
			busy = l.carry(math.MaxInt) || busy
			w.compare()
		}
		for _, c := range w.clients {
			busy = c.read(math.MaxInt) || busy
			busy = c.acknowledge(math.MaxInt, false) || busy
		}
		if steps == maxIdleSteps {
			w.fail(stuck, "the traffic never ends")
		}
	}
}

// drain brings every client online, and goes on until nothing is owed to anyone.
func (w *world) drain() {
	w.tracef("drain")
	for attempt := 0; ; attempt++ {
		w.finishWork()
		for _, c := range w.clients {
			c.stalled = false
			c.connectIfAbsent()
		}
		w.exchange()
		stats := w.broker.stats()
		w.sleep(20 + 10*attempt*attempt) // for progress to be logged, and a compactor to end its rest
		w.exchange()
		w.sleep(syncDelay)
		w.exchange()
		busy := slices.IndexFunc(w.clients, func(c *client) bool { return !c.idle() })
		if after := w.broker.stats(); busy < 0 && stats.Queued+stats.Inflight == 0 && after == stats {
			return
		}
		if attempt == 100 {
			w.fail(stuck, "%d queued and %d in flight; first client that waits: %d", stats.Queued, stats.Inflight, busy)
		}
	}
}

// endEverything deletes the retained values and ends the sessions, after which
// the broker must hold nothing, nor after a restart.
func (w *world) endEverything() {
	for _, c := range w.clients {
		c.connectWith(true, 0, false)
	}
	w.drain()
	w.sleep(2100) // until closed connections have let go of their output, which may fill a small budget
	w.exchange()
	for _, topic := range retainedTopics {
		c := w.clients[0]
		c.send(c.newMessage(topic, 1, true, true))
	}
	w.exchange()
	for _, c := range w.clients {
		c.disconnect()
	}
	for range 2 {
		for range 10 {
			w.exchange()
			w.sleep(300)
		}
		w.checkEmpty()
		if oneIn(w.rand, 2) {
			w.checkStoreShrinks()
		}
		w.cutPower()
	}
	w.finishWork()
	w.checkStoreShrinks()
}
