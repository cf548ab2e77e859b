package shard

import (
	"iter"

	"github.com/weirmq/weir/engine/internal/durable/record"
)

// Sessions yields the shard's sessions, and the remnants of ended ones.
func (s *Shard) Sessions() iter.Seq[*Session] {
	return func(yield func(*Session) bool) {
		for _, sess := range s.sessions {
			if sess != nil && !yield(sess) {
				return
			}
		}
	}
}

// Places returns one more than the highest index that a session has had.
func (s *Shard) Places() int { return len(s.sessions) }

// At returns the session that is now at an index, or nil.
func (s *Shard) At(index uint32) *Session { return s.sessions[index] }

// Snapshot returns what the log should say of the session, so that a simulation can compare the two.
// The queue of one that is dormant may have grown since.
func (sess *Session) Snapshot() (v *record.Snapshot, dormant bool) {
	v = &record.Snapshot{Header: record.Session{Number: sess.Session}}
	if sess.Stored && !sess.State.Ended() {
		v.Header = sess.header()
		v.Header.Will = sess.Will
	}
	sess.State.Snapshot(v)
	for i := range v.Subscriptions {
		v.Subscriptions[i].Sources = sess.sources(v.Subscriptions[i].Filter, sess.Policy)
	}
	return v, sess.dormant
}

// ShowProgress logs what the session has done, and reports whether the store may lag behind that
// until the log is flushed.
func (sess *Session) ShowProgress() (lags bool) {
	s := sess.Home
	s.LogProgress(sess)
	return s.Appended > s.Synced
}

// HasGroups reports whether the session has a shared subscription.
func (sess *Session) HasGroups() bool { return sess.groups > 0 }
