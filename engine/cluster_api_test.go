package engine_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine"
	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/cluster/node"
	"github.com/weirmq/weir/engine/internal/testkit/mqtttest"
)

func startThreeNodes(t *testing.T, timing node.Timing, configure ...func(*engine.Config)) (a, b, c *testBroker) {
	t.Helper()
	nodes := startCluster(t, timing, configure...).nodes
	return nodes[0], nodes[1], nodes[2]
}

func TestAnyNodeActsOnASessionOfAnother(t *testing.T) {
	t.Parallel()
	a, b, c := startThreeNodes(t, node.DefaultTiming)
	const id, path = "a/b c", "/sessions/a%2Fb%20c"
	device := b.subscriber(id, "t", 1, mqtttest.Persistent)
	wantEqual(t, "the node", a.apiSession(id).Node, b.member.Name())
	a.apiWhy(id, "t").wantLevel("ok").wantFinding("on the node " + b.member.Name())
	a.apiWant("POST "+path+"/kick", http.StatusOK, id)
	device.ExpectDisconnect(codec.AdministrativeAction)
	a.apiWant("POST "+path+"/kick", http.StatusConflict, "no connection")
	a.awaitLog("on="+b.member.Name(), "action=kick", "token=admin.token", "remote=127.0.0.1:", "via="+a.member.Name())

	c.connect("publisher").Publish("t", "secret", 1)
	a.apiWant("GET "+path+"/queue", http.StatusOK, "secret")
	reader := apiCall[api.IssuedToken](c, `POST /tokens {"name":"reader","role":"read"}`).Secret
	wantAnswer(t, a.httpOpen(reader, "GET /api/v1"+path+"/queue"), http.StatusOK, `"hidden":true`)
	wantAnswer(t, a.httpOpen(reader, "POST /api/v1"+path+"/purge"), http.StatusForbidden, "operate")
	wantAnswer(t, a.httpOpen(reader, "POST /api/v1/cluster/drain"), http.StatusForbidden, "admin")
	wantAnswer(t, a.httpOpen(reader, "DELETE /api/v1/cluster/nodes/x"), http.StatusForbidden, "admin")
	b.apiWant("DELETE /tokens/reader", http.StatusOK, "")
	wantAnswer(t, a.httpOpen(reader, "GET /api/v1/cluster"), http.StatusUnauthorized, "")

	a.apiWhy(id, "t").wantFinding("does not count all of those")
	a.apiWant("POST "+path+"/purge", http.StatusOK, `"messages":1`)
	device = c.connect(id, mqtttest.Persistent)
	wantEqual(t, "the node after a move", b.apiSession(id).Node, c.member.Name())
	a.apiWhy(id, "t").wantVerdict("before the session came to this node").wantFinding("missed QoS 0 messages")
	failOn(t, a.Disconnect(id))
	device.ExpectDisconnect(codec.AdministrativeAction)
	for _, absent := range []string{id, "nobody"} {
		if err := a.Disconnect(absent); !errors.Is(err, engine.ErrNotConnected) {
			t.Errorf("disconnecting %q: %v", absent, err)
		}
	}
	a.apiWant("DELETE "+path, http.StatusOK, `"sessions":1`)
	b.apiWant("GET "+path, http.StatusNotFound, "no session")
	b.apiWhy(id, "").wantFinding("an operator deleted it")
}

func TestASessionIsFoundWhileItMoves(t *testing.T) {
	t.Parallel()
	a, b, c := startThreeNodes(t, node.DefaultTiming)
	b.connect("rover", mqtttest.Persistent)
	for i := range 20 {
		rover := []*testBroker{c, b, a}[i%3].dial()
		rover.SendConnect("rover", mqtttest.Persistent)
		a.apiWant("GET /sessions/rover", http.StatusOK, "rover")
		b.apiWant("GET /sessions/rover/why", http.StatusOK, `"exists":true`)
		rover.Expect(codec.CONNACK)
	}
}

