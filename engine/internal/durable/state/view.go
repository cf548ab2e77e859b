package state

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
)

// Counters returns the highest numbers that the records and batches so far have used.
func (s *State) Counters() log.Counters { return s.counters }

// Sessions returns the numbers for which Session may find something, longest offline first.
func (s *State) Sessions() []uint64 {
	// Less one and unsigned, the 0 of a session that was online sorts last.
	all := slices.SortedFunc(maps.Values(s.sessions), func(a, b *session) int {
		return cmp.Or(cmp.Compare(uint64(a.header.OfflineSince-1), uint64(b.header.OfflineSince-1)), cmp.Compare(a.header.Number, b.header.Number))
	})
	numbers := make([]uint64, len(all))
	for i, sess := range all {
		numbers[i] = sess.header.Number
	}
	return numbers
}

// Session returns a session, or nil if there is none. Of one that has ended there are only the
// messages that other members of its groups may take.
func (s *State) Session(number uint64) *record.Snapshot {
	sess := s.sessions[number]
	if sess == nil || sess.isGone() {
		return nil
	}
	v := &record.Snapshot{
		Header: sess.header, Received: slices.Sorted(maps.Keys(sess.received)), Window: slices.Clone(sess.window), LastID: sess.lastID,
		Replays: sess.sortedReplays(), Drops: slices.Clone(sess.drops),
	}
	v.Header.Will, v.Header.KeepsWill = sess.will, sess.hasWill && sess.will == nil
	s.settle()
	v.Waiting, v.Shared = sess.depth()
	v.MayExpire = slices.ContainsFunc(sess.intervals, (*interval).mayExpire)
	for _, sub := range sess.subscriptions {
		r := record.Subscribe{Session: number, Subscription: sub.Subscription, Sources: make([]acl.Source, len(sub.intervals))}
		for i, in := range sub.intervals {
			r.Sources[i] = in.stream.source
		}
		if sess.tenure != nil && sess.tenure.members[sub.Filter] != nil {
			r.Sources = append(r.Sources, sess.tenure.members[sub.Filter].sources...)
		}
		v.Subscriptions = append(v.Subscriptions, r)
	}
	slices.SortFunc(v.Subscriptions, func(a, b record.Subscribe) int { return cmp.Compare(a.Filter, b.Filter) })
	return v
}

func (s *session) sortedReplays() []record.Replay {
	if len(s.replays) == 0 {
		return nil
	}
	return slices.SortedFunc(maps.Values(s.replays), func(a, b record.Replay) int { return cmp.Compare(a.ID, b.ID) })
}

// Backlog is what waits in one queue.
type Backlog struct {
	Session uint64
	Online  bool
	message.Tally
}

// Len returns how many sessions there are.
func (s *State) Len() int { return len(s.sessions) }

// Backlogs yields, in no order, each session's queue. The state may change between two of them.
func (s *State) Backlogs() iter.Seq[Backlog] {
	return func(yield func(Backlog) bool) {
		for number, sess := range s.sessions {
			s.settle()
			if all, _ := sess.depth(); !yield(Backlog{number, !sess.hasEnded() && sess.header.OfflineSince == 0, all}) {
				return
			}
		}
	}
}

// Groups returns what waits in a session's queue for each shared group.
func (s *State) Groups(number uint64) map[string]message.Tally {
	groups := make(map[string]message.Tally)
	if sess := s.sessions[number]; sess != nil {
		for share, l := range sess.shared {
			groups[share] = l.listed.Minus(l.left)
		}
	}
	return groups
}

// Closed returns how many closed intervals a session has yet to pass, and the bytes of their filters.
func (s *State) Closed(number uint64) (intervals, filterBytes int) {
	sess := s.sessions[number]
	if sess == nil {
		return 0, 0
	}
	s.dropIntervals(sess, func(in *interval) bool { return !in.isOpen() && in.isSpent() })
	for _, in := range sess.intervals {
		if !in.isOpen() {
			intervals, filterBytes = intervals+1, filterBytes+len(in.stream.source.Filter)
		}
	}
	return intervals, filterBytes
}

// Flights yields the runs of messages that are in some window and need their bodies.
func (s *State) Flights() iter.Seq[record.Run] {
	return func(yield func(record.Run) bool) {
		visit := func(sess *session) bool {
			return !slices.ContainsFunc(sess.window, func(f record.Flights) bool { return f.Stage != record.Released && !yield(f.Run) })
		}
		for sess := range s.inFlight {
			if !sess.changed && !visit(sess) {
				return
			}
		}
		for _, sess := range s.changes.sessions {
			if !visit(sess) {
				return
			}
		}
	}
}

// noteWindow keeps a session's place in inFlight.
func (s *State) noteWindow(sess *session) {
	if len(sess.window) > 0 {
		s.inFlight[sess] = struct{}{}
	} else {
		delete(s.inFlight, sess)
	}
}
