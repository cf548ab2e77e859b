package dispatch

import (
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/route"
)

// SendTo queues a message for one session, which may be on another shard, through the log. Unless
// opens is 0, the same record opens that packet id in the session.
func (d *Dispatcher) SendTo(to *Sender, m *message.Message, options message.Options, opens uint16) {
	p := d.beginPublication()
	p.Numbered, p.Record.Spread.From = true, to.Session // also without a disk
	if to.Durable {
		options |= message.Stored
	}
	if opens != 0 {
		p.Record.Received = record.Release{Session: to.Session, ID: opens}
	}
	d.addChoice(m, route.Choice{Recipient: &to.Recipient, Target: []message.Target{{Session: to.Session, Index: to.Index, Options: options}}})
	d.dispatch(m, 0)
}

// Move publishes a shared group's message again, for another member: the one chosen, or in a cluster the one
// that Apply chooses. Unless moved is nil, the same record removes the original from the sender's queue.
func (d *Dispatcher) Move(from *Sender, m *message.Message, share string, choice route.Choice, moved *record.Moved) {
	p := d.beginPublication()
	if d.inCluster {
		p.Record.Spread = record.Spread{From: from.Session, Group: share, Strategy: record.Strategy(d.MovingStrategy())}
	} else {
		d.addChoice(m, choice)
		choice.Recipient.Routed.Add(1)
	}
	if moved != nil {
		p.Record.Moved = *moved
		p.Record.Moved.Session = from.Session
	}
	from.KeepBehind(d.dispatch(m, from.Fence).Ticket)
}

// MovingStrategy is how a member is chosen for a Move. The message's publisher is not known by then, and
// any other sticky key would only tie it to a member that may have no room.
func (d *Dispatcher) MovingStrategy() route.Strategy {
	if d.config.Strategy == route.Sticky {
		return route.RoundRobin
	}
	return d.config.Strategy
}
