package tuning

import (
	"cmp"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/access/source"
	"github.com/weirmq/weir/engine/internal/base/clock"
	"github.com/weirmq/weir/engine/internal/base/setting"
	"github.com/weirmq/weir/engine/internal/durable/retained"
	"github.com/weirmq/weir/engine/internal/route"
	"github.com/weirmq/weir/engine/internal/session/quota"
)

// retainedMemory returns how much of the retained bodies stays in memory. Whoever bounds the queues
// means to bound the process, and so does a cgroup's limit, which they follow.
func (c Limits) retainedMemory() int64 { return max(16<<20, cmp.Or(c.MaxQueueMemory, 1<<30)/4) }

// Settings is what the operator has written, in which 0 is no limit. Package engine documents each.
type Settings struct {
	Session                 Session
	Retained                Retained
	Limits                  Limits
	Strategy                string
	WillsOnShutdown, Events bool
	// InMemory says that there is no log to read retained values from.
	InMemory bool
	Logger   *slog.Logger
}

// Session is engine.SessionConfig.
type Session struct {
	MaxMessages        int
	MaxBytes           int64
	MaxQoS0Bytes       int64
	MaxTopics          int
	Topics             []string
	KeepLatest         []string
	Overflow           string
	MaxInflight        int
	MaxInflightV3      int
	MaxExpiry          time.Duration
	MaxAnonymousExpiry time.Duration
	MaxSubscriptions   int
	MaxOffline         int
	Override           []SessionOverride
}

// SessionOverride is engine.SessionOverride.
type SessionOverride struct {
	ClientID string
	User     string

	MaxMessages      *int
	MaxBytes         *int64
	MaxQoS0Bytes     *int64
	MaxTopics        *int
	Topics           []string
	KeepLatest       []string
	Overflow         *string
	MaxInflight      *int
	MaxInflightV3    *int
	MaxExpiry        *time.Duration
	MaxSubscriptions *int
}

// Retained is engine.RetainedConfig.
type Retained struct {
	MaxMessages    int
	MaxBytes       int64
	Topics         []string
	ReplayOnResume bool
	CheckSource    bool
}

// Limits is engine.LimitsConfig.
type Limits struct {
	MaxPacketSize            int64
	MaxQueueMemory           int64
	MaxInputMemory           int64
	MaxSessionMemory         int64
	ReceiveMaximum           int
	TopicAliases             int
	MaxTopicLevels           int
	MaxKeepAlive             time.Duration
	MaxConnections           int
	MaxConnectionsPerAddress int
	MaxHandshakes            int
	MaxConnectSize           int64
	PublishRate              int
	ByteRate                 int64
	StallTimeout             time.Duration
	ConnectTimeout           time.Duration
}

// Check returns the first setting that is wrong, the Limits apart.
func (c *Settings) Check() *setting.Error {
	return cmp.Or(
		c.Session.check("session."),
		c.Session.checkOverrides(),
		setting.OneOf("shared.strategy", c.Strategy, "round-robin", "sticky", "least-inflight"),
		setting.Within("retained.max_messages", c.Retained.MaxMessages, math.MaxInt),
		setting.Within("retained.max_bytes", c.Retained.MaxBytes, math.MaxInt64),
		setting.Filters("retained.topics", c.Retained.Topics),
	)
}

func (c Session) check(prefix string) *setting.Error {
	return cmp.Or(
		setting.Within(prefix+"max_messages", c.MaxMessages, math.MaxInt32),
		setting.Within(prefix+"max_bytes", c.MaxBytes, math.MaxInt64),
		setting.Within(prefix+"max_qos0_bytes", c.MaxQoS0Bytes, math.MaxInt64),
		setting.Within(prefix+"max_topics", c.MaxTopics, math.MaxInt32),
		setting.Filters(prefix+"topics", c.Topics),
		setting.Filters(prefix+"keep_latest", c.KeepLatest),
		setting.OneOf(prefix+"overflow", c.Overflow, "drop-oldest", "drop-newest"),
		setting.Within(prefix+"max_inflight", c.MaxInflight, math.MaxUint16),
		setting.Within(prefix+"max_inflight_v3", c.MaxInflightV3, math.MaxUint16),
		setting.Seconds(prefix+"max_expiry", c.MaxExpiry, math.MaxUint32),
		setting.Seconds(prefix+"max_anonymous_expiry", c.MaxAnonymousExpiry, math.MaxUint32),
		setting.Within(prefix+"max_subscriptions", c.MaxSubscriptions, math.MaxInt32),
		setting.Within(prefix+"max_offline", c.MaxOffline, math.MaxInt32),
	)
}

func (c Session) checkOverrides() *setting.Error {
	for i, o := range c.Override {
		key := fmt.Sprintf("session.override[%d]", i)
		if o.ClientID == "" && o.User == "" {
			return setting.Errorf(key, "needs a client_id pattern or a user")
		}
		if err := c.with(o).check(key + "."); err != nil {
			return err
		}
	}
	return nil
}

