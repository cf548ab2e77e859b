// Package session is one session's protocol state: its subscriptions, its queue,
// its window and its QoS 2 exchanges. It has no I/O, clock, lock or goroutine.
// The shard feeds it events and carries out what it asks for: writing packets,
// logging its Progress, and reading pages of its queue and bodies from disk.
//
// A Session and its Env belong to one shard. Each message in a queue or a window holds one
// reference in the Env's table, which the session gives up when the message leaves.
//
// # Invariants
//
//   - Messages leave the queue in the order in which they came, whatever their QoS.
//   - Messages on the wire <= the connection's limit, and no two in the window share an id.
//   - A message is resent under the packet id that it was first sent under.
//   - The stored messages of a queue ascend by number, and each is reported once as it leaves.
//   - Every message that leaves without being delivered is counted under a reason.
package session

import (
	"math"

	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/session/drops"
	"github.com/weirmq/weir/engine/internal/session/filters"
	"github.com/weirmq/weir/engine/internal/session/journal"
	"github.com/weirmq/weir/engine/internal/session/quota"
)

// Env is what the sessions of one shard share.
type Env struct {
	Table    *message.Table
	Retained RetainedValues
	// InCluster says that a session may be restored from another node's records.
	InCluster bool
	// Now is the shard's time in milliseconds.
	Now int64
	// Head is how many stored messages a session that is online keeps in memory. It is at least 1.
	Head int32
	// Drain, unless 0, bounds a page for the head while many sessions read theirs.
	Drain int32
	// Scanned counts the retained topics looked at. The shard clears it each turn.
	Scanned int

	// Dropped counts every message that a session did not deliver.
	Dropped drop.Counts
	// Losses has those of them that were owed at QoS 1 or 2, for the log.
	Losses drop.Losses
	// Waiting and WaitingBytes sum the queues, Inflight the windows.
	Waiting      int64
	WaitingBytes int64
	Inflight     int64
	// QoS0Cost sums Session.QoS0Cost.
	QoS0Cost int64

	// Watch, unless nil, is told of each drop. The topic is nil if it is on disk.
	Watch func(name string, topic []byte, reason drop.Reason)

	dropBook    drops.Book
	stagedBytes int64
	scratch     []message.Ref
	// lastReplay is at least the id of any session's cursor.
	lastReplay uint64
}

// Session is the state that outlives a connection. What a delivery touches comes first.
type Session struct {
	env     *Env
	caps    *quota.Caps
	backlog *backlog // nil while the whole queue is in memory
	rare    *rare

	access   access
	durable  bool
	online   bool
	ended    bool
	keepsAll bool
	gaps     drops.Gaps

	queue   queue
	window  window
	journal journal.Journal

	// Name, unless nil, is the client id, which the session only passes on to its Env.
	Name          *string
	policy        *acl.Policy
	subscriptions filters.Set
}

// Init readies an empty, offline session. A durable one reports its Progress.
func (s *Session) Init(env *Env, caps *quota.Caps, durable bool) {
	*s = Session{Name: s.Name, env: env, caps: caps, durable: durable}
}

// Caps returns the session's caps.
func (s *Session) Caps() *quota.Caps { return s.caps }

// SetCaps replaces the caps, and applies them to what waits.
func (s *Session) SetCaps(caps *quota.Caps) {
	if s.caps != caps {
		s.caps = caps
		if b := s.backlog; b != nil && s.HoldsAll() && !s.online {
			s.unload() // so that every message comes with its topic
		} else if b != nil {
			b.wholeThrough = 0
		}
		s.reindexTopics()
	}
}

// Trim applies caps that have been lowered to an offline session's queue.
func (s *Session) Trim() {
	s.dropExcess()
	s.spill()
}

// Durable reports whether the session's state is logged.
func (s *Session) Durable() bool { return s.durable }

// Ended reports whether End has been called.
func (s *Session) Ended() bool { return s.ended }

// Attach starts a connection that takes limit messages at once. It returns the
// packet ids whose PUBREL must be resent; Send resends the rest [MQTT-4.4.0-1].
// The caller logs the session's Progress before anything goes out.
func (s *Session) Attach(limit int) (released []uint16) {
	if b := s.backlog; b != nil {
		if b.sliced {
			s.unload()
		}
		b.passes = passes{}
	}
	s.online, s.journal.Diverged = true, false
	w := &s.window
	w.limit = int32(limit)
	for p := w.flights.Head(); p != w.flights.Tail(); p++ {
		if f := w.flights.At(p); f.is(flightLive) && f.is(flightReleased) {
			w.putOnWire(f)
			released = append(released, f.id)
		}
	}
	return released
}

