package accounts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/access/passwords"
	"github.com/weirmq/weir/engine/internal/access/users"
	"github.com/weirmq/weir/engine/internal/durable/record"
)

const (
	maxRoles = 256
	// maxBatchBytes keeps one change well within a record of the log.
	maxBatchBytes = 256 << 20
)

// Mode says whether the users of a change must be new, or must not be.
type Mode string

// The modes.
const (
	Either Mode = "either"
	Add    Mode = "add"
	Change Mode = "change"
)

// A Batch is changes to users, on their way to being made.
type Batch struct {
	changes []api.UserChange
	mode    Mode
	// secrets has the new hash of each, or nil.
	secrets []*passwords.Secret
}

// about says which of several changes an error is about.
func (b *Batch) about(i int, err error) error {
	if len(b.changes) == 1 {
		return err
	}
	return fmt.Errorf("user %d, %.80q: %w", i+1, b.changes[i].Name, err)
}

// Prepare checks changes to users, and hashes their plain passwords. That takes turns with logins, and
// ends with the context.
func (a *Accounts) Prepare(ctx context.Context, mode Mode, changes []api.UserChange) (*Batch, error) {
	now, err := a.now()
	if err != nil {
		return nil, err
	}
	b := &Batch{changes: changes, mode: mode, secrets: make([]*passwords.Secret, len(changes))}
	if err := b.check(); err != nil {
		return nil, Invalid{err}
	}
	if err := b.fits(now); err != nil { // before the hashing, which may take long
		return nil, err
	}
	return b, b.hash(ctx, a.rules().Hasher, now)
}

// PutUsers adds and changes users, all or none.
func (a *Accounts) PutUsers(b *Batch) (done api.UsersChanged, err error) {
	changes := b.changes
	if len(changes) == 0 {
		return done, nil
	}
	a.changing.Lock()
	defer a.changing.Unlock()
	draft := a.directory.Draft()
	if err := b.fits(draft.Snapshot); err != nil {
		return done, err
	}
	objects, names, size, before := make([]record.Object, len(changes)), make([]string, len(changes)), 0, draft.Len()
	for i, change := range changes {
		u := changed(draft.User(change.Name), change, b.secrets[i])
		draft.PutUser(change.Name, u)
		names[i], objects[i] = change.Name, record.Object{Kind: record.UserObject, Name: change.Name, Value: users.EncodeUser(u)}
		size += len(change.Name) + len(objects[i].Value)
	}
	if size > maxBatchBytes {
		return done, Invalid{fmt.Errorf("users: they take %d bytes, and one change may take %d", size, maxBatchBytes)}
	}
	effect, err := a.commit(draft, objects, names, "")
	if err != nil {
		return done, err
	}
	added := draft.Len() - before
	return api.UsersChanged{Added: added, Changed: len(changes) - added, Effect: effect}, nil
}

// check looks at the changes alone, and parses their hashes.
func (b *Batch) check() error {
	seen := make(map[string]int, len(b.changes))
	for i, change := range b.changes {
		err := checkChange(change)
		if first, again := seen[change.Name]; again {
			err = fmt.Errorf("name: is also that of user %d", first+1)
		}
		seen[change.Name] = i
		if err == nil && change.Hash != nil && *change.Hash != "" {
			b.secrets[i], err = parseHash(*change.Hash)
		}
		if err != nil {
			return b.about(i, err)
		}
	}
	return nil
}

func parseHash(text string) (*passwords.Secret, error) {
	if err := checkText("hash", text); err != nil {
		return nil, err
	}
	secret, err := passwords.ParseSecret(text)
	if err != nil {
		return nil, errors.New("hash: is not a whole $6$, $7$, bcrypt, argon2id or SCRAM-SHA-256 hash; give a plain one as password")
	}
	return secret, nil
}

func checkChange(c api.UserChange) error {
	switch {
	case c.Name == auth.LocalUser:
		return errors.New("name: " + auth.LocalUser + " is the broker's own")
	case c.Password != nil && c.Hash != nil:
		return errors.New("password: does not go with hash; give one of them")
	case c.Password != nil && (*c.Password == "" || len(*c.Password) > math.MaxUint16):
		return fmt.Errorf("password: must have from 1 to %d bytes", math.MaxUint16)
	case c.Scheme != "" && c.Password == nil:
		return errors.New("scheme: goes only with password")
	case c.Scheme != "" && !slices.Contains(passwords.Schemes, c.Scheme):
		return fmt.Errorf("scheme: %.40q is not one of %s", c.Scheme, strings.Join(passwords.Schemes, ", "))
	case len(c.Roles) > maxRoles:
		return fmt.Errorf("roles: has %d, and may have %d", len(c.Roles), maxRoles)
	case c.ClientID != nil && strings.Contains(*c.ClientID, "%c"):
		return errors.New("client_id: may have * and %u, but not %c")
	case c.ClientID != nil && *c.ClientID != "":
		return cmp.Or(checkText("name", c.Name), checkText("client_id", *c.ClientID))
	}
	return checkText("name", c.Name)
}

