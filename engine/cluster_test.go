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
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/cluster/node"
	"github.com/weirmq/weir/engine/internal/testkit/memcluster"
	"github.com/weirmq/weir/engine/internal/testkit/mqtttest"
)

func TestASessionResumesOnAnotherNodeWithItsWindowQueueAndExchanges(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"yielded", "seized"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			n := startCluster(t, node.DefaultTiming).nodes
			publisher, watcher := n[2].connect("publisher"), n[2].subscriber("watcher", "up", 2)
			old := n[0].subscriber("device", "down", 2, mqtttest.Persistent, mqtttest.Property(codec.ReceiveMaximum, 1))
			publisher.Publish("down", "in flight", 2)
			publisher.Publish("down", "queued", 1)
			sent := old.ExpectMessage("down", "in flight")
			once := mqtttest.Message{Topic: "up", Payload: "once", QoS: 2}.Packet(7)
			old.Send(once)
			old.ExpectAck(codec.PUBREC, 7)
			if how == "seized" {
				n[0].die()
			}
			moved := n[1].connect("device", mqtttest.Persistent)
			if how == "yielded" {
				old.ExpectDisconnect(codec.SessionTakenOver)
			}
			again := moved.ExpectMessage("down", "in flight")
			if again.ID != sent.ID || !again.Dup {
				t.Errorf("it was sent as %v, and again as %v", sent, again)
			}
			moved.ExpectMessage("down", "queued")
			once.Dup = true
			moved.Send(once)
			moved.ExpectAck(codec.PUBREC, 7)
			watcher.Receive("up", "once")
			expectNothingBefore(t, publisher, watcher, "up")
		})
	}
}

func TestADeadNodesClientsAreLostOnceAndItsGroupsMessagesGoOn(t *testing.T) {
	t.Parallel()
	n := startCluster(t, hasty, func(c *engine.Config) { c.Sys.Events = true }).nodes
	n[0].subscriber("member-1", "$share/g/jobs", 1, presenceWill("status/1"))
	publisher := n[2].connect("publisher")
	publisher.Publish("jobs", "taken", 1)
	member := n[1].subscriber("member-2", "$share/g/jobs", 1)
	wills, events := n[2].subscriber("wills", "status/+", 1), n[1].subscriber("events", "$SYS/broker/events/disconnected", 1)
	n[0].die()
	wills.Receive("status/1", "down")
	member.Receive("jobs", "taken")
	if event := events.Expect(codec.PUBLISH); !strings.Contains(event.Payload, `"member-1"`) {
		t.Errorf("the disconnect is %v", event)
	}
	n[0].revive()
	expectNothingBefore(t, n[0].connect("publisher-2"), wills, "status/end")
	events.Ping()
}

func TestAFullNodeLowersAWillOnlyIfTheOthersAreNoMajorityWithRoom(t *testing.T) {
	t.Parallel()
	cluster := startCluster(t, patient)
	full, second, third := cluster.nodes[0], cluster.nodes[1], cluster.nodes[2]
	fill := func(b *testBroker) {
		b.stop()
		b.config.Store.MinFree = 1 << 60
		b.start()
	}
	full.connect("device", mqtttest.Persistent).Disconnect() // since a full node makes no session
	fill(full)
	watcher := full.subscriber("online", "status/+", 1)
	awaitQoS := func(when string, qos byte) { // which heartbeats bring about
		t.Helper()
		if !eventually(func() bool {
			full.connect("device", mqtttest.Persistent, presenceWill("status/device")).Close()
			return watcher.Receive("status/device", "down").QoS == qos
		}) {
			t.Fatalf("when %s, no will has QoS %d", when, qos)
		}
	}
	awaitQoS("both others have room", 1)
	third.member.Cut(true, true)
	awaitQoS("one is silent", 0)
	third.member.Cut(false, false)
	awaitQoS("it is heard again", 1)
	cluster.add()
	full.awaitLog("a node is in service", "on="+full.member.Name(), "node="+cluster.nodes[3].member.Name())
	third.stop()
	awaitQoS("two of four have room", 0)
	failOn(t, second.member.Remove(t.Context(), third.member.Name()))
	awaitQoS("it has been replaced", 1)
	fill(second)
	awaitQoS("one is full", 0)
}

