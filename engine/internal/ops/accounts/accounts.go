// Package accounts changes and lists the users and roles of a running broker, for the admin API and
// for a program that embeds it.
//
// A change is checked, its passwords are hashed, and only then does it take the lock. Under that it
// is made in a draft, stored, put in force, and applied to the sessions that it concerns. So nothing
// is in force that a crash could undo, and a change that fails has changed nothing.
//
// The methods of Accounts are safe for concurrent use, and no loop calls them. No error holds a
// password or a hash.
package accounts

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"sync"
	"unicode/utf8"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/access/users"
	"github.com/weirmq/weir/engine/internal/conn"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/engine/internal/ops/effects"
)

const (
	// maxName bounds the bytes of a name or a pattern, and of a hash.
	maxName     = 1024
	defaultPage = 100
)

// The reasons for which a request cannot be met.
var (
	ErrOff    = errors.New("users and roles are not in use; set auth.users = true")
	ErrNoUser = errors.New("no stored user has this name")
	ErrNoRole = errors.New("no role has this name")
	ErrExists = errors.New("a stored user has this name already")
)

// Invalid is a change that is wrong in itself. Its text begins with the field.
type Invalid struct{ error }

// Accounts is the users and roles of one broker.
type Accounts struct {
	server    *conn.Server
	directory *users.Directory
	// changing is held from the making of a draft until its sessions have been judged.
	changing sync.Mutex
	// AbsorbedUsers and AbsorbedRoles have the effects of Absorb.
	AbsorbedUsers, AbsorbedRoles effects.Book
}

// Load fills a directory from a store that has not been started.
func Load(directory *users.Directory, from *store.Store) error {
	draft := directory.Draft()
	var failed error
	err := from.Objects(func(o record.Object) {
		var err error
		switch o.Kind {
		case record.UserObject:
			err = draft.LoadUser(o.Name, o.Value)
		case record.RoleObject:
			err = draft.LoadRole(o.Name, o.Value)
		}
		if err != nil && failed == nil {
			failed = fmt.Errorf("the stored %v %q cannot be read: %w", o.Kind, o.Name, err)
		}
	})
	draft.Commit()
	return errors.Join(err, failed)
}

// New returns the accounts of a server's broker, whose directory has been loaded.
func New(server *conn.Server) *Accounts {
	return &Accounts{server: server, directory: server.Settings.Load().Auth.Directory}
}

func (a *Accounts) rules() *auth.Rules { return a.server.Settings.Load().Auth }

// now returns the users and roles in force.
func (a *Accounts) now() (*users.Snapshot, error) {
	if !a.rules().HasUsers() {
		return nil, ErrOff
	}
	return a.directory.Now(), nil
}

// commit stores a draft's changes, puts it in force, and judges the sessions of some users, and those
// whose own rights name a role.
func (a *Accounts) commit(draft users.Draft, objects []record.Object, names []string, role string) (effect api.Effect, err error) {
	if err := a.server.Store.PutObjects(objects...); err != nil {
		return effect, err
	}
	draft.Commit()
	return a.rejudge(names, role)
}

func (a *Accounts) rejudge(names []string, role string) (effect api.Effect, err error) {
	err = a.server.Rejudge(names, role, func(_ string, closed bool) { effect = counted(effect, closed) })
	return effect, err
}

// counted returns an effect with one more session.
func counted(effect api.Effect, closed bool) api.Effect {
	effect.Sessions++
	if closed {
		effect.Disconnected++
	}
	return effect
}

// checkText refuses what could not be stored, or shown, as a name.
func checkText(field, text string) error {
	switch {
	case text == "":
		return fmt.Errorf("%s: is empty", field)
	case len(text) > maxName:
		return fmt.Errorf("%s: has %d bytes, and may have %d", field, len(text), maxName)
	case !utf8.ValidString(text):
		return fmt.Errorf("%s: is not UTF-8", field)
	}
	return checkCharacters(field, text)
}

func checkCharacters(field, text string) error {
	if refused, ok := errors.AsType[*codec.Error](codec.CheckCharacters(field+":", []byte(text), 0)); ok {
		return errors.New(refused.Cause)
	}
	return nil
}

// pageSize returns the size of a page that asks for so many.
func pageSize(limit int) int {
	if limit <= 0 {
		return defaultPage
	}
	return min(limit, api.MaxUserPage)
}

// Absorb takes up the changes that a cluster has made, and judges the sessions that they concern.
func (a *Accounts) Absorb(take func(record.ObjectKind) map[string][]byte) (err error) {
	a.changing.Lock()
	defer a.changing.Unlock()
	draft := a.directory.Draft()
	var names, roles []string
	for name, value := range take(record.UserObject) {
		if !bytes.Equal(users.EncodeUser(draft.User(name)), value) || draft.User(name) == nil && !draft.WasDeleted(name) {
			names, err = append(names, name), cmp.Or(err, draft.LoadUser(name, value))
		}
	}
	for name, value := range take(record.RoleObject) {
		if roles = append(roles, name); len(value) == 0 {
			draft.DeleteRole(name)
		} else {
			err = cmp.Or(err, draft.LoadRole(name, value))
		}
	}
	if err != nil || len(names)+len(roles) == 0 {
		return err
	}
	draft.Commit()
	byUser := make(map[string]api.Effect)
	err = a.server.Rejudge(names, "", func(user string, closed bool) { byUser[user] = counted(byUser[user], closed) })
	for _, name := range names {
		a.AbsorbedUsers.Note(name, byUser[name])
	}
	for i := 0; i < len(roles) && err == nil; i++ {
		var effect api.Effect
		effect, err = a.rejudge(draft.Holders(roles[i]), roles[i])
		a.AbsorbedRoles.Note(roles[i], effect)
	}
	if errors.Is(err, log.ErrNotJoined) { // so it has no session
		return nil
	}
	return err
}
