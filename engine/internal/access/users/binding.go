package users

import (
	"math"
	"strings"

	"github.com/weirmq/weir/engine/internal/access/acl"
)

// Allows reports whether the user, whose name this is, may have a client id.
func (u *User) Allows(name, clientID string) bool {
	// A * in a name or an id is plain text, so it is written as what neither can have.
	plain := func(text string) string { return strings.ReplaceAll(text, "*", separator) }
	return u.ClientID == "" || acl.MatchName(strings.ReplaceAll(u.ClientID, "%u", plain(name)), plain(clientID))
}

// Claim returns how strong a user's claim to a client id is. From the strongest: the id is its name,
// it is bound to that id alone, the id is its name but it has been deleted, it is bound by a pattern
// with more plain text, and by one with less. Anyone else has 0, as has a pattern with no plain text.
// s may be nil, and the user need not be stored.
func (s *Snapshot) Claim(name, clientID string) int {
	u := s.User(name)
	switch {
	case u != nil && (u.Disabled || !u.Allows(name, clientID)):
		return 0
	case name == clientID && s.WasDeleted(name): // or its session would keep its successor out
		return math.MaxInt - 2
	case name == clientID:
		return math.MaxInt
	case u == nil || u.ClientID == "":
		return 0
	}
	stars := strings.Count(u.ClientID, "*")
	if stars == 0 {
		return math.MaxInt - 1
	}
	return len(strings.ReplaceAll(u.ClientID, "%u", name)) - stars
}
