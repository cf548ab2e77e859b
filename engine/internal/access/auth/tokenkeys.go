package auth

import (
	"bytes"
	"cmp"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/go-jose/go-jose/v4"
	"github.com/golang-jwt/jwt/v5"

	"github.com/weirmq/weir/engine/internal/base/charset"
)

const (
	minSecretBytes = 32
	minRSABits     = 2048
	// maxKeysNamed bounds the keys that one error tells of.
	maxKeysNamed = 16
)

type tokenKey struct {
	id  string
	key jwt.VerificationKey
	// digest is that of the key alone, without its id.
	digest digest
}

// A keyRing is the keys of one file or one fetch. It does not change once it has been read.
type keyRing struct {
	algorithm string
	keys      []tokenKey
	unusable  []unusableKey
	// fetchedAt is zero for a file.
	fetchedAt time.Time
}

// An unusableKey is one in the file that no token can be checked with.
type unusableKey struct {
	id string
	// place counts the file's keys from 1.
	place int
	cause error
}

func (k unusableKey) String() string {
	if k.id == "" {
		return fmt.Sprintf("key %d cannot be used: %v", k.place, k.cause)
	}
	return fmt.Sprintf("key %d, with the kid %.100q, cannot be used: %v", k.place, k.id, k.cause)
}

var errEncryptionKey = errors.New("it is not for signatures")

// warnings names the signing keys that cannot be used.
func (r *keyRing) warnings() (warnings []string) {
	for _, key := range r.unusable {
		if !errors.Is(key.cause, errEncryptionKey) { // many issuers publish one beside the others
			warnings = append(warnings, key.String())
		}
	}
	return warnings
}

// names reports whether a key has this kid, whether or not it can be used.
func (r *keyRing) names(kid string) bool {
	return kid != "" && (slices.ContainsFunc(r.keys, func(key tokenKey) bool { return key.id == kid }) ||
		slices.ContainsFunc(r.unusable, func(key unusableKey) bool { return key.id == kid }))
}

func (r *keyRing) addKeys(content []byte) error {
	text, err := charset.Decode(content)
	if strings.HasPrefix(r.algorithm, "HS") {
		return r.addSecret(content, text)
	}
	if err != nil {
		return err
	}
	text = bytes.TrimSpace(text)
	if bytes.HasPrefix(text, []byte("{")) {
		err = r.addKeySet(text)
	} else {
		err = r.addPEM(text)
	}
	return cmp.Or(err, r.checkUsable())
}

func (r *keyRing) checkUsable() error {
	if len(r.keys) > 0 {
		return nil
	}
	problems := []string{"it has no public key for " + r.algorithm}
	for _, key := range r.unusable[:min(len(r.unusable), maxKeysNamed)] {
		problems = append(problems, key.String())
	}
	return errors.New(strings.Join(problems, "; "))
}

func (r *keyRing) add(id string, key jwt.VerificationKey, encoded []byte) {
	r.keys = append(r.keys, tokenKey{id, key, sha256.Sum256(encoded)})
}

// addSecret takes a file's bytes and their decoding. A secret that is text has no mark
// and no white space around it. One of random bytes may begin or end with either by
// chance, or have had a line end added, so each reading of it counts as a key.
func (r *keyRing) addSecret(content, text []byte) error {
	text = bytes.TrimSpace(text)
	readings := [][]byte{text}
	if !isText(text) || !utf8.Valid(content) && utf8.RuneCount(text) != len(text) {
		readings = append(readings, content, bytes.TrimSpace(content), bytes.TrimSuffix(content, []byte("\n")))
	}
	if bytes.Contains(text, []byte("-----BEGIN")) || bytes.HasPrefix(text, []byte("{")) && json.Valid(text) {
		return errors.New("it holds keys, not a secret; anyone who knows a public key could sign with it as a secret")
	}
	for i, secret := range readings {
		if len(secret) >= minSecretBytes && !slices.ContainsFunc(readings[:i], func(other []byte) bool { return bytes.Equal(other, secret) }) {
			r.add("", secret, secret)
		}
	}
	if len(r.keys) == 0 {
		return fmt.Errorf("the secret has %d bytes and needs %d", len(text), minSecretBytes)
	}
	return nil
}

