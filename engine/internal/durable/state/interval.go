package state

// A subscription that changes must not change what it has already queued. So its interval is
// closed, at its last posting so far, and another is opened. A closed interval stays until its
// session has passed it, so it must not reach beyond what the session will be given.

import (
	"slices"

	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/stream"
)

type subscriptionKey struct {
	session uint64
	filter  string
}

type subscription struct {
	record.Subscription
	// intervals has an open one for each source.
	intervals []*interval
	// place is the index in its session's list.
	place int
}

// An interval is the postings of one stream, in a range of numbers, that are for one session.
type interval struct {
	session *session
	stream  *postings
	stream.Range
	// start is the stream's total when the interval opened.
	start message.Tally
	// via is nil unless the interval is private.
	via     *message.Via
	grant   message.Options
	noLocal bool
	// dormant says that it counts among its stream's dormant ones.
	dormant bool
	// inStream is its index among the stream's intervals, and inAwake that among the awake ones, or -1.
	inStream, inAwake int32
}

func (in *interval) isOpen() bool    { return in.Through == stream.Open }
func (in *interval) isPrivate() bool { return in.stream.source.Filter == "" }

// queues reports whether the interval needs postings. One that grants QoS 0 only says who is sent
// a message, and how, unless it is private: an import can queue messages at QoS 0.
func (in *interval) queues() bool { return in.grant.QoS() > 0 || in.isPrivate() }

func (in *interval) lane() *lane { return in.session.lane(in.via.Group()) }

// isSpent reports whether the session has passed all that the interval has so far.
func (in *interval) isSpent() bool {
	return !in.queues() || in.lane().gone.Ranges().Covers(stream.Range{After: in.After, Through: min(in.Through, in.stream.last)})
}

// mayExpire reports whether the session may have yet to pass a message with an expiry.
func (in *interval) mayExpire() bool {
	return in.queues() && in.stream.lastExpiring > max(in.After, in.lane().gone.Floor())
}

// releaseFresh lets go of postings without waiting for a checkpoint, where that is quick to decide.
func (in *interval) releaseFresh() {
	if st := in.stream; len(st.intervals) == 1 && len(st.fresh) > 0 {
		if n, _ := slices.BinarySearch(st.fresh, in.lane().gone.Floor()+1); 2*n >= len(st.fresh) {
			st.fresh = st.fresh[:copy(st.fresh, st.fresh[n:])]
		}
	}
}

func (s *State) subscribe(sess *session, r *record.Subscribe) {
	key := subscriptionKey{r.Session, r.Filter}
	sub := s.subscriptions[key]
	if isShared(r.Filter) { // whose sources feed nothing
		if s.cluster != nil || sess.tenure != nil {
			sess.member(r.Filter).sources = r.Sources
		}
		r.Sources = nil
	}
	switch {
	case sub == nil:
		sub = &subscription{place: len(sess.subscriptions)}
		s.subscriptions[key], sess.subscriptions = sub, append(sess.subscriptions, sub)
	case sub.Subscription == r.Subscription && slices.EqualFunc(sub.intervals, r.Sources, func(in *interval, source acl.Source) bool {
		return in.stream.source.Equal(source)
	}):
		return
	}
	s.countNarrowed(sub, -1)
	defer s.countNarrowed(sub, 1)
	old := sub.intervals
	sub.Subscription, sub.intervals, sess.intervalsChanged = r.Subscription, nil, true
	s.changes.bytes += len(r.Filter)
	for _, source := range r.Sources {
		in := &interval{
			session: sess, stream: s.streamOf(source), Range: stream.Range{After: s.counters.LastMessage, Through: stream.Open},
			grant: r.Grant, noLocal: r.NoLocal,
		}
		in.start, sub.intervals = in.stream.total, append(sub.intervals, in)
		s.attach(in)
	}
	for _, in := range old { // afterwards, so that a stream which both use is kept
		s.close(in)
	}
}

