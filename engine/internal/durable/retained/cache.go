package retained

// Bodies stay in memory up to Caps.MemoryBytes: those that are published while there is room, and those
// that a cursor has had to read from the log.
//
// Once memory is full, each body that has been read moves a hand over one topic, in their order. The
// hand takes the body of a value that no scan has visited since it last came by. So memory comes to hold
// what is asked for. Yet a scan of more than fits does not push out each body just before the next scan
// wants it, as evicting the oldest would: the hand cannot go round in one scan.

import (
	"slices"

	"github.com/weirmq/weir/engine/internal/base/message"
)

// keepBatch is how many bodies Keep takes under one hold of the lock.
const keepBatch = 256

func residentCost(size uint32) int64 { return int64(size) + 96 }

// admit gives a value its body, if there is room.
func (v *Values) admit(to *value, m *message.Message) {
	if cost := residentCost(to.size); cost <= v.caps.MemoryBytes-v.resident {
		to.body, v.resident = m, v.resident+cost
	}
}

func (v *Values) evict(from *value) {
	if from.body != nil {
		from.body, v.resident = nil, v.resident-residentCost(from.size)
	}
}

// noteVisit is called under the read lock.
func (v *value) noteVisit() {
	if v.marks.Load()&visited == 0 {
		v.marks.Or(visited)
	}
}

// Keep offers bodies that have been read from the log. It passes over those that are no topic's value.
func (v *Values) Keep(read []*message.Message) {
	for batch := range slices.Chunk(read, keepBatch) {
		if !slices.ContainsFunc(batch, func(m *message.Message) bool { return m.Retain }) {
			continue
		}
		v.mu.Lock()
		for _, m := range batch {
			if m.Retain {
				v.keep(m)
			}
		}
		v.mu.Unlock()
	}
}

func (v *Values) keep(m *message.Message) {
	current, ok := v.topics.Get(string(m.Topic()))
	if !ok || current.number != m.Number || current.body != nil {
		return
	}
	if residentCost(current.size) > v.caps.MemoryBytes-v.resident {
		v.moveHand()
	}
	v.admit(current, m)
}

func (v *Values) moveHand() {
	for topic, next := range v.topics.Scan("", v.hand) {
		if next.marks.And(^uint32(visited))&visited == 0 {
			v.evict(next)
		}
		v.hand = topic
		return
	}
	v.hand = ""
}
