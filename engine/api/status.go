package api

import "time"

// Status is the answer to GET /status: a broker at one moment. Its counters run from the start.
type Status struct {
	Version   string    `json:"version"`
	StartedAt time.Time `json:"started_at"`
	Listeners []string  `json:"listeners"`
	Shards    int       `json:"shards"`
	// Sync is the setting store.sync.
	Sync string    `json:"sync"`
	Now  time.Time `json:"now"`

	Connections     int64 `json:"connections"`
	OnlineSessions  int64 `json:"online_sessions"`
	OfflineSessions int64 `json:"offline_sessions"`
	Subscriptions   int64 `json:"subscriptions"`

	QueuedMessages   int64 `json:"queued_messages"`
	QueuedBytes      int64 `json:"queued_bytes"`
	InflightMessages int64 `json:"inflight_messages"`
	RetainedMessages int64 `json:"retained_messages"`
	RetainedBytes    int64 `json:"retained_bytes"`
	QueueMemoryBytes int64 `json:"queue_memory_bytes"`
	// MemoryBytes is what the process has from the system and has not given back.
	MemoryBytes uint64 `json:"memory_bytes"`
	LogBytes    int64  `json:"log_bytes"`
	// Refusing is the reason for which QoS 1 and 2 publishes to some sessions are refused, if they are.
	Refusing string `json:"refusing,omitempty"`

	Received    uint64  `json:"received_messages"`
	Delivered   uint64  `json:"delivered_messages"`
	Syncs       uint64  `json:"syncs"`
	SyncSeconds float64 `json:"sync_seconds"`
	Compactions uint64  `json:"compactions"`
	// Dropped and Closed have the reasons that have occurred.
	Dropped map[string]uint64 `json:"dropped_messages"`
	Closed  map[string]uint64 `json:"closed_connections"`

	Bridges  []Bridge  `json:"bridges"`
	Webhooks []Webhook `json:"webhooks"`

	// In a cluster, Node has answered and the figures are summed over Nodes. The first six fields, the retained
	// values, LogBytes and Compactions are Node's own.
	Node  string   `json:"node,omitempty"`
	Nodes []string `json:"nodes,omitempty"`
	// Incomplete, in a cluster, says why this lacks a node, if it does.
	Incomplete string `json:"incomplete,omitempty"`
}

// Bridge is the state of a bridge. Its counts run from when it got its present settings.
type Bridge struct {
	Name      string `json:"name"`
	Connected bool   `json:"connected"`
	// Since is when it last went up or down, and Address the last that it tried.
	Since     time.Time `json:"since"`
	Address   string    `json:"address"`
	LastError string    `json:"last_error,omitempty"`
	// NoRoom says why one direction is waiting, while the other goes on.
	NoRoom string `json:"no_room,omitempty"`
	// RefusedFilters are those that the remote does not let it subscribe to.
	RefusedFilters []string `json:"refused_filters,omitempty"`
	// Warnings say in plain words what else does not work as the settings ask.
	Warnings []string `json:"warnings,omitempty"`
	// HeldMessages are those of QueuedMessages that the remote has refused, and that
	// are kept for another try.
	HeldMessages int `json:"held_messages,omitempty"`
	// QueuedMessages are waiting or in flight to the remote.
	QueuedMessages int    `json:"queued_messages"`
	Connects       uint64 `json:"connects"`
	Failures       uint64 `json:"failures"`
	In             uint64 `json:"messages_in"`
	Out            uint64 `json:"messages_out"`
	Dropped        uint64 `json:"dropped_messages"`
}

// Reloaded is the answer to POST /reload.
type Reloaded struct {
	// NeedRestart has the keys of the changed settings that take effect only at a restart.
	NeedRestart []string `json:"need_restart"`
	// Node, in a cluster, is the only one that has reloaded.
	Node string `json:"node,omitempty"`
}

// Compacted is the answer to POST /compact, with the log's sizes.
type Compacted struct {
	BytesBefore int64 `json:"bytes_before"`
	BytesAfter  int64 `json:"bytes_after"`
	// Node, in a cluster, is the one whose sizes these are. All are compacted.
	Node string `json:"node,omitempty"`
	// Incomplete, in a cluster, says why this lacks a node, if it does.
	Incomplete string `json:"incomplete,omitempty"`
}