func TestAFullNodeThatStartsDoesNotCountOnADeadPeersRoom(t *testing.T) {
	t.Parallel()
	unfenced := node.DefaultTiming
	unfenced.Fence = patient.Fence
	full, second, third := startThreeNodes(t, unfenced)
	const devices = 8
	for i := range devices {
		full.connect(fmt.Sprint("device-", i), presenceWill(fmt.Sprint("status/", i)))
	}
	watcher := second.subscriber("online", "status/+", 1)
	full.die()
	_ = full.Close() // which takes a while, and fails since it is cut off
	third.die()
	full.config.Store.MinFree = 1 << 60
	full.revive()
	lowered := 0
	for range devices { // of which the second node sends some
		lowered += 1 - int(watcher.Expect(codec.PUBLISH).QoS)
	}
	if lowered == 0 {
		t.Error("it has kept every will at QoS 1")
	}
	full.wantMetrics(map[string]float64{"weir_cluster_sessions_adopted_total": float64(lowered)})
}

func TestANodeThatIsCutOffAcknowledgesNothingAndSendsItsClientsAway(t *testing.T) {
	t.Parallel()
	for name, cut := range map[string][2]bool{"mute": {true, false}, "deaf": {false, true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := startCluster(t, hasty).nodes
			n[1].subscriber("away", "t", 1, mqtttest.Persistent).Disconnect()
			c := n[0].connect("device")
			n[0].member.Cut(cut[0], cut[1])
			c.Send(mqtttest.Message{Topic: "unsure", QoS: 1}.Packet(1))
			n[0].awaitReady(false)
			n[0].expectRefused(codec.ServerUnavailable, "newcomer")
			n[2].connect("publisher").Publish("t", "meanwhile", 1)
			c.ExpectDisconnect(codec.UseAnotherServer)
			n[0].revive()
			n[0].connect("away", mqtttest.Persistent).Receive("t", "meanwhile")
		})
	}
}

func TestAClientThatIsRefusedTakesNothingFromAnotherNode(t *testing.T) {
	t.Parallel()
	n := startCluster(t, node.DefaultTiming, secured(t, "")).nodes
	owner := n[0].connect("device", login("alice"), mqtttest.Persistent)
	n[1].expectRefused(codec.NotAuthorized, "device", login("bob"))
	owner.Ping()
}

func TestAWebhookAndABridgeMoveWhenTheirNodeDies(t *testing.T) {
	t.Parallel()
	e, remote := startHookEndpoint(t, answering(200)), playRemote(t, nil, nil)
	n := startCluster(t, hasty, hookTo(e), bridgeTo(remote.address(), "5", outgoing("t"))).nodes
	publisher := n[2].connect("publisher")
	publisher.Publish("t", "before", 1)
	wantEqual(t, "the publisher", e.expect("before")[0].ClientID, "publisher")
	remote.awaitTaken("t:before")
	n[0].die()
	publisher.Publish("t", "between", 1)
	remote.awaitTaken("t:before t:between")
	if !eventually(func() bool { _, got := e.seen(); return *got[len(got)-1].Text == "between" }) {
		t.Error("the webhook has not posted what came while no node ran it")
	}
	wantEqual(t, "the stewards", n[0].log.count("is the steward"), 2)
}

func TestASingleBrokersDataBecomesAClustersAndANodesASingleBrokers(t *testing.T) {
	t.Parallel()
	single := startBroker(t)
	single.subscriber("away", "t", 1, mqtttest.Persistent).Disconnect()
	single.subscriber("member", "$share/g/t", 1, mqtttest.Persistent).Disconnect()
	retain(single.connect("publisher"), "t", "alone", 1)
	single.stop()
	seeded := func(c *engine.Config) { c.Store.Dir = copyLiveDirectory(t, single.config.Store.Dir) }
	n := startCluster(t, node.DefaultTiming, seeded).nodes
	n[1].connect("publisher").Publish("t", "together", 1)
	n[2].subscriber("late", "t", 1).Receive("t", "alone")

	single.config.Store.Dir = copyLiveDirectory(t, n[2].config.Store.Dir)
	var report strings.Builder
	err := errors.Join(engine.VerifyStore(single.config.Store.Dir, &report), engine.DumpStore(single.config.Store.Dir, &report, true))
	if err != nil || !strings.Contains(report.String(), `"kind":"adopt"`) {
		t.Errorf("%v:\n%s", err, &report)
	}
	single.start()
	single.connect("publisher").Publish("t", "alone again", 1)
	for _, id := range []string{"away", "member"} {
		c := single.connect(id, mqtttest.Persistent)
		for _, payload := range []string{"alone", "together", "alone again"} {
			c.Receive("t", payload)
		}
	}
}

