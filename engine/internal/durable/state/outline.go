package state

// The offline tools go through all queues at once, a stream at a time, and so need to see how
// queues are made of streams. What they get is good until the state changes.

import (
	"cmp"
	"slices"

	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/stream"
)

// UnknownFilter stands for the filter of a stream that Load has lost, and no subscription tells.
const UnknownFilter = "\x00"

// Stream describes one stream. Its Source has the postings that somebody has yet to pass.
type Stream struct {
	stream.Source
	// Topics has no Filter if the stream is private.
	Topics acl.Source
	// Total counts all that was ever posted.
	Total message.Tally
}

// Streams returns those that some session has, by their ids.
func (s *State) Streams() (all []Stream) {
	for _, sess := range s.sessions {
		for _, in := range sess.intervals {
			if st := in.stream; in.inStream == 0 {
				all = append(all, Stream{stream.Source{Stream: st.id, Wanted: st.demand(nil).Ranges(), Stored: st.stored, Fresh: st.fresh}, st.source, st.total})
			}
		}
	}
	for i := range all {
		all[i].Fresh = all[i].Wanted.AppendKept(nil, all[i].Fresh)
	}
	slices.SortFunc(all, func(a, b Stream) int { return cmp.Compare(a.Stream, b.Stream) })
	return all
}

// Interval is the part of a stream that is for one session.
type Interval struct {
	Stream uint64
	stream.Range
	Grant   message.Options
	Via     *message.Via
	NoLocal bool
	// Queues is false if it needs no postings.
	Queues bool
	// Subscription is the filter of the one that keeps it open, if there is one.
	Subscription string
}

// Intervals returns all that feeds a session's queue.
func (s *State) Intervals(number uint64) (all []Interval) {
	sess := s.sessions[number]
	if sess == nil {
		return nil
	}
	add := func(in *interval, filter string) {
		all = append(all, Interval{in.stream.id, in.Range, in.grant, in.via, in.noLocal, in.queues(), filter})
	}
	for _, sub := range sess.subscriptions {
		for _, in := range sub.intervals {
			add(in, sub.Filter)
		}
	}
	for _, in := range sess.intervals {
		if !in.isOpen() || in.isPrivate() {
			add(in, "")
		}
	}
	return all
}

// Gone returns what a session has passed: of one shared group, or with an empty share of the rest.
func (s *State) Gone(number uint64, share string) stream.Ranges {
	if sess := s.sessions[number]; sess != nil && sess.lane(share) != nil {
		return sess.lane(share).gone.Ranges()
	}
	return nil
}

// standIn takes the place of a stream whose header is lost, so that a repair can still read its
// postings. filter is that of the subscription which needs it, if one does.
func (s *State) standIn(id uint64, filter string, open bool) *postings {
	if filter == "" && !open {
		filter = UnknownFilter
	}
	s.lastStream = max(s.lastStream, id)
	return &postings{id: id, source: acl.Source{Filter: filter}, last: s.counters.LastMessage, stored: s.counters.LastMessage}
}