func TestListsAndSumsCoverAllNodes(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t, node.DefaultTiming)
	a, publisher := cluster.nodes[0], cluster.nodes[1].connect("publisher")
	for i := range 6 {
		id := fmt.Sprint("s", i)
		cluster.nodes[i%3].subscriber(id, id, 1, mqtttest.Persistent).Disconnect()
		for range i + 1 {
			publisher.Publish(id, "x", 1)
		}
	}
	retain(publisher, "value", "x", 1)
	for _, n := range cluster.nodes {
		s := apiCall[api.Status](n, "GET /status")
		wantEqual(t, "the status", fmt.Sprint(s.Connections, s.OfflineSessions, s.Subscriptions, s.QueuedMessages, s.RetainedMessages, s.Received, len(s.Nodes), s.Incomplete), "1 6 6 21 1 22 3")
		wantEqual(t, "a page", n.apiList("sort=messages&offset=1&limit=4"), "s4 s3 s2 s1")
	}
	wantEqual(t, "a page by cursor", a.apiList("sort=id&after=s2&limit=2"), "s3 s4")
	page := apiCall[api.SessionPage](a, "GET /sessions?sort=messages&limit=1")
	wantEqual(t, "the first page", fmt.Sprint(page.Total, page.NextOffset, page.Sessions[0].Node), fmt.Sprint(7, 1, cluster.nodes[2].member.Name()))

	for i, n := range cluster.nodes {
		n.subscriber(fmt.Sprint("worker", 2-i), "$share/g/jobs", 1, mqtttest.Persistent).Disconnect()
	}
	for range 7 {
		publisher.Publish("jobs", "x", 1)
	}
	groups := apiCall[api.GroupPage](a, "GET /groups")
	g := groups.Groups[0]
	wantEqual(t, "the group", fmt.Sprint(groups.Total, g.OfflineMembers, g.QueuedMessages, g.Members, g.OldestAt != nil), "1 3 7 [{worker0 false} {worker1 false} {worker2 false}] true")

	const deleted = `"sessions":6,"messages":21,"bytes":63,"client_ids":["s0","s1","s2","s3","s4","s5"]}`
	a.apiWant("DELETE /sessions?client_id=s*&offline_for=1ms&dry_run=true", http.StatusOK, deleted)
	a.apiWant("DELETE /sessions?client_id=s*&offline_for=1ms", http.StatusOK, deleted)
	wantEqual(t, "what is left", a.apiList("client_id=s*"), "")
	a.apiWant("GET /disallowed", http.StatusOK, `"items":[]}`)
	a.apiWant("POST /compact", http.StatusOK, `"node":"`+a.member.Name()+`"}`)
	cluster.nodes[2].awaitMetricAbove("weir_compactions_total", 0)
	a.apiWant("POST /reload", http.StatusOK, a.member.Name())
}

func TestChangesOfAccessHoldAndAreCountedOnAllNodes(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t, node.DefaultTiming, withStoredUsers)
	a, c := cluster.nodes[0], cluster.nodes[2]
	connectToEach := func() {
		for i, n := range cluster.nodes {
			n.connect(fmt.Sprint("device", i), login("dev"))
		}
	}
	a.putRole("device", "read #")
	c.putUsers(storedUser("dev", "device"))
	connectToEach()
	wantEqual(t, "a role's effect", a.putRole("device", "readwrite #"), api.Effect{Sessions: 3})
	a.apiWant("POST /kick?user=dev", http.StatusOK, `"disconnected":3}`)
	connectToEach()
	ban := apiCall[api.Banned](a, `POST /bans {"user":"dev"}`)
	wantEqual(t, "what a ban has closed", ban.Disconnected, 3)
	wantEqual(t, "the bans on another node", len(c.Bans()), 1)
	c.expectRefused(codec.Banned, "late", login("dev"))
	a.apiWhy("late", "").wantFinding("A connection with this id was refused")
	failOn(t, c.Unban(ban.ID))
	connectToEach()
	a.apiWant(`PUT /users/dev {"disabled":true}`, http.StatusOK, `"sessions":3,"disconnected":3}`)
	_, err := a.DeleteUser("dev")
	failOn(t, err)
	if _, err := c.User("dev"); !errors.Is(err, engine.ErrNoUser) {
		t.Errorf("the deleted user on another node: %v", err)
	}
}

func TestATraceFollowsAClientOnAnyNode(t *testing.T) {
	t.Parallel()
	a, b, _ := startThreeNodes(t, node.DefaultTiming)
	trace := a.apiTrace("client_id=device")
	device := b.connect("device")
	wantEqual(t, "the node", trace.want("connected device", "sent device CONNACK").Node, b.member.Name())
	device.Disconnect()
	trace.want("received device DISCONNECT", "disconnected device")
	b.stop()
	wantEqual(t, "the node that is lost", trace.want("lost the events of a node are missing").Node, b.member.Name())
	b.start()
	trace.want("started the node is traced again")
	b.connect("device")
	trace.want("connected device")
}

func TestWebhooksAreReachedFromAnyNode(t *testing.T) {
	t.Parallel()
	a, b, c := startThreeNodes(t, node.DefaultTiming, hookTo(startHookEndpoint(t, answering(500)), onlyWhenAsked))
	c.sendWords("one")
	b.awaitHookAt(api.WebhookFailing, 1, 0)
	wantEqual(t, "the webhooks", len(apiCall[api.Status](b, "GET /status").Webhooks), 1)
	c.apiWhy("$webhook/h", "").wantVerdict("has not been able to deliver")
	a.stop()
	c.awaitHookAt(api.WebhookFailing, 1, 0)
	c.apiWant("POST /webhooks/h/skip", http.StatusOK, `"messages":1`)
	c.apiWant("GET /webhooks/h/refused", http.StatusOK, `"text":"one"`)
	c.apiWant("GET /webhooks/other", http.StatusNotFound, "no webhook")
}

func TestANodeWithNoAdminAddressAnswersItsPeers(t *testing.T) {
	t.Parallel()
	a, b, _ := startThreeNodes(t, node.DefaultTiming)
	b.stop()
	b.config.Admin.Listen = ""
	b.start()
	b.connect("device")
	if s := a.apiSession("device"); s.Node != b.member.Name() || !strings.HasPrefix(s.Connection.Remote, "127.0.0.1:") {
		t.Errorf("got %+v", s)
	}
}
