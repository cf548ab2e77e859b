package auth

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/weirmq/weir/engine/internal/access/remote"
	"github.com/weirmq/weir/engine/internal/base/textfile"
)

// clockSkew is how far the issuer's clock may be ahead of the broker's.
const clockSkew = time.Minute

// Algorithms lists what tokens may be signed with.
var Algorithms = []string{"HS256", "HS384", "HS512", "RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"}

// TokenSettings says which JSON Web Tokens are good.
type TokenSettings struct {
	// Algorithm is the only one accepted, whatever a token says.
	Algorithm string
	// KeyFile has the secret for HS algorithms, and else PEM keys or a JWKS.
	KeyFile string
	// Issuer and Audience, unless empty, must be in the token. With no Audience, the
	// token must have none.
	Issuer, Audience string
	UserClaim        string
	// RolesClaim and RulesClaim, unless both are empty, give every token's client Rights.
	RolesClaim, RulesClaim string
	// JWKSURL takes the place of KeyFile. It is fetched every JWKSRefresh, from a server that CAFile vouches for.
	JWKSURL     string
	JWKSRefresh time.Duration
	CAFile      string
}

// IsSet reports whether there is a place that keys come from.
func (s *TokenSettings) IsSet() bool { return s.KeyFile != "" || s.JWKSURL != "" }

// HasSecret reports whether the algorithm needs a secret, and not public keys.
func (s *TokenSettings) HasSecret() bool { return strings.HasPrefix(s.Algorithm, "HS") }

// Tokens checks JSON Web Tokens.
type Tokens struct {
	settings TokenSettings
	// digest stands for the settings whose change ends the connections of all tokens.
	digest    digest
	parser    *jwt.Parser
	validator *jwt.Validator

	// file has the keys of a file. For a URL it is nil, and source fetches them with client.
	file   *keyRing
	source *KeySource
	client *remote.Client
}

func newTokens(s TokenSettings) *Tokens {
	options := []jwt.ParserOption{
		jwt.WithValidMethods([]string{s.Algorithm}), jwt.WithIssuer(s.Issuer),
		jwt.WithExpirationRequired(), jwt.WithIssuedAt(), jwt.WithLeeway(clockSkew),
	}
	if s.Audience != "" {
		options = append(options, jwt.WithAudience(s.Audience))
	}
	return &Tokens{
		settings: s, parser: jwt.NewParser(options...), validator: jwt.NewValidator(options...),
		digest: sha256.Sum256(fmt.Appendf(nil, "%q", []string{s.Algorithm, s.JWKSURL, s.Issuer, s.Audience, s.UserClaim, s.RolesClaim, s.RulesClaim})),
	}
}

// LoadTokens reads the keys of a file.
func LoadTokens(settings TokenSettings) (*Tokens, error) {
	t := newTokens(settings)
	t.file = &keyRing{algorithm: settings.Algorithm}
	content, err := os.ReadFile(settings.KeyFile)
	if err != nil {
		return nil, textfile.Explain(err)
	}
	if err := t.file.addKeys(content); err != nil {
		return nil, fmt.Errorf("%s: %w", settings.KeyFile, err)
	}
	return t, nil
}

// Warnings names the signing keys in the file that cannot be used. t may be nil.
func (t *Tokens) Warnings() (warnings []string) {
	if t == nil || t.file == nil {
		return nil
	}
	for _, warning := range t.file.warnings() {
		warnings = append(warnings, t.settings.KeyFile+": "+warning)
	}
	return warnings
}

// ring returns the keys in use, and the setting that they come from.
func (t *Tokens) ring() (_ *keyRing, setting string) {
	if t.source != nil {
		return t.source.ring.Load(), "auth.jwt.jwks_url"
	}
	return t.file, "auth.jwt.key_file"
}

// isToken is stricter than LooksLikeToken, which a password such as "eyes.of.blue" passes. t may be nil.
func (t *Tokens) isToken(password []byte) bool {
	if t == nil || !LooksLikeToken(password) {
		return false
	}
	header, _, _ := bytes.Cut(password, []byte("."))
	decoded, err := t.parser.DecodeSegment(string(header))
	return err == nil && json.Valid(decoded)
}

// LooksLikeToken reports whether a password has the form of a JSON Web Token.
func LooksLikeToken(password []byte) bool {
	return bytes.HasPrefix(password, []byte("ey")) && bytes.Count(password, []byte(".")) == 2
}

// Loggable returns a user name or client id as the log may have it. Clients made
// for other brokers put their token there.
func Loggable(name string) string {
	if strings.Contains(name, "eyJ") && strings.Count(name, ".") >= 2 {
		return "(a token)"
	}
	return name
}

// tokenProblems are the library's errors that say nothing of a token's content.
var tokenProblems = []error{
	jwt.ErrTokenExpired, jwt.ErrTokenNotValidYet, jwt.ErrTokenUsedBeforeIssued, jwt.ErrTokenInvalidIssuer, jwt.ErrTokenInvalidAudience,
	jwt.ErrTokenRequiredClaimMissing, jwt.ErrTokenInvalidClaims, jwt.ErrTokenSignatureInvalid, jwt.ErrTokenUnverifiable, jwt.ErrTokenMalformed,
}

