package operator

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/base/hangup"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/base/preview"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/shard/tuning"
	"github.com/weirmq/weir/engine/internal/shard/visits"
)

// The reasons for which an operator's request finds nothing to act on.
var (
	ErrNotConnected = errors.New("the session has no connection")
	ErrNoExchange   = errors.New("no exchange is open under this packet id")
	ErrNoValue      = errors.New("this topic has no retained value")
)

const (
	// purgeStep is how many messages one turn purges.
	purgeStep = 4096
	// adoptionPoll is how often a session is looked at that is being restored.
	adoptionPoll = time.Millisecond
)

// change calls f with a session, and waits until what it did is durable.
func (o *Operator) change(clientID string, f func(*shard.Session) error) error {
	if err := o.WithSession(clientID, f); err != nil {
		return err
	}
	return o.Quiesce()
}

// Kick closes a session's connection, as if it had been lost.
func (o *Operator) Kick(clientID string) error {
	return o.change(clientID, func(sess *shard.Session) error {
		if !sess.Online {
			return ErrNotConnected
		}
		o.Of(sess).Close(hangup.Operator, "an operator has closed the connection")
		return nil
	})
}

// Delete ends a session, and returns it as it was.
func (o *Operator) Delete(clientID string) (was api.Summary, err error) {
	err = o.change(clientID, func(sess *shard.Session) error {
		was = visits.Summary(sess)
		o.EndSession(sess)
		return nil
	})
	return was, err
}

// DeleteAll ends the selected sessions, or with dryRun only finds them. It visits
// each as it was, on its shard.
func (o *Operator) DeleteAll(q Selection, dryRun bool, visit func(api.Summary)) error {
	// A session that is still being restored from another node is left until it has been.
	var adopting []string
	take := func(sess *shard.Session) int {
		if sess.Home.IsAdopting(sess) {
			adopting = append(adopting, sess.ID)
			return 0
		}
		if !q.has(sess) || q.spares(sess) {
			return 0
		}
		visit(visits.Summary(sess))
		if dryRun {
			return 0
		}
		work := min(sess.State.Backlog(), visits.StepWork) + visits.SessionWork*(1+sess.State.SubscriptionCount())
		o.EndSession(sess)
		return work
	}
	err := o.EachSession(take, o.Log.FlushIfLarge)
	for ; err == nil && len(adopting) > 0; adopting, err = adopting[1:], o.Log.Err() {
		time.Sleep(adoptionPoll)
		_ = o.WithSession(adopting[0], func(sess *shard.Session) error { // it may have left again
			take(sess)
			return nil
		})
	}
	return cmp.Or(err, o.Quiesce())
}

// IsAdopting reports whether a session has come from another node, and is still being restored.
func (o *Operator) IsAdopting(clientID string) (adopting bool) {
	_ = o.WithSession(clientID, func(sess *shard.Session) error { // without one, it is not
		adopting = sess.Home.IsAdopting(sess)
		return nil
	})
	return adopting
}

// Purge drops what waits in a session's queue, and returns the number of messages.
func (o *Operator) Purge(clientID string) (purged int, err error) {
	var found *shard.Session
	for left := -1; left != 0 && err == nil; {
		err = o.WithSession(clientID, func(sess *shard.Session) error {
			if waiting, _ := sess.State.Waiting(); left < 0 || left > waiting {
				left = waiting // what comes later stays
			}
			n := sess.State.Purge(left, purgeStep)
			found, purged, left = sess, purged+n, left-n
			sess.Touch()
			return nil
		})
	}
	if found == nil {
		return 0, err
	}
	return purged, cmp.Or(err, o.AwaitCuts(found))
}

// Release ends the exchange under one packet id: of a message to the client, or
// with incoming of a QoS 2 message from it.
func (o *Operator) Release(clientID string, id uint16, incoming bool) error {
	return o.change(clientID, func(sess *shard.Session) error {
		if incoming && !o.ForgetReceived(sess, id) || !incoming && !sess.State.Abandon(id) {
			return ErrNoExchange
		}
		sess.Touch()
		return nil
	})
}

