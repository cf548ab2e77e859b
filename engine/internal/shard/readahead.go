package shard

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/weirmq/weir/engine/internal/message"
)

const (
	// readBytes is what one read brings into memory for all the sessions that it
	// serves, unless a single body is larger.
	readBytes = 2 << 20
	// minSessionRead keeps each session's part of that worth a write.
	minSessionRead = 32 << 10
)

type wantedBody struct {
	slot   message.Slot
	number uint64
}

// starve notes that a session's next messages are on disk.
func (s *Shard) starve(c *client) {
	if !c.starved {
		c.starved = true
		s.starved = append(s.starved, c)
	}
}

// readAhead has a goroutine read bodies for the sessions that have waited
// longest. A shard has one read under way at most.
func (s *Shard) readAhead() {
	if s.reading || len(s.starved) == 0 {
		return
	}
	var slots []message.Slot
	each, served := int64(max(minSessionRead, readBytes/len(s.starved))), 0
	for total := int64(0); served < len(s.starved) && total < readBytes; served++ {
		var used int64
		slots, used = s.starved[served].session.Wanted(slots, each)
		total += used
	}
	clients := slices.Clone(s.starved[:served])
	s.starved = slices.Delete(s.starved, 0, served)
	wanted := make([]wantedBody, len(slots))
	for i, slot := range slots {
		wanted[i] = wantedBody{slot, s.table.At(slot).Number}
	}
	s.reading = true
	s.hub.readers.Go(func() {
		slices.SortFunc(wanted, func(a, b wantedBody) int { return cmp.Compare(a.number, b.number) })
		numbers := make([]uint64, len(wanted))
		for i, w := range wanted {
			numbers[i] = w.number
		}
		bodies, err := s.store.Read(slices.Compact(numbers))
		if err != nil {
			s.store.Fail(err)
			return
		}
		slices.SortFunc(bodies, func(a, b *message.Message) int { return cmp.Compare(a.Number, b.Number) })
		s.run(func() { s.loaded(clients, wanted, bodies) })
	})
}

// loaded takes the result of a read. Both lists ascend by number.
func (s *Shard) loaded(clients []*client, wanted []wantedBody, bodies []*message.Message) {
	for _, w := range wanted {
		for len(bodies) > 0 && bodies[0].Number < w.number {
			bodies = bodies[1:]
		}
		if len(bodies) > 0 && bodies[0].Number == w.number {
			s.table.Load(w.slot, bodies[0])
		} else if s.table.Holds(w.slot, w.number) {
			s.store.Fail(fmt.Errorf("the log lacks queued message %d; run weir store verify", w.number))
			return
		}
	}
	s.reading = false
	for _, c := range clients {
		if c.starved = false; c.conn != nil {
			c.conn.markDirty()
		} else {
			s.continueHandOver(c)
		}
	}
}
