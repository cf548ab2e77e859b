package api

import (
	"cmp"
	"math"
	"time"
)

// MaxSessionPage is the largest limit that GET /sessions takes.
const MaxSessionPage = 10_000

// SessionPage is the answer to GET /sessions.
type SessionPage struct {
	Sessions []Summary `json:"sessions"`
	// Total counts the sessions of all pages.
	Total int `json:"total"`
	// NextOffset is there unless this is the last page.
	NextOffset int `json:"next_offset,omitempty"`
	// Incomplete, in a cluster, says why this lacks a node, if it does.
	Incomplete string `json:"incomplete,omitempty"`
}

// Summary is a session in a list.
type Summary struct {
	ClientID string `json:"client_id"`
	User     string `json:"user"`
	Online   bool   `json:"online"`
	// Persistent says that the session outlives its connection.
	Persistent        bool       `json:"persistent"`
	QueuedMessages    int        `json:"queued_messages"`
	QueuedBytes       int64      `json:"queued_bytes"`
	Inflight          int        `json:"inflight_messages"`
	InflightBytes     int64      `json:"inflight_bytes"`
	SubscriptionCount int        `json:"subscription_count"`
	OfflineSince      *time.Time `json:"offline_since,omitempty"`
	// OldestAt is when the oldest message that waits or is in flight was published, in whole seconds.
	OldestAt *time.Time `json:"oldest_at,omitempty"`
	// Node, in a cluster, is the one that has the session.
	Node string `json:"node,omitempty"`
}

// Messages returns the number of all that the session holds, in flight too.
func (s Summary) Messages() int { return s.QueuedMessages + s.Inflight }

// Bytes returns the size of those.
func (s Summary) Bytes() int64 { return s.QueuedBytes + s.InflightBytes }

// Order is a value of the sort parameter of GET /sessions and GET /groups.
type Order string

// The orders. Sessions that are equal in one go by client id.
const (
	ByBytes    Order = "bytes"    // the most bytes first
	ByMessages Order = "messages" // the most messages first
	ByOffline  Order = "offline"  // the longest offline first
	ByOldest   Order = "oldest"   // the oldest message first
	ByID       Order = "id"
)

// Compare orders two sessions as the broker does, for a client that merges pages.
func (o Order) Compare(a, b Summary) int {
	var by int
	switch o {
	case ByBytes:
		by = cmp.Compare(b.Bytes(), a.Bytes())
	case ByMessages:
		by = cmp.Compare(b.Messages(), a.Messages())
	case ByOffline:
		by = cmp.Compare(milliOrLast(a.OfflineSince), milliOrLast(b.OfflineSince))
	case ByOldest:
		by = cmp.Compare(milliOrLast(a.OldestAt), milliOrLast(b.OldestAt))
	case ByID:
	}
	if by != 0 {
		return by
	}
	return cmp.Compare(a.ClientID, b.ClientID)
}

func milliOrLast(t *time.Time) int64 {
	if t == nil {
		return math.MaxInt64
	}
	return t.UnixMilli()
}

// Deletion is the answer to DELETE /sessions and DELETE /sessions/{client_id}: what has
// been removed, or in a dry run would be.
type Deletion struct {
	DryRun   bool  `json:"dry_run"`
	Sessions int   `json:"sessions"`
	Messages int   `json:"messages"`
	Bytes    int64 `json:"bytes"`
	// ClientIDs names some of the sessions, if there are many.
	ClientIDs []string `json:"client_ids"`
	// Incomplete, in a cluster, says why this lacks a node, if it does.
	Incomplete string `json:"incomplete,omitempty"`
}

// Kicked is the answer to POST /sessions/{client_id}/kick.
type Kicked struct {
	ClientID string `json:"client_id"`
}

// Purged is the answer to POST /sessions/{client_id}/purge.
type Purged struct {
	ClientID string `json:"client_id"`
	// Messages counts those that were dropped from the queue.
	Messages int `json:"messages"`
}

// Released is the answer to POST /sessions/{client_id}/release.
type Released struct {
	ClientID string `json:"client_id"`
	PacketID int    `json:"packet_id"`
	// Incoming says that the exchange was of a message from the client.
	Incoming bool `json:"incoming"`
}
