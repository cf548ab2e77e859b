package state

import (
	"bytes"
	"slices"

	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/index"
)

// postings is a stream.
type postings struct {
	id uint64
	// source has no Filter if the stream is private.
	source acl.Source
	// total counts all that was ever posted, of which last is the newest.
	total message.Tally
	last  uint64
	// lastExpiring is the newest posting that has an expiry, or 0.
	lastExpiring uint64
	// The postings up to stored are in the checkpoint, and fresh has the later ones. stored is 0
	// if the checkpoint has none.
	stored uint64
	fresh  []uint64
	// The checkpoint has no posting up to before.
	before uint64

	intervals []*interval
	// awake has the open intervals whose sessions are sent each message. Those that are away come last.
	awake []*interval
	away  int32
	// Of the open intervals, queuing need postings, and dormant of those are of dormant sessions; noLocal
	// have that option, and doubled are beyond the first of their session.
	open, queuing, dormant, noLocal, doubled int32
	// slowest is the index of the interval that wanted the most, when that was last asked.
	slowest int32
	// version rises whenever the open or the awake intervals change, which voids audience.
	version  uint64
	audience *audience
	// present is nil, or the audience without those that are away.
	present *audience
	// noticed is the expiry of which the dormant sessions were told last.
	noticed int64
	// These say what the next checkpoint must do.
	changed, mustTrim bool
	// untrimmed says that it is in the State's list of those, and overdue that its turn has come.
	untrimmed, overdue bool
}

func (s *State) newStream(source acl.Source) *postings {
	s.lastStream, s.streamCount = s.lastStream+1, s.streamCount+1
	st := &postings{id: s.lastStream, source: source}
	s.changes.stream(st)
	return st
}

// streamOf returns the stream of a source, which it adds if there is none.
func (s *State) streamOf(source acl.Source) *postings {
	variants, _ := s.streams.Get(source.Filter)
	if i := slices.IndexFunc(variants, func(st *postings) bool { return st.source.Equal(source) }); i >= 0 {
		return variants[i]
	}
	st := s.newStream(source)
	s.index(st)
	return st
}

func (s *State) index(st *postings) {
	s.matchedTopic = nil
	variants, _ := s.streams.Get(st.source.Filter)
	s.streams.Set(st.source.Filter, append(variants, st))
}

// unindex stops the posting to a stream for good. A later subscription gets another.
func (s *State) unindex(st *postings) {
	s.matchedTopic = nil
	variants, _ := s.streams.Get(st.source.Filter)
	if variants = slices.DeleteFunc(variants, func(other *postings) bool { return other == st }); len(variants) > 0 {
		s.streams.Set(st.source.Filter, variants)
	} else {
		s.streams.Delete(st.source.Filter)
	}
}

// match returns the streams of a topic, good until the next call.
func (s *State) match(topic []byte) []*postings {
	if bytes.Equal(topic, s.matchedTopic) { // a publisher often repeats one
		return s.matched
	}
	s.matchedTopic = append(s.matchedTopic[:0], topic...)
	s.variants, s.matched = s.streams.AppendMatches(s.variants[:0], topic), s.matched[:0]
	for _, variants := range s.variants {
		for _, st := range variants {
			if !index.MatchAny(st.source.Denied, topic) {
				s.matched = append(s.matched, st)
			}
		}
	}
	return s.matched
}

// countOpen counts an open interval, or with sign -1 one that has been closed.
func (st *postings) countOpen(in *interval, sign int32) {
	st.open += sign
	if in.queues() {
		st.queuing += sign
	}
	if in.noLocal {
		st.noLocal += sign
	}
	st.version, st.audience = st.version+1, nil
}

// add posts a message.
func (s *State) add(st *postings, body *record.Body) {
	st.fresh, st.last = append(st.fresh, body.Number), body.Number
	st.total = st.total.Plus(message.One(int64(body.Size())))
	if body.Expires != 0 {
		st.lastExpiring = body.Number
	}
	s.changes.postings++
	s.changes.stream(st)
}
