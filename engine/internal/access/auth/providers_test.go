package auth_test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha1"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/weirmq/weir/engine/internal/access/auth"
)

func serving(t *testing.T, body string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }))
	t.Cleanup(server.Close)
	return server.URL
}

// outcome is a login's user and rights, or its error.
func outcome(id *auth.Identity, err error) string {
	switch {
	case err != nil:
		return err.Error()
	case id.Rights == nil:
		return id.User
	}
	return fmt.Sprintf("%s %q %v", id.User, id.Rights.Roles, id.Rights.Rules)
}

// The key sets and claims have the shapes that each provider documents, around a key of the test's.
func TestTheTokensAndKeySetsOfProviders(t *testing.T) {
	key := must(rsa.GenerateKey(rand.Reader, 2048))
	certificate := must(x509.CreateCertificate(rand.Reader, new(x509.Certificate), new(x509.Certificate), key.Public(), key))
	thumbprint, encode := sha1.Sum(certificate), base64.RawURLEncoding.EncodeToString
	fill := strings.NewReplacer(
		"RSA_KEY", fmt.Sprintf(`"kty": "RSA", "e": "AQAB", "n": %q`, encode(key.N.Bytes())), "CERTIFICATE", base64.StdEncoding.EncodeToString(certificate),
		"THUMBPRINT", encode(thumbprint[:]), "HEX_PRINT", encode(fmt.Appendf(nil, "%X", thumbprint)),
	).Replace
	keycloak := serving(t, fill(`{"keys": [{"kid": "wrap", "alg": "RSA-OAEP", "use": "enc", RSA_KEY, "x5c": ["CERTIFICATE"]},
		{"kid": "k", "alg": "RS256", "use": "sig", RSA_KEY, "x5c": ["CERTIFICATE"], "x5t": "THUMBPRINT"}]}`))
	auth0 := serving(t, fill(`{"keys": [{"kid": "k", "alg": "RS256", "use": "sig", RSA_KEY, "x5c": ["CERTIFICATE"], "x5t": "HEX_PRINT"}]}`))
	entra := serving(t, fill(`{"keys": [{"kid": "k", "use": "sig", RSA_KEY, "x5c": ["CERTIFICATE"], "x5t": "THUMBPRINT", "issuer": "us"}]}`))
	odd := serving(t, fill(`{"keys": [7, {"kty": "new"}, {"kid": "wrap", "key_ops": ["wrapKey"], RSA_KEY}, {"kid": "k", RSA_KEY, "x5c": ["?"], "x5t": "?"}]}`))
	const (
		keycloakClaims = `"aud": ["mqtt", "account"], "preferred_username": "dev-1", "scope": "profile email", "acl": "write a b",
			"realm_access": {"roles": ["offline_access", "device"]}, "resource_access": {"mqtt.prod": {"roles": ["fleet admin"]}}`
		auth0Claims = `"sub": "auth0|12", "aud": ["mqtt", "https://tenant.example/userinfo"], "scope": "openid  read:fleet", "permissions": ["read:fleet"],
			"https://example.com/roles": ["device"], "https://example.com/mqtt": {"rules": [{"access": "read", "filter": "fleet/%u/#"}, "deny fleet/x"]}`
	)
	for _, test := range []struct{ url, kid, claims, user, roles, rules, want string }{
		{keycloak, "k", keycloakClaims, "sub", "", "", `alice`},
		{keycloak, "k", keycloakClaims, "preferred_username", "realm_access.roles", "", `dev-1 ["device" "offline_access"] []`},
		{keycloak, "k", keycloakClaims, "sub", "resource_access.mqtt.prod.roles", "acl", `alice ["fleet admin"] [{write a b}]`},
		{keycloak, "k", keycloakClaims, "sub", "realm_access", "", `kid "k": the token's claim realm_access: is neither a list of names nor a text`},
		{keycloak, "wrap", keycloakClaims, "sub", "", "", `kid "wrap": that key of auth.jwt.jwks_url cannot be used: it is not for signatures`},
		{keycloak, "k", `"aud": "account"`, "sub", "", "", `kid "k": token has invalid audience`},
		{auth0, "k", auth0Claims, "sub", "permissions", "", `auth0|12 ["read:fleet"] []`},
		{auth0, "k", auth0Claims, "sub", "scope", "", `auth0|12 ["openid" "read:fleet"] []`},
		{auth0, "k", auth0Claims, "sub", "https://example.com/roles", "https://example.com/mqtt.rules", `auth0|12 ["device"] [{read fleet/%u/#} {deny fleet/x}]`},
		{entra, "k", `"aud": "mqtt", "oid": "0-1", "scp": "Fleet.Read Fleet.Write"`, "oid", "scp", "", `0-1 ["Fleet.Read" "Fleet.Write"] []`},
		{entra, "k", `"aud": "mqtt", "roles": ["Device"]`, "sub", "roles", "", `alice ["Device"] []`},
		{entra, "k", `"aud": "mqtt"`, "sub", "roles", "", `alice [] []`},
		{entra, "k", `"iss": "another tenant"`, "sub", "", "", `kid "k": token has invalid issuer`},
		{odd, "", `"device": {"id": "d"}`, "device.id", "", "", `d`},
		{odd, "wrap", `"aud": "mqtt"`, "sub", "", "", `kid "wrap": that key of auth.jwt.jwks_url cannot be used: it is not for signatures`},
		{odd, "k", `"acl": ["read #", "forbid a"]`, "sub", "", "acl", `kid "k": the token's claim acl[1]: access: "forbid" is not read, write, readwrite or deny`},
		{odd, "k", `"acl": [` + strings.Repeat(`"read a",`, 1024) + `"read b"]`, "sub", "", "acl", `kid "k": the token's claim acl: has more than 1024 rules`},
	} {
		tokens := must(auth.NewFetchedTokens(auth.TokenSettings{
			Algorithm: "RS256", JWKSURL: test.url, JWKSRefresh: time.Hour, Issuer: "us", Audience: "mqtt", UserClaim: test.user, RolesClaim: test.roles, RulesClaim: test.rules,
		}, nil, new(auth.RemoteCounts)))
		var claims jwt.MapClaims
		if err := json.Unmarshal([]byte("{"+test.claims+"}"), &claims); err != nil {
			t.Fatal(err)
		}
		tokens.Follow("", slog.New(slog.DiscardHandler), func() {})
		if got := outcome(logIn(t.Context(), &auth.Rules{Tokens: tokens, HashWait: time.Minute}, "", token("RS256", test.kid, key, claims))); got != test.want {
			t.Errorf("got  %s\nwant %s", got, test.want)
		}
		tokens.Source().Stop()
	}
}

