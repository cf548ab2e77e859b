package retained_test

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/retained"
)

const start = 1_000_000

var uncapped = retained.Caps{MaxMessages: math.MaxInt, MaxBytes: math.MaxInt64, MemoryBytes: math.MaxInt64}

func value(number uint64, topic string, payloadSize int) *message.Message {
	m := message.New([]byte(topic), nil, make([]byte, payloadSize))
	m.Number = number
	return m
}

// put applies a change, as the state does.
func put(values *retained.Values, m *message.Message) (replaced uint64) {
	summary := message.Summary{Number: m.Number, Expires: m.Expires}
	if len(m.Payload()) > 0 {
		summary.Size = uint32(m.Size())
	}
	return values.Put(string(m.Topic()), m, message.Value{Summary: summary})
}

type model map[string]*message.Message

func (values model) bytes() (sum int64) {
	for _, m := range values {
		sum += int64(m.Size())
	}
	return sum
}

// after returns the values as some changes will leave them.
func (values model) after(changes ...*message.Message) model {
	values = maps.Clone(values)
	for _, m := range changes {
		values[string(m.Topic())] = m
	}
	maps.DeleteFunc(values, func(_ string, m *message.Message) bool { return len(m.Payload()) == 0 })
	return values
}

func (values model) number(topic string) uint64 {
	if m := values[topic]; m != nil {
		return m.Number
	}
	return 0
}

func (values model) check(m *message.Message, caps retained.Caps) drop.Reason {
	after := values.after(m)
	switch {
	case len(m.Payload()) == 0:
	case string(m.Topic()) == "other":
		return drop.RetainedTopics
	case len(after) > caps.MaxMessages:
		return drop.RetainedMaxMessages
	case after.bytes() > caps.MaxBytes:
		return drop.RetainedMaxBytes
	}
	return drop.None
}

// The caps hold for the values as they will be, however many changes await their commit.
func TestValuesMatchAMap(t *testing.T) {
	caps := retained.Caps{MaxMessages: 3, MaxBytes: 20, Topics: []string{"r/#"}, MemoryBytes: math.MaxInt64}
	rapid.Check(t, func(t *rapid.T) {
		values, want := retained.New(caps, start), make(model)
		now, newest, expired := int64(start), uint64(0), uint64(0)
		topics := []string{"r/a", "r/b", "r/c", "r/d", "other"}
		var pending []*message.Message
		commit := func(t *rapid.T, n int) {
			for _, m := range pending[:n] {
				if got, old := put(values, m), want.number(string(m.Topic())); got != old {
					t.Fatalf("message %d replaces %d, want %d", m.Number, got, old)
				}
				want = want.after(m)
			}
			pending = pending[n:]
		}
		t.Repeat(map[string]func(*rapid.T){
			"put": func(t *rapid.T) {
				topic := rapid.SampledFrom(topics).Draw(t, "topic")
				m := value(newest+1, topic, rapid.IntRange(0, 8).Draw(t, "size"))
				if rapid.Bool().Draw(t, "expires") {
					m.SetExpiry(rapid.Uint32Range(0, 2).Draw(t, "seconds"), now)
				}
				reason := values.Check(m)
				if planned := want.after(pending...).check(m, caps); reason != planned {
					t.Fatalf("got %v, want %v", reason, planned)
				} else if reason != drop.None {
					return
				}
				newest, pending = m.Number, append(pending, m)
				if rapid.IntRange(0, 3).Draw(t, "the committer is quicker") == 3 {
					commit(t, len(pending))
				}
				values.Reserve(m)
			},
			"commit":  func(t *rapid.T) { commit(t, rapid.IntRange(0, len(pending)).Draw(t, "changes")) },
			"advance": func(t *rapid.T) { now += rapid.SampledFrom([]int64{1, 999, 1000}).Draw(t, "by") },
			"expire": func(t *rapid.T) {
				gone := make(map[uint64]bool)
				next := values.Expire(now, func(number uint64) { gone[number] = true })
				for topic, m := range want {
					if due := m.Expires != 0 && m.Expires < now; due != gone[m.Number] {
						t.Fatalf("%s expires at %d, and at %d these are gone: %v", topic, m.Expires, now, gone)
					} else if due {
						delete(want, topic)
						expired++
					} else if m.Expires != 0 && (next == 0 || next > m.Expires+1) {
						t.Fatalf("the next sweep is at %d, and %s expires at %d", next, topic, m.Expires)
					}
				}
			},
			"": func(t *rapid.T) {
				if n, bytes, gone := values.Totals(); n != len(want) || bytes != want.bytes() || gone != expired || values.Newest() != newest {
					t.Fatalf("%d values, %d bytes, %d expired; want %d, %d, %d", n, bytes, gone, len(want), want.bytes(), expired)
				}
				planned := want.after(pending...)
				for _, topic := range topics {
					if m := planned[topic]; values.Has([]byte(topic)) != (m != nil) || m != nil && values.Number(topic) != m.Number {
						t.Fatalf("%s will have message %d, want %d", topic, values.Number(topic), planned.number(topic))
					}
				}
				through, visible, got := rapid.Uint64Range(0, newest).Draw(t, "through"), maps.Clone(want), make(model)
				maps.DeleteFunc(visible, func(_ string, m *message.Message) bool {
					return m.Number > through || m.Expires != 0 && m.Expires < now
				})
				for after, more := "", true; more; { // one value a call, as a cursor may
					more = false
					values.Scan("r/+", after, through, now, func(topic string, m *message.Message, _ message.Value) bool {
						got[topic], after, more = m, topic, true
						return false
					})
				}
				if !maps.Equal(got, visible) {
					t.Fatalf("a scan finds %v, want %v", got, visible)
				}
			},
		})
	})
}

