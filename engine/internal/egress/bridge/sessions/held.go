package sessions

import (
	"cmp"
	"slices"
	"time"

	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/shard/tuning"
)

// noRoomPause is the wait after each step of Hold while the log has no room. Hold adds
// nothing to the live data, so it is not refused, but compaction must keep up with it.
const noRoomPause = 100 * time.Millisecond

// loadBodies reads the bodies that are on disk. One that has left the log stays nil.
func (h *Hub) loadBodies(all []storedMessage) error {
	var numbers []uint64
	for _, q := range all {
		if q.body == nil && q.summary.Number != 0 {
			numbers = append(numbers, q.summary.Number)
		}
	}
	if len(numbers) == 0 {
		return nil
	}
	slices.Sort(numbers)
	bodies, err := h.Store.Read(slices.Compact(numbers))
	byNumber := make(map[uint64]*message.Message, len(bodies))
	for _, m := range bodies {
		byNumber[m.Number] = m
	}
	for i := range all {
		all[i].body = cmp.Or(all[i].body, byNumber[all[i].summary.Number])
	}
	return err
}

// Hold moves messages from the window of a bridge's session to the end of its held queue.
// It returns their numbers there, with 0 for one that had left the window.
//
// A crash can part the record of a copy from that of the original's removal. So the first also
// opens the original's packet id in the held session, and a third record closes it: FinishHold
// removes the originals whose ids are open.
func (h *Hub) Hold(bridge string, ids []uint16) (numbers []uint64, err error) {
	var held *shard.Session
	all, numbers := make([]storedMessage, len(ids)), make([]uint64, len(ids))
	err = cmp.Or(h.withProvided(bridge+tuning.HeldSuffix, func(sess *shard.Session) { held = sess }), h.withBridge(bridge, func(sess *shard.Session) {
		for i, id := range ids {
			if ref, ok := sess.State.InFlight(id); ok {
				all[i] = describeStored(sess.Home, ref)
			}
		}
	}))
	for first := 0; first < len(all) && err == nil; {
		step := all[first:][:firstStep(all[first:])]
		err = h.loadBodies(step)
		if err != nil {
			break
		}
		err = h.withBridge(bridge, func(sess *shard.Session) { moveTo(sess, held, step, ids[first:], numbers[first:]) })
		clear(step)
		first += len(step)
		if h.Store.Admit(0) != drop.None {
			time.Sleep(noRoomPause)
		}
		err = cmp.Or(err, h.Log.FlushIfLarge())
	}
	return numbers, err
}

// moveTo is one step of Hold.
func moveTo(sess *shard.Session, held *shard.Session, step []storedMessage, ids []uint16, numbers []uint64) {
	s := sess.Home
	s.LogProgress(sess) // which has the ids
	for i, q := range step {
		if _, ok := sess.State.InFlight(ids[i]); ok && q.body != nil {
			m := q.body.Copy()
			m.Expires, m.QoS, m.Retain = q.summary.Expires, q.options.QoS(), q.options.Retain()
			s.SendTo(&held.Sender, m, message.NewOptions(m.QoS, true, 0), ids[i])
			sess.State.Finish(ids[i], drop.None)
			numbers[i] = m.Number
		}
	}
	s.LogProgress(sess)
	for i := range step {
		if numbers[i] != 0 {
			s.Append(&record.Release{Session: held.Session, ID: ids[i]})
		}
	}
	sess.Touch()
}

// FinishHold completes a Hold that a crash has interrupted. It comes before the bridge's
// session is sent anything.
func (h *Hub) FinishHold(bridge string) error {
	var endings []Ending
	err := h.withBridge(bridge+tuning.HeldSuffix, func(sess *shard.Session) {
		for _, id := range sess.State.ReceivedIDs() {
			endings = append(endings, Ending{ID: id})
		}
	})
	if err != nil || len(endings) == 0 {
		return err
	}
	if err := cmp.Or(h.Finish(bridge, endings), h.Quiesce()); err != nil {
		return err
	}
	return h.withBridge(bridge+tuning.HeldSuffix, func(sess *shard.Session) {
		for _, e := range endings {
			sess.State.Pubrel(e.ID)
			sess.Home.Append(&record.Release{Session: sess.Session, ID: e.ID})
		}
	})
}

// Offer puts held messages, named by ascending numbers, in the window of a bridge's session,
// with MarkOffered. They stay held until Unhold. It returns their packet ids by their
// numbers: none for a message that is no longer held, and 0 for one that found no id. The
// messages must have reached the held queue, as they have after Quiesce.
func (h *Hub) Offer(bridge string, numbers []uint64) (ids map[uint64]uint16, err error) {
	var all []storedMessage
	ids = make(map[uint64]uint16, len(numbers))
	err = h.withBridge(bridge+tuning.HeldSuffix, func(sess *shard.Session) {
		for _, ref := range sess.State.QueueAmong(numbers) {
			q := describeStored(sess.Home, ref)
			all, ids[q.summary.Number] = append(all, q), 0
		}
	})
	return ids, cmp.Or(err, h.withBridge(bridge, func(sess *shard.Session) {
		s := sess.Home
		for _, q := range all {
			ref := message.Ref{Slot: s.Table.Add(q.body, q.summary, nil, 1), Options: message.NewOptions(q.options.QoS(), q.options.Retain(), uint32(MarkOffered))}
			ids[q.summary.Number] = sess.State.Stage(ref)
			if ids[q.summary.Number] == 0 {
				s.Table.Release(ref.Slot)
			}
		}
		if ticket := s.LogProgress(sess); sess.Online {
			h.Of(sess).Await(ticket)
		}
		sess.Touch()
	}))
}

// Offered returns the numbers of the offered messages that await an answer, by their packet ids.
func (h *Hub) Offered(bridge string) (numbers map[uint16]uint64, err error) {
	numbers = make(map[uint16]uint64)
	err = h.withBridge(bridge, func(sess *shard.Session) {
		for f := range sess.State.Window() {
			if !f.Released && Mark(f.Ref.Options.ID()) == MarkOffered {
				numbers[f.ID] = sess.Home.Table.At(f.Ref.Slot).Number
			}
		}
	})
	return numbers, err
}

// Unhold removes messages, named by ascending numbers, from a bridge's held queue.
func (h *Hub) Unhold(bridge string, numbers []uint64) error {
	return h.withBridge(bridge+tuning.HeldSuffix, func(sess *shard.Session) {
		sess.State.Take(numbers)
		sess.Home.LogProgress(sess) // before that of the exchanges which have delivered them
		sess.Touch()
	})
}

// Pause stops or lets go on the QoS 1 and 2 messages of a bridge's connection.
func (h *Hub) Pause(bridge string, paused bool) error {
	return h.withBridge(bridge, func(sess *shard.Session) {
		limit := int(sess.Window)
		if paused {
			limit = 0
		}
		sess.State.SetLimit(limit)
		sess.Touch()
	})
}
