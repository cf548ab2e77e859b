package clustersim

import (
	"fmt"
	"reflect"
	"slices"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/state"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/engine/internal/durable/stream"
	"github.com/weirmq/weir/engine/internal/shard"
)

// quietFor is longer than anything is held up.
const quietFor = 1600 * ms

// settle waits until the faults are over and the cluster has nothing to do, and then compares its nodes.
func (w *world) settle() {
	w.pass(50 * ms) // for what has just been sent
	w.await("the cluster is quiet, and every session has an owner", w.isQuiet)
	w.tracef("the cluster is quiet")
	want := w.contentsOf(w.witness.store)
	for _, m := range w.machines {
		if got := w.contentsOf(m.broker.Store); !reflect.DeepEqual(want, got) && !gocmp.Equal(want, got, cmpopts.EquateEmpty()) {
			w.fail(diverged, "the witness (-) and %v (+):\n%s", m, gocmp.Diff(want, got, cmpopts.EquateEmpty()))
		}
		m.broker.checkDrops()
	}
	w.compareShards(want)
}

func (w *world) isQuiet() bool {
	w.must(w.witness.store.Log().Err())
	newest := w.witness.member.Status().Newest
	if time.Since(w.witness.recordAt) < quietFor || w.witness.position.Load() != newest {
		return false
	}
	for _, m := range w.machines {
		b := m.broker
		if m.isUnwell() || b.Log.Pending() > 0 || b.node.View().Applied != newest {
			return false
		}
		var orphans []state.Holder
		b.Store.WithState(func(st *state.State) { orphans = st.Orphans(1, func(*state.Holder) bool { return true }) })
		if len(orphans) > 0 || slices.ContainsFunc(b.links, (*link).isBusy) {
			return false
		}
		for _, s := range b.Shards {
			for sess := range s.Sessions() {
				if sess.State.HasProgress() {
					return false
				}
			}
		}
	}
	return true
}

// isBusy reports whether something is under way, or one side has yet to learn that the other has gone.
func (l *link) isBusy() bool {
	return l.rising || l.falling || !l.released && (l.conn.conn != l.conn || l.conn.greetedAt == 0)
}

// contents is all that is durable about a cluster, as one store has it.
type contents struct {
	LastSession, LastMessage uint64
	Runs                     []string
	Values                   []string
	Sessions                 map[uint64]sessionContents
}

type sessionContents struct {
	record.Snapshot
	Owner string
	Epoch uint64
	Mark  string
	// Queue has the messages that wait, and then those in the window.
	Queue []string
}

func (w *world) contentsOf(s *store.Store) contents {
	c := contents{Sessions: make(map[uint64]sessionContents)}
	holders := make(map[uint64]state.Holder)
	s.WithState(func(st *state.State) {
		c.LastSession, c.LastMessage = st.Counters().LastSession, st.Counters().LastMessage
		for _, run := range st.Runs(w.witness.member.ID()) {
			c.Runs = append(c.Runs, fmt.Sprint(run))
		}
		for _, number := range st.Sessions() {
			holders[number] = st.Holder(st.ClientID(number))
		}
	})
	name := func(m *message.Message) string { return fmt.Sprintf("%d %s %s", m.Number, m.Topic(), m.Payload()) }
	for _, topic := range retainedTopics {
		if number := s.Values().Number(topic); number != 0 {
			c.Values = append(c.Values, name(w.body(s, number)))
		}
	}
	for number, h := range holders {
		logged, mark, err := s.Orphan(number)
		w.must(err)
		if logged == nil || h.Session == 0 && logged.Waiting.Messages == 0 && len(logged.Window) == 0 { // a checkpoint forgets it
			continue
		}
		v := sessionContents{Snapshot: *logged, Owner: h.Owner.Name, Epoch: h.Epoch, Mark: string(mark.Value)}
		request := store.Request{Session: number, Range: stream.Range{Through: stream.Open}, Most: 1000, Bodies: true}
		for request.After < c.LastMessage {
			pages, err := s.ReadPages([]store.Request{request})
			w.must(err)
			for i, m := range pages[0].Messages {
				if pages[0].Bodies[i] == nil {
					w.fail(lost, "message %d waits for session %d, and cannot be read", m.Number, number)
				}
				v.Queue = append(v.Queue, fmt.Sprintf("%s, as %d %s", name(pages[0].Bodies[i]), m.Options, m.Via.Group()))
			}
			request.After = pages[0].Through
		}
		if len(v.Queue) != int(v.Waiting.Messages) {
			w.fail(diverged, "session %d counts %+v, and has %q", number, v.Waiting, v.Queue)
		}
		for _, f := range v.Window {
			// Only its owner need keep a retained value that has been replaced.
			for i := uint64(0); i < uint64(f.Count) && f.Stage != record.Released && !f.Options.Retain(); i++ {
				v.Queue = append(v.Queue, name(w.body(s, f.First+i)))
			}
		}
		w.count(comparedWithQueues, v.Waiting.Messages > 0 && len(v.Window) > 0)
		c.Sessions[number] = v
	}
	return c
}

