package shard

import (
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/shard/system"
)

// The broker's own values, under $SYS, are for whoever is connected and may read
// them. They are at QoS 0, take no way through the log, and are owed to nobody, so
// one that finds no reader is no drop.

// subscribeSystem is routeTo for a filter under $SYS.
func (s *Shard) subscribeSystem(sess *Session, sub record.Subscription) {
	through := s.Hub.system.Subscribe(func() { s.Hub.Router.Subscribe(&sess.Recipient, sub) })
	sess.State.Replay(sub, through, true)
}

// Announce publishes the values that have changed, and keeps them for later
// subscribers. No loop calls it.
func (h *Hub) Announce(values []system.Value) error {
	s := h.Shards[0]
	return h.Call(s, func() { h.system.Update(values, s.announceValue) })
}

func (s *Shard) announceValue(m *message.Message) {
	m.At = uint32(s.Env.Now / 1000)
	r := s.Routes.Present(m.Topic())
	for _, part := range r.Shards {
		s.announceOn(s.Hub.Shards[part.Shard], message.Delivery{Message: m, Targets: part.Targets})
	}
	for _, group := range r.Groups {
		choice := group.Choose(s.Config.Strategy, 0)
		s.announceOn(s.Hub.Shards[choice.Recipient.Shard], message.Delivery{Message: m, Targets: choice.Target})
	}
}

// announceOn hands a delivery to a shard. There is no publisher to stall, so what
// bounds the mailbox is that a shard which is behind goes without.
func (s *Shard) announceOn(to *Shard, d message.Delivery) {
	if to.mailbox.IsBehind() {
		s.Counts.Unannounced++
		return
	}
	cost := d.Cost()
	to.mailbox.Charge(cost)
	to.Post(func() {
		to.mailbox.Charge(-cost)
		to.deliverToConnected(d)
	})
}

func (s *Shard) deliverToConnected(d message.Delivery) {
	var connected []message.Target
	for _, target := range d.Targets {
		if sess := s.find(target.Index, target.Session); sess != nil && sess.Online {
			connected = append(connected, target)
			if target.Via.Group() != "" {
				sess.Routed.Add(1)
			}
		}
	}
	d.Targets = connected
	if len(connected) > 0 {
		s.deliver([]message.Delivery{d})
	}
}
