// Package drop names the reasons for which a message is not delivered.
package drop

import (
	"slices"
	"strings"
)

// Reason is why a message was dropped. Where a setting caused the drop, the
// name is that setting's key with "_" for ".".
type Reason uint8

// The reasons. None means that nothing was dropped.
const (
	None Reason = iota
	SessionMaxMessages
	SessionMaxBytes
	SessionMaxTopics
	SessionTopics
	SessionKeepLatest
	SessionMaxQoS0Bytes
	SessionMaxOffline
	RetainedMaxMessages
	RetainedMaxBytes
	RetainedTopics
	RetainedCheckSource
	StoreMaxBytes
	StoreMinFree
	MaxQueueMemory
	MaxPacketSize
	MaxTopicLevels
	NoSubscribers
	OfflineQoS0
	MessageExpired
	SessionExpired
	SessionEnded
	ClientMaxPacketSize
	ClientRefused
	ConnectionClosed
	ReservedTopic
	DisallowedCharacter
	ACL
	Operator
	StoreDamaged
	BridgeForward
	MaxSessionMemory
	count
)

var names = [count]string{
	None:                "none",
	SessionMaxMessages:  "session_max_messages",
	SessionMaxBytes:     "session_max_bytes",
	SessionMaxTopics:    "session_max_topics",
	SessionTopics:       "session_topics",
	SessionKeepLatest:   "session_keep_latest",
	SessionMaxQoS0Bytes: "session_max_qos0_bytes",
	SessionMaxOffline:   "session_max_offline",
	RetainedMaxMessages: "retained_max_messages",
	RetainedMaxBytes:    "retained_max_bytes",
	RetainedTopics:      "retained_topics",
	RetainedCheckSource: "retained_check_source",
	StoreMaxBytes:       "store_max_bytes",
	StoreMinFree:        "store_min_free",
	MaxQueueMemory:      "limits_max_queue_memory",
	MaxPacketSize:       "limits_max_packet_size",
	MaxTopicLevels:      "limits_max_topic_levels",
	NoSubscribers:       "no_subscribers",
	OfflineQoS0:         "offline_qos0",
	MessageExpired:      "message_expired",
	SessionExpired:      "session_expired",
	SessionEnded:        "session_ended",
	ClientMaxPacketSize: "client_max_packet_size",
	ConnectionClosed:    "connection_closed",
	ClientRefused:       "client_refused",
	ReservedTopic:       "reserved_topic",
	DisallowedCharacter: "disallowed_character",
	ACL:                 "auth_acl_file",
	Operator:            "operator",
	StoreDamaged:        "store_damaged",
	BridgeForward:       "bridge_forward",
	MaxSessionMemory:    "limits_max_session_memory",
}

func (r Reason) String() string { return names[r] }

// Setting returns the key of the setting that causes such drops, or "" if none does.
func (r Reason) Setting() string {
	switch section, key, _ := strings.Cut(names[r], "_"); {
	case r == SessionExpired, r == SessionEnded, r == StoreDamaged:
	case slices.Contains([]string{"session", "retained", "store", "limits", "auth", "bridge"}, section):
		return section + "." + key
	}
	return ""
}

// Counts holds the number of dropped messages for each Reason.
type Counts [count]uint64

// Named returns the reason with a name, or None.
func Named(name string) Reason { return Reason(max(0, slices.Index(names[:], name))) }

// Total is a number of messages that were dropped for one reason.
type Total struct {
	Reason Reason
	Count  uint64
	// At is the time of the last of them.
	At int64
}
