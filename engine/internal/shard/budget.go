package shard

import (
	"cmp"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/weirmq/weir/engine/internal/drop"
)

// shedRounds bounds the rounds of shedding in one turn.
const shedRounds = 32

// A budget is a limit on memory that all shards share. When it is passed, the
// shards that hold the most give some back.
type budget struct {
	limit int64
	used  []paddedCounter
}

type paddedCounter struct {
	atomic.Int64
	_ [56]byte
}

func (b *budget) init(limit int64, shards int) {
	b.limit, b.used = limit, make([]paddedCounter, shards)
}

// target notes what a shard holds, and returns how much it may keep. That is
// less than it holds only when the limit is passed, and then a tenth less than
// needed, so that looking for the largest holders stays rare.
func (b *budget) target(s *Shard, used int64) int64 {
	grown := used > b.used[s.index].Swap(used)
	share := b.limit / int64(len(b.used))
	if used < share/64 {
		return used
	}
	var total int64
	for i := range b.used {
		total += b.used[i].Load()
	}
	if total <= b.limit {
		return used
	}
	sizes := make([]int64, len(b.used))
	for i := range b.used {
		sizes[i] = b.used[i].Load()
	}
	level := waterLevel(sizes, total-b.limit+b.limit/10)
	// Only growth rings others, or two shards that can free nothing would ring each
	// other for ever.
	for i := range b.used {
		if grown && i != s.index && b.used[i].Load() > level {
			s.hub.Ring(i)
		}
	}
	return min(used, level)
}

func (s *Shard) queueMemory() int64 { return s.table.Memory() + s.blocked.bytes }

func (s *Shard) keepLimits() {
	s.keepOfflineLimit()
	if target := s.hub.inputBudget.target(s, s.inputBytes); target < s.inputBytes {
		s.closeLargestInputs(target)
		s.hub.inputBudget.used[s.index].Store(s.inputBytes)
	}
	if target := s.hub.queueBudget.target(s, s.queueMemory()); target < s.queueMemory() {
		s.shedMemory(target)
		s.hub.queueBudget.used[s.index].Store(s.queueMemory())
	}
}

func (s *Shard) closeLargestInputs(target int64) {
	var holders []*Conn
	for _, c := range s.clients {
		if c != nil && c.conn != nil && c.conn.charged > 0 {
			holders = append(holders, c.conn)
		}
	}
	slices.SortFunc(holders, func(a, b *Conn) int { return cmp.Compare(b.charged, a.charged) })
	for _, c := range holders {
		if s.inputBytes <= target {
			return
		}
		c.close(closeMaxInputMemory, fmt.Sprintf("partly received packets have reached limits.max_input_memory, and this one of %d bytes is among the largest", c.need))
	}
}

// waterLevel returns the size to which the largest of sizes must be cut for their
// sum to fall by excess.
func waterLevel(sizes []int64, excess int64) int64 {
	slices.SortFunc(sizes, func(a, b int64) int { return cmp.Compare(b, a) })
	var sum int64
	for i, size := range sizes {
		sum += size
		if level := (sum - excess) / int64(i+1); i+1 == len(sizes) || level >= sizes[i+1] {
			return max(0, level)
		}
	}
	return 0
}

// shedMemory cuts the largest queues from their heads. Queues share messages, so
// cutting may free less than it seems to: then the next round cuts more.
func (s *Shard) shedMemory(target int64) {
	type holder struct {
		client           *client
		queued, inflight int64
	}
	sharing := 1.0
	for round := 0; round < shedRounds && s.queueMemory() > target; round++ {
		var holders []holder
		var sizes []int64
		for _, c := range s.clients {
			if c == nil {
				continue
			}
			queued, inflight := c.session.Memory()
			if c.conn != nil {
				inflight += c.conn.blocked.cost()
			}
			if queued+inflight > 0 {
				holders, sizes = append(holders, holder{c, queued, inflight}), append(sizes, queued+inflight)
			}
		}
		before := s.queueMemory()
		level := waterLevel(sizes, int64(float64(before-target)*sharing))
		for _, h := range holders {
			switch {
			case h.queued+h.inflight <= level || s.queueMemory() <= target:
			case h.queued > 0:
				s.shed(h.client, float64(max(0, level-h.inflight))/float64(h.queued), drop.MaxQueueMemory)
			default:
				s.shedWindow(h.client)
			}
		}
		if before == s.queueMemory() && level == 0 {
			return
		}
		sharing *= min(8, max(1, float64(before-target)/float64(max(1, before-s.queueMemory()))))
	}
}

func (s *Shard) shed(c *client, keep float64, reason drop.Reason) {
	c.session.Shed(keep, reason)
	if s.changed(c); c.conn != nil {
		c.conn.markDirty()
	}
}

// shedWindow frees what has been sent to a client and not taken or acknowledged.
// That cannot be done under a connection, which counts on the window.
func (s *Shard) shedWindow(c *client) {
	if conn := c.conn; conn != nil {
		c.endReason = drop.MaxQueueMemory
		conn.close(closeMaxQueueMemory, "messages that are unread or unacknowledged have reached limits.max_queue_memory, and this client has the most")
		if c.endReason = drop.SessionEnded; conn.blocked != nil {
			conn.release() // a client that does not read will not see the DISCONNECT
		}
		if c.session.Durable() {
			return // what it still holds may now be little
		}
	}
	c.session.ShedWindow(drop.MaxQueueMemory)
	s.changed(c)
}
