package operator

// A shared group has no queue: each message is in that of the member which was chosen for it. So a
// group's backlog is summed over the sessions, among which may be some that have left it or ended.
// The shards tell of members, windows and what waits only in memory; the store of what it has queued.

import (
	"cmp"
	"maps"
	"slices"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/state"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/engine/internal/route"
	"github.com/weirmq/weir/engine/internal/session/inspect"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/shard/visits"
)

const (
	// shownMembers is how many of its members a group names.
	shownMembers = 20
	// The first firstUnstored messages that a session has only in memory are counted with the session,
	// and the rest unstoredStep in a turn.
	firstUnstored = 256
	unstoredStep  = 4096
)

type groupTally struct {
	api.Group
	oldest inspect.Oldest
}

// A groupCount is a walk that sums the groups.
type groupCount struct {
	groups map[string]*groupTally
	// stored has the sessions to ask the store about, and lags says that it may be behind one of them.
	stored []uint64
	lags   bool
	// unfinished has the sessions with more messages in memory than a visit counts.
	unfinished []unfinishedCount
}

type unfinishedCount struct {
	session *shard.Session
	after   inspect.Mark
}

func (c *groupCount) group(share string) *groupTally {
	g := c.groups[share]
	if g == nil {
		g = &groupTally{Group: api.Group{Filter: share, Members: []api.Member{}}}
		c.groups[share] = g
	}
	return g
}

// addMember keeps the first members by client id, the offline ones before the others.
func (g *groupTally) addMember(m api.Member) {
	if m.Online {
		g.OnlineMembers++
	} else {
		g.OfflineMembers++
	}
	i, _ := slices.BinarySearchFunc(g.Members, m, compareMembers)
	if i < shownMembers {
		g.Members = slices.Insert(g.Members[:min(len(g.Members), shownMembers-1)], i, m)
	}
}

func compareMembers(a, b api.Member) int {
	switch {
	case a.Online == b.Online:
		return cmp.Compare(a.ClientID, b.ClientID)
	case a.Online:
		return 1
	}
	return -1
}

func (c *groupCount) visit(sess *shard.Session) (work int) {
	if sess.HasGroups() {
		for sub := range sess.State.Subscriptions() {
			work++
			if route.IsShared(sub.Filter) {
				c.group(sub.Filter).addMember(api.Member{ClientID: sess.ID, Online: sess.Online})
				work += visits.SessionWork
			}
		}
	}
	table := sess.Home.Table
	for f := range sess.State.Window() {
		work++
		if !f.Released && table.Via(f.Ref.Slot).Group() != "" {
			g, e := c.group(table.Via(f.Ref.Slot).Group()), table.At(f.Ref.Slot)
			g.Inflight, g.InflightBytes = g.Inflight+1, g.InflightBytes+e.Size()
			g.oldest.Add(e.Number, e.Message, f.Ref.Options, false) // no retained value is sent to a group
		}
	}
	stored, unstored := sess.State.SharedWaiting()
	if stored {
		c.stored, c.lags = append(c.stored, sess.Session), sess.ShowProgress() || c.lags
	}
	if unstored {
		work += 4 * firstUnstored
		c.countUnstored(unfinishedCount{session: sess}, firstUnstored)
	}
	return work
}

func (c *groupCount) countUnstored(u unfinishedCount, most int) {
	waiting, _ := inspect.Unstored(&u.session.State, u.after, most)
	for i := range waiting {
		if m := &waiting[i]; m.Group != "" {
			g := c.group(m.Group)
			g.QueuedMessages, g.QueuedBytes = g.QueuedMessages+1, g.QueuedBytes+m.Size
			g.oldest.Add(m.Number, m.Message, m.Options, false)
		}
	}
	if len(waiting) == most {
		u.after = waiting[most-1].Mark
		c.unfinished = append(c.unfinished, u)
	}
}

// countStored adds what the store has queued.
func (o *Operator) countStored(c *groupCount) error {
	if c.lags {
		if err := o.Log.Flush(); err != nil {
			return err
		}
	}
	for part := range slices.Chunk(c.stored, agedAtOnce) {
		var requests []store.Request
		var groups []*groupTally
		for _, number := range part {
			var tallies map[string]message.Tally
			o.Store.WithState(func(st *state.State) { tallies = st.Groups(number) })
			for share, t := range tallies {
				if t.Messages <= 0 {
					continue
				}
				g, first := c.group(share), firstOf(number, 0)
				g.QueuedMessages, g.QueuedBytes = g.QueuedMessages+int(t.Messages), g.QueuedBytes+t.Bytes
				first.Groups = func(other string) bool { return other == share }
				requests, groups = append(requests, first), append(groups, g)
			}
		}
		firsts, err := o.firstNumbers(requests)
		if err != nil {
			return err
		}
		for i, number := range firsts {
			groups[i].oldest.Join(inspect.Oldest{Number: number})
		}
	}
	return nil
}

// Groups returns, in no order, the shared groups that have a member or a message.
func (o *Operator) Groups() ([]api.Group, error) {
	c := &groupCount{groups: make(map[string]*groupTally)}
	err := o.EachSession(c.visit, visits.NoPause)
	for ; err == nil && len(c.unfinished) > 0; c.unfinished = c.unfinished[1:] {
		next := c.unfinished[0]
		err = o.Call(next.session.Home, func() { c.countUnstored(next, unstoredStep) })
	}
	if err == nil {
		err = o.countStored(c)
	}
	if err != nil {
		return nil, err
	}
	tallies := slices.Collect(maps.Values(c.groups))
	ages := make([]age, len(tallies))
	for i, g := range tallies {
		ages[i].Oldest = g.oldest
	}
	times, err := o.oldestTimes(ages)
	groups := make([]api.Group, len(times))
	for i, at := range times {
		groups[i], groups[i].OldestAt = tallies[i].Group, at
	}
	return groups, err
}

// AddGroups adds the groups of another node to a list, and returns that.
func AddGroups(all, others []api.Group) []api.Group {
	places := make(map[string]int, len(all))
	for i := range all {
		places[all[i].Filter] = i
	}
	for _, other := range others {
		i, known := places[other.Filter]
		if !known {
			all = append(all, other)
			continue
		}
		g := &all[i]
		g.OnlineMembers, g.OfflineMembers = g.OnlineMembers+other.OnlineMembers, g.OfflineMembers+other.OfflineMembers
		g.QueuedMessages, g.QueuedBytes = g.QueuedMessages+other.QueuedMessages, g.QueuedBytes+other.QueuedBytes
		g.Inflight, g.InflightBytes = g.Inflight+other.Inflight, g.InflightBytes+other.InflightBytes
		g.Members = append(g.Members, other.Members...)
		slices.SortFunc(g.Members, compareMembers)
		g.Members = g.Members[:min(len(g.Members), shownMembers)]
		if g.OldestAt == nil || other.OldestAt != nil && other.OldestAt.Before(*g.OldestAt) {
			g.OldestAt = other.OldestAt
		}
	}
	return all
}
