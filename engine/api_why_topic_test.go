package engine_test

import (
	"fmt"
	"io"
	"log/slog"
	"strings"
	"testing"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine"
	"github.com/weirmq/weir/engine/internal/testkit/mqtttest"
)

// publishAtQoS0 returns once the messages have reached their sessions' shards.
func (b *testBroker) publishAtQoS0(topics ...string) {
	b.tb.Helper()
	publisher := b.connect("publisher")
	for _, topic := range topics {
		publisher.Publish(topic, "", 0)
	}
	publisher.Disconnect()
}

func TestWhyAnswersAboutTheTopicWhenTheQueueIsFull(t *testing.T) {
	t.Parallel()
	b := startBroker(t, func(c *engine.Config) { c.Session.MaxMessages = 3 })
	b.leaveSubscribed("device", "#")
	b.publishWords("early:1")
	numberedStream{topic: "noise", qos: 1, count: 200, size: 16}.publish(b.connect("publisher"))
	b.publishWords("safe:1 safe:2")
	b.publishAtQoS0("live")

	for topic, want := range map[string][]string{
		"safe":  {`2 messages on "safe" waiting`},
		"live":  {`dropped 1 message on "live"`, "offline_qos0", `No message on "live" is waiting`},
		"early": {`dropped 1 message on "early"`, "session_max_messages"},
		"noise": {`dropped 199 messages on "noise"`, `1 message on "noise" waiting`},
		"never": {"has been offline", `No message on "never" is waiting`},
	} {
		e := b.apiWhy("device", topic).wantVerdict(want...).wantNone("does not know")
		if e.wantFinding("The queue is full"); strings.Contains(e.Verdict, "full") {
			t.Errorf("the verdict on %q is %q", topic, e.Verdict)
		}
	}
	b.apiWhy("device", "safe").wantLevel("note").wantNone("The session dropped")
	b.apiWhy("device", "").wantVerdict("The queue is full").wantLevel("problem")
}

func TestWhySaysHowFarItHasSearchedALongQueue(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	b.leaveSubscribed("device", "#")
	b.publishWords("oldest:1")
	numberedStream{topic: "noise", qos: 1, count: 33_000, size: 16}.publish(b.connect("publisher"))
	b.publishWords("newest:1")
	b.apiWhy("device", "newest").wantVerdict(`at least 1 message on "newest" waiting`)
	b.apiWhy("device", "oldest").wantVerdict("does not know", "32768 of the session's 33002").wantNone("No message on")
}

func TestWhyRemembersADroppedTopicBehindOthers(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	b.leaveSubscribed("device", "#")
	long := strings.Repeat("x", 200)
	b.publishAtQoS0("first", "first", long+"1", "second")
	c := b.connect("device", mqtttest.Persistent)
	b.apiWhy("device", "first").wantVerdict(`dropped 2 messages on "first"`, "offline_qos0").wantLevel("problem")
	b.apiWhy("device", "third").wantVerdict(apiAllIsWell).wantLevel("ok")
	b.apiWhy("device", long+"2").wantVerdict(apiAllIsWell)

	c.Disconnect()
	var many []string
	for i := range 100 {
		many = append(many, fmt.Sprint("sensor/", i))
	}
	b.publishAtQoS0(many...)
	b.connect("device", mqtttest.Persistent)
	b.apiWhy("device", "sensor/99").wantVerdict(`dropped at least 1 message on "sensor/99"`)
	b.apiWhy("device", "first").wantVerdict("does not know the topics of 80 messages", "may include this topic").wantLevel("unknown")
}

func TestWhyDoesNotKnowOfDropsThatWereCompactedAway(t *testing.T) {
	t.Parallel()
	b := startBroker(t, apiSmallSegments)
	b.leaveSubscribed("device", "#")
	b.publishWords("a:1")
	publisher := b.connect("publisher")
	for range 3 { // enough for the log to leave the first segment
		publisher.Publish("noise", apiNoise(4<<20), 1)
	}
	b.apiWant("POST /sessions/device/purge", 200, "")
	b.apiWant("POST /compact", 200, "")
	b.connect("device", mqtttest.Persistent)
	b.apiWhy("device", "a").wantVerdict("does not know the topics", "an operator purged").wantLevel("unknown")
}

