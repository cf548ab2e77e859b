package engine_test

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/golang-jwt/jwt/v5"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine"
	"github.com/weirmq/weir/engine/internal/testkit/mqtttest"
	"github.com/weirmq/weir/engine/internal/testkit/testcerts"
)

const (
	goodFetches   = `weir_auth_jwks_fetches_total{result="ok"}`
	failedFetches = `weir_auth_jwks_fetches_total{result="failed"}`
)

func keyCalled(kid string) ed25519.PrivateKey {
	seed := sha256.Sum256([]byte(kid))
	return ed25519.NewKeyFromSeed(seed[:])
}

func publishingKeys(kids ...string) http.HandlerFunc {
	var set jose.JSONWebKeySet
	for _, kid := range kids {
		set.Keys = append(set.Keys, jose.JSONWebKey{Key: keyCalled(kid).Public(), KeyID: kid})
	}
	return func(w http.ResponseWriter, _ *http.Request) { _ = json.NewEncoder(w).Encode(set) }
}

func signedWith(t *testing.T, kid string) mqtttest.Option {
	t.Helper()
	token := jwt.NewWithClaims(jwt.SigningMethodEdDSA, jwt.MapClaims{"sub": "carol", "exp": time.Now().Add(time.Hour).Unix()})
	token.Header["kid"] = kid
	signed, err := token.SignedString(keyCalled(kid))
	failOn(t, err)
	return loginWith("any", signed)
}

func (p *provider) asIssuer(c *engine.Config) {
	c.Auth.JWT.Algorithm, c.Auth.JWT.JWKSURL = "EdDSA", p.URL+"/keys?key=URL-SECRET"
}

func TestARotatedKeyWorksAtOnceAndARemovedOneEndsItsConnections(t *testing.T) {
	t.Parallel()
	ca := testcerts.New(t)
	p := newProvider(t, ca, publishingKeys("first"))
	b := startBroker(t, p.asIssuer, func(c *engine.Config) { c.Auth.JWT.CAFile = ca.File })
	first := b.connect("first", signedWith(t, "first"))
	p.serve(publishingKeys("first", "second"))
	second := b.connect("second", signedWith(t, "second"))
	first.Ping()
	b.awaitMetric("weir_auth_jwks_keys", 2)

	b.config.Auth.JWT.JWKSRefresh = time.Second
	fetches := b.metric(goodFetches)
	b.reload()
	if !eventually(func() bool { return b.metric(goodFetches) > fetches }) {
		t.Fatal("a reload fetches nothing")
	}
	p.serve(publishingKeys("second"))
	first.ExpectDisconnect(codec.NotAuthorized) // by a fetch in the background
	second.Ping()
	b.awaitMetric(`weir_connections_closed_total{reason="credentials_revoked"}`, 1)
	b.expectRefused(codec.BadUserNameOrPassword, "first", signedWith(t, "first"))
}

func TestUnknownKeysCauseFewFetches(t *testing.T) {
	t.Parallel()
	p := newProvider(t, nil, publishingKeys("good"))
	b := startBroker(t, p.asIssuer)
	b.awaitMetric(goodFetches, 1)
	b.expectRefused(codec.BadUserNameOrPassword, "c", issued(t, "good", nil)) // another key has signed it
	b.expectRefused(codec.BadUserNameOrPassword, "c", issued(t, "new", jwt.MapClaims{"exp": 1}))
	b.expectRefused(codec.BadUserNameOrPassword, "c", loginWith("any", "eyes.of.blue"))
	p.wantRequests(t, 1)
	for i := range 20 {
		reason := codec.BadUserNameOrPassword
		if i >= 3 { // nobody has looked, so the key may be a new one
			reason = codec.ServerUnavailable
		}
		b.expectRefused(reason, "c", signedWith(t, fmt.Sprint("unknown", i)))
	}
	b.expectRefused(codec.BadUserNameOrPassword, "c", signedWith(t, "unknown0"))
	b.connect("c", signedWith(t, "good")).Disconnect()
	p.wantRequests(t, 4)
	// Anyone can send such tokens, so they must not look like an outage to whoever is on call.
	wantEqual(t, "the unavailable", b.metric(`weir_auth_attempts_total{method="token",result="unavailable"}`), 0)
	wantEqual(t, "the busy", b.metric(`weir_auth_attempts_total{method="token",result="busy"}`), 17)
}