func TestValuesBeyondALoweredCapCanShrinkButNotGrow(t *testing.T) {
	values := retained.New(retained.Caps{MaxMessages: 1, MaxBytes: 5}, start)
	values.Put("a", nil, message.Value{Summary: message.Summary{Number: 1, Size: 10}})
	values.Put("b", nil, message.Value{Summary: message.Summary{Number: 2, Size: 10}})
	for size, want := range map[int]drop.Reason{0: drop.None, 8: drop.None, 9: drop.None, 10: drop.RetainedMaxBytes} {
		if got := values.Check(value(3, "a", size)); got != want {
			t.Errorf("a payload of %d bytes: got %v, want %v", size, got, want)
		}
	}
}

func TestBodiesBeyondTheMemoryAreLeftOnDisk(t *testing.T) {
	caps := uncapped
	caps.MemoryBytes = 2500
	values := retained.New(caps, start)
	for i, m := range []*message.Message{value(0, "a", 1000), value(0, "b", 1000), value(0, "c", 1000), value(0, "a", 0), value(0, "d", 1000), value(0, "b", 1000)} {
		m.Number = uint64(i + 1)
		put(values, m)
	}
	resident := make(map[string]bool)
	values.Scan("#", "", math.MaxUint64, start, func(topic string, m *message.Message, s message.Value) bool {
		resident[topic] = m != nil
		return s.Size == 1001
	})
	if want := map[string]bool{"b": true, "c": false, "d": true}; !maps.Equal(resident, want) {
		t.Errorf("in memory: %v, want %v", resident, want)
	}
}

func TestEachVisitsEveryLastingValueOnceWhileOthersGo(t *testing.T) {
	values := retained.New(uncapped, start)
	var want, got []string
	for i := range 2500 {
		want = append(want, fmt.Sprintf("%s/%d", []string{"$app", "a"}[i%2], i))
		put(values, value(uint64(i+1), want[i], 1))
	}
	err := values.Each(func(topic string, _ message.Summary) { got = append(got, topic) }, func() error {
		put(values, value(9999, got[len(got)-1], 0)) // the very place to go on from
		return nil
	})
	slices.Sort(want)
	if err != nil || !slices.Equal(slices.Sorted(slices.Values(got)), want) {
		t.Errorf("%d visits to %d values: %v", len(got), len(want), err)
	}
	stop := errors.New("stop")
	if err := values.Each(func(string, message.Summary) {}, func() error { return stop }); !errors.Is(err, stop) {
		t.Errorf("got %v, want the pause's error", err)
	}
}
