package engine

import (
	"fmt"
	"time"

	"github.com/weirmq/weir/engine/internal/access"
	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/access/ciphers"
	"github.com/weirmq/weir/engine/internal/transport"
)

// AuthConfig decides who may connect and what they may do.
type AuthConfig struct {
	// AllowAnonymous admits clients without credentials. Left nil, it is true as
	// long as every listener is on loopback and no authentication is set up.
	AllowAnonymous *bool `toml:"allow_anonymous"`
	// Users takes users, roles and their rules from the store, beside any files. A stored
	// user may do what its roles allow, and nothing else. See [Broker.PutUsers].
	Users bool `toml:"users"`
	// PasswordFile and ACLFile are in Mosquitto's formats.
	PasswordFile string `toml:"password_file"`
	ACLFile      string `toml:"acl_file"`
	// ACLUserWildcards says whether a * in a user line of an ACL file stands for any
	// text, or for itself as in Mosquitto. Left nil, such a line is an error.
	ACLUserWildcards *bool `toml:"acl_user_wildcards"`
	// AllowDeniedWill admits a client that may not publish its will, as Mosquitto
	// does. The will is still not published.
	AllowDeniedWill bool `toml:"allow_denied_will"`
	// AllowSessionTransfer lets a user resume, take over or wipe the session that
	// another user has made.
	AllowSessionTransfer bool `toml:"allow_session_transfer"`
	// MaxHashes is how many passwords are hashed at once. Here 0 means half the
	// shards, and at least one.
	MaxHashes int `toml:"max_hashes"`

	JWT  JWTConfig      `toml:"jwt"`
	HTTP HTTPAuthConfig `toml:"http"`
}

// HTTPAuthConfig has an HTTP service decide on the clients that have neither a token nor a user
// whom the broker knows. While it gives no proper answer, they are told to try again.
type HTTPAuthConfig struct {
	// URL is sent a POST for each such CONNECT.
	URL string `toml:"url"`
	// Timeout bounds a login's wait for its answer. At most three quarters of
	// Limits.ConnectTimeout apply.
	Timeout time.Duration `toml:"timeout"`
	// Cache is how long an answer that allows a client is used again; 0 turns that off.
	Cache time.Duration `toml:"cache"`
	// MaxRequests caps the requests under way. It must be at least 1.
	MaxRequests int `toml:"max_requests"`
	// CAFile, unless empty, replaces the system's CAs.
	CAFile string `toml:"ca_file"`
	// Headers are sent with each request.
	Headers map[string]string `toml:"headers" secret:"true"`
}

// JWTConfig lets clients give a JSON Web Token as their password.
type JWTConfig struct {
	// Algorithm, such as "RS256", is the only one accepted.
	Algorithm string `toml:"algorithm"`
	// KeyFile has the secret of an HS algorithm, or else PEM public keys or a JWKS.
	KeyFile string `toml:"key_file"`
	// Issuer and Audience, unless empty, must be the token's. With no Audience, a
	// token that has one is refused.
	Issuer   string `toml:"issuer"`
	Audience string `toml:"audience"`
	// UserClaim is the claim that names the user. In the name of any claim, dots reach into objects.
	UserClaim string `toml:"user_claim"`
	// RolesClaim and RulesClaim are the claims that carry stored roles' names, and rules. If either
	// is set, a token's client may do what they allow and nothing else.
	RolesClaim string `toml:"roles_claim"`
	RulesClaim string `toml:"rules_claim"`
	// JWKSURL is where the keys are fetched from, in place of KeyFile: every JWKSRefresh, and when
	// a token names one that is not known. Beyond loopback it must be https.
	JWKSURL     string        `toml:"jwks_url"`
	JWKSRefresh time.Duration `toml:"jwks_refresh"`
	// CAFile, unless empty, replaces the system's CAs for JWKSURL.
	CAFile string `toml:"ca_file"`
}

// ListenerAccess is who may connect to one listener, and what they may do there.
type ListenerAccess struct {
	// AllowAnonymous, PasswordFile and ACLFile, if they are set, replace those of
	// AuthConfig. [Cleared] leaves the listener without the file. A listener with a
	// PasswordFile of its own takes no tokens, and asks no service.
	AllowAnonymous *bool  `toml:"allow_anonymous"`
	PasswordFile   string `toml:"password_file"`
	ACLFile        string `toml:"acl_file"`
	// TrustUserNames believes the user name of a client that may be anonymous, though
	// others must prove theirs. Any client here then has the rights of any user.
	TrustUserNames bool `toml:"trust_user_names"`
	// CertificateUser is the part of a client's certificate that is its user:
	// "common-name", "subject", or "none" for a client that must log in as well. Empty,
	// it is the common name or else the first alternative name.
	CertificateUser string `toml:"certificate_user"`

	// RequireClientID refuses a client that asks the broker for an id.
	RequireClientID bool `toml:"require_client_id"`
	// AssignedIDPrefix begins the ids that the broker gives; empty, it is "weir".
	AssignedIDPrefix string `toml:"assigned_id_prefix"`
	// ClientIDPrefix refuses a client whose id does not begin with it.
	ClientIDPrefix string `toml:"client_id_prefix"`
	// UserAsClientID replaces each client's id with its user, and refuses a client
	// that has none.
	UserAsClientID bool `toml:"user_as_client_id"`

	// MountPoint is put before each topic and filter that a client gives, and taken off
	// the topics that it is sent. The ACL and the hooks see the whole topic.
	MountPoint string `toml:"mount_point"`
}

