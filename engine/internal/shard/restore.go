package shard

import (
	"maps"
	"slices"

	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/state"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/engine/internal/route"
	"github.com/weirmq/weir/engine/internal/shard/reads"
)

// Restore gives the shards the store's sessions, before its log is started. It reads no more of a
// queue than a crash or a cap calls for. Sessions that were online go offline now. What is due, such
// as their wills, happens in the shards' first turns. It calls first once the shards know the time,
// and before they have any session. A cluster's node starts with none, and adopts them.
func (h *Hub) Restore(first func() error) (err error) {
	h.Shards[0].sweepRetained(0)
	h.StoredDisallowed.Messages, err = h.Store.Disallowed()
	if err != nil {
		return err
	}
	for _, s := range h.Shards {
		s.Tick()
	}
	if h.Log.InCluster() {
		return nil
	}
	if err := first(); err != nil {
		return err
	}
	r := restorer{last: h.Log.Posted(), disallowed: slices.Sorted(maps.Keys(h.StoredDisallowed.Messages))}
	return h.Store.EachSession(func(logged *record.Snapshot) (err error) {
		h.StoredDisallowed.NoteSession(&logged.Header)
		r.Shard = h.Shards[h.Home(logged.Header.ClientID)]
		if r.window, err = h.Reader.Window(logged.Window); err == nil {
			_, err = r.restore(logged)
		}
		return err
	})
}

// A restorer restores one session after another, each on its shard.
type restorer struct {
	*Shard
	// last is the log's last message.
	last uint64
	// disallowed has the numbers of the messages with a disallowed character, ascending.
	disallowed []uint64
	// window is that of the session.
	window reads.Window
	// adopts says that the loop is running, so that pages come as they do for any session.
	adopts bool
}

func (s *restorer) restore(logged *record.Snapshot) (*Session, error) {
	header := &logged.Header
	if header.ClientID == "" {
		sess := s.newRemnant(header.Number, true)
		s.restoreState(sess, logged)
		return sess, s.restorePages(sess, func() {
			s.startHandOver(sess)
			s.Changed(sess)
		})
	}
	sess := s.newSession(header.Number, s.Config.CapsFor(header.ClientID, header.User), header.Durable || s.adopts)
	sess.SetListener(s.Config.Auth.ListenerAt(header.Listener))
	sess.ID, sess.User, sess.assigned, sess.Window, sess.Will = header.ClientID, header.User, header.Assigned, header.Window, header.Will
	sess.Expiry, sess.Persistent, sess.Stored = sess.CappedExpiry(header.Expiry), header.Durable && header.Expiry > 0, true
	if old := s.ByID(sess.ID); old != nil { // a repair has lost the record of one's end
		if old.Session > sess.Session {
			s.Append(&record.End{Session: sess.Session})
			s.forget(sess)
			return nil, nil
		}
		old.Will = nil
		s.End(old, drop.StoreDamaged)
	}
	s.name(sess, sess.ID)
	s.Enrol(sess, (*auth.Rights)(header.Rights))
	sess.Policy = sess.duePolicy()
	s.beginQueueing(sess)
	if !header.Durable && logged.Waiting.Messages > 0 {
		s.dropSpilled(sess, logged)
	}
	// A queue with disallowed messages is kept in memory, so that an operator can see those and take them out.
	if logged.Waiting.Messages > 0 {
		if disallowed, err := s.Hub.Reader.QueueHoldsAny(sess.Session, s.disallowed); err != nil {
			return nil, err
		} else if disallowed {
			sess.State.KeepInMemory()
		}
	}
	s.restoreState(sess, logged)
	for _, sub := range logged.Subscriptions {
		s.Hub.Router.Subscribe(&sess.Recipient, sub.Subscription)
		sess.NoLocal = sess.NoLocal || sub.NoLocal
		s.logSources(sess, sub.Subscription, sub.Sources)
		if route.IsShared(sub.Filter) {
			sess.groups++
			s.Counts.SharedSubscriptions++
		}
	}
	return sess, s.restorePages(sess, func() { s.finish(sess, logged) })
}

// finish follows the pages that a session needs.
func (s *restorer) finish(sess *Session, logged *record.Snapshot) {
	if sess.StreamsTooMuch() {
		sess.State.RecheckACL(sess.Policy)
	} else {
		sess.State.Restrict(sess.Policy) // the rules may not be those of the last run
	}
	if since := logged.Header.OfflineSince; since == 0 {
		s.logSession(sess, false)
	} else {
		sess.needTimes().offlineSince = min(since-s.Config.Clock.Skew(), s.Env.Now)
	}
	if logged.MayExpire {
		sess.needTimes().sweepAt, sess.mayExpire = s.Env.Now, true
	}
	s.chargeFilters(sess)
	if logged.Waiting.Messages > 0 {
		s.churn.Recount(sess.Index)
		s.scheduleReview()
	}
	s.wentOffline(sess)
}

// dropSpilled drops the queue of a session that does not persist. Not even its groups' messages go to
// other members: nothing waited for the record of their sending, so its client may have had any of them.
func (s *restorer) dropSpilled(sess *Session, logged *record.Snapshot) {
	var lanes map[string]message.Tally
	s.Store.WithState(func(st *state.State) { lanes = st.Groups(sess.Session) })
	lanes[""] = logged.Waiting.Minus(logged.Shared)
	progress := record.Progress{Session: sess.Session}
	for _, share := range slices.Sorted(maps.Keys(lanes)) {
		progress.Removed = append(progress.Removed, record.Removal{Share: share, Through: s.last, Tally: lanes[share]})
	}
	s.Append(&progress)
	s.Env.Dropped[drop.SessionEnded] += uint64(logged.Waiting.Messages)
	s.Env.Losses.Add(sess.ID, drop.SessionEnded, uint64(logged.Waiting.Messages))
	logged.Waiting, logged.Shared = message.Tally{}, message.Tally{}
}

func (s *restorer) restoreState(sess *Session, logged *record.Snapshot) {
	sess.State.Restore(logged, s.last, func(number uint64, via *message.Via) message.Slot {
		return s.window.Hold(s.Table, number, via, s.Config.Clock.Skew())
	})
}

// restorePages reads those that a session needs, and then calls finish.
func (s *restorer) restorePages(sess *Session, finish func()) error {
	s.adopting[sess] = func() {
		sess.State.Restored()
		finish()
	}
	for !s.adopts && sess.State.Restoring() && sess.State.WantsPage() {
		wanted, _ := sess.State.NextPage()
		pages, err := s.Store.ReadPages([]store.Request{s.storeRequest(&pageRead{sess, wanted})})
		if err != nil {
			return err
		}
		s.fill(sess, &wanted, &pages[0])
		s.Table.Evict()
	}
	if s.finishAdoption(sess); s.IsAdopting(sess) {
		s.requestPage(sess)
	}
	return nil
}
