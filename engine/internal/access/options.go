package access

import (
	"cmp"
	"slices"
	"time"

	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/access/auth"
)

// Cleared is the value of a listener's option that is not to be inherited.
const Cleared = "none"

// Options decide who may connect and what they may do. A field without a comment is
// documented on its namesake in package engine.
type Options struct {
	AllowAnonymous       *bool
	Users                bool
	PasswordFile         string
	ACLFile              string
	ACLUserWildcards     *bool
	AllowDeniedWill      bool
	AllowSessionTransfer bool
	MaxHashes            int
	JWT                  auth.TokenSettings
	HTTP                 auth.ServiceSettings
	TLS                  TLSOptions

	// Hook and Checks are nil unless a program that embeds the broker has set them.
	Hook   auth.Hook
	Checks *acl.Checks
	// Shards is the number of event loops, which the default of MaxHashes follows.
	Shards int
	// ConnectTimeout, unless 0, bounds a login. Half of it may go on waiting for a hash.
	ConnectTimeout time.Duration
	// DataDir is where fetched keys are saved, or empty if nothing may be written.
	DataDir string

	Listeners []Listener
	// AdminTLS says that the admin address needs a certificate too.
	AdminTLS bool
}

// Listener is one address that clients connect to, with the options that it sets itself.
type Listener struct {
	// Address is as the settings have it, and Place is its host:port or path.
	Address, Place string
	// AddressKey is the key of Address. KeyPrefix begins the keys of the other options,
	// and is empty for a listener that is only an address.
	AddressKey, KeyPrefix string
	// Secure says that the listener speaks TLS, and Local that only this machine can reach it.
	Secure, Local bool

	TLS TLSOptions
	ListenerRules
}

// ListenerRules has the fields of engine.ListenerAccess, which converts to it.
type ListenerRules struct {
	AllowAnonymous   *bool
	PasswordFile     string
	ACLFile          string
	TrustUserNames   bool
	CertificateUser  string
	RequireClientID  bool
	AssignedIDPrefix string
	ClientIDPrefix   string
	UserAsClientID   bool
	MountPoint       string
}

// inherit returns a listener's own value, or else the general one, or "" if it is cleared.
func inherit(own, general string) string {
	if own == Cleared {
		return ""
	}
	return cmp.Or(own, general)
}

func (l Listener) hasOwnPasswords() bool { return inherit(l.PasswordFile, "") != "" }

// takesStoredPasswords is false for a listener whose users are those of its own file, or are believed.
func (o *Options) takesStoredPasswords(l Listener) bool {
	return o.Users && !l.hasOwnPasswords() && !l.TrustUserNames
}

// ChecksPasswords reports whether any listener has something to check a login against.
func (o *Options) ChecksPasswords() bool {
	return o.Users || o.PasswordFile != "" || o.JWT.IsSet() || o.HTTP.URL != "" || o.Hook != nil || slices.ContainsFunc(o.Listeners, Listener.hasOwnPasswords)
}

// checksPasswordsOn is ChecksPasswords for one listener.
func (o *Options) checksPasswordsOn(l Listener) bool {
	return o.takesStoredPasswords(l) || inherit(l.PasswordFile, o.PasswordFile) != "" || o.JWT.IsSet() || o.HTTP.URL != "" || o.Hook != nil
}

// AllowsAnonymous reports whether the general rules admit clients without credentials.
// By default they do if every listener is local and no authentication is set up.
func (o *Options) AllowsAnonymous() bool {
	if o.AllowAnonymous != nil {
		return *o.AllowAnonymous
	}
	return !o.ChecksPasswords() && !slices.ContainsFunc(o.Listeners, func(l Listener) bool { return !l.Local || o.tlsOf(l).ClientCAFile != "" })
}

// allowsAnonymousOn is AllowsAnonymous for one listener.
func (o *Options) allowsAnonymousOn(l Listener) bool {
	if l.AllowAnonymous != nil {
		return *l.AllowAnonymous
	}
	return o.AllowsAnonymous()
}

// IsOpen reports whether reaching a listener may be enough to be admitted. A hook or a
// service may admit a client for its address alone.
func (o *Options) IsOpen(listener int) bool {
	return o.allowsAnonymousOn(o.Listeners[listener]) || o.Hook != nil || o.HTTP.URL != "" && !o.Listeners[listener].hasOwnPasswords()
}
