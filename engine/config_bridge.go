package engine

import (
	"time"

	bridgeoptions "github.com/weirmq/weir/engine/internal/egress/bridge/options"
	"github.com/weirmq/weir/engine/internal/egress/webhook"
)

// BridgeConfig connects the broker, as a client, to another broker, and forwards
// messages between the two. An empty setting means its default.
type BridgeConfig struct {
	// Name labels the bridge in logs and metrics, and names its session here,
	// $bridge/NAME. It is made of letters, digits, "-", "_" and ".".
	Name string `toml:"name"`
	// Addresses are ways to the remote broker, tried in turn, each as host:port or a
	// tcp:// or tls:// URL.
	Addresses []string `toml:"addresses"`
	// PreferFirstAddress has the bridge leave another address once the first works again.
	PreferFirstAddress bool `toml:"prefer_first_address"`
	// BindAddress is the IP address of this host that the bridge connects from.
	BindAddress string `toml:"bind_address"`
	// Protocol is "5", the default, "3.1.1" or "3.1".
	Protocol string `toml:"protocol"`
	// TryPrivate has the bridge ask an MQTT 3 remote, by Mosquitto's bridge bit, to
	// treat it as one; nil means true.
	TryPrivate *bool `toml:"try_private"`
	// ClientID is the bridge's client id at the remote. The default is the name that
	// the host had when the bridge first ran, a dot and Name. It is kept in the store.
	ClientID string `toml:"client_id"`
	// User and Password are the bridge's credentials at the remote.
	User     string `toml:"user"`
	Password string `toml:"password" secret:"true"`
	// KeepAlive is the time between pings; the default is a minute.
	KeepAlive time.Duration `toml:"keep_alive"`
	// CleanStart has the remote keep no session for the bridge. The session here is
	// durable either way.
	CleanStart bool `toml:"clean_start"`
	// SessionExpiry is how long an MQTT 5 remote is asked to keep the session; the
	// default is for ever.
	SessionExpiry time.Duration `toml:"session_expiry"`
	// ReceiveMaximum is how many messages an MQTT 5 remote may have in flight; the
	// default is 1024.
	ReceiveMaximum int `toml:"receive_maximum"`
	// MaxPacketSize is the largest packet that the remote is sent, if that is less
	// than it states itself.
	MaxPacketSize int64 `toml:"max_packet_size" unit:"bytes"`
	// OutgoingRetain lets outgoing messages keep their retain flag; nil means true.
	OutgoingRetain *bool `toml:"outgoing_retain"`
	// AttemptUnsubscribe has the bridge unsubscribe at the remote from the filters that
	// do not come in, in case they once did; nil means true.
	AttemptUnsubscribe *bool `toml:"attempt_unsubscribe"`
	// NotificationTopic holds a retained 1 while the bridge is up and else a 0, here
	// and, unless NotificationLocalOnly is set, at the remote.
	NotificationTopic     string `toml:"notification_topic"`
	NotificationLocalOnly bool   `toml:"notification_local_only"`
	// CAFile has the CAs that a tls:// remote is checked against, or its own
	// certificate; the default is the system's. It may also name a folder that openssl
	// rehash has prepared, or several paths joined by colons.
	CAFile string `toml:"ca_file"`
	// SystemCAs adds the system's CAs to those of CAFile.
	SystemCAs bool `toml:"system_cas"`
	// CertFile and KeyFile are the certificate that the bridge shows.
	CertFile string `toml:"cert_file"`
	KeyFile  string `toml:"key_file"`
	// ServerName is the name that the remote's certificate must have; the default is
	// the address's host.
	ServerName string `toml:"server_name"`
	// AnyServerName takes the remote's certificate whatever it names. Its chain is
	// still checked.
	AnyServerName bool `toml:"any_server_name"`
	// RequireOCSP demands that the remote staple an OCSP response which says that its
	// certificate is good.
	RequireOCSP bool `toml:"require_ocsp"`
	// ALPN is the application protocol that the bridge names in the TLS handshake.
	ALPN string `toml:"alpn"`
	// Ciphers and MinVersion are as in TLSConfig.
	Ciphers    string `toml:"ciphers"`
	MinVersion string `toml:"min_version"`
	// MinBackoff and MaxBackoff bound the wait before another attempt to connect. The
	// defaults are a second and a minute.
	MinBackoff time.Duration `toml:"min_backoff"`
	MaxBackoff time.Duration `toml:"max_backoff"`
	// Forward says what crosses the bridge. The first that matches a message maps its
	// topic.
	Forward []BridgeForward `toml:"forward"`
}

