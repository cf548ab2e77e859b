// Package commits says when a shard asks the log for a commit. A sync costs as much as dozens of messages,
// so a shard asks for as few as it can:
//
//   - A record that a reply waits for is committed at the end of the turn.
//   - So is the publish of a client that goes at the pace of the commits, as a lone or a busy one does.
//   - Any other publish waits until gatherTime has passed since the last commit was asked for. On a quiet
//     broker it has. In a fleet, the devices that send meanwhile share the sync.
//
// A Schedule belongs to its shard's loop. Times are in milliseconds.
package commits

import (
	"math"
	"sync/atomic"

	"github.com/weirmq/weir/engine/internal/durable/log"
)

const (
	gatherTime = 5
	// pacedWithin is the most commits between two publishes of a client that goes at their pace.
	pacedWithin = 4
	never       = math.MaxInt64
)

// Schedule is where one shard stands with the log.
type Schedule struct {
	// Synced is the newest ticket whose deliveries the shard has applied, and Appended the newest
	// under which it has appended.
	Synced, Appended log.Ticket
	urgent           bool
	due              int64
	lastAsked        *atomic.Int64
}

// New returns a schedule with nothing due. All shards share lastAsked, which is when one last asked for
// a commit that something waited for.
func New(lastAsked *atomic.Int64) Schedule { return Schedule{due: never, lastAsked: lastAsked} }

// NoteAppend has the record with a ticket committed at the end of the turn.
func (s *Schedule) NoteAppend(ticket log.Ticket) log.Ticket {
	s.Appended, s.urgent = ticket, true
	return ticket
}

// NotePublish is NoteAppend for a publish, which may wait. previous is its publisher's fence.
func (s *Schedule) NotePublish(ticket, previous log.Ticket) log.Ticket {
	if previous != ticket && previous+pacedWithin >= ticket {
		return s.NoteAppend(ticket)
	}
	if s.Appended = ticket; s.due == never {
		s.due = s.lastAsked.Load() + gatherTime
	}
	return ticket
}

// NoteSynced follows a commit. That of another shard may have taken the publishes that were waiting.
func (s *Schedule) NoteSynced(ticket log.Ticket) {
	if s.Synced = ticket; s.Appended <= ticket {
		s.due = never
	}
}

// IsGathering reports that publishes wait for others to share their commit.
func (s *Schedule) IsGathering() bool { return s.due != never }

// GathersUntil returns when they have waited enough, or the largest time.
func (s *Schedule) GathersUntil() int64 { return s.due }

// IsCommitDue reports whether the shard should ask now.
func (s *Schedule) IsCommitDue(now int64) bool { return s.urgent || now >= s.due }

// NoteRequest comes before the shard asks. It calls rideAlong to append what nothing waits for.
func (s *Schedule) NoteRequest(now int64, rideAlong func()) {
	if s.urgent || s.IsGathering() {
		s.lastAsked.Store(now)
	}
	rideAlong()
	s.urgent, s.due = false, never
}