func TestACrowdWithANewKeySharesOneFetch(t *testing.T) {
	t.Parallel()
	p := newProvider(t, nil, publishingKeys("old"))
	b := startBroker(t, p.asIssuer)
	b.awaitMetric(goodFetches, 1)
	release := make(chan struct{})
	p.serve(heldUntil(release, publishingKeys("old", "new")))
	var crowd []*mqtttest.Client
	for i := range 10 {
		crowd = append(crowd, b.dial())
		crowd[i].SendConnect("", signedWith(t, "new"))
		p.awaitRequests(t, 2)
	}
	b.connect("c", signedWith(t, "old")).Disconnect() // waits for no fetch
	close(release)
	for _, c := range crowd {
		c.ExpectReason(codec.CONNACK, codec.Success)
	}
	p.wantRequests(t, 2)
}

func TestTheLastGoodKeysOutlastAnOutageAndAReload(t *testing.T) {
	t.Parallel()
	elsewhere := newProvider(t, nil, publishingKeys("planted"))
	p := newProvider(t, nil, publishingKeys("good"))
	b := startBroker(t, p.asIssuer)
	c := b.connect("c", signedWith(t, "good"))
	for _, failure := range []http.HandlerFunc{
		providerDown, publishingKeys(), saying(http.StatusOK, "<html>"), saying(http.StatusOK, `{"keys": [{"kty": "RSA"}]}`),
		http.RedirectHandler(elsewhere.URL, http.StatusFound).ServeHTTP,
		func(w http.ResponseWriter, r *http.Request) {
			saying(http.StatusOK, strings.Repeat(" ", 1<<20))(w, r)
			publishingKeys("planted")(w, r)
		},
	} {
		failed := b.metric(failedFetches)
		p.serve(failure)
		b.reload()
		if !eventually(func() bool { return b.metric(failedFetches) > failed }) {
			t.Fatal("the fetch has not failed")
		}
		c.Ping()
		b.connect("d", signedWith(t, "good")).Disconnect()
		b.expectRefused(codec.ServerUnavailable, "d", signedWith(t, "planted"))
	}
	elsewhere.wantRequests(t, 0)
	b.awaitLog("level=WARN", "cannot be fetched", "keys=1", "503")

	b.config.Auth.JWT.JWKSURL = elsewhere.URL // keys are not carried to another issuer
	b.reload()
	c.ExpectDisconnect(codec.NotAuthorized)
	b.connect("d", signedWith(t, "planted")).Disconnect()
	b.expectRefused(codec.BadUserNameOrPassword, "d", signedWith(t, "good"))
	if strings.Contains(b.log.String(), "SECRET") {
		t.Error("a secret is in the log")
	}
}

func TestABrokerServesThoughItsIssuerIsDownAtTheStart(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	p := newProvider(t, nil, heldUntil(release, providerDown))
	b := startBroker(t, p.asIssuer, secured(t, ""), beside(engine.ListenerAccess{AllowAnonymous: new(true)}),
		func(c *engine.Config) { c.Limits.ConnectTimeout = 2 * time.Second })
	b.connect("a", login("alice")).Disconnect()
	expectConnack(b.dialBeside(), codec.Success, "anonymous")
	b.expectRefused(codec.NotAuthorized, "anonymous")
	b.expectRefused(codec.ServerUnavailable, "c", signedWith(t, "good"))
	close(release)
	expectConnack(b.dialBeside(), codec.ServerUnavailable, "c", signedWith(t, "good"))
	b.awaitMetric(`weir_auth_attempts_total{method="token",result="unavailable"}`, 2)
	p.serve(publishingKeys("good"))
	b.awaitMetric("weir_auth_jwks_keys", 1) // with no login to cause it
	b.connect("c", signedWith(t, "good")).Disconnect()
}

const savedKeys = "jwks.cache"

func TestTheLastGoodKeysOutlastARestart(t *testing.T) {
	t.Parallel()
	p := newProvider(t, nil, publishingKeys("withdrawn", "old"))
	b := startBroker(t, p.asIssuer)
	b.connect("c", signedWith(t, "withdrawn")).Disconnect()
	p.serve(publishingKeys("old"))
	b.reload()
	b.awaitMetric("weir_auth_jwks_keys", 1)
	p.serve(providerDown)
	b.crash()
	c := b.connect("c", signedWith(t, "old"))
	b.expectRefused(codec.ServerUnavailable, "d", signedWith(t, "withdrawn"))
	b.awaitLog("using the saved keys", "keys=1")
	b.awaitMetricAbove("weir_auth_jwks_fetched_timestamp_seconds", 1)
	p.serve(publishingKeys("new"))
	b.reload()
	c.ExpectDisconnect(codec.NotAuthorized)

	release := make(chan struct{})
	defer close(release)
	p.serve(heldUntil(release, providerDown))
	b.restart()
	b.connect("c", signedWith(t, "new")).Disconnect() // it has waited for a fetch that hangs
	if saved, err := os.ReadFile(filepath.Join(b.config.Store.Dir, savedKeys)); err != nil || bytes.Contains(saved, []byte("SECRET")) {
		t.Errorf("the copy is %q (%v)", saved, err)
	}
}

