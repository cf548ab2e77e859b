package state

import "github.com/weirmq/weir/engine/internal/base/message"

// Arrivals is what streams have queued for a dormant session.
type Arrivals struct {
	message.Tally
	// Through is the last message that has been applied.
	Through uint64
	// Unless Recheck is 0, a message that expires from then on may arrive without a notice. It is on
	// the wall clock.
	Recheck int64
}

// Seat says where a session is, and whether it is awake from now on: whether Apply is to send it
// the messages of its streams. It returns what has arrived while the session was dormant, and has
// not been returned before. The session's first record may have yet to be applied.
func (s *State) Seat(number uint64, seat Seat, awake bool) Arrivals {
	sess := s.session(number)
	if sess.lost {
		return Arrivals{Through: s.counters.LastMessage}
	}
	arrivals := Arrivals{Tally: s.report(sess), Through: s.counters.LastMessage}
	sess.seat, sess.seated, sess.awake = seat, true, awake
	for _, in := range sess.intervals {
		in.listIfAwake()
		if st := in.stream; st.noticed > s.now && in.isOpen() && (arrivals.Recheck == 0 || st.noticed < arrivals.Recheck) {
			arrivals.Recheck = st.noticed
		}
	}
	return arrivals
}

func (s *State) report(sess *session) (unreported message.Tally) {
	s.settle()
	arrived := sess.arrived()
	if sess.isDormant() {
		unreported = arrived.Minus(sess.reported)
	}
	sess.reported, s.unreported = arrived, s.unreported.Minus(unreported)
	return unreported
}

// Unreported returns what Seat has yet to return, for all sessions.
func (s *State) Unreported() message.Tally { return s.unreported }