var errNoSuchKey = errors.New("has no such key")

// verify returns the identity that a token names. It waits up to patience for a key to be fetched.
// claimed is only for the log.
func (t *Tokens) verify(ctx context.Context, claimed, token string, patience time.Duration) (*Identity, error) {
	var kid, prefix string
	unverified, _, malformed := t.parser.ParseUnverified(token, jwt.MapClaims{})
	if unverified != nil {
		kid, _ = unverified.Header["kid"].(string)
	}
	if kid != "" {
		prefix = fmt.Sprintf("kid %.100q: ", Loggable(kid))
	}
	ring, setting := t.ring()
	identity, err := t.identify(token, kid, ring, setting)
	if t.source != nil && !ring.names(kid) && (errors.Is(err, errNoSuchKey) || errors.Is(err, jwt.ErrTokenSignatureInvalid)) {
		if err := t.checkUnsigned(unverified, malformed); err != nil {
			return nil, badCredentials(claimed, prefix+err.Error())
		}
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		unknown := t.source.lookFor(ctx, kid)
		ring, _ = t.ring() // also a fetch that fails may have brought keys: those of the copy
		identity, err = t.identify(token, kid, ring, setting)
		if err != nil && unknown != nil && !ring.names(kid) {
			failure := unavailable(claimed, prefix+setting+": "+unknown.Error())
			failure.Rationed = errors.Is(unknown, errRationed)
			return nil, failure
		}
	}
	if err != nil {
		return nil, badCredentials(claimed, prefix+err.Error())
	}
	return identity, nil
}

// checkUnsigned returns what is wrong with a token whatever its key, so that it causes no fetch.
func (t *Tokens) checkUnsigned(unverified *jwt.Token, malformed error) error {
	switch {
	case malformed != nil:
		return jwt.ErrTokenMalformed
	case unverified.Method.Alg() != t.settings.Algorithm:
		return errors.New("the token is not signed with auth.jwt.algorithm")
	}
	err := t.validator.Validate(unverified.Claims)
	if err == nil {
		return nil
	}
	if i := slices.IndexFunc(tokenProblems, func(known error) bool { return errors.Is(err, known) }); i >= 0 {
		return tokenProblems[i]
	}
	return jwt.ErrTokenInvalidClaims
}

// identify tries each key that a token with this kid may be signed with.
func (t *Tokens) identify(token, kid string, ring *keyRing, setting string) (*Identity, error) {
	problem := len(tokenProblems)
	for _, key := range ring.keys {
		if kid != "" && key.id != "" && kid != key.id {
			continue
		}
		claims := jwt.MapClaims{}
		_, err := t.parser.ParseWithClaims(token, claims, func(*jwt.Token) (any, error) { return key.key, nil })
		if err == nil {
			return t.identityOf(claims, key)
		}
		problem = min(problem, len(tokenProblems)-1)
		if i := slices.IndexFunc(tokenProblems, func(known error) bool { return errors.Is(err, known) }); i >= 0 {
			problem = min(problem, i)
		}
	}
	if problem < len(tokenProblems) {
		return nil, tokenProblems[problem]
	}
	if i := slices.IndexFunc(ring.unusable, func(key unusableKey) bool { return key.id == kid }); i >= 0 {
		return nil, fmt.Errorf("that key of %s cannot be used: %w", setting, ring.unusable[i].cause)
	}
	return nil, fmt.Errorf("%s %w", setting, errNoSuchKey)
}

// identityOf finishes the check of claims that the library has accepted.
func (t *Tokens) identityOf(claims jwt.MapClaims, key tokenKey) (*Identity, error) {
	user, _ := claimAt(claims, t.settings.UserClaim).(string)
	expires, err := claims.GetExpirationTime()
	switch {
	case err != nil || !time.Now().Before(expires.Time): // the library allows the skew here too
		return nil, jwt.ErrTokenExpired
	case t.settings.Audience == "" && claims["aud"] != nil: // RFC 7519, 4.1.3
		return nil, errors.New("the token is for an audience, and auth.jwt.audience is not set")
	case user == "":
		return nil, fmt.Errorf("the token has no %q claim to name its user", t.settings.UserClaim)
	}
	rights, err := t.settings.rightsOf(claims)
	if err != nil {
		return nil, fmt.Errorf("the token's claim %w", err)
	}
	return &Identity{User: user, Expires: min(expires.Unix(), 1<<40) * 1000, Rights: rights, method: byToken, proof: t.proofOf(key)}, nil
}

// proofOf stands for a key and the settings that it is used under.
func (t *Tokens) proofOf(key tokenKey) (proof digest) {
	subtle.XORBytes(proof[:], key.digest[:], t.digest[:])
	return proof
}

// trusts reports whether a key is still in use. t may be nil.
func (t *Tokens) trusts(proof digest) bool {
	if t == nil {
		return false
	}
	ring, _ := t.ring()
	return slices.ContainsFunc(ring.keys, func(key tokenKey) bool { return t.proofOf(key) == proof })
}