// BridgeForward forwards the topics that match LocalPrefix+Filter here and
// RemotePrefix+Filter at the remote, replacing one prefix with the other.
type BridgeForward struct {
	// Filter may be empty if both prefixes are set, to map one topic to another. With
	// its prefix it may be a shared subscription on the side that messages come from.
	Filter string `toml:"filter"`
	// Direction is "out", the default, "in" or "both".
	Direction string `toml:"direction"`
	// QoS is the highest QoS that messages cross at; nil means 1.
	QoS          *int   `toml:"qos"`
	LocalPrefix  string `toml:"local_prefix"`
	RemotePrefix string `toml:"remote_prefix"`
}

// bridgeOptions hands the bridges to the package that checks and loads them.
func (c *Config) bridgeOptions() (all []bridgeoptions.Bridge) {
	for _, b := range c.Bridges {
		o := bridgeoptions.Bridge{
			Name: b.Name, Addresses: b.Addresses, PreferFirstAddress: b.PreferFirstAddress, BindAddress: b.BindAddress,
			Protocol: b.Protocol, TryPrivate: b.TryPrivate, ClientID: b.ClientID, User: b.User, Password: b.Password,
			KeepAlive: b.KeepAlive, CleanStart: b.CleanStart, SessionExpiry: b.SessionExpiry, ReceiveMaximum: b.ReceiveMaximum,
			MaxPacketSize: b.MaxPacketSize, OutgoingRetain: b.OutgoingRetain, AttemptUnsubscribe: b.AttemptUnsubscribe,
			NotificationTopic: b.NotificationTopic, NotificationLocalOnly: b.NotificationLocalOnly, CAFile: b.CAFile,
			SystemCAs: b.SystemCAs, CertFile: b.CertFile, KeyFile: b.KeyFile, ServerName: b.ServerName, AnyServerName: b.AnyServerName,
			RequireOCSP: b.RequireOCSP, ALPN: b.ALPN, Ciphers: b.Ciphers, MinVersion: b.MinVersion, MinBackoff: b.MinBackoff,
			MaxBackoff: b.MaxBackoff,
		}
		for _, f := range b.Forward {
			o.Forward = append(o.Forward, bridgeoptions.Forward(f))
		}
		all = append(all, o)
	}
	return all
}

// WebhookConfig posts the messages of some topics to an HTTP endpoint: in batches, in
// order and at least once. An empty setting means its default.
type WebhookConfig struct {
	// Name labels the webhook in logs and metrics, and names its session, $webhook/NAME.
	// It is made of letters, digits, "-", "_" and ".".
	Name string `toml:"name"`
	// URL is an http:// or https:// one. Credentials in it are sent as Basic authentication.
	URL string `toml:"url" secret:"true"`
	// Topics are the filters whose messages it posts.
	Topics []string `toml:"topics"`
	// Headers are added to each request.
	Headers map[string]string `toml:"headers" secret:"true"`
	// Secret signs each request as Standard Webhooks has it. It is "whsec_" and a key in
	// base64, or several of those with spaces between. Any other text is itself the key.
	Secret string `toml:"secret" secret:"true"`
	// MaxBatch is the most messages in one request; the default is 500.
	MaxBatch int `toml:"max_batch"`
	// MaxBatchBytes is the largest body of a request with more than one message; the
	// default is 512 KiB.
	MaxBatchBytes int64 `toml:"max_batch_bytes" unit:"bytes"`
	// Timeout bounds one request; the default is 30 seconds.
	Timeout time.Duration `toml:"timeout"`
	// MinBackoff and MaxBackoff bound the wait before another attempt, unless Retry-After
	// asks for more. The defaults are 250 ms and 30 seconds.
	MinBackoff time.Duration `toml:"min_backoff"`
	MaxBackoff time.Duration `toml:"max_backoff"`
	// CAFile has the CAs that the endpoint is checked against, as in BridgeConfig; the
	// default is the system's.
	CAFile string `toml:"ca_file"`
}

// webhookOptions hands the webhooks to the package that checks and loads them.
func (c *Config) webhookOptions() (all []webhook.Options) {
	for _, w := range c.Webhooks {
		all = append(all, webhook.Options(w))
	}
	return all
}
