package route

import (
	"slices"

	"github.com/weirmq/weir/engine/internal/access/acl"
)

// Access control is part of matching, so a delivery has no check of its own. A
// subscriber who may read all that its filter matches has no guard. For the others,
// a topic has one route for each combination of their policies' answers.

// denials is the guards that do not allow a topic.
type denials map[*acl.Policy]bool

// A guardSet has the guards of a filter's subscribers, each once. A guard keeps its slot while
// others come and go, so that its answers can be remembered by slot.
type guardSet struct {
	slots []guardSlot
	free  []int
	// places is nil while the slots are few enough to be searched.
	places map[*acl.Policy]int
	// changed is the router's generation after the last change to a slot.
	changed uint64
	// hooked counts the guards that call an embedding program.
	hooked int
}

// A guardSlot is zero while it is free.
type guardSlot struct {
	guard *acl.Policy
	// since is the router's generation from which the guard has had the slot.
	since       uint64
	subscribers int
}

// all returns the slots. g may be nil.
func (g *guardSet) all() []guardSlot {
	if g == nil {
		return nil
	}
	return g.slots
}

func (g *guardSet) find(guard *acl.Policy) int {
	if g.places == nil {
		return slices.IndexFunc(g.slots, func(slot guardSlot) bool { return slot.guard == guard })
	}
	if i, ok := g.places[guard]; ok {
		return i
	}
	return -1
}

// replaceGuard notes that a subscriber has one guard in place of another, from a generation on.
// Either may be nil.
func (f *filter) replaceGuard(old, next *acl.Policy, generation uint64) {
	if next != nil {
		if f.guards == nil {
			f.ownExtras().guards = new(guardSet)
		}
		f.guards.add(next, generation)
	}
	if old != nil {
		f.guards.remove(old, generation)
		if len(f.guards.slots) == 0 {
			f.guards = nil
		}
	}
}

func (g *guardSet) add(guard *acl.Policy, generation uint64) {
	i := g.find(guard)
	if i >= 0 {
		g.slots[i].subscribers++
		return
	}
	if n := len(g.free); n > 0 {
		i, g.free = g.free[n-1], g.free[:n-1]
	} else {
		i, g.slots = len(g.slots), append(g.slots, guardSlot{})
	}
	g.slots[i], g.changed = guardSlot{guard, generation, 1}, generation
	if guard.HasChecks() {
		g.hooked++
	}
	if g.places != nil {
		g.places[guard] = i
	} else {
		g.reindex()
	}
}

func (g *guardSet) remove(guard *acl.Policy, generation uint64) {
	i := g.find(guard)
	g.slots[i].subscribers--
	if g.slots[i].subscribers > 0 {
		return
	}
	g.slots[i], g.free, g.changed = guardSlot{}, append(g.free, i), generation
	delete(g.places, guard)
	if guard.HasChecks() {
		g.hooked--
	}
	if used := len(g.slots) - len(g.free); used == 0 || len(g.slots) > searched && used < len(g.slots)/4 {
		g.compact(generation)
	}
}

// compact gives up the free slots. The guards that remain are then asked again.
func (g *guardSet) compact(generation uint64) {
	slots := make([]guardSlot, 0, len(g.slots)-len(g.free))
	for _, slot := range g.slots {
		if slot.guard != nil {
			slots = append(slots, guardSlot{slot.guard, generation, slot.subscribers})
		}
	}
	g.slots, g.free = slots, nil
	g.reindex()
}

// reindex must not find a free slot.
func (g *guardSet) reindex() {
	g.places = nil
	if len(g.slots) <= searched {
		return
	}
	g.places = make(map[*acl.Policy]int, len(g.slots))
	for i, slot := range g.slots {
		g.places[slot.guard] = i
	}
}

// For returns the members that may read a topic, or nil if none may. g may be nil.
func (g *Group) For(topic []byte) *Group {
	return g.without(func(guard *acl.Policy) bool { return !guard.CanRead(topic) })
}

func (g *Group) without(denies func(*acl.Policy) bool) *Group {
	denied := func(member Choice) bool { return member.guard != nil && denies(member.guard) }
	if g == nil || !g.guarded || !slices.ContainsFunc(g.members, denied) {
		return g
	}
	members := slices.DeleteFunc(slices.Clone(g.members), denied)
	if len(members) == 0 {
		return nil
	}
	return g.part(members)
}
