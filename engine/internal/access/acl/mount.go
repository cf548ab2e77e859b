package acl

import (
	"slices"
	"strings"

	"github.com/weirmq/weir/engine/internal/base/intern"
)

// Mount confines clients to the topics that go on from a prefix. Their filters begin
// with it too, but a session may bring others from another listener.
type Mount struct {
	prefix string
	// alone is the policy of the clients that nothing else restricts.
	alone *Policy
	// guards has the guard within the mount for each of a Set, so that its clients still share one.
	guards intern.Pool[*Policy, Policy]
}

// mounted is a policy within a Mount.
type mounted struct {
	*Mount
	inner *Policy
}

// NewMount returns a Mount, or nil if the prefix is empty.
func NewMount(prefix string) *Mount {
	if prefix == "" {
		return nil
	}
	m := &Mount{prefix: prefix}
	m.alone = &Policy{mounted: &mounted{Mount: m}}
	return m
}

// Prefix returns what the topics begin with. m may be nil.
func (m *Mount) Prefix() string {
	if m == nil {
		return ""
	}
	return m.prefix
}

// Over returns a policy that allows what inner does within the mount. m may be nil.
func (m *Mount) Over(inner *Policy) *Policy {
	switch {
	case m == nil:
		return inner
	case inner == nil:
		return m.alone
	}
	return &Policy{mounted: &mounted{m, inner}}
}

func (m *mounted) equal(n *mounted) bool {
	return m != nil && n != nil && m.prefix == n.prefix && m.inner.Equal(n.inner)
}

func mountAllows[T string | []byte](m *mounted, wanted access, topic T) bool {
	n := len(m.prefix)
	return len(topic) > n && string(topic[:n]) == m.prefix && (m.inner == nil || allows(m.inner, wanted, topic))
}

// holds reports whether a filter matches only topics within the mount. With the prefix
// "a/", "a/+" also matches "a/", and "a//#" does too; the client would get no topic.
func (m *mounted) holds(filter string) bool {
	rest, ok := strings.CutPrefix(filter, m.prefix)
	return ok && !slices.Contains([]string{"", "#", "+", "/#", "+/#"}, rest)
}

func (m *mounted) guard(p *Policy, filter string) *Policy {
	inner := m.inner.Guard(filter)
	switch {
	case m.holds(filter):
		return inner
	case inner == nil:
		return m.alone
	case inner.fromSet:
		return m.guards.Get(inner, func() *Policy { return m.Over(inner) })
	}
	return p
}
