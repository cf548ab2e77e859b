package log

import (
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/wal"
)

// keptRecords is the most records for which a proposal keeps its room when it is reset.
const keptRecords = 1 << 16

// A proposal is a batch that has yet to be committed, and what is to happen once it is.
type proposal struct {
	ticket Ticket
	// heads has the records end to end, and ends where each stops. The first place in ends and
	// messages is for the Commit record, which the committer makes.
	heads    []byte
	ends     []int
	messages []*message.Message
	// size is what the records count for in Log.Pending.
	size int64
	// sets has the numbers of the recipient lists among the records, by their first byte's address.
	sets map[*byte]uint64
	// routed has the deliveries that the publishers have worked out, in order.
	routed []Routed
	// lastMessage is the newest number that had been given when the proposal was closed.
	lastMessage uint64
	mustSync    bool
	wake        []bool // by shard
	wakeAll     bool
	done        chan struct{} // nil unless Flush waits
}

func newProposal(shards int) *proposal {
	p := &proposal{sets: make(map[*byte]uint64), wake: make([]bool, shards)}
	p.reset()
	return p
}

// add encodes a record, whose cargo is the content of m unless that is nil. It returns their size.
func (p *proposal) add(r record.Record, m *message.Message) int64 {
	before := len(p.heads)
	p.heads = r.Append(p.heads)
	p.ends, p.messages = append(p.ends, len(p.heads)), append(p.messages, m)
	size := int64(len(p.heads) - before)
	if m != nil {
		size += int64(len(m.Content()))
	}
	p.size += size
	return size
}

// appendItems appends the records, behind a Commit.
func (p *proposal) appendItems(items []wal.Item, commit *record.Commit) []wal.Item {
	start := len(p.heads)
	p.heads = commit.Append(p.heads)
	items = append(items, wal.Item{Head: p.heads[start:]})
	for i, m := range p.messages[1:] {
		item := wal.Item{Head: p.heads[p.ends[i]:p.ends[i+1]]}
		if m != nil {
			item.Cargo = m.Content()
		}
		items = append(items, item)
	}
	return items
}

func (p *proposal) reset() {
	clear(p.sets)
	clear(p.wake)
	if cap(p.heads) > MaxPending {
		p.heads = nil
	}
	*p = proposal{
		heads: p.heads[:0], ends: append(emptied(p.ends), 0), messages: append(emptied(p.messages), nil),
		routed: emptied(p.routed), sets: p.sets, wake: p.wake,
	}
}

// emptied returns a list with no members, which pins none.
func emptied[T int | *message.Message | Routed | wal.Item | wal.Place | []byte](list []T) []T {
	if cap(list) > keptRecords {
		return nil
	}
	clear(list)
	return list[:0]
}
