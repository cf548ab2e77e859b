package route

import (
	"slices"

	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/base/message"
)

// searched is the longest list that is searched rather than indexed.
const searched = 16

type subscriber struct {
	to *Recipient
	// guard is nil if the session may read all that the filter matches.
	guard *acl.Policy
	// grant has message.Stored if the session must be listed.
	grant             message.Options
	noLocal, streamed bool
}

// subscribers is a set in which adding and removing cost the same at any size. The last
// absent of its list are those of sessions that are away.
type subscribers struct {
	list   []subscriber
	places map[*Recipient]int
	absent int
}

// present returns the subscribers but for the absent.
func (s *subscribers) present() []subscriber { return s.list[:len(s.list)-s.absent] }

func (s *subscribers) isAbsent(to *Recipient) bool {
	return s.absent > 0 && s.find(to) >= len(s.list)-s.absent
}

// leave makes a subscriber absent, and comeBack present again.
func (s *subscribers) leave(to *Recipient) {
	s.absent++
	s.swap(s.find(to), len(s.list)-s.absent)
}

func (s *subscribers) comeBack(to *Recipient) {
	s.swap(s.find(to), len(s.list)-s.absent)
	s.absent--
}

func (s *subscribers) swap(i, j int) {
	if i == j {
		return
	}
	s.list[i], s.list[j] = s.list[j], s.list[i]
	if s.places != nil {
		s.places[s.list[i].to], s.places[s.list[j].to] = i, j
	}
}

func (s *subscribers) find(to *Recipient) int {
	if s.places == nil {
		return slices.IndexFunc(s.list, func(sub subscriber) bool { return sub.to == to })
	}
	if i, ok := s.places[to]; ok {
		return i
	}
	return -1
}

// put returns the subscriber that it replaced, if any.
func (s *subscribers) put(sub subscriber) (old subscriber) {
	if i := s.find(sub.to); i >= 0 {
		old, s.list[i] = s.list[i], sub
		return old
	}
	s.list = append(s.list, sub)
	if s.places != nil {
		s.places[sub.to] = len(s.list) - 1
	} else {
		s.reindex()
	}
	s.swap(len(s.list)-1, len(s.list)-1-s.absent)
	return old
}

// remove returns the subscriber, which is not absent, if there was one.
func (s *subscribers) remove(to *Recipient) (old subscriber) {
	i, last := s.find(to), len(s.list)-1
	if i < 0 {
		return old
	}
	old = s.list[i]
	s.swap(i, last-s.absent)
	s.swap(last-s.absent, last)
	delete(s.places, to)
	s.list[last] = subscriber{}
	s.list = s.list[:last]
	if last < cap(s.list)/4 {
		s.list = slices.Clone(s.list)
		s.reindex()
	}
	return old
}

func (s *subscribers) reindex() {
	s.places = nil
	if len(s.list) <= searched {
		return
	}
	s.places = make(map[*Recipient]int, len(s.list))
	for i, sub := range s.list {
		s.places[sub.to] = i
	}
}
