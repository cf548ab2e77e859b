package shard

import (
	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/shard/tuning"
)

// Configure gives the shard other settings. Its sessions follow one by one: see package reload.
func (s *Shard) Configure(config *tuning.Config) {
	s.Config, s.topicKeys = config, config.NeedsTopicKeys()
	s.Follow(config)
}

// UpdatePolicy gives the session the policy that is due to it, and reports whether that is another.
func (sess *Session) UpdatePolicy() bool { return sess.Home.setPolicy(sess, sess.duePolicy()) }

// Enrol gives a session its Rights, which may be nil, and has the Roster find it.
func (s *Shard) Enrol(sess *Session, rights *auth.Rights) {
	user := ""
	if s.Config.Auth.HasUsers() {
		user = sess.User
	}
	s.Roster.Set(sess.Index, user, rights)
}

// Rights returns those that came with the credentials of the session's last connection, or nil.
func (sess *Session) Rights() *auth.Rights { return sess.Home.Roster.Rights(sess.Index) }

// duePolicy returns what the rules in force allow the session.
func (sess *Session) duePolicy() *acl.Policy {
	return sess.Rules().PolicyWith(sess.Rights(), sess.User, sess.ID)
}

// ApplyCaps holds a session to the shard's present caps. A connection keeps the
// window and the expiry that it began with.
func (s *Shard) ApplyCaps(sess *Session) {
	sess.State.SetCaps(s.Config.CapsFor(sess.ID, sess.User))
	if sess.Online {
		sess.Touch()
		return
	}
	sess.State.Trim()
	sess.Expiry = sess.CappedExpiry(sess.Expiry)
	sess.schedule()
	s.Changed(sess)
}
