// Package ledger bounds the memory that sessions hold apart from messages: themselves, their wills,
// subscriptions, open QoS 2 ids and topic aliases. With the topics of retained values, that is
// limits.max_session_memory.
//
// What has been granted is never taken back, so a request is refused before it is acknowledged. The
// more its session would hold, the sooner: those that hoard cannot lock ordinary devices out. The
// last part is for small sessions that end with their connections, so that publishers can always come.
//
// All shards share the Ledger, and each has a Book of its own sessions. Asking and charging are two
// steps, so each shard can take the sum past the limit by one request.
package ledger

import (
	"cmp"
	"math"
	"sync/atomic"
)

const (
	// A session is small or medium while it holds no more than these bytes.
	small  = 8 << 10
	medium = 32 << 10
	// shortTopic is the most that an ordinary retained topic costs.
	shortTopic = 608
	// Each of these divides the limit into the part that a kind of session leaves free.
	largeLeaves   = 4
	mediumLeaves  = 8
	lastingLeaves = 16
)

// GrantedBytes is how much of will, of aliases and of open QoS 2 ids the ledger never refuses to a
// session that it has, so that the client can come back and work.
const GrantedBytes = 1 << 10

// Ledger sums all accounts. Its methods are safe for concurrent use.
type Ledger struct {
	limit int64
	// topics returns what the topics of retained values take.
	topics func() int64
	// transient is the part of used that is for sessions which end with their connections.
	used, transient atomic.Int64
}

// New returns a ledger with a limit in bytes, or with 0 none.
func New(limit int64, topics func() int64) *Ledger {
	return &Ledger{limit: cmp.Or(limit, math.MaxInt64), topics: topics}
}

// Use returns what all sessions hold, and the most that they may.
func (l *Ledger) Use() (used, limit int64) { return l.used.Load() + l.topics(), l.limit }

// Admits reports whether a session that is charged so much may come to hold another amount. A lasting
// one outlives its connection.
func (l *Ledger) Admits(charged, wanted int64, lasting bool) bool {
	growth := wanted - charged
	free := l.limit - l.used.Load() - l.topics() - growth
	switch {
	case growth <= 0:
		return true
	case wanted > medium:
		return free >= l.limit/largeLeaves
	case wanted > small:
		return free >= l.limit/mediumLeaves
	case lasting:
		return free >= l.limit/lastingLeaves
	}
	// Their part is there even after a start with more stored than the limit.
	return free >= 0 || l.transient.Load()+growth <= l.limit/lastingLeaves
}

// AdmitsTopic reports whether there is room for a further retained value whose topic has a cost.
// Together they count as a medium session, or as a large one if the topic is long.
func (l *Ledger) AdmitsTopic(cost int64) bool {
	if cost > shortTopic {
		return l.Admits(medium, medium+cost, true)
	}
	return l.Admits(small, small+cost, true)
}

// An Account is what one session holds, in bytes.
type Account struct {
	// Own is the session itself and its will.
	Own int64
	// Filters is its subscriptions, and Closed what former ones have left behind.
	Filters, Closed int64
	// Aliases is its connection's, and IDs the most open QoS 2 exchanges that it has had.
	Aliases, IDs int64
	// Offered is the aliases that the broker has given its connection.
	Offered int64
	Lasting bool
}

// Total returns the sum.
func (a Account) Total() int64 { return a.Own + a.Filters + a.Closed + a.Aliases + a.IDs + a.Offered }

func (a Account) transient() int64 {
	if a.Lasting {
		return 0
	}
	return a.Total()
}

// A Book has the accounts of one shard's sessions, by their indexes.
type Book struct {
	*Ledger
	entries []entry
}

// An entry is an account in 16 bytes, if that is of the usual kind. Any other is in whole.
type entry struct {
	filters uint32
	own     uint16
	lasting bool
	whole   *Account
}

func (e *entry) account() Account {
	if e.whole != nil {
		return *e.whole
	}
	return Account{Own: int64(e.own), Filters: int64(e.filters), Lasting: e.lasting}
}

func (e *entry) set(a Account) {
	whole := e.whole
	*e = entry{filters: uint32(a.Filters), own: uint16(a.Own), lasting: a.Lasting}
	if e.account() != a {
		if whole == nil {
			whole = new(Account)
		}
		e.whole, *whole = whole, a
	}
}

// Of returns an account, which is empty if it was never set.
func (b *Book) Of(index uint32) Account {
	if int(index) >= len(b.entries) {
		return Account{}
	}
	return b.entries[index].account()
}

// Set replaces an account, whether or not there is room.
func (b *Book) Set(index uint32, a Account) {
	old := b.Of(index)
	if a == old {
		return
	}
	if missing := int(index) + 1 - len(b.entries); missing > 0 {
		b.entries = append(b.entries, make([]entry, missing)...)
	}
	b.entries[index].set(a)
	b.used.Add(a.Total() - old.Total())
	b.transient.Add(a.transient() - old.transient())
}

// Allows reports whether there is room to replace an account. What was offered to a session does not
// make it a larger one.
func (b *Book) Allows(index uint32, a Account) bool {
	return b.Admits(b.Of(index).Total()-a.Offered, a.Total()-a.Offered, a.Lasting)
}

// Offer charges what a session can do without, if that leaves half of the limit free.
func (b *Book) Offer(index uint32, cost int64) bool {
	if used, limit := b.Use(); used+cost > limit/2 {
		return false
	}
	a := b.Of(index)
	a.Offered += cost
	b.Set(index, a)
	return true
}
