package session

// A session may have a cursor for each of thousands of subscriptions, so none is searched for. They ascend
// by ID, and once one has been cancelled they share an index by filter, which goes with the last of them.

import (
	"cmp"
	"slices"
)

func (s *Session) findReplay(id uint64) (place int, ok bool) {
	return slices.BinarySearchFunc(s.replays(), id, func(r *replay, id uint64) int { return cmp.Compare(r.ID, id) })
}

// joinIndex enters the cursor in an index, unless that is nil.
func (r *replay) joinIndex(byFilter map[string][]uint64) {
	if byFilter != nil {
		r.byFilter, byFilter[r.Filter] = byFilter, append(byFilter[r.Filter], r.ID)
	}
}

func (r *replay) leaveIndex() {
	ids := r.byFilter[r.Filter]
	if i, ok := slices.BinarySearch(ids, r.ID); ok && len(ids) > 1 {
		r.byFilter[r.Filter] = slices.Delete(ids, i, i+1)
	} else if ok {
		delete(r.byFilter, r.Filter)
	}
}

func (s *Session) cancelReplays(filter string) {
	if len(s.replays()) == 0 {
		return
	}
	byFilter := s.replays()[0].byFilter
	if byFilter == nil {
		byFilter = make(map[string][]uint64, len(s.replays()))
		for _, r := range s.replays() {
			r.joinIndex(byFilter)
		}
	}
	for ids := byFilter[filter]; len(ids) > 0; ids = byFilter[filter] {
		place, _ := s.findReplay(ids[len(ids)-1])
		s.removeReplay(place)
	}
}

func (s *Session) removeReplay(place int) {
	all := s.replays()
	s.finishReplay(all[place])
	if place == 0 { // as nearly always, and then nothing moves
		all[0] = nil
		s.setReplays(all[1:])
	} else {
		s.setReplays(slices.Delete(all, place, place+1))
	}
}
