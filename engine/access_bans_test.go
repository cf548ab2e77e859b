package engine_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine"
	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/testkit/mqtttest"
	"github.com/weirmq/weir/engine/internal/testkit/testcerts"
)

func TestABanDisconnectsRefusesAndSurvivesAKill(t *testing.T) {
	t.Parallel()
	for field, value := range map[string]string{"client_id": "stolen", "user": "alice", "address": "127.0.0.0/8"} {
		t.Run(field, func(t *testing.T) {
			t.Parallel()
			b := startBroker(t, secured(t, ""))
			c := b.connect("stolen", login("alice"), mqtttest.Persistent, mqtttest.Will(mqtttest.Message{Topic: "door", Payload: "open", Retain: true}))
			made := apiCall[api.Banned](b, fmt.Sprintf(`POST /bans {%q:%q,"for":"30d","note":"taken from the van"}`, field, value))
			wantEqual(t, "the number disconnected", made.Disconnected, 1)
			wantEqual(t, "what the client is told", c.ExpectDisconnect(codec.NotAuthorized).Text(codec.ReasonString)[:4], "the ")
			b.awaitLog("action=ban", "token=admin.token", value, "ban="+made.ID)
			b.awaitMetric(closedFor("banned"), 1)

			for _, again := range []func(){func() {}, b.crash, b.restart} {
				again()
				b.expectRefused(codec.Banned, "stolen", login("alice"))
				old := b.dial()
				old.SendConnect("stolen", login("alice"), mqtttest.Version(codec.V311))
				wantEqual(t, "the CONNACK in MQTT 3", connackBytes(t, old), "\x20\x02\x00\x05")
				b.apiWant("GET /retained", 200, `"values":[]`) // the will
				wantEqual(t, "the number of bans", b.metric(fmt.Sprintf("weir_bans{kind=%q}", field)), 1)
			}
			wantEqual(t, "the passwords checked", b.metric(`weir_auth_attempts_total{method="password",result="ok"}`), 0)
			b.awaitLog("client=stolen", "user=alice", "reason=banned", made.ID)
			why := apiCall[api.Explanation](b, "GET /sessions/stolen/why")
			if field != "address" {
				wantEqual(t, "the verdict's start", why.Verdict[:len(field)+len(value)+18], fmt.Sprintf("The %s %q is banned,", map[string]string{"client_id": "client id", "user": "user"}[field], value))
				b.connect("other", login("bob")).Disconnect()
			}
			b.apiWant("GET /sessions/stolen/why", 200, "under the ban "+made.ID)
			wantEqual(t, "the ban", apiCall[api.BanPage](b, "GET /bans?client_id=stolen&user=alice&address=127.0.0.1").Bans[0], made.Ban)
			b.apiWant("GET /bans?client_id=other&user=bob&address=192.0.2.1", 200, `"total":0`)

			b.apiChange("DELETE /bans/"+made.ID, value, "delete ban")
			b.connect("stolen", login("alice")).Disconnect()
			b.apiWant("DELETE /bans/"+made.ID, 404, "no ban")
		})
	}
}

func TestABanGoesByTheUserThatATokenNames(t *testing.T) {
	t.Parallel()
	b := startBroker(t, withKeySet(t))
	b.apiWant(`POST /bans {"user":"any"}`, 200, "") // the name in its CONNECT
	c := b.connect("c", issued(t, "good", nil))
	b.apiWant(`POST /bans {"user":"carol"}`, 200, `"disconnected":1`)
	c.ExpectDisconnect(codec.NotAuthorized)
	b.expectRefused(codec.Banned, "d", issued(t, "good", nil))
}

func TestABanGoesByTheUserThatACertificateNames(t *testing.T) {
	t.Parallel()
	ca := testcerts.New(t)
	b := startWithScheme(t, "tls", func(c *engine.Config) { c.TLS.ClientCAFile = ca.File })
	alice := b.ca.ClientConfig(ca.Client("alice"))
	c := b.dialSecurely("c", alice)
	_, err := b.Ban(api.Ban{User: "alice"})
	failOn(t, err)
	c.ExpectDisconnect(codec.NotAuthorized)
	b.wantAdmitted(t, alice, false)
	b.wantAdmitted(t, b.ca.ClientConfig(ca.Client("bob")), true)
	b.awaitMetric(closedFor("banned"), 2)
}

func TestABanGoesByTheAddressBehindAProxy(t *testing.T) {
	t.Parallel()
	b := startWithScheme(t, "tcp", proxyFrom("127.0.0.1"), func(c *engine.Config) { c.Admin.Token = "a token from the settings" })
	from := func(source string) *mqtttest.Client { return b.over(b.proxied(b.socket(), 2, source)) }
	inside, outside := from("192.0.2.7:1").Connect("inside"), from("192.0.3.7:1").Connect("outside")
	b.apiWant(`POST /bans {"address":"::ffff:192.0.2.0/120"}`, 200, `"address":"192.0.2.0/24"`)
	b.apiWant(`POST /bans {"address":"2001:db8::/32"}`, 200, `"disconnected":0`)
	b.apiWant(`POST /bans {"address":"127.0.0.1"}`, 200, `"disconnected":0`) // the proxy's own
	inside.ExpectDisconnect(codec.NotAuthorized)
	outside.Ping()
	for _, source := range []string{"192.0.2.8:1", "[::ffff:192.0.2.9]:1", "[2001:db8:1::1]:1"} {
		c := from(source)
		c.SendConnect("another")
		c.ExpectReason(codec.CONNACK, codec.Banned)
	}
	from("[2001:db9::1]:1").Connect("another")
}

