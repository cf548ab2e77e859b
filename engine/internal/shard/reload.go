package shard

import (
	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/shard/tuning"
)

// Reload applies other caps, limits and rules, to present sessions too, and then calls
// reloaded with each, on its loop. When it returns, nothing more is delivered that the new
// rules deny. The limits on memory stay as they were.
//
// It calls admit once every shard has the rules. Handshakes must not use them
// before that, since a shard judges each identity again by the rules that it has.
func (h *Hub) Reload(config *tuning.Config, admit func(), reloaded func(*Session)) error {
	config.Clock = h.Settings.Load().Clock
	h.Settings.Store(config)
	h.Values.SetCaps(config.Retained)
	if err := h.EachShard(func(s *Shard) { s.Config, s.topicKeys = config, config.NeedsTopicKeys() }); err != nil {
		return err
	}
	admit()
	var rechecking rechecks
	var cutting []*Session
	err := h.EachSession(func(sess *Session) int {
		if sess.State.Ended() {
			return 0
		}
		s := sess.Home
		s.enrol(sess, sess.Rights())
		work := rechecking.judge(sess) + min(sess.State.Backlog(), StepWork)
		s.applyCaps(sess)
		if sess.State.Cutting() {
			cutting = append(cutting, sess)
		}
		reloaded(sess)
		return work
	}, NoPause)
	if err == nil {
		err = h.AwaitCuts(cutting...) // what the old rules routed is now in the queues
	}
	if err != nil {
		return err
	}
	return rechecking.finish(h)
}

// Rejudge follows a change to the stored users or roles. It applies that to the sessions of some
// users, and to those whose own rights name a role, and calls judged with each, on its loop. It
// looks at no other session. When it returns, nothing more is delivered that they may not read.
func (h *Hub) Rejudge(users []string, role string, judged func(*Session)) error {
	var rechecking rechecks
	for _, s := range h.Shards {
		var indexes []uint32 // a session that has since taken another's is judged for nothing
		for left, first := users, true; first || len(left)+len(indexes) > 0; first = false {
			err := h.Call(s, func() {
				if first {
					indexes = s.roster.Holding(role)
				}
				for work := 0; work < StepWork && len(left)+len(indexes) > 0; work++ {
					if len(indexes) == 0 {
						indexes, left = s.roster.AppendOf(indexes, left[0]), left[1:]
						continue
					}
					if sess := s.sessions[indexes[0]]; sess != nil && !sess.State.Ended() {
						sess.Refresh()
						work += SessionWork + rechecking.judge(sess)
						sess.Touch()
						judged(sess)
					}
					indexes = indexes[1:]
				}
			})
			if err == nil {
				err = h.Log.FlushIfLarge()
			}
			if err != nil {
				return err
			}
		}
	}
	if err := h.Quiesce(); err != nil { // what the old rules routed is now in the queues
		return err
	}
	return rechecking.finish(h)
}

// rechecks lists, shard by shard, the sessions that check each message as it leaves, since some
// may still arrive that were routed under an earlier policy.
type rechecks []recheck

type recheck struct {
	sess   *Session
	policy *acl.Policy
}

// judge gives a session the policy that is due to it, and returns how much work that was.
func (r *rechecks) judge(sess *Session) (work int) {
	if sess.Home.setPolicy(sess, sess.duePolicy()) {
		work = sess.State.SubscriptionCount() * SessionWork
	}
	if sess.State.RechecksACL() { // also if it has just connected, under the new rules
		*r = append(*r, recheck{sess, sess.Policy})
	}
	return work
}

// finish ends the checks of what is routed from now on.
func (r rechecks) finish(h *Hub) (err error) {
	for len(r) > 0 && err == nil {
		s := r[0].sess.Home
		err = h.Call(s, func() {
			for work := 0; work < StepWork && len(r) > 0 && r[0].sess.Home == s; work, r = work+SessionWork, r[1:] {
				if sess := r[0].sess; !sess.State.Ended() && sess.Policy == r[0].policy && !sess.streamsTooMuch() {
					sess.Refresh()
					sess.State.Restrict(sess.Policy)
				}
			}
		})
	}
	return err
}

// enrol gives a session its Rights, which may be nil, and has Rejudge find it.
func (s *Shard) enrol(sess *Session, rights *auth.Rights) {
	user := ""
	if s.Config.Auth.HasUsers() {
		user = sess.User
	}
	s.roster.Set(sess.Index, user, rights)
}

// Rights returns those that came with the credentials of the session's last connection, or nil.
func (sess *Session) Rights() *auth.Rights { return sess.Home.roster.Rights(sess.Index) }

// duePolicy returns what the rules in force allow the session.
func (sess *Session) duePolicy() *acl.Policy {
	return sess.Rules().PolicyWith(sess.Rights(), sess.User, sess.ID)
}

// applyCaps holds a session to the shard's present caps. A connection keeps the
// window and the expiry that it began with.
func (s *Shard) applyCaps(sess *Session) {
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
