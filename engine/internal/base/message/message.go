// Package message holds application messages on their way through the broker:
// the message itself, how one session is to receive it, the table through which
// a shard's queues refer to it, and its encoding for a connection.
//
// A Message is shared between shards, and read-only once it has been handed to one. A
// Table and an Output belong to one shard. A slot lives while it has references; the body
// of a logged message may leave memory sooner, and is read back when it is wanted.
package message

import "hash/maphash"

// Message is one published message. It is shared between shards and does not
// change once it has been handed to one.
type Message struct {
	// Number is the message's place in the log, or 0 if its body is not there.
	Number uint64
	// Follows places a message that has no Number among those that have: it was published
	// after this one, and before any later one of its publisher.
	Follows uint64
	// Expires is the last millisecond in which delivery may start; 0 is never.
	Expires int64

	// data has the topic, the properties and the payload. What lies between its length and its
	// capacity is the packed Origin, so a message without one pays nothing for it.
	data          []byte
	propertiesEnd uint32
	topicEnd      uint16

	QoS    byte
	Retain bool
	// Instant marks a Message Expiry Interval of 0: the message is for those who
	// can take it in the turn in which it reaches their shard.
	Instant bool
	// Unheard says, to its publisher in a cluster and once its ticket is synced, that no subscription matched.
	Unheard bool
	// At is when the broker took it, in Unix seconds.
	At uint32
}

// New copies the parts of a message. Properties are those that are forwarded
// unchanged, in their MQTT 5 encoding.
func New(topic, properties, payload []byte) *Message { return NewFrom(topic, properties, payload, nil) }

// NewFrom is New for a message with a packed Origin, which may be empty.
func NewFrom(topic, properties, payload, origin []byte) *Message {
	m := allocate(len(topic) + len(properties) + len(payload) + len(origin))
	m.data = append(append(append(m.data, topic...), properties...), payload...)
	if len(origin) > 0 {
		copy(m.PackedOrigin(), origin)
	}
	m.topicEnd = uint16(len(topic))
	m.propertiesEnd = uint32(len(topic) + len(properties))
	return m
}

// allocate puts a small message and its bytes in one object. The capacity is exactly size.
func allocate(size int) *Message {
	switch {
	case size <= 32:
		m := new(struct {
			Message
			space [32]byte
		})
		m.data = m.space[:0:size]
		return &m.Message
	case size <= 96:
		m := new(struct {
			Message
			space [96]byte
		})
		m.data = m.space[:0:size]
		return &m.Message
	}
	return &Message{data: make([]byte, 0, size)}
}

// Copy returns the message's contents and flags as a new message, which has no
// number and no expiry yet.
func (m *Message) Copy() *Message {
	return &Message{data: m.data, propertiesEnd: m.propertiesEnd, topicEnd: m.topicEnd, QoS: m.QoS, Retain: m.Retain, At: m.At}
}

// Topic returns the topic name.
func (m *Message) Topic() []byte { return m.data[:m.topicEnd] }

// Properties returns the properties that are forwarded unchanged.
func (m *Message) Properties() []byte { return m.data[m.topicEnd:m.propertiesEnd] }

// Payload returns the application's bytes.
func (m *Message) Payload() []byte { return m.data[m.propertiesEnd:] }

// Content returns the properties and then the payload.
func (m *Message) Content() []byte { return m.data[m.topicEnd:] }

// Size is what caps and budgets count: topic, properties, payload and origin.
func (m *Message) Size() int { return cap(m.data) }

// SetExpiry applies a Message Expiry Interval that starts at now.
func (m *Message) SetExpiry(seconds uint32, now int64) {
	m.Expires = now + int64(seconds)*1000
	m.Instant = seconds == 0
}

// Summary is what a queue must know of a message whose body may be on disk.
type Summary struct {
	Number  uint64
	Expires int64
	// Topic is the TopicKey, or 0 where no cap looks at topics.
	Topic uint64
	Size  uint32
	QoS   byte
}

// Value is what is known of a retained value whose body may be on disk.
type Value struct {
	Summary
	// Origin is packed, or empty.
	Origin string
	// Withheld says that its publisher may no longer write it. Only a scan sets it.
	Withheld bool
}

// Tally counts messages and their sizes.
type Tally struct{ Messages, Bytes int64 }

// One returns the tally of a single message.
func One(size int64) Tally { return Tally{1, size} }

// Plus returns the sum of two tallies.
func (t Tally) Plus(u Tally) Tally { return Tally{t.Messages + u.Messages, t.Bytes + u.Bytes} }

// Minus returns what t has more than u.
func (t Tally) Minus(u Tally) Tally { return Tally{t.Messages - u.Messages, t.Bytes - u.Bytes} }

// Times returns n of t.
func (t Tally) Times(n int) Tally { return Tally{t.Messages * int64(n), t.Bytes * int64(n)} }

var topicSeed = maphash.MakeSeed()

// TopicKey stands for a topic within one process. It is never 0, and the seed
// is random so that no client can choose topics that collide.
func TopicKey(topic []byte) uint64 { return maphash.Bytes(topicSeed, topic) | 1 }
