package shard

import (
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
)

// A sync costs as much as dozens of messages, so the shard asks for as few as it can:
//
//   - A record that a reply waits for is committed at the end of the turn.
//   - So is the publish of a client that goes at the pace of the commits, as a lone or a busy one does.
//   - Any other publish waits until gatherTime has passed since the last commit was asked for. On a quiet
//     broker it has. In a fleet, the devices that send meanwhile share the sync.
//   - Progress rides along. If nothing comes, it is written after journalDelay, which keeps it through the
//     death of the process, and synced after syncDelay.

const (
	// These are in milliseconds.
	gatherTime   = 5
	journalDelay = 5
	syncDelay    = 100
	// sharedJournalDelay is journalDelay in a cluster, where a commit costs every node a sync.
	sharedJournalDelay = 10
	// pacedWithin is the most commits between two publishes of a client that goes at their pace.
	pacedWithin = 4
)

// Append logs a record.
func (s *Shard) Append(r record.Record) log.Ticket {
	return s.noteAppend(s.Log.Append(s.Index, r, true))
}

func (s *Shard) noteAppend(ticket log.Ticket) log.Ticket {
	s.appended, s.mustCommit = ticket, true
	return ticket
}

// notePublish is noteAppend for a publish. previous is its publisher's fence.
func (s *Shard) notePublish(ticket, previous log.Ticket) log.Ticket {
	if previous != ticket && previous+pacedWithin >= ticket {
		return s.noteAppend(ticket)
	}
	if s.appended = ticket; s.commitDue == Never {
		s.commitDue = s.Hub.commitAsked.Load() + gatherTime
	}
	return ticket
}

// progressDue returns when progress that is made now is to be written.
func (s *Shard) progressDue() int64 {
	if s.InCluster {
		return s.Env.Now + sharedJournalDelay
	}
	return s.Env.Now + journalDelay
}

// IsGathering reports that publishes wait for others to share their commit.
func (s *Shard) IsGathering() bool { return s.commitDue != Never }

// requireSync makes the newest ticket stand for a sync of all that the shard has appended.
func (s *Shard) requireSync() {
	if s.syncDue != Never {
		s.syncDue = Never
		s.noteAppend(s.Log.RequireSync(s.Index))
	}
}

// commit asks for a commit if one is due.
func (s *Shard) commit() {
	now := s.Env.Now
	if s.appended <= s.Synced { // another shard's commit has taken the publishes
		s.commitDue = Never
	}
	if now >= s.dropsDue {
		s.logDrops()
	}
	if now >= s.syncDue {
		s.requireSync()
	}
	if !s.mustCommit && now < min(s.commitDue, s.journalDue) {
		return
	}
	if s.mustCommit || s.commitDue != Never {
		s.Hub.commitAsked.Store(now)
	}
	s.LogAllProgress()
	s.mustCommit, s.commitDue = false, Never
	s.Log.RequestCommit()
}
