package dispatch

// In a cluster a publisher does not know who will get a message: the subscribers are on any node, and some
// are still on their way through the log. So every publish is logged, and Apply finds them all. What is
// left for the shard is to refuse a message that there is no room for.

import (
	"github.com/cespare/xxhash/v2"

	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/engine/internal/shard/refusal"
)

// spread is route in a cluster.
func (d *Dispatcher) spread(from *Sender, m *message.Message, how origin) Outcome {
	if d.all.Curious.Load() > 0 {
		d.addTimedOrigin(from, m)
	}
	if refused := d.lackOfRoom(from, m, how); refused != nil {
		return Outcome{Rejection: refused}
	}
	r := &d.beginPublication().Record
	r.Streamed, r.Retains = !how.private, how.retains
	r.Spread = record.Spread{
		Quiet: how.event || how.private && d.request != "", Strategy: record.Strategy(d.config.Strategy), From: from.Session, Request: d.request,
	}
	if r.Spread.Strategy == record.Sticky {
		r.Spread.Key = xxhash.Sum64String(from.ID)
	}
	if from.NoLocal {
		r.Body.Publisher = from.Session
	}
	switch {
	case how.event:
		r.Spread.From, r.Spread.Mark = how.about, d.mark
	case how.will:
		r.WillOf = from.Session
	case m.QoS == 2 && from.Durable:
		r.Received = record.Release{Session: from.Session, ID: how.id}
	}
	result := d.dispatch(m, from.Fence)
	from.Fence = result.Ticket
	return result
}

// dispatchInCluster charges no mailbox. The follower does that, since it waits for one that is behind.
func (d *Dispatcher) dispatchInCluster(m *message.Message, fence log.Ticket) {
	p := &d.publication
	publisher := p.Record.Body.Publisher
	p.Message, p.Record.Body = m, record.BodyOf(m, d.Wall(m.Expires))
	p.Record.Body.Publisher, m.At = publisher, uint32(d.home.Env.Now/1000)
	how := &p.Record.Spread
	how.Instant = m.Instant
	how.Fleeting = !p.Numbered && !p.Record.Retains && (m.QoS == 0 || !p.Record.Streamed && how.Group == "")
	d.home.Commits.NotePublish(d.all.Log.Spread(d.index, p), fence)
}

func (d *Dispatcher) lackOfRoom(from *Sender, m *message.Message, how origin) *refusal.Rejection {
	switch deletes := how.retains && len(m.Payload()) == 0; {
	case m.QoS == 0 || how.owed || how.private || deletes:
		return nil
	case how.will:
		return refusal.OverQuota[d.all.Store.AdmitToReserve(m.Size())]
	case m.QoS == 2 && from.Durable && d.all.Store.AdmitSession(0, store.Resumes) != drop.None:
		return refusal.OverQuota[drop.StoreMinFree]
	}
	for i, overgrown := range [...]*store.Overgrown{d.all.Store.Overgrown(), d.all.Crowded.Load()} {
		if overgrown == nil {
			continue
		}
		if refused := d.reached[i].Refusal(overgrown, m.Topic(), d.all.Store); refused != nil {
			return refused
		}
	}
	if how.retains { // it has been admitted as a value
		return nil
	}
	return refusal.OverQuota[d.all.Store.Admit(m.Size())]
}
