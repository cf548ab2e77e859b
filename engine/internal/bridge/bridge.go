// Package bridge forwards messages between this broker and another.
//
// A bridge stores nothing. It is a client of both brokers, with a persistent session at
// each, and passes every packet of an exchange across under the same packet id. So each
// broker hears an acknowledgement only from the other, and after a crash or a cut the two
// resume their exchanges as a broker and a client would.
package bridge

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/view"
)

// Prefix and a bridge's name are the client id of its session here.
const Prefix = "$bridge/"

// settled is how long a connection must last for the backoff to start afresh.
const settled = 10 * time.Second

// Settings are those of one bridge, with no default left open.
type Settings struct {
	Name                     string
	Addresses                []Address
	Version                  codec.Version
	ClientID, User, Password string
	CleanStart               bool
	SessionExpiry            uint32
	KeepAlive                time.Duration
	MinBackoff, MaxBackoff   time.Duration
	Rules                    Rules
}

// Address is a host and port.
type Address struct {
	Place string
	TLS   bool
}

func (a Address) String() string {
	if a.TLS {
		return "tls://" + a.Place
	}
	return a.Place
}

// Broker is the one that bridges belong to.
type Broker struct {
	Hub    *shard.Hub
	Dial   func(context.Context) (net.Conn, error)
	Logger *slog.Logger
}

type bridge struct {
	Settings
	Broker
	tls  atomic.Pointer[tls.Config]
	stop func()

	// The next four belong to the goroutine that connects, or to its relay.

	// obsolete has filters that the remote's session may have from earlier settings.
	obsolete []string
	// subscribed says that the remote's session is known to have the present ones.
	subscribed bool
	// lastFailure keeps a failure that repeats out of the log.
	lastFailure string
	// overruns counts the relays in a row that could not wind down in their time.
	overruns int

	// localFull and remoteFull say that a message has found no room there, and none has since.
	localFull, remoteFull atomic.Bool

	in, out, dropped atomic.Uint64
	// droppedAt is the Unix second of the last drop in the log.
	droppedAt atomic.Int64

	mu    sync.Mutex
	state view.Bridge
}

func (b *bridge) id() string { return Prefix + b.Name }

func (b *bridge) update(change func(*view.Bridge)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change(&b.state)
}

func (b *bridge) status() view.Bridge {
	b.mu.Lock()
	defer b.mu.Unlock()
	state := b.state
	state.In, state.Out, state.Dropped = b.in.Load(), b.out.Load(), b.dropped.Load()
	return state
}

// run keeps the bridge connected until ctx ends.
func (b *bridge) run(ctx context.Context) {
	backoff := b.MinBackoff
	for next, untried := 0, len(b.Addresses); ; {
		address := b.Addresses[next]
		var connected time.Time
		roomWait := b.MinBackoff // what an outage has run up says nothing about room
		if b.localFull.Load() || b.remoteFull.Load() {
			roomWait = backoff
		}
		err := b.serve(ctx, address, roomWait, func() {
			connected, b.lastFailure = time.Now(), ""
			b.update(func(s *view.Bridge) {
				s.Connected, s.Address, s.Since, s.Connects = true, address.String(), connected.UTC(), s.Connects+1
			})
			b.Logger.Info("bridge connected", "address", address.String())
		})
		if ctx.Err() != nil {
			return
		}
		if errors.Is(err, errRoomAgain) {
			backoff = b.MinBackoff
			continue
		}
		b.failed(address, err)
		if _, waited := errors.AsType[noRoomError](err); waited {
			backoff = min(2*roomWait, b.MaxBackoff)
			continue
		}
		if !connected.IsZero() && time.Since(connected) >= settled {
			backoff = b.MinBackoff
		} else if next, untried = (next+1)%len(b.Addresses), untried-1; untried > 0 && connected.IsZero() {
			continue
		}
		// Sites that one failure has cut off should not all come back at once.
		select {
		case <-time.After(backoff/2 + rand.N(backoff/2+1)):
		case <-ctx.Done():
			return
		}
		backoff, untried = min(2*backoff, b.MaxBackoff), len(b.Addresses)
	}
}

func (b *bridge) failed(address Address, err error) {
	cause := describe(err)
	b.update(func(s *view.Bridge) {
		if s.Connected {
			s.Connected, s.Since = false, time.Now().UTC()
		}
		s.Address, s.LastError, s.Failures = address.String(), cause, s.Failures+1
	})
	level := slog.LevelWarn
	if cause == b.lastFailure {
		level = slog.LevelDebug
	}
	b.lastFailure = cause
	b.Logger.Log(context.Background(), level, "bridge is down", "address", address.String(), "cause", cause)
}

// describe bounds a cause, of which the remote may have written a part.
func describe(err error) string {
	const longest = 400
	text := err.Error()
	return text[:min(len(text), longest)]
}

// serve relays over one pair of connections, and returns why that ended.
func (b *bridge) serve(ctx context.Context, address Address, roomWait time.Duration, connected func()) error {
	if err := b.provide(ctx); err != nil { // an operator may have deleted the session
		return err
	}
	wasSubscribed := b.subscribed
	remote, err := b.connectRemote(ctx, address)
	if err != nil {
		return err
	}
	defer remote.close()
	// Over MQTT 3.1.1, subscribing again would bring the retained values again.
	b.subscribed = wasSubscribed && remote.resumed && remote.version != codec.V5
	r := &relay{bridge: b, remote: remote, roomWait: roomWait}
	if err := r.recallExchanges(); err != nil {
		return err
	}
	if r.local, err = b.connectLocal(ctx, remote.window); err != nil {
		return err
	}
	defer r.local.close()
	connected()
	return r.run(ctx)
}

// noteDrop logs at most one drop a second.
func (b *bridge) noteDrop(cause string, details ...slog.Attr) {
	b.dropped.Add(1)
	if now := time.Now().Unix(); b.droppedAt.Swap(now) != now {
		b.Logger.LogAttrs(context.Background(), slog.LevelWarn, "bridge dropped a message", append(details, slog.String("cause", cause))...)
	}
}