func TestAHandshakeUnderWayDoesNotOutrunABan(t *testing.T) {
	t.Parallel()
	asked, answer := make(chan struct{}), make(chan struct{})
	b := startBroker(t, func(c *engine.Config) {
		c.Hooks.Authenticate = func(context.Context, engine.Login) (string, error) {
			asked <- struct{}{}
			<-answer
			return "dev", nil
		}
	})
	for _, ban := range []api.Ban{{ClientID: "c"}, {User: "dev"}, {Address: "127.0.0.1"}} {
		c := b.dial()
		c.SendConnect("c")
		<-asked
		made, err := b.Ban(ban)
		answer <- struct{}{}
		failOn(t, err)
		c.ExpectReason(codec.CONNACK, codec.Banned)
		failOn(t, b.Unban(made.ID))
	}
}

func TestABanDiscardsADelayedWillAndEndsByItself(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	c := b.connect("c", mqtttest.Persistent, mqtttest.Will(mqtttest.Message{Topic: "door", Payload: "open", Retain: true}), mqtttest.WillDelay(600))
	failOn(t, b.Disconnect("c"))
	c.ExpectDisconnect(codec.AdministrativeAction)
	if b.apiSession("c").Will == nil || !errors.Is(b.Disconnect("c"), engine.ErrNotConnected) || !errors.Is(b.Disconnect("nobody"), engine.ErrNotConnected) {
		t.Fatal("the will has gone, or a client that is away was disconnected")
	}
	lasting, err := b.Ban(api.Ban{ClientID: "c"})
	failOn(t, err)
	if b.crash(); b.apiSession("c").Will != nil {
		t.Error("the will is still there")
	}
	brief := apiCall[api.Banned](b, `POST /bans {"client_id":"c","for":"20ms"}`)
	wantEqual(t, "the id of the ban that replaces it", brief.ID, lasting.ID)
	b.awaitLog("bans have ended", "bans=1")
	b.connect("c").Disconnect()
	if b.crash(); b.metric(`weir_bans{kind="client_id"}`) != 0 || !errors.Is(b.Unban(brief.ID), engine.ErrNoBan) {
		t.Error("the ban is still stored")
	}
	b.stop()
	if _, err := b.Ban(api.Ban{User: "u"}); !errors.Is(err, engine.ErrClosed) {
		t.Errorf("a ban after the end: %v", err)
	}
}

func TestABadBanChangesNothing(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	for body, cause := range map[string]string{
		`{}`: "exactly one", `{"user":"a","client_id":"b"}`: "exactly one", `{"user":"$local"}`: "user: ", `{"client_id":"a\u0000"}`: "client_id: ",
		`{"address":"example.com"}`: "address: ", `{"address":"10.1.2.3/8"}`: "write 10.0.0.0/8", `{"address":"10.0.0.1:80"}`: "address: ",
		`{"user":"a","for":""}`: "for: ", `{"user":"a","for":"-1h"}`: "for: ", `{"user":"a","for":3600}`: "for", `{"user":"a","until":"x"}`: "unknown field",
		fmt.Sprintf(`{"user":"a","note":"%01025d"}`, 0): "note: ",
	} {
		b.apiWant("POST /bans "+body, 400, cause)
	}
	b.apiWant("GET /bans?address=10.0.0.0/8", 400, "address: ")
	if _, err := b.Ban(api.Ban{User: "a", ExpiresAt: time.Now().Add(-time.Second)}); err == nil || len(b.Bans()) > 0 {
		t.Errorf("got %v, and the bans are %v", err, b.Bans())
	}
}

func TestAUsersConnectionsAreKickedAndItsSessionsDeleted(t *testing.T) {
	t.Parallel()
	b := startBroker(t, secured(t, ""))
	other := b.connect("b", login("bob"))
	var own []*mqtttest.Client
	for i := range 5 {
		own = append(own, b.connect(fmt.Sprint("a", i), login("alice"), mqtttest.Persistent))
	}
	b.apiWant("POST /kick?user=alice", 200, `"disconnected":5`)
	for _, c := range own {
		c.ExpectDisconnect(codec.AdministrativeAction)
	}
	b.awaitLog("action=kick", "user=alice", "disconnected=5")
	back := b.connect("a0", login("alice"), mqtttest.Persistent)
	b.apiWant("DELETE /sessions?user=alice&dry_run=true", 200, `"sessions":5`)
	back.Ping()
	for _, line := range []string{"POST /kick", "POST /kick?user=$local", "DELETE /sessions?user=$local", "DELETE /sessions?client_id=*"} {
		b.apiWant(line, 400, "user")
	}
	b.apiWant("DELETE /sessions?user=alice", 200, `"sessions":5`)
	back.ExpectDisconnect(codec.AdministrativeAction)
	other.Ping()
	b.crash()
	wantEqual(t, "what is left", b.apiList("user=alice"), "")
}
