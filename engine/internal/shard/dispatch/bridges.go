package dispatch

import (
	"slices"

	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/state"
	"github.com/weirmq/weir/engine/internal/shard/notes"
	"github.com/weirmq/weir/engine/internal/shard/tuning"
)

// ListBridge keeps the list of bridges in step with a session that has begun or ended.
func (all *Shared) ListBridge(sess *Sender, exists bool) {
	first, suffix := tuning.SplitBridgeID(sess.ID, sess.User)
	if first == "" {
		return
	}
	if !exists {
		sess = nil
	}
	all.Values.Order.Lock()
	defer all.Values.Order.Unlock()
	if all.bridges == nil {
		all.bridges = make(notes.Bridges[Sender])
	}
	all.bridges.Set(first, suffix, sess)
	all.hasBridges.Store(true)
}

// HasBridges reports whether any bridge has had a session.
func (all *Shared) HasBridges() bool { return all.hasBridges.Load() }

// NoteHeard is noteChange for a change that a cluster has applied.
func (d *Dispatcher) NoteHeard(heard *state.Heard) {
	all := d.all
	all.Values.Order.Lock()
	defer all.Values.Order.Unlock()
	d.noteChange(all.bridges.First(heard.From.ClientID), heard.Message)
}

// noteChange comes before the record of a change to a retained value: see package notes.
// The caller holds the values' lock.
func (d *Dispatcher) noteChange(from *Sender, m *message.Message) {
	d.all.bridges.Note(from, m.Topic(), func(first *Sender) bool { return d.reachesAtQoS0(first, m) }, func(state *Sender, note *message.Message) {
		d.SendTo(state, note, message.NewOptions(1, false, 0), 0)
	})
}

func (d *Dispatcher) reachesAtQoS0(sess *Sender, m *message.Message) bool {
	for _, part := range d.Routes.Present(m.Topic()).Shards {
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
func (all *Shared) CutNotes(bridge string) (through uint64, noted bool) {
	all.Values.Order.Lock()
	defer all.Values.Order.Unlock()
	if through = all.Values.Newest(); all.Log.InCluster() { // where a note follows its change
		through = all.Log.Posted()
	}
	return through, all.bridges.Cut(bridge)
}

// NewestChange returns the number and the ticket of the last change to a retained value.
func (all *Shared) NewestChange() (uint64, log.Ticket) {
	all.Values.Order.RLock()
	defer all.Values.Order.RUnlock()
	return all.Values.Newest(), all.retainedTicket
}
