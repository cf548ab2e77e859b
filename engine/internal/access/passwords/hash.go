// Package passwords reads and edits password files in Mosquitto's format, and
// checks passwords against their hashes. No error or string that it makes holds a
// password or a hash.
//
// Any goroutine may use a File: its users never change, and it notes atomically which
// passwords have matched. An Attempt does the same work whether or not its user exists.
// Edit changes a file in place, under a lock that Load respects.
package passwords

import (
	"bytes"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha512"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/xdg-go/scram"
	"golang.org/x/crypto/argon2"
	"golang.org/x/crypto/bcrypt"
)

const (
	scramPrefix = "SCRAM-SHA-256$"
	// The costs of new hashes.
	pbkdf2Iterations = 10_000
	scramIterations  = 4096
	argonMemoryKiB   = 19 << 10
	argonPasses      = 2
	// The most that a file may ask for, so that no line can hang a login.
	maxIterations     = 10_000_000
	maxArgonMemoryKiB = 1 << 20
	maxArgonPasses    = 100
	maxBcryptCost     = 18
	minDigest         = 16
	saltBytes         = 12 // all that Mosquitto 2.0 reads
)

// Schemes lists the kinds of hash that NewHash makes; the first is the default.
var Schemes = []string{"pbkdf2", "bcrypt", "argon2id", "scram-sha-256"}

var errDamaged = errors.New("the hash is damaged; set the password again with weir passwd")

// Hash is a stored password.
type Hash struct {
	// Matches reports whether a password is the one. It is slow by design.
	Matches func(password []byte) bool
	// SCRAM is nil unless the hash can also serve a SCRAM exchange.
	SCRAM *scram.StoredCredentials
}

func equal(a, b []byte) bool { return subtle.ConstantTimeCompare(a, b) == 1 }

// fields reads the parts of a hash, and remembers whether one was wrong.
type fields struct{ bad bool }

func (f *fields) bytes(text string, least int) []byte {
	b, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(text, "="))
	f.bad = f.bad || err != nil || len(b) < least
	return b
}

func (f *fields) number(text, prefix string, most int) int {
	digits, ok := strings.CutPrefix(text, prefix)
	n, err := strconv.Atoi(digits)
	f.bad = f.bad || !ok || err != nil || n < 1 || n > most
	return n
}

func parseHash(text string) (hash Hash, err error) {
	var f fields
	switch parts := strings.Split(text, "$"); {
	case strings.HasPrefix(text, "$6$") && len(parts) == 4:
		salt, digest := f.bytes(parts[2], 1), f.bytes(parts[3], sha512.Size)
		hash.Matches = orUpToNUL(func(password []byte) bool {
			sum := sha512.Sum512(append(password[:len(password):len(password)], salt...))
			return equal(sum[:], digest)
		})
	case strings.HasPrefix(text, "$7$") && len(parts) == 5:
		iterations, salt, digest := f.number(parts[2], "", maxIterations), f.bytes(parts[3], 1), f.bytes(parts[4], sha512.Size)
		hash.Matches = orUpToNUL(func(password []byte) bool {
			key, err := pbkdf2.Key(sha512.New, string(password), salt, iterations, sha512.Size)
			return err == nil && equal(key, digest)
		})
	case strings.HasPrefix(text, "$2"):
		cost, err := bcrypt.Cost([]byte(text))
		f.bad = err != nil || cost > maxBcryptCost || len(text) != 60
		hash.Matches = func(password []byte) bool { return bcrypt.CompareHashAndPassword([]byte(text), password) == nil }
	case strings.HasPrefix(text, "$argon2id$v=19$") && len(parts) == 6:
		hash = f.argon(parts[3], parts[4], parts[5])
	case strings.HasPrefix(text, scramPrefix) && len(parts) == 3:
		hash = f.scram(parts[1], parts[2])
	case strings.HasPrefix(text, "$") || strings.HasPrefix(text, scramPrefix):
		return Hash{}, errors.New("the hash is damaged, or is not $6$, $7$, bcrypt, argon2id or SCRAM-SHA-256; set the password again with weir passwd")
	default:
		return Hash{}, errors.New("the password is not hashed; set it with weir passwd")
	}
	if f.bad {
		return Hash{}, errDamaged
	}
	return hash, nil
}

