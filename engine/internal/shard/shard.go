package shard

import (
	"math"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/engine/internal/base/hangup"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/base/wheel"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/engine/internal/session"
	"github.com/weirmq/weir/engine/internal/shard/commits"
	"github.com/weirmq/weir/engine/internal/shard/departures"
	"github.com/weirmq/weir/engine/internal/shard/dispatch"
	"github.com/weirmq/weir/engine/internal/shard/ledger"
	"github.com/weirmq/weir/engine/internal/shard/mailbox"
	"github.com/weirmq/weir/engine/internal/shard/memory"
	"github.com/weirmq/weir/engine/internal/shard/names"
	"github.com/weirmq/weir/engine/internal/shard/roster"
	"github.com/weirmq/weir/engine/internal/shard/stats"
	"github.com/weirmq/weir/engine/internal/shard/tracing"
	"github.com/weirmq/weir/engine/internal/shard/tuning"
)

const (
	// Never is the time of a deadline that is not set.
	Never = math.MaxInt64
	// stallPoll is how often, in milliseconds, stalled publishers are looked at.
	stallPoll = 1
)

// Timed is what a timer belongs to.
type Timed interface{ Timeout() }

// Connections is a shard's connections, which the layer above owns. The shard calls it a
// few times a turn, and knows of a single connection only that its session is online.
type Connections interface {
	// ResumeInput lets the connections go on whose input no longer has to wait.
	ResumeInput()
	// Confirm releases what waited for a ticket up to synced.
	Confirm(synced log.Ticket)
	// Flush writes to the connections of these sessions, and to all that have replies.
	// It must give no session more to send, since the list is emptied afterwards.
	Flush(ready []*Session)
	// KeepInputLimit closes connections that leave a packet unfinished while input memory is short.
	KeepInputLimit()
	// CloseUnread closes connections, where that loses no acknowledged message, until
	// the shard's unread output is down to target.
	CloseUnread(target int64)
	// EndTurn reports whether a connection has more to write.
	EndTurn() (more bool)
	// WaitsForBroker reports whether input waits for something that will not wake the shard.
	WaitsForBroker() bool
	// TakeOver closes a session's connection in favour of one on another node.
	TakeOver(*Session)
	// Evict does that for a session that is no longer this node's, and Void to the connections that it has had: they
	// are not sent the replies that wait for the log.
	Evict(sess *Session, cause hangup.Cause, detail string)
	Void(session uint64)
}

// Bind gives the shard its connections, before its first turn.
func (s *Shard) Bind(connections Connections) { s.connections = connections }

// Shard is one loop's sessions. Unless a method says otherwise, it is called only on that loop.
type Shard struct {
	Hub         *Hub
	Config      *tuning.Config
	Log         *log.Log
	Store       *store.Store
	Index       int
	Loop        Loop
	connections Connections
	// InCluster says that the log is a cluster's. Every session is then durable, and fed by streams.
	InCluster bool

	commits.Schedule
	dispatch.Dispatcher
	mailbox mailbox.Mailbox
	inbox   []message.Delivery

	Env    session.Env
	Table  *message.Table
	Output *message.Output
	Timers *wheel.Wheel[Timed]
	// alarm is when the loop is set to wake.
	alarm int64

	// sessions is indexed by route.Recipient.Index, and has nil for free places.
	sessions    []*Session
	freeIndexes []uint32
	names       names.Table
	Roster      roster.Roster
	// remnants has the ended sessions that still hold shared groups' messages.
	remnants map[uint64]*Session
	// adopting has what is left to do for each session that IsAdopting, and evicting is the one that is leaving.
	adopting map[*Session]func()
	evicting *Session

	// lastEnd is the ticket of the last session end that was logged here.
	lastEnd log.Ticket

	// The work lists. Each member has a flag that says it is on the list.
	ready          []*Session // may have something to send
	journaled      []*Session // have progress to log
	handing        []*Session // have messages for other members of their groups
	awaitingBodies []*Session // wait for bodies
	awaitingPages  []*Session // wait for pages
	dropping       []*Session // have counts of drops to log

	handOvers handOvers

	// The first two are explained in commits.go.
	journalDue, syncDue, handOverDue int64
	// dropsDue is when to log those counts, which is never before dropsFrom.
	dropsDue, dropsFrom int64
	// reported sums the arrivals that the store has told of.
	reported message.Tally
	// sweptUntil is the time that passes for expiry have used up.
	sweptUntil int64
	// reading and paging say that a read of bodies, or of pages, is under way.
	reading, paging bool
	spillCost       int64
	// draining counts the sessions that are online and have had a page of a backlog that they still have.
	draining int
	// retainedExpiry is armed on the shard that last stored an expiring value.
	retainedExpiry wheel.Timer[Timed]

	// departureTimer is armed while departures has anything to do.
	departures     departures.Queue[*Session]
	departureTimer wheel.Timer[Timed]

	// Traces is nil while there is none.
	Traces tracing.List

	// holdings is the shard's copy of memory.Share.Holdings.
	holdings []atomic.Int64
	// closingDue is when closeUnread may search again, and lossesDue when the period of
	// Env.Losses ends.
	closingDue, lossesDue int64

	// book has what the sessions hold apart from messages. reviewTimer is armed unless churn is idle.
	book        ledger.Book
	churn       *ledger.Churn
	reviewTimer wheel.Timer[Timed]

	Unread    memory.Unread
	topicKeys bool
	Counts    stats.Sample

	// Scratch space.
	batch, viaBatch session.Batch
	progress        record.Progress
	pageRefs        []message.Ref
}

