package shard

// Connects and disconnects are ordinary messages at QoS 1, but nobody can be refused them: a device is
// never kept out for the sake of an event. So room is asked for once, at the connect:
//
//   - With room, the connect is queued and the connection is marked. Its disconnect passes every bound
//     but the last of the disk, where it waits in Shard.owed. There is one for each connection at most.
//   - Without, the connect is counted as dropped and goes at QoS 0 to those who are promised nothing.
//
// While a disconnect waits, no later event of the shard is published, so that order is kept.

import (
	"slices"
	"time"

	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/engine/internal/route"
	"github.com/weirmq/weir/engine/internal/shard/presence"
	"github.com/weirmq/weir/engine/internal/shard/refusal"
)

// owedRetry is the time, in milliseconds, after which disconnects that had no room are tried again.
const owedRetry = 1000

// AnnounceConnect publishes a connect. The CONNACK waits for the ticket, and what the client publishes
// stays behind it.
func (s *Shard) AnnounceConnect(sess *Session, e *presence.Event) (presence.State, log.Ticket) {
	m, need := e.Message(), store.Adds
	r := s.Routes.Match(m.Topic())
	if refused := s.obstacle(r); refused != nil {
		s.dropEvent(e, m, refused)
		return presence.Untold, 0
	}
	if m.Size() > ordinaryBytes {
		need = store.Hoards
	}
	result := Outcome{Rejection: refusal.OverQuota[s.Store.AdmitSession(2*m.Size(), need)]}
	if result.Rejection == nil {
		result = s.publishEvent(e, m, r, presence.Mark(e.ClientID, m.Payload()))
	}
	if result.Rejection != nil {
		s.glimpse(e, m, r, result.Rejection)
		return presence.Glimpsed, 0
	}
	sess.fence = max(sess.fence, result.Ticket)
	return presence.Marked, result.Ticket
}

// AnnounceDisconnect publishes a disconnect, now or when the disk has room.
func (s *Shard) AnnounceDisconnect(d presence.Owed) {
	if d.State == presence.Untold { // so nothing bounds their number
		m := d.Message()
		if refused := s.obstacle(s.Routes.Match(m.Topic())); refused != nil {
			s.dropEvent(&d.Event, m, refused)
			return
		}
	}
	if len(s.owed) > 0 || !s.publishDisconnect(&d) {
		s.owe(d, s.Env.Now+owedRetry)
	}
}

// obstacle returns why nobody can be told of a further connection, or nil. An event has no publisher to
// stall, so this is also what bounds the mailbox of a loop that is stuck.
func (s *Shard) obstacle(r *route.Route) *refusal.Rejection {
	swamped := func(to *Shard) bool { return to.mailbox.IsBehind() && to.Backlog() > s.Config.MaxQueueMemory/2 }
	switch {
	case len(s.owed) > 0:
		return refusal.OverQuota[drop.StoreMinFree]
	case len(r.Shards)+len(r.Groups) > 0 && slices.ContainsFunc(s.Hub.Shards, swamped):
		return refusal.OverQuota[drop.MaxQueueMemory]
	}
	return nil
}

func (s *Shard) owe(d presence.Owed, due int64) {
	s.owed = append(s.owed, d)
	if !s.owedTimer.Pending() {
		s.owedTimer.Owner = owedPublisher{s}
		s.Timers.Set(&s.owedTimer, due)
	}
}

// publishDisconnect reports false if the disconnect must wait.
func (s *Shard) publishDisconnect(d *presence.Owed) bool {
	m := d.Message()
	r := s.Routes.Match(m.Topic())
	if d.State != presence.Marked {
		if refused := s.publishEvent(&d.Event, m, r, nil).Rejection; refused != nil {
			s.glimpse(&d.Event, m, r, refused)
		}
		return true
	}
	return s.Store.AdmitSession(2*m.Size(), store.Resumes) == drop.None &&
		s.publishEvent(&d.Event, m, r, presence.Mark(d.ClientID, nil)).Rejection == nil
}

// publishEvent publishes in the broker's name, under the client's id for the sake of sticky groups.
// The fence that all events share keeps them in order.
func (s *Shard) publishEvent(e *presence.Event, m *message.Message, r *route.Route, mark record.Objects) Outcome {
	if r.WantsOrigin && len(m.PackedOrigin()) == 0 {
		s.addTimedOrigin(&s.self, m)
	}
	m.Follows, m.At = s.Log.Posted(), uint32(s.Env.Now/1000)
	if r.WantsOrigin {
		s.addTimedOrigin(&s.self, m)
	}
	s.self.ID, s.mark = e.ClientID, mark
	result := s.routeInFull(&s.self, m, origin{event: true, owed: mark != nil && e.Reason != ""}, r)
	s.self.ID, s.mark = "", nil
	return result
}

// glimpse deals with an event that has been refused.
func (s *Shard) glimpse(e *presence.Event, m *message.Message, r *route.Route, refused *refusal.Rejection) {
	if len(r.Shards)+len(r.Groups) > 0 {
		s.dropEvent(e, m, refused)
		m.QoS = 0
		s.publishEvent(e, m, presence.Fleeting(r, s.Log.OnDisk()), nil)
	}
}

func (s *Shard) dropEvent(e *presence.Event, m *message.Message, refused *refusal.Rejection) {
	s.Counts.EventsDropped++
	s.Env.Dropped[refused.Reason]++
	s.Hub.History.RefusedPublish(s.Env.Now, e.ClientID, m.Topic(), refused.Reason, refused.Detail)
	s.Hub.refusedPublish(e.ClientID, m.Topic(), refused)
}

type owedPublisher struct{ *Shard }

func (s owedPublisher) Timeout() {
	for ; len(s.owed) > 0; s.owed = s.owed[1:] {
		if !s.publishDisconnect(&s.owed[0]) {
			s.Timers.Set(&s.owedTimer, s.Env.Now+owedRetry)
			return
		}
	}
	s.owed = nil
}

// restoreMarks has the shards' first turns publish the disconnects that the last run left owing.
func (h *Hub) restoreMarks() error {
	return h.Store.Objects(func(o record.Object) {
		if o.Kind == record.ConnectionObject {
			s := h.Shards[h.Home(o.Name)]
			s.owe(presence.AfterCrash(o, time.UnixMilli(s.Wall(s.Env.Now)).UTC()), s.Env.Now)
		}
	})
}
