package inspect

import (
	"slices"

	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/session"
)

// Found is what a session holds of one topic.
type Found struct {
	Waiting, Inflight int
	// OnDisk has the messages whose topics only the log can tell, in the order of the search.
	OnDisk []Stored
	// Unsearched counts the waiting messages that were not looked at. Unloaded counts those of them that
	// only the log can list, which are numbered above After.
	Unsearched, Unloaded int
	After                uint64
}

// Stored is a message whose body is on disk.
type Stored struct {
	Number   uint64
	Size     int64
	Inflight bool
}

// Count adds a message of the topic.
func (f *Found) Count(inflight bool) {
	if inflight {
		f.Inflight++
	} else {
		f.Waiting++
	}
}

// Find looks for a topic in the window, and then in up to most places of the queue that are
// in memory, from the newest.
func Find(s *session.Session, topic string, most int) Found {
	table, key := s.Table(), message.TopicKey([]byte(topic))
	waiting, _ := s.Waiting()
	found := Found{Unsearched: waiting}
	unloaded, after, sliced := s.OnDisk()
	found.Unloaded, found.After = int(unloaded.Messages), after
	if sliced { // the log lists the slice with the rest
		found.Unloaded, found.After = found.Unloaded+s.Head().Stored(), 0
	}
	look := func(slot message.Slot, inflight bool) {
		switch e := table.At(slot); {
		case e.Message == nil && table.Topic(slot) == 0:
			found.OnDisk = append(found.OnDisk, Stored{e.Number, e.Size(), inflight})
		case e.Message == nil && table.Topic(slot) == key, e.Message != nil && string(e.Message.Topic()) == topic:
			found.Count(inflight)
		}
	}
	for f := range s.Window() {
		if !f.Released {
			look(f.Ref.Slot, true)
		}
	}
	for _, q := range slices.Backward(slices.Collect(s.Parts)) {
		for p := q.End(); p != q.Start() && most > 0; p, most = p-1, most-1 {
			if ref := q.At(p - 1); ref.Slot != 0 && (!sliced || !ref.Options.IsStored()) {
				look(ref.Slot, false)
				found.Unsearched--
			}
		}
	}
	return found
}

// Full returns the cap that the queue is at, if any. A queue is at its cap on bytes
// when it has no room for a message like those that it gets, whose size is returned too:
// the largest of its newest, its mean, and the last that this cap dropped.
func Full(s *session.Session) (reason drop.Reason, size int64) {
	messages, bytes := s.Waiting()
	q, c, waiting := s.Head(), s.Caps(), message.Tally{Messages: int64(messages), Bytes: bytes}
	if waiting.Messages == 0 {
		return drop.None, 0
	}
	size = waiting.Bytes / waiting.Messages
	if q.Waiting() > 0 {
		newest := q.End() - 1
		for q.At(newest).Slot == 0 {
			newest--
		}
		size = max(size, s.Table().At(q.At(newest).Slot).Size())
	}
	var qos0 int64
	for q := range s.Parts {
		qos0 += int64(q.QoS0())
	}
	if s.Drops().Oversize() <= c.MaxBytes { // a larger one fits no queue
		size = max(size, s.Drops().Oversize())
	}
	switch {
	case c.PassedBy(message.Tally{Messages: waiting.Messages + 1}) != drop.None:
		return drop.SessionMaxMessages, 0
	case size > c.MaxBytes-waiting.Bytes:
		return drop.SessionMaxBytes, size
	case q.Topics() >= int(c.MaxTopics):
		return drop.SessionMaxTopics, 0
	case qos0 > 0 && s.QoS0Cost()/qos0 > c.MaxQoS0Bytes-s.QoS0Cost():
		return drop.SessionMaxQoS0Bytes, 0
	}
	return drop.None, 0
}