// Retained returns up to most retained values that match a filter and come after a
// topic. An empty filter matches all. Payloads are cut to payloadBytes.
func (o *Operator) Retained(filter, after string, most, payloadBytes int) ([]api.Retained, error) {
	for range retainedTries {
		values, bodies := o.scanRetained(filter, after, most)
		onDisk := make(map[uint64]*api.Retained)
		for i, body := range bodies {
			if m := body.message; m != nil {
				preview.SetBody(&values[i], m.Properties(), m.Payload(), payloadBytes)
			} else {
				onDisk[body.number] = &values[i]
			}
		}
		if len(onDisk) == 0 {
			return values, nil
		}
		err := o.readEach(slices.Sorted(maps.Keys(onDisk)), func(m *message.Message) {
			preview.SetBody(onDisk[m.Number], m.Properties(), m.Payload(), payloadBytes)
			delete(onDisk, m.Number)
		})
		if err != nil || len(onDisk) == 0 {
			return values, err
		}
	}
	return nil, errors.New("the log lacks a retained value; run weir store verify")
}

// retainedTries allows for a value that is replaced, and compacted away, between the
// scan and the read.
const retainedTries = 5

// retainedBody has no message if that is on disk.
type retainedBody struct {
	message *message.Message
	number  uint64
}

// scanRetained copies no payload, since it holds a lock that the shards wait for.
func (o *Operator) scanRetained(filter, after string, most int) (values []api.Retained, bodies []retainedBody) {
	values, bodies = make([]api.Retained, 0, most), make([]retainedBody, 0, most)
	clock := o.Settings.Load().Clock
	o.Values.Scan(filter, after, math.MaxUint64, clock.Now(), func(topic string, m *message.Message, summary message.Value) bool {
		value := api.Retained{Topic: topic, QoS: summary.QoS, Bytes: int64(summary.Size) - int64(len(summary.Origin))}
		value.Publisher, value.Withheld = publisherOf(summary), summary.Withheld
		if summary.Expires != 0 {
			value.ExpiresAt = new(time.UnixMilli(summary.Expires + clock.Skew()).UTC())
		}
		values, bodies = append(values, value), append(bodies, retainedBody{m, summary.Number})
		return len(values) < most
	})
	return values, bodies
}

// publisherOf returns nil for a value that is not known to be a client's.
func publisherOf(value message.Value) *api.Publisher {
	if o, _ := message.UnpackOrigin(value.Origin); o.ClientID != "" {
		return &api.Publisher{ClientID: o.ClientID, User: o.User}
	}
	return nil
}

// withheldValue returns the publisher of a topic's value, or nil unless it has one that is withheld.
func (o *Operator) withheldValue(topic string) *api.Publisher {
	if values, _ := o.scanRetained(topic, "", 1); len(values) > 0 && values[0].Withheld {
		return values[0].Publisher
	}
	return nil
}

// DeleteRetained deletes a topic's value as a client would: subscribers see an
// empty message, unless the topic has a disallowed character.
func (o *Operator) DeleteRetained(topic string) error {
	if values, _ := o.scanRetained(topic, "", 1); len(values) == 0 {
		return ErrNoValue
	}
	m := message.New([]byte(topic), nil, nil)
	m.QoS, m.Retain = 1, true
	_, err := o.publish(m, true) // the limit may have been lowered since the value was stored
	return err
}

// spares reports whether a session is kept from a deletion of all that are selected. A bridge's
// second and third are offline however well it works, so they go only if they are asked for.
// So do a webhook's.
func (q *Selection) spares(sess *shard.Session) bool {
	if name, _ := tuning.WebhookOf(sess.ID); name != "" {
		return !strings.HasPrefix(q.ClientID, tuning.WebhookPrefix)
	}
	_, suffix := tuning.SplitBridgeID(sess.ID, sess.User)
	return suffix != "" && !strings.HasPrefix(q.ClientID, tuning.BridgePrefix)
}
