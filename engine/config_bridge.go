package engine

import "time"

// BridgeConfig connects the broker, as a client, to another broker, and forwards
// messages between the two. An empty setting means its default.
type BridgeConfig struct {
	// Name labels the bridge in logs and metrics, and names its session here,
	// $bridge/NAME. It is made of letters, digits, "-", "_" and ".".
	Name string `toml:"name"`
	// Addresses are ways to the remote broker, tried in turn, each as host:port or a
	// tcp:// or tls:// URL.
	Addresses []string `toml:"addresses"`
	// Protocol is "5", the default, or "3.1.1".
	Protocol string `toml:"protocol"`
	// ClientID is the bridge's client id at the remote. The default is the host's
	// name, a dot and Name.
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
	// CAFile has the CAs that a tls:// remote is checked against; the default is the
	// system's.
	CAFile string `toml:"ca_file"`
	// CertFile and KeyFile are the certificate that the bridge shows.
	CertFile string `toml:"cert_file"`
	KeyFile  string `toml:"key_file"`
	// ServerName is the name that the remote's certificate must have; the default is
	// the address's host.
	ServerName string `toml:"server_name"`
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
	// Filter may be empty if both prefixes are set, to map one topic to another.
	Filter string `toml:"filter"`
	// Direction is "out", the default, "in" or "both".
	Direction string `toml:"direction"`
	// QoS is the highest QoS that messages cross at; nil means 1.
	QoS          *int   `toml:"qos"`
	LocalPrefix  string `toml:"local_prefix"`
	RemotePrefix string `toml:"remote_prefix"`
}
