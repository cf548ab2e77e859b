package sim

// The store's state is the authority, and a shard only believes things about its sessions. A false
// belief would show only in a page, or after a restart, at the wrong instant. So a shadow takes every
// record that the store has applied, since the first start and with no checkpoint, into a state.State
// and into plain lists. After each step the shards are compared with that, and now and then the store
// is (audit_test.go).
//
// The shards run ahead of the log in their own changes, and behind it in others' messages. A
// session is therefore left out while it has progress to log or a record of its own is not yet
// committed, and may lack the messages that have been applied since its shard's last turn began.
// When the broker is quiet, neither a record nor a message may be on its way.

import (
	"bytes"
	"cmp"
	"math"
	"slices"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/retained"
	"github.com/weirmq/weir/engine/internal/durable/state"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/wal"
)

const (
	// keptBatches is how far back a batch may be repeated.
	keptBatches = 4
	// progressDelay is the longest, in milliseconds, that progress may wait for a commit.
	progressDelay = 10
	// syncDelay is the longest that it may then wait for a sync, and gatherTime that a publish may for a commit.
	syncDelay, gatherTime = 100, 5
	// sweepDelay and handOverDelay are the same for an expired message and for a group's.
	sweepDelay    = 1300
	handOverDelay = 10
	// crowdTurns is the steps in which the quick run goes once through a crowd's sessions.
	crowdTurns = 11
)

// A shadow is what the disk's first items come to.
type shadow struct {
	taken  int
	state  *state.State
	values *retained.Values
	lists
	bodies  map[uint64]loggedBody
	recent  []*log.Batch
	marked  map[string]bool
	decoder record.Decoder

	// compared says that no batch has come since the last comparison, and views has the sessions
	// that have been read since the last batch.
	compared bool
	steps    uint64
	views    map[uint64]*view
	encoded  []byte
}

type loggedBody struct {
	record.Body
	cargo []byte
}

// proposals is the records of one broker.
type proposals struct {
	// proposed and applied count them. sessionAt and topicAt have the count at the last that
	// changes a session, other than by a message for it, or a retained value.
	proposed, applied int
	sessionAt         map[uint64]int
	topicAt           map[string]int
}

// A view is a session of the shadow, made canonical.
type view struct {
	*record.Snapshot
	encoded []byte
}

func newShadow() *shadow {
	values := retained.New(retained.Caps{}, now())
	return &shadow{
		state: state.New(values, false), values: values, bodies: map[uint64]loggedBody{}, views: map[uint64]*view{}, marked: map[string]bool{},
		lists: lists{bySession: map[uint64]*list{}, sets: map[uint64]record.RecipientList{}},
	}
}

func (p *proposals) note(r record.Record) {
	p.proposed++
	var sessions []uint64
	switch r := r.(type) {
	case *record.Session:
		sessions = []uint64{r.Number}
	case *record.End:
		sessions = []uint64{r.Session}
	case *record.Subscribe:
		sessions = []uint64{r.Session}
	case *record.Unsubscribe:
		sessions = []uint64{r.Session}
	case *record.Release:
		sessions = []uint64{r.Session}
	case *record.Progress:
		sessions = []uint64{r.Session}
	case *record.Publish:
		sessions = []uint64{r.Received.Session, r.WillOf, r.Moved.Session}
		if r.Retains {
			p.topicAt[string(r.Body.Topic)] = p.proposed
		}
	}
	for _, number := range sessions {
		p.sessionAt[number] = p.proposed
	}
}

// followStore has the shadow take the batches that the store has applied.
func (w *world) followStore() {
	b := w.broker
	var last uint64
	b.store.WithState(func(s *state.State) { last = s.Counters().LastBatch })
	b.applied += w.follow(last)
}

