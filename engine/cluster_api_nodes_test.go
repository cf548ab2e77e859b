package engine_test

import (
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine"
	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/cluster/node"
	"github.com/weirmq/weir/engine/internal/testkit/mqtttest"
)

// lingering keeps a node that is cut off running, and in service, for as long as a test looks at it.
var lingering = node.Timing{Beat: 250 * time.Millisecond, Unready: 2 * time.Second, GiveUp: time.Hour, Fence: 2 * time.Hour, Yield: time.Second}

// awaitStates waits until the nodes have some states, in the order of their names.
func (b *testBroker) awaitStates(want string) (c api.Cluster) {
	b.tb.Helper()
	if !eventually(func() bool {
		c = apiCall[api.Cluster](b, "GET /cluster")
		var states []string
		for _, n := range c.Nodes {
			states = append(states, string(n.State))
		}
		return strings.Join(states, " ") == want
	}) {
		b.tb.Fatalf("the cluster stays at %+v, want %s", c, want)
	}
	return c
}

// apiWarns makes a request that must succeed, with some text in its answer and some in its warning.
func (b *testBroker) apiWarns(line, part, warning string) {
	b.tb.Helper()
	response := b.apiOpen(line)
	wantAnswer(b.tb, response, http.StatusOK, part)
	if got := response.Header.Get(api.WarningHeader); !strings.Contains(got, warning) {
		b.tb.Errorf("%s: the warning is %q, want %q", line, got, warning)
	}
}

func (b *testBroker) wantUnready(cause string) {
	b.tb.Helper()
	if status, text := b.get("/readyz"); status != http.StatusServiceUnavailable || !strings.Contains(text, cause) {
		b.tb.Errorf("/readyz: %d %s, want %q", status, text, cause)
	}
}

func TestASingleBrokerSaysThatItIsInNoCluster(t *testing.T) {
	t.Parallel()
	b := newTestBroker(t)
	b.start()
	for _, line := range []string{"GET /cluster", "POST /cluster/drain", "DELETE /cluster/nodes/a:1"} {
		b.apiWant(line, http.StatusConflict, "in no cluster")
	}
	b.connect("device")
	for _, line := range []string{"GET /status", "GET /sessions", "GET /sessions/device", "GET /sessions/device/why", "POST /compact", "POST /reload"} {
		if body := string(wantAnswer(t, b.apiOpen(line), http.StatusOK, "")); strings.Contains(body, "node") || strings.Contains(body, "incomplete") {
			t.Errorf("%s: %s", line, body)
		}
	}
}

func TestNodesAreShownDrainedAndRemoved(t *testing.T) {
	t.Parallel()
	a, b, c := startThreeNodes(t, node.DefaultTiming)
	status := b.awaitStates("ready ready ready")
	wantEqual(t, "the roles", fmt.Sprintln(status.Node, status.Leader, status.Steward, status.Majority), "node-1:1 node-0:1 node-0:1 true\n")
	c.config.Session.MaxMessages = 7
	c.reload()
	b.awaitMetric(`weir_cluster_differing_settings{node="node-2:1"}`, 1)
	b.apiWant("GET /cluster", http.StatusOK, `"differing_settings":["session"]`)
	a.wantMetrics(map[string]float64{"weir_cluster_quorum": 1, "weir_cluster_is_leader": 1, "weir_cluster_is_steward": 1, "weir_cluster_nodes_ready": 3})
	if _, err := exec.LookPath("promtool"); err == nil {
		_, page := a.get("/metrics")
		promtool := exec.CommandContext(t.Context(), "promtool", "check", "metrics")
		promtool.Stdin = strings.NewReader(page)
		if output, err := promtool.CombinedOutput(); err != nil {
			t.Errorf("%v\n%s", err, output)
		}
	}

	device := b.connect("device", mqtttest.Persistent)
	b.apiWant("POST /cluster/drain", http.StatusOK, `{"node":"node-1:1","disconnected":1,"ready":["node-0:1","node-2:1"]}`)
	device.ExpectDisconnect(codec.UseAnotherServer)
	b.awaitLog("action=drain", "node=node-1:1", "disconnected=1")
	b.wantUnready("has been drained")
	b.expectRefused(codec.ServerUnavailable, "device")
	wantEqual(t, "the sessions", b.apiList(""), "device")
	a.connect("device", mqtttest.Persistent)
	a.wantMetrics(map[string]float64{"weir_cluster_sessions_asked_total": 1, "weir_cluster_sessions_adopted_total": 1})
	c.apiWant("POST /cluster/drain", http.StatusOK, `"ready":["node-0:1"]`)
	a.apiWant("POST /cluster/drain", http.StatusConflict, "no other node is ready")
	a.awaitStates("ready draining draining")
	a.apiWarns("POST /cluster/drain?force=true", `"disconnected":1`, "no other node is ready")

	c.stop()
	a.awaitStates("draining draining out_of_service")
	a.apiWant("DELETE /cluster/nodes/other:1", http.StatusNotFound, "no such node")
	a.apiWant("DELETE /cluster/nodes/node-2:1", http.StatusOK, "node-2:1")
	a.awaitLog(`action="remove node"`, "node=node-2:1")
	b.awaitStates("draining draining")
}

