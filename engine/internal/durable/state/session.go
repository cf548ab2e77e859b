package state

import (
	"slices"

	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/stream"
)

// session is what the records say of one session.
type session struct {
	// header has no ClientID while the session is undefined or has ended, and never a will.
	header record.Session
	// will is nil once a checkpoint has it.
	will          *record.Will
	subscriptions []*subscription
	// intervals is all that feeds the queue: open, closed and private.
	intervals []*interval
	// ordinary is the queue apart from the messages of shared groups, which have a lane each.
	ordinary lane
	shared   map[string]*lane
	// streamed is what streams have brought, apart from those of the open intervals since they opened.
	// It is exact only after State.settle.
	streamed message.Tally
	received map[uint16]struct{}
	window   []record.Flights
	// replays are the cursors over retained values, by their ID.
	replays map[uint64]record.Replay
	drops   []drop.Total
	// lastPrivate is the private interval that was posted to last, or nil.
	lastPrivate *interval
	lastID      uint16
	hasWill     bool
	// tenure is nil unless the session has been in a cluster.
	tenure *tenure

	// The rest is not durable.

	seated, awake bool
	// lost says that it has gone to another node, and that its shard has yet to let go.
	lost bool
	seat Seat
	// openCounts is nil, or counts the open intervals by their streams: see open.go.
	openCounts map[*postings]int32
	// reported is what had been streamed when the session became dormant, or was last asked about.
	reported message.Tally
	// These say what the next checkpoint must write, and that streams may have postings to trim.
	changed, willChanged, intervalsChanged, advanced bool
}

// A lane is a part of a queue that is in the order of its numbers, with each at most once.
type lane struct {
	gone stream.Set
	// listed has come through private streams, and left is what the session has removed.
	listed, left message.Tally
}

func (s *session) hasEnded() bool { return s.header.ClientID == "" }

// lane returns the lane of a shared group, or with an empty share the ordinary one. It may be nil.
func (s *session) lane(share string) *lane {
	if share == "" {
		return &s.ordinary
	}
	return s.shared[share]
}

func (s *session) receive(id uint16) {
	if s.received == nil {
		s.received = make(map[uint16]struct{})
	}
	s.received[id] = struct{}{}
}

// isDormant reports whether the session's shard must ask for what arrives.
func (s *session) isDormant() bool { return s.seated && !s.awake }

func (s *session) windowChanged() {
	if s.tenure != nil {
		s.tenure.flying = -1
	}
}

func (s *session) remove(r *record.Removal) {
	if s.tenure != nil && r.Share != "" {
		s.tenure.load = max(0, s.tenure.load-r.Messages)
	}
	if l := s.lane(r.Share); l != nil {
		l.gone.Add(stream.Range{After: r.After, Through: r.Through})
		l.left, s.advanced = l.left.Plus(r.Tally), true
	}
}

// fewIntervals is the most that a session may have for its progress to look at them.
const fewIntervals = 4

func (s *session) progress(p *record.Progress) {
	for i := range p.Removed {
		s.remove(&p.Removed[i])
	}
	if len(p.Removed) > 0 && len(s.intervals) <= fewIntervals {
		for _, in := range s.intervals {
			in.releaseFresh()
		}
	}
	for _, ids := range p.Released {
		s.changeFlights(ids, true)
	}
	for _, ids := range p.Done {
		s.changeFlights(ids, false)
	}
	s.window, s.lastID = append(s.window, p.Added...), p.LastID
	s.windowChanged()
	for _, r := range p.Replays {
		if known, ok := s.replays[r.ID]; ok && r.Through == OpenCursor {
			r.Through = known.Through
		}
		s.tenure.noteCursor(r.ID, r.Filter != "" && r.Through == OpenCursor)
		switch {
		case r.Filter == "":
			delete(s.replays, r.ID)
		case s.replays == nil:
			s.replays = map[uint64]record.Replay{r.ID: r}
		default:
			s.replays[r.ID] = r
		}
	}
	if len(p.Drops) > 0 {
		s.drops = append(s.drops[:0], p.Drops...)
	}
}

// fewRuns is the longest window that is moved up, so that its room is used again.
const fewRuns = 8

// changeFlights releases the flights with these ids, or else removes them.
func (s *session) changeFlights(ids record.IDs, release bool) {
	first, end := uint32(ids.First), uint32(ids.First)+uint32(ids.Count)
	left := uint32(ids.Count)
	for i := 0; i < len(s.window) && left > 0; {
		f := s.window[i]
		start := uint32(f.ID)
		from, to := max(first, start), min(end, start+f.Count)
		if from >= to {
			i++
			continue
		}
		left -= min(left, to-from)
		pieces := make([]record.Flights, 0, 3)
		add := func(from, to uint32, stage record.Stage) {
			if from < to {
				piece := f
				piece.First, piece.Count, piece.ID, piece.Stage = f.First+uint64(from-start), to-from, uint16(from), stage
				pieces = append(pieces, piece)
			}
		}
		add(start, from, f.Stage)
		if release {
			add(from, to, record.Released)
		}
		add(to, start+f.Count, f.Stage)
		if i == 0 && len(pieces) == 0 && len(s.window) > fewRuns {
			s.window = s.window[1:]
		} else {
			s.window = slices.Replace(s.window, i, i+1, pieces...)
		}
		i += len(pieces)
	}
}

// end keeps only what other members of shared groups may take.
func (s *State) end(sess *session) {
	s.report(sess)
	s.setWill(sess, nil)
	for len(sess.subscriptions) > 0 {
		s.unsubscribe(sess, sess.subscriptions[len(sess.subscriptions)-1])
	}
	s.dropIntervals(sess, func(in *interval) bool { return in.via.Group() == "" })
	sess.window = slices.DeleteFunc(sess.window, func(f record.Flights) bool { return f.Via.Group() == "" || f.Options.QoS() != 1 })
	sess.windowChanged()
	s.countCurious(sess, -1)
	if c := s.cluster; c != nil && c.named[sess.header.ClientID] == sess {
		delete(c.named, sess.header.ClientID)
	}
	sess.header = record.Session{Number: sess.header.Number}
	sess.ordinary, sess.streamed, sess.reported = lane{}, message.Tally{}, message.Tally{}
	sess.received, sess.replays, sess.drops = nil, nil, nil
}

// arrived returns all that streams have ever brought the session.
func (s *session) arrived() message.Tally {
	sum := s.streamed
	for _, in := range s.intervals {
		if in.isOpen() && in.queues() && !in.isPrivate() {
			sum = sum.Plus(in.stream.total.Minus(in.start))
		}
	}
	return sum
}

// depth returns what waits in the queue, and the part of that which is for shared groups.
func (s *session) depth() (all, shared message.Tally) {
	for _, l := range s.shared {
		shared = shared.Plus(l.listed.Minus(l.left))
	}
	return s.arrived().Plus(s.ordinary.listed).Minus(s.ordinary.left).Plus(shared), shared
}
