// Package reload brings a running broker's sessions under new settings, users or roles.
//
// Messages that the old rules routed may still be on their way when a session gets its new policy. So
// the session checks each message as it leaves, until all of those are in the queues. When a call
// returns, nothing more is delivered that the new rules deny.
//
// The package owns no data. It touches a session only in a turn of its shard, a few in each, and its
// functions wait, so no loop calls them.
package reload

import (
	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/shard/tuning"
	"github.com/weirmq/weir/engine/internal/shard/visits"
)

// Apply applies other caps, limits and rules, to present sessions too, and then calls
// reloaded with each, on its loop. When it returns, nothing more is delivered that the new
// rules deny. The limits on memory stay as they were.
//
// It calls admit once every shard has the rules. Handshakes must not use them
// before that, since a shard judges each identity again by the rules that it has.
func Apply(h visits.Visitor, config *tuning.Config, admit func(), reloaded func(*shard.Session)) error {
	config.Clock = h.Settings.Load().Clock
	h.Settings.Store(config)
	h.Values.SetCaps(config.Retained)
	if err := h.EachShard(func(s *shard.Shard) { s.Configure(config) }); err != nil {
		return err
	}
	admit()
	var rechecking rechecks
	var cutting []*shard.Session
	err := h.EachSession(func(sess *shard.Session) int {
		if sess.State.Ended() {
			return 0
		}
		s := sess.Home
		s.Enrol(sess, sess.Rights())
		work := rechecking.judge(sess) + min(sess.State.Backlog(), visits.StepWork)
		s.ApplyCaps(sess)
		if sess.State.Cutting() {
			cutting = append(cutting, sess)
		}
		reloaded(sess)
		return work
	}, visits.NoPause)
	if err == nil {
		err = h.AwaitCuts(cutting...) // what the old rules routed is now in the queues
	}
	if err != nil {
		return err
	}
	return rechecking.finish(h.Hub)
}

// Rejudge follows a change to the stored users or roles. It applies that to the sessions of some
// users, and to those whose own rights name a role, and calls judged with each, on its loop. It
// looks at no other session. When it returns, nothing more is delivered that they may not read.
func Rejudge(h *shard.Hub, users []string, role string, judged func(*shard.Session)) error {
	var rechecking rechecks
	for _, s := range h.Shards {
		var indexes []uint32 // a session that has since taken another's is judged for nothing
		for left, first := users, true; first || len(left)+len(indexes) > 0; first = false {
			err := h.Call(s, func() {
				if first {
					indexes = s.Roster.Holding(role)
				}
				for work := 0; work < visits.StepWork && len(left)+len(indexes) > 0; work++ {
					if len(indexes) == 0 {
						indexes, left = s.Roster.AppendOf(indexes, left[0]), left[1:]
						continue
					}
					if sess := s.At(indexes[0]); sess != nil && !sess.State.Ended() {
						sess.Refresh()
						work += visits.SessionWork + rechecking.judge(sess)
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
	sess   *shard.Session
	policy *acl.Policy
}

// judge gives a session the policy that is due to it, and returns how much work that was.
func (r *rechecks) judge(sess *shard.Session) (work int) {
	if sess.UpdatePolicy() {
		work = sess.State.SubscriptionCount() * visits.SessionWork
	}
	if sess.State.RechecksACL() { // also if it has just connected, under the new rules
		*r = append(*r, recheck{sess, sess.Policy})
	}
	return work
}

// finish ends the checks of what is routed from now on.
func (r rechecks) finish(h *shard.Hub) (err error) {
	for len(r) > 0 && err == nil {
		s := r[0].sess.Home
		err = h.Call(s, func() {
			for work := 0; work < visits.StepWork && len(r) > 0 && r[0].sess.Home == s; work, r = work+visits.SessionWork, r[1:] {
				if sess := r[0].sess; !sess.State.Ended() && sess.Policy == r[0].policy && !sess.StreamsTooMuch() {
					sess.Refresh()
					sess.State.Restrict(sess.Policy)
				}
			}
		})
	}
	return err
}
