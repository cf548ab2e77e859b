// Package source judges whether the publisher of a retained value may still write it, by the
// rules in force and the value's origin.
//
// A Judge does not change, and is safe for concurrent use. A reload makes another.
package source

import (
	"slices"

	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/base/message"
)

// Judge implements retained.Judge.
type Judge struct{ Rules *auth.Rules }

// Version changes after the answers have. They are not stable under a CanPublish hook, which may
// change its mind at any time.
func (j Judge) Version() (version uint32, stable bool) {
	return j.Rules.UsersVersion(), j.Rules.Checks == nil || j.Rules.Checks.Publish == nil
}

// Begin returns a function for one goroutine, which reports whether a packed origin may write a
// topic. It is quickest where neighbours have the same origin.
func (j Judge) Begin() (mayWrite func(origin, topic string) bool) {
	var last message.Origin
	var policies []*acl.Policy
	var name []byte
	return func(origin, topic string) bool {
		o, _ := message.UnpackOrigin(origin)
		if o.ClientID == "" { // no client has published it
			return true
		}
		o.Time = 0
		if o != last {
			last, policies = o, j.appendPolicies(policies[:0], &o)
		}
		name = append(name[:0], topic...)
		return slices.ContainsFunc(policies, func(p *acl.Policy) bool { return p.CanWrite(name) })
	}
}

// appendPolicies appends what a publisher would be allowed now. If its listener is gone or not
// known, it might come back through any of them, and has a policy for each.
func (j Judge) appendPolicies(dst []*acl.Policy, o *message.Origin) []*acl.Policy {
	if len(j.Rules.Listeners) == 0 {
		return append(dst, policyOf(j.Rules, o))
	}
	known := slices.ContainsFunc(j.Rules.Listeners, func(l *auth.Rules) bool { return l.Name == o.Listener })
	for _, rules := range j.Rules.Listeners {
		if known && rules.Name != o.Listener { // those on port 0 may share a name
			continue
		}
		if policy := policyOf(rules, o); !slices.ContainsFunc(dst, policy.Equal) {
			dst = append(dst, policy)
		}
	}
	return dst
}

func policyOf(rules *auth.Rules, o *message.Origin) *acl.Policy {
	if o.OwnRights && !rules.IsStored(o.User) { // they were in credentials that the value does not have
		return nil
	}
	return rules.PolicyFor(o.User, o.ClientID)
}
