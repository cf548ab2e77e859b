package engine_test

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine"
	"github.com/weirmq/weir/engine/internal/testkit/mqtttest"
	"github.com/weirmq/weir/tools/manual"
)

const sysRoot = "$SYS/broker/"

func sysEvery(interval time.Duration) func(*engine.Config) {
	return func(c *engine.Config) { c.Sys.Interval = interval }
}

var sysOften = sysEvery(20 * time.Millisecond)

// sysNames returns the topics that Mosquitto 2.0 has.
func sysNames() []string {
	names := append(strings.Fields(`version uptime clients/total clients/maximum clients/inactive clients/disconnected
		clients/active clients/connected clients/expired messages/stored messages/received messages/sent
		store/messages/count store/messages/bytes subscriptions/count shared_subscriptions/count heap/current heap/maximum
		publish/messages/dropped publish/messages/received publish/messages/sent publish/bytes/received publish/bytes/sent
		bytes/received bytes/sent`), "retained messages/count")
	for _, load := range strings.Fields("messages/received messages/sent publish/dropped publish/received publish/sent bytes/received bytes/sent sockets connections") {
		names = append(names, "load/"+load+"/1min", "load/"+load+"/5min", "load/"+load+"/15min")
	}
	slices.Sort(names)
	return names
}

// sysValuesSoFar returns what precedes a marker, all of which must be retained and
// at QoS 0.
func sysValuesSoFar(t *testing.T, c *mqtttest.Client) map[string]string {
	t.Helper()
	values := make(map[string]string)
	c.Publish("marker", "", 0)
	for p := c.Next(); p.Topic != "marker"; p = c.Next() {
		if !p.Retain || p.QoS != 0 {
			t.Fatalf("got %v, want a retained value at QoS 0", p)
		}
		values[strings.TrimPrefix(p.Topic, sysRoot)] = p.Payload
	}
	return values
}

// awaitSys reads until the topics have the wanted values all at once.
func awaitSys(t *testing.T, c *mqtttest.Client, want map[string]string) {
	t.Helper()
	got := make(map[string]string)
	for deadline := time.Now().Add(mqtttest.Patience); !maps.Equal(got, want); {
		p, err := c.Read()
		if err != nil || time.Now().After(deadline) {
			t.Fatalf("%v; -want +got:\n%s", err, cmp.Diff(want, got))
		}
		if name := strings.TrimPrefix(p.Topic, sysRoot); want[name] != "" {
			got[name] = p.Payload
		}
	}
}

// awaitSysRounds waits for some updates, by a counter that its own delivery moves.
func (b *testBroker) awaitSysRounds() {
	b.tb.Helper()
	c := b.subscriber("clock", sysRoot+"bytes/sent", 0)
	for range 4 {
		c.Expect(codec.PUBLISH)
	}
}

func (b *testBroker) wantNothingCounted() {
	b.tb.Helper()
	_, page := b.get("/metrics")
	if counted := regexp.MustCompile(`(?m)^weir_(messages_(received|dropped)_total|retained_(messages|bytes))\S* [^0].*`).FindAllString(page, -1); counted != nil {
		b.tb.Errorf("got %q, want them at 0", counted)
	}
}

func TestSysValuesArriveAtOnceOutsideTheRetainedCaps(t *testing.T) {
	t.Parallel()
	b := startBroker(t, sysEvery(time.Hour), func(c *engine.Config) {
		c.Version, c.Retained.MaxMessages, c.Retained.Topics, c.Session.MaxMessages = "1.2.3", 1, []string{"a"}, 2
	})
	page := manual.Read(t, metricsPage)
	for _, version := range []codec.Version{codec.V31, codec.V311, codec.V5} {
		c := b.subscriber("watcher"+version.String(), "marker", 0, mqtttest.Version(version), mqtttest.Persistent)
		c.Subscribe("$SYS/#", 2)
		values := sysValuesSoFar(t, c)
		wantList(t, "the topics", slices.Sorted(maps.Keys(values)), sysNames()...)
		for name, payload := range values {
			format := `\d+`
			switch {
			case name == "version":
				format = `weir version 1\.2\.3`
			case name == "uptime":
				format = `\d+ seconds`
			case strings.HasPrefix(name, "load/"):
				format, name = `\d+\.\d\d`, filepath.Dir(name)+"/+"
			}
			if !regexp.MustCompile("^"+format+"$").MatchString(payload) || !strings.Contains(page, "`"+name+"`") {
				t.Errorf("%s is %q, want %s and a row in the manual", name, payload, format)
			}
		}
		c.Disconnect()
	}
	retain(b.connect("device"), "a", "x", 1)
	b.wantMetrics(map[string]float64{"weir_retained_messages": 1})
}

