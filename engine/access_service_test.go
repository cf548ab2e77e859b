package engine_test

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine"
	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/testkit/mqtttest"
	"github.com/weirmq/weir/engine/internal/testkit/testcerts"
)

// provider is an HTTP server on loopback whose answers a test changes as it goes.
type provider struct {
	*httptest.Server
	handler  atomic.Pointer[http.HandlerFunc]
	requests atomic.Int64

	mu     sync.Mutex
	body   map[string]string
	header http.Header
}

// newProvider speaks TLS if it is given a CA.
func newProvider(t *testing.T, ca *testcerts.CA, handler http.HandlerFunc) *provider {
	p := new(provider)
	p.serve(handler)
	p.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		content, _ := io.ReadAll(r.Body)
		p.mu.Lock()
		p.body, p.header = nil, r.Header
		_ = json.Unmarshal(content, &p.body) // a GET has none
		p.mu.Unlock()
		p.requests.Add(1)
		(*p.handler.Load())(w, r)
	}))
	p.Config.ErrorLog = log.New(io.Discard, "", 0)
	if ca == nil {
		p.Start()
	} else {
		p.TLS = &tls.Config{Certificates: []tls.Certificate{ca.Server().TLS}}
		p.StartTLS()
	}
	t.Cleanup(p.Close)
	return p
}

func (p *provider) serve(handler http.HandlerFunc) { p.handler.Store(&handler) }

func (p *provider) last() (map[string]string, http.Header) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.body, p.header
}

func (p *provider) wantRequests(t *testing.T, want int64) {
	t.Helper()
	if got := p.requests.Load(); got != want {
		t.Fatalf("the server has had %d requests, want %d", got, want)
	}
}

func (p *provider) awaitRequests(t *testing.T, want int64) {
	t.Helper()
	eventually(func() bool { return p.requests.Load() >= want })
	p.wantRequests(t, want)
}

func (p *provider) asService(c *engine.Config) { c.Auth.HTTP.URL = p.URL + "/login?key=URL-SECRET" }

func saying(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// heldUntil answers once release is closed.
func heldUntil(release <-chan struct{}, then http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-release:
			then(w, r)
		case <-r.Context().Done():
		}
	}
}

var (
	serviceAllows = saying(http.StatusOK, `{"result": "allow", "more": 1}`)
	serviceDenies = saying(http.StatusOK, `{"result": "deny", "roles": 7}`)
	providerDown  = saying(http.StatusServiceUnavailable, "")
)

func TestTheServiceIsToldOfALoginAndDecidesIt(t *testing.T) {
	t.Parallel()
	ca := testcerts.New(t)
	p := newProvider(t, ca, serviceAllows)
	b := startBroker(t, p.asService, func(c *engine.Config) {
		c.Auth.HTTP.Headers = map[string]string{"authorization": "Bearer HEADER-SECRET"}
	})
	b.expectRefused(codec.ServerUnavailable, "c", login("dev"))
	b.awaitLog("authentication_unavailable", "certificate")
	p.wantRequests(t, 0)

	b.config.Auth.HTTP.CAFile = ca.File
	b.reload()
	c := b.connect("c", login("dev"))
	body, header := p.last()
	want := map[string]string{"client_id": "c", "user": "dev", "password": testPassword, "remote": c.Conn.LocalAddr().String(), "listener": "127.0.0.1:0", "protocol": codec.V5.String()}
	if fmt.Sprint(body) != fmt.Sprint(want) || header.Get("Authorization") != "Bearer HEADER-SECRET" || header.Get("Content-Type") != "application/json" {
		t.Errorf("the service got %v with %v", body, header)
	}
	b.connect("binary", loginWith("dev", "\xff\x00")).Disconnect()
	if body, _ := p.last(); body["password"] != "" || body["password_base64"] != "/wA=" {
		t.Errorf("the service got %v", body)
	}
	p.serve(serviceDenies)
	b.expectRefused(codec.BadUserNameOrPassword, "binary", loginWith("dev", "\xfe\x00"))
	b.awaitLog("authentication_failed", "has denied")
	b.awaitMetric(`weir_auth_attempts_total{method="http",result="ok"}`, 2)
	b.awaitMetric(`weir_auth_http_requests_total{result="deny"}`, 1)

	b.reload()
	c.Ping()
	b.config.Auth.HTTP.URL = p.URL + "/another"
	b.reload()
	c.ExpectDisconnect(codec.NotAuthorized)
	if _, page := b.get("/metrics"); strings.Contains(page+b.log.String(), "SECRET") {
		t.Error("a secret is in the log or the metrics")
	}
}

