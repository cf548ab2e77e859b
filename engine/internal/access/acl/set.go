package acl

// A route checks a topic once for each distinct guard, and tells guards apart by their addresses.
// So clients whose rules are the same must have the same Policy. A Set makes policies in three
// layers, each of which is the shared policy of the next:
//
//  1. The rules without a placeholder, for all its clients.
//  2. Those with %u alone, for one user's clients.
//  3. Those with %c, for one client.
//
// Guard goes down to the first layer that has a say on the filter.

import (
	"slices"
	"strings"

	"github.com/weirmq/weir/engine/internal/base/intern"
)

// Set is the rules of roles, of a token or of a service. Unlike in a file, any denial overrules
// any grant. It does not change, and any goroutine may use it.
type Set struct {
	// fixed is part of the Set, so that a policy in use keeps the Set in its Sets.
	fixed            Policy
	byUser, byClient []rule
	users            intern.Pool[string, Policy]
}

// Sets makes one Set for the same rules, for as long as that is in use. The zero Sets is ready.
type Sets struct{ sets intern.Pool[string, Set] }

// Of returns the Set of some rules, which have passed their Check. With readOnly it grants no writing.
func (s *Sets) Of(rules []Rule, readOnly bool) *Set {
	var parsed []rule
	var key []byte
	for _, r := range rules {
		next := rule{r.Filter, accessWords[r.Access]}
		if readOnly && next.access == write {
			continue
		} else if readOnly {
			next.access &^= write
		}
		parsed, key = append(parsed, next), append(append(append(key, byte(next.access)), next.filter...), 0)
	}
	return s.sets.Get(string(key), func() *Set {
		set := &Set{fixed: Policy{fromSet: true}}
		for _, r := range parsed {
			switch {
			case strings.Contains(r.filter, "%c"):
				set.byClient = append(set.byClient, r)
			case strings.Contains(r.filter, "%u"):
				set.byUser = append(set.byUser, r)
			default:
				set.fixed.own = insert(set.fixed.own, r)
			}
		}
		return set
	})
}

// For returns a client's policy, which is never nil.
func (s *Set) For(user, clientID string) *Policy {
	p := &s.fixed
	switch {
	case s.byUser == nil:
	case user == clientID: // only one client is such, so a fleet of them needs no entry each
		p = p.with(s.byUser, user, "")
	default:
		p = s.users.Get(user, func() *Policy { return s.fixed.with(s.byUser, user, "") })
	}
	if s.byClient != nil {
		p = p.with(s.byClient, user, clientID)
	}
	return p
}

// with returns a layer over p, with the same care for names as a file's patterns have.
func (p *Policy) with(patterns []rule, user, clientID string) *Policy {
	layer := &Policy{own: p.own, patterns: slices.Grow(slices.Clip(p.patterns), len(patterns)), shared: p, inherited: int32(len(p.patterns)), fromSet: true}
	for _, pattern := range patterns {
		if !pattern.isFor(user) || hasWildcard(user) && strings.Contains(pattern.filter, "%u") || hasWildcard(clientID) {
			continue
		}
		next := rule{expand(pattern.filter, user, clientID), pattern.access}
		if next.access == deny { // ahead of every grant, and also where Guard looks
			layer.own = slices.Concat([]rule{next}, layer.own)
		} else if reachesFurther(pattern.filter, user, clientID) || strings.HasPrefix(next.filter, "$") && pattern.filter[0] != '$' {
			continue
		}
		layer.patterns = append(layer.patterns, next)
	}
	return layer
}

// IsFromSet reports whether the rules are a Set's, and not a file's. p may be nil.
func (p *Policy) IsFromSet() bool {
	switch {
	case p == nil:
		return false
	case p.checked != nil:
		return p.checked.file.IsFromSet()
	case p.mounted != nil:
		return p.mounted.inner.IsFromSet()
	}
	return p.fromSet
}
