package state

import (
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/state/saved"
)

// retain changes a topic's value. m is nil if the body is only in the log.
func (s *State) retain(body *record.Body, m *message.Message) {
	topic, summary := string(body.Topic), message.Value{Summary: message.Summary{Number: body.Number, Expires: body.Expires, QoS: body.QoS}}
	if body.PayloadSize > 0 {
		summary.Size, summary.Origin = uint32(body.Size()), string(body.Origin)
	}
	if m != nil { // within a run, deadlines are on the monotonic clock
		summary.Expires = m.Expires
	}
	s.changes.removeValue(s.values.Put(topic, m, summary))
	if summary.Size > 0 && s.changes.values != nil {
		s.changes.values[body.Number] = saved.Value{Topic: topic, Origin: summary.Origin, Expires: body.Expires, Size: summary.Size, QoS: body.QoS}
		s.changes.bytes += len(topic) + len(summary.Origin)
	}
}

// DropValue removes a topic's value, if that is still the message with this number, whose body is
// damaged. It needs no record either: a start that misses it finds the damage again.
func (s *State) DropValue(topic string, number uint64) {
	if s.values.Drop(topic, number) {
		s.changes.removeValue(number)
	}
}

// ExpireValues removes the retained values that have expired, and returns when to call it next, or
// 0. It needs no record, since nobody can tell such a value from none.
func (s *State) ExpireValues(now int64) (next int64) {
	return s.values.Expire(now, s.changes.removeValue)
}
