package dispatch

import (
	"cmp"

	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/route"
	"github.com/weirmq/weir/engine/internal/shard/mailbox"
)

// dispatch sends the publication on its way, behind those up to a ticket.
func (d *Dispatcher) dispatch(m *message.Message, fence log.Ticket) (result Outcome) {
	if d.inCluster {
		d.dispatchInCluster(m, fence)
		return Outcome{Ticket: d.home.Commits.Appended}
	}
	p := &d.publication
	for i := range p.Deliveries {
		result.SlowMailbox = cmp.Or(d.chargeMailbox(int(p.Deliveries[i].Shard), &p.Deliveries[i].Delivery), result.SlowMailbox)
	}
	if slow := d.all.slowMailbox.Load(); slow != nil && p.Record.Streamed && slow.IsBehind() {
		result.SlowMailbox = slow
	}
	p.Message, p.Numbered = m, p.Numbered || p.Record.Retains || p.Record.Streamed || len(p.Recipients)+len(p.Record.List) > 0
	if p.Numbered {
		publisher := p.Record.Body.Publisher
		p.Record.Body = record.BodyOf(m, d.Wall(m.Expires))
		p.Record.Body.Publisher = publisher
	}
	if p.Numbered || fence > d.home.Commits.Synced || !p.Record.Empty() || p.Mark != nil {
		d.PostOutboxes() // or the committer could overtake them
		result.Ticket = d.home.Commits.NotePublish(d.all.Log.Publish(d.index, p), fence)
		return result
	}
	for i := range p.Deliveries {
		*d.outgoing(int(p.Deliveries[i].Shard)) = p.Deliveries[i].Delivery
	}
	return result
}

// sendDirect is what route comes to for most messages that are not logged. It
// returns a mailbox that is behind, if any.
func (d *Dispatcher) sendDirect(m *message.Message, r *route.Route) (behind *mailbox.Mailbox) {
	for i := range r.Shards {
		part := &r.Shards[i]
		delivery := d.outgoing(part.Shard)
		delivery.Message, delivery.Targets = m, part.Targets
		behind = cmp.Or(d.chargeMailbox(part.Shard, delivery), behind)
	}
	return behind
}

// sendToMember is sendDirect for a message that only a shared group wants.
func (d *Dispatcher) sendToMember(m *message.Message, member route.Choice) (behind *mailbox.Mailbox) {
	member.Recipient.Routed.Add(1)
	delivery := d.outgoing(int(member.Recipient.Shard))
	delivery.Message, delivery.Targets = m, member.Target
	return d.chargeMailbox(int(member.Recipient.Shard), delivery)
}

// outgoing adds an empty delivery to a shard's outbox.
func (d *Dispatcher) outgoing(shard int) *message.Delivery {
	outbox := &d.outboxes[shard]
	if len(*outbox) == 0 {
		d.outboxed = append(d.outboxed, shard)
		d.SentHome = d.SentHome || shard == d.index
	}
	*outbox = append(*outbox, message.Delivery{})
	return &(*outbox)[len(*outbox)-1]
}

// chargeMailbox counts a delivery against a shard's mailbox, and returns that if it
// is now behind.
func (d *Dispatcher) chargeMailbox(shard int, delivery *message.Delivery) *mailbox.Mailbox {
	if box := d.all.dispatchers[shard].home.Mailbox; box.Charge(delivery.Cost()) {
		return box
	}
	return nil
}

// PostOutboxes hands each shard what this one has routed to it without the log.
// Its own share is for the turn that is under way or has been asked for.
func (d *Dispatcher) PostOutboxes() {
	for _, i := range d.outboxed {
		to := &d.all.dispatchers[i].home
		d.outboxes[i] = to.Mailbox.Post(d.outboxes[i])
		if i != d.index {
			to.Wake()
		}
	}
	d.outboxed = d.outboxed[:0]
}

// Post implements log.Mailboxes.
func (all *Shared) Post(shard int, deliveries []message.Delivery, uncharged int64) []message.Delivery {
	box := all.dispatchers[shard].home.Mailbox
	if uncharged > 0 && box.Charge(uncharged) {
		all.slowMailbox.Store(box)
	}
	return box.Post(deliveries)
}

// Wake implements log.Mailboxes.
func (all *Shared) Wake(shard int) { all.dispatchers[shard].home.Wake() }
