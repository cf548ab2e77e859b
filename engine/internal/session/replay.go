package session

import (
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/base/ring"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/session/journal"
)

const (
	// A cursor takes this many values, or bytes of them, at a time.
	replayBatch      = 256
	replayBatchBytes = 256 << 10
	// spareReplays is how many cursors a session may have beyond one a
	// subscription, for a client that repeats a SUBSCRIBE without reading.
	spareReplays = 64
	// turnScan is how many topics the cursors of a shard look at in one turn, and
	// firstLook how many a SUBSCRIBE does to see whether it needs a cursor at all.
	turnScan  = 4096
	firstLook = 8
)

// RetainedValues is where cursors read.
type RetainedValues interface {
	// ScanWithin visits, in a fixed order, the values that match filter, come after the
	// topic after, are numbered through or less and have not expired by now. The
	// message is nil if its body is only on disk. Each topic looked at takes one from
	// budget; if that runs out, it returns the topic after which to go on.
	ScanWithin(filter, after string, through uint64, now int64, budget *int,
		visit func(topic string, m *message.Message, s message.Value) bool) (resume string)
	// Epoch changes whenever a value may have come to be withheld.
	Epoch() uint32
}

// A replay is a cursor over the retained values that a subscription is owed. It
// has a place in the queue, but is not subject to the queue's caps.
type replay struct {
	journal.Cursor
	// at is the place: the queue's messages from there on wait for the cursor.
	at ring.Position
	// laterAt is the same among the messages of a backlog that are in memory.
	laterAt ring.Position
	// behind is Through, or the number of a later message that was queued before the cursor.
	behind uint64
	// placed says that no message numbered behind or less lies beyond at. Until
	// then, one of those could be an older value of a topic that the cursor sends.
	placed bool
	// leastQoS raises the QoS of the values. It is not logged.
	leastQoS byte
	// epoch is that of the values when the batch was taken.
	epoch uint32
	// batch is what is left to send of taken, whose room the next one uses again.
	batch, taken []retainedValue
	// byFilter is nil, or has the IDs of all the session's cursors: see cursors.go.
	byFilter map[string][]uint64
}

type retainedValue struct {
	topic string
	ref   message.Ref
}

func (r *replay) releaseBatch(table *message.Table) {
	for _, value := range r.batch {
		table.Release(value.ref.Slot)
	}
	r.batch, r.taken = nil, nil
}

// Replay owes a subscription the retained values numbered through or less.
// Unless applied, some of those are still on their way through the log, and
// Send must not be called before they have arrived.
func (s *Session) Replay(sub record.Subscription, through uint64, applied bool) {
	if applied && !s.mayBeOwed(sub.Filter, through) {
		return
	}
	if len(s.replays()) >= s.SubscriptionCount()+spareReplays {
		s.cancelReplays(sub.Filter)
	}
	s.addReplay(record.Replay{Filter: sub.Filter, Grant: sub.Grant, Through: through}).placed = applied && s.backlog == nil
}

// addReplay puts a cursor at the end of the queue.
func (s *Session) addReplay(cursor record.Replay) *replay {
	s.env.lastReplay++
	cursor.ID = s.env.lastReplay
	r := &replay{Cursor: journal.Cursor{Replay: cursor}, at: s.queue.refs.Tail(), behind: max(cursor.Through, s.queue.newestStored)}
	if s.backlog != nil {
		r.behind, r.laterAt = max(r.behind, s.backlog.through), s.backlog.later.refs.Tail()
	}
	if len(s.replays()) > 0 {
		r.joinIndex(s.replays()[0].byFilter)
	}
	s.setReplays(append(s.replays(), r))
	s.noteReplay(r)
	return r
}

// mayBeOwed reports false if a short look shows that no value matches.
func (s *Session) mayBeOwed(filter string, through uint64) (found bool) {
	budget := firstLook
	resume := s.env.Retained.ScanWithin(filter, "", through, s.env.Now, &budget, func(string, *message.Message, message.Value) bool {
		found = true
		return false
	})
	return found || resume != ""
}

func (s *Session) finishReplay(r *replay) {
	r.leaveIndex()
	r.releaseBatch(s.env.Table)
	r.Replay = record.Replay{ID: r.ID}
	s.noteReplay(r)
}

// replayDue reports whether the first cursor is at the head of the queue.
func (s *Session) replayDue() bool {
	q, r := &s.queue, s.replays()[0]
	r.at = q.within(r.at)
	if !r.placed {
		for p, ref := range q.from(r.at) {
			if number := s.env.Table.At(ref.Slot).Number; number > r.behind {
				break
			} else if number != 0 {
				r.at = p + 1
			}
		}
		r.placed = s.backlog == nil || s.backlog.after >= r.behind && !s.backlog.later.refs.Head().Before(r.laterAt)
	}
	return r.placed && r.at == q.refs.Head()
}

// sendReplay sends the first cursor's values, and removes it at their end.
func (s *Session) sendReplay(o *message.Output) Stop {
	r, table := s.replays()[0], s.env.Table
	if epoch := s.env.Retained.Epoch(); epoch != r.epoch {
		r.releaseBatch(table)
		r.epoch = epoch
	}
	for {
		if len(r.batch) == 0 {
			if s.env.Scanned >= turnScan {
				return TurnOver
			}
			if !s.refill(r) {
				break
			}
			continue
		}
		value := r.batch[0]
		if table.Expired(value.ref.Slot, s.env.Now) || table.At(value.ref.Slot).Lost() {
			s.discard(value.ref, s.lostFor(value.ref.Slot))
		} else {
			// The logged queue does not hold this message, so its id is not derivable.
			s.journal.Diverged = s.journal.Diverged || s.durable && value.ref.Options.QoS() > 0
			e, stage := table.At(value.ref.Slot), s.mustStage(value.ref)
			if stop := s.obstacle(value.ref, e, stage, o); stop != Drained {
				return stop
			}
			s.launch(value.ref, e, stage, o)
		}
		r.After, r.batch = value.topic, r.batch[1:]
		s.noteReplay(r)
	}
	s.removeReplay(0)
	return Drained
}

// refill takes the next values, and reports false if there are no more.
func (s *Session) refill(r *replay) bool {
	var bytes uint32
	budget := turnScan - s.env.Scanned
	r.batch = r.taken[:0]
	resume := s.env.Retained.ScanWithin(r.Filter, r.After, r.Through, s.env.Now, &budget, func(topic string, m *message.Message, summary message.Value) bool {
		if mayRead := s.policy.CanReadName(topic); !mayRead || summary.Withheld {
			if len(r.batch) > 0 { // the next refill meets it again
				return false
			}
			if mayRead {
				s.droppedTopic([]byte(topic), drop.RetainedCheckSource)
			} else if summary.Number != 0 { // the broker's own values are owed to nobody
				s.droppedTopic([]byte(topic), drop.ACL)
			}
			r.After = topic
			return true
		}
		options := message.NewOptions(min(max(summary.QoS, r.leastQoS), r.Grant.QoS()), true, r.Grant.ID()) // [MQTT-3.3.1-9]
		r.batch = append(r.batch, retainedValue{topic, message.Ref{Slot: s.env.Table.Add(m, summary.Summary, nil, 1), Options: options}})
		bytes += summary.Size
		return len(r.batch) < replayBatch && bytes < replayBatchBytes
	})
	r.taken, s.env.Scanned = r.batch, turnScan-budget
	if len(r.batch) == 0 && resume != "" {
		r.After = resume
	}
	return len(r.batch) > 0 || resume != ""
}
