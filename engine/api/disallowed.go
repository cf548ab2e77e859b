package api

// The kinds of a DisallowedItem.
const (
	DisallowedQueued   = "queued"
	DisallowedRetained = "retained"
	DisallowedWill     = "will"
)

// Disallowed is the answer to GET and DELETE /disallowed: what is stored with a control
// character or a non-character in a string.
type Disallowed struct {
	// Queued counts a message once for each session that has it waiting or in flight.
	Queued   int `json:"queued"`
	Retained int `json:"retained"`
	Wills    int `json:"wills"`
	// Items may be fewer than there are.
	Items []DisallowedItem `json:"items"`
	// Incomplete, in a cluster, says why this lacks a node, if it does.
	Incomplete string `json:"incomplete,omitempty"`
}

// DisallowedItem is the messages of one kind that have the same topic and cause.
type DisallowedItem struct {
	Kind  string `json:"kind"`
	Topic string `json:"topic"`
	Cause string `json:"cause"`
	Count int    `json:"count"`
	// ClientIDs names some of the sessions that hold them.
	ClientIDs []string `json:"client_ids,omitempty"`
}
