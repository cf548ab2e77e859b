package shard

// In a cluster a shard has only the sessions that its node owns (see state/cluster.go). One comes by Adopt,
// which restores it as a start would, and leaves by evict, which lets go of it and drops nothing.

import (
	"maps"
	"slices"

	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/hangup"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/state"
	"github.com/weirmq/weir/engine/internal/shard/absent"
	"github.com/weirmq/weir/engine/internal/shard/ledger"
	"github.com/weirmq/weir/engine/internal/shard/reads"
)

// Adopt restores an orphan, unless that is no longer one or a session with its client id has yet to leave.
// will and window have been read for it. It returns nil, or a session that is of use once IsAdopting is false.
func (s *Shard) Adopt(h state.Holder, will *record.Will, window reads.Window) *Session {
	if h.ClientID != "" && s.ByID(h.ClientID) != nil {
		return nil
	}
	r := restorer{Shard: s, window: window, adopts: true}
	var logged *record.Snapshot
	s.Store.WithState(func(st *state.State) {
		logged, r.last = st.Take(h, state.Seat{Shard: uint16(s.Index), Index: s.nextIndex()})
	})
	if logged == nil {
		return nil
	}
	s.Append(&record.Move{Step: record.Adopt, Session: h.Session, Epoch: h.Epoch})
	logged.Header.Will = will
	sess, _ := r.restore(logged) // it reads no file
	return sess
}

// IsAdopting reports whether the first pages of an adopted session's queue are still being read.
func (s *Shard) IsAdopting(sess *Session) bool { return len(s.adopting) > 0 && s.adopting[sess] != nil }

// Adopting returns those sessions.
func (s *Shard) Adopting() []*Session { return slices.Collect(maps.Keys(s.adopting)) }

// finishAdoption ends a restore, if its pages have come.
func (s *Shard) finishAdoption(sess *Session) {
	if s.IsAdopting(sess) && (!sess.State.Restoring() || !sess.State.WantsPage()) {
		finish := s.adopting[sess]
		delete(s.adopting, sess)
		finish()
	}
}

// notice takes one of Apply's, with its messages.
func (s *Shard) notice(target *message.Target, run []message.Delivery) {
	sess, m := s.find(target.Index, target.Session), run[0].Message
	if sess == nil {
		sess = s.remnants[target.Session]
	}
	switch what := target.Options; {
	case what == message.Lost:
		s.takeLoss(target.Session, sess)
	case what == message.Voided:
		s.connections.Void(target.Session)
	case what == message.Unsent:
		s.Env.Dropped[drop.ConnectionClosed]++
	case what == message.Unclaimed:
		s.Env.Dropped[drop.SessionEnded]++
		s.Env.Losses.Add("", drop.SessionEnded, 1)
	case what == message.Denied:
		s.countUnheard(sess, m, drop.ACL)
	case what == message.Unmatched:
		if m.Unheard { // or a request has taken it
			s.countUnheard(sess, m, drop.NoSubscribers)
		}
	case sess == nil || sess.State.Ended():
	case what == message.Asked:
		s.yield(sess)
	case what == message.Subscribed:
		sess.State.CloseCursor(m.Number, state.OpenCursor, m.Follows)
	case what == message.Recalled:
		if !sess.Online {
			s.startHandOver(sess)
		}
	case what == message.Expiring:
		for i := range run {
			sess.expiresAt(run[i].Message.Expires)
		}
	case !sess.dormant:
		sess.State.Pass(run[len(run)-1].Message.Number)
		s.Changed(sess)
	}
}

// countUnheard counts a message that nobody has been given. Its publisher may be nil.
func (s *Shard) countUnheard(from *Session, m *message.Message, reason drop.Reason) {
	var clientID string
	if from != nil {
		clientID = from.ID
	}
	s.Env.Dropped[reason]++
	s.traceDrop(clientID, m.Topic(), reason)
}

// takeLoss follows a notice that may be out of date. sess may be nil.
func (s *Shard) takeLoss(number uint64, sess *Session) {
	lost := false
	s.Store.WithState(func(st *state.State) {
		if lost = st.IsLost(number); lost && sess == nil {
			st.Unseat(number)
		}
	})
	if lost && sess != nil {
		s.Evict(sess, hangup.TakenOver, "the session has gone to another node")
	}
}

// yield closes a session's connection as any takeover does, and leaves the session to another node.
func (s *Shard) yield(sess *Session) {
	if sess.Online {
		s.connections.TakeOver(sess)
	}
	if s.departures.Remove(sess) {
		sess.catchUp()
	}
	if sess.State.Ended() {
		return
	}
	if sess.State.HasProgress() || sess.State.HasUnloggedDrops() {
		s.appendProgress(sess)
	}
	s.Append(&record.Move{Step: record.Yield, Session: sess.Session})
	s.Evict(sess, hangup.TakenOver, "")
}

// Evict lets go of a session that is no longer this node's. A connection is closed for a cause, without
// the replies that still wait for the log.
func (s *Shard) Evict(sess *Session, cause hangup.Cause, detail string) {
	if sess.Online {
		s.evicting = sess
		s.connections.Evict(sess, cause, detail)
		s.evicting = nil
	}
	if !sess.State.Ended() {
		s.unname(sess)
	}
	sess.State.Leave()
	sess.Will, sess.dormant, sess.needTimes().sweepAt = nil, false, 0
	s.Roster.Set(sess.Index, "", nil)
	s.book.Set(sess.Index, ledger.Account{})
	s.churn.Forget(sess.Index)
	delete(s.adopting, sess)
	s.forget(sess)
	s.Store.WithState(func(st *state.State) { st.Unseat(sess.Session) })
}

// isElsewhere reports whether a message is for a session that has left with it.
func (s *Shard) isElsewhere(number uint64) (elsewhere bool) {
	if s.InCluster {
		s.Store.WithState(func(st *state.State) { elsewhere = st.IsElsewhere(number) })
	}
	return elsewhere
}

// Retire does, in a cluster, what must come before the last records of a session whose connection is ending.
// Apply would otherwise queue its own will, or its disconnect, for a session that is about to end.
func (s *Shard) Retire(sess *Session, ends bool) {
	if ends {
		for _, sub := range sess.State.CopySubscriptions() {
			s.Append(&record.Unsubscribe{Session: sess.Session, Filter: sub.Filter})
		}
	}
	if sess.Will != nil && (ends || sess.Will.Delay == 0) {
		s.publishWill(sess)
	}
}

// Absorb takes the news of a batch that concern the shards. It does not wait.
func (h *Hub) Absorb(news *state.News) {
	s := h.Shards[0]
	if news.Missed > 0 || news.Expires != 0 {
		missed, expires := news.Missed, news.Expires
		s.Post(func() {
			if s.Env.Dropped[drop.OfflineQoS0] += missed; expires != 0 {
				s.sweepRetained(expires + 1)
			}
		})
	}
	for _, heard := range news.Heard {
		h.OfferHeard(&heard, h.Settings.Load().Auth)
		if heard.Retains && h.HasBridges() {
			s.Post(func() { s.NoteHeard(&heard) })
		}
	}
}

// Offline returns what counts the sessions for session.max_offline.
func (h *Hub) Offline() *absent.Sessions[*Session] { return &h.offline }

// Overhears implements state.Local.
func (h *Hub) Overhears(body *record.Body) bool {
	return body.Retain && h.HasBridges() || h.Replies.Waits()
}
