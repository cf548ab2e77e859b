package engine

import (
	"log/slog"
	"time"

	"github.com/weirmq/weir/engine/internal/base/setting"
)

// Config holds a broker's settings. Start from DefaultConfig: in the limits,
// zero means no limit, not the default.
//
// A field's tag is its key in a configuration file. Fields tagged
// unit:"bytes" are sizes.
type Config struct {
	// Listen lists the addresses that MQTT clients connect to, each as
	// host:port or a URL: tcp://, tls://, ws://, wss:// or unix://. Port 0 picks a
	// free port.
	Listen []string `toml:"listen"`
	// Listeners are further addresses, with settings of their own.
	Listeners []ListenerConfig `toml:"listener"`
	// Shards is the number of event loops; 0 means one a usable processor.
	Shards int `toml:"shards"`

	Admin     AdminConfig     `toml:"admin"`
	TLS       TLSConfig       `toml:"tls"`
	WebSocket WebSocketConfig `toml:"websocket"`
	Auth      AuthConfig      `toml:"auth"`
	Session   SessionConfig   `toml:"session"`
	Shared    SharedConfig    `toml:"shared"`
	Retained  RetainedConfig  `toml:"retained"`
	Store     StoreConfig     `toml:"store"`
	Wills     WillsConfig     `toml:"wills"`
	Limits    LimitsConfig    `toml:"limits"`
	Sys       SysConfig       `toml:"sys"`
	Metrics   MetricsConfig   `toml:"metrics"`
	Watch     WatchConfig     `toml:"watch"`
	Cluster   ClusterConfig   `toml:"cluster"`

	// Bridges connect this broker to others.
	Bridges []BridgeConfig `toml:"bridge"`
	// Webhooks post messages to HTTP endpoints.
	Webhooks []WebhookConfig `toml:"webhook"`

	// Hooks cannot be replaced by a reload.
	Hooks Hooks `toml:"-"`
	// Logger receives the broker's log; nil means slog.Default. It is called through a
	// bounded queue (see package logqueue), so one that blocks only loses lines.
	Logger *slog.Logger `toml:"-"`
	// Version is what the admin API and $SYS report; empty means the main module's.
	Version string `toml:"-"`
	// OnReload serves the admin API's reload, normally by calling Broker.Reload. If
	// it is nil, the settings stay and the files that they name are read again.
	OnReload func(*Broker) (needRestart []string, err error) `toml:"-"`
}

// Auto has a size chosen at the start, to fit the volume or the memory that the broker
// has. It is the default of the fields that allow it.
const Auto = setting.Auto

// AdminConfig sets up the HTTP server for metrics, health checks, the API and
// the console.
type AdminConfig struct {
	// Listen is host:port or tls://host:port; empty means no HTTP server.
	Listen string `toml:"listen"`
	// Token is the API's bearer token, of at least 16 characters. If it is empty, one is
	// made at the first start and kept as admin.token in the data directory.
	Token string `toml:"token" secret:"true"`
}

// SessionConfig bounds what one session holds and how long it lives.
type SessionConfig struct {
	// MaxMessages caps the messages waiting in one queue, in-flight ones aside. Like
	// MaxBytes and MaxTopics, it drops messages that have been acknowledged.
	MaxMessages int `toml:"max_messages"`
	// MaxBytes caps their topics, properties and payloads.
	MaxBytes int64 `toml:"max_bytes" unit:"bytes"`
	// MaxQoS0Bytes caps the QoS 0 messages that wait for a slow client. Each counts its
	// size and 128 bytes.
	MaxQoS0Bytes int64 `toml:"max_qos0_bytes" unit:"bytes"`
	// MaxTopics caps the distinct topics in one queue.
	MaxTopics int `toml:"max_topics"`
	// Topics lists the filters whose messages are queued while the client is
	// offline; empty means all.
	Topics []string `toml:"topics"`
	// KeepLatest lists the filters for which a queue holds only the newest
	// message of each topic.
	KeepLatest []string `toml:"keep_latest"`
	// Overflow is "drop-oldest" or "drop-newest".
	Overflow string `toml:"overflow"`
	// MaxInflight caps an MQTT 5 client's unacknowledged messages; its Receive
	// Maximum may lower that.
	MaxInflight int `toml:"max_inflight"`
	// MaxInflightV3 is the same for MQTT 3.1 and 3.1.1.
	MaxInflightV3 int `toml:"max_inflight_v3"`
	// MaxExpiry is the ceiling on session expiry, and the life of an offline
	// MQTT 3 session.
	MaxExpiry time.Duration `toml:"max_expiry"`
	// MaxAnonymousExpiry is the ceiling where the broker assigned the client id.
	MaxAnonymousExpiry time.Duration `toml:"max_anonymous_expiry"`
	// MaxSubscriptions caps one session's subscriptions.
	MaxSubscriptions int `toml:"max_subscriptions"`
	// MaxOffline caps the sessions without a connection. Beyond it empty ones end.
	// If none is empty, a new persistent session is refused.
	MaxOffline int `toml:"max_offline"`
	// Override gives some sessions other caps. The first that matches applies.
	Override []SessionOverride `toml:"override"`
}

