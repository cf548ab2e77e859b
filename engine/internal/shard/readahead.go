package shard

import (
	"slices"

	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/shard/reads"
)

const (
	// readBytes is what one read brings into memory for all the sessions that it
	// serves, unless a single body is larger.
	readBytes = 2 << 20
	// minSessionRead keeps each session's part of that worth a write. maxSessionRead keeps one that
	// drains a backlog from holding a processor, and so the others' messages, for milliseconds.
	minSessionRead = 32 << 10
	maxSessionRead = 128 << 10
)

// RequestBodies notes that a session's next messages are on disk.
func (s *Shard) RequestBodies(sess *Session) {
	if !sess.awaitsBodies {
		sess.awaitsBodies = true
		s.awaitingBodies = append(s.awaitingBodies, sess)
	}
}

// readAhead has a goroutine read bodies for the sessions that have waited
// longest. A shard has one read under way at most.
func (s *Shard) readAhead() {
	if s.reading || len(s.awaitingBodies) == 0 {
		return
	}
	var slots []message.Slot
	each, served := int64(min(max(minSessionRead, readBytes/len(s.awaitingBodies)), maxSessionRead)), 0
	for total := int64(0); served < len(s.awaitingBodies) && total < readBytes; served++ {
		var used int64
		slots, used = s.awaitingBodies[served].State.Wanted(slots, each)
		total += used
	}
	clients := slices.Clone(s.awaitingBodies[:served])
	s.awaitingBodies = slices.Delete(s.awaitingBodies, 0, served)
	s.reading = true
	s.Hub.Reader.Bodies(s.Table, slots, s.Unread.Logged, func(bodies reads.Bodies) {
		s.Post(func() { s.loaded(clients, bodies) })
	})
}

// loaded takes the result of a read.
func (s *Shard) loaded(clients []*Session, bodies reads.Bodies) {
	bodies.Load(s.Table)
	s.reading = false
	for _, sess := range clients {
		sess.awaitsBodies = false
		if sess.Online {
			sess.wake()
		} else {
			s.continueHandOver(sess)
		}
	}
}
