// Package sessions is what a bridge does to its sessions in this broker beyond what an MQTT
// connection could. It is the only part of a bridge that reaches into the shards.
//
// A bridge has three sessions. Its own queues what goes out. The held session queues the
// messages that the remote has refused (held.go). The state session stores the client id at
// the remote, and queues notes of the retained values that have changed (notes.go). A
// parameter named bridge is the client id of the first.
//
// # Ownership
//
// The sessions belong to their shards, and this package has no state. Its methods are called
// on a bridge's goroutines, never on a loop: they run a function in a turn of the session's
// shard and wait for it. Bodies are read from disk between such turns.
//
// # Invariants
//
//   - After a crash at any point of Hold, and then FinishHold, a message is in exactly one
//     of the bridge's own session and its held one.
//   - An offered message stays in the held queue until Unhold.
package sessions

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"strings"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/conn"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/shard/tuning"
	"github.com/weirmq/weir/engine/internal/shard/visits"
)

// Hub gives bridges their sessions.
type Hub struct{ *conn.Server }

// takeStep is how many messages one turn takes out of a queue or looks at.
const takeStep = 4096

// remoteIDFilter begins the subscription by which the state session stores the client id at
// the remote. Nobody can publish to it.
const remoteIDFilter = "$SYS/bridge/client-id/"

// A Mark is the subscription identifier with which a bridge's session gets a message that
// no subscription has routed to it.
type Mark uint32

// The marks.
const (
	// MarkOffered is on a held message that is offered again.
	MarkOffered Mark = 1 + iota
	// The others are on retained values, for the bridge to send all of them, those that
	// have changed, or those that the remote lacks.
	MarkAll
	MarkChanged
	MarkMissing
)

// withProvided is WithSession for a session that never has a connection, and makes that if need be.
func (h *Hub) withProvided(clientID string, f func(*shard.Session)) error {
	s := h.Shards[h.Home(clientID)]
	return h.Call(s, func() {
		sess := s.ByID(clientID)
		if sess != nil && !sess.IsLocal() { // a client has taken the id first
			h.EndSession(sess)
			sess = nil
		}
		if sess == nil {
			sess = s.Provide(clientID)
		}
		f(sess)
	})
}

// withBridge is WithSession for a session of a bridge. One that an operator has deleted is not
// an error: it holds nothing.
func (h *Hub) withBridge(clientID string, f func(*shard.Session)) error {
	err := h.WithSession(clientID, func(sess *shard.Session) error {
		if sess.IsLocal() {
			f(sess)
		}
		return nil
	})
	if errors.Is(err, visits.ErrNoSession) {
		return nil
	}
	return err
}

// ProvideBridgeState makes a bridge's state session, if there is none. It returns the
// client id at the remote that is stored there, and stores remoteID, unless that is
// empty, if none is.
func (h *Hub) ProvideBridgeState(bridge, remoteID string) (stored string, err error) {
	wrote := false
	err = h.withProvided(bridge+tuning.StateSuffix, func(sess *shard.Session) {
		for sub := range sess.State.Subscriptions() {
			stored, _ = url.QueryUnescape(strings.TrimPrefix(sub.Filter, remoteIDFilter)) // it was escaped below
		}
		if stored == "" && remoteID != "" {
			sub := record.Subscription{Filter: remoteIDFilter + url.QueryEscape(remoteID)}
			sess.State.Subscribe(sub)
			h.Router.Subscribe(&sess.Recipient, sub)
			sess.Home.Append(&record.Subscribe{Session: sess.Session, Subscription: sub})
			stored, wrote = remoteID, true
		}
	})
	if err == nil && wrote {
		err = h.Quiesce()
	}
	return stored, err
}

// A storedMessage is what must be known, outside its shard, of a message in a queue or a window.
type storedMessage struct {
	// body is nil if it is on disk.
	body    *message.Message
	summary message.Summary
	options message.Options
}

func describeStored(s *shard.Shard, ref message.Ref) storedMessage {
	e := s.Table.At(ref.Slot)
	return storedMessage{e.Message, message.Summary{Number: e.Number, Expires: s.Table.Expires(ref.Slot), Size: uint32(e.Size())}, ref.Options}
}

// readStep is about how many bytes of bodies are read at once on behalf of a bridge.
const readStep = 256 << 10

// firstStep returns how many of the messages make one step.
func firstStep(all []storedMessage) (n int) {
	for size := uint32(0); n < len(all) && size < readStep; n++ {
		size += all[n].summary.Size
	}
	return n
}

