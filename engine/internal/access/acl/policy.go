package acl

import (
	"slices"
	"strings"

	"github.com/weirmq/weir/index"
)

// Policy is what one client may do. A nil Policy allows everything. The first
// rule that applies decides, in the order: the user's denials, the user's grants,
// pattern denials, pattern grants. If none does, the answer is no.
type Policy struct {
	own      []rule
	patterns []rule
	// shared is the policy with only the first inherited patterns, which more clients have
	// in common. It is nil if there is no such policy.
	shared    *Policy
	inherited int32
	fromSet   bool
	// checked, unless nil, stands in for all the above.
	checked *checked
	// mounted, unless nil, does the same.
	mounted *mounted
}

// For returns a client's policy; an anonymous one has no user. r may be nil.
func (r *Rules) For(user, clientID string) *Policy { return r.policy(user, clientID, false) }

// AsInMosquitto is For without the care for a / in a name, to judge what a client did
// there. r may be nil.
func (r *Rules) AsInMosquitto(user, clientID string) *Policy { return r.policy(user, clientID, true) }

func (r *Rules) policy(user, clientID string, anyLevels bool) *Policy {
	if r == nil {
		return nil
	}
	p := r.sections(user)
	if len(r.patterns) == 0 || hasWildcard(user) || hasWildcard(clientID) {
		return p
	}
	expanded := &Policy{own: p.own, shared: p, patterns: make([]rule, 0, len(r.patterns))}
	for _, pattern := range r.patterns {
		if !pattern.isFor(user) || pattern.access != deny && !anyLevels && reachesFurther(pattern.filter, user, clientID) {
			continue
		}
		filter := expand(pattern.filter, user, clientID)
		if pattern.access == deny || filter[0] != '$' || pattern.filter[0] == '$' { // no client names itself $SYS
			expanded.patterns = append(expanded.patterns, rule{filter, pattern.access})
		}
	}
	return expanded
}

// expand fills in %u and %c, in one pass so that a name is never expanded itself.
func expand(pattern, user, clientID string) string {
	if !strings.Contains(pattern, "%") {
		return pattern
	}
	var filter strings.Builder
	for len(pattern) > 0 {
		switch {
		case strings.HasPrefix(pattern, "%u"):
			filter.WriteString(user)
			pattern = pattern[2:]
		case strings.HasPrefix(pattern, "%c"):
			filter.WriteString(clientID)
			pattern = pattern[2:]
		default:
			filter.WriteByte(pattern[0])
			pattern = pattern[1:]
		}
	}
	return filter.String()
}

// Equal reports whether two policies have the same rules.
func (p *Policy) Equal(q *Policy) bool {
	if p == nil || q == nil {
		return p == q
	}
	if p.checked != nil || q.checked != nil {
		return p.checked.equal(q.checked)
	}
	if p.mounted != nil || q.mounted != nil {
		return p.mounted.equal(q.mounted)
	}
	return p.fromSet == q.fromSet && slices.Equal(p.own, q.own) && slices.Equal(p.patterns, q.patterns)
}

// CanRead reports whether the client may be sent messages of a topic.
func (p *Policy) CanRead(topic []byte) bool { return p == nil || allows(p, read, topic) }

// CanReadName is CanRead for a string.
func (p *Policy) CanReadName(topic string) bool { return p == nil || allows(p, read, topic) }

// CanWrite reports whether the client may publish to a topic.
func (p *Policy) CanWrite(topic []byte) bool { return p == nil || allows(p, write, topic) }

func allows[T string | []byte](p *Policy, wanted access, topic T) bool {
	if p.checked != nil {
		return checksAllow(p.checked, wanted, topic)
	}
	if p.mounted != nil {
		return mountAllows(p.mounted, wanted, topic)
	}
	for _, rules := range [...][]rule{p.own, p.patterns} {
		for _, r := range rules {
			if (r.access == deny || r.access&wanted != 0) && index.Match(r.filter, topic) {
				return r.access != deny
			}
		}
	}
	return false
}

// ReadsAll reports that the client may read every topic that a filter matches, so
// that its subscription needs no check. It may say no where several rules together
// would allow them all.
func (p *Policy) ReadsAll(filter string) bool {
	if p == nil {
		return true
	}
	if c := p.checked; c != nil {
		return c.Receive == nil && c.file.ReadsAll(filter)
	}
	if m := p.mounted; m != nil {
		return m.holds(filter) && m.inner.ReadsAll(filter)
	}
	for _, rules := range [...][]rule{p.own, p.patterns} {
		for _, r := range rules {
			switch {
			case r.access == deny && Overlaps(r.filter, filter):
				return false
			case r.access&read != 0 && covers(r.filter, filter):
				return true
			}
		}
	}
	return false
}

// Guard returns what the topics of a subscription must be checked against, or nil
// if all may be read. Where no pattern has a say, a user's clients get the same
// guard, so that one check serves them all.
func (p *Policy) Guard(filter string) *Policy {
	if p.ReadsAll(filter) {
		return nil
	}
	if c := p.checked; c != nil && c.Receive == nil {
		return c.file.Guard(filter)
	}
	if p.mounted != nil {
		return p.mounted.guard(p, filter)
	}
	if p.shared != nil && !slices.ContainsFunc(p.patterns[p.inherited:], func(r rule) bool { return r.access != write && Overlaps(r.filter, filter) }) {
		return p.shared.Guard(filter)
	}
	return p
}

// hides reports that filter a, by its leading wildcard, matches none of the $
// topics that b is about.
func hides(a, b string) bool { return b[0] == '$' && (a[0] == '+' || a[0] == '#') }

// covers reports whether outer matches every topic that inner does.
func covers(outer, inner string) bool {
	return !hides(outer, inner) && compare(outer, inner, func(o, i string) (decided, result bool) {
		return o == "#" || i == "#" || o != "+" && o != i, o == "#"
	}, false)
}

// Overlaps reports whether some topic matches both filters.
func Overlaps(a, b string) bool {
	return !hides(a, b) && !hides(b, a) && compare(a, b, func(x, y string) (decided, result bool) {
		either := x == "#" || y == "#"
		return either || x != "+" && y != "+" && x != y, either
	}, true)
}

// compare walks two filters until a pair of levels decides. If one ends first, the
// other may go on only with a #: a always, b if eitherMayEnd.
func compare(a, b string, levels func(a, b string) (decided, result bool), eitherMayEnd bool) bool {
	for {
		levelA, restA, moreA := strings.Cut(a, "/")
		levelB, restB, moreB := strings.Cut(b, "/")
		if decided, result := levels(levelA, levelB); decided {
			return result
		}
		if !moreA || !moreB {
			return moreA == moreB || restA == "#" || eitherMayEnd && restB == "#"
		}
		a, b = restA, restB
	}
}
