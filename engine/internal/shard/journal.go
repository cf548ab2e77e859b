package shard

import (
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
)

// dropsPause is the least time, in milliseconds, between two records of a session's drops alone. It is
// longer by a millisecond for each session that has had one.
const dropsPause = 100

// noteProgress has the session's progress logged soon, if it has any.
func (s *Shard) noteProgress(sess *Session) {
	if !sess.journaled && sess.State.HasProgress() {
		sess.journaled = true
		s.journaled = append(s.journaled, sess)
		s.journalDue = min(s.journalDue, s.progressDue())
	}
	if sess.State.HasUnloggedDrops() && !sess.dropping {
		sess.dropping = true
		s.dropping = append(s.dropping, sess)
		s.dropsDue = max(s.dropsFrom, min(s.dropsDue, s.progressDue()))
	}
}

// LogProgress logs the session's progress now, and returns a ticket with which all of it so far is synced.
func (s *Shard) LogProgress(sess *Session) log.Ticket {
	if sess.State.HasProgress() {
		s.appendProgress(sess)
	}
	if !sess.State.Durable() {
		return 0
	}
	s.requireSync()
	return s.Appended
}

// appendProgress asks for no sync before syncDue.
func (s *Shard) appendProgress(sess *Session) {
	if sess.State.Durable() && sess.State.HasProgress() && !s.InCluster {
		s.syncDue = min(s.syncDue, s.Env.Now+syncDelay)
	}
	s.progress.Session = sess.Session
	sess.State.TakeProgress(&s.progress)
	for i := range s.progress.Drops {
		s.progress.Drops[i].At = s.Wall(s.progress.Drops[i].At)
	}
	s.NoteAppend(s.Log.Append(s.Index, &s.progress, false))
}

// logDrops logs the counts of drops that have had no progress to go with.
func (s *Shard) logDrops() {
	for _, sess := range s.dropping {
		sess.dropping = false
		if sess.State.HasUnloggedDrops() {
			s.appendProgress(sess)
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
		if sess.journaled = false; sess.State.HasProgress() {
			s.appendProgress(sess)
		}
	}
	s.journaled, s.journalDue = Emptied(s.journaled), Never
}

// logSession logs the facts about a session that has state or a will to keep. The will is
// written only if it is new.
func (s *Shard) logSession(sess *Session, newWill bool) log.Ticket {
	creates := s.InCluster && !sess.Stored
	sess.Stored = sess.Stored || s.Log.OnDisk() && (sess.State.Durable() || sess.Will != nil)
	if !sess.Stored {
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
	sess.Fence = s.Append(&header)
	return sess.Fence
}

// header returns the facts about a session, without its will.
func (sess *Session) header() record.Session {
	return record.Session{
		Number: sess.Session, ClientID: sess.ID, User: sess.User, Listener: sess.Rules().ListenerAddress(), Expiry: sess.Expiry, Window: sess.Window,
		Rights: (*record.Rights)(sess.Rights()), Durable: sess.State.Durable(), Assigned: sess.assigned, OfflineSince: sess.Home.Wall(sess.OfflineSince()),
	}
}
