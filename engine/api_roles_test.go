package engine_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/engine"
	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/testkit/mqtttest"
)

func (b *testBroker) issueToken(name, role string) string {
	b.tb.Helper()
	return apiCall[api.IssuedToken](b, fmt.Sprintf(`POST /tokens {"name":%q,"role":%q}`, name, role)).Secret
}

// apiAs is apiOpen with another token.
func (b *testBroker) apiAs(token, line string) apiAnswer {
	b.tb.Helper()
	return b.httpOpen(token, strings.Replace(line, " ", " /api/v1", 1))
}

func TestANamedTokenIsKeptAsAHashUntilItIsDeleted(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	token := b.issueToken("ci@site", "publish")
	b.crash()
	wantAnswer(t, b.apiAs(token, "GET /whoami"), 200, `{"name":"ci@site","role":"publish","created_at"`)
	b.restart() // through a checkpoint
	wantAnswer(t, b.apiAs(token, `POST /publish {"topic":"t"}`), 200, "")
	b.awaitLog("action=publish", "token=ci@site")
	b.awaitLog(`action="add token"`, "token=admin.token", "name=ci@site", "role=publish")
	b.apiWant("GET /whoami", 200, `{"name":"admin.token","role":"admin"}`)
	b.apiWant("GET /tokens", 200, `"created_by":"admin.token"}]}`)

	files, err := filepath.Glob(filepath.Join(b.config.Store.Dir, "*"))
	failOn(t, err)
	for _, path := range files {
		content, err := os.ReadFile(path)
		if err != nil || strings.Contains(string(content)+b.log.String(), token) {
			t.Errorf("%s or the log has the token (%v)", path, err)
		}
	}

	b.apiWant(`POST /tokens {"name":"ci@site","role":"admin"}`, 409, "already")
	for body, cause := range map[string]string{
		`{"name":"x"}`: "role: ", `{"name":"x","role":"root"}`: "read, publish, operate, admin", `{"role":"read"}`: "name: ",
		`{"name":"a b","role":"read"}`: "name: ", `{"name":"admin.token","role":"read"}`: "name: ", `{"name":"x","role":"read","token":"mine"}`: "unknown field",
	} {
		b.apiWant("POST /tokens "+body, 400, cause)
	}
	b.apiWant("DELETE /tokens/admin.token", 400, "cannot be deleted")
	b.apiWant("DELETE /tokens/x", 404, "no token")
	b.apiChange("DELETE /tokens/ci@site", `"role":"publish"`, "delete token", "name=ci@site")
	wantAnswer(t, b.apiAs(token, "GET /whoami"), 401, "deleted")
	b.apiWant("GET /tokens", 200, `"tokens":[]`)
}

func TestARoleIsRefusedWhatNeedsAHigherOne(t *testing.T) {
	t.Parallel()
	b, roles, refused := startBroker(t), []string{"read", "publish", "operate", "admin"}, 0
	needs := map[string]string{
		"GET /status": "read", "GET /bans": "read", "GET /sessions/a/why": "read", "POST /publish": "publish",
		"GET /trace": "operate", "GET /retained/payload": "operate", "POST /kick": "operate", "POST /bans": "operate", "DELETE /bans/a": "operate",
		"DELETE /retained": "operate", "DELETE /sessions": "operate", "POST /sessions/a/purge": "operate",
		"GET /backup?a=b": "admin", "POST /reload": "admin", "GET /tokens": "admin", "POST /tokens": "admin", "DELETE /tokens/a": "admin",
		"GET /debug/pprof/": "admin", "GET /debug/pprof/heap": "admin", "GET /debug/pprof/symbol": "admin",
	}
	for i, role := range roles {
		token := b.issueToken("a-"+role, role)
		for line, needed := range needs {
			open := b.apiAs
			if strings.Contains(line, "/debug/") {
				open = b.httpOpen
			}
			if answer := open(token, line); i < slices.Index(roles, needed) {
				wantAnswer(t, answer, 403, "needs the role "+needed)
				refused++
			} else if answer.StatusCode == http.StatusForbidden || answer.StatusCode == http.StatusUnauthorized {
				t.Errorf("%s with the role %s: %s", line, role, answer.Status)
			}
		}
	}
	b.awaitMetric("weir_admin_forbidden_total", float64(refused))
	b.awaitLog("beyond a token's role", "token=a-read")
	b.awaitLog("action=profile", "token=a-admin")
}

