package dispatch

import (
	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/retained"
	"github.com/weirmq/weir/engine/internal/shard/refusal"
)

// freeDeletion is the bytes of properties with which a deletion passes a full log.
const freeDeletion = 1 << 10

// Send takes a client's message, which came under a packet id and has passed the access rules. suspect
// says that it may have a disallowed character.
func (d *Dispatcher) Send(from *Sender, m *message.Message, id uint16, suspect bool) Outcome {
	if suspect {
		return d.publishChecked(from, m, origin{id: id})
	}
	return d.publish(from, m, origin{id: id})
}

// SendWill takes a will and, in the same record, removes it from its session.
func (d *Dispatcher) SendWill(from *Sender, m *message.Message) Outcome {
	return d.publish(from, m, origin{will: true})
}

// A client may hang up on a control character or a non-character in a string, as
// libmosquitto does. So the broker takes none in a string that it passes on.

// publishChecked is publish for a message that may have a disallowed character. Of
// those it takes only the deletion of a value that is stored under such a topic, and
// does not deliver that.
func (d *Dispatcher) publishChecked(from *Sender, m *message.Message, how origin) Outcome {
	refused := refusal.CheckCharacters(m.Topic(), m.Properties())
	if refused == nil {
		return d.publish(from, m, how)
	}
	if m.Retain && len(m.Payload()) == 0 && refused.Code == codec.TopicNameInvalid {
		values := d.all.Values
		values.Order.Lock()
		defer values.Order.Unlock()
		if values.Has(m.Topic()) {
			d.deleteRetained(from, m.Topic())
			return Outcome{Code: codec.NoMatchingSubscribers, Ticket: from.Fence}
		}
	}
	return Outcome{Rejection: refused}
}

// publish matches a message once and sends it on its way: through the log if it
// has a durable effect or must follow one that has, and else straight to the
// shards.
func (d *Dispatcher) publish(from *Sender, m *message.Message, how origin) Outcome {
	if !m.Retain {
		return d.route(from, m, how)
	}
	if refusal.IsBridgeState(from.ID, m.Topic(), m.Payload(), m.Properties()) {
		d.home.KeepBridgeState(from, m, how.will)
		return Outcome{}
	}
	deletes := len(m.Payload()) == 0
	if !deletes {
		d.addOrigin(from, m)
	}
	values := d.all.Values
	values.Order.Lock()
	defer values.Order.Unlock()
	reason := values.Check(m)
	if deletes && !values.Has(m.Topic()) && !d.inCluster {
		// There is nothing to log, once the deletion that may have come first is durable.
		from.Fence = max(from.Fence, d.all.retainedTicket)
		return d.route(from, m, how)
	}
	switch {
	case reason != drop.None, deletes && len(m.Properties()) <= freeDeletion:
	case !d.all.Ledger.AdmitsTopic(retained.TopicCost(len(m.Topic()))) && !values.Has(m.Topic()):
		reason = drop.MaxSessionMemory
	case how.will:
		reason = d.all.Store.AdmitToReserve(m.Size())
	default:
		reason = d.all.Store.Admit(m.Size())
	}
	if reason != drop.None {
		if reason != drop.RetainedTopics && m.QoS > 0 && !how.will {
			return Outcome{Rejection: refusal.OverQuota[reason]}
		}
		d.home.Env.Dropped[reason]++ // with nobody to refuse, it is delivered and not stored
		m.Retain = false
		d.deleteRetained(from, m.Topic())
		return d.route(from, m, how)
	}
	how.retains = true
	if d.inCluster { // where the change is known only once it has been applied
		return d.spread(from, m, how)
	}
	d.noteChange(from, m)
	result := d.route(from, m, how)
	if result.Rejection != nil {
		return result
	}
	values.Reserve(m)
	d.all.retainedTicket = result.Ticket
	if m.Expires != 0 {
		d.home.SweepValues(m.Expires + 1)
	}
	return result
}

// deleteRetained removes a value that a newer one has replaced without being
// stored (3.1.1 [MQTT-3.3.1-7]), and tells nobody. The caller holds the values' lock.
func (d *Dispatcher) deleteRetained(from *Sender, topic []byte) {
	// The newer one must not overtake an older value that is still in the log.
	from.Fence = max(from.Fence, d.all.retainedTicket)
	if !d.all.Values.Has(topic) && !d.inCluster {
		return
	}
	deletion := message.New(topic, nil, nil)
	deletion.Retain = true
	r := &d.beginPublication().Record
	r.Retains, r.Spread = true, record.Spread{From: from.Session, Quiet: true}
	from.Fence = d.dispatch(deletion, from.Fence).Ticket
	if !d.inCluster {
		d.all.Values.Reserve(deletion)
		d.all.retainedTicket = from.Fence
	}
}

// DeleteSilently removes a retained value and tells nobody. The caller holds the values' lock.
func (d *Dispatcher) DeleteSilently(topic []byte) { d.deleteRetained(&d.self, topic) }

// LastChange returns the ticket of the last change to a retained value. The caller holds the values' lock.
func (all *Shared) LastChange() log.Ticket { return all.retainedTicket }
