// Package notes knows which bridges must be told of a change to a retained value.
//
// A retained value that changes at QoS 0 does not wait for a bridge that is down, and a
// deleted one leaves nothing to send later. So the first such change of a topic also puts
// a note, a message with only that topic, in the queue of the bridge's state session. The
// bridge removes the notes once it knows that the changes have crossed.
//
// The caller has the lock, which is the retained values' Order.
package notes

import (
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/shard/tuning"
)

// Bridges has the sessions of each bridge, by the id of its first. S is the type of a session.
type Bridges[S any] map[string]*bridge[S]

type bridge[S any] struct {
	// first and state are nil while there is no such session.
	first, state *S
	// noted has the keys of the topics that need no further note.
	noted map[uint64]struct{}
}

// Set follows the beginning of one of a bridge's sessions, or with nil its end. first and suffix are
// what tuning.SplitBridgeID returns.
func (all Bridges[S]) Set(first, suffix string, sess *S) {
	b := all[first]
	if b == nil {
		b = new(bridge[S])
		all[first] = b
	}
	switch suffix {
	case "":
		b.first = sess
	case tuning.StateSuffix:
		b.state, b.noted = sess, nil
	}
}

// Note calls send with each note that a session's change to a topic's value calls for. atQoS0 reports
// whether the change reaches a bridge's first session, and only at QoS 0.
func (all Bridges[S]) Note(from *S, topic []byte, atQoS0 func(first *S) bool, send func(state *S, note *message.Message)) {
	for _, b := range all {
		if b.first == nil || b.state == nil || b.first == from {
			continue
		}
		key := message.TopicKey(topic)
		if _, noted := b.noted[key]; noted || !atQoS0(b.first) {
			continue
		}
		if b.noted == nil {
			b.noted = make(map[uint64]struct{})
		}
		b.noted[key] = struct{}{}
		note := message.New(topic, nil, nil)
		note.QoS = 1
		send(b.state, note)
	}
}

// Cut has each topic's next change noted again, and reports whether there has been a note since the last call.
func (all Bridges[S]) Cut(first string) (noted bool) {
	if b := all[first]; b != nil {
		noted, b.noted = len(b.noted) > 0, nil
	}
	return noted
}

// First returns the first session of the bridge with an id, or nil.
func (all Bridges[S]) First(id string) *S {
	if b := all[id]; b != nil {
		return b.first
	}
	return nil
}