// Detach ends the connection. QoS 0 messages do not wait for the next one.
func (s *Session) Detach() {
	s.online = false
	w := &s.window
	for p := w.flights.Head(); p != w.flights.Tail(); p++ {
		switch f := w.flights.At(p); {
		case !f.is(flightLive):
		case f.id == 0:
			s.dropped(f.ref.Slot, drop.OfflineQoS0)
			s.finish(f)
		default:
			f.flags &^= flightOnWire
		}
	}
	w.onWire, w.unsent = 0, w.open
	w.trim()
	for _, r := range s.replays() {
		r.releaseBatch(s.env.Table)
	}
	for q := range s.queues {
		if q.waitingQoS0 > 0 { // or each disconnection would walk a queue of any length
			s.removeFrom(q, drop.OfflineQoS0, func(ref message.Ref) bool { return ref.Options.QoS() == 0 })
		}
	}
	s.dropExcess()
	if s.backlog != nil && !s.HoldsAll() {
		s.unload()
	}
	s.spill()
	s.Rest()
}

// Rest gives back the buffers that an idle session does not need.
func (s *Session) Rest() {
	s.queue.refs.Fit()
	s.window.flights.Fit()
	s.journal.Rest()
	s.restRare()
}

// End drops everything, except the QoS 1 and 2 messages of shared groups that
// another member may take: those stay for HandOver. The caller has logged the
// session's Progress, and logs its end, which says all that happens here.
// The references of a long queue are left for the table's ReleaseAbandoned.
func (s *Session) End(reason drop.Reason) {
	table, w := s.env.Table, &s.window
	s.ended = true
	s.clearDrops()
	isShared := func(ref message.Ref) bool { return ref.Options.QoS() > 0 && table.Via(ref.Slot).Group() != "" }
	for p := w.flights.Head(); p != w.flights.Tail(); p++ {
		switch f := w.flights.At(p); {
		case !f.is(flightLive):
		case f.is(flightReleased):
			s.finish(f)
		case f.ref.Options.QoS() != 1 || !isShared(f.ref): // [MQTT-4.8.2-5]
			s.lose(f.ref, reason)
			s.finish(f)
		}
	}
	w.trim()
	s.caps, s.keepsAll, s.queue.topics = quota.Uncapped, false, nil
	if b := s.backlog; b != nil {
		s.bringForward(math.MaxUint64)
		ordinary := b.stored.Minus(b.shared)
		s.loseMany(ordinary.Messages, reason)
		s.countStored(ordinary.Times(-1), false)
		b.owed, b.passes = 0, passes{}
	}
	if q := &s.queue; q.waiting > message.ReleaseStep && q.shared == 0 {
		s.abandonQueue(reason)
	}
	for p, ref := range s.queue.all() {
		if !isShared(ref) {
			s.lose(ref, reason)
			s.unlink(&s.queue, p, ref, table.At(ref.Slot))
			table.Release(ref.Slot)
		}
	}
	for _, r := range s.replays() {
		r.releaseBatch(table)
	}
	*s = Session{Name: s.Name, env: s.env, caps: quota.Uncapped, queue: s.queue, backlog: s.backlog, window: s.window, durable: s.durable, ended: true}
	s.tidy()
	s.unload()
	s.Rest()
}

// abandonQueue drops all that waits in memory without a look at any message.
func (s *Session) abandonQueue(reason drop.Reason) {
	q, env := &s.queue, s.env
	s.loseMany(int64(q.waiting-q.waitingQoS0), reason)
	if q.waitingQoS0 > 0 {
		s.recordDrop(drops.Victim{}, reason, uint64(q.waitingQoS0))
	}
	env.Waiting, env.WaitingBytes, env.QoS0Cost = env.Waiting-int64(q.waiting), env.WaitingBytes-q.bytes, env.QoS0Cost-q.qos0
	env.Table.Abandon(q.refs)
	*q = queue{}
}

// HasReceived reports whether an incoming QoS 2 message with this id has been
// taken and not yet released, which makes another one a duplicate.
func (s *Session) HasReceived(id uint16) bool {
	_, ok := s.received()[id]
	return ok
}

// Received returns the number of incoming QoS 2 exchanges that are open.
func (s *Session) Received() int { return len(s.received()) }

// Receive opens an incoming QoS 2 exchange.
func (s *Session) Receive(id uint16) {
	r := s.needRare()
	if r.received == nil {
		r.received = make(map[uint16]struct{})
	}
	r.received[id] = struct{}{}
}

// Pubrel closes an incoming QoS 2 exchange, and reports whether it was open.
func (s *Session) Pubrel(id uint16) bool {
	open := s.HasReceived(id)
	delete(s.received(), id)
	return open
}
