package auth

import "github.com/weirmq/weir/engine/internal/access/acl"

// Rights is what a token or an authentication service says that its client may do. A client that has
// Rights, even empty ones, may do nothing else. They do not change.
type Rights struct {
	// Roles names roles in the store. One that does not exist grants nothing.
	Roles []string
	// Rules have passed their Check.
	Rules []acl.Rule
}
