package engine_test

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"os"
	"strings"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine"
)

// quiet returns the settings that the examples share: a free port, no admin server,
// no disk and no log.
func quiet() engine.Config {
	cfg := engine.DefaultConfig()
	cfg.Listen = []string{"127.0.0.1:0"}
	cfg.Admin.Listen = ""
	cfg.Store.Sync = "memory"
	cfg.Logger = slog.New(slog.DiscardHandler)
	return cfg
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// printOne waits for one message.
func printOne(subscription *engine.Subscription) {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	err := subscription.Receive(ctx, func(m engine.Message) error {
		fmt.Printf("%s %s\n", m.Topic, m.Payload)
		stop()
		return nil
	})
	if !errors.Is(err, context.Canceled) {
		check(err)
	}
}

func Example() {
	cfg := engine.DefaultConfig()
	cfg.Listen = []string{"127.0.0.1:0"} // broker.Addrs() tells the port
	cfg.Admin.Listen = ""
	cfg.Store.Sync = "memory"
	cfg.Logger = slog.New(slog.DiscardHandler)
	broker, err := engine.Start(cfg)
	check(err)
	defer func() { check(broker.Close()) }()

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	subscription, err := broker.Subscribe(ctx, "", "fleet/+/temperature")
	check(err)
	check(broker.Publish(engine.Message{Topic: "fleet/42/temperature", Payload: []byte("21.5")}))
	err = subscription.Receive(ctx, func(m engine.Message) error {
		fmt.Printf("%s %s\n", m.Topic, m.Payload)
		stop()
		return nil
	})
	fmt.Println(err)
	// Output:
	// fleet/42/temperature 21.5
	// context canceled
}

// A named subscription on a disk store queues while the program is not receiving, and
// while it is not running.
func ExampleBroker_Subscribe() {
	dir, err := os.MkdirTemp("", "weir")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()
	cfg := quiet()
	cfg.Store.Sync, cfg.Store.Dir = "always", dir

	broker, err := engine.Start(cfg)
	check(err)
	_, err = broker.Subscribe(context.Background(), "billing", "orders/#")
	check(err)
	check(broker.Publish(engine.Message{Topic: "orders/7", Payload: []byte("paid"), QoS: 1}))
	check(broker.Close())

	broker, err = engine.Start(cfg)
	check(err)
	subscription, err := broker.Subscribe(context.Background(), "billing", "orders/#")
	check(err)
	printOne(subscription)
	check(broker.Close())
	// Output: orders/7 paid
}

// Brokers in one process share nothing.
func ExampleStart() {
	for _, site := range []string{"north", "south"} {
		broker, err := engine.Start(quiet())
		check(err)
		defer func() { check(broker.Close()) }()
		check(broker.Publish(engine.Message{Topic: "site/" + site, Payload: []byte("up"), Retain: true}))
		subscription, err := broker.Subscribe(context.Background(), "", "site/#")
		check(err)
		printOne(subscription)
	}
	// Output:
	// site/north up
	// site/south up
}

// Each device logs in with a key, and keeps to the topics under its own name.
func ExampleHooks() {
	keys := map[string]string{"pump": "s3cret"}
	ownTopic := func(_, user, topic string) bool { return strings.HasPrefix(topic, user+"/") }
	cfg := quiet()
	cfg.Hooks = engine.Hooks{
		Authenticate: func(_ context.Context, login engine.Login) (string, error) {
			key, known := keys[login.User]
			if !known || subtle.ConstantTimeCompare(login.Password, []byte(key)) != 1 {
				return "", errors.New("wrong key")
			}
			return login.User, nil
		},
		CanPublish: ownTopic,
		CanReceive: ownTopic,
	}
	broker, err := engine.Start(cfg)
	check(err)
	defer func() { check(broker.Close()) }()

	fmt.Println(admits(broker.Addrs()[0], "pump", "s3cret"))
	fmt.Println(admits(broker.Addrs()[0], "pump", "guess"))
	// Output:
	// true
	// false
}

// admits stands in for an MQTT client library.
func admits(broker net.Addr, user, password string) bool {
	conn, err := new(net.Dialer).DialContext(context.Background(), broker.Network(), broker.String())
	check(err)
	defer func() { check(conn.Close()) }()
	connect := codec.Connect{Version: codec.V311, ClientID: []byte(user), CleanStart: true}
	connect.HasUserName, connect.UserName = true, []byte(user)
	connect.HasPassword, connect.Password = true, []byte(password)
	_, err = conn.Write(connect.Append(nil))
	check(err)
	var connack [4]byte
	_, err = io.ReadFull(conn, connack[:])
	check(err)
	return connack[3] == 0
}
