// Package refusal is why the broker does not take a message or a name, in the words that a client is
// told, and the checks that need nothing but the text. A Rejection does not change once made.
package refusal

import (
	"bytes"
	"cmp"
	"errors"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/base/drop"
)

// maxBridgeID bounds the client id in the state that another broker's bridge leaves under $SYS.
const maxBridgeID = 256

// A Rejection is why the broker does not take a message.
type Rejection struct {
	Reason drop.Reason
	Code   codec.Reason
	Detail string
	// Told, unless it is empty, is what a client gets in place of a Detail that names another.
	Told string
}

// The refusals whose words are always the same.
var (
	// ReservedTopic is the refusal of a topic under $SYS.
	ReservedTopic = &Rejection{Reason: drop.ReservedTopic, Code: codec.NotAuthorized, Detail: "only the broker publishes under $SYS"}
	denied        = &Rejection{Reason: drop.ACL, Code: codec.NotAuthorized, Detail: "auth.acl_file does not let the client publish to this topic"}
	deniedByHook  = &Rejection{Reason: drop.ACL, Code: codec.NotAuthorized, Detail: "the access rules do not let the client publish to this topic"}
	deniedByRoles = &Rejection{Reason: drop.ACL, Code: codec.NotAuthorized, Detail: "the client's roles and rules do not let it publish to this topic"}
	TooManyLevels = &Rejection{Reason: drop.MaxTopicLevels, Code: codec.TopicNameInvalid, Detail: "the topic has more levels than limits.max_topic_levels"}
	TooManyGroups = &Rejection{Reason: drop.StoreMaxBytes, Code: codec.QuotaExceeded, Detail: "the message matches more shared groups than one record of the log can name"}
	OverQuota     = map[drop.Reason]*Rejection{
		drop.RetainedMaxMessages: {Reason: drop.RetainedMaxMessages, Code: codec.QuotaExceeded, Detail: "the retained values have reached retained.max_messages"},
		drop.RetainedMaxBytes:    {Reason: drop.RetainedMaxBytes, Code: codec.QuotaExceeded, Detail: "the retained values have reached retained.max_bytes"},
		drop.StoreMaxBytes:       {Reason: drop.StoreMaxBytes, Code: codec.QuotaExceeded, Detail: "the log has reached store.max_bytes"},
		drop.MaxQueueMemory:      {Reason: drop.MaxQueueMemory, Code: codec.QuotaExceeded, Detail: "a subscriber's backlog has all that it may of limits.max_queue_memory"},
		drop.StoreMinFree:        {Reason: drop.StoreMinFree, Code: codec.QuotaExceeded, Detail: "the disk has less free space than store.min_free"},
		drop.MaxSessionMemory:    {Reason: drop.MaxSessionMemory, Code: codec.QuotaExceeded, Detail: "limits.max_session_memory has no room for a further retained topic"},
	}
)

// CheckTopic returns why no client may publish to a topic, or nil.
func CheckTopic(topic []byte, maxLevels int) *Rejection {
	switch {
	case topic[0] == '$' && (string(topic) == "$SYS" || bytes.HasPrefix(topic, []byte("$SYS/"))):
		return ReservedTopic
	case len(topic) >= maxLevels && bytes.Count(topic, []byte{'/'}) >= maxLevels:
		return TooManyLevels
	}
	return nil
}

// DenialBy is what a client is told of a topic that its policy denies.
func DenialBy(policy *acl.Policy) *Rejection {
	if policy.HasChecks() {
		return deniedByHook
	}
	if policy.IsFromSet() {
		return deniedByRoles
	}
	return denied
}

// CheckCharacters returns why a message or a will is not passed on, or nil.
func CheckCharacters(topic, properties []byte) *Rejection {
	if refused, ok := errors.AsType[*codec.Error](codec.CheckMessageCharacters(topic, properties)); ok {
		return &Rejection{Reason: drop.DisallowedCharacter, Code: refused.Reason, Detail: refused.Cause}
	}
	return nil
}

// CheckNames refuses a client id or a user name with a disallowed character.
func CheckNames(clientID, user string) error {
	return cmp.Or(
		codec.CheckCharacters("the client id", []byte(clientID), codec.ClientIdentifierNotValid),
		codec.CheckCharacters("the user name", []byte(user), codec.BadUserNameOrPassword),
	)
}

// IsBridgeState reports whether a message is the 1 or 0 with which a Mosquitto bridge
// says that it is up or down. It is all that a client may publish under $SYS.
func IsBridgeState(clientID string, topic, payload, properties []byte) bool {
	return topic[0] == '$' && len(payload) <= 1 && len(properties) == 0 && len(clientID) <= maxBridgeID &&
		string(topic) == "$SYS/broker/connection/"+clientID+"/state"
}
