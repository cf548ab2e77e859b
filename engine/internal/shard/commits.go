package shard

import (
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
)

// Progress rides along with the commits that a commits.Schedule asks for. If none comes, it is written after
// journalDelay, which keeps it through the death of the process, and synced after syncDelay.
const (
	// These are in milliseconds.
	journalDelay = 5
	syncDelay    = 100
	// sharedJournalDelay is journalDelay in a cluster, where a commit costs every node a sync.
	sharedJournalDelay = 10
)

// Append logs a record.
func (s *Shard) Append(r record.Record) log.Ticket {
	return s.NoteAppend(s.Log.Append(s.Index, r, true))
}

// progressDue returns when progress that is made now is to be written.
func (s *Shard) progressDue() int64 {
	if s.InCluster {
		return s.Env.Now + sharedJournalDelay
	}
	return s.Env.Now + journalDelay
}

// requireSync makes the newest ticket stand for a sync of all that the shard has appended.
func (s *Shard) requireSync() {
	if s.syncDue != Never {
		s.syncDue = Never
		s.NoteAppend(s.Log.RequireSync(s.Index))
	}
}

// commit asks for a commit if one is due.
func (s *Shard) commit() {
	now := s.Env.Now
	if now >= s.dropsDue {
		s.logDrops()
	}
	if now >= s.syncDue {
		s.requireSync()
	}
	if s.IsCommitDue(now) || now >= s.journalDue {
		s.NoteRequest(now, s.LogAllProgress)
		s.Log.RequestCommit()
	}
}
