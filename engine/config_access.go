package engine

// ListenerConfig is an address with settings of its own. An empty setting means
// the general one.
type ListenerConfig struct {
	// Address has the form of those in Config.Listen.
	Address string `toml:"address"`
	// CertFile, KeyFile, ClientCAFile and CRLFile are as in TLSConfig. A listener
	// with a CertFile takes none of the four from there.
	CertFile     string `toml:"cert_file"`
	KeyFile      string `toml:"key_file"`
	ClientCAFile string `toml:"client_ca_file"`
	CRLFile      string `toml:"crl_file"`
	// Origins is as in WebSocketConfig.
	Origins []string `toml:"origins"`
	// ProxyFrom lists the addresses and networks of load balancers. Each connection
	// from those must begin with a PROXY header, and no other may.
	ProxyFrom []string `toml:"proxy_from"`
}

// TLSConfig sets up the tls:// and wss:// addresses. The files are PEM.
type TLSConfig struct {
	// CertFile has the broker's certificate and its intermediates.
	CertFile string `toml:"cert_file"`
	KeyFile  string `toml:"key_file"`
	// ClientCAFile makes every client show a certificate from one of its CAs. The
	// certificate's name is the client's user.
	ClientCAFile string `toml:"client_ca_file"`
	// CRLFile has those CAs' revocation lists.
	CRLFile string `toml:"crl_file"`
}

// WebSocketConfig sets up the ws:// and wss:// addresses.
type WebSocketConfig struct {
	// Origins lists the web origins that may connect beside the broker's own host,
	// such as "https://app.example.com", or "*" for all.
	Origins []string `toml:"origins"`
}

// AuthConfig decides who may connect and what they may do.
type AuthConfig struct {
	// AllowAnonymous admits clients without credentials. Left nil, it is true as
	// long as every listener is on loopback and no authentication is set up.
	AllowAnonymous *bool `toml:"allow_anonymous"`
	// PasswordFile and ACLFile are in Mosquitto's formats.
	PasswordFile string `toml:"password_file"`
	ACLFile      string `toml:"acl_file"`
	// AllowSessionTransfer lets a user resume, take over or wipe the session that
	// another user has made.
	AllowSessionTransfer bool `toml:"allow_session_transfer"`
	// MaxHashes is how many passwords are hashed at once. Here 0 means half the
	// shards, and at least one.
	MaxHashes int `toml:"max_hashes"`

	JWT JWTConfig `toml:"jwt"`
}

// JWTConfig lets clients give a JSON Web Token as their password.
type JWTConfig struct {
	// Algorithm, such as "RS256", is the only one accepted.
	Algorithm string `toml:"algorithm"`
	// KeyFile has the secret of an HS algorithm, or else PEM public keys or a JWKS.
	KeyFile string `toml:"key_file"`
	// Issuer and Audience, unless empty, must be the token's.
	Issuer   string `toml:"issuer"`
	Audience string `toml:"audience"`
	// UserClaim is the claim that names the user.
	UserClaim string `toml:"user_claim"`
}
