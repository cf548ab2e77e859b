// Package bans keeps the client ids, users and networks that may not connect.
//
// A List owns the bans in memory, and hands each change to its Store before that takes effect.
// It closes no connection: package operator does, after Add.
//
// Invariants:
//   - Match never waits for the store, so a loop may call it. It costs one look-up for each
//     name and for each length of prefix in use, however many bans there are.
//   - A target has at most one ban.
//   - A ban stops matching at its end, by the wall clock, whether or not Expire has removed it.
package bans

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/weirmq/weir/engine/api"
)

const (
	maxBans      = 1_000_000
	maxNoteBytes = 1024
)

// ErrNoBan reports an id that no ban in force has.
var ErrNoBan = errors.New("no ban has this id")

// An InvalidError is a ban that cannot be made as it was asked for.
type InvalidError struct{ error }

// Store makes values durable under their names, all or none. An empty value deletes its name.
type Store func(values map[string][]byte) error

// Ban is a ban in force. It does not change.
type Ban struct {
	id string
	target
	terms
}

// terms is a ban's stored value. Its times are Unix milliseconds.
type terms struct {
	Created int64  `json:"created"`
	Expires int64  `json:"expires,omitempty"`
	By      string `json:"by,omitempty"`
	Note    string `json:"note,omitempty"`
}

func (b *Ban) hasEnded(now int64) bool { return b.Expires != 0 && now >= b.Expires }

// Kind returns what the ban goes by.
func (b *Ban) Kind() Kind { return b.kind }

// Detail is what the client and the log are told.
func (b *Ban) Detail() string {
	detail := fmt.Sprintf("the %s is under the ban %s", strings.ReplaceAll(string(b.kind), "_", " "), b.id)
	if b.Expires != 0 {
		detail += " until " + time.UnixMilli(b.Expires).UTC().Format(time.RFC3339)
	}
	return detail
}

// Describe returns what the API shows of the ban.
func (b *Ban) Describe() api.Ban {
	shown := api.Ban{ID: b.id, Note: b.Note, CreatedAt: time.UnixMilli(b.Created).UTC(), CreatedBy: b.By}
	if b.Expires != 0 {
		shown.ExpiresAt = time.UnixMilli(b.Expires).UTC()
	}
	switch b.kind {
	case ByClientID:
		shown.ClientID = b.name
	case ByUser:
		shown.User = b.name
	case ByAddress:
		shown.Address = b.value()
	}
	return shown
}

// Client is what is known of a client. What is not known is zero, and matches no ban.
type Client struct {
	ID, User string
	Address  netip.Addr
}

// Covers reports whether the ban is one on the client.
func (b *Ban) Covers(c Client) bool {
	return b.kind == ByClientID && b.name == c.ID || b.kind == ByUser && b.name == c.User || b.network.Contains(plain(c.Address))
}

func plain(address netip.Addr) netip.Addr { return address.Unmap().WithZone("") }

// List is a broker's bans. Its methods are safe for concurrent use. The nil List matches nobody.
type List struct {
	store Store

	// changing is held over a change and its storing, and by whoever walks all the bans.
	changing sync.Mutex
	byID     map[string]*Ban
	// nextEnd is 0, or no later than the first end of a ban.
	nextEnd int64

	// mu is held only for a moment. To write these fields takes both locks.
	mu       sync.RWMutex
	byTarget map[target]*Ban
	counts   map[Kind]int
	// lengths counts the networks of each length of prefix, by the length of their addresses.
	lengths map[int]map[int]int
}

// NewList returns an empty list.
func NewList(store Store) *List {
	return &List{
		store: store, byID: make(map[string]*Ban), byTarget: make(map[target]*Ban), counts: make(map[Kind]int),
		lengths: map[int]map[int]int{32: {}, 128: {}},
	}
}

// Restore takes up a ban that the Store was given in an earlier run.
func (l *List) Restore(name string, value []byte) error {
	_, err := l.Absorb(func() map[string][]byte { return map[string][]byte{name: value} })
	return err
}

// Absorb takes up what the Store has been given by others, and returns the bans that are new or changed.
func (l *List) Absorb(take func() map[string][]byte) (added []*Ban, err error) {
	l.changing.Lock()
	defer l.changing.Unlock()
	for name, value := range take() {
		kind, text, _ := strings.Cut(name, "=")
		banned, err := parseTarget(Kind(kind), text)
		ban := &Ban{id: banned.id(), target: banned}
		if err == nil && len(value) > 0 {
			err = json.Unmarshal(value, &ban.terms)
		}
		switch old := l.byID[ban.id]; {
		case err != nil:
			return added, fmt.Errorf("the stored ban %.200q cannot be read: %w", name, err)
		case len(value) == 0 && old != nil:
			l.remove(old)
		case len(value) > 0 && (old == nil || old.terms != ban.terms):
			l.put(ban)
			added = append(added, ban)
		}
	}
	return added, nil
}

func (l *List) put(ban *Ban) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byID[ban.id] == nil {
		l.count(ban, 1)
	}
	l.byID[ban.id], l.byTarget[ban.target] = ban, ban
	l.noteEnd(ban)
}

func (l *List) remove(ban *Ban) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.byID, ban.id)
	delete(l.byTarget, ban.target)
	l.count(ban, -1)
}