func TestSavedKeysGiveWayToAnIssuerThatAnswers(t *testing.T) {
	t.Parallel()
	p := newProvider(t, nil, publishingKeys("withdrawn"))
	b := startBroker(t, p.asIssuer)
	b.awaitMetric(goodFetches, 1)
	b.stop()
	release := make(chan struct{})
	p.serve(heldUntil(release, publishingKeys("new")))
	b.start()
	p.awaitRequests(t, 2)
	c := b.dial()
	c.SendConnect("c", signedWith(t, "withdrawn"))
	wantEqual(t, "the keys during the first fetch", b.metric("weir_auth_jwks_keys"), 0)
	close(release)
	c.ExpectReason(codec.CONNACK, codec.BadUserNameOrPassword)
}

func TestSavedKeysThatCannotBeTrustedAreIgnored(t *testing.T) {
	t.Parallel()
	p := newProvider(t, nil, publishingKeys("good"))
	b := startBroker(t, p.asIssuer)
	b.awaitMetric(goodFetches, 1)
	p.serve(providerDown)
	path := filepath.Join(b.config.Store.Dir, savedKeys)
	saved, err := os.ReadFile(path)
	failOn(t, err)
	fetched := func(ago time.Duration) string {
		lines := strings.SplitN(string(saved), "\n", 3)
		summed := fmt.Sprintf("%s %d\n%s", strings.Fields(lines[1])[0], time.Now().Add(-ago).Unix(), lines[2])
		return fmt.Sprintf("%x\n%s", sha256.Sum256([]byte(summed)), summed)
	}
	const day = 24 * time.Hour
	rewrite(t, path, fetched(6*day))
	b.restart()
	b.connect("c", signedWith(t, "good")).Disconnect()
	ignored := func(content, cause string) {
		t.Helper()
		before := b.log.count("level=WARN", "are ignored", cause)
		rewrite(t, path, content)
		b.restart()
		b.expectRefused(codec.ServerUnavailable, "c", signedWith(t, "good"))
		if !eventually(func() bool { return b.log.count("level=WARN", "are ignored", cause) > before }) {
			t.Errorf("the log does not say %q", cause)
		}
	}
	ignored("", "damaged")
	ignored(strings.Replace(string(saved), `"good"`, `"goof"`, 1), "damaged")
	ignored(fetched(8*day), "more than 7 days")
	ignored(fetched(-8*day), "more than 7 days")
	b.config.Auth.JWT.JWKSURL += "2"
	ignored(string(saved), "another URL")
}

func TestKeysThatCannotBeSavedLeaveNoOlderCopy(t *testing.T) {
	t.Parallel()
	p := newProvider(t, nil, publishingKeys("withdrawn"))
	b := startBroker(t, p.asIssuer)
	b.awaitMetric(goodFetches, 1)
	failOn(t, os.Mkdir(filepath.Join(b.config.Store.Dir, savedKeys+".tmp"), 0o700))
	p.serve(publishingKeys("new"))
	b.connect("c", signedWith(t, "new")).Disconnect()
	b.awaitLog("level=WARN", "cannot be saved")
	p.serve(providerDown)
	b.restart()
	b.expectRefused(codec.ServerUnavailable, "c", signedWith(t, "withdrawn"))
}

func TestABrokerInMemorySavesNoKeys(t *testing.T) {
	t.Parallel()
	p, dir := newProvider(t, nil, publishingKeys("good")), t.TempDir()
	b := startBroker(t, p.asIssuer, func(c *engine.Config) { c.Store.Sync, c.Store.Dir = "memory", dir })
	b.connect("c", signedWith(t, "good")).Disconnect()
	if files, err := os.ReadDir(dir); err != nil || len(files) > 0 {
		t.Errorf("the directory has %v (%v)", files, err)
	}
}
