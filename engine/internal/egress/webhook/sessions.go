package webhook

// What a hook does to its sessions. Each function here runs a task on a session's loop, and those that
// return an error wait for it. They fail only when the broker stops.

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/hangup"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/conn"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/shard/tuning"
)

// noRetained is the Retain Handling that sends a new subscription no retained values.
const noRetained = 2

// sessions reaches the sessions of one webhook.
type sessions struct {
	srv  *conn.Server
	name string
}

func (s sessions) queueID() string   { return tuning.WebhookPrefix + s.name }
func (s sessions) refusedID() string { return s.queueID() + tuning.RefusedSuffix }

func (s sessions) home(clientID string) *shard.Shard { return s.srv.Shards[s.srv.Home(clientID)] }

// own returns a session of the broker's own, or nil. It is called on its loop.
func (s sessions) own(clientID string) *shard.Session {
	sess := s.home(clientID).ByID(clientID)
	if sess == nil || !sess.IsLocal() {
		return nil
	}
	sess.Refresh()
	return sess
}

// withLane calls f with a lane's session, unless the lane has been closed.
func (s sessions) withLane(l *lane, f func(*shard.Session)) error {
	return s.srv.Call(s.home(l.clientID), func() {
		if sess := l.conn.Session(); sess != nil {
			f(sess)
		}
	})
}

// attach makes a lane the consumer of the webhook's queue, and then calls also on the loop.
func (s sessions) attach(l *lane, also func()) error {
	return s.srv.Call(s.home(l.clientID), func() {
		l.conn = s.srv.OpenDirect(l.clientID, l)
		also()
	})
}

// attachRefused makes a lane the consumer of the messages that have been set aside so far, if there are any.
func (s sessions) attachRefused(l *lane) (messages int, err error) {
	if err := s.srv.Quiesce(); err != nil { // some may be on their way there
		return 0, err
	}
	err = s.srv.Call(s.home(l.clientID), func() {
		if sess := s.own(l.clientID); sess != nil && sess.State.Backlog() > 0 {
			messages = sess.State.Backlog()
			l.left = int64(messages)
			l.conn = s.srv.OpenDirect(l.clientID, l)
		}
	})
	return messages, err
}

// subscribe gives a session these filters and no others, and returns why one has no room. It is
// called on the loop. The new filters come first, so that what old and new both match is never missed.
func subscribe(sess *shard.Session, filters []string) (last log.Ticket, refusal error) {
	add := func() (err error) {
		for _, filter := range filters {
			sub := record.Subscription{Filter: filter, Grant: message.NewOptions(1, true, 0)}
			if old, has := sess.State.Subscription(filter); has && old == sub {
				continue
			}
			ticket, noRoom := sess.Home.Subscribe(sess, sub, noRetained)
			if noRoom != "" {
				err = cmp.Or(err, fmt.Errorf("it is not subscribed to %q: %s", filter, noRoom))
			}
			last = max(last, ticket)
		}
		return err
	}
	refusal = add()
	for _, sub := range sess.State.CopySubscriptions() {
		if !slices.Contains(filters, sub.Filter) {
			sess.Home.Unsubscribe(sess, sub.Filter)
		}
	}
	if refusal != nil { // there may be room now
		refusal = add()
	}
	return last, refusal
}

// finish ends the exchanges of messages that have left a lane, which then has room for more. They count as
// dropped unless the reason is None. first, unless it is nil, runs before that on the loop.
func (s sessions) finish(l *lane, ids []uint16, reason drop.Reason, first func(*shard.Shard)) {
	home := s.home(l.clientID)
	home.Post(func() {
		sess := l.conn.Session()
		if first != nil {
			first(home)
		}
		for _, id := range ids {
			switch {
			case id == 0 && reason != drop.None:
				home.Env.Dropped[reason]++
			case id != 0 && sess != nil:
				sess.State.Finish(id, reason)
			}
		}
		if sess != nil {
			sess.Touch()
		}
	})
}

// setAside logs a copy for the second session, and then ends the original's exchange. A crash between the
// two records leaves both.
func (s sessions) setAside(l *lane, ids []uint16, copied *message.Message) error {
	var keeper *shard.Session
	id := s.refusedID()
	err := s.srv.Call(s.home(id), func() {
		if old := s.home(id).ByID(id); old != nil && !old.IsLocal() {
			s.srv.EndSession(old)
		}
		keeper = s.own(id)
		if keeper == nil {
			keeper = s.home(id).Provide(id)
		}
	})
	if err == nil {
		s.finish(l, ids, drop.None, func(home *shard.Shard) { home.SendTo(&keeper.Sender, copied, message.NewOptions(1, true, 0), 0) })
	}
	return err
}

// withdrawn returns the places of the pending messages that an operator has taken out of the window.
func (s sessions) withdrawn(l *lane) (places []int, err error) {
	err = s.withLane(l, func(sess *shard.Session) {
		open := make(map[uint16]bool, len(l.pending))
		for f := range sess.State.Window() {
			open[f.ID] = true
		}
		for i := range l.pending {
			if id := l.pending[i].ID; id != 0 && !open[id] {
				places = append(places, i)
			}
		}
	})
	return places, err
}

// detach closes a lane, whose messages at QoS 0 go with it.
func (s sessions) detach(l *lane) {
	home := s.home(l.clientID)
	_ = s.srv.Call(home, func() { // fails only once there is nobody to tell
		l.conn.Close(hangup.Shutdown, "the webhook has stopped")
		qos0, _ := l.outside()
		home.Env.Dropped[drop.OfflineQoS0] += uint64(qos0)
	})
}

// A census is what a webhook's sessions hold.
type census struct {
	queued, refused int
	dropped         uint64
	exists          bool
}

func (s sessions) count() (c census, err error) {
	err = s.srv.Call(s.home(s.queueID()), func() {
		if sess := s.own(s.queueID()); sess != nil {
			c.queued, c.exists = sess.State.Backlog(), true
			for _, total := range sess.State.Drops().AppendTotals(nil) {
				c.dropped += total.Count
			}
		}
	})
	return c, cmp.Or(err, s.srv.Call(s.home(s.refusedID()), func() {
		if sess := s.own(s.refusedID()); sess != nil {
			c.refused = sess.State.Backlog()
			c.exists = c.exists || c.refused > 0
		}
	}))
}

// end ends the second session, and with queue the first too. It returns what they held, once that is durable.
func (s sessions) end(queue bool) (messages int, err error) {
	ids := []string{s.refusedID()}
	if queue {
		ids = append(ids, s.queueID())
	}
	err = s.srv.Quiesce()
	for _, id := range ids {
		err = cmp.Or(err, s.srv.Call(s.home(id), func() {
			if sess := s.own(id); sess != nil {
				messages += sess.State.Backlog()
				s.srv.EndSession(sess)
			}
		}))
	}
	return messages, cmp.Or(err, s.srv.Quiesce())
}

// storedNames returns the webhooks that have sessions. It looks at every client id in one turn, so it is
// for a start.
func storedNames(srv *conn.Server) (names []string, err error) {
	err = srv.EachShard(func(s *shard.Shard) {
		for sess := range s.Named {
			if name, _ := tuning.WebhookOf(sess.ID); name != "" && sess.IsLocal() {
				names = append(names, name)
			}
		}
	})
	slices.Sort(names)
	return slices.Compact(names), err
}
