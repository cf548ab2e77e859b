package operator

import (
	"cmp"
	"errors"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/access/bans"
	"github.com/weirmq/weir/engine/internal/base/hangup"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/shard/visits"
)

// closeWork is what closing a connection counts for in a turn of a walk.
const closeWork = 4 * visits.SessionWork

// Ban makes a ban durable, and closes the connections that it covers. If the ban has an ID it is
// in force, even with an error.
func (o *Operator) Ban(wanted api.Ban) (api.Banned, error) {
	ban, err := o.Bans.Add(wanted)
	if err != nil {
		return api.Banned{}, err
	}
	return o.enforce(ban)
}

// AbsorbBans takes up and enforces the bans that a cluster has made.
func (o *Operator) AbsorbBans(take func() map[string][]byte) error {
	added, err := o.Bans.Absorb(take)
	for i := 0; i < len(added) && err == nil; i++ {
		var made api.Banned
		made, err = o.enforce(added[i])
		o.AbsorbedBans.Note(made.ID, api.Effect{Disconnected: made.Disconnected})
	}
	if errors.Is(err, log.ErrNotJoined) { // so it has no session
		return nil
	}
	return err
}

func (o *Operator) enforce(ban *bans.Ban) (_ api.Banned, err error) {
	result := api.Banned{Ban: ban.Describe()}
	enforce := func(sess *shard.Session) int {
		if !o.Enforce(ban, sess) {
			return 0
		}
		result.Disconnected++
		return closeWork
	}
	if result.ClientID == "" {
		err = o.EachSession(enforce, o.Log.FlushIfLarge)
	} else {
		err = o.WithSession(result.ClientID, func(sess *shard.Session) error {
			enforce(sess)
			return nil
		})
	}
	if errors.Is(err, visits.ErrNoSession) {
		return result, nil
	}
	return result, cmp.Or(err, o.Quiesce())
}

// KickUser closes a user's connections, as if they had been lost, and returns their number.
func (o *Operator) KickUser(user string) (closed int, err error) {
	err = o.EachSession(func(sess *shard.Session) int {
		if !sess.Online || sess.User != user || sess.IsLocal() {
			return 0
		}
		o.Of(sess).Close(hangup.Operator, "an operator has closed the user's connections")
		closed++
		return closeWork
	}, o.Log.FlushIfLarge)
	return closed, cmp.Or(err, o.Quiesce())
}
