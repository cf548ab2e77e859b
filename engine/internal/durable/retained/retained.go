// Package retained holds the retained value of each topic, within its caps.
//
// A value changes when its record is applied, and only through package state. A publisher checks
// the caps before that, so it first reserves the change: Check and Has answer for the values as
// they will be once all that is in the log has been applied.
//
// Order divides the values exactly for a new subscription. A publisher holds it while it matches
// and appends, and a subscriber while it subscribes and asks for Newest: the values up to that
// come from its cursor, once they are applied, and later ones are routed to it.
//
// All shards share the Values. Neither lock is held over I/O. A value's body never changes, and
// may be only in the log. Expiry is not logged: the body has its deadline.
package retained

import (
	"sync"
	"sync/atomic"

	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/base/wheel"
	"github.com/weirmq/weir/index"
)

// visitBatch is how many values Each visits under one hold of the lock.
const visitBatch = 1024

// Caps bounds the values. No limit is the type's largest value, not 0.
type Caps struct {
	MaxMessages int
	MaxBytes    int64
	// Topics, unless empty, is what may be retained.
	Topics []string
	// MemoryBytes is how much of the bodies stays in memory. The rest is read
	// from the log when a cursor comes to it: see cache.go.
	MemoryBytes int64
	// Judge, unless nil, says which values are withheld.
	Judge Judge
}

// Values is the retained values of a broker. Its methods are safe for concurrent use.
type Values struct {
	// Order is for the callers, and is taken before mu.
	Order sync.RWMutex

	mu       sync.RWMutex
	caps     Caps
	topics   index.Topics[*value]
	expiry   *wheel.Wheel[string]
	bytes    int64
	resident int64
	newest   uint64
	expired  uint64
	// hand is the last topic that the cache has looked at for a body to evict.
	hand string
	// epochBase is added to the judge's version, so that no epoch comes twice.
	epochBase uint32
	// reserved has each topic's last change that has yet to be applied, and planned counts the
	// values as they will be after them all.
	reserved map[string]change
	planned  message.Tally
	// topicMemory sums TopicCost and the origins, and summaryMemory is what the index takes to search them.
	topicMemory, summaryMemory atomic.Int64
}

type change struct {
	number uint64
	// value is zero for a deletion.
	value message.Tally
}

type value struct {
	body  *message.Message
	timer *wheel.Timer[string]
	// origin is packed, or empty. It is here since the body may be on disk.
	origin string
	number uint64
	size   uint32
	// marks has the QoS and the last verdict: see judge.go. Readers write it too.
	marks atomic.Uint32
}

// counted is what Caps.MaxBytes counts of a value. It leaves out the origin, so that a value
// can be replaced by an equal one whoever publishes that.
func (v *value) counted() int64 { return int64(v.size) - int64(len(v.origin)) }

func counted(m *message.Message) message.Tally {
	return message.One(int64(m.Size() - len(m.PackedOrigin())))
}

func (v *value) summary() message.Summary {
	s := message.Summary{Number: v.number, Size: v.size, QoS: byte(v.marks.Load() & qosMask)}
	if v.timer != nil {
		s.Expires = v.timer.Deadline() - 1
	}
	return s
}

// New returns an empty set of values.
func New(caps Caps, now int64) *Values {
	return &Values{caps: caps, expiry: wheel.New[string](now), reserved: make(map[string]change)}
}

// SetCaps applies to later changes. It removes no value, and has them all judged again.
func (v *Values) SetCaps(caps Caps) {
	v.mu.Lock()
	defer v.mu.Unlock()
	before, _ := v.epoch()
	v.caps = caps
	after, _ := v.epoch()
	v.epochBase += before + 1 - after
}

// willBe counts a topic's value, if it will have one.
func (v *Values) willBe(topic string) message.Tally {
	if c, ok := v.reserved[topic]; ok {
		return c.value
	}
	if old, ok := v.topics.Get(topic); ok {
		return message.One(old.counted())
	}
	return message.Tally{}
}

// Check returns why m cannot become its topic's value, or drop.None. Deleting
// and shrinking a value always work.
func (v *Values) Check(m *message.Message) drop.Reason {
	if len(m.Payload()) == 0 {
		return drop.None
	}
	v.mu.RLock()
	defer v.mu.RUnlock()
	if len(v.caps.Topics) > 0 && !index.MatchAny(v.caps.Topics, m.Topic()) {
		return drop.RetainedTopics
	}
	switch growth := counted(m).Minus(v.willBe(string(m.Topic()))); {
	case growth.Messages > 0 && v.planned.Messages >= int64(v.caps.MaxMessages):
		return drop.RetainedMaxMessages
	case growth.Bytes > 0 && growth.Bytes > v.caps.MaxBytes-v.planned.Bytes:
		return drop.RetainedMaxBytes
	}
	return drop.None
}

// Has reports whether a topic will have a value.
func (v *Values) Has(topic []byte) bool {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.willBe(string(topic)).Messages > 0
}

// Reserve notes a change that has been appended to the log, and has its number.
func (v *Values) Reserve(m *message.Message) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if m.Number <= v.newest { // the committer has been quicker
		return
	}
	topic, c := string(m.Topic()), change{number: m.Number}
	if len(m.Payload()) > 0 {
		c.value = counted(m)
	}
	v.planned = v.planned.Plus(c.value).Minus(v.willBe(topic))
	v.reserved[topic], v.newest = c, m.Number
}

