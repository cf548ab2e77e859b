package retained_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/retained"
)

// onDisk is values as a start leaves them, and their bodies by number.
type onDisk struct {
	*retained.Values
	bodies []*message.Message
}

// newOnDisk has count values under each of a/ and b/, and memory for room of them.
func newOnDisk(count, room int) onDisk {
	const size, overhead = 104, 96
	caps := uncapped
	caps.MemoryBytes = int64(room) * (size + overhead)
	d := onDisk{retained.New(caps, start), []*message.Message{nil}}
	for i := range 2 * count {
		topic := fmt.Sprintf("%c/%04d", 'a'+i/count, i)
		m := value(uint64(i+1), topic, size-len(topic))
		m.Retain, d.bodies = true, append(d.bodies, m)
		d.Put(topic, nil, message.Value{Summary: message.Summary{Number: m.Number, Size: size}})
	}
	return d
}

// replay returns how many bodies a cursor has had to read, and how many it has found in memory.
func (d onDisk) replay(filter string) (read, found int) {
	for after, more := "", true; more; more = after != "" {
		var missing []*message.Message
		budget := 50
		after = d.ScanWithin(filter, after, math.MaxUint64, start, &budget, func(_ string, m *message.Message, v message.Value) bool {
			if m == nil {
				missing = append(missing, d.bodies[v.Number])
			} else {
				found++
			}
			return true
		})
		d.Keep(missing)
		read += len(missing)
	}
	return read, found
}

func TestScansOfMoreThanFitsKeepFindingWhatDoes(t *testing.T) {
	const count, room = 1000, 600
	d := newOnDisk(count, room)
	d.replay("#")
	for range 6 {
		if _, found := d.replay("#"); found > room || found < room*9/10 {
			t.Fatalf("%d bodies are in memory, which has room for %d", found, room)
		}
	}
}

func TestMemoryComesToHoldWhatIsAskedFor(t *testing.T) {
	const count = 1000
	d := newOnDisk(count, count)
	d.replay("a/#")
	total := 0
	for read := count; read > 0; total += read {
		if total > 5*count { // the hand has gone round twice
			t.Fatalf("%d reads have not brought %d values into memory", total, count)
		}
		read, _ = d.replay("b/#")
	}
	if _, found := d.replay("a/#"); found > 0 {
		t.Errorf("%d bodies are kept beyond the room", found)
	}
}

func TestTheBodyOfAReplacedValueIsNotKept(t *testing.T) {
	d := newOnDisk(1, 2)
	old := d.bodies[1]
	d.Put(string(old.Topic()), nil, message.Value{Summary: message.Summary{Number: 2, Size: 104}})
	d.Keep([]*message.Message{old})
	if _, found := d.replay("a/#"); found > 0 {
		t.Error("the topic has its older body")
	}
}

func TestTheIndexIsChargedWithTheTopics(t *testing.T) {
	const count = 5000
	d := newOnDisk(count, 0)
	if extra := d.TopicMemory() - 2*count*retained.TopicCost(len("a/0000")); extra <= 2*count*8 {
		t.Errorf("the summaries are charged %d bytes", extra)
	}
	for _, m := range d.bodies[1:] {
		d.Drop(string(m.Topic()), m.Number)
	}
	if left := d.TopicMemory(); left != 0 {
		t.Errorf("%d bytes are charged for no values", left)
	}
}
