package shard

// The memory of queues is bounded without dropping an acknowledged message. A queue that is on the
// disk keeps only its head and its window here, and is never a cause for refusal. As memory runs
// short, in this order:
//
//  1. From three quarters of the limit, the largest holders of QoS 0 messages lose some. Heads and
//     windows become short, and sessions that do not persist spill sooner (queueing.go).
//  2. A QoS 1 or 2 publish is refused if a recipient whose queue is in memory already holds
//     more than four times what is still free. So one dead consumer stops at about four fifths
//     of the limit and other traffic goes on, while many equal ones can use nearly all of it.
//     Wills may take it a twentieth further.
//  3. From two parts in reserveShare below the limit, connections that sit on unread
//     output are closed if that loses no acknowledged message.
//  4. The last part is only for sessions that are online, wills and deletions of
//     retained values.
//  5. At the limit every such publish is refused.
//
// Publishers are refused and not made to wait, since the acknowledgements that would
// free memory may be behind their own input.

import (
	"sync/atomic"

	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/route"
	"github.com/weirmq/weir/engine/internal/shard/memory"
)

const (
	// closingPause is the least time, in milliseconds, between two searches for
	// connections to close.
	closingPause = 100
	// flightCost is what a message in a window takes beyond its reference, there and in the
	// durable state.
	flightCost = 32
	// shortWindow is the most that is in flight from a queue on the disk while memory is short.
	shortWindow = 16
)

func (s *Shard) queueMemory() int64 {
	return s.Table.Memory() + flightCost*s.Env.Inflight + s.Unread.Bytes
}

// queuesOnDisk reports whether the session's further QoS 1 and 2 messages can wait on the disk.
func (sess *Session) queuesOnDisk() bool {
	return sess.Queueing != route.InMemory && !sess.State.HoldsAll()
}

// FitWindow sets how many messages a session may have in flight, before it sends. Nothing else
// bounds what the windows of many clients draw from the disk.
func (s *Shard) FitWindow(sess *Session) {
	if sess.IsLocal() { // a bridge sets its own
		return
	}
	limit := int(sess.Window)
	if s.holdings != nil && sess.queuesOnDisk() {
		limit = min(limit, shortWindow)
	} else if sess.State.Lags() {
		limit = min(limit, int(s.Env.Drain))
	}
	sess.State.SetLimit(limit)
}

// reportMemory tells the other shards what this one holds, and whether that has grown.
func (s *Shard) reportMemory() (grown bool) {
	own, used := &s.Hub.Queues.Shards[s.Index], s.queueMemory()
	own.QoS0.Store(min(used, s.Env.QoS0Cost))
	return used > own.Used.Swap(used)
}

func (s *Shard) keepQueueMemory() {
	b, grown := &s.Hub.Queues, s.reportMemory()
	wasShort := b.Short.Load()
	if !wasShort && s.holdings == nil && s.queueMemory() < b.ShardReserve() {
		return // too little to be worth reading the other shards' figures
	}
	total := b.Total()
	if total > b.ShortFrom() {
		s.shedQoS0(total-b.Relieved(), grown)
		s.closeUnread(b.Total() - b.ClosingFrom())
		total = b.Total()
	}
	s.Hub.Room.Memory.Notice(total)
	short := total > b.ShortFrom() || wasShort && total > b.Relieved()
	switch {
	case !short:
		s.setHoldings(nil)
	case s.holdings == nil:
		s.listHoldings()
	}
	if short != wasShort && b.Short.CompareAndSwap(wasShort, short) {
		for i := range b.Shards {
			s.Hub.Wake(i)
		}
	}
}

func (s *Shard) setHoldings(holdings []atomic.Int64) {
	own := &s.Hub.Queues.Shards[s.Index]
	s.holdings = holdings
	if holdings == nil {
		own.Holdings.Store(nil)
		return
	}
	own.Holdings.Store(new(holdings))
}