// compareShards checks that each session is in one shard, of its owner, and is there as the log has it.
func (w *world) compareShards(logged contents) {
	found := make(map[uint64]bool)
	for _, m := range w.machines {
		for _, s := range m.broker.Shards {
			for sess := range s.Sessions() {
				want, known := logged.Sessions[sess.Session]
				if !known || found[sess.Session] || want.Owner != m.Name() && !sess.State.Ended() {
					live, _ := sess.Snapshot()
					w.fail(diverged, "%v has %+v. The log has it: %t, with the owner %q. Another shard has it: %t", m, live, known, want.Owner, found[sess.Session])
				}
				found[sess.Session] = true
				w.compareSession(sess, &want.Snapshot)
			}
		}
		for number, sess := range logged.Sessions {
			if h := m.broker.node.Holder(sess.Header.ClientID); h.Here != (sess.Owner == m.Name()) {
				w.fail(leaked, "on %v the seat of session %d is wrong: %+v", m, number, h)
			}
		}
	}
	for number, sess := range logged.Sessions {
		if !found[number] {
			w.fail(lost, "no shard has session %d: %+v", number, sess)
		}
	}
}

func (w *world) compareSession(sess *shard.Session, logged *record.Snapshot) {
	outline := func(v *record.Snapshot) string {
		var ids []uint16
		for _, f := range v.Window {
			for i := range f.Count {
				ids = append(ids, f.ID+uint16(i))
			}
		}
		return fmt.Sprintf("%q, online %t, will %t, subscriptions %v, received %v, window %v up to %d, waiting %v, for groups %v, %d cursors",
			v.Header.ClientID, v.Header.OfflineSince == 0, v.Header.Will != nil, v.Subscriptions, v.Received, ids, v.LastID, v.Waiting, v.Shared, len(v.Replays))
	}
	sess.Refresh()
	if live, _ := sess.Snapshot(); outline(live) != outline(logged) {
		w.fail(diverged, "session %d is on its shard\n%s\nand in the log\n%s", sess.Session, outline(live), outline(logged))
	}
}

// checkNothingIsLeft is for a quiet cluster in which every session has ended.
func (w *world) checkNothingIsLeft() {
	for _, m := range w.machines {
		b := m.broker
		w.await(m.Name()+" forgets the sessions", func() (none bool) {
			b.Store.WithState(func(st *state.State) { none = st.Len() == 0 && st.Unreported() == message.Tally{} })
			return none
		})
		for _, s := range b.Shards {
			used, _ := b.SessionMemory()
			left := []int64{
				int64(len(slices.Collect(s.Named)) + len(s.Adopting()) + b.Router.Len()), s.Env.Waiting, s.Env.WaitingBytes, s.Env.Inflight, s.Env.QoS0Cost, s.Table.Refs(), s.Backlog(),
				s.Counts.Online, s.Counts.Connections, s.Counts.SharedSubscriptions, s.Counts.InputMemory, used - b.Values.TopicMemory(),
			}
			if slices.ContainsFunc(left, func(n int64) bool { return n != 0 }) {
				w.fail(leaked, "shard %d of %v has the counts %v", s.Index, m, left)
			}
		}
	}
}
