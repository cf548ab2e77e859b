package shard

// This is the inner loop of a fan-out. A turn's mail is cut into runs of messages that have
// the same recipients. A run enters the table once, and each session gets references to all
// of it in one call, so the cost of finding and waking a session is shared by the run.

import (
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/session"
)

// sliceCost is how much of the mail is queued before sockets are written, so that
// a full mailbox does not swell the queues of clients that keep up.
const sliceCost = 12 << 20

// apply queues the mail's messages for their sessions.
func (s *Shard) apply(deliveries []message.Delivery) {
	var cost int64
	for len(deliveries) > 0 {
		n := 0
		for ; n < len(deliveries) && cost < sliceCost && alike(&deliveries[0], &deliveries[n]); n++ {
			cost += deliveries[n].Cost()
		}
		s.deliver(deliveries[:n])
		deliveries = deliveries[n:]
		if cost >= sliceCost || len(deliveries) == 0 {
			s.mailbox.Charge(-cost)
			cost = 0
			if len(deliveries) > 0 {
				s.flush()
			}
		}
	}
}

// alike reports whether two deliveries differ only in their messages' contents.
func alike(a, b *message.Delivery) bool {
	return &a.Targets[0] == &b.Targets[0] && a.Except == b.Except &&
		a.Message.QoS == b.Message.QoS && a.Message.Retain == b.Message.Retain
}

// deliver queues a run of alike deliveries, session by session.
func (s *Shard) deliver(run []message.Delivery) {
	first := &run[0]
	qos, retain := first.Message.QoS, first.Message.Retain
	var expires int64
	// The run enters the table with a reference for each target, once one wants it.
	unused, entered, online := len(first.Targets), false, false
	for i := range first.Targets {
		target := &first.Targets[i]
		if target.Session == first.Except {
			continue
		}
		if target.Options.IsNotice() {
			s.notice(target, run)
			continue
		}
		sess := s.find(target.Index, target.Session)
		if sess == nil || sess.State.Ended() {
			if sess == nil && s.isElsewhere(target.Session) {
				continue
			}
			sess = s.remnantFor(target, first.Message)
			if sess == nil {
				s.Env.Dropped[drop.SessionEnded] += uint64(len(run))
				if min(qos, target.Options.QoS()) > 0 {
					s.Env.Losses.Add("", drop.SessionEnded, uint64(len(run)))
				}
				continue
			}
		}
		batch := &s.batch
		if target.Via != nil {
			batch = &s.viaBatch
			expires = s.enter(batch, run, target.Via, 1)
		} else if !entered {
			expires, entered = s.enter(batch, run, nil, len(first.Targets)), true
		}
		switch held := sess.State.Enqueue(batch, target.Options.For(qos, retain)); {
		case held && target.Via == nil:
			unused--
		case !held && target.Via != nil:
			for _, slot := range batch.Slots {
				s.Table.Release(slot)
			}
		}
		if expires != 0 {
			sess.expiresAt(expires)
		}
		if batch.Shared {
			sess.arrived += int32(len(run))
		}
		if sess.Online {
			sess.wake()
			online = true
			continue
		}
		sess.State.Settle(false)
		if batch.Shared && (sess.State.Ended() || s.hasOnlineMember(target.Via.Share)) {
			s.continueHandOver(sess)
		}
		s.Changed(sess)
	}
	if !entered {
		return
	}
	for i, slot := range s.batch.Slots {
		// With no reference to spare, a cap may have freed the slot.
		if !online && s.Table.Holds(slot, run[i].Message.Number) {
			s.Table.Unload(slot)
		}
		if unused > 0 {
			s.Table.ReleaseMany(slot, uint32(unused))
		}
	}
}

// enter adds a run's messages to the table as a batch, and returns when the first
// of them expires, or 0.
func (s *Shard) enter(batch *session.Batch, run []message.Delivery, via *message.Via, refs int) (expires int64) {
	batch.Slots, batch.Bytes, batch.Shared = batch.Slots[:0], 0, via.Group() != ""
	for i := range run {
		m := run[i].Message
		summary := message.Summary{Number: m.Number, Expires: m.Expires, Size: uint32(m.Size())}
		if m.Instant {
			summary.Expires = s.Env.Now
		}
		if summary.Expires != 0 && (expires == 0 || summary.Expires < expires) {
			expires = summary.Expires
		}
		if s.topicKeys {
			summary.Topic = message.TopicKey(m.Topic())
		}
		batch.Slots = append(batch.Slots, s.Table.Add(m, summary, via, refs))
		batch.Bytes += int64(m.Size())
	}
	return expires
}
