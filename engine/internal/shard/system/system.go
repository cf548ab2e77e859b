// Package system keeps the broker's own values, under $SYS, for later subscribers. They are only in
// memory. All shards share them, under a lock that divides them exactly for a new subscription.
package system

import (
	"strings"
	"sync"

	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/session"
	"github.com/weirmq/weir/index"
)

// IsSystem reports whether a filter can match only the broker's own topics.
func IsSystem(filter string) bool { return filter == "$SYS" || strings.HasPrefix(filter, "$SYS/") }

// Values is where cursors read: the broker's own values for filters under
// $SYS, and the retained values for the rest.
type Values struct {
	Retained session.RetainedValues

	mu     sync.RWMutex
	topics index.Topics[kept]
	// round counts the changes. It is to a cursor here what the number of the newest
	// message is to one over retained values: later values are routed instead.
	round uint64
}

type kept struct {
	message *message.Message
	round   uint64
}

// ScanWithin implements session.RetainedValues.
func (v *Values) ScanWithin(filter, after string, through uint64, now int64, budget *int, visit func(string, *message.Message, message.Value) bool) (resume string) {
	if !IsSystem(filter) {
		return v.Retained.ScanWithin(filter, after, through, now, budget, visit)
	}
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.topics.ScanWithin(filter, after, budget, func(topic string, value kept) bool {
		return value.round > through || visit(topic, value.message, message.Value{Summary: message.Summary{Size: uint32(value.message.Size())}})
	})
}

// Epoch implements session.RetainedValues.
func (v *Values) Epoch() uint32 { return v.Retained.Epoch() }

// Subscribe calls subscribe, and returns the round up to which the subscription is owed the values.
func (v *Values) Subscribe(subscribe func()) (through uint64) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	subscribe()
	return v.round
}

// Value is a topic under $SYS and its payload.
type Value struct{ Topic, Payload string }

// Update keeps the values that have changed, and calls send with each under the lock.
func (v *Values) Update(values []Value, send func(*message.Message)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.round++
	for _, value := range values {
		if old, ok := v.topics.Get(value.Topic); ok && string(old.message.Payload()) == value.Payload {
			continue
		}
		m := message.New([]byte(value.Topic), nil, []byte(value.Payload))
		m.Retain = true
		v.topics.Set(value.Topic, kept{m, v.round})
		send(m)
	}
}

// maxBridgeStates bounds the states that other brokers' bridges leave under $SYS.
const maxBridgeStates = 100_000

// SetBridgeState is Update for the state of a bridge, which an empty payload deletes. It reports false
// if there was no room to keep it, though it has been sent.
func (v *Values) SetBridgeState(m *message.Message, send func(*message.Message)) (hadRoom bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.round++
	topic := string(m.Topic())
	_, known := v.topics.Get(topic)
	hadRoom = len(m.Payload()) == 0 || known || v.topics.Len() < maxBridgeStates
	if len(m.Payload()) == 0 {
		v.topics.Delete(topic)
	} else if hadRoom {
		v.topics.Set(topic, kept{m, v.round})
	}
	send(m)
	return hadRoom
}
