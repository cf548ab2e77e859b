package saved

import (
	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/field"
	"github.com/weirmq/weir/engine/internal/durable/record"
)

// A Value is a retained value as a checkpoint has it, under its message's number. A change
// is then a deletion and an append, and a sweep finds the values in a range of numbers.
type Value struct {
	Topic string
	// Origin is packed, or empty.
	Origin string
	// Expires is on the wall clock.
	Expires int64
	Size    uint32
	QoS     byte
}

func (v Value) encode(dst []byte) []byte {
	dst = append(field.AppendNumber(field.AppendNumber(field.AppendText(dst, v.Topic), v.Expires), v.Size), v.QoS)
	return append(dst, v.Origin...)
}

// DecodeValue reads a retained value of a checkpoint.
func DecodeValue(number uint64, b []byte) (topic string, summary message.Value, ok bool) {
	in := field.Reader{Rest: b}
	topic, summary.Summary = in.Text(), message.Summary{Number: number, Expires: in.Int64(), Size: in.Uint32(), QoS: in.ByteUpTo(2)}
	summary.Origin = string(in.Rest)
	_, hasOrigin := message.UnpackOrigin(summary.Origin)
	return topic, summary, in.Done() || hasOrigin
}

// StreamHeader is what a checkpoint has of a stream, apart from its postings.
type StreamHeader struct {
	Source                     acl.Source
	Total                      message.Tally
	Last, LastExpiring, Stored uint64
	MustTrim                   bool
}

func (h *StreamHeader) encode(b []byte) []byte {
	b = record.AppendTally(field.AppendTexts(field.AppendText(b, h.Source.Filter), h.Source.Denied), h.Total)
	return append(field.AppendNumber(field.AppendNumber(field.AppendNumber(b, h.Last), h.LastExpiring), h.Stored), field.BitIf(h.MustTrim, 1))
}

// DecodeStreamHeader reads one.
func DecodeStreamHeader(in *record.Decoder) StreamHeader {
	return StreamHeader{
		Source: acl.Source{Filter: in.Text(), Denied: in.Texts()}, Total: in.Tally(),
		Last: in.Number(), LastExpiring: in.Number(), Stored: in.Number(), MustTrim: in.ByteUpTo(1) != 0,
	}
}

// EncodeWill returns the value that ReadWill reads, or nil for no will.
func EncodeWill(will *record.Will) []byte {
	if will == nil {
		return nil
	}
	return (&record.Session{Will: will}).Append(nil)
}

// ReadWill returns the will that a checkpoint has for a session, or nil.
func ReadWill(r checkpoint.Reader, session uint64) (will *record.Will) {
	r.Scan(checkpoint.Wills, checkpoint.Key{Major: session}, func(key checkpoint.Key, value []byte, _ bool) bool {
		decoded, _ := new(record.Decoder).Decode(value) // a start has checked the table
		if holder, ok := decoded.(*record.Session); ok && key.Major == session {
			will = holder.Will
		}
		return false
	})
	return will
}
