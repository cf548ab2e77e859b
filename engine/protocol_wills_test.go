package engine_test

import (
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine"
	"github.com/weirmq/weir/engine/internal/testkit/mqtttest"
)

func presenceWill(topic string) mqtttest.Option {
	return mqtttest.Will(mqtttest.Message{Topic: topic, Payload: "down", QoS: 1, Retain: true})
}

func TestWillPrecedesWhatTheNextConnectionPublishes(t *testing.T) {
	t.Parallel()
	inEveryVersion(t, func(_ *testing.T, b *testBroker, version mqtttest.Option) {
		watcher := b.subscriber("watcher", "status", 1)
		device := b.connect("device", version, presenceWill("status"))
		for i := range 20 {
			connect := mqtttest.NewConnect("device", version, presenceWill("status"))
			up := mqtttest.Message{Topic: "status", Payload: "up", Retain: i%2 == 1}
			b.dial().Write(up.Packet(0).Append(connect.Append(nil), device.Version))
			watcher.Receive("status", "down")
			watcher.Receive("status", "up")
		}
		b.subscriber("late", "status", 1).Receive("status", "up")
	})
}

func TestWillByHowTheConnectionEnds(t *testing.T) {
	t.Parallel()
	tests := map[string]struct {
		packet string
		will   bool
	}{
		"normal":                  {"\xe0\x00", false},
		"normal, with its code":   {"\xe0\x01\x00", false},
		"normal, no properties":   {"\xe0\x02\x00\x00", false},
		"with will":               {"\xe0\x01\x04", true},
		"with an error":           {"\xe0\x01\x80", true},
		"malformed":               {"\xe1\x00", true},
		"expiry raised from zero": {"\xe0\x07\x00\x05\x11\x00\x00\x00\x01", true},
		"cut short":               {"\xe0", true},
		"lost":                    {"", true},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := startBroker(t)
			watcher, device := b.subscriber("watcher", "status", 1), b.connect("device", presenceWill("status"))
			device.Write([]byte(test.packet))
			device.Close()
			b.awaitMetric("weir_connections", 1)
			if test.will {
				watcher.Receive("status", "down")
			}
			expectNothingBefore(t, b.connect("device"), watcher, "status")
		})
	}
}

func TestWillKeepsItsPropertiesAndStartsToExpireWhenPublished(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	watcher := b.subscriber("watcher", "status", 2)
	will := mqtttest.Message{Topic: "status", QoS: 2, Properties: forwardedProperties().AppendUint(codec.MessageExpiryInterval, 30)}
	b.connect("device", mqtttest.Expiry(60), mqtttest.Will(will), mqtttest.WillDelay(1)).Abandon()
	p := watcher.Receive("status", "")
	wantEqual(t, "the QoS", p.QoS, 2)
	if !strings.HasPrefix(string(p.Properties), string(forwardedProperties())) || p.Number(codec.MessageExpiryInterval) <= 0 {
		t.Fatalf("the properties are %q", p.Properties)
	}

	will = mqtttest.Message{Topic: "brief", Payload: "down", Retain: true, Properties: withNumber(codec.MessageExpiryInterval, 1)}
	device := b.connect("device", mqtttest.Expiry(60), mqtttest.Will(will), mqtttest.WillDelay(1))
	reader := b.subscriber("reader", "brief", 0)
	lost := time.Now()
	device.Abandon()
	reader.Receive("brief", "down") // once it is stored, which is later than it is counted
	b.awaitMetric("weir_retained_messages", 0)
	wantElapsed(t, lost, 2*time.Second)
}

