package auth

import (
	"context"
	"errors"

	"github.com/weirmq/weir/codec"
)

// A Hook is how a program that embeds the broker names a client's user, or refuses it.
type Hook func(ctx context.Context, connect *codec.Connect, peer Peer) (user string, err error)

// ErrUnavailable is how a Hook says that it cannot tell.
var ErrUnavailable = errors.New("authentication is unavailable")

// askHook has the last word on a client. certified is nil unless it has shown a
// certificate, whose revocation then still ends the connection.
func (r *Rules) askHook(ctx context.Context, connect *codec.Connect, peer Peer, certified *Identity) (*Identity, error) {
	user, err := r.Hook(ctx, connect, peer)
	switch {
	case errors.Is(err, ErrUnavailable), errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return nil, unavailable(string(connect.UserName), "the Authenticate hook could not decide: "+err.Error())
	case err != nil:
		return nil, badCredentials(string(connect.UserName), "the Authenticate hook has refused the client: "+err.Error())
	case len(user) > maxUser:
		return nil, badCredentials(string(connect.UserName), "the Authenticate hook has returned a user name that MQTT could not carry")
	case certified == nil:
		return &Identity{User: user, method: byHook}, nil
	}
	certified.User = user
	return certified, nil
}

const maxUser = 1<<16 - 1
