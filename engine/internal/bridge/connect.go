package bridge

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"slices"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/view"
)

const (
	connectTimeout = 30 * time.Second
	// windowV3 is for a remote that cannot name its own. It is Mosquitto's default.
	windowV3 = 20
	// inwardWindow is how many messages an MQTT 5 remote may have in flight.
	inwardWindow = 1024
	// mostShrinkage is the most that a packet loses as it is mapped.
	mostShrinkage = 1 << 16
)

// connect sends a CONNECT, and takes the terms of the answer.
func (l *link) connect(ctx context.Context, connect *codec.Connect) error {
	defer context.AfterFunc(ctx, l.close)()
	if err := l.write(connect.Append(nil)); err != nil {
		return err
	}
	header, body, err := l.read()
	if err != nil {
		return err
	}
	var connack codec.Connack
	if header.Type != codec.CONNACK {
		return l.broke(fmt.Errorf("it answered CONNECT with %v", header.Type))
	}
	if err := connack.Decode(header, body, l.version); err != nil {
		return l.broke(err)
	}
	if connack.Reason != codec.Success {
		return fmt.Errorf("%s refused MQTT %v: %w", l.name, l.version, refusal(connack.Reason, connack.Properties))
	}
	number := func(id codec.PropertyID, absent uint32) uint32 {
		if value, ok := connack.Properties.Uint(id); ok {
			return value
		}
		return absent
	}
	l.terms = terms{
		resumed: connack.SessionPresent, retains: number(codec.RetainAvailable, 1) == 1, maxQoS: byte(number(codec.MaximumQoS, 2)),
		window: int(number(codec.ReceiveMaximum, math.MaxUint16)), maxPacket: int(min(number(codec.MaximumPacketSize, math.MaxUint32), codec.MaxPacketSize)),
		keepAlive: time.Duration(number(codec.ServerKeepAlive, 0)) * time.Second,
	}
	if l.version != codec.V5 {
		l.window = windowV3
	}
	return nil
}

// connectRemote asks, in MQTT 3.1.1, to be known as a bridge. A broker that does not
// know that request refuses the protocol level, and is asked again without it.
func (b *bridge) connectRemote(ctx context.Context, address Address) (*link, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	connect := &codec.Connect{
		Version: b.Version, Bridge: b.Version != codec.V5, CleanStart: b.CleanStart, KeepAlive: uint16(b.KeepAlive / time.Second), ClientID: []byte(b.ClientID),
		HasUserName: b.User != "", UserName: []byte(b.User), HasPassword: b.Password != "", Password: []byte(b.Password),
		Properties: codec.Properties(nil).AppendUint(codec.SessionExpiryInterval, b.SessionExpiry).AppendUint(codec.ReceiveMaximum, inwardWindow),
	}
	for ; ; connect.Bridge = false {
		conn, err := b.dial(ctx, address)
		if err != nil {
			return nil, err
		}
		b.subscribed = false // this CONNECT may make a new session, and its answer be lost
		l := newLink("the remote", conn, b.Version, connectTimeout, b.Hub.MaxPacket()+mostShrinkage)
		if err = l.connect(ctx, connect); err == nil {
			if l.keepAlive == 0 {
				l.keepAlive = b.KeepAlive
			}
			l.patience = 2 * l.keepAlive
			return l, nil
		}
		l.close()
		if ctx.Err() != nil {
			return nil, fmt.Errorf("the remote has not answered CONNECT within %v", connectTimeout)
		}
		if refused, ok := errors.AsType[*codec.Error](err); !ok || refused.Reason != codec.UnsupportedProtocolVersion || !connect.Bridge {
			return nil, err
		}
	}
}

func (b *bridge) dial(ctx context.Context, address Address) (net.Conn, error) {
	if address.TLS {
		return (&tls.Dialer{Config: b.tls.Load()}).DialContext(ctx, "tcp", address.Place)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", address.Place)
}

func (b *bridge) localConnect(window int) *codec.Connect {
	properties := codec.Properties(nil).AppendUint(codec.SessionExpiryInterval, math.MaxUint32).AppendUint(codec.ReceiveMaximum, uint32(window))
	return &codec.Connect{Version: codec.V5, ClientID: []byte(b.id()), Properties: properties}
}

func (b *bridge) connectLocal(ctx context.Context, window int) (*link, error) {
	conn, err := b.Dial(ctx)
	if err != nil {
		return nil, err
	}
	l := newLink("this broker", conn, codec.V5, 0, codec.MaxPacketSize)
	if err := l.connect(ctx, b.localConnect(window)); err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

// provide leaves the session here with the subscriptions of the rules, and no others.
func (b *bridge) provide(ctx context.Context) error {
	if filters, exact := b.inspect(); !exact {
		// In one write, so that the connection has ended before anything can be sent on it.
		// The new filters come first, so that what both old and new match is never missed.
		all := b.Rules.outward()
		packets := all.appendUnsubscribe(all.appendSubscribe(b.localConnect(1).Append(nil), codec.V5, subscribeID), codec.V5, filters)
		if err := b.tell(ctx, new(codec.Disconnect).Append(packets, codec.V5)); err != nil {
			return fmt.Errorf("cannot set up the session %s: %w", b.id(), err)
		}
		if _, exact := b.inspect(); !exact {
			return fmt.Errorf("this broker refuses a subscription of %s; its log says why", b.id())
		}
	}
	return nil
}

func (b *bridge) tell(ctx context.Context, packets []byte) error {
	conn, err := b.Dial(ctx)
	if err != nil {
		return err
	}
	closeConn := func() { _ = conn.Close() } // nothing is buffered
	defer closeConn()
	defer context.AfterFunc(ctx, closeConn)()
	if _, err := conn.Write(packets); err != nil {
		return err
	}
	if _, err := io.Copy(io.Discard, conn); err != nil {
		return err
	}
	return b.Hub.Quiesce()
}

// inspect returns the filters of the session here, and whether it is as the rules want it.
func (b *bridge) inspect() (filters []string, exact bool) {
	session, err := b.Hub.Session(b.id(), "")
	if err != nil {
		return nil, false
	}
	wanted := b.Rules.outward().subscriptions()
	exact = len(session.Subscriptions) == len(wanted) && session.ExpirySeconds == math.MaxUint32
	for _, has := range session.Subscriptions {
		filters = append(filters, has.Filter)
		exact = exact && slices.ContainsFunc(wanted, func(s codec.Subscription) bool {
			return has == view.Subscription{Filter: string(s.Filter), QoS: s.QoS, NoLocal: true, RetainAsPublished: true}
		})
	}
	return filters, exact
}
