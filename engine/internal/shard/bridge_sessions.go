package shard

import (
	"slices"

	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/state"
	"github.com/weirmq/weir/engine/internal/route"
	"github.com/weirmq/weir/engine/internal/shard/tuning"
)

// SendTo queues a message for one session, which may be on another shard, through the log. Unless
// opens is 0, the same record opens that packet id in the session.
func (s *Shard) SendTo(to *Session, m *message.Message, options message.Options, opens uint16) {
	p := s.beginPublication()
	p.Numbered, p.Record.Spread.From = true, to.Session // also without a disk
	if to.Durable {
		options |= message.Stored
	}
	if opens != 0 {
		p.Record.Received = record.Release{Session: to.Session, ID: opens}
	}
	s.addChoice(m, route.Choice{Recipient: &to.Recipient, Target: []message.Target{{Session: to.Session, Index: to.Index, Options: options}}})
	s.dispatch(m, 0)
}

// listBridge keeps the hub's list in step with a session that has begun or ended.
func (h *Hub) listBridge(sess *Session, exists bool) {
	first, suffix := tuning.SplitBridgeID(sess.ID, sess.User)
	if first == "" {
		return
	}
	if !exists {
		sess = nil
	}
	h.Values.Order.Lock()
	defer h.Values.Order.Unlock()
	h.bridges.Set(first, suffix, sess)
	h.hasBridges.Store(true)
}

// noteHeard is noteChange for a change that a cluster has applied.
func (s *Shard) noteHeard(heard *state.Heard) {
	h := s.Hub
	h.Values.Order.Lock()
	defer h.Values.Order.Unlock()
	s.noteChange(h.bridges.First(heard.From.ClientID), heard.Message)
}

// noteChange comes before the record of a change to a retained value: see package notes.
// The caller holds the values' lock.
func (s *Shard) noteChange(from *Session, m *message.Message) {
	s.Hub.bridges.Note(from, m.Topic(), func(first *Session) bool { return s.reachesAtQoS0(first, m) }, func(state *Session, note *message.Message) {
		s.SendTo(state, note, message.NewOptions(1, false, 0), 0)
	})
}

func (s *Shard) reachesAtQoS0(sess *Session, m *message.Message) bool {
	for _, part := range s.Routes.Present(m.Topic()).Shards {
		if part.Shard != int(sess.Shard) { // a route that borrows has a shard twice
			continue
		}
		if i := slices.IndexFunc(part.Targets, func(t message.Target) bool { return t.Session == sess.Session }); i >= 0 {
			return min(m.QoS, part.Targets[i].Options.QoS()) == 0
		}
	}
	return false
}

// CutNotes has each topic's next change noted again. It returns the number of the last
// change so far, which is above those of its notes, and whether there has been a note
// since the last call.
func (h *Hub) CutNotes(bridge string) (through uint64, noted bool) {
	h.Values.Order.Lock()
	defer h.Values.Order.Unlock()
	if through = h.Values.Newest(); h.Log.InCluster() { // where a note follows its change
		through = h.Log.Posted()
	}
	return through, h.bridges.Cut(bridge)
}

// NewestChange returns the number and the ticket of the last change to a retained value.
func (h *Hub) NewestChange() (uint64, log.Ticket) {
	h.Values.Order.RLock()
	defer h.Values.Order.RUnlock()
	return h.Values.Newest(), h.retainedTicket
}
