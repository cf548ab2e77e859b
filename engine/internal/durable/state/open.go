package state

// A stream must know whether a session has it twice. With thousands of sessions on thousands of the same
// filters, or an ACL that cuts all of a session's filters to one, a search for each subscription that
// begins or ends would hold the store's lock for their product. Only such a session counts its intervals.

// searchedIntervals is the longest list that is searched.
const searchedIntervals = 32

// isOpenOn reports whether the session has an open interval on a stream that is not private.
func (s *session) isOpenOn(st *postings) bool {
	if s.openCounts == nil {
		if min(len(s.intervals), len(st.intervals)) <= searchedIntervals {
			return len(s.openOn([]*postings{st})) > 0
		}
		s.openCounts = make(map[*postings]int32)
		for _, in := range s.intervals {
			if in.isOpen() && !in.isPrivate() {
				s.openCounts[in.stream]++
			}
		}
	}
	return s.openCounts[st] > 0
}

// countOpen follows an interval that has been opened on such a stream, or with sign -1 closed.
func (s *session) countOpen(st *postings, sign int32) {
	if s.openCounts == nil {
		return
	}
	s.openCounts[st] += sign
	if s.openCounts[st] == 0 {
		delete(s.openCounts, st)
	}
	if len(s.openCounts) == 0 {
		s.openCounts = nil
	}
}
