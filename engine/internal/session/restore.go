package session

import (
	"math"
	"slices"

	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/session/drops"
	"github.com/weirmq/weir/engine/internal/session/journal"
)

// restoring is what a start has to do to a queue, as its pages come.
type restoring struct {
	// presuming says that the next message may have been sent, as may any of a window more.
	presuming bool
	window    int
	// sifting says that the queue is beyond its caps, and that the rest of it may have a message which
	// goes in place of the oldest: one that is larger than the cap or, with mayExpire, has expired.
	sifting, mayExpire bool
}

// holdsCaps reports whether it is too early to cut the queue's front. r may be nil.
func (r *restoring) holdsCaps() bool { return r != nil && (r.presuming || r.sifting) }

// endSifting ends the sifting once the part of the queue that has not been read can have no such message.
func (s *Session) endSifting() {
	start := s.backlog.start
	start.sifting = start.sifting && (start.mayExpire || s.backlog.stored.Bytes > s.caps.MaxBytes)
}

// Restore gives a session that has just been through Init its logged state. hold returns a new
// reference to a message in the window, or 0 if the log has lost it, and last is the log's last
// message. The caller then reads pages for as long as the session is Restoring and wants them, and calls Restored.
func (s *Session) Restore(logged *record.Snapshot, last uint64, hold func(number uint64, via *message.Via) message.Slot) {
	s.gaps = drops.GapRestart
	for _, sub := range logged.Subscriptions {
		s.subscriptions.Put(sub.Subscription)
	}
	for _, id := range logged.Received {
		s.Receive(id)
	}
	for _, total := range logged.Drops {
		s.needRare().drops.AddToTotals(drops.Count(total))
	}
	s.restoreWindow(logged, hold)
	if logged.Waiting.Messages > 0 {
		b, c := s.beginBacklog(), s.caps
		b.through, b.overCaps = last, len(c.Topics) > 0
		s.countStored(logged.Waiting.Minus(logged.Shared), false)
		s.countStored(logged.Shared, true)
		if slices.ContainsFunc(logged.Subscriptions, func(sub record.Subscribe) bool { return sub.NoLocal }) {
			s.Pass(last)
		}
		b.start = &restoring{
			presuming: logged.Header.OfflineSince == 0 && logged.Header.Durable, window: int(logged.Header.Window),
			sifting: !c.DropNewest && !b.overCaps && c.PassedBy(logged.Waiting) != drop.None, mayExpire: logged.MayExpire,
		}
		s.endSifting()
	}
	for _, r := range logged.Replays {
		s.env.lastReplay, r.Through = max(s.env.lastReplay, r.ID), min(r.Through, last)
		s.setReplays(append(s.replays(), &replay{Cursor: journal.Cursor{Replay: r}, behind: r.Through}))
	}
	for _, r := range logged.Replays {
		if _, ok := s.subscriptions.Find(r.Filter); !ok {
			s.cancelReplays(r.Filter)
		}
	}
}

// Restoring reports whether pages may still be read before the log runs. Once the backlog that it began
// with has ended, a page would bring back what the session has dropped and not yet logged.
func (s *Session) Restoring() bool { return s.backlog != nil && s.backlog.start != nil }

// Restored ends a Restore.
func (s *Session) Restored() {
	if s.backlog != nil {
		s.backlog.start = nil
		s.unload()
	}
	s.spill()
	s.Rest()
}

func (s *Session) restoreWindow(logged *record.Snapshot, hold func(uint64, *message.Via) message.Slot) {
	s.window.lastID = logged.LastID
	for _, run := range logged.Window {
		for i := range uint64(run.Count) {
			id, flags, ref := run.ID+uint16(i), flightSent|flightLogged, message.Ref{Options: run.Options}
			if run.Stage == record.Released {
				s.add(ref, id, flags|flightReleased)
				continue
			}
			if run.Stage == record.Presumed {
				flags |= flightPresumed
			}
			if ref.Slot = hold(run.First+i, run.Via); ref.Slot != 0 {
				s.add(ref, id, flags)
				continue
			}
			// A retained value may have been replaced, and reclaimed by a node that had yet to hear of its flight.
			if !s.env.InCluster || !run.Options.Retain() {
				s.loseMany(1, drop.StoreDamaged)
			}
			if run.Options.QoS() == 2 { // the client may have it, and must not keep its id
				s.add(ref, id, flags|flightReleased)
				s.journal.Released(id)
			} else {
				s.journal.Done(record.IDs{First: id, Count: 1})
			}
		}
	}
}

// presumeSent moves a message of a page into the window, and reports that it has, if a session which
// was online at a crash may have been sent it without a record. It gets the id that it then had. That
// holds for the first messages at QoS 1: a window of them, and further whatever is beyond the caps,
// since the running broker was within those.
func (s *Session) presumeSent(ref message.Ref) bool {
	start, e := s.backlog.start, s.env.Table.At(ref.Slot)
	start.presuming = start.presuming && ref.Options.QoS() == 1 && s.window.open < math.MaxUint16 &&
		(start.window > 0 || s.caps.PassedBy(s.waiting().Plus(message.One(e.Size()))) != drop.None)
	if start.presuming {
		start.window--
		s.noteFirstLeft(ref, e)
		s.add(ref, s.window.nextID(), flightSent|flightPresumed)
	}
	return start.presuming
}