// SessionOverride replaces settings of SessionConfig for the sessions that it
// matches. A nil field keeps the general setting.
type SessionOverride struct {
	// ClientID is a pattern in which * stands for any text; empty matches all.
	ClientID string `toml:"client_id"`
	// User is a user name; empty matches all.
	User string `toml:"user"`

	MaxMessages      *int           `toml:"max_messages"`
	MaxBytes         *int64         `toml:"max_bytes" unit:"bytes"`
	MaxQoS0Bytes     *int64         `toml:"max_qos0_bytes" unit:"bytes"`
	MaxTopics        *int           `toml:"max_topics"`
	Topics           []string       `toml:"topics"`
	KeepLatest       []string       `toml:"keep_latest"`
	Overflow         *string        `toml:"overflow"`
	MaxInflight      *int           `toml:"max_inflight"`
	MaxInflightV3    *int           `toml:"max_inflight_v3"`
	MaxExpiry        *time.Duration `toml:"max_expiry"`
	MaxSubscriptions *int           `toml:"max_subscriptions"`
}

// SharedConfig sets how shared subscriptions spread their messages.
type SharedConfig struct {
	// Strategy is "round-robin", "sticky" (by publisher) or "least-inflight".
	Strategy string `toml:"strategy"`
}

// RetainedConfig bounds the retained values.
type RetainedConfig struct {
	// MaxMessages caps the number of topics with a retained value.
	MaxMessages int `toml:"max_messages"`
	// MaxBytes caps their topics, properties and payloads.
	MaxBytes int64 `toml:"max_bytes" unit:"bytes"`
	// Topics lists the filters that may be retained; empty means all.
	Topics []string `toml:"topics"`
	// ReplayOnResume sends retained values again when a session resumes, which
	// is not the standard's behaviour.
	ReplayOnResume bool `toml:"replay_on_resume"`
	// CheckSource withholds a value from new subscriptions while the client that published it
	// may not write its topic.
	CheckSource bool `toml:"check_source"`
}

// StoreConfig sets where and how state is kept.
type StoreConfig struct {
	// Dir is the data directory. It is created if it does not exist.
	Dir string `toml:"dir"`
	// Sync is "always" (a sync before each acknowledgement), "interval" or
	// "memory" (no disk).
	Sync string `toml:"sync"`
	// SyncInterval is the time between syncs in the "interval" mode.
	SyncInterval time.Duration `toml:"sync_interval"`
	// MaxBytes caps the log on disk. [Auto] is three quarters of the volume.
	MaxBytes int64 `toml:"max_bytes" unit:"bytes" auto:"true"`
	// Overflow is what happens at MaxBytes: "refuse" turns new durable messages away,
	// "shed" takes the oldest messages of the largest offline queues.
	Overflow string `toml:"overflow"`
	// MinFree is the free disk space below which new durable messages are
	// refused. [Auto] is 256 MiB, or a tenth of the volume if that is less.
	MinFree int64 `toml:"min_free" unit:"bytes" auto:"true"`
	// ScrubInterval is the longest time between two background checks of all that is
	// stored. A small store is checked sooner. 0 turns them off.
	ScrubInterval time.Duration `toml:"scrub_interval"`
}

// WillsConfig sets when wills are published.
type WillsConfig struct {
	// OnShutdown publishes connected clients' wills when the broker stops.
	OnShutdown bool `toml:"on_shutdown"`
}

