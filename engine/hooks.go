package engine

import (
	"bytes"
	"cmp"
	"context"
	"crypto/x509"
	"net"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/base/setting"
	"github.com/weirmq/weir/engine/internal/egress/watch"
	"github.com/weirmq/weir/engine/internal/shard/presence"
)

// Hooks let a program decide who may connect and what they may do. A nil hook has no
// say. All are called from many goroutines at once, and none is asked about
// [Broker.Publish], [Broker.Subscribe] or a bridge.
//
// The three Can hooks run on the event loops: they must return at once, and must not
// call the Broker. They apply together with Auth.ACLFile.
type Hooks struct {
	// Authenticate returns the user that a client is, or "" for an anonymous one. An
	// error refuses the client, and is logged. If it wraps [ErrUnavailable] or a
	// context's error, the client is told to try again, and otherwise that its
	// password is wrong. The hook takes the place of a password file, of tokens and of a
	// service, and may block: ctx ends with Limits.ConnectTimeout, or at Close.
	Authenticate func(ctx context.Context, login Login) (user string, err error)
	// CanPublish is asked about each message and will of a client. With Retained.CheckSource
	// it is asked again whenever a value that the client has retained is to be sent or shown,
	// also after the client has left, and a no withholds the value.
	CanPublish func(clientID, user, topic string) bool
	// CanSubscribe is asked about each filter of a SUBSCRIBE, as the client wrote it.
	// A subscription that has been granted is not asked about again.
	CanSubscribe func(clientID, user, filter string) bool
	// CanReceive decides which topics reach a session: live, queued and retained. Its
	// answers are remembered, so after they change call [Broker.Reload].
	CanReceive func(clientID, user, topic string) bool

	// Connected is told of each client that has been admitted, and Disconnected of that
	// connection's end. The client waits for neither. They may block and call the Broker, and
	// may be called before Start has returned.
	//
	// The calls for one client id come one at a time and in order, and up to 64 ids are served
	// at once. While 16 MiB of calls wait, about 60,000, new clients are refused as busy. Close
	// waits up to 3 s for the last calls, and then ends ctx.
	Connected, Disconnected func(ctx context.Context, c Connection)
}

// Connection is what [Hooks.Connected] and [Hooks.Disconnected] are told.
type Connection struct {
	// Time is when it began or ended.
	Time     time.Time
	ClientID string
	// User is empty for an anonymous client.
	User string
	// Remote is the client's host:port, or empty on a Unix socket.
	Remote string
	// Protocol is "3.1", "3.1.1" or "5".
	Protocol string
	// Reason is why it ended, as in the metrics, such as "keep_alive". It is empty at the start.
	Reason string
}

// watchConnections has the connect and disconnect hooks called, if there are any.
func (b *Broker) watchConnections(h Hooks) {
	if h.Connected == nil && h.Disconnected == nil {
		return
	}
	b.watch = watch.NewQueue(func(ctx context.Context, e presence.Event) {
		hook := h.Connected
		if e.Reason != "" {
			hook = h.Disconnected
		}
		if hook != nil {
			hook(ctx, Connection(e))
		}
	})
	b.conns.Watcher = b.watch
}

// endWatch follows the stop of the loops.
func (b *Broker) endWatch() {
	if b.watch != nil {
		b.conns.EndWatch()
		b.watch.Close()
	}
}

// ErrUnavailable is what [Hooks.Authenticate] returns, or wraps, if it cannot tell whether a login
// is right. The client gets 0x88, Server unavailable, or 3 in MQTT 3.
var ErrUnavailable = auth.ErrUnavailable

// Login is what a client shows when it connects.
type Login struct {
	// ClientID is empty if the client asks the broker for one.
	ClientID string
	// User and Password are as the client sent them.
	User     string
	Password []byte
	// Addr is the client's own address if it came through a trusted proxy.
	Addr net.Addr
	// Certificates is its verified chain, on a listener that asks for one.
	Certificates []*x509.Certificate
}

func (c *Config) authenticationHook() auth.Hook {
	authenticate, timeout := c.Hooks.Authenticate, cmp.Or(c.Limits.ConnectTimeout, setting.Forever)
	if authenticate == nil {
		return nil
	}
	return func(ctx context.Context, connect *codec.Connect, peer auth.Peer) (string, error) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		return authenticate(ctx, Login{
			ClientID: string(connect.ClientID), User: string(connect.UserName), Password: bytes.Clone(connect.Password),
			Addr: ownCopy(peer.Remote), Certificates: peer.Verified,
		})
	}
}

// checks returns new Checks at each call, so that a reload forgets their answers.
func (h *Hooks) checks() *acl.Checks {
	if h.CanPublish == nil && h.CanSubscribe == nil && h.CanReceive == nil {
		return nil
	}
	return &acl.Checks{Publish: h.CanPublish, Subscribe: h.CanSubscribe, Receive: h.CanReceive}
}

// ownCopy returns an address that a hook may keep: the transport goes on to change its own.
func ownCopy(address net.Addr) net.Addr {
	if tcp, ok := address.(*net.TCPAddr); ok {
		return new(*tcp)
	}
	return address
}