func TestAServiceThatFailsIsNeverAWrongPassword(t *testing.T) {
	t.Parallel()
	elsewhere := newProvider(t, nil, serviceAllows)
	p := newProvider(t, nil, serviceAllows)
	b := startBroker(t, p.asService)
	allow := func(more string) http.HandlerFunc { return saying(http.StatusOK, `{"result": "allow", `+more+`}`) }
	failures := []struct {
		handler http.HandlerFunc
		cause   string
	}{
		{providerDown, "status is 503"},
		{saying(http.StatusForbidden, `{"result": "deny"}`), "status is 403"},
		{saying(http.StatusNoContent, ""), "status is 204"},
		{http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect).ServeHTTP, "redirects"},
		{saying(http.StatusOK, "<html>"+testPassword), "not a JSON object"},
		{saying(http.StatusOK, `{"result": "ALLOW"}`), "not a JSON object"},
		{saying(http.StatusOK, `{"result": "allow"} {"result": "deny"}`), "not a JSON object"},
		{saying(http.StatusOK, `null`), "not a JSON object"},
		{allow(`"pad": "` + strings.Repeat("x", 64<<10) + `"`), "more than 65536 bytes"},
		{allow(`"user": "$local"`), "user is not a name"},
		{allow(`"user": 7`), "user is not a name"},
		{allow(`"roles": {}`), "roles: is neither"},
		{allow(`"rules": [{"access": "deny", "filter": "a/#/b"}]`), "rules[0]: filter"},
		{allow(`"rules": ["read a", {"access": "read", "filter": "a", "qos": 0}]`), "rules[1]: is neither"},
		{allow(`"expires": 3600`), "which has passed"},
		{allow(`"expires": 4000000000000`), "expires is neither"},
		{func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Length", "100")
			serviceAllows(w, r)
		}, "broke off"},
		{func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, "EOF"},
	}
	for i, failure := range failures {
		p.serve(failure.handler)
		b.expectRefused(codec.ServerUnavailable, fmt.Sprint("c", i), login("dev"))
		b.awaitLog(fmt.Sprintf("client=c%d ", i), "reason=authentication_unavailable", failure.cause)
	}
	elsewhere.wantRequests(t, 0)
	p.serve(serviceAllows)
	b.connect("c0", login("dev")).Disconnect() // no failure is cached

	p.serve(heldUntil(nil, nil))
	b.config.Limits.ConnectTimeout = time.Second // and so less than auth.http.timeout
	b.reload()
	old := b.dial()
	old.SendConnect("old", mqtttest.Version(codec.V311), login("dev"))
	if got := connackBytes(t, old); got != "\x20\x02\x00\x03" {
		t.Errorf("MQTT 3 got %q", got)
	}
	b.awaitLog("client=old", "no answer came in time")
	count := float64(len(failures) + 1)
	b.awaitMetric(`weir_connections_closed_total{reason="authentication_unavailable"}`, count)
	b.awaitMetric(`weir_auth_attempts_total{method="http",result="unavailable"}`, count)
	b.awaitMetric(`weir_auth_http_requests_total{result="failed"}`, count)
	b.awaitMetric(`weir_connections_closed_total{reason="authentication_failed"}`, 0)
	if strings.Contains(b.log.String(), "SECRET") {
		t.Error("a secret is in the log")
	}
}

