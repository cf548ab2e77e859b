package message

import (
	"iter"

	"github.com/weirmq/weir/engine/internal/base/ring"
)

const (
	chunkBits = 10
	chunkSize = 1 << chunkBits
	// spareChunks is how many empty chunks are kept for the next burst.
	spareChunks = 64
	// overhead is what a message in memory costs beyond its Size.
	overhead  = 96
	entryCost = 24
	// RefCost is the size of a Ref.
	RefCost = 8
	// LoggedCost is what one queue's message costs if its body is on disk.
	LoggedCost = entryCost + RefCost
	// HeldCost is what it costs beyond its Size if its body is not.
	HeldCost = LoggedCost + overhead

	hasExpiry = 1 << 31
	hasVia    = 1 << 30
	isLost    = 1 << 29
	sizeMask  = isLost - 1
)

// Slot names a message in a Table. The zero Slot is none.
type Slot uint32

// Ref is a message in a queue or a window. It holds no pointer, so long queues
// cost the collector nothing.
type Ref struct {
	Slot    Slot
	Options Options
}

// Entry is what a Table keeps for each message.
type Entry struct {
	// Message is nil while the body is only on disk.
	Message *Message
	// Number is the message's number; in a free entry, the next free one.
	Number uint64
	size   uint32
	refs   uint32
}

// Size returns the message's Size.
func (e *Entry) Size() int64 { return int64(e.size & sizeMask) }

// Lost reports that the body is not in memory, and cannot be read from the log.
func (e *Entry) Lost() bool { return e.size&isLost != 0 }

// Plain reports that the message has neither an expiry nor a Via, and is not Lost.
func (e *Entry) Plain() bool { return e.size&^sizeMask == 0 }

// Popular reports that several references lead to the message.
func (e *Entry) Popular() bool { return e.refs > 1 }

// A chunk holds the columns that few messages need only once one does.
type chunk struct {
	entries *[chunkSize]Entry
	expires *[chunkSize]int64
	topics  *[chunkSize]uint64
	vias    *[chunkSize]*Via
	used    uint32
	free    uint32
}

// Table counts one shard's references to messages. A message in the log stays
// in memory only while it is among the most recent: see Evict.
type Table struct {
	chunks []chunk
	open   []uint32 // the chunks with a free entry
	empty  int      // allocated chunks with nothing in them
	used   int64
	refs   int64
	pinned int64 // bytes of messages that have no copy on disk
	added  uint64
	cache  bodyCache
	// recent has, by their numbers, slots that HoldStored has filled. It is nil before the first.
	recent *[recentSlots]Slot
	// abandoned has the long queues of sessions that have ended.
	abandoned []ring.Ring[Ref]
}

// NewTable returns a table that keeps up to cacheBytes of logged bodies in
// memory. With 0 there is no log to read from, and it keeps them all.
func NewTable(cacheBytes int64) *Table {
	t := &Table{cache: bodyCache{budget: cacheBytes}}
	t.allocate() // the zero Slot
	t.used = 0
	return t
}

// At returns a slot's entry.
func (t *Table) At(s Slot) *Entry { return &t.chunks[s>>chunkBits].entries[s%chunkSize] }

// Add stores a message with refs references. Either m is nil or it is the
// message that summary describes.
func (t *Table) Add(m *Message, summary Summary, via *Via, refs int) Slot {
	s := t.allocate()
	c, i := &t.chunks[s>>chunkBits], s%chunkSize
	e := &c.entries[i]
	e.Message, e.Number, e.size, e.refs = m, summary.Number, summary.Size, uint32(refs)
	t.refs += int64(refs)
	t.added++
	if summary.Expires != 0 {
		e.size |= hasExpiry
		column(&c.expires)[i] = summary.Expires
	}
	if via != nil {
		e.size |= hasVia
		column(&c.vias)[i] = via
	}
	if summary.Topic != 0 || c.topics != nil {
		column(&c.topics)[i] = summary.Topic
	}
	if !t.onDisk(e) {
		t.pinned += e.Size() + overhead
	} else if m != nil {
		t.cache.admit(s, e)
	}
	return s
}

