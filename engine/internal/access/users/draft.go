package users

import (
	"cmp"
	"sync"

	"github.com/weirmq/weir/engine/internal/access/acl"
)

// Draft is a Snapshot that is being changed, by one goroutine.
type Draft struct {
	*Snapshot
	directory *Directory
}

// Draft returns a copy of the Snapshot in force.
func (d *Directory) Draft() Draft {
	s := *d.Now()
	s.Version++
	s.users, s.deleted, s.roles, s.holders = copyOf(s.users), copyOf(s.deleted), copyOf(s.roles), copyOf(s.holders)
	return Draft{&s, d}
}

// Commit puts the draft in force. It must not be changed after that.
func (d Draft) Commit() { d.directory.now.Store(d.Snapshot) }

// PutUser adds or replaces a user.
func (d Draft) PutUser(name string, u *User) {
	old, _ := d.users.Set(name, u)
	if d.WasDeleted(name) {
		d.deleted.Delete(name)
	}
	d.count(old, -1)
	d.count(u, 1)
	d.decoy = cmp.Or(d.decoy, u.Secret)
	if d.scramDecoy == nil && u.Secret.ServesSCRAM() {
		d.scramDecoy = u.Secret
	}
}

// DeleteUser removes a user, and remembers the name.
func (d Draft) DeleteUser(name string) {
	old, _ := d.users.Delete(name)
	d.count(old, -1)
	d.deleted.Set(name, struct{}{})
}

func (d Draft) count(u *User, change int) {
	for _, role := range u.Roles() {
		if n := d.HolderCount(role) + change; n > 0 {
			d.holders.Set(role, n)
		} else {
			d.holders.Delete(role)
		}
	}
}

// PutRole adds or replaces a role. The rules have passed their Check.
func (d Draft) PutRole(name string, rules []acl.Rule) {
	d.roles.Set(name, rules)
	d.compiled = new(sync.Map)
}

// DeleteRole removes a role. Its holders keep its name, which grants nothing.
func (d Draft) DeleteRole(name string) {
	d.roles.Delete(name)
	d.compiled = new(sync.Map)
}