func TestSysFollowsTheBroker(t *testing.T) {
	t.Parallel()
	b := startBroker(t, sysOften, func(c *engine.Config) { c.Session.MaxMessages = 2 })
	b.subscriber("brief", "$share/g/gone", 0, mqtttest.Expiry(1)).Disconnect()
	away := b.subscriber("away", "a", 1, mqtttest.Persistent)
	away.Subscribe("$share/g/b", 1)
	away.Subscribe("$share/g/c", 1)
	away.Unsubscribe("$share/g/c")
	away.Disconnect()
	device := b.subscriber("device", "echo", 1)
	publishNumbers(device, "a", 1, 10, 13)
	retain(device, "r", "12345", 1)
	b.connect("backend").Publish("echo", "x", 1)
	device.Receive("echo", "x")
	device.Ping()
	want := map[string]string{
		"clients/total": "4", "clients/connected": "3", "clients/disconnected": "1", "clients/expired": "1",
		"subscriptions/count": "3", "shared_subscriptions/count": "1", "retained messages/count": "1",
		"messages/stored": "3", "store/messages/bytes": "12", "publish/messages/dropped": "1",
		"publish/messages/received": "5", "publish/bytes/received": "12",
		// 5 CONNECT, 6 SUBSCRIBE, 5 PUBLISH, 2 DISCONNECT, UNSUBSCRIBE, PUBACK and PINGREQ
		"messages/received": "21",
	}
	awaitSys(t, b.subscriber("watcher", "$SYS/#", 0), want)
	b.restart()
	awaitSys(t, b.subscriber("watcher", "$SYS/#", 0), map[string]string{"shared_subscriptions/count": "1", "subscriptions/count": "2"})
}

func TestSysCountsWhatIsSent(t *testing.T) {
	t.Parallel()
	b := startBroker(t, sysOften)
	topic := sysRoot + "publish/bytes/sent"
	c, received := b.subscriber("watcher", topic, 0), 0
	for range 3 { // each value makes the next
		p := c.Expect(codec.PUBLISH)
		wantEqual(t, topic, p.Payload, strconv.Itoa(received))
		received += p.Size
	}
	b = startBroker(t, sysOften)
	c = b.subscriber("watcher", sysRoot+"messages/sent", 0)
	// A value counts the CONNACK, the SUBACK and the values before it, unless its
	// sample crossed one of them.
	for packets := 2; c.Next().Payload != strconv.Itoa(packets) || packets < 4; packets++ {
		if packets == 20 {
			t.Fatal("messages/sent never counts the packets that have arrived")
		}
	}
}

func TestSysPublishesOnlyChanges(t *testing.T) {
	t.Parallel()
	b := startBroker(t, sysOften)
	c := b.subscriber("watcher", sysRoot+"version", 0)
	c.Expect(codec.PUBLISH)
	c.Subscribe(sysRoot+"publish/messages/received", 0)
	c.ExpectMessage(sysRoot+"publish/messages/received", "0")
	b.awaitSysRounds()
	c.Publish("a", "x", 0)
	wantEqual(t, "the RETAIN flag of an update", c.ExpectMessage(sysRoot+"publish/messages/received", "1").Retain, false)
}

