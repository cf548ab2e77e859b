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
)

// Restore gives the shards the store's sessions, before its log is started. It reads no more of a
// queue than a crash or a cap calls for. Sessions that were online go offline now. What is due, such
// as their wills, happens in the shards' first turns. It calls first once the shards know the time,
// and before they have any session.
func (h *Hub) Restore(first func() error) (err error) {
	h.Shards[0].sweepRetained(0)
	h.StoredDisallowed.Messages, err = h.Store.Disallowed()
	if err != nil {
		return err
	}
	for _, s := range h.Shards {
		s.Tick()
	}
	if err := first(); err != nil {
		return err
	}
	r := restorer{last: h.Log.Posted(), disallowed: slices.Sorted(maps.Keys(h.StoredDisallowed.Messages))}
	return h.Store.EachSession(func(logged *record.Snapshot) error {
		h.StoredDisallowed.NoteSession(&logged.Header)
		r.Shard = h.Shards[h.Home(logged.Header.ClientID)]
		return r.restore(logged)
	})
}

// A restorer restores one session after another, each on its shard.
type restorer struct {
	*Shard
	// last is the log's last message.
	last uint64
	// disallowed has the numbers of the messages with a disallowed character, ascending.
	disallowed []uint64
}

func (s *restorer) restore(logged *record.Snapshot) error {
	header := &logged.Header
	if header.ClientID == "" {
		sess := s.newRemnant(header.Number, true)
		err := s.restoreMessages(sess, logged)
		s.startHandOver(sess)
		s.Changed(sess)
		return err
	}
	sess := s.newSession(header.Number, s.Config.CapsFor(header.ClientID, header.User), header.Durable)
	sess.listener = refTo(s.Config.Auth.ListenerAt(header.Listener))
	sess.ID, sess.User, sess.assigned, sess.Window, sess.Will = header.ClientID, header.User, header.Assigned, header.Window, header.Will
	sess.Expiry, sess.Persistent, sess.stored = sess.CappedExpiry(header.Expiry), header.Durable, true
	if old := s.ByID[sess.ID]; old != nil { // a repair has lost the record of one's end
		if old.Session > sess.Session {
			s.Append(&record.End{Session: sess.Session})
			s.forget(sess)
			return nil
		}
		old.Will = nil
		s.End(old, drop.StoreDamaged)
	}
	s.name(sess, sess.ID)
	s.Enrol(sess, (*auth.Rights)(header.Rights))
	sess.Policy = sess.duePolicy()
	if sess.Durable { // first, since logged counts what has arrived
		s.reported = s.reported.Plus(s.Store.Seat(sess.Session, state.Seat{Shard: sess.Shard, Index: sess.Index}, true).Tally)
	}
	s.beginQueueing(sess)
	if !sess.Durable && logged.Waiting.Messages > 0 {
		s.dropSpilled(sess, logged)
	}
	if err := s.restoreMessages(sess, logged); err != nil {
		return err
	}
	sess.State.Restrict(sess.Policy) // the rules may not be those of the last run
	for _, sub := range logged.Subscriptions {
		s.Hub.Router.Subscribe(&sess.Recipient, sub.Subscription)
		sess.noLocal = sess.noLocal || sub.NoLocal
		s.logSources(sess, sub.Subscription, sub.Sources)
		if route.IsShared(sub.Filter) {
			sess.groups++
			s.Counts.SharedSubscriptions++
		}
	}
	if header.OfflineSince == 0 {
		s.logSession(sess, false)
	} else {
		sess.OfflineSince = min(header.OfflineSince, s.Env.Now)
	}
	if logged.MayExpire {
		sess.sweepAt, sess.mayExpire = s.Env.Now, true
	}
	s.chargeFilters(sess)
	if logged.Waiting.Messages > 0 {
		s.churn.Recount(sess.Index)
		s.scheduleReview()
	}
	s.wentOffline(sess)
	return nil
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

func (s *restorer) restoreMessages(sess *Session, logged *record.Snapshot) error {
	if logged.Waiting.Messages > 0 {
		// A queue with disallowed messages is kept in memory, so that an operator can see those and take them out.
		if disallowed, err := s.Hub.reader.QueueHoldsAny(sess.Session, s.disallowed); err != nil {
			return err
		} else if disallowed {
			sess.State.KeepInMemory()
		}
	}
	window, err := s.Hub.reader.Window(logged.Window)
	if err != nil {
		return err
	}
	sess.State.Restore(logged, s.last, func(number uint64, via *message.Via) message.Slot {
		return window.Hold(s.Table, number, via, s.Config.Clock.Skew())
	})
	for sess.State.Restoring() && sess.State.WantsPage() {
		wanted, _ := sess.State.NextPage()
		pages, err := s.Store.ReadPages([]store.Request{s.storeRequest(&pageRead{sess, wanted})})
		if err != nil {
			return err
		}
		s.fill(sess, &wanted, &pages[0])
		s.Table.Evict()
	}
	sess.State.Restored()
	return nil
}
