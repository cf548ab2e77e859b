package state

import (
	"slices"

	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/record"
)

// ownPart is how a message concerns the session that published it, where No Local keeps it from
// some of that session's subscriptions [MQTT-3.8.3-3]. Otherwise it is zero.
type ownPart struct {
	session *session
	// intervals is the session's on the message's streams.
	intervals []*interval
	// counted is how many of them have been posted to.
	counted int
}

func hasNoLocal(in *interval) bool { return in.noLocal }

func (s *State) ownPart(body *record.Body, streams []*postings) ownPart {
	if body.Publisher == 0 || !slices.ContainsFunc(streams, func(st *postings) bool { return st.noLocal > 0 }) {
		return ownPart{}
	}
	if sess := s.sessions[body.Publisher]; sess != nil {
		if intervals := sess.openOn(streams); slices.ContainsFunc(intervals, hasNoLocal) {
			return ownPart{session: sess, intervals: intervals}
		}
	}
	return ownPart{}
}

// except returns the session that the audiences must leave out, or 0.
func (o *ownPart) except() uint64 {
	if o.session == nil {
		return 0
	}
	return o.session.header.Number
}

// excludedFrom counts the intervals that would need a posting in a stream, but for No Local.
func (o *ownPart) excludedFrom(st *postings) (n int32) {
	for _, in := range o.intervals {
		if in.stream == st && in.noLocal && in.queues() {
			n++
		}
	}
	return n
}

func (o *ownPart) posted(st *postings) {
	for _, in := range o.intervals {
		if in.stream == st && in.queues() {
			o.counted++
		}
	}
}

// others returns, in place of the intervals, those that No Local does not apply to.
func (o *ownPart) others() []*interval { return slices.DeleteFunc(o.intervals, hasNoLocal) }

// deliverOwn sends the publisher what its other subscriptions grant. If that queues nothing, and a
// stream of its own has the posting, it is told to pass that, or it would keep it on the disk.
func (s *State) deliverOwn(own *ownPart, one message.Tally, out *output) {
	asOverlap := max(0, countQueuing(own.intervals)-1) // for which its mixture corrects
	sess, others := own.session, own.others()
	queued := min(1, countQueuing(others))
	s.correct(sess, one.Times(own.counted-queued-asOverlap))
	to := roster(nil).withMerged(sess, others)
	if queued == 0 && own.counted > 0 && sess.awake {
		to = to.with(sess, message.Passed, nil)
	}
	out.deliver(to.byShard(), 0)
}
