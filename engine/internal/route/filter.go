package route

import (
	"maps"
	"slices"
	"sync/atomic"
)

// recentSolos is how many sessions can be adding filters at once, and each still have one solo.
const recentSolos = 4096

// A filter holds the subscriptions to one topic filter.
//
// Most filters of a fleet have one subscriber. Such a one is a solo: it never changes, and so stands in the
// tree for any number of filters that the session has on the same terms, with one route for them all.
type filter struct {
	id uint64
	// version is 0 in a solo, and else rises with each change.
	version     uint64
	subscribers subscribers
	// route lacks the absent. It is compiled by the first publish after a change.
	route atomic.Pointer[Route]
	*extras
}

// extras is what few filters have. The others share noExtras, which is only read.
type extras struct {
	groups map[string]*group
	// guards is nil unless a subscriber or a group's member has one.
	guards *guardSet
	// parts is nil unless some subscribers are kept there.
	parts *parts
	// cohorts has the absent subscribers, and whole is the route with those.
	cohorts []*cohort
	whole   atomic.Pointer[Route]
}

var noExtras extras

// ownExtras returns extras that may be changed.
func (f *filter) ownExtras() *extras {
	if f.extras == &noExtras {
		f.extras = new(extras)
	}
	return f.extras
}

func (f *filter) isSolo() bool { return f.version == 0 }

func (f *filter) isEmpty() bool {
	return len(f.subscribers.list) == 0 && len(f.groups) == 0 && f.parts == nil
}

// solo returns one for a subscriber.
func (r *Router) solo(sub subscriber) *filter {
	last := &r.solos[sub.to.Session%recentSolos]
	if *last == nil || (*last).subscribers.list[0] != sub {
		r.lastID++
		*last = &filter{id: r.lastID, subscribers: subscribers{list: []subscriber{sub}}, extras: &noExtras}
	}
	return *last
}

// newFilter returns one that may be changed. It has the subscriber of a solo, unless that is nil.
func (r *Router) newFilter(solo *filter) *filter {
	r.lastID++
	f := &filter{id: r.lastID, version: 1, extras: &noExtras}
	if solo != nil {
		f.subscribers.put(solo.subscribers.list[0])
		r.forgetSolo(solo)
	}
	return f
}

// forgetSolo follows a solo's loss of a filter, which may be its last: it must not keep a session alive.
func (r *Router) forgetSolo(solo *filter) {
	if last := &r.solos[solo.subscribers.list[0].to.Session%recentSolos]; *last == solo {
		*last = nil
	}
}

func (f *filter) changed() {
	f.version++
	f.route.Store(nil)
	if f.extras != &noExtras {
		f.whole.Store(nil)
	}
}

func (f *filter) put(next subscriber, generation uint64) (existed bool) {
	old := f.subscribers.put(next)
	f.replaceGuard(old.guard, next.guard, generation)
	f.changed()
	return old.to != nil
}

func (f *filter) remove(from *Recipient, generation uint64) (existed bool) {
	old := f.subscribers.remove(from)
	f.replaceGuard(old.guard, nil, generation)
	f.changed()
	return old.to != nil
}

func (f *filter) putMember(full string, next subscriber, generation uint64) (existed bool) {
	g := f.groups[full]
	if g == nil {
		g = new(group)
		if f.groups == nil {
			f.ownExtras().groups = make(map[string]*group)
		}
		f.groups[full] = g
	}
	g.choice.Store(nil)
	old := g.members.put(next)
	f.replaceGuard(old.guard, next.guard, generation)
	f.changed()
	return old.to != nil
}

func (f *filter) removeMember(full string, from *Recipient, generation uint64) {
	g := f.groups[full]
	g.choice.Store(nil)
	f.replaceGuard(g.members.remove(from).guard, nil, generation)
	if len(g.members.list) == 0 {
		delete(f.groups, full)
	}
	f.changed()
}

// compiledGroups returns the filter's groups in a fixed order.
func (f *filter) compiledGroups() (groups []*Group) {
	if len(f.groups) == 0 {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(f.groups)) {
		groups = append(groups, f.groups[name].compiled(name))
	}
	return groups
}
