package api

import "time"

// Session is the answer to GET /sessions/{client_id}: one session in full, but for the
// tails of its longer lists.
type Session struct {
	Summary
	Shard int `json:"shard"`
	// Durable says that the session is in the log.
	Durable       bool           `json:"durable"`
	ExpirySeconds uint32         `json:"expiry_seconds"`
	ExpiresAt     *time.Time     `json:"expires_at,omitempty"`
	Connection    *Connection    `json:"connection,omitempty"`
	Subscriptions []Subscription `json:"subscriptions"`
	Caps          Caps           `json:"caps"`
	// Full is there while the queue is at one of the caps.
	Full *Full `json:"full,omitempty"`
	// Refusing is the reason for which QoS 1 and 2 publishes for the session are refused, if they are.
	Refusing string `json:"refusing,omitempty"`
	// Overgrown says that the cause is the size of its own backlog, and that others are still served.
	Overgrown bool `json:"overgrown,omitempty"`
	// Queue is the head of the queue, and Window that of the window.
	Queue       []Message `json:"queue"`
	Window      []Flight  `json:"window"`
	WindowLimit int       `json:"window_limit"`
	// AwaitingPubrel has the ids of the client's own open QoS 2 exchanges.
	AwaitingPubrel []uint16 `json:"awaiting_pubrel"`
	// OwedRetained counts the subscriptions whose retained values are still to go.
	OwedRetained   int         `json:"owed_retained"`
	Will           *Will       `json:"will,omitempty"`
	LastDisconnect *Closing    `json:"last_disconnect,omitempty"`
	PubrelLoop     *PubrelLoop `json:"pubrel_loop,omitempty"`
	// Drops are the recent ones, newest first.
	Drops []Drop `json:"drops"`
	// DropTotals counts all since the session began, by reason, newest first.
	DropTotals []DropCount `json:"drop_totals"`
	// DropGaps are the causes for which Drops may lack some. DropTotals lacks only those of GapAccess.
	DropGaps []DropGap `json:"drop_gaps"`
	// HasACL says that an ACL is loaded.
	HasACL bool `json:"has_acl"`
	// Bridge is there if the session is that of a bridge in the settings.
	Bridge *Bridge `json:"bridge,omitempty"`
	// Webhook is there for the sessions of one.
	Webhook *Webhook `json:"webhook,omitempty"`
	// Topic is there if one was asked about.
	Topic *Treatment `json:"topic,omitempty"`
}

// Connection is a session's connection.
type Connection struct {
	Remote           string    `json:"remote"`
	Protocol         string    `json:"protocol"`
	Since            time.Time `json:"since"`
	LastHeard        time.Time `json:"last_heard"`
	KeepAliveSeconds uint16    `json:"keep_alive_seconds"`
	// MaxPacketSize is the largest packet that the client takes.
	MaxPacketSize int `json:"max_packet_size"`
	// NotReadingSince is there while the socket takes no more output.
	NotReadingSince *time.Time `json:"not_reading_since,omitempty"`
	WaitsForDisk    bool       `json:"waits_for_disk"`
	// InputPaused is why the client's packets are not being read, if they are not.
	InputPaused string `json:"input_paused,omitempty"`
}

// Subscription is one of a session's filters.
type Subscription struct {
	Filter            string `json:"filter"`
	QoS               byte   `json:"qos"`
	NoLocal           bool   `json:"no_local"`
	RetainAsPublished bool   `json:"retain_as_published"`
	Identifier        uint32 `json:"identifier,omitempty"`
}

// Caps are the settings that bound a session. 0 is no limit.
type Caps struct {
	MaxMessages      int64    `json:"max_messages"`
	MaxBytes         int64    `json:"max_bytes"`
	MaxQoS0Bytes     int64    `json:"max_qos0_bytes"`
	MaxTopics        int64    `json:"max_topics"`
	MaxSubscriptions int64    `json:"max_subscriptions"`
	Topics           []string `json:"topics"`
	KeepLatest       []string `json:"keep_latest"`
	Overflow         string   `json:"overflow"`
}