// LimitsConfig bounds what connections may ask of the broker.
type LimitsConfig struct {
	// MaxPacketSize caps an incoming packet, fixed header included.
	MaxPacketSize int64 `toml:"max_packet_size" unit:"bytes"`
	// MaxQueueMemory caps all that queues and windows hold in memory, by dropping QoS 0
	// messages and refusing others. [Auto] is 1 GiB, or a quarter of the cgroup's limit
	// if that is less.
	MaxQueueMemory int64 `toml:"max_queue_memory" unit:"bytes" auto:"true"`
	// MaxInputMemory caps packets from their first byte until the log and the queues have
	// room for them, by making publishers wait. [Auto] is 512 MiB, or an
	// eighth of the cgroup's limit if that is less.
	MaxInputMemory int64 `toml:"max_input_memory" unit:"bytes" auto:"true"`
	// MaxSessionMemory caps what sessions hold apart from messages, such as wills and
	// subscriptions, and the topics of retained values, by refusing more. [Auto] is 4 GiB, or
	// a quarter of the cgroup's limit if that is less; if MaxQueueMemory is a size, it is that
	// size, and at least 16 MiB.
	MaxSessionMemory int64 `toml:"max_session_memory" unit:"bytes" auto:"true"`
	// ReceiveMaximum is the Receive Maximum that MQTT 5 clients are told.
	ReceiveMaximum int `toml:"receive_maximum"`
	// TopicAliases caps a connection's topic aliases, in each direction; 0
	// turns them off.
	TopicAliases int `toml:"topic_aliases"`
	// MaxTopicLevels caps the levels of a topic or filter.
	MaxTopicLevels int `toml:"max_topic_levels"`
	// MaxKeepAlive is the ceiling on a client's keep-alive.
	MaxKeepAlive time.Duration `toml:"max_keep_alive"`
	// MaxConnections caps the connections, admitted or not. Here 0 means as many
	// as the descriptor limit has room for beside the store.
	MaxConnections int `toml:"max_connections"`
	// MaxConnectionsPerAddress caps those from one IP address.
	MaxConnectionsPerAddress int `toml:"max_connections_per_address"`
	// MaxHandshakes caps the connections that are not yet admitted.
	MaxHandshakes int `toml:"max_handshakes"`
	// MaxConnectSize caps a packet from a client that is not yet admitted.
	MaxConnectSize int64 `toml:"max_connect_size" unit:"bytes"`
	// PublishRate and ByteRate slow a connection to so many messages and bytes a
	// second.
	PublishRate int   `toml:"publish_rate"`
	ByteRate    int64 `toml:"byte_rate" unit:"bytes"`
	// StallTimeout closes a connection that takes no byte of its pending output
	// for this long.
	StallTimeout time.Duration `toml:"stall_timeout"`
	// ConnectTimeout is the time from accept to a finished CONNECT.
	ConnectTimeout time.Duration `toml:"connect_timeout"`
}

// SysConfig sets what the broker publishes about itself under $SYS.
type SysConfig struct {
	// Interval is the time between updates of $SYS/broker/...; 0 turns them off.
	Interval time.Duration `toml:"interval"`
	// Events publishes each connect and disconnect under $SYS/broker/events.
	Events bool `toml:"events"`
}

// MetricsConfig adds to what /metrics has.
type MetricsConfig struct {
	// Sessions has up to 100 patterns for the client ids whose backlogs get series of their own.
	// In them, * stands for any text.
	Sessions []string `toml:"sessions"`
}

// DefaultConfig returns the settings of a broker on 127.0.0.1:1883 that stores
// its state in ./weir-data.
func DefaultConfig() Config {
	return Config{
		Listen: []string{"127.0.0.1:1883"},
		Admin:  AdminConfig{Listen: "127.0.0.1:9883"},
		Auth: AuthConfig{
			JWT:  JWTConfig{UserClaim: "sub", JWKSRefresh: 5 * time.Minute},
			HTTP: HTTPAuthConfig{Timeout: 5 * time.Second, Cache: time.Minute, MaxRequests: 64, Headers: map[string]string{}},
		},
		Session: SessionConfig{
			MaxQoS0Bytes:       64 << 20,
			Overflow:           "drop-oldest",
			MaxInflight:        1024,
			MaxInflightV3:      32,
			MaxExpiry:          30 * 24 * time.Hour,
			MaxAnonymousExpiry: time.Hour,
			MaxSubscriptions:   10_000,
			MaxOffline:         1_000_000,
		},
		Shared:   SharedConfig{Strategy: "round-robin"},
		Retained: RetainedConfig{MaxMessages: 1_000_000, MaxBytes: 1 << 30, CheckSource: true},
		Store: StoreConfig{
			Dir:           "weir-data",
			Sync:          "always",
			SyncInterval:  time.Second,
			MaxBytes:      Auto,
			Overflow:      "refuse",
			MinFree:       Auto,
			ScrubInterval: 24 * time.Hour,
		},
		Wills: WillsConfig{OnShutdown: true},
		Sys:   SysConfig{Interval: 10 * time.Second},
		Watch: WatchConfig{Interval: 2 * time.Second},
		Limits: LimitsConfig{
			MaxPacketSize:    16 << 20,
			MaxQueueMemory:   Auto,
			MaxInputMemory:   Auto,
			MaxSessionMemory: Auto,
			ReceiveMaximum:   1024,
			TopicAliases:     64,
			MaxTopicLevels:   128,
			MaxHandshakes:    16384,
			MaxConnectSize:   256 << 10,
			StallTimeout:     5 * time.Minute,
			ConnectTimeout:   10 * time.Second,
		},
	}
}