func (l *List) count(ban *Ban, change int) {
	l.counts[ban.kind] += change
	if ban.kind != ByAddress {
		return
	}
	lengths, bits := l.lengths[ban.network.Addr().BitLen()], ban.network.Bits()
	lengths[bits] += change
	if lengths[bits] == 0 {
		delete(lengths, bits)
	}
}

func (l *List) noteEnd(ban *Ban) {
	if ban.Expires != 0 && (l.nextEnd == 0 || ban.Expires < l.nextEnd) {
		l.nextEnd = ban.Expires
	}
}

// Add stores a ban, in place of any on the same target, and then puts it in force. It does not look
// at the ID or CreatedAt.
func (l *List) Add(wanted api.Ban) (*Ban, error) {
	now := time.Now()
	banned, err := targetOf(&wanted)
	switch {
	case err != nil:
		return nil, InvalidError{err}
	case len(wanted.Note) > maxNoteBytes || !utf8.ValidString(wanted.Note):
		return nil, InvalidError{fmt.Errorf("note: it may be up to %d bytes of UTF-8", maxNoteBytes)}
	case !wanted.ExpiresAt.IsZero() && (!wanted.ExpiresAt.After(now) || wanted.ExpiresAt.UTC().Year() > 9999):
		return nil, InvalidError{errors.New("the end of a ban must be in the future, and before the year 10000")}
	}
	ban := &Ban{banned.id(), banned, terms{Created: now.UnixMilli(), By: wanted.CreatedBy, Note: wanted.Note}}
	if !wanted.ExpiresAt.IsZero() {
		ban.Expires = wanted.ExpiresAt.UnixMilli()
	}
	value, _ := json.Marshal(ban.terms) // numbers and text
	l.changing.Lock()
	defer l.changing.Unlock()
	if len(l.byID) >= maxBans && l.byID[ban.id] == nil {
		return nil, InvalidError{fmt.Errorf("there are %d bans, which is the most; delete some", maxBans)}
	}
	if err := l.store(map[string][]byte{banned.String(): value}); err != nil {
		return nil, err
	}
	l.put(ban)
	return ban, nil
}

// Delete lifts a ban, and returns it.
func (l *List) Delete(id string) (*Ban, error) {
	l.changing.Lock()
	defer l.changing.Unlock()
	ban := l.byID[id]
	if ban == nil || ban.hasEnded(time.Now().UnixMilli()) {
		return nil, fmt.Errorf("%.100q: %w", id, ErrNoBan)
	}
	if err := l.store(map[string][]byte{ban.String(): nil}); err != nil {
		return nil, err
	}
	l.remove(ban)
	return ban, nil
}

// IsExpiryDue reports whether Expire may have work at a time.
func (l *List) IsExpiryDue(at time.Time) bool {
	l.changing.Lock()
	defer l.changing.Unlock()
	return l.isExpiryDue(at.UnixMilli())
}

func (l *List) isExpiryDue(now int64) bool { return l.nextEnd != 0 && now >= l.nextEnd }

// Expire removes the bans that have ended by a time, and returns their number. After an error they
// are left for the next call.
func (l *List) Expire(at time.Time) (int, error) {
	l.changing.Lock()
	defer l.changing.Unlock()
	now := at.UnixMilli()
	if !l.isExpiryDue(now) {
		return 0, nil
	}
	var ended []*Ban
	deletions := make(map[string][]byte)
	l.nextEnd = 0
	for _, ban := range l.byID {
		if ban.hasEnded(now) {
			ended, deletions[ban.String()] = append(ended, ban), nil
		} else {
			l.noteEnd(ban)
		}
	}
	if len(ended) == 0 {
		return 0, nil
	}
	if err := l.store(deletions); err != nil {
		l.nextEnd = now
		return 0, err
	}
	for _, ban := range ended {
		l.remove(ban)
	}
	return len(ended), nil
}

// Match returns a ban in force on the client, or nil. Of several networks it names the narrowest.
func (l *List) Match(c Client) *Ban {
	if l == nil {
		return nil
	}
	l.mu.RLock()
	defer l.mu.RUnlock()
	if ban := cmp.Or(l.inForce(target{kind: ByClientID, name: c.ID}), l.inForce(target{kind: ByUser, name: c.User})); ban != nil {
		return ban
	}
	var narrowest *Ban
	address := plain(c.Address)
	for bits := range l.lengths[address.BitLen()] {
		network, _ := address.Prefix(bits) // the length fits the address
		if ban := l.inForce(target{kind: ByAddress, network: network}); ban != nil && (narrowest == nil || bits > narrowest.network.Bits()) {
			narrowest = ban
		}
	}
	return narrowest
}

func (l *List) inForce(t target) *Ban {
	if ban := l.byTarget[t]; ban != nil && !ban.hasEnded(time.Now().UnixMilli()) {
		return ban
	}
	return nil
}

// All returns the bans in force, the newest first.
func (l *List) All() []*Ban {
	now := time.Now().UnixMilli()
	l.changing.Lock()
	all := make([]*Ban, 0, len(l.byID))
	for _, ban := range l.byID {
		if !ban.hasEnded(now) {
			all = append(all, ban)
		}
	}
	l.changing.Unlock()
	slices.SortFunc(all, func(a, b *Ban) int {
		if a.Created != b.Created {
			return cmp.Compare(b.Created, a.Created)
		}
		return strings.Compare(a.id, b.id)
	})
	return all
}

// Count returns the number of bans of a kind, with any that have ended since the last Expire.
func (l *List) Count(kind Kind) int {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.counts[kind]
}