func TestOnlyTheSameLoginIsAnsweredFromTheCache(t *testing.T) {
	t.Parallel()
	p := newProvider(t, nil, serviceAllows)
	b := startBroker(t, p.asService, func(c *engine.Config) { c.Listeners = []engine.ListenerConfig{{Address: "tcp://127.0.0.1:0"}} })
	b.connect("c", loginWith("dev", "word")).Disconnect()
	p.serve(serviceDenies)
	b.connect("c", loginWith("dev", "word")).Disconnect()
	b.awaitMetric("weir_auth_http_cache_hits_total", 1)
	b.expectRefused(codec.BadUserNameOrPassword, "c", loginWith("dev", "other"))
	b.expectRefused(codec.BadUserNameOrPassword, "c", loginWith("devw", "ord"))
	b.expectRefused(codec.BadUserNameOrPassword, "d", loginWith("dev", "word"))
	expectConnack(b.dialBeside(), codec.BadUserNameOrPassword, "c", loginWith("dev", "word"))
	p.wantRequests(t, 5)
	b.reload()
	b.expectRefused(codec.BadUserNameOrPassword, "c", loginWith("dev", "word"))
	p.serve(serviceAllows)
	b.connect("c", loginWith("dev", "word")).Disconnect() // a denial is not kept

	b.config.Auth.HTTP.Cache = 0
	b.reload()
	b.connect("c", loginWith("dev", "word")).Disconnect()
	b.connect("c", loginWith("dev", "word")).Disconnect()
	p.wantRequests(t, 9)
}

func TestEqualLoginsShareARequestToTheService(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	p := newProvider(t, nil, heldUntil(release, serviceAllows))
	b := startBroker(t, p.asService)
	waiting := b.sendLogins("same", "same", "same", "same", "same")
	p.awaitRequests(t, 1)
	waiting = append(waiting, b.sendLogins("other")...)
	p.awaitRequests(t, 2)
	close(release)
	for _, c := range waiting {
		c.ExpectReason(codec.CONNACK, codec.Success)
	}
	p.wantRequests(t, 2)
}

func (b *testBroker) sendLogins(users ...string) (clients []*mqtttest.Client) {
	for i, user := range users {
		clients = append(clients, b.dial())
		clients[i].SendConnect("", login(user))
	}
	return clients
}

func TestRequestsToTheServiceAreBounded(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	p := newProvider(t, nil, heldUntil(release, serviceAllows))
	b := startBroker(t, p.asService, func(c *engine.Config) { c.Auth.HTTP.MaxRequests = 2 })
	waiting := b.sendLogins("first", "second")
	p.awaitRequests(t, 2)
	b.config.Auth.HTTP.Timeout = 400 * time.Millisecond
	b.reload() // the bound holds across it
	b.expectRefused(codec.ServerUnavailable, "", login("third"))
	b.awaitLog("authentication_unavailable", "auth.http.max_requests")
	b.awaitMetric(`weir_auth_http_requests_total{result="not_sent"}`, 1)
	close(release)
	for _, c := range waiting {
		c.ExpectReason(codec.CONNACK, codec.Success)
	}
	p.wantRequests(t, 2)

	b.config.Auth.HTTP.Timeout, b.config.Limits.ConnectTimeout = time.Hour, 0
	b.reload()
	p.serve(heldUntil(nil, nil))
	b.dial().SendConnect("", login("last"))
	p.awaitRequests(t, 3)
	b.stop() // does not wait for the answer
}

func TestTheServiceNamesTheUserAndTheEnd(t *testing.T) {
	t.Parallel()
	p := newProvider(t, nil, serviceDenies)
	b := startBroker(t, p.asService, secured(t, "user real\ntopic read news"))
	p.serve(saying(http.StatusOK, `{"result": "allow", "user": "real", "roles": null, "expires": "2999-01-01T00:00:00Z"}`))
	c := b.connect("c", login("alias"))
	c.Subscribe("#", 1)
	b.publishAsAdmin("sport", "news")
	receiveTopics(t, c, "news")

	p.serve(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, `{"result": "allow", "expires": %.3f}`, float64(time.Now().UnixMilli()+700)/1000)
	})
	b.connect("brief", login("dev")).ExpectDisconnect(codec.NotAuthorized)
	p.serve(serviceDenies)
	b.expectRefused(codec.BadUserNameOrPassword, "brief", login("dev")) // the cache has ended too
}

