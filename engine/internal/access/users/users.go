// Package users holds the users and roles that operators keep in the store, in the form that logins
// and policies need, and gives their stored bytes a meaning.
//
// A Snapshot never changes, so loops and handshakes read it without a lock. A Draft is a copy of
// one that shares all that it leaves alone, so a change costs the same at any size. The Directory
// says which Snapshot is in force. Whoever makes drafts makes one at a time.
package users

import (
	"iter"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"unique"

	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/access/passwords"
)

// User is what is stored under a name. It does not change once it has been put.
type User struct {
	// Secret is nil for a user without a password.
	Secret *passwords.Secret
	// ClientID, unless empty, is the pattern of the only client ids that the user may have.
	ClientID string
	// roles has the names in order, with separator between them. Users share it.
	roles    unique.Handle[string]
	Disabled bool
}

// separator is in no name, filter or hash.
const separator = "\x00"

// Roles returns the names of the user's roles, in order. u may be nil.
func (u *User) Roles() []string {
	if u == nil || u.roles == (unique.Handle[string]{}) || u.roles.Value() == "" {
		return []string{}
	}
	return strings.Split(u.roles.Value(), separator)
}

// SetRoles replaces them.
func (u *User) SetRoles(roles []string) {
	u.roles = unique.Make(strings.Join(slices.Compact(slices.Sorted(slices.Values(roles))), separator))
}

// Holds reports whether the user has a role.
func (u *User) Holds(role string) bool {
	if u.roles != (unique.Handle[string]{}) {
		for held := range strings.SplitSeq(u.roles.Value(), separator) {
			if held == role {
				return true
			}
		}
	}
	return false
}

// Directory is the users and roles of one broker. Any goroutine may use it.
type Directory struct {
	now  atomic.Pointer[Snapshot]
	sets acl.Sets
}

// NewDirectory returns an empty Directory.
func NewDirectory() *Directory {
	d := new(Directory)
	d.now.Store(&Snapshot{
		sets: &d.sets, compiled: new(sync.Map),
		users: newTable[*User](), deleted: newTable[struct{}](),
		roles: newTable[[]acl.Rule](), holders: newTable[int](),
	})
	return d
}

// Now returns the Snapshot in force.
func (d *Directory) Now() *Snapshot { return d.now.Load() }

// SetOf returns the Set of rules that come with no role.
func (d *Directory) SetOf(rules []acl.Rule) *acl.Set { return d.sets.Of(rules, false) }

// Snapshot is the users and roles at one moment. It is a passwords.Store.
type Snapshot struct {
	// Version is one more than that of the Snapshot before.
	Version uint32

	users table[*User]
	// deleted has the names that once were users.
	deleted table[struct{}]
	roles   table[[]acl.Rule]
	// holders counts the users of each role that has any, whether or not it exists.
	holders table[int]

	sets *acl.Sets
	// compiled has an *acl.Set for each compiledKey. Snapshots with the same roles share it.
	compiled *sync.Map
	// decoy and scramDecoy are the first Secret that was put, and the first that serves SCRAM.
	decoy, scramDecoy *passwords.Secret
}

type compiledKey struct {
	roles    unique.Handle[string]
	readOnly bool
}

// User returns a user, or nil. s may be nil.
func (s *Snapshot) User(name string) *User {
	if s == nil {
		return nil
	}
	u, _ := s.users.Get(name)
	return u
}

// WasDeleted reports whether a name was a user's and is not now. s may be nil.
func (s *Snapshot) WasDeleted(name string) bool {
	if s == nil {
		return false
	}
	_, deleted := s.deleted.Get(name)
	return deleted
}

// Users visits the users in the order of their names, from one on.
func (s *Snapshot) Users(from string) iter.Seq2[string, *User] {
	return func(yield func(string, *User) bool) { s.users.Ascend(from, yield) }
}

// Role returns a role's rules, which must not be changed, and whether it exists.
func (s *Snapshot) Role(name string) ([]acl.Rule, bool) { return s.roles.Get(name) }

// Roles visits the roles in the order of their names.
func (s *Snapshot) Roles() iter.Seq2[string, []acl.Rule] { return s.roles.Scan }

// RoleCount returns the number of roles.
func (s *Snapshot) RoleCount() int { return s.roles.Len() }

// HolderCount returns how many users hold a role.
func (s *Snapshot) HolderCount(role string) int {
	n, _ := s.holders.Get(role)
	return n
}

// Holders returns their names.
func (s *Snapshot) Holders(role string) []string {
	names := make([]string, 0, s.HolderCount(role))
	for name, u := range s.Users("") {
		if len(names) == cap(names) {
			break
		}
		if u.Holds(role) {
			names = append(names, name)
		}
	}
	return names
}

// RulesOf returns the rules of those roles that exist, in a new list. s may be nil.
func (s *Snapshot) RulesOf(roles []string) (all []acl.Rule) {
	if s == nil {
		return nil
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(roles))) {
		rules, _ := s.Role(name)
		all = append(all, rules...)
	}
	return all
}

// SetFor returns what a user's roles allow. One who is disabled may write nothing, and so has no
// will. Its sessions go on queueing, so that nothing is lost if it is enabled again.
func (s *Snapshot) SetFor(u *User) *acl.Set {
	key := compiledKey{u.roles, u.Disabled}
	cached, _ := s.compiled.Load(key)
	set, ok := cached.(*acl.Set)
	if !ok {
		set = s.sets.Of(s.RulesOf(u.Roles()), u.Disabled)
		s.compiled.Store(key, set)
	}
	return set
}

// Len implements passwords.Store.
func (s *Snapshot) Len() int { return s.users.Len() }

// Secret implements passwords.Store.
func (s *Snapshot) Secret(name string) *passwords.Secret {
	if u := s.User(name); u != nil {
		return u.Secret
	}
	return nil
}

// Decoy implements passwords.Store.
func (s *Snapshot) Decoy(index int) *passwords.Secret {
	if _, u, ok := s.users.GetAt(index); ok && u.Secret != nil {
		return u.Secret
	}
	return s.decoy
}

// SCRAMDecoy implements passwords.Store.
func (s *Snapshot) SCRAMDecoy() *passwords.Secret { return s.scramDecoy }