// follow has the shadow take the disk's items up to the end of a batch, and returns how many of them
// were proposals.
func (w *world) follow(lastBatch uint64) (proposals int) {
	s := w.shadow
	for ; s.taken < w.disk.Written(); s.taken++ {
		item := w.disk.Items()[s.taken].Item
		decoded, err := s.decoder.Decode(item.Head)
		switch r := decoded.(type) {
		case *record.Copy:
			continue
		case *record.Commit:
			if r.ID > lastBatch {
				return proposals
			}
			s.recent = append(s.recent[max(0, len(s.recent)-keptBatches+1):], &log.Batch{ID: r.ID})
			proposals--
		case record.Objects:
			w.checkMark(r[0])
		case *record.Publish:
			s.bodies[r.Body.Number] = loggedBody{r.Body, item.Cargo}
		}
		proposals++
		s.compared = false
		clear(s.views)
		if n := len(s.recent); n > 0 {
			s.recent[n-1].Items = append(s.recent[n-1].Items, item)
		}
		if record.Kind(item.Head[0]) == w.shadowIgnores {
			continue
		}
		if err = cmp.Or(err, s.state.Replay(item.Head)); err != nil {
			w.fail(broken, "applying record %d: %v", s.taken, err)
		}
		if err := s.apply(decoded); err != nil && w.shadowIgnores == 0 {
			w.fail(diverged, "record %d: %v", s.taken, err)
		}
	}
	return proposals
}

func (s *shadow) view(number uint64) *view {
	if s.views[number] == nil {
		s.views[number] = &view{Snapshot: canonical(number, s.state.Session(number))}
	}
	return s.views[number]
}

// repeatBatch hands the store a recent batch again, as a log that has retried would.
func (w *world) repeatBatch() {
	s := w.shadow
	if len(s.recent) == 0 {
		return
	}
	batch := pick(w.rand, s.recent...)
	w.tracef("batch %d comes again", batch.ID)
	w.count(batchRepeated, batch.ID < s.state.Counters().LastBatch)
	batch.Places = make([]wal.Place, len(batch.Items))
	if effects, err := w.broker.store.Apply(batch, nil); err != nil || len(effects) > 0 {
		w.fail(broken, "repeating a batch gives %d deliveries, and the error %v", len(effects), err)
	}
	w.broker.gates.collect()
	w.compareState()
}

// compare compares the shadow with the shards, wherever either may have changed.
func (w *world) compare() {
	if w.nested { // a shard is in the middle of a turn
		return
	}
	w.followStore()
	b, changed := w.broker, false
	for i, l := range b.loops {
		if !l.compared || !w.shadow.compared {
			w.compareShard(i, false)
			l.compared, changed = true, true
		}
	}
	if changed {
		w.shadow.compared, b.comparedInFull = true, false
		w.shadow.steps++
		w.findMissingSessions(false)
		w.compareRetained()
	}
}

// isGathering reports that publishes wait for others to share their commit, which an alarm will soon ask for.
func (w *world) isGathering() bool {
	for i, l := range w.broker.loops {
		if !w.broker.hub.Shards[i].IsGathering() {
			continue
		}
		if l.alarm == 0 || l.alarm > now()+gatherTime {
			w.fail(stuck, "publishes wait on shard %d, and no timer will commit them in time", i)
		}
		return true
	}
	return false
}

// compareInFull is for a broker that has nothing to do until a timer goes off.
func (w *world) compareInFull() {
	w.compare()
	b := w.broker
	if b.comparedInFull {
		return
	}
	b.comparedInFull = true
	if b.applied != b.proposed {
		w.fail(diverged, "the broker is quiet, and %d records wait for a commit", b.proposed-b.applied)
	}
	var lacking message.Tally
	complete := true
	for i := range b.loops {
		t, all := w.compareShard(i, true)
		lacking, complete = lacking.Plus(t), complete && all
	}
	var unreported message.Tally
	b.store.WithState(func(st *state.State) { unreported = st.Unreported() })
	if complete && lacking != unreported {
		w.fail(diverged, "dormant sessions have yet to hear of %+v, and the store counts %+v", lacking, unreported)
	}
	w.findMissingSessions(true)
}

// compareShard returns what the sessions have yet to hear of, and whether it has compared them all.
func (w *world) compareShard(i int, quiet bool) (lacking message.Tally, all bool) {
	b, all := w.broker, true
	for sess := range b.hub.Shards[i].Sessions() {
		if quiet && w.waitsForPage(sess) {
			w.fail(stuck, "the broker is quiet, and session %d waits for a page", sess.Session)
		}
		switch alarm := b.loops[i].alarm; {
		case sess.State.HasProgress():
			if quiet && (alarm == 0 || alarm > now()+progressDelay) {
				w.fail(diverged, "the broker is quiet, and no timer will log the progress of session %d", sess.Session)
			}
		case b.sessionAt[sess.Session] > b.applied:
		case !quiet && !w.isDueForComparison(sess.Session):
		default:
			lacking = lacking.Plus(w.compareSession(sess, quiet))
			continue
		}
		all = false
	}
	return lacking, all
}