func TestTokensAndKnownUsersNeverGoToTheService(t *testing.T) {
	t.Parallel()
	p := newProvider(t, nil, serviceAllows)
	b := startBroker(t, p.asService, secured(t, ""), withKeySet(t), beside(engine.ListenerAccess{PasswordFile: writeFile(t, passwordLines("own"))}))
	b.connect("a", login("alice")).Disconnect()
	b.expectRefused(codec.BadUserNameOrPassword, "a", loginWith("alice", "wrong"))
	b.connect("t", issued(t, "good", nil)).Disconnect()
	b.expectRefused(codec.BadUserNameOrPassword, "t", issued(t, "good", jwt.MapClaims{"exp": 1}))
	expectConnack(b.dialBeside(), codec.BadUserNameOrPassword, "d", login("dev"))
	p.wantRequests(t, 0)
	b.connect("d", login("dev")).Disconnect()
	b.connect("d", loginWith("dev", "eyes.of.blue")).Disconnect()
	p.wantRequests(t, 2)
}

func TestTheServiceBesideStoredUsers(t *testing.T) {
	t.Parallel()
	p := newProvider(t, nil, saying(http.StatusOK, `{"result": "allow", "roles": ["device"], "rules": ["read extra"]}`))
	b := startWithUsers(t, p.asService)
	b.connect("a", login("dev-3")).Disconnect()
	b.expectRefused(codec.BadUserNameOrPassword, "a", loginWith("dev-3", "wrong"))
	p.wantRequests(t, 0)

	b.putRole("sport", "read sport")
	b.putUsers(api.UserChange{Name: "listed", Roles: []string{"sport"}}, api.UserChange{Name: "off", Disabled: new(true)})
	b.expectRefused(codec.NotAuthorized, "off", login("off"))
	stranger, listed := b.connect("stranger", login("stranger")), b.connect("listed", login("listed"))
	stranger.Subscribe("#", 1)
	listed.Subscribe("#", 1)
	b.publishAsAdmin("fleet/dev-3/a", "fleet/stranger/a", "sport", "extra")
	receiveTopics(t, stranger, "fleet/stranger/a", "extra")
	receiveTopics(t, listed, "sport")
	b.publishAsAdmin("sport")
	receiveTopics(t, listed, "sport") // and not extra
}

func TestTheListenerDecidesOnAnonymousClientsBesideAService(t *testing.T) {
	t.Parallel()
	p := newProvider(t, nil, providerDown)
	b := startBroker(t, p.asService, beside(engine.ListenerAccess{AllowAnonymous: new(true)}))
	expectConnack(b.dialBeside(), codec.Success, "c")
	p.wantRequests(t, 0)
	expectConnack(b.dialBeside(), codec.ServerUnavailable, "c", login("dev"))
	p.serve(serviceDenies)
	expectConnack(b.dialBeside(), codec.BadUserNameOrPassword, "c", login("dev"))
	p.serve(serviceAllows)
	b.expectRefused(codec.NotAuthorized, "c")
	p.serve(saying(http.StatusOK, `{"result": "allow", "user": "known-by-its-id"}`))
	b.connect("d").Disconnect()
}

func TestAHookCanSayThatItCannotTell(t *testing.T) {
	t.Parallel()
	errs := map[string]error{"down": fmt.Errorf("no database: %w", engine.ErrUnavailable), "slow": context.DeadlineExceeded, "wrong": errors.New("no")}
	b := startBroker(t, hooked(engine.Hooks{Authenticate: func(_ context.Context, l engine.Login) (string, error) { return l.User, errs[l.User] }}))
	b.expectRefused(codec.ServerUnavailable, "c", login("down"))
	b.expectRefused(codec.ServerUnavailable, "c", login("slow"))
	b.expectRefused(codec.BadUserNameOrPassword, "c", login("wrong"))
	b.awaitLog("authentication_unavailable", "no database")
	b.awaitMetric(`weir_auth_attempts_total{method="hook",result="unavailable"}`, 2)
}

