package reads

import (
	"cmp"
	"slices"

	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/bodies"
	"github.com/weirmq/weir/engine/internal/durable/record"
)

// Bodies is the result of a read. Both its lists ascend by number.
type Bodies struct {
	wanted []wantedBody
	found  []*message.Message
}

type wantedBody struct {
	slot   message.Slot
	number uint64
}

// Bodies reads those of some slots. inMemory returns a body that need not be read, or nil.
func (r *Reader) Bodies(table *message.Table, slots []message.Slot, inMemory func(number uint64) *message.Message, take func(Bodies)) {
	b, numbers := Bodies{wanted: make([]wantedBody, len(slots))}, make([]uint64, 0, len(slots))
	for i, slot := range slots {
		b.wanted[i] = wantedBody{slot, table.At(slot).Number}
		if m := inMemory(b.wanted[i].number); m != nil {
			b.found = append(b.found, m)
		} else {
			numbers = append(numbers, b.wanted[i].number)
		}
	}
	r.running.Go(func() {
		slices.SortFunc(b.wanted, func(a, b wantedBody) int { return cmp.Compare(a.number, b.number) })
		slices.Sort(numbers)
		numbers = slices.Compact(numbers)
		var read []*message.Message
		if r.succeeds(func() (err error) {
			read, err = r.Store.Read(numbers)
			return err
		}) {
			r.Store.Values().Keep(read)
			b.found = append(read, b.found...)
			slices.SortFunc(b.found, func(a, b *message.Message) int { return cmp.Compare(a.Number, b.Number) })
			take(b)
		}
	})
}

// Load gives each slot its body, or marks it as lost.
func (b Bodies) Load(table *message.Table) {
	found := b.found
	for _, w := range b.wanted {
		for len(found) > 0 && found[0].Number < w.number {
			found = found[1:]
		}
		if len(found) > 0 && found[0].Number == w.number {
			table.Load(w.slot, found[0])
		} else {
			table.Lose(w.slot, w.number)
		}
	}
}

// Window is what the store has of the messages in a logged window.
type Window []bodies.Entry

// Window looks those up. It waits for the disk, so it is for a start.
func (r *Reader) Window(flights []record.Flights) (Window, error) {
	var numbers []uint64
	for _, f := range flights {
		for i := uint64(0); i < uint64(f.Count) && f.Stage != record.Released; i++ {
			numbers = append(numbers, f.First+i)
		}
	}
	slices.Sort(numbers)
	return r.Store.Describe(numbers)
}

// Hold returns a new reference to one of the messages, or 0 if the store has lost it. skew is the clock's.
func (w Window) Hold(table *message.Table, number uint64, via *message.Via, skew int64) message.Slot {
	i, ok := slices.BinarySearchFunc(w, number, func(e bodies.Entry, number uint64) int { return cmp.Compare(e.Number, number) })
	if !ok {
		return 0
	}
	return table.HoldStored(w[i].Summary(skew), via, nil)
}