// waitsForPage leaves out a session whose head is short only because heads have just become longer.
func (w *world) waitsForPage(sess *shard.Session) bool {
	if !sess.State.WantsPage() {
		return false
	}
	for range sess.State.Queue() {
		return w.profile.config.Head != 0 || !sess.Online || sess.State.Cutting()
	}
	return true
}

// isDueForComparison reports whether a session is compared at this step. All are, except that the
// quick run takes those of a large crowd in turn, which would else be half of its time.
func (w *world) isDueForComparison(session uint64) bool {
	return *seeds != quickSeeds || len(w.clients) <= crowdTurns || (session+w.shadow.steps)%crowdTurns == 0
}

func (w *world) compareSession(sess *shard.Session, quiet bool) (lacking message.Tally) {
	b, s := w.broker, w.shadow
	live, dormant := sess.Snapshot()
	live, logged := canonical(sess.Session, live), s.view(sess.Session)
	// No record says that a message which recovery had only presumed sent has now been sent.
	for i := range min(len(live.Window), len(logged.Window)) {
		if live.Window[i].Stage == record.Sent && logged.Window[i].Stage == record.Presumed {
			logged.Window[i].Stage, logged.encoded = record.Sent, nil
		}
	}
	if sess.State.HasUnloggedDrops() {
		live.Drops = logged.Drops
	}
	if logged.encoded == nil {
		logged.encoded = encode(make([]byte, 0, len(s.encoded)), logged.Snapshot)
	}
	s.encoded = encode(s.encoded[:0], live)
	if !bytes.Equal(s.encoded, logged.encoded) {
		w.fail(diverged, "session %d on its shard (-) and in the log (+):\n%s", sess.Session, gocmp.Diff(live, logged.Snapshot, cmpopts.EquateEmpty()))
	}

	queue, through := s.queueOf(sess.Session), b.loops[sess.Shard].posted
	if quiet {
		through = math.MaxUint64
	}
	least, leastShared := tally(queue, through)
	most, mostShared := tally(queue, math.MaxUint64)
	if dormant {
		least = leastShared
	}
	if !between(least, live.Waiting, most) || !between(leastShared, live.Shared, mostShared) {
		w.fail(diverged, "session %d counts %+v, and %+v for groups; the log has %+v, of which it has been sent those up to %d",
			sess.Session, live.Waiting, live.Shared, queue, through)
	}
	w.compareHead(sess, queue)
	if quiet && !sess.Online {
		w.checkChores(sess, queue)
	}
	if len(queue) > 0 && len(live.Window) > 0 {
		w.count(comparedWhileBusy, b.applied < b.proposed)
		w.count(comparedWhenQuiet, quiet)
	}
	w.count(dormantArrival, dormant && quiet && live.Waiting != most)
	w.count(spilled, len(queue) > 0 && !sess.Durable && sess.State.Lags())
	return most.Minus(live.Waiting)
}

func between(least, t, most message.Tally) bool {
	return least.Messages <= t.Messages && t.Messages <= most.Messages && least.Bytes <= t.Bytes && t.Bytes <= most.Bytes
}

// compareHead checks that the stored messages in memory are the first of the list, or a slice of it.
func (w *world) compareHead(sess *shard.Session, queue []queued) {
	onDisk, after, sliced := sess.State.OnDisk()
	table, rest, head := sess.Home.Table, queue, 0
	for ref := range sess.State.Queue() {
		if !ref.Options.IsStored() {
			w.count(unstoredBehindBacklog, onDisk.Messages > 0)
			continue
		}
		e := table.At(ref.Slot)
		held := newQueued(e.Number, e.Size(), ref.Options, table.Via(ref.Slot))
		for sliced && len(rest) > 0 && !held.is(rest[0]) {
			rest = rest[1:]
		}
		if len(rest) == 0 || !held.is(rest[0]) {
			w.fail(diverged, "session %d has %+v at place %d of its head, and the log has %+v", sess.Session, held, head, queue)
		}
		rest, head = rest[1:], head+1
	}
	if !sliced && len(rest) > 0 && rest[0].number <= after {
		w.fail(diverged, "session %d reads on above %d, and has %d of %+v in its head", sess.Session, after, head, queue)
	}
	w.count(headBeforeBacklog, head > 0 && onDisk.Messages > 0 && sess.Online)
	w.count(slicedForGroups, head > 0 && sliced)
}

