package e2e

import (
	"fmt"
	"net"
	"strconv"
	"testing"

	"github.com/eclipse/paho.golang/paho"
	mqtt "github.com/eclipse/paho.mqtt.golang"

	"github.com/weirmq/weir/tools/internal/weirproc"
)

// library is a client library's persistent session.
type library struct {
	subscribe  func(filter string, qos byte)
	publish    func(topic, payload string, qos byte)
	disconnect func()
	payloads   chan string
}

type connector func(t *testing.T, address, id string) library

var libraries = map[string]connector{"paho 3.1": paho3(3), "paho 3.1.1": paho3(4), "paho 5": paho5}

const inboxSize = 1000

func paho3(version uint) connector {
	return func(t *testing.T, address, id string) library {
		finish := func(token mqtt.Token) {
			t.Helper()
			if !token.WaitTimeout(weirproc.Patience) {
				t.Fatal("the broker did not answer")
			}
			check(t, token.Error())
		}
		payloads := make(chan string, inboxSize)
		c := mqtt.NewClient(mqtt.NewClientOptions().AddBroker("tcp://" + address).SetClientID(id).SetProtocolVersion(version).
			SetCleanSession(false).SetAutoReconnect(false).
			SetDefaultPublishHandler(func(_ mqtt.Client, m mqtt.Message) { payloads <- string(m.Payload()) }))
		finish(c.Connect())
		disconnect := func() { c.Disconnect(1000) }
		t.Cleanup(disconnect)
		return library{
			subscribe:  func(filter string, qos byte) { finish(c.Subscribe(filter, qos, nil)) },
			publish:    func(topic, payload string, qos byte) { finish(c.Publish(topic, qos, false, payload)) },
			disconnect: disconnect, payloads: payloads,
		}
	}
}

func paho5(t *testing.T, address, id string) library {
	socket, err := net.Dial("tcp", address)
	check(t, err)
	t.Cleanup(func() { _ = socket.Close() })
	payloads := make(chan string, inboxSize)
	c := paho.NewClient(paho.ClientConfig{
		Conn: socket, PacketTimeout: weirproc.Patience,
		OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(r paho.PublishReceived) (bool, error) {
			payloads <- string(r.Packet.Payload)
			return true, nil
		}},
	})
	_, err = c.Connect(t.Context(), &paho.Connect{ClientID: id, Properties: &paho.ConnectProperties{SessionExpiryInterval: new(uint32(3600))}})
	check(t, err)
	return library{
		subscribe: func(filter string, qos byte) {
			_, err := c.Subscribe(t.Context(), &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: filter, QoS: qos}}})
			check(t, err)
		},
		publish: func(topic, payload string, qos byte) {
			_, err := c.Publish(t.Context(), &paho.Publish{Topic: topic, Payload: []byte(payload), QoS: qos})
			check(t, err)
		},
		disconnect: func() { check(t, c.Disconnect(&paho.Disconnect{})) },
		payloads:   payloads,
	}
}

func TestLibrariesTalkToEachOther(t *testing.T) {
	t.Parallel()
	b := serve(t)
	clients := make(map[string]library)
	for name, connect := range libraries {
		clients[name] = connect(t, b.Addr, name)
		clients[name].subscribe("talk/+", 2)
	}
	for from, publisher := range clients {
		for qos := range byte(3) {
			want := fmt.Sprintf("from %s at QoS %d", from, qos)
			publisher.publish("talk/all", want, qos)
			for to, subscriber := range clients {
				if got := receive(t, subscriber.payloads); got != want {
					t.Fatalf("%s got %q, want %q", to, got, want)
				}
			}
		}
	}
}

func TestOfflineLibraryGetsAllAfterAKill(t *testing.T) {
	t.Parallel()
	for name, connect := range libraries {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const count = 100
			b := serve(t)
			subscriber := connect(t, b.Addr, "away")
			subscriber.subscribe("orders/#", 2)
			subscriber.disconnect()
			publisher := connect(t, b.Addr, "shop")
			for i := range count {
				publisher.publish("orders/new", strconv.Itoa(i), byte(1+i%2))
			}
			b.crash()
			subscriber = connect(t, b.Addr, "away")
			connect(t, b.Addr, "shop").publish("orders/new", strconv.Itoa(count), 1)
			for i := range count + 1 {
				if got := receive(t, subscriber.payloads); got != strconv.Itoa(i) {
					t.Fatalf("got %s, want %d", got, i)
				}
			}
		})
	}
}
