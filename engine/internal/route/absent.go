package route

// A message at QoS 0 is dropped for each session that is away, and a fleet may have thousands of those on one
// filter. They are kept out of its route, in cohorts: sessions that are away from the same filters on the same
// terms, and so miss the same messages. A publish counts once for each cohort, and a session learns what it has
// missed when somebody asks.
//
// A session must count once for a message, however many of its filters match. So its crowded filters that
// overlap are in one cohort, and where a cohort counts it, a route leaves it out of the small filters too.

import (
	"bytes"
	"cmp"
	"slices"
	"sync"

	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/record"
)

const (
	// DefaultCrowd is how many subscribers make a filter crowded.
	DefaultCrowd = 64
	// A filter has at most maxCohorts, and crowdCohorts for each crowd of its subscribers. That bounds their memory, and
	// what a publish costs. A session that would need a further one stays in the routes.
	maxCohorts   = 256
	crowdCohorts = 8
	// maxCompared is the most crowded filters of a session among which overlaps are sought.
	maxCompared = 16
	// keptMisses is how many runs of one topic a cohort remembers, and keptTopic how much of that:
	// enough for a session's record to see that it must cut it.
	keptMisses = 8
	keptTopic  = 129
)

// Missed is messages that a session was not sent while it was away.
type Missed struct {
	// Topic may be cut short, and Key is the whole one's. They are zero if it is no longer known.
	Topic []byte
	Key   uint64
	Count uint64
	// At is the time of the last of them, or a later one.
	At int64
}

// terms is what matters of a subscription while its session is away.
type terms struct {
	filter           *filter
	guard            *acl.Policy
	queues, streamed bool
}

type cohort struct {
	// terms is in the order of the filters' ids. It and members are under the router's lock.
	terms   []terms
	members int

	mu     sync.Mutex
	total  uint64
	latest []Missed
}

// A seat is a session's in a cohort. seen is the total of which it has been told.
type seat struct {
	*cohort
	seen uint64
}

func (r *Router) crowd() int { return cmp.Or(r.Crowd, DefaultCrowd) }

