package engine_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine"
	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/access/passwords"
	"github.com/weirmq/weir/engine/internal/testkit/mqtttest"
)

func withStoredUsers(c *engine.Config) { c.Auth.Users = true }

// startWithUsers stores admin, who may do anything, and dev-3 and dev-4, who have the role device.
func startWithUsers(tb testing.TB, configure ...func(*engine.Config)) *testBroker {
	tb.Helper()
	b := startBroker(tb, append(configure, withStoredUsers)...)
	b.putRole("all", "readwrite #")
	b.putRole("device", "readwrite fleet/%u/#", "read news/#")
	b.putUsers(storedUser("admin", "all"), storedUser("dev-3", "device"), storedUser("dev-4", "device"))
	return b
}

func storedUser(name string, roles ...string) api.UserChange {
	return api.UserChange{Name: name, Hash: new(testHash()), Roles: roles}
}

func (b *testBroker) putUsers(changes ...api.UserChange) api.Effect {
	b.tb.Helper()
	done, err := b.PutUsers(b.tb.Context(), changes...)
	if err != nil {
		b.tb.Fatal(err)
	}
	return done.Effect
}

// putRole takes rules such as "read a/#".
func (b *testBroker) putRole(name string, lines ...string) api.Effect {
	b.tb.Helper()
	var rules []api.Rule
	for _, line := range lines {
		access, filter, _ := strings.Cut(line, " ")
		rules = append(rules, api.Rule{Access: access, Filter: filter})
	}
	done, err := b.PutRole(name, rules...)
	if err != nil {
		b.tb.Fatal(err)
	}
	return done.Effect
}

func TestAStoredUserMayDoWhatItsRolesAllowAndNothingElse(t *testing.T) {
	t.Parallel()
	b := startWithUsers(t, func(c *engine.Config) { c.Auth.ACLFile = writeFile(t, "pattern readwrite #\nuser dev-3\ntopic #\n") })
	b.putRole("careful", "deny news/secret")
	b.putUsers(api.UserChange{Name: "dev-3", Roles: []string{"device", "careful"}}, storedUser("idle"))
	b.crash()
	b.expectRefused(codec.NotAuthorized, "anonymous")
	b.expectRefused(codec.BadUserNameOrPassword, "c", login("nobody"))
	b.expectRefused(codec.BadUserNameOrPassword, "c", loginWith("dev-3", "wrong"))
	device := b.subscriber("dev-3", "#", 1, login("dev-3"))
	b.publishAsAdmin("fleet/dev-4/a", "news/secret", "news/a", "other", "fleet/dev-3/a")
	receiveTopics(t, device, "news/a", "fleet/dev-3/a")
	expectPublishDenied(t, device, "news/a")
	expectPublishDenied(t, b.connect("idle", login("idle")), "fleet/idle/a")
	wantEqual(t, "users", b.metric("weir_users"), 4)
}

func TestAChangeToAUserHoldsForItsConnectionsAtOnce(t *testing.T) {
	t.Parallel()
	b := startWithUsers(t)
	other := b.connect("dev-4", login("dev-4"))
	for _, step := range []struct {
		change  string
		refusal codec.Reason
	}{
		{`PUT /users/dev-3 {"disabled": true}`, codec.NotAuthorized},
		{`PUT /users/dev-3 {"client_id": "%u-*"}`, codec.NotAuthorized},
		{`PUT /users/dev-3 {"password": "another"}`, codec.BadUserNameOrPassword},
		{`PUT /users/dev-3 {"hash": ""}`, codec.BadUserNameOrPassword},
		{`DELETE /users/dev-3`, codec.BadUserNameOrPassword},
	} {
		b.putUsers(api.UserChange{Name: "dev-3", Hash: new(testHash()), ClientID: new(""), Disabled: new(false)})
		first, second := b.connect("dev-3", login("dev-3")), b.connect("spare", login("dev-3"))
		b.apiWant(step.change, http.StatusOK, `"sessions":2,"disconnected":2`)
		first.ExpectDisconnect(codec.NotAuthorized)
		second.ExpectDisconnect(codec.NotAuthorized)
		b.expectRefused(step.refusal, "dev-3", login("dev-3"))
	}
	other.Ping()
	if log := b.log.String(); strings.Contains(log, "another\"") || strings.Contains(log, testHash()) {
		t.Error("the log has a password or a hash")
	}
}