// Check returns the first limit that is out of its range.
func (c Limits) Check() *setting.Error {
	return cmp.Or(
		setting.Within("limits.max_packet_size", c.MaxPacketSize, codec.MaxPacketSize),
		setting.SizeOrAuto("limits.max_queue_memory", c.MaxQueueMemory),
		setting.SizeOrAuto("limits.max_input_memory", c.MaxInputMemory),
		setting.SizeOrAuto("limits.max_session_memory", c.MaxSessionMemory),
		setting.Within("limits.receive_maximum", c.ReceiveMaximum, math.MaxUint16),
		setting.Within("limits.topic_aliases", c.TopicAliases, math.MaxUint16),
		setting.Within("limits.max_topic_levels", c.MaxTopicLevels, math.MaxInt32),
		setting.Seconds("limits.max_keep_alive", c.MaxKeepAlive, math.MaxUint16),
		setting.Within("limits.max_connections", c.MaxConnections, math.MaxInt32),
		setting.Within("limits.max_connections_per_address", c.MaxConnectionsPerAddress, math.MaxInt32),
		setting.Within("limits.max_handshakes", c.MaxHandshakes, math.MaxInt32),
		setting.Within("limits.max_connect_size", c.MaxConnectSize, codec.MaxPacketSize),
		setting.Within("limits.publish_rate", c.PublishRate, math.MaxInt32),
		setting.Within("limits.byte_rate", c.ByteRate, math.MaxInt64),
		setting.Within("limits.stall_timeout", c.StallTimeout, math.MaxInt64),
		setting.Within("limits.connect_timeout", c.ConnectTimeout, math.MaxInt64),
	)
}

var strategies = map[string]route.Strategy{"round-robin": route.RoundRobin, "sticky": route.Sticky, "least-inflight": route.LeastInflight}

func (c Session) caps() *quota.Caps {
	none := quota.Uncapped
	return &quota.Caps{
		MaxMessages:  cmp.Or(int32(c.MaxMessages), none.MaxMessages),
		MaxTopics:    cmp.Or(int32(c.MaxTopics), none.MaxTopics),
		MaxBytes:     cmp.Or(c.MaxBytes, none.MaxBytes),
		MaxQoS0Bytes: cmp.Or(c.MaxQoS0Bytes, none.MaxQoS0Bytes),
		Topics:       c.Topics, KeepLatest: c.KeepLatest, DropNewest: c.Overflow == "drop-newest",
		MaxInflight:       cmp.Or(c.MaxInflight, none.MaxInflight),
		MaxInflightV3:     cmp.Or(c.MaxInflightV3, none.MaxInflightV3),
		MaxSubscriptions:  cmp.Or(c.MaxSubscriptions, none.MaxSubscriptions),
		MaxExpiry:         cmp.Or(uint32(c.MaxExpiry/time.Second), none.MaxExpiry),
		MaxAssignedExpiry: cmp.Or(uint32(c.MaxAnonymousExpiry/time.Second), none.MaxAssignedExpiry),
	}
}

// with returns the settings of the sessions that o matches.
func (c Session) with(o SessionOverride) Session {
	c.MaxMessages = *cmp.Or(o.MaxMessages, &c.MaxMessages)
	c.MaxBytes = *cmp.Or(o.MaxBytes, &c.MaxBytes)
	c.MaxQoS0Bytes = *cmp.Or(o.MaxQoS0Bytes, &c.MaxQoS0Bytes)
	c.MaxTopics = *cmp.Or(o.MaxTopics, &c.MaxTopics)
	c.Overflow = *cmp.Or(o.Overflow, &c.Overflow)
	c.MaxInflight = *cmp.Or(o.MaxInflight, &c.MaxInflight)
	c.MaxInflightV3 = *cmp.Or(o.MaxInflightV3, &c.MaxInflightV3)
	c.MaxExpiry = *cmp.Or(o.MaxExpiry, &c.MaxExpiry)
	c.MaxSubscriptions = *cmp.Or(o.MaxSubscriptions, &c.MaxSubscriptions)
	if o.Topics != nil {
		c.Topics = o.Topics
	}
	if o.KeepLatest != nil {
		c.KeepLatest = o.KeepLatest
	}
	return c
}

// Config returns the settings as shards use them. No size may be setting.Auto.
func (c *Settings) Config(rules *auth.Rules) *Config {
	config := &Config{
		Caps: c.Session.caps(),
		Retained: retained.Caps{
			MaxMessages: cmp.Or(c.Retained.MaxMessages, math.MaxInt), MaxBytes: cmp.Or(c.Retained.MaxBytes, math.MaxInt64),
			Topics: c.Retained.Topics, MemoryBytes: c.Limits.retainedMemory(),
		},
		Strategy:         strategies[c.Strategy],
		ReplayOnResume:   c.Retained.ReplayOnResume,
		WillsOnShutdown:  c.WillsOnShutdown,
		Events:           c.Events,
		MaxOffline:       cmp.Or(c.Session.MaxOffline, math.MaxInt),
		MaxPacket:        int(cmp.Or(c.Limits.MaxPacketSize, codec.MaxPacketSize)),
		MaxQueueMemory:   cmp.Or(c.Limits.MaxQueueMemory, math.MaxInt64),
		MaxInputMemory:   cmp.Or(c.Limits.MaxInputMemory, math.MaxInt64),
		MaxSessionMemory: c.Limits.MaxSessionMemory,
		ReceiveMaximum:   cmp.Or(c.Limits.ReceiveMaximum, math.MaxUint16),
		TopicAliases:     c.Limits.TopicAliases,
		MaxTopicLevels:   cmp.Or(c.Limits.MaxTopicLevels, math.MaxInt),
		MaxKeepAlive:     uint16(c.Limits.MaxKeepAlive / time.Second),
		StallTimeout:     cmp.Or(c.Limits.StallTimeout, setting.Forever),
		PublishRate:      float64(c.Limits.PublishRate),
		ByteRate:         float64(c.Limits.ByteRate),
		Auth:             rules,
		Clock:            clock.System(),
		Logger:           c.Logger,
	}
	if c.InMemory {
		config.Retained.MemoryBytes = math.MaxInt64
	}
	for _, o := range c.Session.Override {
		config.Overrides = append(config.Overrides, Override{ClientID: o.ClientID, User: o.User, Caps: c.Session.with(o).caps()})
	}
	if c.Retained.CheckSource && rules != nil {
		config.Retained.Judge = source.Judge{Rules: rules}
	}
	return config
}
