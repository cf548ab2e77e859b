package engine

import (
	"context"
	"errors"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/ops/accounts"
)

// The errors of the calls on users and roles.
var (
	// ErrUsersOff is returned by all of them unless AuthConfig.Users is set.
	ErrUsersOff = accounts.ErrOff
	ErrNoUser   = accounts.ErrNoUser
	ErrNoRole   = accounts.ErrNoRole
)

// PutUsers adds and changes users, all or none. When it returns, the change is as durable
// as a message, and holds for their connections and sessions, on each node of a cluster that
// answers. Plain passwords are hashed first, which takes some milliseconds each. The context
// ends that, but no change that has begun.
//
// No hook may call it, or any other change to users or roles, since they wait for the loops.
func (b *Broker) PutUsers(ctx context.Context, changes ...api.UserChange) (api.UsersChanged, error) {
	return whileOpen(b, func() (api.UsersChanged, error) { return b.whole.PutUsers(ctx, accounts.Either, changes) })
}

// DeleteUser deletes a user and closes its connections. Its sessions stay.
func (b *Broker) DeleteUser(name string) (api.DeletedUser, error) {
	return whileOpen(b, func() (api.DeletedUser, error) { return b.whole.DeleteUser(context.Background(), name) })
}

// User returns a stored user.
func (b *Broker) User(name string) (api.User, error) { return b.accounts.User(name) }

// Users returns a page of the stored users.
func (b *Broker) Users(query api.UserQuery) (api.UserPage, error) { return b.accounts.Users(query) }

// PutRole adds a role or replaces its rules, for all who hold it.
func (b *Broker) PutRole(name string, rules ...api.Rule) (api.RoleChanged, error) {
	return whileOpen(b, func() (api.RoleChanged, error) {
		return b.whole.PutRole(context.Background(), name, append([]api.Rule{}, rules...))
	})
}

// DeleteRole deletes a role. Its holders keep its name, which grants nothing.
func (b *Broker) DeleteRole(name string) (api.RoleChanged, error) {
	return whileOpen(b, func() (api.RoleChanged, error) { return b.whole.DeleteRole(context.Background(), name) })
}

// Role returns a role.
func (b *Broker) Role(name string) (api.Role, error) { return b.accounts.Role(name) }

// Roles returns a page of the roles: the first, or the one after a page's NextAfter.
func (b *Broker) Roles(after string) (api.RolePage, error) {
	return b.accounts.Roles("", after, api.MaxUserPage)
}

// whileOpen makes a change, unless the broker is stopping.
func whileOpen[T any](b *Broker, change func() (T, error)) (done T, err error) {
	if b.stopping() {
		return done, ErrClosed
	}
	done, err = change()
	if errors.Is(err, log.ErrStopped) {
		err = ErrClosed
	}
	return done, err
}
