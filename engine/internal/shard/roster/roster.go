// Package roster finds a shard's sessions by their users and roles, so that a change to one touches
// no other's. It also keeps the rights that came with their credentials.
//
// A Roster belongs to one shard, and knows sessions by their indexes there. It takes no memory until
// one has a user or rights.
package roster

import (
	"maps"
	"slices"

	"github.com/weirmq/weir/engine/internal/access/auth"
)

// Roster is ready when it is zero.
type Roster struct {
	entries []entry
	// first has the first place in each user's list.
	first map[string]place
	// holders has the sessions whose rights name each role.
	holders map[string]map[uint32]struct{}
}

// A place is an index plus one, or 0 for none.
type place uint32

type entry struct {
	user           string
	rights         *auth.Rights
	previous, next place
}

func (r *Roster) at(p place) *entry { return &r.entries[p-1] }

// Set replaces what is known of a session. With no user and no rights it is forgotten.
func (r *Roster) Set(index uint32, user string, rights *auth.Rights) {
	if int(index) < len(r.entries) {
		r.remove(index)
	}
	if user == "" && rights == nil {
		return
	}
	if r.first == nil {
		r.first, r.holders = make(map[string]place), make(map[string]map[uint32]struct{})
	}
	if missing := int(index) + 1 - len(r.entries); missing > 0 {
		r.entries = append(r.entries, make([]entry, missing)...)
	}
	next := r.first[user]
	r.entries[index] = entry{user: user, rights: rights, next: next}
	if next != 0 {
		r.at(next).previous = place(index + 1)
	}
	if user != "" {
		r.first[user] = place(index + 1)
	}
	for _, role := range rolesOf(rights) {
		if r.holders[role] == nil {
			r.holders[role] = make(map[uint32]struct{})
		}
		r.holders[role][index] = struct{}{}
	}
}

func (r *Roster) remove(index uint32) {
	e := r.entries[index]
	r.entries[index] = entry{}
	if e.next != 0 {
		r.at(e.next).previous = e.previous
	}
	switch {
	case e.previous != 0:
		r.at(e.previous).next = e.next
	case e.next != 0:
		r.first[e.user] = e.next
	default:
		delete(r.first, e.user)
	}
	for _, role := range rolesOf(e.rights) {
		delete(r.holders[role], index)
		if len(r.holders[role]) == 0 {
			delete(r.holders, role)
		}
	}
}

func rolesOf(rights *auth.Rights) []string {
	if rights == nil {
		return nil
	}
	return rights.Roles
}

// Rights returns a session's, or nil.
func (r *Roster) Rights(index uint32) *auth.Rights {
	if int(index) >= len(r.entries) {
		return nil
	}
	return r.entries[index].rights
}

// AppendOf appends a user's sessions.
func (r *Roster) AppendOf(dst []uint32, user string) []uint32 {
	for p := r.first[user]; p != 0; p = r.at(p).next {
		dst = append(dst, uint32(p-1))
	}
	return dst
}

// Holding returns the sessions whose rights name a role.
func (r *Roster) Holding(role string) []uint32 { return slices.Collect(maps.Keys(r.holders[role])) }