func TestSettingTheSamePasswordAgainDisconnectsNobody(t *testing.T) {
	t.Parallel()
	b := startWithUsers(t)
	set := func(scheme, password string) int {
		return b.putUsers(api.UserChange{Name: "dev-3", Scheme: scheme, Password: &password}).Disconnected
	}
	set("", "at first")
	b.connect("dev-3", loginWith("dev-3", "at first"))
	for _, scheme := range passwords.Schemes {
		wantEqual(t, "disconnected by another password or scheme", set(scheme, "secret"), 1)
		device := b.connect("dev-3", loginWith("dev-3", "secret"))
		wantEqual(t, "disconnected by the same with "+scheme, set(scheme, "secret"), 0)
		device.Ping()
	}
	set("", "secret")
	set("", "secret\x00longer")
	b.expectRefused(codec.BadUserNameOrPassword, "dev-3", loginWith("dev-3", "secret"))
}

func TestAChangeToARoleTouchesItsHoldersOnlineAndOffline(t *testing.T) {
	t.Parallel()
	b := startWithUsers(t)
	b.connect("admin", login("admin"))
	online := b.subscriber("dev-3", "#", 1, login("dev-3"))
	b.subscriber("dev-4", "#", 1, login("dev-4"), mqtttest.Persistent).Disconnect()
	b.publishAsAdmin("news/before", "fleet/dev-4/before", "alerts/before")
	receiveTopics(t, online, "news/before")

	wantEqual(t, "the effect", b.putRole("device", "read fleet/%u/#", "read alerts/#"), api.Effect{Sessions: 2})
	expectPublishDenied(t, online, "fleet/dev-3/a")
	b.publishAsAdmin("news/after", "alerts/after")
	receiveTopics(t, online, "alerts/after")
	b.crash()
	b.publishAsAdmin("news/last", "alerts/last")
	back := b.connect("dev-4", login("dev-4"), mqtttest.Persistent)
	receiveTopics(t, back, "fleet/dev-4/before", "alerts/after", "alerts/last")

	back.Ping()
	b.apiWant("DELETE /roles/device", http.StatusOK, `"users":2`)
	b.publishAsAdmin("alerts/none")
	b.putRole("device", "read end")
	b.publishAsAdmin("end")
	receiveTopics(t, back, "end")
}

func TestADisabledUsersSessionQueuesAndADeletedOnesDoesNot(t *testing.T) {
	t.Parallel()
	b := startWithUsers(t)
	watcher := b.subscriber("admin", "fleet/#", 1, login("admin"))
	for _, name := range []string{"dev-3", "dev-4"} {
		b.subscriber(name, "#", 1, login(name), mqtttest.Persistent, mqtttest.Will(mqtttest.Message{Topic: "fleet/" + name + "/will", QoS: 1}))
	}
	b.apiWant(`PUT /users/dev-3 {"disabled": true}`, http.StatusOK, `"disconnected":1`)
	b.apiWant(`DELETE /users/dev-4`, http.StatusOK, `"disconnected":1`)
	b.publishAsAdmin("fleet/no-wills", "news/1")
	receiveTopics(t, watcher, "fleet/no-wills")
	b.restart()
	b.publishAsAdmin("news/2")
	wantEqual(t, "the deleted user's queue", b.apiSession("dev-4").QueuedMessages, 0)
	b.putUsers(api.UserChange{Name: "dev-3", Disabled: new(false)})
	receiveTopics(t, b.connect("dev-3", login("dev-3"), mqtttest.Persistent), "news/1", "news/2")
}

