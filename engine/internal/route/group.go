package route

import (
	"iter"
	"math"
	"sync/atomic"

	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/state"
)

// Strategy is record.Strategy, for the choices that a publisher makes itself.
type Strategy record.Strategy

// The strategies.
const (
	RoundRobin    = Strategy(record.RoundRobin)
	Sticky        = Strategy(record.Sticky)
	LeastInflight = Strategy(record.LeastInflight)
)

// Group is the members of a shared group at one moment.
type Group struct {
	members []Choice
	turn    *atomic.Uint32
	// These two are explained in crowd.go.
	returns *atomic.Uint64
	online  atomic.Pointer[onlineList]
	// guarded and wantsOrigin say that some member is, or does.
	guarded, wantsOrigin bool
	// Volatile says that no member must be listed.
	Volatile bool
}

func (g *group) compiled(full string) *Group {
	if compiled := g.choice.Load(); compiled != nil {
		return compiled
	}
	compiled := &Group{members: make([]Choice, len(g.members.list)), turn: &g.turn, returns: &g.returns, Volatile: true}
	targets, via := make([]message.Target, len(g.members.list)), &message.Via{Share: full}
	for i, sub := range g.members.list {
		targets[i] = message.Target{Session: sub.to.Session, Index: sub.to.Index, Options: sub.grant, Via: via}
		compiled.members[i] = Choice{Recipient: sub.to, Target: targets[i : i+1], guard: sub.guard}
		compiled.guarded = compiled.guarded || sub.guard != nil
		compiled.wantsOrigin = compiled.wantsOrigin || sub.to.WantsOrigin
		compiled.Volatile = compiled.Volatile && !sub.grant.IsStored()
	}
	g.choice.Store(compiled)
	return compiled
}

// Members yields the members.
func (g *Group) Members() iter.Seq[*Recipient] {
	return func(yield func(*Recipient) bool) {
		for _, m := range g.members {
			if !yield(m.Recipient) {
				return
			}
		}
	}
}

// HasOnline reports whether a member has a connection.
func (g *Group) HasOnline() bool { return g.Online().anyOnline() }

func (g *Group) anyOnline() bool {
	for member := range g.Members() {
		if member.Limit.Load() > 0 {
			return true
		}
	}
	return false
}

// Room returns how many messages some online member may be given, until it has ahead beyond its window.
func (g *Group) Room(ahead int64) int64 {
	for member := range g.Members() {
		if room := member.Room(ahead); room > 0 {
			return room
		}
	}
	return 0
}

// Room is that of one member, and 0 if it is offline.
func (r *Recipient) Room(ahead int64) int64 {
	if limit := r.Limit.Load(); limit != 0 {
		return max(0, int64(limit)+ahead-int64(r.Load()))
	}
	return 0
}

// offline ranks below any online member.
const offline = math.MaxInt64 - 1

// Choose returns the member for a message. Online members come before offline
// ones. publisher is a hash of the publisher's client id.
func (g *Group) Choose(strategy Strategy, publisher uint64) Choice {
	if len(g.members) <= crowd {
		return g.choose(strategy, publisher, 0)
	}
	if online := g.Online(); online.anyOnline() {
		return online.choose(strategy, publisher, 0)
	}
	return g.choose(strategy, publisher, offline)
}

// choose takes the first member in turn whose rank is enough, or else the best.
func (g *Group) choose(strategy Strategy, publisher uint64, enough int64) Choice {
	n := uint32(len(g.members))
	start := g.turn.Add(1) - 1
	best, bestRank := uint32(0), int64(math.MaxInt64)
	for skipped := range n {
		if rank := strategy.rank(g.members[(start+skipped)%n].Recipient, publisher); rank < bestRank {
			best, bestRank = skipped, rank
			if rank <= enough {
				break
			}
		}
	}
	if best > 0 {
		g.turn.Add(best) // or the member after an absent one would get two turns
	}
	return g.members[(start+best)%n]
}

// rank orders members for a message: lowest first, and 0 cannot be beaten.
func (s Strategy) rank(member *Recipient, publisher uint64) int64 {
	limit := member.Limit.Load()
	switch {
	case limit == 0 && member.Persistent:
		return offline
	case limit == 0:
		return math.MaxInt64
	case s == Sticky:
		return state.StickyRank(publisher, member.Session)
	case s == LeastInflight:
		return int64(max(0, member.Load()))
	}
	return int64(max(0, member.Load()-limit+1))
}
