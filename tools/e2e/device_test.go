package e2e

import (
	"context"
	"net"
	"net/url"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/autopaho"
	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"

	"github.com/weirmq/weir/tools/internal/weirproc"
)

const (
	commandTopic  = "devices/pump/command"
	desiredTopic  = "devices/pump/desired"
	presenceTopic = "devices/pump/presence"
)

// app is a program on autopaho, whose network the test can cut and restore.
type app struct {
	t        *testing.T
	manager  *autopaho.ConnectionManager
	messages chan *paho.Publish
	// Each connection takes one permit, and reports its socket and its CONNACK.
	permits  chan struct{}
	sockets  chan net.Conn
	connacks chan *paho.Connack
	socket   net.Conn
	resumed  bool
}

func (b *broker) app(id string, configure func(*autopaho.ClientConfig)) *app {
	a := &app{
		t: b.t, messages: make(chan *paho.Publish, inboxSize),
		permits: make(chan struct{}, 1), sockets: make(chan net.Conn, 1), connacks: make(chan *paho.Connack, 1),
	}
	config := autopaho.ClientConfig{
		ServerUrls: []*url.URL{{Scheme: "mqtt", Host: b.Addr}}, KeepAlive: 600, SessionExpiryInterval: 3600,
		ConnectTimeout: weirproc.Patience, AttemptConnection: a.dial,
		OnConnectionUp: func(_ *autopaho.ConnectionManager, connack *paho.Connack) { a.connacks <- connack },
		ClientConfig: paho.ClientConfig{
			ClientID: id, PacketTimeout: weirproc.Patience,
			OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(r paho.PublishReceived) (bool, error) {
				a.messages <- r.Packet
				return true, nil
			}},
		},
	}
	if configure != nil {
		configure(&config)
	}
	var err error
	a.manager, err = autopaho.NewConnection(b.t.Context(), config)
	check(b.t, err)
	a.connect()
	return a
}

func (a *app) dial(ctx context.Context, _ autopaho.ClientConfig, server *url.URL) (net.Conn, error) {
	select {
	case <-a.permits:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	socket, err := net.Dial("tcp", server.Host)
	if err != nil {
		return nil, err
	}
	a.sockets <- socket
	return packets.NewThreadSafeConn(socket), nil
}

func (a *app) connect() {
	a.t.Helper()
	a.permits <- struct{}{}
	a.socket, a.resumed = receive(a.t, a.sockets), receive(a.t, a.connacks).SessionPresent
}

func (a *app) cut() { check(a.t, a.socket.Close()) }

func (a *app) subscribe(filter string) {
	a.t.Helper()
	_, err := a.manager.Subscribe(a.t.Context(), &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: filter, QoS: 1}}})
	check(a.t, err)
}

func (a *app) publish(message *paho.Publish) {
	a.t.Helper()
	message.QoS = 1
	_, err := a.manager.Publish(a.t.Context(), message)
	check(a.t, err)
}

func (a *app) retain(topic, payload string) {
	a.t.Helper()
	a.publish(&paho.Publish{Topic: topic, Payload: []byte(payload), Retain: true})
}

func (a *app) expect(topic, payload string) *paho.Publish {
	a.t.Helper()
	got := receive(a.t, a.messages)
	if got.Topic != topic || string(got.Payload) != payload {
		a.t.Fatalf("got %q on %s, want %q on %s", got.Payload, got.Topic, payload, topic)
	}
	return got
}

// device connects with a will that marks it as lost.
func (b *broker) device(willDelay uint32) *app {
	return b.app("pump", func(config *autopaho.ClientConfig) {
		config.WillMessage = &paho.WillMessage{Topic: presenceTopic, Payload: []byte("lost"), QoS: 1, Retain: true}
		config.WillProperties = &paho.WillProperties{WillDelayInterval: &willDelay}
	})
}

