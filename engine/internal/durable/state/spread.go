package state

import (
	"math"
	"slices"

	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/record"
)

// OpenCursor is the Through of a cursor over retained values whose Subscribe has yet to be applied. In a
// cluster, only that record's place in the order divides the values into those before and those after.
const OpenCursor = math.MaxUint64

// spread applies a cluster's Publish: to the streams and the groups, at any QoS.
func (s *State) spread(p *record.Publish, out *output) {
	c, how := s.cluster, &p.Spread
	out.body, out.instant = &p.Body, how.Instant
	from := s.owned(how.From)
	if c.from == 0 || how.From != 0 && (from == nil || from.hasEnded() && p.Moved.Session == 0) {
		s.counters.LastMessage = max(s.counters.LastMessage, p.Body.Number)
		s.void(how.From, out)
		if p.Body.QoS == 0 && p.WillOf == 0 && !how.Quiet {
			s.tellPublisher(nil, message.Unsent, out)
		}
		return
	}
	out.follows = s.counters.LastMessage
	if out.message != nil {
		out.message.Follows = out.follows
	}
	streamed := p.Streamed
	p.Streamed = streamed && p.Body.QoS > 0
	s.publish(p, out)
	if len(how.Mark) > 0 {
		s.changes.putObjects(how.Mark)
	}
	if p.Retains && p.Body.Expires != 0 && (s.news.Expires == 0 || p.Body.Expires-out.skew < s.news.Expires) {
		s.news.Expires = p.Body.Expires - out.skew
	}
	if how.Group != "" {
		if g := c.groups[how.Group]; g == nil || !s.postToGroup(g, p, out) {
			s.tellPublisher(from, message.Unclaimed, out)
		}
		return
	}
	if len(p.List) == 0 && s.local.Overhears != nil && (how.Request != "" || s.local.Overhears(&p.Body)) {
		heard := Heard{Message: out.inMemory(), Retains: p.Retains, Request: how.Request}
		if from != nil {
			heard.From = from.header
		}
		s.news.Heard = append(s.news.Heard, heard)
	}
	matched := !streamed && !how.Fleeting // one that is only fleeting is a reply, for a request alone
	if streamed {
		matched = s.offer(&p.Body, out)
		for _, g := range c.match(p.Body.Topic) {
			matched = s.postToGroup(g, p, out) || matched
		}
	}
	if matched || how.Quiet || p.Body.Retain || !s.isOwnBatch() || out.message == nil {
		return
	}
	out.message.Unheard = true
	if streamed && s.isDenied(p.Body.Topic) {
		s.tellPublisher(from, message.Denied, out)
	} else {
		s.tellPublisher(from, message.Unmatched, out)
	}
}

// isDenied reports whether an access rule is why nobody has had a message.
func (s *State) isDenied(topic []byte) bool {
	c := s.cluster
	c.denials = c.narrowed.AppendMatches(c.denials[:0], topic)
	return len(c.denials) > 0 && len(s.match(topic)) == 0 || len(c.match(topic)) > 0
}

// countNarrowed counts a subscription for isDenied, or with sign -1 one that is about to change or end. A new one
// has no filter yet.
func (s *State) countNarrowed(sub *subscription, sign int) {
	if s.cluster == nil || sub.Filter == "" || isShared(sub.Filter) ||
		len(sub.intervals) == 1 && sub.intervals[0].stream.source.Equal(acl.Source{Filter: sub.Filter}) {
		return
	}
	if count, _ := s.cluster.narrowed.Get(sub.Filter); count+sign > 0 {
		s.cluster.narrowed.Set(sub.Filter, count+sign)
	} else {
		s.cluster.narrowed.Delete(sub.Filter)
	}
}

// tellPublisher gives a notice with the message to the shard that has proposed it, or to the first. from may be nil.
func (s *State) tellPublisher(from *session, what message.Options, out *output) {
	switch {
	case !s.isOwnBatch() || out.message == nil:
	case from != nil && from.seated:
		out.notify(from, what, out.message)
	default:
		out.tell(math.MaxUint64, Seat{Index: math.MaxUint32}, what, out.message)
	}
}

// offer reports whether a subscription matches a message, and sends one at QoS 0 to the sessions that are awake.
func (s *State) offer(body *record.Body, out *output) (matched bool) {
	streams := s.match(body.Topic)
	if len(streams) == 0 {
		return false
	}
	own, open := s.ownPart(body, streams), 0
	for _, st := range streams {
		open += int(st.open)
	}
	for _, in := range own.intervals {
		if in.noLocal {
			open--
		}
	}
	if body.QoS > 0 {
		return open > 0
	}
	missed := 0
	for _, st := range streams {
		missed += int(st.dormant)
	}
	mixed := s.mixture(streams)
	s.news.Missed += uint64(missed - mixed.dormantExtra)
	if !mixed.hasOverlaps() && own.session == nil {
		for _, st := range streams {
			to, away := st.presentTargets()
			out.deliver(to, 0)
			s.news.Missed += uint64(away)
		}
		return open > 0
	}
	out.deliverMixed(mixed, streams, own.except())
	if own.session != nil {
		out.deliver(roster(nil).withMerged(own.session, own.others()).byShard(), 0)
	}
	return open > 0
}

// subscribed follows a Subscribe in a cluster.
func (s *State) subscribed(sess *session, filter string, out *output) {
	if isShared(filter) {
		s.cluster.enlist(sess.member(filter))
		s.recall(filter, out)
		return
	}
	// A node that has died may have left an older cursor open, and the shard may by now have a newer one.
	var newest uint64
	sess.tenure.open = slices.DeleteFunc(sess.openCursors(), func(id uint64) (closed bool) {
		r := sess.replays[id]
		if r.Filter == filter {
			r.Through, newest = s.counters.LastMessage, max(newest, id)
			sess.replays[id] = r
		}
		return r.Filter == filter
	})
	if newest != 0 && sess.seated {
		notice := message.New(nil, nil, nil)
		notice.Number, notice.Follows = newest, s.counters.LastMessage
		out.notify(sess, message.Subscribed, notice)
	}
}

// openCursors spares each of many subscriptions a look at the cursors of all those before it. The session has an owner.
func (s *session) openCursors() []uint64 {
	t := s.tenure
	if t.open == nil {
		t.open = []uint64{}
		for id, r := range s.replays {
			t.noteCursor(id, r.Through == OpenCursor)
		}
	}
	return t.open
}

// noteCursor follows a change to a cursor. t may be nil.
func (t *tenure) noteCursor(id uint64, open bool) {
	if t == nil || t.open == nil {
		return
	}
	switch i, listed := slices.BinarySearch(t.open, id); {
	case open && !listed:
		t.open = slices.Insert(t.open, i, id)
	case !open && listed:
		t.open = slices.Delete(t.open, i, i+1)
	}
}
