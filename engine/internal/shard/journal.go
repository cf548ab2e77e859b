package shard

import (
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
)

const (
	// journalDelay is how long, in milliseconds, progress that no reply waits for may
	// go without a commit.
	journalDelay = 5
	// dropsPause is the least time between two records of a session's drops alone. It is longer by a
	// millisecond for each session that has had one.
	dropsPause = 100
)

// Append logs a record.
func (s *Shard) Append(r record.Record) log.Ticket {
	return s.noteAppend(s.Log.Append(s.Index, r, true))
}

func (s *Shard) noteAppend(ticket log.Ticket) log.Ticket {
	s.appended, s.mustCommit = ticket, true
	return ticket
}

// noteProgress has the session's progress logged soon, if it has any.
func (s *Shard) noteProgress(sess *Session) {
	if !sess.journaled && sess.State.HasProgress() {
		sess.journaled = true
		s.journaled = append(s.journaled, sess)
		s.journalDue = min(s.journalDue, s.Env.Now+journalDelay)
	}
	if sess.State.HasUnloggedDrops() && !sess.dropping {
		sess.dropping = true
		s.dropping = append(s.dropping, sess)
		s.dropsDue = max(s.dropsFrom, min(s.dropsDue, s.Env.Now+journalDelay))
	}
}

// LogProgress logs the session's progress now, and returns a ticket that covers
// all of it so far.
func (s *Shard) LogProgress(sess *Session) log.Ticket {
	if sess.State.HasProgress() {
		s.appendProgress(sess, sess.State.Durable())
	}
	if !sess.State.Durable() {
		return 0
	}
	return s.appended
}

func (s *Shard) appendProgress(sess *Session, durable bool) {
	s.progress.Session = sess.Session
	sess.State.TakeProgress(&s.progress)
	for i := range s.progress.Drops {
		s.progress.Drops[i].At = s.Wall(s.progress.Drops[i].At)
	}
	s.noteAppend(s.Log.Append(s.Index, &s.progress, durable))
}

// logDrops logs the counts of drops that have had no progress to go with. They ask for no sync.
func (s *Shard) logDrops() {
	for _, sess := range s.dropping {
		sess.dropping = false
		if sess.State.HasUnloggedDrops() {
			s.appendProgress(sess, sess.State.HasProgress())
		}
	}
	s.dropsFrom = s.Env.Now + dropsPause + int64(len(s.dropping))
	s.dropping, s.dropsDue = Emptied(s.dropping), Never
}

// logEverything logs all that the sessions have yet to.
func (s *Shard) logEverything() {
	s.LogAllProgress()
	if len(s.dropping) > 0 {
		s.logDrops()
	}
}

// LogAllProgress logs what all the sessions have done since their last records.
func (s *Shard) LogAllProgress() {
	for _, sess := range s.journaled {
		sess.journaled = false
		s.LogProgress(sess)
	}
	s.journaled, s.journalDue = Emptied(s.journaled), Never
}

// logSession logs the facts about a session that has state or a will to keep. The will is
// written only if it is new.
func (s *Shard) logSession(sess *Session, newWill bool) log.Ticket {
	creates := s.InCluster && !sess.stored
	sess.stored = sess.stored || s.Log.OnDisk() && (sess.State.Durable() || sess.Will != nil)
	if !sess.stored {
		return 0
	}
	s.LogProgress(sess)
	header := sess.header()
	header.KeepsWill, header.Creates = sess.Will != nil && !newWill, creates
	if newWill {
		header.Will = sess.Will
	}
	// The record may cancel a delayed will, which a crash must not bring back
	// behind what the client has published since.
	sess.fence = s.Append(&header)
	return sess.fence
}

// header returns the facts about a session, without its will.
func (sess *Session) header() record.Session {
	return record.Session{
		Number: sess.Session, ClientID: sess.ID, User: sess.User, Listener: sess.Rules().ListenerAddress(), Expiry: sess.Expiry, Window: sess.Window,
		Rights: (*record.Rights)(sess.Rights()), Durable: sess.State.Durable(), Assigned: sess.assigned, OfflineSince: sess.Home.Wall(sess.OfflineSince),
	}
}
