package access

import (
	"cmp"
	"log/slog"
	"sync"
	"time"

	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/access/remote"
	"github.com/weirmq/weir/engine/internal/base/setting"
)

// maxServiceRequests is the largest auth.http.max_requests.
const maxServiceRequests = 4096

func (o *Options) checkService() *setting.Error {
	s := &o.HTTP
	switch {
	case s.URL == "" && (s.CAFile != "" || len(s.Headers) > 0):
		return setting.Errorf("auth.http.url", "is needed by the other auth.http settings")
	case s.Timeout < 0, s.Timeout == 0 && s.URL != "":
		return setting.Errorf("auth.http.timeout", "must be more than 0, such as 5s")
	case s.MaxRequests < 0, s.MaxRequests == 0 && s.URL != "":
		return setting.Errorf("auth.http.max_requests", "must be at least 1")
	case s.URL == "":
		return setting.Within("auth.http.cache", s.Cache, setting.Forever)
	}
	u, err := remote.ParseURL(s.URL)
	if err != nil {
		return setting.Wrap("auth.http.url", err)
	}
	if s.CAFile != "" && u.Scheme != "https" {
		return setting.Errorf("auth.http.ca_file", "would not be used, since auth.http.url does not begin with https://")
	}
	_, err = remote.ParseHeaders(s.Headers)
	return cmp.Or(setting.Wrap("auth.http.headers", err), setting.Within("auth.http.cache", s.Cache, setting.Forever),
		setting.Within("auth.http.max_requests", s.MaxRequests, maxServiceRequests))
}

func (o *Options) checkKeysURL() *setting.Error {
	jwt := &o.JWT
	u, err := remote.ParseURL(jwt.JWKSURL)
	switch {
	case jwt.CAFile != "" && (jwt.JWKSURL == "" || err == nil && u.Scheme != "https"):
		return setting.Errorf("auth.jwt.ca_file", "needs an auth.jwt.jwks_url that begins with https://")
	case jwt.JWKSRefresh < 0, jwt.JWKSRefresh < time.Second && jwt.JWKSURL != "":
		return setting.Errorf("auth.jwt.jwks_refresh", "must be at least 1s")
	case jwt.JWKSURL == "":
		return nil
	case jwt.KeyFile != "":
		return setting.Errorf("auth.jwt.jwks_url", "takes the place of auth.jwt.key_file; set only one of them")
	case err != nil:
		return setting.Wrap("auth.jwt.jwks_url", err)
	case remote.IsExposed(u):
		return setting.Errorf("auth.jwt.jwks_url", "must begin with https:// unless it is on loopback, since whoever can change the keys can log in as anyone")
	case jwt.HasSecret():
		return setting.Errorf("auth.jwt.algorithm", "%.20s needs a secret in auth.jwt.key_file, and auth.jwt.jwks_url gives public keys", jwt.Algorithm)
	}
	return nil
}

// PrepareRemotes adds the authentication service and the keys of a URL to the general rules. It
// reads their CA files, and sends no request. previous is the Files in force, or nil.
func (f *Files) PrepareRemotes(previous *Files) *setting.Error {
	o, rules := f.options, f.Rules
	earlier := &auth.Rules{Counts: new(auth.RemoteCounts)}
	if previous != nil {
		earlier = previous.Rules
	}
	rules.Counts = earlier.Counts
	var serviceErr, keysErr error
	if settings := o.HTTP; settings.URL != "" {
		if o.ConnectTimeout > 0 { // the client must still be there to be told
			settings.Timeout = min(settings.Timeout, o.ConnectTimeout/4*3)
		}
		rules.Service, serviceErr = auth.NewService(settings, earlier.Service, rules.Counts)
		if u, err := remote.ParseURL(settings.URL); err == nil && remote.IsExposed(u) {
			f.Warnings = append(f.Warnings, "auth.http.url sends passwords over the network in the clear; begin it with https://")
		}
	}
	if o.JWT.JWKSURL != "" {
		rules.Tokens, keysErr = auth.NewFetchedTokens(o.JWT, earlier.Tokens, rules.Counts)
		if o.JWT.Issuer == "" {
			f.Warnings = append(f.Warnings, "auth.jwt.jwks_url has no auth.jwt.issuer, though a provider may sign for all its tenants with the same keys")
		}
	}
	if o.JWT.RolesClaim != "" && !o.Users {
		f.Warnings = append(f.Warnings, "auth.jwt.roles_claim names stored roles, which grant nothing without auth.users")
	}
	return cmp.Or(setting.Wrap("auth.http.ca_file", serviceErr), setting.Wrap("auth.jwt.ca_file", keysErr))
}

// Remotes owns what the rules in force keep open: the goroutine that fetches keys, and idle
// connections. The zero value is ready, and any goroutine may use it.
type Remotes struct {
	mu      sync.Mutex
	service *auth.Service
	keys    *auth.KeySource
	closed  bool
}

// Apply takes up the files that have come into force, and has their keys fetched at once. It does not
// wait for them. keyRemoved is called, on another goroutine, whenever a key has left the set.
func (r *Remotes) Apply(f *Files, logger *slog.Logger, keyRemoved func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.closed {
		r.replace(f.Rules.Service, f.Rules.Tokens.Source())
		f.Rules.Tokens.Follow(f.options.DataDir, logger, keyRemoved)
	}
}

// Close ends the goroutine, and waits for it.
func (r *Remotes) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	r.replace(nil, nil)
}

func (r *Remotes) replace(service *auth.Service, keys *auth.KeySource) {
	if r.service != nil {
		r.service.Rest()
	}
	if r.keys != nil && r.keys != keys {
		r.keys.Stop()
	}
	r.service, r.keys = service, keys
}