func column[T int64 | uint64 | *Via](c **[chunkSize]T) *[chunkSize]T {
	if *c == nil {
		*c = new([chunkSize]T)
	}
	return *c
}

func (t *Table) onDisk(e *Entry) bool { return e.Number != 0 && t.cache.budget > 0 }

func (t *Table) allocate() Slot {
	if len(t.open) == 0 {
		t.open = append(t.open, uint32(len(t.chunks)))
		t.chunks = append(t.chunks, chunk{})
	}
	index := t.open[len(t.open)-1]
	c := &t.chunks[index]
	if c.entries == nil {
		c.entries = new([chunkSize]Entry)
		for i := range c.entries {
			c.entries[i].Number = uint64(i + 1)
		}
	} else if c.used == 0 {
		t.empty--
	}
	i := c.free
	c.free = uint32(c.entries[i].Number)
	t.used++
	c.used++
	if c.used == chunkSize {
		t.open = t.open[:len(t.open)-1]
	}
	return Slot(index<<chunkBits | i)
}

// Hold adds a reference.
func (t *Table) Hold(s Slot) {
	t.At(s).refs++
	t.refs++
}

// Release gives up one reference.
func (t *Table) Release(s Slot) { t.ReleaseMany(s, 1) }

// ReleaseMany gives up n references, and frees the slot with the last.
func (t *Table) ReleaseMany(s Slot, n uint32) {
	e := t.At(s)
	t.refs -= int64(n)
	e.refs -= n
	if e.refs == 0 {
		t.free(s, e)
	}
}

// ReleaseAll gives up each of refs.
func (t *Table) ReleaseAll(refs []Ref) {
	t.refs -= int64(len(refs))
	for _, ref := range refs {
		e := t.At(ref.Slot)
		e.refs--
		if e.refs == 0 {
			t.free(ref.Slot, e)
		}
	}
}

func (t *Table) free(s Slot, e *Entry) {
	c, i := &t.chunks[s>>chunkBits], uint32(s%chunkSize)
	if !t.onDisk(e) {
		t.pinned -= e.Size() + overhead
	}
	if e.size&hasVia != 0 {
		c.vias[i] = nil
	}
	*e = Entry{Number: uint64(c.free)}
	c.free = i
	t.used--
	if c.used == chunkSize {
		t.open = append(t.open, uint32(s>>chunkBits))
	}
	c.used--
	if c.used > 0 {
		return
	}
	if t.empty < spareChunks {
		t.empty++
	} else {
		*c = chunk{}
	}
}

// Expires returns the last millisecond in which delivery may start, or 0.
func (t *Table) Expires(s Slot) int64 {
	if t.At(s).size&hasExpiry == 0 {
		return 0
	}
	return t.chunks[s>>chunkBits].expires[s%chunkSize]
}

// Expired reports whether it is too late to start delivering the message.
func (t *Table) Expired(s Slot, now int64) bool {
	expires := t.Expires(s)
	return expires != 0 && now > expires
}

// Via returns the rare parts of the delivery, or nil.
func (t *Table) Via(s Slot) *Via {
	if t.At(s).size&hasVia == 0 {
		return nil
	}
	return t.chunks[s>>chunkBits].vias[s%chunkSize]
}

// Topic returns the message's TopicKey, or 0 if it was added without one.
func (t *Table) Topic(s Slot) uint64 {
	if topics := t.chunks[s>>chunkBits].topics; topics != nil {
		return topics[s%chunkSize]
	}
	return 0
}

// Len returns the number of slots in use.
func (t *Table) Len() int { return int(t.used) }

// Memory returns the bytes that only dropping messages can free.
func (t *Table) Memory() int64 { return t.pinned + t.used*entryCost + t.refs*RefCost }

// Refs returns the number of references.
func (t *Table) Refs() int64 { return t.refs }

// Parts returns the number of parts that Logged divides the table into.
func (t *Table) Parts() int { return len(t.chunks) }

// Logged yields the numbers of the logged messages in one part.
func (t *Table) Logged(part int) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		entries := t.chunks[part].entries
		if entries == nil {
			return
		}
		for i := range entries {
			if e := &entries[i]; e.refs > 0 && e.Number != 0 && !yield(e.Number) {
				return
			}
		}
	}
}
