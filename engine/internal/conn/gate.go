package conn

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"syscall"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/base/hangup"
	"github.com/weirmq/weir/engine/internal/conn/attempts"
	"github.com/weirmq/weir/engine/internal/transport"
)

// Admit implements transport.Gate. It runs on the handshake's goroutine.
func (srv *Server) Admit(ctx context.Context, connect *codec.Connect, peer *transport.Peer) (int, func(transport.Link) transport.Receiver, error) {
	rules := srv.rules.Load().On(peer.Listener)
	hello, err := srv.greetUnder(rules, connect, peer.Remote)
	if err == nil {
		err = cmp.Or(srv.checkCluster(peer.Local), srv.checkBansEarly(hello, rules, connect, peer))
	}
	if err != nil {
		return 0, nil, err
	}
	identity, scram := auth.Local, []byte(nil)
	if !peer.Local {
		identity, scram, err = rules.Authenticate(ctx, connect, auth.Peer{Listener: peer.Listener, Remote: peer.Remote, Verified: peer.Verified, Exchange: peer.Exchange, Gone: peer.Gone})
		srv.attempts.Add(attempts.MethodOf(rules, connect, peer), err)
	}
	if err == nil {
		hello.Listener = uint16(peer.Listener)
		err = hello.Identify(identity, scram)
	}
	if err == nil {
		err = srv.assignID(hello, rules)
	}
	if err == nil && srv.Cluster != nil {
		err = srv.acquire(ctx, hello, peer.Gone)
	}
	if err != nil {
		return 0, nil, err
	}
	return hello.Shard, func(link transport.Link) transport.Receiver { return srv.Open(link, hello) }, nil
}

// handshakeCauses is searched in order for what a handshake's error wraps.
var handshakeCauses = []struct {
	err   error
	cause hangup.Cause
}{
	{transport.ErrMaxConnections, hangup.MaxConnections},
	{transport.ErrMaxPerAddress, hangup.MaxPerAddress},
	{transport.ErrMaxHandshakes, hangup.MaxHandshakes},
	{transport.ErrMaxInputMemory, hangup.MaxInputMemory},
	{transport.ErrNoDescriptors, hangup.NoDescriptors},
	{transport.ErrMaxConnectSize, hangup.MaxConnectSize},
	{os.ErrDeadlineExceeded, hangup.ConnectTimeout},
	{io.EOF, hangup.Lost},
	{io.ErrUnexpectedEOF, hangup.Lost},
	{syscall.ECONNRESET, hangup.Lost},
	{syscall.EPIPE, hangup.Lost},
	{transport.ErrProxy, hangup.Proxy},
	{transport.ErrTLS, hangup.TLS},
	{transport.ErrWebSocket, hangup.WebSocket},
	{transport.ErrGarbled, hangup.Garbled},
}

// Refused implements transport.Gate.
func (srv *Server) Refused(remote net.Addr, clientID []byte, err error) {
	cause, user, detail := hangup.SystemError, "", err.Error()
	if failure, ok := errors.AsType[*auth.Failure](err); ok {
		cause, user = hangup.Authentication, failure.User
		if failure.IsUnavailable() {
			cause = hangup.AuthUnavailable
		}
	} else if refusal, ok := errors.AsType[*codec.Error](err); ok {
		cause, detail = hangup.Of(refusal.Reason), refusal.Cause
	}
	if banned, ok := errors.AsType[*bannedError](err); ok {
		user = banned.user
	}
	if away, ok := errors.AsType[*awayError](err); ok {
		cause = away.cause
	}
	for _, known := range handshakeCauses {
		if errors.Is(err, known.err) {
			cause = known.cause
			break
		}
	}
	if cause == hangup.ConnectTimeout {
		detail = "the handshake did not finish within limits.connect_timeout"
	}
	srv.noteRefused(remote, clientID, cause, user, detail)
}