// accessOptions hands the settings of authentication and TLS to package access.
func (c *Config) accessOptions() *access.Options {
	adminAddress, _ := transport.ParseAddress(c.Admin.Listen) // checkAdmin reports an error
	a := &c.Auth
	o := &access.Options{
		AllowAnonymous: a.AllowAnonymous, Users: a.Users, PasswordFile: a.PasswordFile, ACLFile: a.ACLFile, ACLUserWildcards: a.ACLUserWildcards,
		AllowDeniedWill: a.AllowDeniedWill, AllowSessionTransfer: a.AllowSessionTransfer, MaxHashes: a.MaxHashes,
		JWT: auth.TokenSettings(a.JWT), HTTP: auth.ServiceSettings(a.HTTP), TLS: access.TLSOptions(c.TLS), AdminTLS: adminAddress.TLS,
		Hook: c.authenticationHook(), Checks: c.Hooks.checks(), Shards: c.shardCount(), ConnectTimeout: c.Limits.ConnectTimeout,
	}
	if c.Store.Sync != "memory" {
		o.DataDir = c.Store.Dir
	}
	for i, l := range c.allListeners() {
		endpoint := c.endpoint(l)
		listener := access.Listener{
			Address: l.Address, Place: endpoint.Address.Place, AddressKey: "listen", Secure: endpoint.Address.TLS, Local: endpoint.Local(),
			TLS: access.TLSOptions{
				CertFile: l.CertFile, KeyFile: l.KeyFile, ChainFile: l.ChainFile, ClientCAFile: l.ClientCAFile, CRLFile: l.CRLFile,
				Ciphers: l.Ciphers, MinVersion: l.MinVersion,
			},
			ListenerRules: access.ListenerRules(l.ListenerAccess),
		}
		if i >= len(c.Listen) {
			listener.KeyPrefix = fmt.Sprintf("listener[%d].", i-len(c.Listen))
			listener.AddressKey = listener.KeyPrefix + "address"
		}
		o.Listeners = append(o.Listeners, listener)
	}
	return o
}

// ListenerConfig is an address with settings of its own. An empty setting means
// the general one.
type ListenerConfig struct {
	// Address has the form of those in Config.Listen.
	Address string `toml:"address"`
	// CertFile and those up to MinVersion are as in TLSConfig. Each one that is empty
	// is taken from there, and Cleared leaves the listener without it.
	CertFile     string `toml:"cert_file"`
	KeyFile      string `toml:"key_file"`
	ChainFile    string `toml:"chain_file"`
	ClientCAFile string `toml:"client_ca_file"`
	CRLFile      string `toml:"crl_file"`
	Ciphers      string `toml:"ciphers"`
	MinVersion   string `toml:"min_version"`
	// Origins is as in WebSocketConfig.
	Origins []string `toml:"origins"`
	// ProxyFrom lists the addresses and networks of load balancers. Each connection
	// from those must begin with a PROXY header, and no other may.
	ProxyFrom []string `toml:"proxy_from"`

	ListenerAccess
}

// Cleared is the value of a listener's setting that is not to be inherited.
const Cleared = "none"

// TLSConfig sets up the tls:// and wss:// addresses. The files are PEM or DER.
// ChainFile, ClientCAFile and CRLFile may also name a folder that openssl rehash has
// prepared, or several paths joined by colons.
type TLSConfig struct {
	// CertFile has the broker's certificate and its intermediates.
	CertFile string `toml:"cert_file"`
	KeyFile  string `toml:"key_file"`
	// ChainFile has CAs from which the intermediates that CertFile lacks are taken,
	// as they are from ClientCAFile. No client is trusted for it.
	ChainFile string `toml:"chain_file"`
	// ClientCAFile makes every client show a certificate from one of its CAs. The
	// certificate's name is the client's user.
	ClientCAFile string `toml:"client_ca_file"`
	// CRLFile has revocation lists. With it, a client is admitted only while the CA
	// that issued its certificate has a list there that has not expired.
	CRLFile string `toml:"crl_file"`
	// Ciphers is an OpenSSL cipher list, for TLS 1.2 and before. Empty allows only
	// suites with forward secrecy; "DEFAULT" adds RSA key exchange, for old devices.
	Ciphers string `toml:"ciphers"`
	// MinVersion is the oldest TLS that is served, from "1.0" to "1.3". Empty is "1.2".
	MinVersion string `toml:"min_version"`
}

// ExplainCiphers says what an OpenSSL cipher list comes to: the suites that are
// offered, the items that name only suites that Weir lacks, and the items that mean
// nothing, which TLSConfig.Ciphers must not have.
func ExplainCiphers(list string) (offered, unavailable, unknown []string) {
	result := ciphers.Evaluate(list)
	return result.Names, result.Unavailable, result.Unknown
}

// WebSocketConfig sets up the ws:// and wss:// addresses.
type WebSocketConfig struct {
	// Origins lists the origins that may connect beside the broker's own host, such as
	// "https://app.example.com", "file://" or "null", or "*" for all.
	Origins []string `toml:"origins"`
}

// allListeners returns the listeners in the order of Broker.Addrs.
func (c *Config) allListeners() (all []ListenerConfig) {
	for _, address := range c.Listen {
		all = append(all, ListenerConfig{Address: address})
	}
	return append(all, c.Listeners...)
}

// endpoint hands a listener's settings to package transport.
func (c *Config) endpoint(l ListenerConfig) transport.Endpoint {
	address, _ := transport.ParseAddress(l.Address) // checkListeners reports an error
	if address.WebSocket && l.Origins == nil {
		l.Origins = c.WebSocket.Origins
	}
	return transport.Endpoint{Address: address, Origins: l.Origins, ProxyFrom: l.ProxyFrom}
}