func TestNoAnswerLooksWholeWhileANodeIsCutOff(t *testing.T) {
	t.Parallel()
	a, b, c := startThreeNodes(t, lingering, withStoredUsers, hookTo(startHookEndpoint(t, answering(200))), bridgeTo(listenAsRemote(t).address(), "5", both("u")))
	b.putRole("all", "readwrite #")
	b.putUsers(storedUser("dev", "all"))
	retain(a.subscriber("far", "$share/g/jobs", 1, login("dev"), mqtttest.Persistent), "value", "kept", 1)
	c.connect("near", login("dev"))
	a.member.Cut(true, true) // the steward
	t.Cleanup(func() { a.member.Cut(false, false) })

	// The others go on, and say whom they lack.
	const silent = "the node node-0:1 has been silent"
	if status := b.awaitStates("silent ready ready"); !status.Majority || status.Nodes[0].SilentSince == nil {
		t.Errorf("got %+v", status)
	}
	b.wantMetrics(map[string]float64{"weir_cluster_quorum": 1, "weir_cluster_nodes": 3, "weir_cluster_nodes_in_service": 2})
	for _, line := range []string{"GET /status", "GET /sessions", "GET /groups", "GET /disallowed", "DELETE /sessions?offline_for=1h", "POST /compact", `POST /bans {"user":"x"}`, `PUT /users/new {}`} {
		b.apiWarns(line, `"incomplete":"`+silent, silent)
	}
	b.apiWarns(`POST /tokens {"name":"t","role":"read"}`, "weir_", silent)
	b.apiWhy("near", "").wantFinding(silent)
	b.apiWant("DELETE /sessions/far", http.StatusServiceUnavailable, silent)
	b.apiWant("GET /webhooks/h", http.StatusServiceUnavailable, silent)
	b.apiTrace("filter=%23").want("lost the events of a node are missing from now on: " + silent)
	// The node itself answers what it can, and refuses the rest at once.
	const cause = "cannot reach a majority"
	a.awaitReady(false)
	a.wantUnready(cause)
	if status := a.awaitStates("not_ready silent silent"); status.Majority || status.Leader != "" {
		t.Errorf("got %+v", status)
	}
	a.wantMetrics(map[string]float64{"weir_cluster_quorum": 0, "weir_cluster_has_leader": 0, "weir_cluster_nodes_ready": 0, "weir_ready": 0})
	if status, _ := a.get("/healthz"); status != http.StatusOK {
		t.Errorf("/healthz: %d", status)
	}
	for line, part := range map[string]string{
		"GET /status": `"nodes":["node-0:1"]`, "GET /retained": "kept", "GET /users": "dev", "GET /bans": "", "GET /backup": "SHA256SUMS", "POST /compact": "incomplete",
	} {
		a.apiWarns(line, part, cause)
	}
	for _, line := range []string{
		"GET /sessions", "GET /sessions/far", "GET /sessions/nobody/why", "GET /groups", "GET /webhooks", "POST /kick?user=dev", "POST /reload", "DELETE /users/dev",
		`POST /bans {"user":"x"}`, `POST /publish {"topic":"t"}`, "DELETE /retained/value?topic=value", "DELETE /cluster/nodes/node-1:1",
	} {
		a.apiWant(line, http.StatusServiceUnavailable, cause)
	}
	a.apiWant("POST /cluster/drain", http.StatusConflict, "silent")
	if err := a.Disconnect("near"); err == nil || errors.Is(err, engine.ErrNotConnected) {
		t.Errorf("a disconnect: %v", err)
	}

	a.member.Cut(false, false)
	b.awaitStates("ready ready ready")
	wantEqual(t, "the node", b.apiSession("far").Node, a.member.Name())
	a.apiWant("GET /users/new", http.StatusOK, "new")
}

func TestANodeThatStartsWithoutAMajorityStillAnswers(t *testing.T) {
	t.Parallel()
	a, _, _ := startThreeNodes(t, node.DefaultTiming)
	retain(a.subscriber("device", "t", 1, mqtttest.Persistent), "value", "kept", 1)
	a.stop()
	a.member.Cut(true, true)
	broker, err := engine.Start(a.config)
	failOn(t, err)
	t.Cleanup(func() { _ = broker.Close() })
	a.Broker = broker
	const cause = "has yet to reach a majority"
	a.wantUnready(cause)
	a.apiWant("GET /cluster", http.StatusOK, `"majority":false`)
	a.wantMetrics(map[string]float64{"weir_cluster_quorum": 0})
	a.apiWarns("GET /status", `"retained_messages":1`, cause)
	a.apiWarns("GET /backup", "SHA256SUMS", cause)
	a.apiWant("GET /sessions/device", http.StatusServiceUnavailable, cause)
}

func TestADeadNodesSessionsAreAnsweredForOnceTheyAreAdopted(t *testing.T) {
	t.Parallel()
	timing := lingering
	timing.GiveUp, timing.Fence = 2500*time.Millisecond, 3*time.Second
	a, b, c := startThreeNodes(t, timing)
	c.subscriber("device", "t", 1, mqtttest.Persistent)
	c.die()
	if !eventually(func() bool {
		status := a.apiOpen("GET /sessions/device").StatusCode
		if status != http.StatusOK && status != http.StatusServiceUnavailable {
			t.Fatalf("the status is %d", status)
		}
		return status == http.StatusOK
	}) {
		t.Fatal("the session is never adopted")
	}
	a.awaitStates("ready ready out_of_service")
	a.apiWant("GET /sessions", http.StatusOK, `"total":1}`)
	if fences := a.metric("weir_cluster_fences_total") + b.metric("weir_cluster_fences_total"); fences == 0 {
		t.Error("no fence has been counted")
	}
}
