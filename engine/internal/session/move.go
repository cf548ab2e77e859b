package session

import (
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/session/quota"
)

// Leave lets go of everything, for a session that lives on in another node of a cluster. Only the
// messages at QoS 0 are dropped, and nothing is left to log.
func (s *Session) Leave() {
	table, w := s.env.Table, &s.window
	for p := w.flights.Head(); p != w.flights.Tail(); p++ {
		if f := w.flights.At(p); f.is(flightLive) {
			if f.id == 0 {
				s.dropped(f.ref.Slot, drop.OfflineQoS0)
			}
			s.finish(f)
		}
	}
	for q := range s.queues {
		for p, ref := range q.all() {
			if ref.Options.QoS() == 0 && !ref.Options.IsStored() {
				s.dropped(ref.Slot, drop.OfflineQoS0)
			}
			s.unlink(q, p, ref, table.At(ref.Slot))
			table.Release(ref.Slot)
		}
	}
	if s.backlog != nil {
		s.countStored(s.backlog.stored.Times(-1), false)
	}
	for _, r := range s.replays() {
		r.releaseBatch(table)
	}
	s.clearDrops()
	*s = Session{Name: s.Name, env: s.env, caps: quota.Uncapped, ended: true}
}

// CloseCursor says where the values end for a cursor, if Replay was given open for it.
func (s *Session) CloseCursor(id, open, through uint64) {
	if i, ok := s.findReplay(id); ok && s.replays()[i].Through == open {
		r := s.replays()[i]
		r.Through, r.behind = through, through
	}
}