func isText(b []byte) bool {
	return !bytes.ContainsFunc(b, func(r rune) bool { return r == utf8.RuneError || unicode.IsControl(r) && !unicode.IsSpace(r) })
}

// addPublic adds a key, or returns why it does not fit the algorithm.
func (r *keyRing) addPublic(id string, key jwt.VerificationKey) error {
	algorithm, kind, fits := r.algorithm, "a secret or of an unknown kind", false
	switch key := key.(type) {
	case *rsa.PublicKey:
		kind, fits = "an RSA key", algorithm[0] == 'R' || algorithm[0] == 'P'
		if fits && key.N.BitLen() < minRSABits {
			return fmt.Errorf("it has %d bits, and RSA keys need %d", key.N.BitLen(), minRSABits)
		}
	case *ecdsa.PublicKey:
		kind, fits = "a "+key.Params().Name+" key", algorithm == fmt.Sprint("ES", min(512, key.Params().BitSize))
	case ed25519.PublicKey:
		kind, fits = "an Ed25519 key", algorithm == "EdDSA"
	}
	if !fits {
		return fmt.Errorf("it is %s, and auth.jwt.algorithm is %s", kind, algorithm)
	}
	encoded, err := x509.MarshalPKIXPublicKey(key)
	if err == nil {
		r.add(id, key, encoded)
	}
	return err
}

func (r *keyRing) addKeySet(content []byte) error {
	var set struct{ Keys []json.RawMessage }
	if json.Unmarshal(content, &set) != nil {
		return errors.New(`it is not a JWKS, which is JSON like {"keys": [...]}`)
	}
	for i, encoded := range set.Keys {
		var about struct {
			Kid, Use, Alg string
			Operations    []string `json:"key_ops"`
		}
		var key jose.JSONWebKey
		var cause error
		switch malformed := cmp.Or(json.Unmarshal(encoded, &about), key.UnmarshalJSON(withoutCertificates(encoded))); {
		case about.Use == "enc", len(about.Operations) > 0 && !slices.Contains(about.Operations, "verify") && !slices.Contains(about.Operations, "sign"):
			cause = errEncryptionKey
		case malformed != nil:
			cause = fmt.Errorf("it is malformed: %w", malformed)
		case about.Alg != "" && about.Alg != r.algorithm:
			cause = fmt.Errorf("it is for %.20q, and auth.jwt.algorithm is %s", about.Alg, r.algorithm)
		default:
			cause = r.addPublic(about.Kid, key.Public().Key)
		}
		if cause != nil {
			r.unusable = append(r.unusable, unusableKey{about.Kid, i + 1, cause})
		}
	}
	return nil
}

// withoutCertificates takes x5c and its kin out of a JWK. They only repeat the key, and go-jose
// refuses a good key for a certificate or a thumbprint that it cannot read.
func withoutCertificates(encoded json.RawMessage) []byte {
	var members map[string]json.RawMessage
	if json.Unmarshal(encoded, &members) != nil {
		return encoded
	}
	maps.DeleteFunc(members, func(name string, _ json.RawMessage) bool { return strings.HasPrefix(name, "x5") })
	bare, _ := json.Marshal(members) // they have just been decoded
	return bare
}

func (r *keyRing) addPEM(content []byte) error {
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
			certificate, err = x509.ParseCertificate(block.Bytes)
			if err == nil {
				key = certificate.PublicKey
			}
		default:
			err = fmt.Errorf("it has a %q, where only public keys and certificates belong", block.Type)
		}
		if err != nil {
			return err
		}
		if cause := r.addPublic("", key); cause != nil {
			r.unusable = append(r.unusable, unusableKey{place: len(r.keys) + len(r.unusable) + 1, cause: cause})
		}
	}
	return nil
}
