// Package lines keeps those who wait for the same thing in order, so that only the first of them need be
// asked whether it has come. Each waits in one line at most. A Set belongs to one shard.
package lines

import "slices"

// Set has a line of W for each K that is waited for. The zero Set is empty.
type Set[K, W comparable] struct {
	// all is in the order in which the lines began, and may have empty ones until the next Serve.
	all    []*line[K, W]
	byKey  map[K]*line[K, W]
	places map[W]*place[K, W]
}

// A line is a ring of places, one of which is its own.
type line[K, W comparable] struct {
	key  K
	ends place[K, W]
}

type place[K, W comparable] struct {
	previous, next *place[K, W]
	line           *line[K, W]
	waiter         W
}

// Len returns how many wait.
func (s *Set[K, W]) Len() int { return len(s.places) }

// Lines returns how many lines there are.
func (s *Set[K, W]) Lines() int { return len(s.all) }

// Join puts a waiter at the end of a line, unless it is in that one already.
func (s *Set[K, W]) Join(key K, waiter W) {
	if p := s.places[waiter]; p != nil && p.line.key == key {
		return
	}
	s.Leave(waiter)
	if s.byKey == nil {
		s.byKey, s.places = make(map[K]*line[K, W]), make(map[W]*place[K, W])
	}
	l := s.byKey[key]
	if l == nil {
		l = &line[K, W]{key: key}
		l.ends.previous, l.ends.next = &l.ends, &l.ends
		s.byKey[key], s.all = l, append(s.all, l)
	}
	p := &place[K, W]{l.ends.previous, &l.ends, l, waiter}
	p.previous.next, p.next.previous, s.places[waiter] = p, p, p
}

// Leave takes a waiter out of its line, if it is in one.
func (s *Set[K, W]) Leave(waiter W) {
	if p := s.places[waiter]; p != nil {
		p.previous.next, p.next.previous = p.next, p.previous
		delete(s.places, waiter)
	}
}

// Serve goes along each line from its front, until serve says to stop. That may have the waiter that it is
// given, and no other, join or leave a line. Lines that begin meanwhile wait for the next call.
func (s *Set[K, W]) Serve(serve func(key K, waiter W) (stop bool)) {
	for _, l := range s.all {
		for p := l.ends.next; p != &l.ends && !serve(l.key, p.waiter); {
			p = p.next
		}
	}
	s.all = slices.DeleteFunc(s.all, func(l *line[K, W]) bool {
		empty := l.ends.next == &l.ends
		if empty {
			delete(s.byKey, l.key)
		}
		return empty
	})
	if len(s.all) == 0 {
		*s = Set[K, W]{} // a map does not shrink
	}
}