// listHoldings makes a list with room for further sessions.
func (s *Shard) listHoldings() {
	holdings := make([]atomic.Int64, len(s.sessions)+len(s.sessions)/4+1)
	for i, sess := range s.sessions {
		if sess != nil {
			holdings[i].Store(sess.holding())
		}
	}
	s.setHoldings(holdings)
}

// noteHolding keeps the list current. There must be one.
func (s *Shard) noteHolding(sess *Session) {
	if int(sess.Index) >= len(s.holdings) {
		s.listHoldings()
		return
	}
	s.holdings[sess.Index].Store(sess.holding())
}

// holding is what admits compares with the free memory. A session that is offline counts as holding
// enough to be refused once only the reserve is free.
func (sess *Session) holding() int64 {
	if sess.queuesOnDisk() {
		return memory.OnDisk
	}
	if !sess.Online {
		return sess.State.OwedCost() + memory.HoldingFactor*sess.Home.Hub.Queues.Reserve()
	}
	return sess.State.OwedCost()
}

// shedQoS0 frees this shard's part of excess, from the largest holders of all shards.
func (s *Shard) shedQoS0(excess int64, grown bool) {
	b := &s.Hub.Queues
	own, level := b.Shards[s.Index].QoS0.Load(), b.QoS0Level(excess)
	for i := range b.Shards {
		// Only growth wakes others, or two shards that can free nothing would wake each
		// other for ever.
		if grown && i != s.Index && b.Shards[i].QoS0.Load() > max(level, b.ShardReserve()) {
			s.Hub.Wake(i)
		}
	}
	if own <= max(level, b.ShardReserve()) {
		return
	}
	var holders []*Session
	var most int64
	for _, sess := range s.sessions {
		if sess != nil && sess.State.QoS0Cost() > 0 {
			holders, most = append(holders, sess), max(most, sess.State.QoS0Cost())
		}
	}
	// Queues share messages, so what a cut frees shows only afterwards.
	for target := s.queueMemory() - (own - level); s.queueMemory() > target && s.Env.QoS0Cost > b.ShardReserve()/2; {
		most = most * 7 / 8
		for _, sess := range holders {
			if sess.State.QoS0Cost() > most {
				sess.State.ShedQoS0(most, drop.MaxQueueMemory)
				sess.Touch()
			}
		}
	}
	s.reportMemory()
}

// closeUnread frees up to excess of the output that sockets have not taken.
func (s *Shard) closeUnread(excess int64) {
	target := max(s.Unread.Bytes-excess, s.Hub.Queues.ShardReserve())
	if s.Unread.Bytes > target && s.Env.Now >= s.closingDue {
		s.closingDue = s.Env.Now + closingPause
		s.connections.CloseUnread(target)
		s.reportMemory()
	}
}

// Refusing returns the bound that has no room for a QoS 1 or 2 message to the session.
func (sess *Session) Refusing() drop.Reason {
	s := sess.Home
	own := []message.ShardTargets{{Shard: s.Index, Targets: []message.Target{
		{Session: sess.Session, Index: sess.Index, Options: message.NewOptions(1, false, 0)},
	}}}
	switch b, overgrown := &s.Hub.Queues, s.Store.Overgrown(); {
	case b.Short.Load() && !b.Admits(own, 0, 0):
		return drop.MaxQueueMemory
	case overgrown != nil && overgrown.Sessions[sess.Session]:
		return overgrown.Bound
	case sess.Queueing != route.InMemory:
		return s.Store.Admit(1)
	}
	return drop.None
}

// QueueMemory returns what all queues hold, and the most that they may.
func (h *Hub) QueueMemory() (used, limit int64) { return h.Queues.Total(), h.Queues.Limit }

// IsMemoryShort reports whether queues hold so much that a publish may be refused.
func (h *Hub) IsMemoryShort() bool { return h.Queues.Short.Load() }