// Full is the cap that a queue is at.
type Full struct {
	// Reason is what the cap drops messages for.
	Reason string `json:"reason"`
	// MessageBytes, for a cap on bytes, is the size of the message that does not fit.
	MessageBytes int64 `json:"message_bytes,omitempty"`
}

// Message is a message in a queue or a window.
type Message struct {
	Topic     string     `json:"topic"`
	QoS       byte       `json:"qos"`
	Retain    bool       `json:"retain"`
	Bytes     int64      `json:"bytes"`
	ExpiresAt *time.Time `json:"expires_at,omitempty"`
	// Group is the shared subscription that chose the session.
	Group string `json:"group,omitempty"`
}

// Flight is a message in a window. One that awaits PUBCOMP has no topic any more.
type Flight struct {
	Message
	PacketID         uint16 `json:"packet_id"`
	Awaits           string `json:"awaits"`
	OnThisConnection bool   `json:"on_this_connection"`
}

// Will is a session's will.
type Will struct {
	Topic        string     `json:"topic"`
	Payload      Payload    `json:"payload"`
	QoS          byte       `json:"qos"`
	Retain       bool       `json:"retain"`
	DelaySeconds uint32     `json:"delay_seconds"`
	DueAt        *time.Time `json:"due_at,omitempty"`
}

// Closing is how a connection ended or was refused.
type Closing struct {
	At     time.Time `json:"at"`
	Reason string    `json:"reason"`
	Detail string    `json:"detail,omitempty"`
}

// PubrelLoop is a run of connections that ended at the same resent PUBREL.
type PubrelLoop struct {
	PacketID    uint16 `json:"packet_id"`
	Connections int    `json:"connections"`
}

// Drop is messages that a session dropped for one reason.
type Drop struct {
	// At and Topic are those of the last. Topic is empty if it is no longer on disk.
	At     time.Time `json:"at"`
	Topic  string    `json:"topic"`
	Reason string    `json:"reason"`
	Count  uint64    `json:"count"`
	// TopicTruncated says that Topic is only the start of a long topic.
	TopicTruncated bool `json:"topic_truncated,omitempty"`
	// MixedTopics says that the earlier messages may have had other topics.
	MixedTopics bool `json:"mixed_topics,omitempty"`
	// Routine says that the protocol or the settings ask for such drops in normal running.
	Routine bool `json:"routine,omitempty"`
}

// DropCount is a number of messages that a session dropped for one reason.
type DropCount struct {
	Reason string `json:"reason"`
	Count  uint64 `json:"count"`
	// At is the time of the last.
	At      time.Time `json:"at"`
	Routine bool      `json:"routine,omitempty"`
}

// DropGap is a cause for which a session's record may lack drops.
type DropGap string

// The causes of gaps.
const (
	// GapRestart means that the session is older than this run of the broker, or has come from another node.
	GapRestart DropGap = "restart"
	// GapOverwritten means that an earlier record of the session has passed to another.
	GapOverwritten DropGap = "overwritten"
	// GapAccess means that the session may have been denied what it may read now.
	GapAccess DropGap = "access_changed"
)

// Treatment is how a session treats one topic.
type Treatment struct {
	Topic         string         `json:"topic"`
	Matching      []Subscription `json:"matching_subscriptions"`
	HasACL        bool           `json:"has_acl"`
	MayRead       bool           `json:"may_read"`
	MayWrite      bool           `json:"may_write"`
	QueuedOffline bool           `json:"queued_offline"`
	KeepsLatest   bool           `json:"keeps_latest"`
	// WithheldValue, unless nil, is the publisher of the topic's retained value, which is withheld.
	WithheldValue *Publisher `json:"withheld_value,omitempty"`
	// Waiting and Inflight count the topic's messages, but for any among the
	// Unsearched messages of the session.
	Waiting    int `json:"queued_messages"`
	Inflight   int `json:"inflight_messages"`
	Unsearched int `json:"unsearched_messages"`
	// Dropped counts the topic's drops, and PerhapsDropped those of unknown topics.
	Dropped        []DropCount `json:"dropped"`
	PerhapsDropped []DropCount `json:"perhaps_dropped"`
}