// Leave takes a session that has gone offline out of the routes of those of its filters that are crowded.
func (r *Router) Leave(to *Recipient, subs []record.Subscription) {
	r.mu.RLock()
	anyCrowded := len(r.crowded(to, subs)) > 0
	r.mu.RUnlock()
	if !anyCrowded || to.absent || to.WantsOrigin {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	var seats []seat
	for _, all := range together(r.crowded(to, subs)) {
		c := r.cohortFor(all)
		if c == nil {
			continue
		}
		c.members++
		for _, t := range all {
			t.filter.subscribers.leave(to)
			t.filter.changed()
		}
		c.mu.Lock()
		seats = append(seats, seat{c, c.total})
		c.mu.Unlock()
	}
	if r.absences == nil {
		r.absences = make(map[*Recipient][]seat)
	}
	r.absences[to], to.absent = seats, true
	r.generation.Add(1)
}

type namedTerms struct {
	name string
	terms
}

// crowded returns a session's terms on the filters and the parts that are.
func (r *Router) crowded(to *Recipient, subs []record.Subscription) (found []namedTerms) {
	add := func(name string, f *filter) {
		if len(f.subscribers.list) >= r.crowd() && !f.isSolo() {
			sub := f.subscribers.list[f.subscribers.find(to)]
			found = append(found, namedTerms{name, terms{f, sub.guard, sub.grant.QoS() > 0, sub.streamed}})
		}
	}
	for _, sub := range subs {
		if IsShared(sub.Filter) {
			continue
		}
		f, _ := r.filters.Get(sub.Filter)
		names, inParts := f.parts.namesOf(to)
		if !inParts {
			add(sub.Filter, f)
		}
		for _, name := range names {
			part, _ := f.parts.filters.Get(name)
			add(name, part)
		}
	}
	return found
}

// together returns the terms of each of a session's cohorts: one for each filter that overlaps no other,
// and one for the rest.
func together(all []namedTerms) (cohorts [][]terms) {
	slices.SortFunc(all, func(a, b namedTerms) int { return cmp.Compare(a.filter.id, b.filter.id) })
	var rest []terms
	for _, t := range all {
		overlaps := func(other namedTerms) bool { return other.filter != t.filter && acl.Overlaps(other.name, t.name) }
		if len(all) > maxCompared || slices.ContainsFunc(all, overlaps) {
			rest = append(rest, t.terms)
		} else {
			cohorts = append(cohorts, []terms{t.terms})
		}
	}
	if rest != nil {
		cohorts = append(cohorts, rest)
	}
	return cohorts
}

// cohortFor finds or adds the cohort with some terms. It returns nil if a filter has all that it may.
func (r *Router) cohortFor(all []terms) *cohort {
	for _, c := range all[0].filter.cohorts {
		if slices.Equal(c.terms, all) {
			return c
		}
	}
	if slices.ContainsFunc(all, func(t terms) bool {
		return len(t.filter.cohorts) >= min(maxCohorts, crowdCohorts*len(t.filter.subscribers.list)/r.crowd())
	}) {
		return nil
	}
	c := &cohort{terms: all}
	for _, t := range all {
		e := t.filter.ownExtras()
		e.cohorts = append(e.cohorts, c)
	}
	return c
}

// Return undoes Leave. What TakeMissed has yet to return is forgotten.
func (r *Router) Return(to *Recipient) {
	if !to.absent {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.absences[to] {
		s.members--
		for _, t := range s.terms {
			t.filter.subscribers.comeBack(to)
			t.filter.changed()
			if s.members == 0 {
				t.filter.cohorts = slices.DeleteFunc(t.filter.cohorts, func(c *cohort) bool { return c == s.cohort })
			}
		}
	}
	delete(r.absences, to)
	if len(r.absences) == 0 {
		r.absences = nil
	}
	to.absent = false
	r.generation.Add(1)
}

// TakeMissed returns what a session has missed since Leave or the last call, each cohort's oldest first.
func (r *Router) TakeMissed(to *Recipient) (missed []Missed) {
	if !to.absent {
		return nil
	}
	r.mu.RLock()
	seats := r.absences[to]
	r.mu.RUnlock()
	for i := range seats {
		missed = seats[i].appendMissed(missed)
	}
	return missed
}

func (s *seat) appendMissed(dst []Missed) []Missed {
	s.mu.Lock()
	defer s.mu.Unlock()
	start, left := len(dst), s.total-s.seen
	for i := len(s.latest) - 1; i >= 0 && left > 0; i-- {
		m := s.latest[i]
		m.Topic, m.Count = bytes.Clone(m.Topic), min(m.Count, left)
		dst, left = append(dst, m), left-m.Count
	}
	if left > 0 {
		dst = append(dst, Missed{Count: left, At: s.latest[0].At})
	}
	slices.Reverse(dst[start:])
	s.seen = s.total
	return dst
}

// Miss notes that the Absent have not been sent a message.
func (r *Route) Miss(topic []byte, now int64) {
	key := message.TopicKey(topic)
	for _, c := range r.cohorts {
		c.miss(topic, key, now)
	}
}

func (c *cohort) miss(topic []byte, key uint64, now int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if n := len(c.latest); n == 0 || c.latest[n-1].Key != key {
		var spare []byte
		if n == keptMisses {
			spare = c.latest[0].Topic[:0]
			c.latest = slices.Delete(c.latest, 0, 1)
		}
		c.latest = append(c.latest, Missed{Topic: append(spare, topic[:min(len(topic), keptTopic)]...), Key: key})
	}
	last := &c.latest[len(c.latest)-1]
	c.total, last.Count, last.At = c.total+1, last.Count+1, now
}

// countAbsent adds the cohorts of some filters to a route.
func (r *Route) countAbsent(filters []*filter, denied denials) {
	for i, f := range filters {
		for _, c := range f.cohorts {
			t := c.terms[slices.IndexFunc(c.terms, func(t terms) bool { return t.filter == f })]
			if denied[t.guard] {
				r.Denied += c.members
				continue
			}
			r.Streamed, r.NeedsAbsent = r.Streamed || t.streamed && t.queues, r.NeedsAbsent || !t.streamed
			if !slices.ContainsFunc(c.terms, func(t terms) bool { return slices.Contains(filters[:i], t.filter) }) {
				r.Absent, r.cohorts = r.Absent+c.members, append(r.cohorts, c)
			}
		}
	}
}