func TestSysLeavesNoTrace(t *testing.T) {
	t.Parallel()
	b := startBroker(t, sysOften)
	away := b.subscriber("away", "$SYS/nothing", 1, mqtttest.Persistent)
	away.Subscribe("$share/g/$SYS/broker/events/connected", 1)
	away.Subscribe(sysRoot+"events/connected", 1)
	away.Disconnect()
	all := b.subscriber("all", "#", 1, mqtttest.Persistent)
	all.Subscribe("+/broker/#", 1)
	b.restart()
	all = b.connect("all", mqtttest.Persistent)
	size := b.metric("weir_wal_bytes")
	b.awaitSysRounds()
	all.Ping()
	b.wantNothingCounted()
	b.wantMetrics(map[string]float64{"weir_wal_bytes": size, "weir_wal_pending_bytes": 0})
}

func TestSysCanBeTurnedOff(t *testing.T) {
	t.Parallel()
	b := startBroker(t, sysEvery(0))
	c := b.subscriber("watcher", "marker", 0)
	c.Subscribe("$SYS/#", 0)
	b.connect("device").Disconnect()
	wantEqual(t, "the number of values", len(sysValuesSoFar(t, c)), 0)
	b.config.Sys.Interval = time.Nanosecond
	if err := b.config.Validate(); err == nil || !strings.HasPrefix(err.Error(), "sys.interval: ") {
		t.Errorf("an interval of 1ns gives %v", err)
	}
}

func TestSysObeysTheACL(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "acl")
	rules := "topic read $SYS/broker/bytes/sent\n\nuser ann\ntopic readwrite #\n\nuser bob\ntopic read $SYS/broker/version\n"
	if err := os.WriteFile(file, []byte(rules), 0o600); err != nil {
		t.Fatal(err)
	}
	b := startBroker(t, sysOften, func(c *engine.Config) { c.Auth.ACLFile, c.Auth.AllowAnonymous, c.Sys.Events = file, new(true), true })
	ann := b.subscriber("ann", "$SYS/#", 0, loggingIn("ann", ""))
	bob := b.subscriber("bob", "$SYS/#", 0, loggingIn("bob", ""))
	wantEqual(t, "the topic", bob.Next().Topic, sysRoot+"version")
	b.awaitSysRounds()
	ann.Ping()
	bob.Ping()
	b.wantNothingCounted()
}

func TestSysEvents(t *testing.T) {
	t.Parallel()
	b := startBroker(t, sysEvery(0))
	watcher, member := b.subscriber("watcher", sysRoot+"events/+", 1), b.subscriber("member", "$share/g/"+sysRoot+"events/+", 1)
	b.config.Sys.Events = true
	if _, err := b.Reload(func() (engine.Config, error) { return b.config, nil }); err != nil {
		t.Fatal(err)
	}
	const id = `a/#/+"\`
	expect := func(topic string, of *mqtttest.Client, reason string) {
		t.Helper()
		want := map[string]string{"client_id": id, "user": "ann", "remote": of.Conn.LocalAddr().String(), "protocol": of.Version.String()}
		if reason != "" {
			want["reason"] = reason
		}
		for _, c := range []*mqtttest.Client{watcher, member} {
			var got map[string]string
			p := c.Expect(codec.PUBLISH)
			if err := json.Unmarshal([]byte(p.Payload), &got); err != nil || p.Topic != sysRoot+"events/"+topic || p.QoS != 1 || p.Retain {
				t.Fatalf("got %v (%v), want a plain event %s", p, err, topic)
			}
			if _, err := time.Parse(time.RFC3339, got["time"]); err != nil {
				t.Error(err)
			}
			if delete(got, "time"); !maps.Equal(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
		}
	}
	first := b.connect(id, loggingIn("ann", ""), mqtttest.Version(codec.V311))
	second := b.connect(id, loggingIn("ann", ""))
	second.Disconnect()
	expect("connected", first, "")
	expect("disconnected", first, "taken_over")
	expect("connected", second, "")
	expect("disconnected", second, "disconnect")
	watcher.Subscribe("$SYS/#", 0)
	watcher.Ping()
	b.wantNothingCounted()
}

func TestSysLeavesNothingRunning(t *testing.T) {
	expectNothingLeftBy(t, func() {
		b := startBroker(t, sysOften)
		c := b.subscriber("watcher", sysRoot+"bytes/sent", 0)
		c.Next()
		c.Next()
		c.Close()
		b.stop()
	})
}
