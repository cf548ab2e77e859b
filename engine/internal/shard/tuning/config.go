// Package tuning is the settings that shards run under: their checks, and the form in which the
// shards use them. A Config does not change once a shard has it; a reload makes another.
package tuning

import (
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/base/clock"
	"github.com/weirmq/weir/engine/internal/durable/retained"
	"github.com/weirmq/weir/engine/internal/route"
	"github.com/weirmq/weir/engine/internal/session/quota"
	"github.com/weirmq/weir/engine/internal/shard/refusal"
)

// Config sets up a Hub. In its limits, none is the type's largest value, not 0.
type Config struct {
	Caps      *quota.Caps
	Overrides []Override
	Retained  retained.Caps
	Strategy  route.Strategy
	// InCluster counts only at a start.
	InCluster bool
	// Auth is nil if anyone may do anything.
	Auth *auth.Rules

	ReplayOnResume  bool
	WillsOnShutdown bool
	Events          bool
	MaxOffline      int

	MaxPacket      int
	MaxQueueMemory int64
	MaxInputMemory int64
	// MaxSessionMemory is 0 for none.
	MaxSessionMemory int64
	ReceiveMaximum   int
	TopicAliases     int
	MaxTopicLevels   int
	// MaxKeepAlive is in seconds, and is 0 if clients may turn keep-alive off.
	MaxKeepAlive uint16
	StallTimeout time.Duration
	// PublishRate and ByteRate are for each second and connection; 0 is no limit.
	PublishRate, ByteRate float64

	// Head, unless it is 0, fixes session.Env.Head, and SpillCost then when a session that does not
	// persist goes to the disk. They let a simulation reach both with few messages.
	Head      int32
	SpillCost int64
	// Crowd, unless it is 0, is likewise route.Router.Crowd.
	Crowd int
	// BeforePages, if not nil, is called by a shard's reader before it looks at the queues. A
	// simulation blocks in it to choose that instant.
	BeforePages func(shard int)

	Clock  clock.Clock
	Logger *slog.Logger
}

// Override gives other caps to the sessions that match both its conditions.
type Override struct {
	// ClientID is a pattern in which * stands for any text. Empty matches all, as
	// it does for User.
	ClientID string
	User     string
	Caps     *quota.Caps
}

// CapsFor returns the caps of a session.
func (c *Config) CapsFor(clientID, user string) *quota.Caps {
	if caps := c.bridgeCaps(clientID, user); caps != nil {
		return caps
	}
	if _, refused := WebhookOf(clientID); refused && user == auth.LocalUser { // only an operator removes these
		return quota.Uncapped
	}
	for _, o := range c.Overrides {
		if (o.User == "" || o.User == user) && (o.ClientID == "" || acl.MatchName(o.ClientID, clientID)) {
			return o.Caps
		}
	}
	return c.Caps
}

// NeedsTopicKeys reports whether some session's caps look at topics.
func (c *Config) NeedsTopicKeys() bool {
	return c.Caps.NeedsTopicKeys() || slices.ContainsFunc(c.Overrides, func(o Override) bool { return o.Caps.NeedsTopicKeys() })
}

// A bridge has up to three sessions here. It connects to the first, whose client id is
// BridgePrefix and its name. The other two never have a connection: they put what the
// bridge must remember into the log, where compaction, backups and repair cover it.
const (
	BridgePrefix = "$bridge/"
	// HeldSuffix ends the id of the session whose queue has the messages that the
	// remote has refused.
	HeldSuffix = "/held"
	// StateSuffix ends the id of the session whose queue names the retained values that
	// have changed at QoS 0, and whose one subscription names the client id at the remote.
	StateSuffix = "/state"
)

// SplitBridgeID returns the id of the first session of the bridge that a session belongs to,
// and the suffix of the session's own. The first is empty for any other session.
func SplitBridgeID(clientID, user string) (first, suffix string) {
	name, ok := strings.CutPrefix(clientID, BridgePrefix)
	if !ok || user != auth.LocalUser {
		return "", ""
	}
	name, _, _ = strings.Cut(name, "/")
	return clientID[:len(BridgePrefix)+len(name)], clientID[len(BridgePrefix)+len(name):]
}

// bridgeCaps returns the caps of a bridge's second or third session, or nil for any other.
func (c *Config) bridgeCaps(clientID, user string) *quota.Caps {
	switch first, suffix := SplitBridgeID(clientID, user); suffix {
	case HeldSuffix:
		return c.CapsFor(first, user)
	case StateSuffix:
		return quota.Uncapped
	}
	return nil
}

// CheckTopic returns why no client may publish to a topic, or nil.
func (c *Config) CheckTopic(topic []byte) *refusal.Rejection {
	return refusal.CheckTopic(topic, c.MaxTopicLevels)
}
