package shard

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/drop"
	"github.com/weirmq/weir/engine/internal/message"
	"github.com/weirmq/weir/engine/internal/record"
	"github.com/weirmq/weir/engine/internal/view"
)

// The reasons for which an operator's request finds nothing to act on.
var (
	ErrNotConnected = errors.New("the session has no connection")
	ErrNoExchange   = errors.New("no exchange is open under this packet id")
	ErrNoValue      = errors.New("this topic has no retained value")
)

// change calls f with a session, and waits until what it did is durable.
func (h *Hub) change(clientID string, f func(*client) error) error {
	if err := h.with(clientID, f); err != nil {
		return err
	}
	return h.Quiesce()
}

// Kick closes a session's connection, as if it had been lost.
func (h *Hub) Kick(clientID string) error {
	return h.change(clientID, func(c *client) error {
		if c.conn == nil {
			return ErrNotConnected
		}
		c.conn.close(closeOperator, "an operator has closed the connection")
		return nil
	})
}

// Delete ends a session, and returns it as it was.
func (h *Hub) Delete(clientID string) (was view.Summary, err error) {
	err = h.change(clientID, func(c *client) error {
		was = c.summary()
		c.delete()
		return nil
	})
	return was, err
}

func (c *client) delete() {
	if c.conn == nil {
		c.shard.end(c, drop.Operator)
		return
	}
	c.expiry, c.endReason = 0, drop.Operator
	c.conn.close(closeOperator, "an operator has deleted the session")
}

// DeleteAll ends the selected sessions, or with dryRun only finds them. It visits
// each as it was, on its shard.
func (h *Hub) DeleteAll(q Selection, dryRun bool, visit func(view.Summary)) error {
	err := h.eachClient(func(c *client) int {
		if !q.has(c) {
			return 0
		}
		if visit(c.summary()); dryRun {
			return 0
		}
		work := c.session.Backlog() + sessionWork*(1+c.session.SubscriptionCount())
		c.delete()
		return work
	}, h.store.Pace)
	return cmp.Or(err, h.Quiesce())
}

// Purge drops what waits in a session's queue, and returns the number of messages.
func (h *Hub) Purge(clientID string) (purged int, err error) {
	for left := -1; left != 0 && err == nil; {
		err = h.with(clientID, func(c *client) error {
			if waiting, _ := c.session.Waiting(); left < 0 || left > waiting {
				left = waiting // what comes later stays
			}
			n := c.session.Purge(min(left, stepWork))
			purged, left = purged+n, left-n
			c.shard.changed(c)
			return nil
		})
	}
	return purged, cmp.Or(err, h.Quiesce())
}

// Release ends the exchange under one packet id: of a message to the client, or
// with incoming of a QoS 2 message from it.
func (h *Hub) Release(clientID string, id uint16, incoming bool) error {
	return h.change(clientID, func(c *client) error {
		switch {
		case incoming && c.session.Pubrel(id):
			if c.session.Durable() {
				c.shard.append(&record.Release{Session: c.Session, ID: id})
			}
		case incoming || !c.session.Abandon(id):
			return ErrNoExchange
		}
		if c.shard.changed(c); c.conn != nil {
			c.conn.markDirty()
		}
		return nil
	})
}

// Publish publishes a message in the broker's own name, which no ACL restricts, and
// waits until it is durable. A refusal is a *codec.Error.
func (h *Hub) Publish(m *message.Message) (matched bool, err error) {
	s := h.shards[0]
	var result outcome
	err = h.call(s, func() {
		if result.rejection = s.config.checkTopic(m.Topic()); result.rejection == nil {
			result = s.publish(&s.self, m, origin{})
		}
		if result.rejection != nil {
			s.env.Dropped[result.rejection.reason]++
		}
		s.postOutboxes()
	})
	if err == nil && result.rejection != nil {
		return false, refusal(result.rejection.code, result.rejection.cause)
	}
	return result.code != codec.NoMatchingSubscribers, cmp.Or(err, h.Quiesce())
}

// Retained returns up to most retained values that match a filter and come after a
// topic. An empty filter matches all. Payloads are cut to payloadBytes.
func (h *Hub) Retained(filter, after string, most, payloadBytes int) ([]view.Retained, error) {
	values := make([]view.Retained, 0, most)
	onDisk := make(map[uint64]*view.Retained)
	clock := h.config.Load().Clock
	h.retained.Scan(filter, after, math.MaxUint64, clock.Now(), func(topic string, m *message.Message, summary message.Summary) bool {
		values = append(values, view.Retained{Topic: topic, QoS: summary.QoS, Bytes: int64(summary.Size)})
		value := &values[len(values)-1]
		if summary.Expires != 0 {
			value.ExpiresAt = new(time.UnixMilli(summary.Expires + clock.Skew()).UTC())
		}
		if m != nil {
			value.SetBody(m.Properties(), m.Payload(), payloadBytes)
		} else {
			onDisk[summary.Number] = value
		}
		return len(values) < most
	})
	if len(onDisk) == 0 {
		return values, nil
	}
	if err := h.store.Flush(); err != nil { // a value is here before it is in the log
		return nil, err
	}
	for _, number := range slices.Sorted(maps.Keys(onDisk)) { // singly, since each may be large
		bodies, err := h.store.Read([]uint64{number})
		if err != nil {
			return nil, err
		}
		for _, m := range bodies {
			onDisk[number].SetBody(m.Properties(), m.Payload(), payloadBytes)
		}
	}
	return values, nil
}

// DeleteRetained deletes a topic's value as a client would: subscribers see an
// empty message.
func (h *Hub) DeleteRetained(topic string) error {
	if values, err := h.Retained(topic, "", 1, 0); err != nil || len(values) == 0 {
		return cmp.Or(err, ErrNoValue)
	}
	m := message.New([]byte(topic), nil, nil)
	m.QoS, m.Retain = 1, true
	_, err := h.Publish(m)
	return err
}
