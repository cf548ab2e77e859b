// Package source judges whether the publisher of a retained value may still write it, by the
// rules in force and the value's origin.
//
// A Judge does not change, and is safe for concurrent use. A reload makes another.
package source

import (
	"slices"
	"strings"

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
	switch {
	case !o.OwnRights || rules.IsStored(o.User):
		return rules.PolicyFor(o.User, o.ClientID)
	case o.Roles != "":
		return rules.PolicyWith(&auth.Rights{Roles: strings.Split(o.Roles, message.RoleSeparator)}, o.User, o.ClientID)
	}
	// A rule in its token allowed it, and nothing takes that back.
	return rules.Checks.Over(rules.Mount.Over(nil), o.User, o.ClientID)
}

// RolesBehind returns the Roles of an origin with OwnRights, for a topic that it may write now. They
// are none if the rules that came with its credentials allow that alone. Those rules need not be kept:
// what they say of this topic never changes.
func RolesBehind(rules *auth.Rules, rights *auth.Rights, o *message.Origin, topic []byte) string {
	if len(rights.Roles) == 0 || !rules.HasUsers() ||
		len(rights.Rules) > 0 && rules.Directory.SetOf(rights.Rules).For(o.User, o.ClientID).CanWrite(topic) {
		return ""
	}
	stored := rules.Directory.Now()
	return strings.Join(slices.DeleteFunc(slices.Clone(rights.Roles), func(role string) bool {
		_, exists := stored.Role(role)
		return !exists // a token may name hundreds of groups
	}), message.RoleSeparator)
}
