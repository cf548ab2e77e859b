package passwords

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/xdg-go/scram"

	"github.com/weirmq/weir/engine/internal/base/lines"
)

type digest = [sha256.Size]byte

// processKey keys the digests that stand for passwords and hashes in memory.
var processKey = []byte(rand.Text())

func keyed(key []byte, parts ...[]byte) (sum digest) {
	mac := hmac.New(sha256.New, key)
	for _, part := range parts {
		mac.Write(part)
	}
	mac.Sum(sum[:0])
	return sum
}

// Entry is one user's line.
type Entry struct {
	Hash
	// Version changes when the line's hash does.
	Version digest
	line    int
	// known stands for the password once it has matched.
	known *atomic.Pointer[digest]
}

// Remembers reports that the password has matched before, at almost no cost. A
// fleet that reconnects all at once then waits for no hashing.
func (e *Entry) Remembers(password []byte) bool {
	sum := keyed(processKey, e.Version[:], password)
	known := e.known.Load()
	return known != nil && equal(known[:], sum[:])
}

// Verify hashes a password, and remembers it if it matches.
func (e *Entry) Verify(password []byte) bool {
	if !e.Matches(password) {
		return false
	}
	e.remember(password)
	return true
}

func (e *Entry) remember(password []byte) {
	e.known.Store(new(keyed(processKey, e.Version[:], password)))
}

// File is a password file. Its users do not change once it is loaded.
type File struct {
	users   map[string]*Entry
	entries []*Entry
	// secret is known only to who has the file, and is the same in every run.
	secret []byte
	scram  *scram.KeyFactors
	// version changes when any user or hash does.
	version digest
}

// Parse reads the content of a password file, whose name is for errors.
func Parse(name string, content []byte) (*File, error) {
	all, err := lines.Split(name, content)
	if err != nil {
		return nil, err
	}
	f := &File{users: make(map[string]*Entry), secret: processKey}
	for _, line := range all {
		if line.Text == "" {
			continue
		}
		user, text, ok := split(line)
		if !ok {
			return nil, line.Errorf("a line must be user:hash")
		}
		if first := f.users[user]; first != nil {
			return nil, line.Errorf("user %q is on line %d as well; keep one of them", user, first.line)
		}
		hash, err := parseHash(text)
		if err != nil {
			return nil, line.Errorf("%v", err)
		}
		entry := &Entry{Hash: hash, Version: keyed(processKey, []byte(text)), line: line.Number(), known: new(atomic.Pointer[digest])}
		if len(f.entries) == 0 {
			f.secret = []byte(text)
		}
		if hash.SCRAM != nil && f.scram == nil {
			f.scram = &hash.SCRAM.KeyFactors
		}
		f.version = keyed(f.version[:], entry.Version[:], []byte(user))
		f.users[user], f.entries = entry, append(f.entries, entry)
	}
	return f, nil
}

func split(line lines.Line) (user, hash string, ok bool) {
	user, hash, ok = strings.Cut(line.Text, ":")
	user, hash = strings.Trim(user, lines.Blanks), strings.Trim(hash, lines.Blanks)
	return user, hash, ok && user != ""
}

// Lookup returns a user's entry, or nil. f may be nil.
func (f *File) Lookup(user string) *Entry {
	if f == nil {
		return nil
	}
	return f.users[user]
}

// Users returns the users' names, in order. f may be nil.
func (f *File) Users() []string {
	if f == nil {
		return nil
	}
	return slices.Sorted(maps.Keys(f.users))
}

// Inherit takes over what an earlier reading of the file remembers.
func (f *File) Inherit(old *File) {
	for user, entry := range f.users {
		if before := old.Lookup(user); before != nil && before.Version == entry.Version {
			entry.known.Store(before.known.Load())
		}
	}
}

// decoy returns the entry of some user, always the same for one name, so that an
// unknown name takes as long to refuse as a known one. It is nil for an empty file.
func (f *File) decoy(user string) *Entry {
	if len(f.entries) == 0 {
		return nil
	}
	sum := keyed(f.secret, []byte("hash "), []byte(user))
	return f.entries[binary.LittleEndian.Uint64(sum[:])%uint64(len(f.entries))]
}

// HasSCRAM reports whether any user can log in with SCRAM. f may be nil.
func (f *File) HasSCRAM() bool { return f != nil && f.scram != nil }

// DecoySCRAM returns credentials that look like a user's and that no password fits.
func (f *File) DecoySCRAM(user string) scram.StoredCredentials {
	salt, key := keyed(f.secret, []byte("salt "), []byte(user)), keyed(processKey, []byte(rand.Text()))
	return scram.StoredCredentials{
		KeyFactors: scram.KeyFactors{Salt: string(salt[:min(len(salt), len(f.scram.Salt))]), Iters: f.scram.Iters},
		StoredKey:  key[:], ServerKey: key[:],
	}
}
