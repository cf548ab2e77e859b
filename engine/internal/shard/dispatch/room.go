package dispatch

import (
	"slices"

	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/state"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/engine/internal/route"
	"github.com/weirmq/weir/engine/internal/shard/refusal"
)

// memoryShortFor reports whether memory is short, and the message may be owed to somebody.
func (d *Dispatcher) memoryShortFor(m *message.Message) bool {
	return m.QoS > 0 && d.all.Queues.Short.Load()
}

// findRoom returns the bound that has no room for the publication, or drop.None. durable is
// what its publisher is.
func (d *Dispatcher) findRoom(m *message.Message, how origin, r *route.Route, except uint64, durable bool) drop.Reason {
	if how.owed {
		return drop.None
	}
	p, b := &d.publication, &d.all.Queues
	deletes := how.retains && len(m.Payload()) == 0
	if d.memoryShortFor(m) {
		var extra int64
		switch {
		case deletes: // only the limit itself stops a deletion
			extra = b.Limit
		case how.will:
			// Wills must end short of the limit: an MQTT 3 publisher that is refused is
			// closed, and so leaves a will at each attempt.
			extra = 2 * b.Reserve()
		}
		if !b.Admits(r.Shards, except, extra) || slices.ContainsFunc(d.choices, func(c route.Choice) bool {
			return !b.Admits([]message.ShardTargets{{Shard: int(c.Recipient.Shard), Targets: c.Target}}, 0, extra)
		}) {
			return drop.MaxQueueMemory
		}
	}
	switch overgrown := d.all.Store.Overgrown(); {
	case m.QoS == 2 && !how.will && durable && d.all.Store.AdmitSession(0, store.Resumes) != drop.None: // its id is logged
		return drop.StoreMinFree
	case !p.Record.Streamed && len(p.Recipients)+len(p.Record.List) == 0:
	case how.will:
		return d.all.Store.AdmitToReserve(m.Size() + len(p.Record.List))
	case overgrown != nil && !deletes && (r.Overgrown(overgrown, except) || slices.ContainsFunc(d.choices, func(c route.Choice) bool {
		return c.Target[0].Options.QoS() > 0 && overgrown.Sessions[c.Recipient.Session]
	})):
		return overgrown.Bound
	case !how.retains: // or it has been admitted as a value
		return d.all.Store.Admit(m.Size() + len(p.Record.List))
	}
	return drop.None
}

// A backlogRefusal is the last refusal of a publish for an overgrown backlog. Publishers try again.
type backlogRefusal struct {
	session   uint64
	rejection *refusal.Rejection
}

// noRoom returns the refusal of the publication for a bound. If a backlog is the cause, it names the session.
func (d *Dispatcher) noRoom(bound drop.Reason, r *route.Route, except uint64) *refusal.Rejection {
	overgrown := d.all.Store.Overgrown()
	if overgrown == nil || overgrown.Bound != bound {
		return refusal.OverQuota[bound]
	}
	number := r.OvergrownSession(overgrown, except)
	for _, c := range d.choices {
		if number == 0 && c.Target[0].Options.QoS() > 0 && overgrown.Sessions[c.Recipient.Session] {
			number = c.Recipient.Session
		}
	}
	if number == 0 {
		return refusal.OverQuota[bound]
	}
	if last := &d.backlogRefusal; last.session != number || last.rejection.Reason != bound {
		var clientID string
		d.all.Store.WithState(func(st *state.State) { clientID = st.ClientID(number) })
		*last = backlogRefusal{number, refusal.ForBacklog(clientID, bound)}
	}
	return d.backlogRefusal.rejection
}