// costsOf returns what comes before the salt in a hash that has been checked: its scheme and its costs.
func costsOf(text string) string {
	if strings.HasPrefix(text, scramPrefix) {
		costs, _, _ := strings.Cut(text, ":")
		return costs
	}
	costs := text[:strings.LastIndexByte(text, '$')]
	if strings.HasPrefix(text, "$2") { // bcrypt's salt and digest are one part
		return costs
	}
	return costs[:strings.LastIndexByte(costs, '$')]
}

// orUpToNUL also tries a password as Mosquitto reads it, as a C string. Some firmware
// sends the whole buffer that its password is in.
func orUpToNUL(matches func(password []byte) bool) func([]byte) bool {
	return func(password []byte) bool {
		end := bytes.IndexByte(password, 0)
		return end > 0 && matches(password[:end]) || matches(password)
	}
}

func (f *fields) argon(costs, saltText, digestText string) Hash {
	parts := append(strings.Split(costs, ","), "", "")
	memory, passes, lanes := f.number(parts[0], "m=", maxArgonMemoryKiB), f.number(parts[1], "t=", maxArgonPasses), f.number(parts[2], "p=", 255)
	salt, digest := f.bytes(saltText, 8), f.bytes(digestText, minDigest)
	return Hash{Matches: func(password []byte) bool {
		return equal(argon2.IDKey(password, salt, uint32(passes), uint32(memory), uint8(lanes), uint32(len(digest))), digest)
	}}
}

// scram reads the form of RFC 5803: iterations:salt and stored key:server key.
func (f *fields) scram(factors, keys string) Hash {
	iterations, salt, _ := strings.Cut(factors, ":")
	storedKey, serverKey, _ := strings.Cut(keys, ":")
	stored := &scram.StoredCredentials{
		KeyFactors: scram.KeyFactors{Iters: f.number(iterations, "", maxIterations), Salt: string(f.bytes(salt, 1))},
		StoredKey:  f.bytes(storedKey, 32), ServerKey: f.bytes(serverKey, 32),
	}
	return Hash{SCRAM: stored, Matches: func(password []byte) bool {
		derived, err := deriveSCRAM(password, stored.KeyFactors)
		return err == nil && equal(derived.StoredKey, stored.StoredKey)
	}}
}

func deriveSCRAM(password []byte, factors scram.KeyFactors) (scram.StoredCredentials, error) {
	client, err := scram.SHA256.NewClient("user", string(password), "")
	if err != nil { // which would quote the password
		return scram.StoredCredentials{}, errors.New("the password has a character that SCRAM does not allow")
	}
	return client.GetStoredCredentialsWithError(factors)
}

// NewHash hashes a password with one of the Schemes.
func NewHash(scheme string, password []byte) (string, error) {
	salt := make([]byte, 16)
	_, _ = rand.Read(salt) // never fails
	padded, bare := base64.StdEncoding.EncodeToString, base64.RawStdEncoding.EncodeToString
	switch scheme {
	case "pbkdf2":
		key, err := pbkdf2.Key(sha512.New, string(password), salt[:saltBytes], pbkdf2Iterations, sha512.Size)
		return fmt.Sprintf("$7$%d$%s$%s", pbkdf2Iterations, padded(salt[:saltBytes]), padded(key)), err
	case "bcrypt":
		hash, err := bcrypt.GenerateFromPassword(password, bcrypt.DefaultCost)
		return string(hash), err
	case "argon2id":
		key := argon2.IDKey(password, salt, argonPasses, argonMemoryKiB, 1, 32)
		return fmt.Sprintf("$argon2id$v=19$m=%d,t=%d,p=1$%s$%s", argonMemoryKiB, argonPasses, bare(salt), bare(key)), nil
	case "scram-sha-256":
		stored, err := deriveSCRAM(password, scram.KeyFactors{Salt: string(salt), Iters: scramIterations})
		return fmt.Sprintf("%s%d:%s$%s:%s", scramPrefix, scramIterations, padded(salt), padded(stored.StoredKey), padded(stored.ServerKey)), err
	}
	return "", fmt.Errorf("%q is not one of %s", scheme, strings.Join(Schemes, ", "))
}