func TestARetainedValueIsWithheldWhileItsStoredPublisherMayNotWriteIt(t *testing.T) {
	t.Parallel()
	b := startWithUsers(t, withKeySet(t), func(c *engine.Config) {
		c.Auth.JWT.RolesClaim, c.Auth.ACLFile = "roles", writeFile(t, "")
	})
	retain(b.connect("dev-3", login("dev-3")), "fleet/dev-3/a", "fleet/dev-3/a", 1)
	retain(b.connect("c", issued(t, "good", jwt.MapClaims{"roles": []string{"all"}})), "fleet/z", "fleet/z", 1)
	for _, step := range []struct {
		change string
		sent   []string
	}{
		{`GET /status`, []string{"fleet/dev-3/a"}},
		{`PUT /users/dev-3 {"disabled": true}`, nil},
		{`PUT /users/dev-3 {"disabled": false}`, []string{"fleet/dev-3/a"}},
		{`PUT /roles/device {"rules": []}`, nil},
		{`PUT /users/dev-3 {"roles": ["all"]}`, []string{"fleet/dev-3/a"}},
		{`DELETE /users/dev-3`, nil},
	} {
		b.apiWant(step.change, http.StatusOK, "")
		c := b.subscriber("admin", "fleet/#", 0, login("admin"))
		receiveTopics(t, c, append(step.sent, "fleet/z")...)
		c.Disconnect()
	}
}

func TestATokensUserIsHeldToTheStoreByName(t *testing.T) {
	t.Parallel()
	b := startWithUsers(t, withKeySet(t))
	b.putUsers(api.UserChange{Name: "carol", Roles: []string{"all"}})
	c := b.connect("c", issued(t, "good", nil))
	c.Publish("anything", "", 1)
	b.putUsers(api.UserChange{Name: "carol", Roles: []string{"device"}})
	expectPublishDenied(t, c, "anything")
	c.Publish("fleet/carol/a", "", 1)
	b.expectRefused(codec.BadUserNameOrPassword, "d", loginWith("carol", ""))
	b.apiWant("DELETE /users/carol", http.StatusOK, `"disconnected":1`)
	c.ExpectDisconnect(codec.NotAuthorized)
	b.restart()
	b.expectRefused(codec.NotAuthorized, "c", issued(t, "good", nil))
}

func TestAUserThatOnlyOthersVouchForNeedsRulesFromSomewhere(t *testing.T) {
	t.Parallel()
	p := newProvider(t, nil, saying(http.StatusOK, `{"result": "allow", "roles": null}`))
	b := startWithUsers(t, withKeySet(t), p.asService, beside(engine.ListenerAccess{ACLFile: "none"}))
	for id, credentials := range map[string]mqtttest.Option{"token": issued(t, "good", nil), "service": login("dave")} {
		b.expectRefused(codec.NotAuthorized, id, credentials)
		b.dialBeside().Connect(id, credentials).Publish("anything", "", 1)
	}
	b.awaitLog("is not stored", "auth.acl_file")

	b.config.Auth.ACLFile = writeFile(t, "pattern readwrite #")
	b.reload()
	c := b.subscriber("c", "news/#", 1, login("dave"), mqtttest.Persistent)
	b.config.Auth.ACLFile = ""
	b.reload()
	c.ExpectDisconnect(codec.NotAuthorized)
	b.publishAsAdmin("news/meanwhile")
	b.putUsers(api.UserChange{Name: "dave", Roles: []string{"device"}})
	receiveTopics(t, b.connect("c", login("dave"), mqtttest.Persistent), "news/meanwhile")
}

func TestRightsFromATokenStayWithItsSession(t *testing.T) {
	t.Parallel()
	b := startWithUsers(t, withKeySet(t), func(c *engine.Config) { c.Auth.JWT.RolesClaim, c.Auth.JWT.RulesClaim = "roles", "rules" })
	token := issued(t, "good", jwt.MapClaims{"roles": []string{"device", "later"}, "rules": []api.Rule{{Access: "read", Filter: "own/%c"}}})
	c := b.subscriber("c", "#", 1, token, mqtttest.Persistent)
	expectPublishDenied(t, c, "own/c")
	c.Disconnect()
	b.publishAsAdmin("other", "own/c", "fleet/carol/a")
	b.crash()
	b.publishAsAdmin("other", "later/missed", "news/a")
	b.restart()
	wantEqual(t, "the effect", b.putRole("later", "read later/#"), api.Effect{Sessions: 1})
	b.publishAsAdmin("other", "later/a")
	wantEqual(t, "the queue", b.apiSession("c").QueuedMessages, 4)
	c = b.connect("c", token, mqtttest.Persistent)
	receiveTopics(t, c, "own/c", "fleet/carol/a", "news/a", "later/a")
	c.Disconnect()

	b.publishAsAdmin("news/queued", "own/c")
	narrower := issued(t, "good", jwt.MapClaims{"rules": []api.Rule{{Access: "read", Filter: "own/%c"}}})
	receiveTopics(t, b.connect("c", narrower, mqtttest.Persistent), "own/c")
	wantEqual(t, "the effect", b.putRole("later"), api.Effect{})
}

