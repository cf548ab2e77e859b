package admintoken

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/weirmq/weir/engine/api"
)

const (
	maxNamed = 10_000
	// secretPrefix lets a scanner for leaked secrets know one.
	secretPrefix = "weir_"
)

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._@-]{0,63}$`)

// The reasons for which a change of the named tokens fails, or a request ends.
var (
	ErrNoToken = errors.New("no token has this name")
	ErrTaken   = errors.New("a token has this name already; delete it first")
	ErrRevoked = errors.New("the token has been deleted")
)

// An InvalidError is a change that cannot be made as it was asked for.
type InvalidError struct{ error }

// Store makes values durable under their names, all or none. An empty value deletes its name.
type Store func(values map[string][]byte) error

// A secret has 130 random bits, so a fast hash with no salt keeps it.
type hash = [sha256.Size]byte

// Token is the identity of a caller. Its fields do not change.
type Token struct {
	Name string
	Role Role

	stored stored
	// life ends when the token is deleted.
	life context.Context
	end  context.CancelFunc
}

// stored is a token's stored value.
type stored struct {
	Role    string `json:"role"`
	SHA256  []byte `json:"sha256"`
	Created int64  `json:"created"`
	By      string `json:"by"`
}

// Vouched returns a token that another node has identified. Only that node can end its requests.
func Vouched(name, role string) (*Token, error) {
	parsed, err := parseRole(role)
	return &Token{Name: name, Role: parsed, life: context.Background()}, err
}

// Revoked reports whether the token has been deleted.
func (t *Token) Revoked() bool { return t.life.Err() != nil }

type callerKey struct{}

// NewContext returns the context of a request that is made with a token.
func NewContext(ctx context.Context, t *Token) context.Context {
	return context.WithValue(ctx, callerKey{}, t)
}

// FromContext returns that token, or nil for a call of the program's own.
func FromContext(ctx context.Context) *Token {
	t, _ := ctx.Value(callerKey{}).(*Token)
	return t
}

// OnRevoke has f called, on a goroutine of its own, once the token is deleted, unless stop comes first.
func (t *Token) OnRevoke(f func()) (stop func() bool) { return context.AfterFunc(t.life, f) }

// Describe returns what the API shows of the token.
func (t *Token) Describe() api.Token {
	shown := api.Token{Name: t.Name, Role: t.Role.String(), CreatedBy: t.stored.By}
	if t.stored.Created != 0 {
		shown.CreatedAt = time.UnixMilli(t.stored.Created).UTC()
	}
	return shown
}

// Set is a broker's named tokens. Its methods are safe for concurrent use.
type Set struct {
	store Store
	first Token

	// changing is held over a change and its storing.
	changing sync.Mutex
	// mu is held only for a moment. To write the maps takes both locks.
	mu     sync.RWMutex
	byName map[string]*Token
	byHash map[hash]*Token
}

// NewSet returns a set with no named token.
func NewSet(store Store) *Set {
	return &Set{
		store: store, first: Token{Name: tokenFile, Role: Admin, life: context.Background()},
		byName: make(map[string]*Token), byHash: make(map[hash]*Token),
	}
}

// Restore takes up a token that the Store was given in an earlier run.
func (s *Set) Restore(name string, value []byte) error {
	return s.Absorb(func() map[string][]byte { return map[string][]byte{name: value} })
}

// Absorb takes up what the Store has been given by others.
func (s *Set) Absorb(take func() map[string][]byte) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	for name, value := range take() {
		t, old := &Token{Name: name}, s.byName[name]
		if json.Unmarshal(value, &t.stored) == nil { // whose error could quote the hash
			t.Role, _ = parseRole(t.stored.Role)
		}
		switch {
		case len(value) > 0 && (t.Role == 0 || len(t.stored.SHA256) != sha256.Size):
			return fmt.Errorf("the stored admin token %.100q cannot be read", name)
		case old != nil && bytes.Equal(old.stored.SHA256, t.stored.SHA256):
			continue
		case old != nil:
			s.remove(old)
		}
		if len(value) > 0 {
			s.put(t)
		}
	}
	return nil
}

func (s *Set) remove(t *Token) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.byName, t.Name)
	delete(s.byHash, hash(t.stored.SHA256))
	t.end()
}

func (s *Set) put(t *Token) {
	t.life, t.end = context.WithCancel(context.Background())
	s.mu.Lock()
	defer s.mu.Unlock()
	s.byName[t.Name], s.byHash[hash(t.stored.SHA256)] = t, t
}

// Identify returns the token that a secret is of, or nil. first is the secret of admin.token, or ""
// if there is none. Only hashes are compared, so the time taken tells nothing of any secret.
func (s *Set) Identify(secret, first string) *Token {
	sum, firstSum := sha256.Sum256([]byte(secret)), sha256.Sum256([]byte(first))
	if first != "" && subtle.ConstantTimeCompare(sum[:], firstSum[:]) == 1 {
		return &s.first
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.byHash[sum]
}

// Issue makes a token on behalf of another, and stores its hash.
func (s *Set) Issue(wanted api.NewToken, by *Token) (none api.IssuedToken, err error) {
	role, err := parseRole(wanted.Role)
	s.changing.Lock()
	defer s.changing.Unlock()
	switch {
	case by.Revoked(): // or a token that is being deleted could leave a successor
		return none, ErrRevoked
	case !validName.MatchString(wanted.Name):
		return none, InvalidError{fmt.Errorf("name: %.100q is not 1 to 64 letters, digits and . _ @ - that begin with a letter or a digit", wanted.Name)}
	case wanted.Name == tokenFile:
		return none, InvalidError{errors.New("name: admin.token is the name of the token in the settings or the data directory")}
	case err != nil:
		return none, InvalidError{err}
	case s.byName[wanted.Name] != nil:
		return none, fmt.Errorf("name: %q: %w", wanted.Name, ErrTaken)
	case len(s.byName) >= maxNamed:
		return none, InvalidError{fmt.Errorf("there are %d tokens, which is the most; delete some", maxNamed)}
	}
	secret := secretPrefix + rand.Text()
	sum := sha256.Sum256([]byte(secret))
	t := &Token{Name: wanted.Name, Role: role, stored: stored{role.String(), sum[:], time.Now().UnixMilli(), by.Name}}
	value, _ := json.Marshal(t.stored) // numbers and text
	if err := s.store(map[string][]byte{t.Name: value}); err != nil {
		return none, err
	}
	s.put(t)
	return api.IssuedToken{Token: t.Describe(), Secret: secret}, nil
}

// Delete revokes a token, and returns it.
func (s *Set) Delete(name string) (*Token, error) {
	s.changing.Lock()
	defer s.changing.Unlock()
	t := s.byName[name]
	switch {
	case name == tokenFile:
		return nil, InvalidError{errors.New("admin.token cannot be deleted; to replace it, set admin.token and reload")}
	case t == nil:
		return nil, fmt.Errorf("%.100q: %w", name, ErrNoToken)
	}
	if err := s.store(map[string][]byte{name: nil}); err != nil {
		return nil, err
	}
	s.remove(t)
	return t, nil
}

// All describes the named tokens, by name.
func (s *Set) All() []api.Token {
	s.mu.RLock()
	defer s.mu.RUnlock()
	all := make([]api.Token, 0, len(s.byName))
	for _, t := range s.byName {
		all = append(all, t.Describe())
	}
	slices.SortFunc(all, func(a, b api.Token) int { return cmp.Compare(a.Name, b.Name) })
	return all
}