func TestDeviceGetsOnlyUnexpiredCommands(t *testing.T) {
	t.Parallel()
	b := serve(t)
	device, backend := b.device(0), b.app("backend", nil)
	device.subscribe(commandTopic)
	backend.subscribe("replies/#")
	device.cut()
	b.awaitMetric(`weir_sessions{state="offline"}`, 1)

	backend.publish(&paho.Publish{Topic: commandTopic, Payload: []byte("open now"), Properties: &paho.PublishProperties{MessageExpiry: new(uint32(1))}})
	backend.publish(&paho.Publish{Topic: commandTopic, Payload: []byte("update"), Properties: &paho.PublishProperties{
		MessageExpiry: new(uint32(3600)), ResponseTopic: "replies/pump", CorrelationData: []byte("job 7"),
	}})
	eventually(t, "the first command has expired", func() bool { return b.dropped("message_expired") == 1 })

	if device.connect(); !device.resumed {
		t.Fatal("the device's session is gone")
	}
	command := device.expect(commandTopic, "update").Properties
	if left := command.MessageExpiry; left == nil || *left > 3600 || *left < 3000 {
		t.Errorf("the command's expiry is %v", left)
	}
	device.publish(&paho.Publish{Topic: command.ResponseTopic, Payload: []byte("done"), Properties: &paho.PublishProperties{CorrelationData: command.CorrelationData}})
	if got := backend.expect("replies/pump", "done").Properties.CorrelationData; string(got) != "job 7" {
		t.Errorf("the reply's correlation data is %q", got)
	}
}

func TestDesiredStateIsReplacedAndDeleted(t *testing.T) {
	t.Parallel()
	b := serve(t)
	backend := b.app("backend", nil)
	backend.retain(desiredTopic, `{"speed":1}`)
	backend.retain(desiredTopic, `{"speed":2}`)
	device := b.device(0)
	device.subscribe(desiredTopic)
	if !device.expect(desiredTopic, `{"speed":2}`).Retain {
		t.Error("the stored value came without RETAIN")
	}
	for _, state := range []string{"{}", ""} {
		backend.retain(desiredTopic, state)
		device.expect(desiredTopic, state)
	}
	device.subscribe(desiredTopic)
	backend.publish(&paho.Publish{Topic: desiredTopic, Payload: []byte("marker")})
	device.expect(desiredTopic, "marker")
	b.awaitMetric("weir_retained_messages", 0)
}

func TestPresence(t *testing.T) {
	t.Parallel()
	// Each ending returns the presence that must stay stored.
	for name, test := range map[string]struct {
		willDelay uint32
		end       func(b *broker, device, backend *app) string
	}{
		"a graceful end": {0, func(b *broker, device, backend *app) string {
			device.retain(presenceTopic, "off")
			check(b.t, device.manager.Disconnect(b.t.Context()))
			backend.expect(presenceTopic, "off")
			b.awaitMetric(`weir_sessions{state="offline"}`, 1)
			return "off"
		}},
		"an abrupt end": {1, func(b *broker, device, backend *app) string {
			start := time.Now()
			device.cut()
			if backend.expect(presenceTopic, "lost"); time.Since(start) < time.Second-time.Millisecond {
				b.t.Errorf("a will with a delay of 1s came after %v", time.Since(start))
			}
			return "lost"
		}},
		"a reconnect within the will delay": {5, func(b *broker, device, backend *app) string {
			device.cut()
			b.awaitMetric(`weir_sessions{state="offline"}`, 1)
			device.connect()
			// A later will with a longer delay shows that the first one's time has passed.
			clock := b.app("clock", func(config *autopaho.ClientConfig) {
				config.WillMessage = &paho.WillMessage{Topic: "devices/clock/presence", Payload: []byte("lost"), QoS: 1}
				config.WillProperties = &paho.WillProperties{WillDelayInterval: new(uint32(6))}
			})
			clock.cut()
			backend.expect("devices/clock/presence", "lost")
			return "on"
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := serve(t)
			backend, device := b.app("backend", nil), b.device(test.willDelay)
			backend.subscribe("devices/+/presence")
			device.retain(presenceTopic, "on")
			backend.expect(presenceTopic, "on")
			stored := test.end(b, device, backend)
			backend.subscribe(presenceTopic)
			if !backend.expect(presenceTopic, stored).Retain {
				t.Error("a live message came in place of the stored presence")
			}
		})
	}
}
