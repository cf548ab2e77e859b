package shard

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
func (s *Shard) spread(from *Session, m *message.Message, how origin) Outcome {
	if s.Hub.Curious.Load() > 0 {
		s.addTimedOrigin(from, m)
	}
	if refused := s.lackOfRoom(from, m, how); refused != nil {
		return Outcome{Rejection: refused}
	}
	r := &s.beginPublication().Record
	r.Streamed, r.Retains = !how.private, how.retains
	r.Spread = record.Spread{
		Quiet: how.event || how.private && s.request != "", Strategy: record.Strategy(s.Config.Strategy), From: from.Session, Request: s.request,
	}
	if r.Spread.Strategy == record.Sticky {
		r.Spread.Key = xxhash.Sum64String(from.ID)
	}
	if from.noLocal {
		r.Body.Publisher = from.Session
	}
	switch {
	case how.event:
		r.Spread.From, r.Spread.Mark = how.about, s.mark
	case how.will:
		r.WillOf = from.Session
	case m.QoS == 2 && from.Durable:
		r.Received = record.Release{Session: from.Session, ID: how.id}
	}
	result := s.dispatch(m, from.fence)
	from.fence = result.Ticket
	return result
}

// dispatchInCluster charges no mailbox. The follower does that, since it waits for one that is behind.
func (s *Shard) dispatchInCluster(m *message.Message, fence log.Ticket) {
	p := &s.publication
	publisher := p.Record.Body.Publisher
	p.Message, p.Record.Body = m, record.BodyOf(m, s.Wall(m.Expires))
	p.Record.Body.Publisher, m.At = publisher, uint32(s.Env.Now/1000)
	how := &p.Record.Spread
	how.Instant = m.Instant
	how.Fleeting = !p.Numbered && !p.Record.Retains && (m.QoS == 0 || !p.Record.Streamed && how.Group == "")
	s.notePublish(s.Log.Spread(s.Index, p), fence)
}

func (s *Shard) lackOfRoom(from *Session, m *message.Message, how origin) *refusal.Rejection {
	switch deletes := how.retains && len(m.Payload()) == 0; {
	case m.QoS == 0 || how.owed || how.private || deletes:
		return nil
	case how.will:
		return refusal.OverQuota[s.Store.AdmitToReserve(m.Size())]
	case m.QoS == 2 && from.Durable && s.Store.AdmitSession(0, store.Resumes) != drop.None:
		return refusal.OverQuota[drop.StoreMinFree]
	}
	for i, overgrown := range [...]*store.Overgrown{s.Store.Overgrown(), s.Hub.Crowded.Load()} {
		if overgrown == nil {
			continue
		}
		if refused := s.reached[i].Refusal(overgrown, m.Topic(), s.Store); refused != nil {
			return refused
		}
	}
	if how.retains { // it has been admitted as a value
		return nil
	}
	return refusal.OverQuota[s.Store.Admit(m.Size())]
}