func TestANodeWithOtherDataThanTheClustersStops(t *testing.T) {
	t.Parallel()
	single := startBroker(t)
	retain(single.connect("publisher"), "t", "mine", 1)
	single.stop()
	c := &testCluster{Cluster: memcluster.New(), tb: t, timing: node.DefaultTiming}
	c.add()
	single.config.Cluster.Process = &node.Process{Member: c.Add(), Timing: node.DefaultTiming, Life: t.Context()}
	broker, err := engine.Start(single.config)
	if err == nil { // or it has met the cluster's first record while it started
		<-broker.Done()
		err = broker.Close()
	}
	if !strings.Contains(fmt.Sprint(err), "not the cluster's") {
		t.Errorf("it has stopped with %v", err)
	}
}

func TestNodesWarnOfDifferingSettings(t *testing.T) {
	t.Parallel()
	c := startCluster(t, hasty)
	wantEqual(t, "warnings", c.nodes[0].log.count("other settings"), 0)
	c.nodes[1].config.Session.MaxMessages = 5
	c.nodes[1].reload()
	c.nodes[0].awaitLog("other settings", "node=node-1:1", "[session]")
}

func TestAQueueInOneNodesMemoryIsBoundedForPublishersOnAnother(t *testing.T) {
	t.Parallel()
	n := startCluster(t, hasty, func(c *engine.Config) {
		c.Limits.MaxQueueMemory, c.Session.KeepLatest = 1<<20, []string{"state/#"}
	}).nodes
	n[0].subscriber("away", "#", 1, mqtttest.Persistent).Disconnect()
	for sent := 0; ; sent += 1000 {
		if sent > 1_000_000 {
			t.Fatal("nothing is refused")
		}
		body := `{"topic":"t","qos":1}`
		answer := n[1].apiOpen("POST /publish [" + strings.Repeat(body+",", 999) + body + "]")
		if answer.StatusCode != http.StatusOK {
			wantAnswer(t, answer, http.StatusInsufficientStorage, "max_queue_memory")
			return
		}
		wantAnswer(t, answer, http.StatusOK, "")
	}
}

func TestARemovedStewardIsReplacedAtOnce(t *testing.T) {
	t.Parallel()
	for name, asked := range map[string]int{"by itself": 0, "by another": 2} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := startHookEndpoint(t, answering(200))
			n := startCluster(t, lingering, hookTo(e)).nodes
			defer n[0].member.Cut(false, false) // or it would wait for a majority as it stops
			n[asked].apiWant("DELETE /cluster/nodes/node-0:1", http.StatusOK, "node-0:1")
			if asked != 0 {
				n[asked].apiWant("GET /cluster", http.StatusOK, `"steward":"node-1:1"`)
			}
			n[2].connect("publisher").Publish("t", "afterwards", 1)
			e.expect("afterwards")
		})
	}
}

func TestANodeEndsNoSessionToAdoptAnothers(t *testing.T) {
	t.Parallel()
	const limit = 4
	n := startCluster(t, node.DefaultTiming, func(c *engine.Config) { c.Session.MaxOffline = limit }).nodes
	for i := range 3 * limit {
		n[i%3].leaveSubscribed(fmt.Sprint("device-", i), "t")
	}
	n[0].stop()
	n[1].stop()
	n[2].awaitMetric(`weir_sessions{state="offline"}`, 3*limit)
	n[2].wantMetrics(map[string]float64{"weir_sessions_evicted_total": 0})
	n[2].leaveSubscribed("one too many", "t")
	n[2].awaitMetric("weir_sessions_evicted_total", 1)
}

func TestAReplyAnswersOneRequestOfAllNodesAndIsNoDrop(t *testing.T) {
	t.Parallel()
	n := startCluster(t, node.DefaultTiming).nodes
	device := n[2].subscriber("device", "cmd", 0)
	n[0].ask(`"topic":"unheard","response_topic":"back","timeout":"1ms"`).want(http.StatusGatewayTimeout, "no reply")
	var calls []caller
	for i := range 2 {
		calls = append(calls, n[i].ask(`"topic":"cmd","response_topic":"back"`))
		device.ExpectMessage("cmd", "")
	}
	for i, text := range []string{"one", "two"} {
		expectPuback(device, mqtttest.Message{Topic: "back", Payload: text, QoS: 1}, codec.Success)
		calls[i].want(http.StatusOK, `"text":"`+text+`"`)
	}
	private := n[0].ask(`"topic":"cmd"`)
	reply := replyTo(device.ExpectMessage("cmd", ""), "pong", 1)
	expectPuback(device, reply, codec.Success)
	private.want(http.StatusOK, `"text":"pong"`)
	expectPuback(device, reply, codec.NoMatchingSubscribers)
	n[2].awaitDrops("no_subscribers", 1)
}