// checkChores checks that a timer is set for what an offline session has yet to do with its queue. Its
// client's return would hide that none is.
func (w *world) checkChores(sess *shard.Session, queue []queued) {
	b := w.broker
	alarm := cmp.Or(b.loops[sess.Shard].alarm, math.MaxInt64)
	for _, q := range queue {
		if expires := w.shadow.bodies[q.number].Expires; expires != 0 && alarm > max(expires, now())+sweepDelay {
			w.fail(stuck, "no timer will drop message %d of session %d when it has expired", q.number, sess.Session)
		}
		if q.share == "" || alarm <= now()+handOverDelay || len(w.terms) > 1 {
			continue
		}
		// One that has left the group is not told when a member comes, and keeps what it has.
		isMember := w.shadow.bySession[sess.Session].subscriptions[q.share] != nil
		if group := b.hub.Router.Group(q.share); sess.State.Ended() || isMember && group != nil && group.HasOnline() {
			w.fail(stuck, "no timer will hand over message %d of session %d", q.number, sess.Session)
		}
	}
}

// findMissingSessions looks for a session that the log has and no shard does.
func (w *world) findMissingSessions(quiet bool) {
	b, s := w.broker, w.shadow
	held := make([]uint64, 0, 64)
	for i := range b.loops {
		for sess := range b.hub.Shards[i].Sessions() {
			held = append(held, sess.Session)
		}
	}
	for number, l := range s.bySession {
		if slices.Contains(held, number) || b.sessionAt[number] > b.applied {
			continue
		}
		// A group's message for an ended session makes a remnant only when it reaches the shard.
		switch logged := s.view(number); {
		case !l.ended || len(logged.Window) > 0 || quiet && len(l.queue) > 0:
			w.fail(diverged, "no shard has this session of the log: %+v with %+v", logged.Snapshot, l.queue)
		case len(l.queue) == 0:
			delete(s.bySession, number)
		}
	}
}

// canonical rewrites a snapshot, which may be nil, so that equal sessions have equal bytes. How
// flights are joined into runs means nothing.
func canonical(number uint64, s *record.Snapshot) *record.Snapshot {
	if s == nil {
		return &record.Snapshot{Header: record.Session{Number: number}}
	}
	if !s.Header.Durable { // it has ended, or its window is not logged
		s.LastID = 0
	}
	slices.SortFunc(s.Subscriptions, func(a, b record.Subscribe) int { return cmp.Compare(a.Filter, b.Filter) })
	window := make([]record.Flights, 0, len(s.Window))
	for _, run := range s.Window {
		for i := range run.Count {
			f := run
			f.First, f.Count, f.ID = run.First+uint64(i), 1, run.ID+uint16(i)
			if f.Stage == record.Released { // which needs no message
				f.First, f.Via = 0, nil
			}
			window = append(window, f)
		}
	}
	s.Window = window
	return s
}

// encode appends all of a snapshot but its queue.
func encode(dst []byte, s *record.Snapshot) []byte {
	dst = s.Header.Append(dst)
	for i := range s.Subscriptions {
		dst = s.Subscriptions[i].Append(dst)
	}
	for _, id := range s.Received {
		dst = (&record.Release{ID: id}).Append(dst)
	}
	return (&record.Progress{Added: s.Window, LastID: s.LastID, Replays: s.Replays, Drops: s.Drops}).Append(dst)
}

func (w *world) compareRetained() {
	b, s := w.broker, w.shadow
	values, _, _ := s.values.Totals()
	for _, topic := range retainedTopics {
		live, logged := b.hub.Values.Number(topic), s.values.Number(topic)
		if logged != 0 {
			values--
		}
		// No record says that a value has expired.
		if live != logged && b.topicAt[topic] <= b.applied && (live != 0 || !s.hasExpired(logged)) {
			w.fail(diverged, "the value of %s is message %d on the shards, and %d in the log", topic, live, logged)
		}
	}
	if values != 0 {
		w.fail(diverged, "the log has %d values for topics that nobody has retained", values)
	}
}

func (s *shadow) hasExpired(number uint64) bool {
	expires := s.bodies[number].Expires
	return expires != 0 && now() > expires
}
