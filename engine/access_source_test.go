package engine_test

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine"
	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/testkit/mqtttest"
)

const aliceWritesValues = "user alice\ntopic write v/#"

// wantValuesSent checks which retained values under v/ a new subscription of the client "reader" is sent.
func (b *testBroker) wantValuesSent(want string) {
	b.tb.Helper()
	c := b.subscriber("reader", "v/#", 0, login("admin"))
	c.Publish("v/marker", "marker", 0)
	var got []string
	for p := c.Expect(codec.PUBLISH); p.Topic != "v/marker"; p = c.Expect(codec.PUBLISH) {
		got = append(got, strings.TrimPrefix(p.Topic, "v/"))
	}
	slices.Sort(got)
	if sent := strings.Join(got, " "); sent != want {
		b.tb.Errorf("the values sent are %q, want %q", sent, want)
	}
}

func TestAValueIsWithheldWhileItsPublisherMayNotWriteIt(t *testing.T) {
	acrossRuns(t, func(t *testing.T, interrupt func(*testBroker)) {
		b := startBroker(t, secured(t, aliceWritesValues+"\npattern write v/%c"))
		alice := b.connect("a", login("alice"), mqtttest.Will(mqtttest.Message{Topic: "v/will", Payload: "gone", QoS: 1, Retain: true}))
		retain(alice, "v/alice", "1", 1)
		retain(b.connect("bob-1", login("bob")), "v/bob-1", "2", 1)
		b.subscribeLocally("listener", "v/#").Close() // so that the program's value has an origin too, with only a time
		failOn(t, b.Publish(engine.Message{Topic: "v/program", Payload: []byte("3"), Retain: true}))
		watcher := b.subscriber("watcher", "v/will", 1, login("admin"))
		alice.Abandon()
		watcher.Receive("v/will", "gone")
		b.wantValuesSent("alice bob-1 program will")

		b.reloadACL("pattern write v/%c")
		interrupt(b)
		b.wantValuesSent("bob-1 program")
		b.awaitDrops("retained_check_source", 2)
		b.apiWant("GET /retained/value?topic=v/alice", http.StatusOK, `"withheld"`)
		for _, v := range apiCall[api.RetainedPage](b, "GET /retained").Values {
			want := map[string]string{"v/alice": "&{a alice} true", "v/will": "&{a alice} true", "v/bob-1": "&{bob-1 bob} false", "v/program": "<nil> false"}
			wantEqual(t, v.Topic, fmt.Sprint(v.Publisher, v.Withheld), want[v.Topic])
		}
		why := b.apiWhy("reader", "v/alice").wantVerdict("lost the right to write it", "retained_check_source")
		wantEqual(t, "naming the publisher", strings.Contains(fmt.Sprint(why.Findings), `the client "a" with the user "alice"`), true)
		b.apiWhy("reader", "v/bob-1").wantNone("withheld")

		retain(b.connect("", login("admin")), "v/will", "replaced", 1)
		b.wantValuesSent("bob-1 program will")
		b.reloadACL(aliceWritesValues)
		b.wantValuesSent("alice program will")
		b.config.Retained.CheckSource = false
		b.reload()
		b.wantValuesSent("alice bob-1 program will")
	})
}

func TestAValueFollowsItsStoredUser(t *testing.T) {
	t.Parallel()
	b := startWithUsers(t)
	b.putRole("writer", "write v/%u")
	b.putUsers(storedUser("one", "writer"), storedUser("two", "writer"))
	retain(b.connect("c1", login("one")), "v/one", "1", 1)
	retain(b.connect("c2", login("two")), "v/two", "2", 1)
	b.wantValuesSent("one two")
	b.putRole("writer", "read v/%u")
	b.wantValuesSent("")
	b.putRole("writer", "write v/%u")
	b.putUsers(api.UserChange{Name: "one", Disabled: new(true)})
	b.wantValuesSent("two")
	b.putUsers(api.UserChange{Name: "one", Disabled: new(false)})
	_, err := b.DeleteUser("two")
	failOn(t, err)
	b.wantValuesSent("one")
	b.crash()
	b.wantValuesSent("one")
	b.putUsers(storedUser("two", "writer"))
	b.wantValuesSent("one two")
}

func TestAValueOutlivesTheTokenThatAllowedIt(t *testing.T) {
	t.Parallel()
	b := startWithUsers(t, withKeySet(t), func(c *engine.Config) {
		c.Auth.JWT.RolesClaim, c.Auth.JWT.RulesClaim, c.Auth.ACLFile = "roles", "rules", writeFile(t, "topic read #")
	})
	b.putRole("writer", "write v/role")
	c := b.connect("c", issued(t, "good", jwt.MapClaims{"roles": []string{"unknown", "writer"}, "rules": []api.Rule{{Access: "write", Filter: "v/rule"}}}))
	retain(c, "v/role", "1", 1)
	retain(c, "v/rule", "2", 1)
	c.Disconnect()
	b.crash()
	b.wantValuesSent("role rule")
	b.putRole("writer")
	b.wantValuesSent("rule")
	b.putRole("writer", "write v/+")
	b.wantValuesSent("role rule")
	b.putUsers(api.UserChange{Name: "carol", Roles: []string{"device"}}) // the token's user
	b.wantValuesSent("")
}