func TestWillDelayAgainstSessionExpiry(t *testing.T) {
	t.Parallel()
	tests := map[string]struct {
		delay, expiry uint32
		after         time.Duration
	}{
		"no session":    {3600, 0, 0},
		"expiry first":  {3600, 1, time.Second},
		"delay first":   {1, 3600, time.Second},
		"both together": {1, 1, time.Second},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := startBroker(t)
			watcher := b.subscriber("watcher", "status", 1)
			device := b.connect("device", mqtttest.Expiry(test.expiry), presenceWill("status"), mqtttest.WillDelay(test.delay))
			lost := time.Now()
			device.Abandon()
			watcher.Receive("status", "down")
			wantElapsed(t, lost, test.after)
			expectNothingBefore(t, b.connect("device"), watcher, "status")
		})
	}
}

func TestDelayedWillAndTheNextConnection(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	watcher := b.subscriber("watcher", "status/+", 1)
	connect := func(id string, delay uint32) *mqtttest.Client {
		return b.connect(id, mqtttest.Persistent, presenceWill("status/"+id), mqtttest.WillDelay(delay))
	}
	connect("wiped", 3600).Abandon()
	b.connect("wiped")
	watcher.Receive("status/wiped", "down")

	connect("resumed", 3600).Abandon()
	b.connect("resumed", mqtttest.Resume).Disconnect() // which ends the session
	connect("taken", 1)
	b.connect("taken", mqtttest.Persistent)
	patient := connect("patient", 1)
	connect("timer", 1).Abandon()
	watcher.Receive("status/timer", "down")

	lost := time.Now()
	patient.Abandon()
	watcher.Receive("status/patient", "down")
	wantElapsed(t, lost, time.Second)
}

func TestShutdownPublishesWillsAndThenDisconnects(t *testing.T) {
	t.Parallel()
	b := startBroker(t).oneNode()
	b.subscriber("blocked", "flood", 0)
	flooder := b.connect("flooder")
	for range 16 {
		flooder.Publish("flood", strings.Repeat("x", 1<<20), 1)
	}
	watcher := b.subscriber("watcher", "status/+", 0)
	device := b.connect("device", presenceWill("status/device"))
	b.connect("delayed", mqtttest.Persistent, presenceWill("status/delayed"), mqtttest.WillDelay(3600))
	b.stop()
	watcher.Receive("status/device", "down")
	watcher.ExpectDisconnect(codec.ServerShuttingDown)
	device.ExpectDisconnect(codec.ServerShuttingDown)

	b.start()
	watcher = b.subscriber("watcher", "status/+", 0)
	watcher.Receive("status/device", "down")
	wantEqual(t, "the number of wills", b.metric("weir_wills_published_total"), 0)
	b.connect("delayed") // ends the session, whose will has waited in the log
	watcher.Receive("status/delayed", "down")
}

func TestShutdownWithoutWills(t *testing.T) {
	t.Parallel()
	b := startBroker(t, func(c *engine.Config) { c.Wills.OnShutdown = false })
	watcher := b.subscriber("watcher", "status", 0)
	retain(b.connect("device", presenceWill("status")), "status", "up", 1)
	watcher.Receive("status", "up")
	b.restart()
	watcher.ExpectDisconnect(codec.ServerShuttingDown)
	b.subscriber("watcher", "status", 0).Receive("status", "up")
}

func TestWillsArePublishedOnceAfterACrash(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	b.connect("polite", presenceWill("status/polite")).Disconnect()
	retain(b.connect("clean", presenceWill("status/clean")), "status/clean", "up", 1)
	retain(b.connect("lasting", mqtttest.Persistent, presenceWill("status/lasting")), "status/lasting", "up", 1)
	b.connect("delayed", mqtttest.Persistent, presenceWill("status/delayed"), mqtttest.WillDelay(1))
	crashed := time.Now()
	b.crash()
	for _, topic := range []string{"status/clean", "status/lasting", "status/delayed"} {
		b.subscriber(topic, topic, 1).Receive(topic, "down")
	}
	wantElapsed(t, crashed, time.Second)
	wantEqual(t, "the number of wills", b.metric("weir_wills_published_total"), 3)
	b.crash()
	wantEqual(t, "the number of wills", b.metric("weir_wills_published_total"), 0)
}