func newShard(h *Hub, index int, loop Loop, shards int, cacheBytes int64) *Shard {
	config := h.Settings.Load()
	now := config.Clock.Now()
	table := message.NewTable(cacheBytes)
	s := &Shard{
		Hub: h, Config: config, Log: h.Log, Store: h.Store, Index: index, Loop: loop,
		Schedule: commits.New(&h.commitAsked),
		Env:      session.Env{Table: table, Retained: &h.system, InCluster: config.InCluster, Now: now},
		Table:    table, Output: message.NewOutput(table),
		Timers: wheel.New[Timed](now), alarm: Never,
		journalDue: Never, syncDue: Never, handOverDue: Never, lossesDue: Never, dropsDue: Never,
		remnants:  make(map[uint64]*Session),
		handOvers: handOvers{toRead: make(map[string]int64), deserted: make(map[string]bool)},
		topicKeys: config.NeedsTopicKeys(), InCluster: config.InCluster, adopting: make(map[*Session]func()),
	}
	s.mailbox.Init(config.MaxQueueMemory, shards)
	h.Add(&s.Dispatcher, dispatch.Home{
		Env: &s.Env, Commits: &s.Schedule, Roster: &s.Roster, Mailbox: &s.mailbox,
		Wake: loop.Wake, SweepValues: s.sweepRetained, KeepBridgeState: s.announceBridge,
	}, config, shards)
	s.book.Ledger, s.reviewTimer.Owner = h.Ledger, churnReviewer{s}
	s.churn = ledger.NewChurn(&s.book, churnReviewer{s})
	s.retainedExpiry.Owner, s.departures.Waves = retainedSweeper{s}, &h.waves
	s.fitHeads()
	return s
}

// Tick reads the clock into Env.Now, which stands still between two ticks.
func (s *Shard) Tick() { s.Env.Now = s.Config.Clock.Now() }

// Turn does all that reading has left to do, and writes each socket that has
// something to be written.
func (s *Shard) Turn() {
	s.Tick()
	s.Env.Scanned = 0
	s.connections.ResumeInput()
	s.Timers.Advance(s.Env.Now, func(t *wheel.Timer[Timed]) { t.Owner.Timeout() })
	s.PostOutboxes()
	s.commit() // first, so that the sync runs beside the writes

	// The ticket is read before the mail, which then has all that it covers.
	synced := s.Log.Synced()
	deliveries, tasks := s.mailbox.Take(s.inbox)
	s.SentHome = false
	s.Tick()
	s.apply(deliveries)
	s.inbox = message.Recycle(deliveries)
	if synced != s.Synced {
		s.NoteSynced(synced)
		s.connections.Confirm(synced)
	}
	s.flush()
	for _, task := range tasks {
		task()
		s.Tick() // a task can be long
	}
	s.handOver()
	s.keepLimits()
	s.readPages()
	s.flush()

	s.logLosses()
	s.readAhead()
	s.Table.Evict()
	s.Output.EndTurn()
	s.PostOutboxes()
	s.commit()
	s.scheduleTurn()
}

// flush has the connections write.
func (s *Shard) flush() {
	for _, sess := range s.ready {
		sess.ready = false
	}
	s.connections.Flush(s.ready)
	s.ready = Emptied(s.ready)
}

func (s *Shard) keepLimits() {
	s.keepOfflineLimit()
	s.connections.KeepInputLimit()
	s.keepQueueMemory()
	s.fitHeads()
	s.Hub.Room.Disk.Notice(s.Store.Size())
}

func (s *Shard) scheduleTurn() {
	if more := s.connections.EndTurn(); more || s.SentHome || len(s.ready) > 0 || s.handOverDue == 0 || !s.paging && len(s.awaitingPages) > 0 {
		s.Loop.Wake()
		return
	}
	next := min(s.GathersUntil(), s.journalDue, s.syncDue, s.handOverDue, s.lossesDue, s.dropsDue)
	if deadline, ok := s.Timers.Next(); ok {
		next = min(next, deadline)
	}
	if s.connections.WaitsForBroker() {
		next = min(next, s.Env.Now+stallPoll)
	}
	if s.alarm <= s.Env.Now {
		s.alarm = Never
	}
	// An alarm that has become needless is left to go off: that costs less than
	// moving it every turn.
	if next < s.alarm {
		s.Tick()
		s.alarm = min(next, s.Env.Now+time.Hour.Milliseconds())
		s.Loop.WakeAfter(time.Duration(s.alarm-s.Env.Now) * time.Millisecond)
	}
}

// Emptied returns a work list with no members, which pins none.
func Emptied[T any](list []*T) []*T {
	clear(list)
	return list[:0]
}

type retainedSweeper struct{ shard *Shard }

// retainedSweep is the least time, in milliseconds, between two sweeps, each of
// which takes the lock on all retained values.
const retainedSweep = 100

func (r retainedSweeper) Timeout() {
	s := r.shard
	next := s.Store.ExpireValues(s.Env.Now)
	if s.Appended > s.Synced { // the value that it was set for may have yet to be applied
		next = s.Env.Now
	}
	if next != 0 {
		s.sweepRetained(max(next, s.Env.Now+retainedSweep))
	}
}

func (s *Shard) sweepRetained(at int64) {
	if !s.retainedExpiry.Pending() || at < s.retainedExpiry.Deadline() {
		s.Timers.Set(&s.retainedExpiry, at)
	}
}