func TestAReplayUnderWayObeysAReload(t *testing.T) {
	t.Parallel()
	b := startBroker(t, secured(t, aliceWritesValues))
	alice := b.connect("a", login("alice"))
	for i := range 5 {
		retain(alice, fmt.Sprint("v/", i), "x", 1)
	}
	c := b.subscriber("slow", "v/#", 1, login("admin"), mqtttest.Property(codec.ReceiveMaximum, 1))
	first := c.Expect(codec.PUBLISH)
	b.reloadACL("")
	c.Acknowledge(first)
	b.publishAsAdmin("v/marker")
	c.Receive("v/marker", "v/marker")
	b.awaitDrops("retained_check_source", 4)
}

func TestAValueIsJudgedByTheRulesOfItsListener(t *testing.T) {
	t.Parallel()
	b := startBroker(t, secured(t, aliceWritesValues), beside(engine.ListenerAccess{}), func(c *engine.Config) { c.Listeners[0].Address = "localhost:0" })
	retain(b.connect("general", login("alice")), "v/general", "1", 1)
	retain(b.dialBeside().Connect("beside", login("alice")), "v/beside", "2", 1)
	b.config.Listeners[0].ACLFile = writeFile(t, "user alice\ntopic read #")
	b.reload()
	b.wantValuesSent("general")
	b.config.Listeners = nil
	b.restart()
	b.wantValuesSent("beside general")
	b.reloadACL("")
	b.wantValuesSent("")
}

func TestCanPublishIsAskedAboutAValueEachTime(t *testing.T) {
	t.Parallel()
	var revoked atomic.Bool
	b := startBroker(t, secured(t, ""), hooked(engine.Hooks{CanPublish: func(clientID, user, topic string) bool {
		return !revoked.Load() || clientID != "a" || user != "alice" || topic != "v/1"
	}}))
	alice := b.connect("a", login("alice"))
	retain(alice, "v/1", "1", 1)
	retain(alice, "v/2", "2", 1)
	b.wantValuesSent("1 2")
	revoked.Store(true)
	b.wantValuesSent("2")
	revoked.Store(false)
	b.wantValuesSent("1 2")
}

func TestOnlyTheMessagesThatNeedAnOriginHaveOne(t *testing.T) {
	t.Parallel()
	b := startBroker(t, secured(t, ""), apiSmallSegments)
	b.subscribeLocally("program", "wanted", "$share/g/shared").Close()
	b.leaveSubscribed("$local/impostor", "plain", login("bob"))
	b.restart()
	alice := b.connect("a", login("alice"))
	for _, topic := range []string{"plain", "wanted", "shared"} {
		alice.Publish(topic, "x", 1)
	}
	retain(alice, "kept", "x", 1)
	b.apiWant("POST /compact", http.StatusOK, "")
	alice.Publish("plain", "to be damaged", 1)
	b.stop()
	b.flipBitIn("to be damaged")
	wantEqual(t, "needing a repair", engine.VerifyStore(b.config.Store.Dir, io.Discard) != nil, true)
	failOn(t, engine.RepairStore(b.config.Store.Dir, io.Discard))
	var dump strings.Builder
	failOn(t, engine.DumpStore(b.config.Store.Dir, &dump, true))
	seen := make(map[string]bool)
	for line := range strings.Lines(dump.String()) {
		for _, topic := range []string{"plain", "wanted", "shared", "kept"} {
			if strings.Contains(line, `"topic":"`+topic+`"`) {
				seen[topic] = true
				wantEqual(t, "an origin in "+line, strings.Contains(line, `"origin":{"client_id":"a","user":"alice"`), topic != "plain")
			}
		}
	}
	wantEqual(t, "the topics in the dump", len(seen), 4)
}

func TestASubscriptionAsksCanReceiveOnlyAboutItself(t *testing.T) {
	t.Parallel()
	const readers, rounds = 20, 10
	var calls atomic.Int64
	b := startBroker(t, hooked(engine.Hooks{CanReceive: func(clientID, _, _ string) bool {
		calls.Add(1)
		return clientID != "reader-0"
	}}))
	var last *mqtttest.Client
	for i := range readers {
		last = b.subscriber(fmt.Sprint("reader-", i), "news", 0)
	}
	publisher, other := b.connect("publisher"), b.connect("other")
	wantCalls := func(after string, want int64) {
		t.Helper()
		publisher.Publish("news", after, 1)
		last.Receive("news", after)
		wantEqual(t, "the calls after "+after, calls.Swap(0), want)
	}
	wantCalls("the first subscriptions", readers)
	for i := range rounds {
		other.Subscribe(fmt.Sprint("elsewhere/", i), 0)
		wantCalls("one elsewhere", 0)
		last = b.subscriber(fmt.Sprint("late-", i), "news", 0)
		wantCalls("one more", 1)
	}
	b.reload()
	calls.Store(0)
	wantCalls("a reload", readers+rounds)
}
