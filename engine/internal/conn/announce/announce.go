// Package announce publishes the connects and disconnects of one shard's clients.
//
// Connects and disconnects are ordinary messages at QoS 1, but nobody can be refused them: a device is
// never kept out for the sake of an event. So room is asked for once, at the connect:
//
//   - With room, the connect is queued and the connection is marked. Its disconnect passes every bound
//     but the last of the disk, where it waits in the Announcer. There is one for each connection at most.
//   - Without, the connect is counted as dropped and goes at QoS 0 to those who are promised nothing.
//
// While a disconnect waits, no later event of the shard is published, so that order is kept.
//
// An Announcer owns the disconnects that wait, and is used only on its shard's loop.
package announce

import (
	"slices"
	"time"

	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/base/wheel"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/engine/internal/route"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/shard/dispatch"
	"github.com/weirmq/weir/engine/internal/shard/presence"
	"github.com/weirmq/weir/engine/internal/shard/refusal"
)

// owedRetry is the time, in milliseconds, after which disconnects that had no room are tried again.
const owedRetry = 1000

// An Announcer publishes the events of one shard.
type Announcer struct {
	shard *shard.Shard
	// owed has the disconnects that wait for room. timer is armed while there are any.
	owed  []presence.Owed
	timer wheel.Timer[shard.Timed]
}

// New returns the announcer of a shard, which must have no other.
func New(s *shard.Shard) *Announcer { return &Announcer{shard: s} }

// Recover has the shard's first turn publish the disconnect of a mark that the last run left.
func (a *Announcer) Recover(mark record.Object) {
	now := a.shard.Env.Now
	a.owe(presence.AfterCrash(mark, time.UnixMilli(a.shard.Wall(now)).UTC()), now)
}

// Lost publishes the disconnect of a mark that another node of a cluster has left.
func (a *Announcer) Lost(mark record.Object) {
	a.Disconnect(presence.AfterCrash(mark, time.UnixMilli(a.shard.Wall(a.shard.Env.Now)).UTC()))
}

// Connect publishes a connect. The CONNACK waits for the ticket, and what the client publishes
// stays behind it.
func (a *Announcer) Connect(sess *shard.Session, e *presence.Event) (presence.State, log.Ticket) {
	m, need := e.Message(), store.Adds
	r := a.shard.Routes.Match(m.Topic())
	if refused := a.obstacle(r); refused != nil {
		a.dropEvent(e, m, refused)
		return presence.Untold, 0
	}
	if m.Size() > shard.OrdinaryBytes {
		need = store.Hoards
	}
	result := dispatch.Outcome{Rejection: refusal.OverQuota[a.shard.Store.AdmitSession(2*m.Size(), need)]}
	if result.Rejection == nil {
		result = a.shard.PublishEvent(e, m, r, presence.Mark(e.ClientID, m.Payload()))
	}
	if result.Rejection != nil {
		a.glimpse(e, m, r, result.Rejection)
		return presence.Glimpsed, 0
	}
	sess.KeepBehind(result.Ticket)
	return presence.Marked, result.Ticket
}

// Disconnect publishes a disconnect, now or when the disk has room.
func (a *Announcer) Disconnect(d presence.Owed) {
	if d.State == presence.Untold { // so nothing bounds their number
		m := d.Message()
		if refused := a.obstacle(a.shard.Routes.Match(m.Topic())); refused != nil {
			a.dropEvent(&d.Event, m, refused)
			return
		}
	}
	if len(a.owed) > 0 || !a.publishDisconnect(&d) {
		a.owe(d, a.shard.Env.Now+owedRetry)
	}
}

// obstacle returns why nobody can be told of a further connection, or nil. An event has no publisher to
// stall, so this is also what bounds the mailbox of a loop that is stuck.
func (a *Announcer) obstacle(r *route.Route) *refusal.Rejection {
	swamped := func(to *shard.Shard) bool { return to.IsBehind() && to.Backlog() > a.shard.Config.MaxQueueMemory/2 }
	switch {
	case len(a.owed) > 0:
		return refusal.OverQuota[drop.StoreMinFree]
	case len(r.Shards)+len(r.Groups) > 0 && slices.ContainsFunc(a.shard.Hub.Shards, swamped):
		return refusal.OverQuota[drop.MaxQueueMemory]
	}
	return nil
}

func (a *Announcer) owe(d presence.Owed, due int64) {
	a.owed = append(a.owed, d)
	if !a.timer.Pending() {
		a.timer.Owner = a
		a.shard.Timers.Set(&a.timer, due)
	}
}

// publishDisconnect reports false if the disconnect must wait.
func (a *Announcer) publishDisconnect(d *presence.Owed) bool {
	m := d.Message()
	r := a.shard.Routes.Match(m.Topic())
	if d.State != presence.Marked {
		if refused := a.shard.PublishEvent(&d.Event, m, r, nil).Rejection; refused != nil {
			a.glimpse(&d.Event, m, r, refused)
		}
		return true
	}
	// In a cluster it cannot wait, since its session may leave.
	return (a.shard.InCluster || a.shard.Store.AdmitSession(2*m.Size(), store.Resumes) == drop.None) &&
		a.shard.PublishEvent(&d.Event, m, r, presence.Mark(d.ClientID, nil)).Rejection == nil
}

// glimpse deals with an event that has been refused.
func (a *Announcer) glimpse(e *presence.Event, m *message.Message, r *route.Route, refused *refusal.Rejection) {
	if len(r.Shards)+len(r.Groups) > 0 || a.shard.InCluster {
		a.dropEvent(e, m, refused)
		m.QoS = 0
		a.shard.PublishEvent(e, m, presence.Fleeting(r, a.shard.Log.OnDisk()), nil)
	}
}

func (a *Announcer) dropEvent(e *presence.Event, m *message.Message, refused *refusal.Rejection) {
	a.shard.Counts.EventsDropped++
	a.shard.Env.Dropped[refused.Reason]++
	a.shard.Hub.History.RefusedPublish(a.shard.Env.Now, e.ClientID, m.Topic(), refused.Reason, refused.Detail)
	a.shard.Hub.LogRefusal(e.ClientID, m.Topic(), refused)
}

// Timeout publishes the disconnects that wait, as far as there is room.
func (a *Announcer) Timeout() {
	for ; len(a.owed) > 0; a.owed = a.owed[1:] {
		if !a.publishDisconnect(&a.owed[0]) {
			a.shard.Timers.Set(&a.timer, a.shard.Env.Now+owedRetry)
			return
		}
	}
	a.owed = nil
}
