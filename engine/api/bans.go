package api

import "time"

// MaxBanPage is the largest limit that GET /bans takes.
const MaxBanPage = 10_000

// Ban keeps clients out. It has one of ClientID, User and Address, and is the answer to
// DELETE /bans/{id}.
type Ban struct {
	// ID follows from what is banned, so a second ban of that replaces the first.
	ID       string `json:"id"`
	ClientID string `json:"client_id,omitempty"`
	User     string `json:"user,omitempty"`
	// Address is an IP address, or a network such as 192.0.2.0/24.
	Address string `json:"address,omitempty"`
	// ExpiresAt is zero for a ban that lasts until it is deleted.
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	// Note is for operators. No client is told it.
	Note      string    `json:"note,omitempty"`
	CreatedAt time.Time `json:"created_at"`
	// CreatedBy is the name of an admin token.
	CreatedBy string `json:"created_by,omitempty"`
}

// NewBan is the body of POST /bans. It has one of ClientID, User and Address.
type NewBan struct {
	ClientID string `json:"client_id,omitempty"`
	User     string `json:"user,omitempty"`
	Address  string `json:"address,omitempty"`
	// For is a time such as 90s, 12h or 30d. Without it the ban has no end.
	For  *string `json:"for,omitempty"`
	Note string  `json:"note,omitempty"`
}

// Banned is the answer to POST /bans.
type Banned struct {
	Ban
	// Disconnected counts the connections that the ban has closed.
	Disconnected int `json:"disconnected"`
	// Incomplete, in a cluster, says why a node has yet to confirm the change, and is not counted.
	Incomplete string `json:"incomplete,omitempty"`
}

// BanPage is the answer to GET /bans, the newest first.
type BanPage struct {
	Bans []Ban `json:"bans"`
	// Total counts the bans of all pages.
	Total int `json:"total"`
	// NextOffset is there unless this is the last page.
	NextOffset int `json:"next_offset,omitempty"`
}

// KickedUser is the answer to POST /kick.
type KickedUser struct {
	User         string `json:"user"`
	Disconnected int    `json:"disconnected"`
	// Incomplete, in a cluster, says why this lacks a node, if it does.
	Incomplete string `json:"incomplete,omitempty"`
}