// A cluster's node that rejoins has the same Tokens as before.
func TestKeysAreFetchedAgainAfterAStop(t *testing.T) {
	asked := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		select {
		case asked <- struct{}{}:
		case <-r.Context().Done():
		}
		<-r.Context().Done()
	}))
	t.Cleanup(server.Close)
	tokens := must(auth.NewFetchedTokens(auth.TokenSettings{Algorithm: "RS256", JWKSURL: server.URL, JWKSRefresh: time.Hour}, nil, new(auth.RemoteCounts)))
	for round := range 2 {
		tokens.Follow("", slog.New(slog.DiscardHandler), func() {})
		select {
		case <-asked:
		case <-time.After(20 * time.Second):
			t.Errorf("nothing is fetched after %d stops", round)
		}
		tokens.Source().Stop()
	}
}

func TestTheRightsInAServicesAnswer(t *testing.T) {
	for fields, want := range map[string]string{
		`"user": "", "roles": null, "expires": 0`: `dev`,
		`"roles": []`: `dev [] []`,
		`"user": "real", "roles": ["b", "a"], "rules": [{"access": "write", "filter": "up/%c"}]`: `real ["a" "b"] [{write up/%c}]`,
	} {
		settings := auth.ServiceSettings{URL: serving(t, `{"result": "allow", `+fields+`}`), Timeout: time.Minute, Cache: time.Minute, MaxRequests: 1}
		rules := &auth.Rules{Service: must(auth.NewService(settings, nil, new(auth.RemoteCounts)))}
		for range 2 { // the second is from the cache
			if got := outcome(logIn(t.Context(), rules, "dev", "word")); got != want {
				t.Errorf("got  %s\nwant %s", got, want)
			}
		}
	}
}
