package engine_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine"
	"github.com/weirmq/weir/engine/internal/testkit/mqtttest"
)

func (b *testBroker) subscribeLocally(name string, filters ...string) *engine.Subscription {
	b.tb.Helper()
	s, err := b.Subscribe(b.tb.Context(), name, filters...)
	failOn(b.tb, err)
	return s
}

func (b *testBroker) publishLocally(topic string, payloads ...string) {
	b.tb.Helper()
	for _, payload := range payloads {
		failOn(b.tb, b.Publish(engine.Message{Topic: topic, Payload: []byte(payload), QoS: 1}))
	}
}

// takeMessages receives and acknowledges the next count messages.
func takeMessages(tb testing.TB, s *engine.Subscription, count int) (messages []engine.Message) {
	tb.Helper()
	ctx, stop := context.WithTimeout(tb.Context(), mqtttest.Patience)
	defer stop()
	err := s.Receive(ctx, func(m engine.Message) error {
		if messages = append(messages, m); len(messages) == count {
			stop()
		}
		return nil
	})
	if !errors.Is(err, context.Canceled) || len(messages) != count {
		tb.Fatalf("got %d messages of %d, and %v", len(messages), count, err)
	}
	return messages
}

func expectPayloads(t *testing.T, s *engine.Subscription, want ...string) {
	t.Helper()
	var got []string
	for _, m := range takeMessages(t, s, len(want)) {
		got = append(got, string(m.Payload))
	}
	wantList(t, "payloads", got, want...)
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func ignoreMessage(engine.Message) error { return nil }

func TestTheProgramAndItsClientsHearEachOther(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	s, c := b.subscribeLocally("", "up/#"), b.subscriber("c", "down/#", 2)
	c.Publish("up/1", "from the client", 2)
	expectPayloads(t, s, "from the client")
	failOn(t, b.Publish(engine.Message{Topic: "down/1", Payload: []byte("from the program"), QoS: 2, ContentType: "text/plain"}))
	wantEqual(t, "content type", c.Receive("down/1", "from the program").Text(codec.ContentType), "text/plain")
}

func TestALocalMessageKeepsEveryField(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	want := engine.Message{
		Topic: "t", Payload: []byte(strings.Repeat("x", 100_000)), QoS: 1, Retain: true, Expiry: time.Hour,
		ContentType: "a/b", ResponseTopic: "r", CorrelationData: []byte{0, 1},
		UserProperties: []engine.UserProperty{{Name: "k", Value: "1"}, {Name: "k", Value: "2"}},
	}
	failOn(t, b.Publish(want))
	b.crash()
	got := takeMessages(t, b.subscribeLocally("", "t"), 1)[0]
	if got.Expiry > time.Hour || got.Expiry < time.Hour-time.Minute {
		t.Errorf("the expiry is %v", got.Expiry)
	}
	if got.Expiry = want.Expiry; !reflect.DeepEqual(got, want) {
		t.Errorf("got %.20v", got)
	}
}

func TestInvalidLocalMessagesNameTheCause(t *testing.T) {
	t.Parallel()
	b := startBroker(t, func(c *engine.Config) { c.Limits.MaxPacketSize = 1 << 17 })
	s := b.subscribeLocally("", "#")
	for want, m := range map[string]engine.Message{
		"empty":           {},
		"wildcard":        {Topic: "a/#"},
		"QoS 3":           {Topic: "t", QoS: 3},
		"negative":        {Topic: "t", Expiry: -1},
		"65535":           {Topic: "t", ContentType: strings.Repeat("x", 1<<16)},
		"UTF-8":           {Topic: "t", ContentType: "\xff"},
		"max_packet_size": {Topic: "t", Payload: make([]byte, 1<<17)},
		"$SYS":            {Topic: "$SYS/x"},
	} {
		var refusal *codec.Error
		if err := b.Publish(m); !errors.As(err, &refusal) || !strings.Contains(refusal.Cause, want) {
			t.Errorf("got %v, want a refusal that says %q", err, want)
		}
	}
	b.publishLocally("t", "valid")
	expectPayloads(t, s, "valid")
}

func TestInvalidLocalSubscriptionsNameTheCause(t *testing.T) {
	t.Parallel()
	b := startBroker(t, func(c *engine.Config) { c.Session.MaxSubscriptions = 1 })
	for want, arguments := range map[string][]string{
		"no filter":         {"a/#"},
		`"a/#/b"`:           {"", "a/#/b"},
		"may have 256":      {strings.Repeat("n", 257), "t"},
		"UTF-8":             {"\xff", "t"},
		"max_subscriptions": {"", "a", "b"},
	} {
		if _, err := b.Subscribe(t.Context(), arguments[0], arguments[1:]...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that says %s", err, want)
		}
	}
	b.awaitMetric("weir_connections", 0)
}

func TestANamedSubscriptionResumesWithItsNewFilters(t *testing.T) {
	acrossRuns(t, func(t *testing.T, interrupt func(*testBroker)) {
		b := startBroker(t, func(c *engine.Config) { c.Session.MaxSubscriptions = 2 })
		b.subscribeLocally("n", "old", "kept").Close()
		b.publishLocally("kept", "1", "2")
		interrupt(b)
		s := b.subscribeLocally("n", "kept", "new")
		b.publishLocally("old", "unwanted")
		b.publishLocally("new", "3")
		expectPayloads(t, s, "1", "2", "3")
	})
}

func TestAMessageThatItsHandlerRefusesComesAgain(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	s, busy := b.subscribeLocally("n", "t"), errors.New("busy")
	b.publishLocally("t", "1", "2", "3")
	refuse := func(engine.Message) error { return busy }
	wantError(t, s.Receive(t.Context(), refuse), busy)
	expectPayloads(t, s, "1")
	wantError(t, s.Receive(t.Context(), refuse), busy)
	s.Close()
	wantError(t, s.Receive(t.Context(), ignoreMessage), engine.ErrClosed)
	expectPayloads(t, b.subscribeLocally("n", "t"), "2", "3")
}

func TestSubscribingUnderAnOpenNameEndsTheEarlierSubscription(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	earlier, later := b.subscribeLocally("n", "t"), b.subscribeLocally("n", "t")
	var cause *codec.Error
	if err := earlier.Receive(t.Context(), ignoreMessage); !errors.As(err, &cause) || cause.Reason != codec.SessionTakenOver {
		t.Errorf("got %v", err)
	}
	b.publishLocally("t", "1")
	expectPayloads(t, later, "1")
}

func TestAnIdleHandlerIsBoundByTheCapsAndSlowsNobody(t *testing.T) {
	t.Parallel()
	b := startBroker(t, func(c *engine.Config) { c.Session.MaxMessages = 10 })
	s := b.subscribeLocally("", "t")
	publishNumbers(b.connect("p"), "t", 1, 0, 200)
	const window = 64
	b.awaitDrops("session_max_messages", 200-window-10)
	messages := takeMessages(t, s, window+10)
	wantEqual(t, "the last", string(messages[len(messages)-1].Payload), "199")
}

func TestConcurrentPublishersEachKeepTheirOrder(t *testing.T) {
	t.Parallel()
	const publishers, each = 8, 50
	b := startBroker(t)
	s := b.subscribeLocally("n", "#")
	var group sync.WaitGroup
	defer group.Wait()
	for p := range publishers {
		group.Go(func() {
			for i := range each {
				if err := b.Publish(engine.Message{Topic: strconv.Itoa(p), Payload: fmt.Append(nil, i), QoS: byte(i % 3)}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	next := make(map[string]int)
	for _, m := range takeMessages(t, s, publishers*each) {
		wantEqual(t, "payload", string(m.Payload), strconv.Itoa(next[m.Topic]))
		next[m.Topic]++
	}
}

func TestAHandlerMayCloseItsSubscriptionOrItsBroker(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	one, two := b.subscribeLocally("", "t"), b.subscribeLocally("", "t")
	b.publishLocally("t", "1", "2")
	wantError(t, one.Receive(t.Context(), func(engine.Message) error { one.Close(); return nil }), engine.ErrClosed)
	wantError(t, two.Receive(t.Context(), func(engine.Message) error { return b.Close() }), engine.ErrClosed)
}

func TestCloseEndsSubscriptionsAndLeavesNothing(t *testing.T) {
	expectNothingLeftBy(t, func() {
		b := startBroker(t)
		waiting, ended := b.subscribeLocally("n", "t"), make(chan error)
		b.subscribeLocally("", "#")
		b.publishLocally("unread", strings.Repeat("x", 500_000))
		go func() { ended <- waiting.Receive(t.Context(), ignoreMessage) }()
		b.stop()
		wantError(t, <-ended, engine.ErrClosed)
		wantError(t, b.Publish(engine.Message{Topic: "t"}), engine.ErrClosed)
		_, err := b.Subscribe(t.Context(), "", "t")
		wantError(t, err, engine.ErrClosed)
	})
}

func TestNoClientCanPassForTheProgram(t *testing.T) {
	t.Parallel()
	b := startBroker(t, func(c *engine.Config) {
		c.Auth.AllowSessionTransfer = true
		c.Hooks.Authenticate = func(_ context.Context, login engine.Login) (string, error) { return login.User, nil }
	})
	b.subscribeLocally("n", "t").Close()
	b.publishLocally("t", "1")
	b.crash()
	b.expectRefused(codec.NotAuthorized, "$local/n")
	b.expectRefused(codec.NotAuthorized, "$local/n", loginWith("$local", "x"))
	expectPayloads(t, b.subscribeLocally("n", "t"), "1")
}

func TestSubscribeReplacesAnyNumberOfFilters(t *testing.T) {
	t.Parallel()
	for name, padding := range map[string]int{"in one packet": 0, "beyond the largest packet": 100} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := startBroker(t, func(c *engine.Config) { c.Limits.MaxPacketSize = 64 << 10 })
			numbered := func(prefix string, count int) (filters []string) {
				for i := range count {
					filters = append(filters, fmt.Sprintf("%s/%0*d", prefix, padding, i))
				}
				return filters
			}
			old, next := numbered("old", 1500), numbered("new", 1200)
			b.subscribeLocally("app", old...).Close()
			wantEqual(t, "the subscriptions", b.metric("weir_subscriptions"), 1500)

			s := b.subscribeLocally("app", append(next, old[0])...)
			wantEqual(t, "the subscriptions", b.metric("weir_subscriptions"), 1201)
			b.publishLocally(old[999], "replaced")
			b.publishLocally(old[0], "kept")
			b.publishLocally(next[1199], "added")
			expectPayloads(t, s, "kept", "added")
		})
	}
}

func TestAReceivedMessageNamesItsPublisher(t *testing.T) {
	b := startBroker(t)
	subscribe := func() *engine.Subscription {
		s, err := b.Subscribe(t.Context(), "audit", "t/#")
		if err != nil {
			t.Fatal(err)
		}
		return s
	}
	forged := codec.Properties(nil).AppendUser(nil, []byte("somebody")).AppendUser(nil, []byte("else"))
	publish := func() {
		b.connect("dev-1", func(p *codec.Connect) { p.HasUserName, p.UserName = true, []byte("ann") }).
			PublishMessage(mqtttest.Message{Topic: "t/1", Payload: "a", QoS: 1, Properties: forged})
		if err := b.Publish(engine.Message{Topic: "t/2", Payload: []byte("b"), QoS: 1, ClientID: "ignored"}); err != nil {
			t.Fatal(err)
		}
	}
	expect := func(s *engine.Subscription) {
		t.Helper()
		want := []engine.Message{
			{Topic: "t/1", Payload: []byte("a"), QoS: 1, ClientID: "dev-1", User: "ann", UserProperties: []engine.UserProperty{{Value: "somebody"}, {Value: "else"}}},
			{Topic: "t/2", Payload: []byte("b"), QoS: 1},
		}
		var got []engine.Message
		ctx, cancel := context.WithTimeout(t.Context(), mqtttest.Patience)
		defer cancel()
		_ = s.Receive(ctx, func(m engine.Message) error { // it ends with ctx
			if got = append(got, m); len(got) == len(want) {
				cancel()
			}
			return nil
		})
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("got %+v, want %+v", got, want)
		}
		s.Close()
	}
	live := subscribe()
	publish()
	expect(live)
	publish()
	b.crash()
	expect(subscribe())
}