// fits checks the changes against the users and roles that there are.
func (b *Batch) fits(now *users.Snapshot) error {
	for i, change := range b.changes {
		old := now.User(change.Name)
		switch {
		case old == nil && b.mode == Change:
			return b.about(i, ErrNoUser)
		case old != nil && b.mode == Add:
			return b.about(i, ErrExists)
		}
		for _, role := range change.Roles {
			if _, exists := now.Role(role); !exists && (old == nil || role == "" || !old.Holds(role)) {
				return Invalid{b.about(i, fmt.Errorf("roles: there is no role %.80q; add it first", role))}
			}
		}
	}
	return nil
}

func (b *Batch) hash(ctx context.Context, hasher *auth.Hasher, now *users.Snapshot) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(hasher.Most())
	for i, change := range b.changes {
		if change.Password == nil || running.Err() != nil {
			continue
		}
		group.Go(func() error {
			var failed error
			var old *passwords.Secret
			if u := now.User(change.Name); u != nil {
				old = u.Secret
			}
			err := hasher.Run(running, func() {
				b.secrets[i], failed = passwords.NewSecret(cmp.Or(change.Scheme, passwords.Schemes[0]), []byte(*change.Password), old)
			})
			if failed != nil {
				return Invalid{b.about(i, fmt.Errorf("password: %w", failed))}
			}
			return err
		})
	}
	return cmp.Or(group.Wait(), ctx.Err())
}

// changed returns a user after a change. old is nil for a new one.
func changed(old *users.User, c api.UserChange, secret *passwords.Secret) *users.User {
	var u users.User
	if old != nil {
		u = *old
	}
	// The same hash again keeps what is remembered of its password.
	if (c.Password != nil || c.Hash != nil) && secret.Text() != u.Secret.Text() {
		u.Secret = secret
	}
	if c.Roles != nil {
		u.SetRoles(c.Roles)
	}
	if c.ClientID != nil {
		u.ClientID = *c.ClientID
	}
	if c.Disabled != nil {
		u.Disabled = *c.Disabled
	}
	return &u
}

// DeleteUser deletes a user. Its sessions stay.
func (a *Accounts) DeleteUser(name string) (done api.DeletedUser, err error) {
	a.changing.Lock()
	defer a.changing.Unlock()
	if _, err := a.User(name); err != nil {
		return done, err
	}
	draft := a.directory.Draft()
	draft.DeleteUser(name)
	done.Name = name
	done.InPasswordFile = a.rules().InSomeFile(name)
	done.Effect, err = a.commit(draft, []record.Object{{Kind: record.UserObject, Name: name, Value: users.EncodeUser(nil)}}, []string{name}, "")
	return done, err
}

// User returns one user.
func (a *Accounts) User(name string) (api.User, error) {
	now, err := a.now()
	if err != nil {
		return api.User{}, err
	}
	u := now.User(name)
	if u == nil {
		return api.User{}, ErrNoUser
	}
	return viewUser(name, u), nil
}

func viewUser(name string, u *users.User) api.User {
	return api.User{Name: name, HasPassword: u.Secret != nil, Roles: u.Roles(), ClientID: u.ClientID, Disabled: u.Disabled}
}

// Users returns a page of users. Only a query that chooses among them looks at them all.
func (a *Accounts) Users(q api.UserQuery) (page api.UserPage, err error) {
	now, err := a.now()
	if err != nil {
		return page, err
	}
	all, search, from := q.Search == "" && q.Role == "" && q.Disabled == nil, strings.ToLower(q.Search), ""
	if all {
		from = q.After
	}
	page.Users = []api.User{}
	for name, u := range now.Users(from) {
		if q.Role != "" && !u.Holds(q.Role) || q.Disabled != nil && u.Disabled != *q.Disabled || !strings.Contains(strings.ToLower(name), search) {
			continue
		}
		page.Total++
		if name <= q.After {
			continue
		}
		if len(page.Users) < pageSize(q.Limit) {
			page.Users = append(page.Users, viewUser(name, u))
			continue
		}
		page.NextAfter = page.Users[len(page.Users)-1].Name
		if all {
			break
		}
	}
	if all {
		page.Total = now.Len()
	}
	return page, nil
}