func TestAMessageThatOnlyDeniedSubscriptionsMatchIsCountedUnderTheACL(t *testing.T) {
	t.Parallel()
	n := startCluster(t, node.DefaultTiming, secured(t, "user alice\ntopic read dev/alice\ntopic read jobs/alice")).nodes
	reader, publisher := n[0].subscriber("reader", "dev/#", 1, login("alice")), n[1].connect("publisher", login("admin"))
	reader.Subscribe("$share/g/jobs/#", 1)
	for _, topic := range []string{"dev/bob", "jobs/bob", "other"} {
		expectPuback(publisher, mqtttest.Message{Topic: topic, QoS: 1}, codec.NoMatchingSubscribers)
	}
	n[1].awaitDrops("no_subscribers", 1)
	reader.Unsubscribe("dev/#")
	expectPuback(publisher, mqtttest.Message{Topic: "dev/bob", QoS: 1}, codec.NoMatchingSubscribers)
	n[1].awaitDrops("no_subscribers", 2)
	n[1].awaitDrops(drop.ACL.String(), 2)
}

func TestADeadNodesWillsDoNotWaitForItsOfflineSessions(t *testing.T) {
	t.Parallel()
	const online, offline = 5, 40
	n := startCluster(t, hasty).nodes
	n[1].stop()
	for i := range offline {
		n[0].leaveSubscribed(fmt.Sprint("away-", i), "t")
	}
	for i := range online {
		n[0].connect(fmt.Sprint("device-", i), presenceWill("last/words"))
	}
	wills := n[2].subscriber("wills", "last/+", 1)
	n[0].awaitMetric(`weir_sessions{state="offline"}`, offline)
	n[0].connect("behind their records")
	n[0].die()
	for range online {
		wills.Receive("last/words", "down")
	}
	var dump strings.Builder
	failOn(t, engine.DumpStore(copyLiveDirectory(t, n[2].config.Store.Dir), &dump, true))
	beforeTheLastWill := dump.String()[:strings.LastIndex(dump.String(), "last/words")]
	if adopted := strings.Count(beforeTheLastWill, `"kind":"adopt"`); adopted < online || adopted > online+1 {
		t.Errorf("%d sessions were adopted before the last of %d wills", adopted, online)
	}
}

func TestANodeRejoinsWithTheFilesThatItLastLoaded(t *testing.T) {
	t.Parallel()
	b := startCluster(t, hasty, watching, withStoredUsers, secured(t, "pattern old")).nodes[0]
	b.putUsers(storedUser("dev"))
	b.member.Cut(true, true)
	<-b.Done()
	replace(t, b.config.Auth.PasswordFile, "no colon")
	replace(t, b.config.Auth.ACLFile, "")
	if b.config.Validate() == nil {
		t.Fatal("a first start would take these files")
	}
	b.config = b.Config() // as package cluster does
	b.revive()
	b.connect("dev", login("dev"))
	alice := b.connect("alice", login("alice"))
	alice.Publish("old", "", 1)
	expectPublishDenied(t, alice, "new")
	wantEqual(t, "how its settings differ", len(apiCall[api.Cluster](b, "GET /cluster").Nodes[1].DifferingSettings), 0)

	replace(t, b.config.Auth.ACLFile, "pattern new\n")
	replace(t, b.config.Auth.PasswordFile, passwordLines("bob"))
	alice.ExpectDisconnect(codec.NotAuthorized)
	b.connect("bob", login("bob")).Publish("new", "", 1)
}

func TestFilesThatChangeWithoutAMajorityAreTakenUpAsTheNodeJoins(t *testing.T) {
	t.Parallel()
	b := startCluster(t, hasty, watching, withStoredUsers, secured(t, "pattern old\n")).nodes[0]
	b.member.Cut(true, true)
	_ = b.Close() // it has been cut off
	broker, err := engine.Start(b.Config())
	failOn(t, err)
	t.Cleanup(func() { _ = broker.Close() })
	b.Broker = broker
	replace(t, b.config.Auth.ACLFile, "pattern new\n")
	b.awaitLog("files have changed", "on="+b.member.Name())
	wantEqual(t, "its own state", apiCall[api.Cluster](b, "GET /cluster").Nodes[0].State, api.NodeNotReady)
	b.member.Cut(false, false)
	b.awaitLog("reloaded", "on="+b.member.Name())
	wantEqual(t, "the failures, each of which puts off the next attempt", b.log.count("reload failed"), 0)
	b.awaitReady(true)
	expectPublishDenied(t, b.connect("alice", login("alice")), "old")
}