func TestAUserWinsTheClientIDThatIsItsName(t *testing.T) {
	t.Parallel()
	b := startBroker(t, secured(t, ""), withKeySet(t))
	for name, credentials := range map[string]mqtttest.Option{"alice": login("alice"), "carol": issued(t, "good", nil)} {
		squatter := b.subscriber(name, "planted", 1, login("bob"), mqtttest.Persistent)
		owner := b.dial()
		owner.SendConnect(name, credentials, mqtttest.Persistent)
		owner.ExpectReason(codec.CONNACK, codec.Success)
		squatter.ExpectDisconnect(codec.SessionTakenOver)
		if s := b.apiSession(name); s.User != name || s.SubscriptionCount != 0 {
			t.Errorf("the session of %s is %+v", name, s.Summary)
		}
		b.expectRefused(codec.NotAuthorized, name, login("bob"))
		owner.Ping()
	}
	b.crash()
	b.expectRefused(codec.NotAuthorized, "alice", login("bob"))
}

func TestTheClosestBindingWinsAClientID(t *testing.T) {
	t.Parallel()
	b := startWithUsers(t)
	bound := func(name, pattern string) api.UserChange {
		return api.UserChange{Name: name, Hash: new(testHash()), ClientID: &pattern}
	}
	b.putUsers(bound("wide", "dev-*"), bound("as-wide", "*ev-4"), bound("dev", "%u-4*"), bound("exact", "dev-4"), bound("*", "%u"))
	b.expectRefused(codec.NotAuthorized, "free", login("*"))
	b.expectRefused(codec.NotAuthorized, "free", login("wide"))
	weaker := []string{}
	for _, name := range []string{"dev-3", "wide", "dev", "exact", "dev-4"} {
		b.connect("dev-4", login(name), mqtttest.Persistent).Disconnect()
		for _, loser := range weaker {
			b.expectRefused(codec.NotAuthorized, "dev-4", login(loser))
		}
		if name == "wide" {
			b.expectRefused(codec.NotAuthorized, "dev-4", login("as-wide"))
		}
		weaker = append(weaker, name)
	}
	b.putUsers(api.UserChange{Name: "dev-4", Disabled: new(true)})
	b.connect("dev-4", login("exact"))
}

func TestABindingToAnyIDWinsNone(t *testing.T) {
	t.Parallel()
	b := startWithUsers(t)
	b.putUsers(api.UserChange{Name: "dev-3", ClientID: new("*")})
	backend := b.connect("backend", login("admin"), mqtttest.Persistent)
	b.expectRefused(codec.NotAuthorized, "backend", login("dev-3"))
	backend.Ping()
}

func TestTheSuccessorOfADeletedUserWinsItsID(t *testing.T) {
	t.Parallel()
	b := startWithUsers(t)
	b.connect("dev-4", login("dev-4"), mqtttest.Persistent).Disconnect()
	b.apiWant("DELETE /users/dev-4", http.StatusOK, "")
	b.putUsers(api.UserChange{Name: "dev-3", ClientID: new("dev-*")}, api.UserChange{Name: "successor", Hash: new(testHash()), ClientID: new("dev-4")})
	b.expectRefused(codec.NotAuthorized, "dev-4", login("dev-3"))
	b.connect("dev-4", login("successor"))
}

func TestAStoredUserHidesTheFilesUser(t *testing.T) {
	t.Parallel()
	b := startWithUsers(t, secured(t, ""))
	b.awaitLog("roles bind only stored users")
	alice, bob := b.connect("alice", login("alice")), b.connect("bob", login("bob"))
	bob.Publish("anything", "", 1)
	wantEqual(t, "the same hash", b.putUsers(storedUser("alice", "device"), api.UserChange{Name: "bob"}), api.Effect{Sessions: 2})
	expectPublishDenied(t, bob, "anything")
	b.putUsers(api.UserChange{Name: "alice", Password: new("stored")})
	alice.ExpectDisconnect(codec.NotAuthorized)
	b.expectRefused(codec.BadUserNameOrPassword, "alice", login("alice"))
	b.connect("alice", loginWith("alice", "stored"))
	b.apiWant("DELETE /users/alice", http.StatusOK, `"in_password_file":true`)
	b.connect("alice", login("alice")).Publish("anything", "", 1)
}