// Put gives a topic the value that summary describes, or with a Size of 0 deletes its value
// [MQTT-3.3.1-6]. m is nil if the body is only in the log. It returns the number of the
// value that is gone, or 0.
func (v *Values) Put(topic string, m *message.Message, summary message.Value) (replaced uint64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	before := v.willBe(topic)
	if summary.Size == 0 {
		replaced = v.remove(topic)
	} else {
		replaced = v.set(topic, m, summary)
	}
	if c, ok := v.reserved[topic]; ok && c.number <= summary.Number {
		delete(v.reserved, topic)
	}
	v.planned, v.newest = v.planned.Plus(v.willBe(topic)).Minus(before), max(v.newest, summary.Number)
	return replaced
}

func (v *Values) set(topic string, m *message.Message, summary message.Value) (replaced uint64) {
	marks := uint32(summary.QoS)
	current, ok := v.topics.Get(topic)
	if ok {
		replaced, marks = current.number, marks|current.marks.Load()&visited
		v.release(current)
	} else {
		current = new(value)
		v.topics.Set(topic, current)
		v.topicMemory.Add(TopicCost(len(topic)))
		v.summaryMemory.Store(int64(v.topics.SummaryBytes()))
	}
	*current = value{origin: summary.Origin, number: summary.Number, size: summary.Size}
	current.marks.Store(marks)
	v.bytes += current.counted()
	v.topicMemory.Add(int64(len(current.origin)))
	if m != nil {
		v.admit(current, m)
	}
	if summary.Expires != 0 {
		current.timer = &wheel.Timer[string]{Owner: topic}
		v.expiry.Set(current.timer, summary.Expires+1)
	}
	return replaced
}

// TopicCost is about what a value takes in memory without its body and its origin, if its topic has so many bytes.
// One that expires has the topic twice.
func TopicCost(length int) int64 { return 112 + 2*int64(length) }

// TopicMemory returns the sum of the values' TopicCost, their origins' bytes and the summaries of their index.
func (v *Values) TopicMemory() int64 { return v.topicMemory.Load() + v.summaryMemory.Load() }

func (v *Values) release(old *value) {
	v.bytes -= old.counted()
	v.topicMemory.Add(-int64(len(old.origin)))
	v.evict(old)
	if old.timer != nil {
		v.expiry.Stop(old.timer)
	}
}

func (v *Values) remove(topic string) (number uint64) {
	old, ok := v.topics.Get(topic)
	if !ok {
		return 0
	}
	v.release(old)
	v.topics.Delete(topic)
	v.topicMemory.Add(-TopicCost(len(topic)))
	v.summaryMemory.Store(int64(v.topics.SummaryBytes()))
	return old.number
}

// Drop removes a topic's value if it has this number, and reports whether it had.
func (v *Values) Drop(topic string, number uint64) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	if current, ok := v.topics.Get(topic); !ok || current.number != number {
		return false
	}
	before := v.willBe(topic)
	v.remove(topic)
	v.planned = v.planned.Plus(v.willBe(topic)).Minus(before)
	return true
}

// Newest returns the number of the last change that has been reserved or applied.
func (v *Values) Newest() uint64 {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.newest
}

// Number returns that of the message which will be a topic's value, or has deleted it, or 0.
func (v *Values) Number(topic string) uint64 {
	v.mu.RLock()
	defer v.mu.RUnlock()
	if c, ok := v.reserved[topic]; ok {
		return c.number
	}
	if value, ok := v.topics.Get(topic); ok {
		return value.number
	}
	return 0
}

// scanStep is how many topics Scan looks at under one hold of the lock.
const scanStep = 4096

// Scan is ScanWithin for a caller that can wait. It lets go of the lock now and then.
func (v *Values) Scan(filter, after string, through uint64, now int64, visit func(string, *message.Message, message.Value) bool) {
	for more := true; more; more = after != "" {
		budget := scanStep
		after = v.ScanWithin(filter, after, through, now, &budget, visit)
	}
}

// ScanWithin implements session.RetainedValues.
func (v *Values) ScanWithin(filter, after string, through uint64, now int64, budget *int, visit func(string, *message.Message, message.Value) bool) (resume string) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	hearing := v.beginHearing()
	return v.topics.ScanWithin(filter, after, budget, func(topic string, value *value) bool {
		value.noteVisit()
		summary := value.summary()
		return summary.Number > through || summary.Expires != 0 && now > summary.Expires ||
			visit(topic, value.body, message.Value{Summary: summary, Origin: value.origin, Withheld: hearing.withholds(topic, value)})
	})
}

// Each visits every value that exists throughout the call. No value changes
// during a visit; between batches of them the lock is free, and pause is called.
func (v *Values) Each(visit func(topic string, summary message.Summary), pause func() error) error {
	for after, more := "", true; more; {
		left := visitBatch
		v.mu.RLock()
		for topic, value := range v.topics.Scan("", after) {
			visit(topic, value.summary())
			after, left = topic, left-1
			if left == 0 {
				break
			}
		}
		v.mu.RUnlock()
		if err := pause(); err != nil {
			return err
		}
		more = left == 0
	}
	return nil
}

// Expire frees the values that have expired, and tells gone their numbers. It returns when to
// call it next, or 0 if no value has an expiry.
func (v *Values) Expire(now int64, gone func(number uint64)) (next int64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.expiry.Advance(now, func(t *wheel.Timer[string]) {
		before := v.willBe(t.Owner)
		gone(v.remove(t.Owner))
		v.planned = v.planned.Plus(v.willBe(t.Owner)).Minus(before)
		v.expired++
	})
	if next, ok := v.expiry.Next(); ok {
		return next
	}
	return 0
}

// Totals returns the number of values, their bytes, and how many have expired.
func (v *Values) Totals() (messages int, bytes int64, expired uint64) {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.topics.Len(), v.bytes, v.expired
}