func TestRemoteAuthenticationIsCheckedWithNoRequest(t *testing.T) {
	t.Parallel()
	p := newProvider(t, testcerts.New(t), providerDown)
	good := engine.DefaultConfig()
	good.Listen = []string{":1883"} // is never bound
	good.Auth.HTTP.URL, good.Auth.JWT.JWKSURL, good.Auth.JWT.Algorithm, good.Auth.JWT.Issuer = p.URL, p.URL, "RS256", "us"
	if err := good.Validate(); err != nil || len(good.Warnings()) > 0 {
		t.Fatal(err, good.Warnings())
	}
	for _, test := range []struct {
		key    string
		change func(*engine.AuthConfig)
	}{
		{"auth.http.url", func(a *engine.AuthConfig) { a.HTTP.URL = "localhost:80/SECRET" }},
		{"auth.http.url", func(a *engine.AuthConfig) { a.HTTP.URL = "https://me:SECRET@localhost" }},
		{"auth.http.url", func(a *engine.AuthConfig) { a.HTTP.URL = "https://localhost:65536" }},
		{"auth.http.url", func(a *engine.AuthConfig) { a.HTTP.URL, a.HTTP.Headers = "", map[string]string{"A": "b"} }},
		{"auth.http.timeout", func(a *engine.AuthConfig) { a.HTTP.Timeout = 0 }},
		{"auth.http.cache", func(a *engine.AuthConfig) { a.HTTP.Cache = -1 }},
		{"auth.http.max_requests", func(a *engine.AuthConfig) { a.HTTP.MaxRequests = 0 }},
		{"auth.http.headers", func(a *engine.AuthConfig) { a.HTTP.Headers = map[string]string{"A: Bearer SECRET": ""} }},
		{"auth.http.headers", func(a *engine.AuthConfig) { a.HTTP.Headers = map[string]string{"A": "SECRET\r\nB: c"} }},
		{"auth.http.headers", func(a *engine.AuthConfig) { a.HTTP.Headers = map[string]string{"host": "SECRET"} }},
		{"auth.http.headers", func(a *engine.AuthConfig) { a.HTTP.Headers = map[string]string{"key": "SECRET", "Key": "b"} }},
		{"auth.http.ca_file", func(a *engine.AuthConfig) { a.HTTP.CAFile = writeFile(t, "text") }},
		{"auth.jwt.jwks_url", func(a *engine.AuthConfig) { a.JWT.JWKSURL = "http://login.invalid/SECRET" }},
		{"auth.jwt.jwks_url", func(a *engine.AuthConfig) { a.JWT.JWKSURL = "http://127.0.0.1.invalid/" }},
		{"auth.jwt.jwks_url", func(a *engine.AuthConfig) { a.JWT.KeyFile = "keys" }},
		{"auth.jwt.algorithm", func(a *engine.AuthConfig) { a.JWT.Algorithm = "HS256" }},
		{"auth.jwt.algorithm", func(a *engine.AuthConfig) { a.JWT.Algorithm = "" }},
		{"auth.jwt.jwks_refresh", func(a *engine.AuthConfig) { a.JWT.JWKSRefresh = 0 }},
		{"auth.jwt.ca_file", func(a *engine.AuthConfig) { a.JWT.CAFile = writeFile(t, "text") }},
		{"auth.jwt.key_file", func(a *engine.AuthConfig) { a.JWT = engine.JWTConfig{RolesClaim: "roles"} }},
	} {
		bad := good
		test.change(&bad.Auth)
		if err, _ := errors.AsType[*engine.SettingError](bad.Validate()); err == nil || err.Key != test.key || strings.Contains(err.Cause, "SECRET") {
			t.Errorf("%s: got %v", test.key, err)
		}
	}
	good.Auth.HTTP.URL, good.Auth.JWT.Issuer, good.Auth.JWT.RolesClaim = "http://login.invalid", "", "roles"
	if warnings := good.Warnings(); len(warnings) != 3 {
		t.Errorf("got %q", warnings)
	}
	p.wantRequests(t, 0)
}

func TestAHookThatIsCutShortReportsNoWrongPassword(t *testing.T) {
	t.Parallel()
	b := startBroker(t, func(c *engine.Config) { c.Limits.ConnectTimeout = time.Second }, hooked(engine.Hooks{
		Authenticate: func(ctx context.Context, login engine.Login) (string, error) {
			if login.ClientID == "cancelled" {
				return "", fmt.Errorf("asking the database: %w", context.Canceled)
			}
			<-ctx.Done()
			return "", ctx.Err()
		},
	}))
	for _, id := range []string{"late", "cancelled"} {
		b.expectRefused(codec.ServerUnavailable, id, login("alice"))
	}
}