func TestAStoredUserLogsInBySCRAM(t *testing.T) {
	t.Parallel()
	b := startBroker(t, withStoredUsers)
	b.putUsers(api.UserChange{Name: "dev-3", Password: new(testPassword), Scheme: "scram-sha-256"}, api.UserChange{Name: "dev-4", Password: new(testPassword)})
	b.restart()
	c := b.connectBySCRAM(t, "c", "dev-3")
	for _, user := range []string{"dev-4", "nobody"} {
		s := newSCRAM(t, b.dial(), user, testPassword)
		s.sendConnect("d")
		s.ExpectReason(codec.CONNACK, codec.BadUserNameOrPassword)
	}
	b.putUsers(api.UserChange{Name: "dev-3", Password: new("another")})
	c.ExpectDisconnect(codec.NotAuthorized)
}

func TestAReloadTurnsStoredUsersOffAndOn(t *testing.T) {
	t.Parallel()
	b := startWithUsers(t, secured(t, ""))
	device := b.connect("dev-3", login("dev-3"))
	wantEqual(t, "a reload that changes nothing", func() api.Effect { b.reload(); return b.putUsers(storedUser("dev-3")) }(), api.Effect{Sessions: 1})
	b.config.Auth.Users = false
	b.reload()
	device.ExpectDisconnect(codec.NotAuthorized)
	b.apiWant("GET /users", http.StatusConflict, "auth.users")
	if _, err := b.PutRole("r"); !errors.Is(err, engine.ErrUsersOff) {
		t.Errorf("got %v", err)
	}
	bob := b.connect("bob", login("bob"))
	b.config.Auth.Users = true
	b.reload()
	b.connect("dev-3", login("dev-3"))
	b.putUsers(api.UserChange{Name: "bob", Disabled: new(true)})
	bob.ExpectDisconnect(codec.NotAuthorized)
}

func TestABadChangeNamesItsFieldAndChangesNothing(t *testing.T) {
	t.Parallel()
	b := startWithUsers(t)
	for line, cause := range map[string]string{
		`PUT /users/a {"password": ""}`:                                        "password:",
		`PUT /users/a {"password": "p", "hash": "h"}`:                          "password:",
		`PUT /users/a {"hash": "plain-SECRET"}`:                                "hash:",
		`PUT /users/a {"password": "p", "scheme": "md5"}`:                      "scheme:",
		`PUT /users/a {"password": "\u0007", "scheme": "scram-sha-256"}`:       "password:",
		`PUT /users/a {"roles": ["devcie"]}`:                                   "roles:",
		`PUT /users/a {"roles": "device"}`:                                     "roles",
		`PUT /users/a {"client_id": "a\u0000"}`:                                "client_id:",
		`PUT /users/a {"name": "b"}`:                                           "name:",
		`PUT /users/$local {}`:                                                 "name:",
		`PUT /users/a?mode=new {}`:                                             "mode:",
		`POST /users [{"name": "a"}, {"name": "a"}]`:                           `user 2, \"a\": name:`,
		`POST /users [{"name": "a"}, {"password": "p"}]`:                       `user 2, \"\": name:`,
		`POST /users [{"name": "a"}, {"name": "b", "hash": "$7$"}]`:            `user 2, \"b\": hash:`,
		`PUT /roles/device {}`:                                                 "rules:",
		`PUT /roles/device {"rules": [{"access": "all", "filter": "a"}]}`:      "rules[0].access:",
		`PUT /roles/device {"rules": [{"access": "read", "filter": "a/#/b"}]}`: "rules[0].filter:",
		`PUT /roles/device {"rules": [{"access": "read"}]}`:                    "rules[0].filter:",
	} {
		if body := wantAnswer(t, b.apiOpen(line), http.StatusBadRequest, cause); strings.Contains(string(body), "SECRET") {
			t.Errorf("%s has the password", body)
		}
	}
	b.apiWant(`POST /users?mode=add [{"name": "a"}, {"name": "dev-3"}]`, http.StatusConflict, "dev-3")
	b.apiWant(`PUT /users/a?mode=change {"disabled": true}`, http.StatusNotFound, "no stored user")
	b.apiWant(`DELETE /roles/a`, http.StatusNotFound, "no role")
	b.crash()
	b.apiWant("GET /users", http.StatusOK, `"total":3`)
	b.apiWant("GET /roles/device", http.StatusOK, `{"access":"read","filter":"news/#"}],"users":2}`)
}