func (s *State) unsubscribe(sess *session, sub *subscription) {
	for _, in := range sub.intervals {
		s.close(in)
	}
	s.leaveGroup(sess, sub.Filter)
	s.countNarrowed(sub, -1)
	last := len(sess.subscriptions) - 1
	sess.subscriptions[sub.place], sess.subscriptions[last].place = sess.subscriptions[last], sub.place
	sess.subscriptions, sess.intervalsChanged = slices.Delete(sess.subscriptions, last, last+1), true
	delete(s.subscriptions, subscriptionKey{sess.header.Number, sub.Filter})
}

// attach enters an interval in its session and its stream.
func (s *State) attach(in *interval) {
	st := in.stream
	if in.isOpen() && !in.isPrivate() {
		if in.session.isOpenOn(st) {
			st.doubled++
		}
		in.session.countOpen(st, 1)
		st.countOpen(in, 1)
	}
	in.inStream, in.inAwake = int32(len(st.intervals)), -1
	st.intervals, in.session.intervals = append(st.intervals, in), append(in.session.intervals, in)
	in.listIfAwake()
}

func (s *State) close(in *interval) {
	st, sess := in.stream, in.session
	in.Through = max(in.After, st.last)
	if in.queues() {
		sess.streamed = sess.streamed.Plus(st.total.Minus(in.start))
	}
	sess.countOpen(st, -1)
	if st.doubled > 0 && sess.isOpenOn(st) {
		st.doubled--
	}
	in.listIfAwake()
	st.countOpen(in, -1)
	if st.open == 0 {
		s.unindex(st)
	}
}

// dropIntervals removes those of a session's closed or private intervals that unwanted picks.
func (s *State) dropIntervals(sess *session, unwanted func(*interval) bool) {
	sess.intervals = slices.DeleteFunc(sess.intervals, func(in *interval) bool {
		if in.isOpen() && !in.isPrivate() || !unwanted(in) {
			return false
		}
		st, last := in.stream, len(in.stream.intervals)-1
		st.intervals[in.inStream], st.intervals[last].inStream = st.intervals[last], in.inStream
		st.intervals = slices.Delete(st.intervals, last, last+1)
		if in.isPrivate() {
			delete(s.private, keyOf(sess.header.Number, in.grant, in.via))
			sess.lastPrivate = nil
		}
		s.changes.trim(st)
		s.changes.session(sess)
		sess.intervalsChanged = true
		return true
	})
}

// tidy removes the intervals that a session has passed, and the lanes that have none left.
func (s *State) tidy(sess *session) {
	s.closeGaps(sess, &sess.ordinary, sess.arrived())
	for _, l := range sess.shared {
		s.closeGaps(sess, l, message.Tally{})
	}
	s.dropIntervals(sess, (*interval).isSpent)
	if len(sess.shared) == 0 {
		return
	}
	kept := make(map[string]*lane)
	for _, in := range sess.intervals {
		if share := in.via.Group(); share != "" {
			kept[share] = sess.shared[share]
		}
	}
	sess.shared = kept
}

// closeGaps has a lane that is empty pass all that there is. Removals from the middle of a queue leave
// gaps between their ranges, which hold nothing and yet would keep its intervals for good.
func (s *State) closeGaps(sess *session, l *lane, streamed message.Tally) {
	if gone := l.gone.Ranges(); len(gone) > 0 && gone[len(gone)-1].After > 0 && streamed.Plus(l.listed) == l.left {
		l.gone.Add(stream.Range{Through: s.counters.LastMessage})
		sess.advanced = true
	}
}

// openOn returns the session's open intervals on some streams. It searches the shorter lists.
func (s *session) openOn(streams []*postings) (found []*interval) {
	subscribers := 0
	for _, st := range streams {
		subscribers += len(st.intervals)
	}
	if subscribers < len(s.intervals) {
		for _, st := range streams {
			for _, in := range st.intervals {
				if in.session == s && in.isOpen() {
					found = append(found, in)
				}
			}
		}
		return found
	}
	for _, in := range s.intervals {
		if in.isOpen() && slices.Contains(streams, in.stream) {
			found = append(found, in)
		}
	}
	return found
}
