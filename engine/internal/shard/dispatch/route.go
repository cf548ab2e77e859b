package dispatch

import (
	"github.com/cespare/xxhash/v2"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/route"
	"github.com/weirmq/weir/engine/internal/shard/refusal"
)

// maxGroupList keeps a message to very many groups within one record.
const maxGroupList = 128 << 20

// origin is how a message came to be published.
type origin struct {
	// id is the packet id of a PUBLISH.
	id   uint16
	will bool
	// retains says that the message changes a retained value, and has been admitted.
	retains bool
	// answers says that a request of the API has taken the message as its reply.
	answers bool
	// event says that it is a connect or a disconnect, and owed that no bound may refuse it.
	event, owed bool
	// about is, for an event, the number of its client's session.
	about uint64
	// private says that no subscription gets it.
	private bool
}

func (d *Dispatcher) route(from *Sender, m *message.Message, how origin) Outcome {
	if d.inCluster {
		return d.spread(from, m, how)
	}
	if d.all.Replies.WatchesRoutes() {
		how.answers = d.offerReply(from, m)
	}
	if m.QoS > 0 {
		d.routing.Lock()
		defer d.routing.Unlock()
	}
	r := d.Routes.Present(m.Topic())
	if r.Absent > 0 && d.needsAbsent(from, m, r) {
		r = d.Routes.Match(m.Topic())
	}
	if r.WantsOrigin {
		d.addTimedOrigin(from, m)
	}
	m.Follows, m.At = d.all.Log.Posted(), uint32(d.home.Env.Now/1000)
	if !how.will && !how.retains && from.Fence <= d.home.Commits.Synced && (m.QoS < 2 || !from.Durable) && !d.memoryShortFor(m) {
		switch {
		case r.Simple && (m.QoS == 0 || !r.Logged):
			return Outcome{SlowMailbox: d.sendDirect(m, r)}
		case r.LoneGroup() && (m.QoS == 0 || r.Groups[0].Volatile):
			return Outcome{SlowMailbox: d.sendToMember(m, d.choose(r.Groups[0], from))}
		}
	}
	return d.routeInFull(from, m, how, r)
}

// needsAbsent reports whether it is not enough to count the sessions that a route has left out: a trace names each,
// No Local may spare the one whose will this is, and a queue may have to take the message, or have no room for it.
func (d *Dispatcher) needsAbsent(from *Sender, m *message.Message, r *route.Route) bool {
	return d.home.Env.Watch != nil || from.NoLocal && !from.Online || m.QoS > 0 && (r.NeedsAbsent || d.memoryShortFor(m) || d.all.Store.Overgrown() != nil)
}

func (d *Dispatcher) choose(group *route.Group, from *Sender) route.Choice {
	var key uint64
	if d.config.Strategy == route.Sticky {
		key = xxhash.Sum64String(from.ID)
	}
	return group.Choose(d.config.Strategy, key)
}

func (d *Dispatcher) routeInFull(from *Sender, m *message.Message, how origin, r *route.Route) Outcome {
	publisher := r.For(&from.Recipient)
	p, sentTo := d.beginPublication(), r.Shards
	if m.QoS > 0 && r.Streamed {
		p.Record.Streamed, sentTo = true, r.Unstreamed
	}
	for _, part := range sentTo {
		p.Deliveries = append(p.Deliveries, log.Routed{
			Shard: int32(part.Shard), Delivery: message.Delivery{Message: m, Targets: part.Targets, Except: publisher.Except},
		})
	}
	d.choices = d.choices[:0]
	if own := publisher.Own; own.Recipient != nil {
		d.choices = append(d.choices, own)
		if !own.Streamed || !p.Record.Streamed {
			d.addChoice(m, own)
		}
	}
	firstChosen := len(d.choices)
	for _, group := range r.Groups {
		if len(p.Record.List) > maxGroupList {
			return Outcome{Rejection: refusal.TooManyGroups}
		}
		d.choices = append(d.choices, d.choose(group, from))
		d.addChoice(m, d.choices[len(d.choices)-1])
	}
	chosen := d.choices[firstChosen:]
	if m.QoS > 0 {
		if len(r.Listed) > 0 {
			p.Recipients, p.Record.Except = r.Listed, publisher.Except
		}
		p.Record.List, p.Durable = append(p.Record.List, r.MoreListed...), p.Durable || r.Durable
	}
	if reason := d.findRoom(m, how, r, publisher.Except, from.Durable); reason != drop.None {
		return Outcome{Rejection: d.noRoom(reason, r, publisher.Except)}
	}
	for _, choice := range chosen {
		choice.Recipient.Routed.Add(1)
	}
	if from.NoLocal {
		p.Record.Body.Publisher = from.Session
	}
	p.Record.Retains = how.retains
	if how.will && from.Stored {
		p.Record.WillOf = from.Session
	} else if !how.will && m.QoS == 2 && from.Durable {
		p.Record.Received = record.Release{Session: from.Session, ID: how.id}
	}
	if how.event && d.all.Log.OnDisk() {
		p.Mark = d.mark
	}
	if r.Absent > 0 && !p.Record.Streamed {
		d.home.Env.Dropped[drop.OfflineQoS0] += uint64(r.Absent)
		r.Miss(m.Topic(), d.home.Env.Now)
	}
	result := d.dispatch(m, from.Fence)
	from.Fence = max(from.Fence, result.Ticket)
	if how.event { // that nobody wants it, or may read it, is no drop
		return result
	}
	if r.Denied > 0 {
		d.countDrop(from, m, drop.ACL, r.Denied)
	}
	if publisher.Targets+r.Absent+len(chosen) == 0 && publisher.Own.Recipient == nil && !m.Retain && !how.answers {
		if r.Denied == 0 {
			d.countDrop(from, m, drop.NoSubscribers, 1)
		}
		result.Code = codec.NoMatchingSubscribers
	}
	return result
}

func (d *Dispatcher) beginPublication() *log.Publication {
	p := &d.publication
	*p = log.Publication{Record: record.Publish{List: p.Record.List[:0]}, Deliveries: p.Deliveries[:0]}
	return p
}

// addChoice adds a single recipient to the publication.
func (d *Dispatcher) addChoice(m *message.Message, choice route.Choice) {
	p, to, target := &d.publication, choice.Recipient, &choice.Target[0]
	p.Deliveries = append(p.Deliveries, log.Routed{Shard: int32(to.Shard), Delivery: message.Delivery{Message: m, Targets: choice.Target}})
	if target.Options.IsStored() && m.QoS > 0 {
		p.Durable = p.Durable || to.Durable
		p.Record.List = record.AppendRecipient(p.Record.List, record.Recipient{Session: to.Session, Grant: target.Options, Via: target.Via})
	}
}
