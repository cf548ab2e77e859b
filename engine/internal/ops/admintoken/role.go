package admintoken

import (
	"fmt"
	"slices"
	"strings"
)

// Role is what a token may do. Each role may do all that those before it may.
type Role uint8

// The roles. Their names are stored.
const (
	// Read sees everything but payloads, and changes nothing.
	Read Role = iota + 1
	// Publish adds publishing, and requests with their replies.
	Publish
	// Operate adds payloads and traces, and acts on sessions, retained values and bans.
	Operate
	// Admin adds users, roles, tokens, backups, profiles and reloading.
	Admin
)

var roleNames = [...]string{Read: "read", Publish: "publish", Operate: "operate", Admin: "admin"}

func (r Role) String() string { return roleNames[r] }

func parseRole(name string) (Role, error) {
	if i := slices.Index(roleNames[:], name); i > 0 {
		return Role(i), nil
	}
	return 0, fmt.Errorf("role: %.100q is not one of %s", name, strings.Join(roleNames[Read:], ", "))
}
