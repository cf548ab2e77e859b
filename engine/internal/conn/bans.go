package conn

// A client is checked against the bans twice. The handshake refuses what it can before any
// password is hashed. The shard checks again as it opens the connection, and that check decides:
// a new ban is listed before the shards are asked to enforce it, so a connection either opens
// before they are asked, and is closed then, or opens afterwards and is refused.

import (
	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/access/bans"
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/hangup"
	"github.com/weirmq/weir/engine/internal/conn/attempts"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/transport"
)

// bannedError refuses a client that has yet to show that it is the user it names.
type bannedError struct {
	public codec.Error
	user   string
}

func (e *bannedError) Error() string { return e.public.Cause }
func (e *bannedError) Unwrap() error { return &e.public }

// checkBansEarly goes by the names in a CONNECT only where they are sure to be the client's, should
// it be admitted.
func (srv *Server) checkBansEarly(hello *Hello, rules *auth.Rules, connect *codec.Connect, peer *transport.Peer) error {
	if peer.Local {
		return nil
	}
	client := bans.Client{ID: hello.ClientID, Address: hello.remote.Addr()}
	if attempts.MethodOf(rules, connect, peer) == attempts.ByPassword {
		client.User = hello.User
	}
	if rules.UserAsClientID {
		client.ID = client.User
	}
	if ban := srv.Bans.Match(client); ban != nil {
		return &bannedError{codec.Error{Reason: codec.Banned, Cause: ban.Detail()}, hello.User}
	}
	return nil
}

// banOn returns the ban on a client that has been identified, or nil.
func (srv *Server) banOn(hello *Hello) *bans.Ban {
	if hello.Local {
		return nil
	}
	return srv.Bans.Match(bans.Client{ID: hello.ClientID, User: hello.User, Address: hello.remote.Addr()})
}

// Enforce applies a ban to a session, and reports whether that has closed a connection. The will
// is discarded, since it is one more message of the banned client's. It is called on the session's loop.
func (srv *Server) Enforce(ban *bans.Ban, sess *shard.Session) (closed bool) {
	if sess.IsLocal() {
		return false
	}
	conn, client := srv.Of(sess), bans.Client{ID: sess.ID, User: sess.User}
	if conn != nil {
		client.Address = conn.remote().Addr()
	}
	if !ban.Covers(client) {
		return false
	}
	if sess.Will != nil {
		sess.Home.Env.Dropped[drop.Operator]++
		sess.Home.DiscardWill(sess)
	}
	if conn != nil {
		conn.Close(hangup.Banned, ban.Detail())
	}
	return conn != nil
}
