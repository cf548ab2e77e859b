package passwords

import (
	"encoding/binary"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/xdg-go/scram"
)

// Secret is a hash that is in no file. It is kept as text and parsed for each login, since there
// may be very many.
type Secret struct {
	text  string
	known atomic.Pointer[digest]
}

// ParseSecret checks a hash.
func ParseSecret(text string) (*Secret, error) {
	if _, err := parseHash(text); err != nil {
		return nil, err
	}
	return &Secret{text: text}, nil
}

// NewSecret hashes a password with one of the Schemes, and remembers it as one that has matched. It returns old, which
// may be nil, if that differs only in its salt: another hash would end its user's connections.
func NewSecret(scheme string, password []byte, old *Secret) (*Secret, error) {
	text, err := NewHash(scheme, password)
	if err != nil {
		return nil, err
	}
	if old != nil && costsOf(old.text) == costsOf(text) && old.isOf(password) {
		return old, nil
	}
	s := &Secret{text: text}
	s.entry().remember(password)
	return s, nil
}

// isOf is stricter than a login, which passes over a wrong server key, and may take only what comes before a zero byte.
func (s *Secret) isOf(password []byte) bool {
	e := s.entry()
	if e.SCRAM != nil {
		derived, err := deriveSCRAM(password, e.SCRAM.KeyFactors)
		if err != nil || !equal(derived.ServerKey, e.SCRAM.ServerKey) {
			return false
		}
	}
	return !slices.Contains(password, 0) && (e.Remembers(password) || e.Verify(password))
}

// Text returns the hash, to be stored. s may be nil.
func (s *Secret) Text() string {
	if s == nil {
		return ""
	}
	return s.text
}

// ServesSCRAM reports whether the hash can serve a SCRAM exchange. s may be nil.
func (s *Secret) ServesSCRAM() bool {
	return strings.HasPrefix(s.Text(), scramPrefix)
}

// entry has the Version that the same hash would have in a file. s may be nil.
func (s *Secret) entry() *Entry {
	if s == nil {
		return nil
	}
	hash, _ := parseHash(s.text) // it has been checked
	return &Entry{Hash: hash, Version: keyed(processKey, []byte(s.text)), known: &s.known}
}

// Store is users whose passwords are in no file. It does not change.
type Store interface {
	// Secret returns nil for a user who is unknown or has no password.
	Secret(user string) *Secret
	// Len returns the number of users.
	Len() int
	// Decoy returns some Secret for each index below Len, or nil if there are none.
	Decoy(index int) *Secret
	// SCRAMDecoy returns always the same Secret that serves SCRAM, or nil if there has been none.
	SCRAMDecoy() *Secret
}

// Sources is where passwords are looked up. Either may be nil. A stored password hides the file's.
type Sources struct {
	File  *File
	Store Store
}

func (s Sources) stored(user string) *Entry {
	if s.Store == nil {
		return nil
	}
	return s.Store.Secret(user).entry()
}

// Lookup returns a user's entry, or nil.
func (s Sources) Lookup(user string) *Entry {
	if entry := s.stored(user); entry != nil {
		return entry
	}
	return s.File.Lookup(user)
}

// Attempt prepares the check of a password, which must not change meanwhile.
func (s Sources) Attempt(user string, password []byte) *Attempt {
	a, inFile := &Attempt{User: user, password: password}, 0
	if s.File != nil {
		a, inFile = s.File.Attempt(user, password), len(s.File.entries)
	}
	if s.Store == nil || s.Store.Len() == 0 {
		return a
	}
	if entry := s.stored(user); entry != nil {
		a.Entry, a.against, a.storedVersion = entry, entry, entry.Version
		return a
	}
	sum := keyed(processKey, []byte("stored "), []byte(user))
	if i := int(binary.LittleEndian.Uint64(sum[:]) % uint64(s.Store.Len()+inFile)); a.Entry == nil && i < s.Store.Len() {
		if decoy := s.Store.Decoy(i); decoy != nil {
			a.against = decoy.entry()
		}
	}
	return a
}

// HasSCRAM reports whether any user can log in with SCRAM.
func (s Sources) HasSCRAM() bool {
	return s.File.HasSCRAM() || s.Store != nil && s.Store.SCRAMDecoy() != nil
}

// DecoySCRAM returns credentials that look like a user's and that no password fits. It needs HasSCRAM.
func (s Sources) DecoySCRAM(user string) scram.StoredCredentials {
	if s.File.HasSCRAM() {
		return s.File.DecoySCRAM(user)
	}
	model := s.Store.SCRAMDecoy()
	return (&File{secret: []byte(model.text), scram: &model.entry().SCRAM.KeyFactors}).DecoySCRAM(user)
}
