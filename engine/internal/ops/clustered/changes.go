package clustered

import (
	"context"
	"errors"
	"time"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/ops/accounts"
	"github.com/weirmq/weir/engine/internal/ops/admintoken"
)

// subjects names what a change was to.
type subjects struct{ Users, Roles, Bans []string }

func (b *Broker) ownEffect(_ context.Context, s subjects) (sum api.Effect, _ error) {
	b.own.Accounts.AbsorbedUsers.Collect(s.Users, &sum)
	b.own.Accounts.AbsorbedRoles.Collect(s.Roles, &sum)
	b.own.Operator.AbsorbedBans.Collect(s.Bans, &sum)
	return sum, nil
}

// settle waits until a change that has been made here holds on the other nodes, and adds what it has meant for their
// clients. The change is made, so it does not matter whether the caller still waits.
func (b *Broker) settle(s subjects, sum *api.Effect) {
	if b.own.Node == nil {
		return
	}
	b.own.Node.Settle(b.life)
	parts, lacks := b.effect.askPeers(b.life, s)
	for _, p := range parts {
		sum.Sessions, sum.Disconnected = sum.Sessions+p.answer.Sessions, sum.Disconnected+p.answer.Disconnected
	}
	sum.Incomplete = lacks.String()
}

// Change makes a change to what every node has, on an up-to-date copy, and returns once it holds on all that answer.
// unconfirmed says which have not, or is empty.
func (b *Broker) Change(ctx context.Context, change func() error) (unconfirmed string, err error) {
	var effect api.Effect
	err = b.change(ctx, subjects{}, &effect, change)
	return effect.Incomplete, err
}

func (b *Broker) change(ctx context.Context, s subjects, effect *api.Effect, change func() error) error {
	if err := b.locked(ctx, change); err != nil {
		return err
	}
	b.settle(s, effect)
	return nil
}

// locked makes a change on an up-to-date copy, while no other node makes one.
func (b *Broker) locked(ctx context.Context, change func() error) error {
	if b.own.Node == nil {
		return change()
	}
	if err := b.lock(ctx); err != nil {
		return err
	}
	defer b.own.Node.Unlock()
	if caller := admintoken.FromContext(ctx); caller != nil && caller.Revoked() { // by the change before
		return admintoken.ErrRevoked
	}
	return change()
}

// lock keeps its place in line for as long as the node has a majority.
func (b *Broker) lock(ctx context.Context) error {
	if err := b.CheckMajority(); err != nil {
		return err
	}
	waiting, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	defer context.AfterFunc(b.life, func() { giveUp(log.ErrStopped) })()
	go func() {
		giveUp(b.whileMajority(waiting, func(attempt context.Context) error {
			<-attempt.Done()
			return attempt.Err()
		}))
	}()
	err := b.own.Node.Lock(waiting)
	if errors.Is(err, context.Canceled) {
		return context.Cause(waiting)
	}
	return err
}

// PutUsers is that of accounts.Accounts, as a Change. So are DeleteUser, PutRole and DeleteRole.
func (b *Broker) PutUsers(ctx context.Context, mode accounts.Mode, changes []api.UserChange) (done api.UsersChanged, err error) {
	if err := b.CatchUp(ctx); err != nil {
		return done, err
	}
	batch, err := b.own.Accounts.Prepare(ctx, mode, changes) // without the lock, since it may take long
	if err != nil {
		return done, err
	}
	names := make([]string, len(changes))
	for i := range changes {
		names[i] = changes[i].Name
	}
	err = b.change(ctx, subjects{Users: names}, &done.Effect, func() (err error) {
		done, err = b.own.Accounts.PutUsers(batch)
		return err
	})
	return done, err
}

// DeleteUser deletes a user.
func (b *Broker) DeleteUser(ctx context.Context, name string) (done api.DeletedUser, err error) {
	err = b.change(ctx, subjects{Users: []string{name}}, &done.Effect, func() (err error) {
		done, err = b.own.Accounts.DeleteUser(name)
		return err
	})
	return done, err
}

// PutRole adds a role, or replaces its rules.
func (b *Broker) PutRole(ctx context.Context, name string, rules []api.Rule) (done api.RoleChanged, err error) {
	err = b.change(ctx, subjects{Roles: []string{name}}, &done.Effect, func() (err error) {
		done, err = b.own.Accounts.PutRole(name, rules)
		return err
	})
	return done, err
}

// DeleteRole deletes a role.
func (b *Broker) DeleteRole(ctx context.Context, name string) (done api.RoleChanged, err error) {
	err = b.change(ctx, subjects{Roles: []string{name}}, &done.Effect, func() (err error) {
		done, err = b.own.Accounts.DeleteRole(name)
		return err
	})
	return done, err
}

// Ban is operator.Operator.Ban, as a Change.
func (b *Broker) Ban(ctx context.Context, wanted api.Ban) (made api.Banned, err error) {
	err = b.locked(ctx, func() (err error) {
		made, err = b.own.Operator.Ban(wanted)
		return err
	})
	if err != nil {
		return made, err
	}
	effect := api.Effect{Disconnected: made.Disconnected}
	b.settle(subjects{Bans: []string{made.ID}}, &effect)
	made.Disconnected, made.Incomplete = effect.Disconnected, effect.Incomplete
	return made, nil
}

// Unban lifts a ban, as a Change, and returns it.
func (b *Broker) Unban(ctx context.Context, id string) (was api.Ban, unconfirmed string, err error) {
	unconfirmed, err = b.Change(ctx, func() error {
		ban, err := b.own.Operator.Bans.Delete(id)
		if err == nil {
			was = ban.Describe()
		}
		return err
	})
	return was, unconfirmed, err
}

// ExpireBans removes the bans that have ended, and returns their number. After an error they are still stored.
func (b *Broker) ExpireBans() (ended int, err error) {
	bans := b.own.Operator.Bans
	if !bans.IsExpiryDue(time.Now()) {
		return 0, nil
	}
	err = b.locked(context.Background(), func() (err error) { // since another node may have renewed one
		ended, err = bans.Expire(time.Now())
		return err
	})
	return ended, err
}