// EachQueued visits, oldest first, the messages in the queue of a bridge's held or state
// session. It reads them from disk, a few at a time.
func (h *Hub) EachQueued(ctx context.Context, clientID string, visit func(number uint64, m *message.Message, retain bool)) error {
	for last := uint64(0); ; {
		var all []storedMessage
		err := h.withBridge(clientID, func(sess *shard.Session) {
			for _, ref := range sess.State.QueueAfter(last, takeStep) {
				all = append(all, describeStored(sess.Home, ref))
			}
		})
		if err != nil || len(all) == 0 {
			return err
		}
		last = all[len(all)-1].summary.Number
		for len(all) > 0 {
			step := all[:firstStep(all)]
			if err := cmp.Or(ctx.Err(), h.loadBodies(step)); err != nil {
				return err
			}
			for _, q := range step {
				if q.body != nil {
					visit(q.summary.Number, q.body, q.options.Retain())
				}
			}
			clear(step)
			all = all[len(step):]
		}
	}
}

// PacketIDs returns the packet id that a bridge's session has given last, and those in use.
func (h *Hub) PacketIDs(bridge string) (last uint16, used map[uint16]bool, err error) {
	used = make(map[uint16]bool)
	err = h.withBridge(bridge, func(sess *shard.Session) {
		last = sess.State.LastID()
		for f := range sess.State.Window() {
			used[f.ID] = true
		}
	})
	return last, used, err
}

// Notify publishes a bridge's 1 or 0 as a retained value, in the name of its session, so
// that it does not cross that bridge.
func (h *Hub) Notify(bridge, topic, state string) error {
	return h.withBridge(bridge, func(sess *shard.Session) {
		s, m := sess.Home, message.New([]byte(topic), nil, []byte(state))
		m.QoS, m.Retain = 1, true
		s.PublishState(sess, m)
	})
}

// An Ending ends the exchange of a message that a bridge's remote has not taken.
type Ending struct {
	ID uint16
	// Dropped is None if the message is kept elsewhere, or is not needed.
	Dropped drop.Reason
}

// Finish ends exchanges of a bridge's session.
func (h *Hub) Finish(bridge string, endings []Ending) error {
	return h.withBridge(bridge, func(sess *shard.Session) {
		for _, e := range endings {
			sess.State.Finish(e.ID, e.Dropped)
		}
		sess.Touch()
	})
}

// Summary describes a session briefly.
func (h *Hub) Summary(clientID string) (summary api.Summary, err error) {
	err = h.WithSession(clientID, func(sess *shard.Session) error {
		summary = visits.Summary(sess)
		return nil
	})
	return summary, err
}

// Received returns the ids of a client's QoS 2 messages that await its PUBREL.
func (h *Hub) Received(clientID string) (ids []uint16, err error) {
	err = h.WithSession(clientID, func(sess *shard.Session) error {
		ids = sess.State.ReceivedIDs()
		return nil
	})
	return ids, err
}

// CountDrops counts messages that were dropped outside the shards.
func (h *Hub) CountDrops(reason drop.Reason, messages uint64) {
	s := h.Shards[0]
	_ = h.Call(s, func() { s.Env.Dropped[reason] += messages }) // fails only once there is nobody to tell
}

// Forget closes the exchange of a QoS 2 message from the remote, if that is open, and
// waits until this is durable.
func (h *Hub) Forget(bridge string, id uint16) error {
	err := h.WithSession(bridge, func(sess *shard.Session) error {
		h.ForgetReceived(sess, id)
		return nil
	})
	return cmp.Or(err, h.Quiesce())
}

// Subscriptions returns those of a bridge's session, and its Session Expiry Interval.
func (h *Hub) Subscriptions(bridge string) (subscriptions []record.Subscription, expiry uint32, err error) {
	err = h.WithSession(bridge, func(sess *shard.Session) error {
		subscriptions, expiry = sess.State.CopySubscriptions(), sess.Expiry
		return nil
	})
	return subscriptions, expiry, err
}

// All describes the sessions of all bridges, whether or not those are in the settings.
func (h *Hub) All() (all []api.Summary, err error) {
	err = h.EachSession(func(sess *shard.Session) int {
		if sess.IsLocal() && !sess.State.Ended() && strings.HasPrefix(sess.ID, tuning.BridgePrefix) {
			all = append(all, visits.Summary(sess))
		}
		return 0
	}, visits.NoPause)
	return all, err
}