func TestWhyHasCountsButNoTopicsFromBeforeARestart(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	b.leaveSubscribed("device", "#")
	b.leaveSubscribed("whole", "kept")
	b.publishAtQoS0("lost")
	b.publishWords("kept:1")
	b.restart()
	b.apiWhy("device", "kept").wantVerdict(`1 message on "kept" waiting`, "before the broker started").wantLevel("unknown")
	b.apiWhy("whole", "kept").wantVerdict(`1 message on "kept" waiting`).wantNone("does not know").wantFinding("since it began")
	b.connect("device", mqtttest.Persistent).Receive("kept", "1")
	b.apiWhy("device", "lost").wantVerdict("does not know the topics of 1 message", "offline_qos0", "before the broker started").wantLevel("unknown")
	b.apiWhy("device", "").wantVerdict("The session dropped 1 message", "offline_qos0").wantNone("does not know")
	b.subscriber("new", "#", 1, mqtttest.Persistent)
	b.apiWhy("new", "lost").wantVerdict(apiAllIsWell)
	b.apiWhy("gone", "lost").wantVerdict("There is no session", "does not know whether there ever was one")
}

func TestWhyDoesNotKnowOnceItsRecordIsOverwritten(t *testing.T) {
	t.Parallel()
	b := startBroker(t, func(c *engine.Config) {
		c.Shards, c.Store.Sync, c.Admin.Token, c.Logger = 1, "memory", "a-token-for-this-test", slog.New(slog.DiscardHandler)
	})
	b.leaveSubscribed("device", "alarm")
	b.publishAtQoS0("alarm")
	subscribeAndLeave := new(codec.Disconnect).Append(subscribePacket(1, 1, "broadcast").Append(nil, codec.V5), codec.V5)
	for i := range 8192 { // as many as a shard has records
		c := b.dial()
		c.Write(append(mqtttest.NewConnect(fmt.Sprint("other-", i), mqtttest.Persistent).Append(nil), subscribeAndLeave...))
		if _, err := io.Copy(io.Discard, c.Conn); err != nil {
			t.Fatal(err)
		}
		c.Close()
	}
	b.publishAtQoS0("broadcast")
	b.reload() // whose look at each session of a crowd puts the drop on its record
	b.connect("device", mqtttest.Persistent)
	b.apiWhy("device", "alarm").wantVerdict("does not know the topics of 1 message", "overwritten").wantLevel("unknown")
	b.apiWhy("device", "").wantVerdict("The session dropped 1 message", "offline_qos0").wantNone("does not know")
}

func TestWhyDoesNotKnowWhatWasMissedBetweenTwoSessions(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	b.subscriber("device", "t", 1).Disconnect()
	b.publishWords("t:missed")
	b.subscriber("device", "t", 1)
	b.apiWhy("device", "t").wantVerdict("does not know", "an earlier session with this id").wantLevel("unknown")
}

func TestWhyOfSystemMessagesThatAnOfflineSubscriberMissed(t *testing.T) {
	t.Parallel()
	const topic, event = "$SYS/broker/load/none", "$SYS/broker/events/connected"
	b := startBroker(t, sysEvery(0), func(c *engine.Config) { c.Sys.Events = true })
	c := b.subscriber("monitor", "$SYS/broker/load/#", 1, mqtttest.Persistent)
	b.apiWhy("monitor", topic).wantVerdict(apiAllIsWell)
	c.Disconnect()
	b.connect("device")
	b.apiWhy("monitor", topic).wantVerdict("only to clients that are connected", "has missed").wantLevel("problem")
	b.connect("monitor", mqtttest.Persistent)
	for _, asked := range []string{topic, ""} {
		b.apiWhy("monitor", asked).wantVerdict("does not know whether the client missed messages under $SYS").wantLevel("unknown")
	}

	b.subscriber("presence", event, 1, mqtttest.Persistent).Disconnect()
	b.connect("device")
	b.apiWhy("presence", event).wantVerdict("1 message")

	quiet := startBroker(t)
	quiet.subscriber("monitor", "$SYS/#", 1)
	quiet.apiWhy("monitor", event).wantVerdict("sys.events is off")
}