// It goes through the broker's own description, so that it covers the routes that are added later.
func TestTheLowerRolesSeeNoPayloadAndReadChangesNothing(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	device := b.connect("device", mqtttest.Persistent, mqtttest.Will(mqtttest.Message{Topic: "t", Payload: "classified will"}))
	device.Subscribe("t", 1)
	failOn(t, b.Publish(engine.Message{
		Topic: "t", Payload: []byte("classified value"), QoS: 1, Retain: true, UserProperties: []engine.UserProperty{{Name: "key", Value: "classified"}},
	}))
	device.ExpectMessage("t", "classified value")
	reader, publisher, operator := b.issueToken("viewer", "read"), b.issueToken("backend", "publish"), b.issueToken("oncall", "operate")

	queries := map[string]string{"/sessions/{client_id}/why": "?topic=t", "/retained/value": "?topic=t", "/retained/payload": "?topic=t", "/trace": "?filter=t"}
	hidden := 0
	for path, methods := range apiCall[struct {
		Paths map[string]map[string]json.RawMessage
	}](b, "GET /openapi.json").Paths {
		target := regexp.MustCompile(`\{\w+\}`).ReplaceAllString(path, "device") + queries[path]
		for method := range methods {
			if method != "get" {
				wantAnswer(t, b.apiAs(reader, strings.ToUpper(method)+" "+target), 403, "needs the role")
				continue
			}
			for _, token := range []string{reader, publisher} {
				body, err := io.ReadAll(b.apiAs(token, "GET "+target).Body)
				if err != nil || strings.Contains(string(body), "classified") {
					t.Errorf("GET %s: %.400s (%v)", target, body, err)
				}
				hidden += strings.Count(string(body), `"truncated":false,"hidden":true`)
			}
		}
	}
	wantEqual(t, "the number of payloads hidden", hidden, 2*4)

	reads := []string{"/sessions/device", "/sessions/device/queue", "/retained", "/retained/value?topic=t", "/retained/payload?topic=t"}
	for _, target := range slices.Concat(reads, reads) {
		wantAnswer(t, b.apiAs(operator, "GET "+target), 200, "classified")
	}
	wantAnswer(t, b.apiAs(operator, "GET /sessions"), 200, "device")
	wantAnswer(t, b.apiAs(operator, "GET /trace?client_id=device&duration=1ms"), 200, "the time is up")
	b.awaitLog("action=trace", "token=oncall", "client=device")
	wantEqual(t, "the number of reads logged", b.log.count("read payloads"), len(reads))
	wantEqual(t, "the number that name the token", b.log.count("read payloads", "token=oncall"), len(reads))
}

func TestDeletingATokenEndsWhatItHasUnderWay(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	token := b.issueToken("leaked", "admin")
	trace, other := b.apiAs(token, "GET /trace?filter=t&duration=1h"), b.apiTrace("filter=t")

	const body = `{"name":"successor","role":"admin"}`
	slow, err := new(net.Dialer).DialContext(t.Context(), "tcp", b.AdminAddr().String())
	failOn(t, err)
	defer func() { _ = slow.Close() }()
	failOn(t, slow.SetDeadline(time.Now().Add(mqtttest.Patience)))
	_, err = fmt.Fprintf(slow, "POST /api/v1/tokens HTTP/1.0\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n%s", token, len(body), body[:5])
	failOn(t, err)

	b.apiWant("DELETE /tokens/leaked", 200, "")
	b.connect("device").Publish("t", "afterwards", 1)
	_, _ = io.WriteString(slow, body[5:]) // the broker may have closed it
	_, _ = io.Copy(io.Discard, slow)
	b.apiWant("GET /tokens", 200, `"tokens":[]`)
	if events := wantAnswer(t, trace, http.StatusOK, "the token has been deleted"); strings.Contains(string(events), "afterwards") {
		t.Errorf("the trace went on: %s", events)
	}
	var event api.Event
	if err := other.decoder.Decode(&event); err != nil || event.Topic != "t" {
		t.Errorf("another token's trace has %+v (%v)", event, err)
	}
	wantAnswer(t, b.apiAs(b.issueToken("own", "admin"), "DELETE /tokens/own"), 200, `"name":"own"`)
}
