package state

import (
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/field"
	"github.com/weirmq/weir/engine/internal/durable/record"
)

// A storedValue is a retained value as a checkpoint has it, under its message's number. A change
// is then a deletion and an append, and a sweep finds the values in a range of numbers.
type storedValue struct {
	topic string
	// origin is packed, or empty.
	origin string
	// expires is on the wall clock.
	expires int64
	size    uint32
	qos     byte
}

func (v storedValue) encode(dst []byte) []byte {
	dst = append(field.AppendNumber(field.AppendNumber(field.AppendText(dst, v.topic), v.expires), v.size), v.qos)
	return append(dst, v.origin...)
}

// DecodeValue reads a retained value of a checkpoint.
func DecodeValue(number uint64, b []byte) (topic string, summary message.Value, ok bool) {
	in := field.Reader{Rest: b}
	topic, summary.Summary = in.Text(), message.Summary{Number: number, Expires: in.Int64(), Size: in.Uint32(), QoS: in.ByteUpTo(2)}
	summary.Origin = string(in.Rest)
	_, hasOrigin := message.UnpackOrigin(summary.Origin)
	return topic, summary, in.Done() || hasOrigin
}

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
		s.changes.values[body.Number] = storedValue{topic, summary.Origin, body.Expires, summary.Size, body.QoS}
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
