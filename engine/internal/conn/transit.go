package conn

// A packet that has been acted on still takes memory, in the log until its sync and in the
// mailboxes until it is queued. Those have bounds of their own, but a publisher learns that
// they are behind only from its publish, so each could add one packet more. A large packet
// that does so stays charged to the budget until they have caught up. While a shard has too
// many such, its other large packets wait in their buffers, where they cost least.

import (
	"slices"

	"github.com/weirmq/weir/engine/internal/conn/budget"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/shard/mailbox"
)

// smallPacket is the largest packet that never waits for memory.
const smallPacket = 4 << 10

// leastSwamped is the least that must wait for the log before a CONNECT is refused. One large publish
// does not reach it.
const leastSwamped = 32 << 20

// wouldSwampLog reports whether a CONNECT must be logged, and the log is far behind. Stalling its
// connection would not help: a client can add a record with each new one.
func (s *Set) wouldSwampLog(a *shard.Attachment) bool {
	return !a.Local && (a.Expiry > 0 || a.Will != nil || s.Config.Events || s.InCluster) && s.Log.Pending() > max(leastSwamped, s.server.inputBudget.Limit()/2)
}

// A backlog is what must catch up: mailbox if it is not nil, and the log if log is set.
type backlog struct {
	mailbox *mailbox.Mailbox
	log     bool
}

func (s *Set) isBehind(b backlog) bool {
	return b.mailbox != nil && b.mailbox.IsBehind() || b.log && s.Store.IsBehind()
}

// transit is a shard's large packets that have added to a backlog. They stay when their
// connections close.
type transit struct {
	packets []transitPacket
	bytes   int64
	share   budget.Share
}

type transitPacket struct {
	backlog
	size int64
}

func (s *Set) transitIsFull() bool { return s.transit.bytes > s.inputPart/8 }

// chargeTransit follows a large packet that has stalled its connection.
func (s *Set) chargeTransit(b backlog, size int) {
	if b != (backlog{}) {
		s.transit.packets = append(s.transit.packets, transitPacket{b, int64(size)})
		s.addTransit(int64(size))
	}
}

// releaseTransit frees what was charged for the backlogs that have cleared.
func (s *Set) releaseTransit() {
	if len(s.transit.packets) == 0 {
		return
	}
	var freed int64
	s.transit.packets = slices.DeleteFunc(s.transit.packets, func(p transitPacket) bool {
		if s.isBehind(p.backlog) {
			return false
		}
		freed += p.size
		return true
	})
	if freed > 0 {
		s.addTransit(-freed)
	}
}

func (s *Set) addTransit(bytes int64) {
	s.transit.bytes += bytes
	s.Counts.InputMemory += bytes
	s.server.inputBudget.Set(&s.transit.share, s.transit.bytes)
}

// KeepInputLimit implements shard.Connections. The limit is kept before input is read, so all
// that is left to do is to free what the turn has queued.
func (s *Set) KeepInputLimit() { s.releaseTransit() }
