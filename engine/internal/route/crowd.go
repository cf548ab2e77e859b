package route

// A group may have thousands of absent members and a few that are online. To find those without a look at
// all the others, a large group keeps a list of them. A member that comes online voids the list. One that
// leaves stays on it, and is passed over, until the list is made again after some number of uses.

import "sync/atomic"

const (
	// crowd is the most members that a group looks through each time.
	crowd = 64
	// looksPerUse is how many members are looked at, on average, to keep the list short.
	looksPerUse = 8
)

type onlineList struct {
	// Group is the whole group if most of it was online.
	*Group
	returns  uint64
	usesLeft atomic.Int64
}

// NoteOnline must follow when a member of a group has come online.
func (r *Router) NoteOnline(full string) {
	name, _ := treeFilter(full)
	r.mu.RLock()
	defer r.mu.RUnlock()
	if f, ok := r.filters.Get(name); ok && f.groups[full] != nil {
		f.groups[full].returns.Add(1)
	}
}

// Returns counts the calls of NoteOnline for the group.
func (g *Group) Returns() uint64 { return g.returns.Load() }

// Online returns a part of the group that has all its online members, and may have others or none.
func (g *Group) Online() *Group {
	if len(g.members) <= crowd {
		return g
	}
	returns := g.Returns()
	if list := g.online.Load(); list != nil && list.returns == returns && list.usesLeft.Add(-1) >= 0 {
		return list.Group
	}
	list, online := &onlineList{Group: g, returns: returns}, 0
	for _, member := range g.members {
		if member.Recipient.Limit.Load() > 0 {
			online++
		}
	}
	if online <= len(g.members)/2 {
		list.Group = g.part(make([]Choice, 0, online))
		for _, member := range g.members {
			if member.Recipient.Limit.Load() > 0 {
				list.members = append(list.members, member)
			}
		}
	}
	list.usesLeft.Store(int64(len(g.members) / looksPerUse))
	g.online.Store(list)
	return list.Group
}

// part returns a group of some of g's members.
func (g *Group) part(members []Choice) *Group {
	return &Group{members: members, turn: g.turn, returns: g.returns, guarded: g.guarded, wantsOrigin: g.wantsOrigin, Volatile: g.Volatile}
}