func TestUsersAndRolesAreListedInPages(t *testing.T) {
	t.Parallel()
	b := startWithUsers(t)
	b.apiChange(`POST /users [{"name": "Dev/5", "password": "p", "disabled": true}, {"name": "dev-4", "client_id": "%u"}]`, `"added":1,"changed":1`, "put_users")
	for query, want := range map[string]string{
		"limit=2": "Dev/5 admin of 4, then admin", "limit=2&after=admin": "dev-3 dev-4 of 4, then ", "role=device&limit=1": "dev-3 of 2, then dev-3",
		"search=dEV&after=Dev/5": "dev-3 dev-4 of 3, then ", "disabled=true": "Dev/5 of 1, then ", "search=none": "of 0, then ",
	} {
		page, got := apiCall[api.UserPage](b, "GET /users?"+query), ""
		for _, u := range page.Users {
			got += u.Name + " "
		}
		wantEqual(t, query, fmt.Sprintf("%sof %d, then %s", got, page.Total, page.NextAfter), want)
	}
	b.apiWant("GET /users/Dev%2F5", http.StatusOK, `{"name":"Dev/5","has_password":true,"roles":[],"disabled":true}`)
	b.apiWant("GET /users/-?name=dev-4", http.StatusOK, `{"name":"dev-4","has_password":true,"roles":["device"],"client_id":"%u","disabled":false}`)
	b.apiWant("GET /roles?limit=1", http.StatusOK, `"users":1}],"total":2,"next_after":"all"`)
	b.apiWant("GET /roles?search=DEV", http.StatusOK, `"users":2}],"total":1}`)
}

func TestAnImportThatHashesHoldsUpNoLoginOrChange(t *testing.T) {
	t.Parallel()
	b := startWithUsers(t, func(c *engine.Config) { c.Auth.MaxHashes = 1 })
	many := make([]api.UserChange, 50_000) // minutes of hashing
	for i := range many {
		many[i] = api.UserChange{Name: fmt.Sprint("new-", i), Password: new("p")}
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	result := make(chan error)
	go func() {
		_, err := b.PutUsers(ctx, many...)
		result <- err
	}()
	hashing := func() bool {
		stacks := make([]byte, 1<<22)
		return strings.Contains(string(stacks[:runtime.Stack(stacks, true)]), "accounts.(*Batch).hash")
	}
	if !eventually(hashing) {
		t.Fatal("the import has not begun")
	}
	b.connect("dev-3", login("dev-3"))
	b.putUsers(api.UserChange{Name: "late", Password: new("p")})
	b.connect("late", loginWith("late", "p"))
	cancel()
	if err := <-result; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	wantEqual(t, "users", b.metric("weir_users"), 4)
}

// BenchmarkChangeOneUser changes the roles of a connected user, with a sync, among many users.
func BenchmarkChangeOneUser(bench *testing.B) {
	for _, users := range []int{20_000, 200_000} {
		bench.Run(fmt.Sprint(users), func(bench *testing.B) {
			b := startWithUsers(bench, func(c *engine.Config) { c.Logger = slog.New(slog.DiscardHandler) })
			many := make([]api.UserChange, users)
			for i := range many {
				many[i] = storedUser(fmt.Sprintf("device-%06d", i), "device")
			}
			b.putUsers(many...)
			b.restart() // so that no checkpoint of the import is under way
			b.subscriber("dev-3", "#", 1, login("dev-3"), mqtttest.Persistent)
			roles := [][]string{{"all"}, {"device"}}
			bench.ReportAllocs()
			for i := 0; bench.Loop(); i++ {
				if effect := b.putUsers(api.UserChange{Name: "dev-3", Roles: roles[i%2]}); effect.Sessions != 1 {
					bench.Fatalf("the change touched %d sessions", effect.Sessions)
				}
			}
		})
	}
}
