package auth

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/go-jose/go-jose/v4"
	"github.com/golang-jwt/jwt/v5"
)

const (
	minSecretBytes = 32
	minRSABits     = 2048
)

// Algorithms lists what tokens may be signed with.
var Algorithms = []string{"HS256", "HS384", "HS512", "RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "ES512", "EdDSA"}

// TokenSettings says which JSON Web Tokens are good.
type TokenSettings struct {
	// Algorithm is the only one accepted, whatever a token says.
	Algorithm string
	// KeyFile has the secret for HS algorithms, and else PEM keys or a JWKS.
	KeyFile string
	// Issuer and Audience, unless empty, must be in the token.
	Issuer, Audience string
	UserClaim        string
}

// Tokens checks JSON Web Tokens.
type Tokens struct {
	settings TokenSettings
	parser   *jwt.Parser
	keys     []tokenKey
}

type tokenKey struct {
	id  string
	key jwt.VerificationKey
	// proof stands for the key and the settings that it is used under.
	proof [sha256.Size]byte
}

// LoadTokens reads the keys.
func LoadTokens(settings TokenSettings) (*Tokens, error) {
	content, err := os.ReadFile(settings.KeyFile)
	if err != nil {
		return nil, err
	}
	options := []jwt.ParserOption{jwt.WithValidMethods([]string{settings.Algorithm}), jwt.WithExpirationRequired(), jwt.WithIssuer(settings.Issuer)}
	if settings.Audience != "" {
		options = append(options, jwt.WithAudience(settings.Audience))
	}
	t := &Tokens{settings: settings, parser: jwt.NewParser(options...)}
	content = bytes.TrimSpace(bytes.TrimPrefix(content, []byte("\xef\xbb\xbf")))
	switch {
	case strings.HasPrefix(settings.Algorithm, "HS"):
		err = t.addSecret(content)
	case bytes.HasPrefix(content, []byte("{")):
		err = t.addKeySet(content)
	default:
		err = t.addPEM(content)
	}
	if err == nil && len(t.keys) == 0 {
		err = fmt.Errorf("it has no public key for %s (RSA keys need %d bits)", settings.Algorithm, minRSABits)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", settings.KeyFile, err)
	}
	return t, nil
}

func (t *Tokens) add(id string, key jwt.VerificationKey, encoded []byte) {
	s := &t.settings
	t.keys = append(t.keys, tokenKey{id, key, sha256.Sum256(fmt.Appendf(nil, "%q%q%q%q%q", s.Algorithm, s.Issuer, s.Audience, s.UserClaim, encoded))})
}

func (t *Tokens) addSecret(secret []byte) error {
	switch {
	case bytes.Contains(secret, []byte("-----BEGIN")) || bytes.HasPrefix(secret, []byte("{")) && json.Valid(secret):
		return errors.New("it holds keys, not a secret; anyone who knows a public key could sign with it as a secret")
	case len(secret) < minSecretBytes:
		return fmt.Errorf("the secret has %d bytes and needs %d", len(secret), minSecretBytes)
	}
	t.add("", secret, secret)
	return nil
}

// addPublic adds a key if it fits the algorithm.
func (t *Tokens) addPublic(id string, key jwt.VerificationKey) {
	fits := false
	switch algorithm := t.settings.Algorithm; key := key.(type) {
	case *rsa.PublicKey:
		fits = (algorithm[0] == 'R' || algorithm[0] == 'P') && key.N.BitLen() >= minRSABits
	case *ecdsa.PublicKey:
		fits = algorithm == fmt.Sprint("ES", min(512, key.Params().BitSize))
	case ed25519.PublicKey:
		fits = algorithm == "EdDSA"
	}
	if encoded, err := x509.MarshalPKIXPublicKey(key); fits && err == nil {
		t.add(id, key, encoded)
	}
}

func (t *Tokens) addKeySet(content []byte) error {
	var set struct{ Keys []json.RawMessage }
	if json.Unmarshal(content, &set) != nil {
		return errors.New(`it is not a JWKS, which is JSON like {"keys": [...]}`)
	}
	for _, encoded := range set.Keys {
		var key jose.JSONWebKey
		// A set may hold keys of other kinds and for other uses.
		if key.UnmarshalJSON(encoded) == nil && key.Use != "enc" && (key.Algorithm == "" || key.Algorithm == t.settings.Algorithm) {
			t.addPublic(key.KeyID, key.Public().Key)
		}
	}
	return nil
}

func (t *Tokens) addPEM(content []byte) error {
	for block, rest := pem.Decode(content); block != nil; block, rest = pem.Decode(rest) {
		var key jwt.VerificationKey
		var err error
		switch block.Type {
		case "PUBLIC KEY":
			key, err = x509.ParsePKIXPublicKey(block.Bytes)
		case "RSA PUBLIC KEY":
			key, err = x509.ParsePKCS1PublicKey(block.Bytes)
		case "CERTIFICATE":
			var certificate *x509.Certificate
			if certificate, err = x509.ParseCertificate(block.Bytes); err == nil {
				key = certificate.PublicKey
			}
		default:
			err = fmt.Errorf("it has a %q, where only public keys and certificates belong", block.Type)
		}
		if err != nil {
			return err
		}
		t.addPublic("", key)
	}
	return nil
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
	jwt.ErrTokenExpired, jwt.ErrTokenNotValidYet, jwt.ErrTokenInvalidIssuer, jwt.ErrTokenInvalidAudience,
	jwt.ErrTokenRequiredClaimMissing, jwt.ErrTokenSignatureInvalid, jwt.ErrTokenUnverifiable, jwt.ErrTokenMalformed,
}

// verify returns the identity that a token names. claimed is only for the log.
func (t *Tokens) verify(claimed, token string) (*Identity, error) {
	problem := len(tokenProblems) - 1
	for _, key := range t.keys {
		claims := jwt.MapClaims{}
		_, err := t.parser.ParseWithClaims(token, claims, func(parsed *jwt.Token) (any, error) {
			if id, _ := parsed.Header["kid"].(string); id != "" && key.id != "" && id != key.id {
				return nil, jwt.ErrInvalidKey
			}
			return key.key, nil
		})
		if err != nil {
			if i := slices.IndexFunc(tokenProblems, func(known error) bool { return errors.Is(err, known) }); i >= 0 {
				problem = min(problem, i)
			}
			continue
		}
		user, _ := claims[t.settings.UserClaim].(string)
		expires, err := claims.GetExpirationTime()
		if user == "" || err != nil {
			return nil, wrong(claimed, fmt.Sprintf("the token has no %q claim to name its user", t.settings.UserClaim))
		}
		return &Identity{User: user, Expires: min(expires.Unix(), 1<<40) * 1000, method: byToken, proof: key.proof}, nil
	}
	return nil, wrong(claimed, tokenProblems[problem].Error())
}

// trusts reports whether a key is still in use. t may be nil.
func (t *Tokens) trusts(proof [sha256.Size]byte) bool {
	return t != nil && slices.ContainsFunc(t.keys, func(key tokenKey) bool { return key.proof == proof })
}
