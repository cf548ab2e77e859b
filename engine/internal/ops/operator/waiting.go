package operator

import (
	"cmp"

	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/session/inspect"
)

// VisitWaiting visits up to most of the messages that wait behind a session's window, from a place on, each
// with the place behind it. It reads about searchBatchBytes, and leaves out those that are damaged.
func (o *Operator) VisitWaiting(clientID string, from inspect.Place, most int, visit func(message.Handed, inspect.Place)) error {
	l, err := o.list(clientID, from, most, nil)
	if err != nil {
		return err
	}
	var onDisk []inspect.Stored
	n := 0
	for bytes := int64(0); n < min(most, len(l.waiting)) && bytes < searchBatchBytes; n++ {
		h := &l.waiting[n]
		if bytes += h.Size; h.Message == nil {
			onDisk = append(onDisk, inspect.Stored{Number: h.Number, Size: h.Size})
		}
	}
	read := make(map[uint64]*message.Message, len(onDisk))
	if err := o.readInBatches(onDisk, func(m *message.Message) { read[m.Number] = m }); err != nil {
		return err
	}
	next := Cursor{Place: from}
	for _, h := range l.waiting[:n] {
		next.pass(&h)
		if m := cmp.Or(h.Message, read[h.Number]); m != nil {
			visit(message.Handed{Message: m, Number: h.Number, Expires: h.Expires}, next.Place)
		}
	}
	return nil
}