func TestWhyDoesNotKnowWhatEarlierRulesDenied(t *testing.T) {
	t.Parallel()
	b := startBroker(t, secured(t, "user alice\ntopic read open\n"))
	b.subscriber("device", "#", 1, login("alice"))
	b.publishAsAdmin("secret")
	b.apiWhy("device", "").wantVerdict("has denied 1 message", "does not know").wantLevel("unknown")
	b.apiWhy("device", "open").wantVerdict(apiAllIsWell)
	b.reloadACL("user alice\ntopic read #\n")
	b.apiWhy("device", "secret").wantVerdict("does not know", "access rules").wantLevel("unknown")
}

func TestWhyDoesNotKnowWhatALostConnectionTookAtQoS0(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	b.subscriber("device", "t", 0, mqtttest.Persistent)
	b.connect("device", mqtttest.Persistent) // over a connection that may have long been dead
	b.apiWhy("device", "t").wantVerdict("does not know which QoS 0 messages").wantLevel("unknown")
}

func TestAQueueIsFullAtItsCapOnQoS0(t *testing.T) {
	t.Parallel()
	b := startBroker(t, func(c *engine.Config) { c.Session.MaxQoS0Bytes = 1000 })
	b.subscriber("device", "#", 1, mqtttest.Property(codec.ReceiveMaximum, 1))
	b.publishWords("a:1 a:2") // the second waits, and all else behind it
	b.publishAtQoS0(strings.Fields(strings.Repeat("live ", 10))...)
	b.awaitDrops("session_max_qos0_bytes", 3)
	b.apiWhy("device", "").wantVerdict("The queue is full: session.max_qos0_bytes is 1000")
	b.apiWhy("device", "live").wantVerdict(`dropped 3 messages on "live"`, `7 messages on "live" waiting`)
	b.apiWhy("device", "a").wantVerdict("The window is full", `1 message on "a" waiting`)
}

func TestAQueueIsFullAtEachOfItsCaps(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		cap                func(*engine.Config)
		room, fill, reason string
	}{
		"session.max_bytes is 10":   {func(c *engine.Config) { c.Session.MaxBytes = 10 }, "a:123", "a:456", "session_max_bytes"},
		"session.max_topics is 2":   {func(c *engine.Config) { c.Session.MaxTopics = 2 }, "a:1 a:2", "b:3", "session_max_topics"},
		"session.max_messages is 2": {func(c *engine.Config) { c.Session.MaxMessages = 2 }, "a:1", "a:2", "session_max_messages"},
		"a message of 9 bytes": {
			func(c *engine.Config) { c.Session.MaxBytes, c.Session.Overflow = 10, "drop-newest" }, "a:1", "a:12345678", "session_max_bytes",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := startBroker(t, test.cap)
			b.leaveSubscribed("device", "#")
			b.publishWords(test.room)
			b.apiWhy("device", "").wantNone("full")
			b.publishWords(test.fill)
			b.apiWhy("device", "").wantVerdict("The queue is full", name)
			b.apiWant("GET /sessions/device", 200, `"full":{"reason":"`+test.reason)
		})
	}
}

func TestMessagesInFlightCountTowardsASessionsSize(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	b.leaveSubscribed("away", "small")
	c := b.subscriber("busy", "big", 1, mqtttest.Persistent)
	b.publishWords("small:1")
	publisher, payload := b.connect("publisher"), strings.Repeat("x", 997)
	for range 2 {
		publisher.Publish("big", payload, 1)
		c.ExpectMessage("big", payload)
	}
	wantEqual(t, "by bytes", b.apiList("sort=bytes&limit=2"), "busy away")
	wantEqual(t, "by messages", b.apiList("sort=messages&limit=2"), "busy away")
	b.apiWant("GET /sessions/busy", 200, `"inflight_bytes":2000`)
	b.apiWant("DELETE /sessions/busy", 200, `"messages":2,"bytes":2000`)
}

