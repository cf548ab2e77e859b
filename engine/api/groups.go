package api

import (
	"cmp"
	"time"
)

// MaxGroupPage is the largest limit that GET /groups takes.
const MaxGroupPage = 10_000

// GroupPage is the answer to GET /groups.
type GroupPage struct {
	Groups []Group `json:"groups"`
	// Total counts the groups of all pages.
	Total int `json:"total"`
	// NextOffset is there unless this is the last page.
	NextOffset int `json:"next_offset,omitempty"`
	// Incomplete, in a cluster, says why this lacks a node, if it does.
	Incomplete string `json:"incomplete,omitempty"`
}

// Group is a shared subscription, with the messages that sessions hold for it.
type Group struct {
	// Filter is the whole of $share/NAME/FILTER.
	Filter         string `json:"filter"`
	OnlineMembers  int    `json:"online_members"`
	OfflineMembers int    `json:"offline_members"`
	// Members has the first of them, the offline ones before the others.
	Members        []Member `json:"members"`
	QueuedMessages int      `json:"queued_messages"`
	QueuedBytes    int64    `json:"queued_bytes"`
	Inflight       int      `json:"inflight_messages"`
	InflightBytes  int64    `json:"inflight_bytes"`
	// OldestAt is as in a Summary.
	OldestAt *time.Time `json:"oldest_at,omitempty"`
}

// Member is a session that has a group's subscription.
type Member struct {
	ClientID string `json:"client_id"`
	Online   bool   `json:"online"`
}

// Messages returns the number of all that is held for the group, in flight too.
func (g Group) Messages() int { return g.QueuedMessages + g.Inflight }

// Bytes returns the size of those.
func (g Group) Bytes() int64 { return g.QueuedBytes + g.InflightBytes }

// CompareGroups orders two groups as the broker does. ByID and ByOffline go by their filters.
func (o Order) CompareGroups(a, b Group) int {
	backlog := func(g Group) Summary {
		return Summary{QueuedMessages: g.Messages(), QueuedBytes: g.Bytes(), OldestAt: g.OldestAt}
	}
	return cmp.Or(o.Compare(backlog(a), backlog(b)), cmp.Compare(a.Filter, b.Filter))
}
