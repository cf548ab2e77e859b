package retained_test

import (
	"math"
	"testing"

	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/retained"
)

// A judge denies one origin, and counts what it is asked.
type judge struct {
	version uint32
	denied  string
	asked   int
}

func (j *judge) Version() (uint32, bool) { return j.version, true }

func (j *judge) Begin() func(origin, topic string) bool {
	return func(origin, _ string) bool {
		j.asked++
		return origin != j.denied
	}
}

func TestAValueIsJudgedOnceForEachChangeOfRights(t *testing.T) {
	j := &judge{version: 7, denied: "x"}
	values := retained.New(retained.Caps{Judge: j}, 0)
	put := func(topic, origin string) {
		values.Put(topic, nil, message.Value{Summary: message.Summary{Number: values.Newest() + 1, Size: 10, QoS: 2}, Origin: origin})
	}
	want := func(withheld string, asked int) {
		t.Helper()
		got := ""
		j.asked = 0
		values.Scan("#", "", math.MaxUint64, 0, func(topic string, _ *message.Message, v message.Value) bool {
			if v.Withheld {
				got += topic
			}
			return v.QoS == 2
		})
		if got != withheld || j.asked != asked {
			t.Errorf("%q is withheld after %d questions, want %q after %d", got, j.asked, withheld, asked)
		}
	}
	put("a", "x")
	put("b", "y")
	put("c", "")
	want("a", 2)
	want("a", 0)
	j.version, j.denied = 8, "y"
	want("b", 2)
	put("a", "y")
	want("ab", 1)
	j = &judge{version: 7}
	values.SetCaps(retained.Caps{Judge: j})
	want("", 2)
}

func TestAnOriginIsChargedToMemoryAndNotToTheCap(t *testing.T) {
	values := retained.New(retained.Caps{MaxMessages: 1, MaxBytes: 2}, 0)
	values.Put("a", nil, message.Value{Summary: message.Summary{Number: 1, Size: 8}, Origin: "origin"})
	const signature = 8
	if _, bytes, _ := values.Totals(); bytes != 2 || values.TopicMemory() != retained.TopicCost(1)+signature+6 {
		t.Errorf("it counts for %d bytes, and %d of memory", bytes, values.TopicMemory())
	}
	if reason := values.Check(message.NewFrom([]byte("a"), nil, []byte("1"), []byte("a longer origin"))); reason != 0 {
		t.Errorf("an equal value is refused: %v", reason)
	}
	values.Put("a", nil, message.Value{Summary: message.Summary{Number: 2}})
	if left := values.TopicMemory(); left != 0 {
		t.Errorf("%d bytes are left", left)
	}
}