func TestTheReasonsOfEarlierDropsAreShown(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	b.leaveSubscribed("device", "#")
	b.publishWords("purged:1")
	b.apiWant("POST /sessions/device/purge", 200, "")
	b.publishAtQoS0("live")
	c := b.connect("device", mqtttest.Persistent, mqtttest.Property(codec.MaximumPacketSize, 64))
	publisher := b.connect("publisher")
	for i := range 12 { // more than the record has lines for
		publisher.Publish(fmt.Sprint("large/", i), strings.Repeat("x", 100), 1)
	}
	expectNothingBefore(t, publisher, c, "marker")
	e := b.apiWhy("device", "").wantVerdict("dropped 12 messages", "client_max_packet_size")
	e.wantFinding("(operator)")
	e.wantFinding("(offline_qos0)")
	b.apiWhy("device", "purged").wantVerdict("(operator)")
	b.apiWant("GET /sessions/device", 200, `{"reason":"operator","count":1,`)
}

func TestWhyOfABridgeThatHasNeverConnected(t *testing.T) {
	t.Parallel()
	remote := listenAsRemote(t)
	b := startBroker(t, bridgeTo(remote.address(), "5", both("data/#")))
	refusal := codec.Connack{Reason: codec.NotAuthorized}
	remote.accept(refusal)
	b.awaitBridgeError("refused")
	b.publishWords("data/a:1")
	b.apiWhy("$bridge/up", "data/a").wantNone("DISCONNECT").wantNone("offline for").wantLevel("problem").
		wantVerdict("has never connected to "+remote.address(), "The last error: the remote refused", `1 message on "data/a" waiting`)
	if s := b.apiSession("$bridge/up"); s.LastDisconnect != nil {
		t.Errorf("the session's last disconnect is %+v", s.LastDisconnect)
	}

	link, _ := remote.accept(codec.Connack{})
	b.awaitMetric(bridgeUp, 1)
	b.apiWhy("$bridge/up", "").wantFinding("has been connected to " + remote.address())
	link.Close()
	b.awaitMetric(bridgeUp, 0)
	b.apiWhy("$bridge/up", "").wantVerdict("The bridge is down").wantNone("never connected").wantNone("DISCONNECT")

	b.config.Bridges = nil
	b.restart()
	wantEqual(t, "the command", b.apiWhy("$bridge/up", "").wantVerdict("not in the settings").wantFinding("not in the settings").Command, "weir ctl delete '$bridge/up'")
}

func TestWhyOfABridgeThatOnlyBringsMessagesIn(t *testing.T) {
	t.Parallel()
	hub := startBroker(t)
	line := lineTo(t, hub.address())
	b := startBroker(t, bridgeTo(line.address(), "3.1.1", engine.BridgeForward{Filter: "in/#", Direction: "in"}))
	b.awaitMetric(bridgeUp, 1)
	b.apiWhy("$bridge/up", "").wantLevel("ok")
	b.apiWhy("$bridge/up", "in/a").wantLevel("unknown").wantVerdict(`No forward of the bridge sends "in/a" out`)
	line.lead("")
	b.awaitMetric(bridgeUp, 0)
	b.apiWhy("$bridge/up", "in/a").wantLevel("problem").wantVerdict("The bridge is down")
}

func TestWhyOfMessagesThatABridgeHolds(t *testing.T) {
	t.Parallel()
	remote := playRemote(t, nil, refusing("denied/", notAuthorized))
	b := startBroker(t, bridgeTo(remote.address(), "5", outgoing("#")))
	b.publishWords("denied/a:1 open:1")
	remote.awaitTaken("open:1")
	b.awaitHeld(1)
	b.apiWhy("$bridge/up", "denied/a").wantVerdict("The remote has refused", `keeps 1 message on "denied/a"`).wantLevel("problem")
	b.apiWhy("$bridge/up", "open").wantNone("on this topic").wantVerdict(`No message on "open"`, "In all, the remote has refused 1 message")
	b.apiWhy("$bridge/up/held", "denied/a").wantVerdict(`1 message on "denied/a" waiting`).wantNone("not in the settings").wantNone("no subscriptions")
	b.apiWhy("$bridge/up/state", "").wantVerdict("never has a connection").wantLevel("note").wantNone("not in the settings")
}
