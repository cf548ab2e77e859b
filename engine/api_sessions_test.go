package engine_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine"
	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/testkit/mqtttest"
)

func apiUser(name string) mqtttest.Option {
	return func(p *codec.Connect) { p.HasUserName, p.UserName = true, []byte(name) }
}

// apiAwaitOffline waits until a session has been offline for two milliseconds.
func (b *testBroker) apiAwaitOffline(id string) {
	b.tb.Helper()
	if !eventually(func() bool { return b.apiList("offline_for=2ms&client_id="+id) == id }) {
		b.tb.Fatalf("%s is not listed as offline", id)
	}
}

func TestAPIStatus(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	b.leaveSubscribed("away", "t")
	c := b.connect("here")
	c.Publish("t", "value", 1)
	retain(c, "r", "value", 1)
	c.Publish("unheard", "", 1)
	for _, part := range []string{
		`"shards":4,"sync":"always"`, b.address(), `"online_sessions":1,"offline_sessions":1,"subscriptions":1,"queued_messages":1,"queued_bytes":6,`,
		`"retained_messages":1,"retained_bytes":6,`, `"received_messages":3,`, `"dropped_messages":{"no_subscribers":1},"closed_connections":{"disconnect":1}`,
	} {
		b.apiWant("GET /status", 200, part)
	}
}

func TestAPISessionsAreFilteredSortedAndPaged(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	for _, id := range []string{"pump-2", "pump-1", "lamp"} {
		b.leaveSubscribed(id, id, apiUser(id[:4]))
		b.apiAwaitOffline(id)
	}
	b.publishWords("pump-1:a pump-1:b pump-1:c pump-2:a lamp:" + strings.Repeat("x", 100) + " lamp:b")
	b.connect("app")
	for query, want := range map[string]string{
		"": "lamp pump-1 pump-2 app", "sort=messages": "pump-1 lamp pump-2 app", "sort=offline": "pump-2 pump-1 lamp app",
		"sort=id": "app lamp pump-1 pump-2", "state=online": "app", "state=offline&limit=2&offset=1": "pump-1 pump-2",
		"client_id=*mp*1": "pump-1", "user=pump": "pump-1 pump-2", "offline_for=1d12h": "", "offset=9": "",
	} {
		wantEqual(t, "the list for "+query, b.apiList(query), want)
	}
	b.apiWant("GET /sessions?user=nobody", 200, `{"sessions":[],"total":0}`)

	var want, got []string
	for i := range 50 {
		want = append(want, fmt.Sprintf("n%02d", i))
		b.connect(want[i])
	}
	for offset, more := 0, true; more; more = offset != 0 {
		page := apiCall[api.SessionPage](b, fmt.Sprint("GET /sessions?client_id=n*&limit=10&offset=", offset))
		wantEqual(t, "the total", page.Total, 50)
		for _, s := range page.Sessions {
			got = append(got, s.ClientID)
		}
		offset = page.NextOffset
	}
	wantList(t, "the pages", got, want...)
}

func TestAPISessionInFull(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	c := b.subscriber("device", "t/#", 2, mqtttest.Persistent, mqtttest.KeepAlive(600), mqtttest.Property(codec.ReceiveMaximum, 2),
		mqtttest.Will(mqtttest.Message{Topic: "gone", Payload: "\xff", QoS: 1}), mqtttest.WillDelay(900))
	c.Send(mqtttest.Message{Topic: "own", QoS: 2}.Packet(77))
	c.ExpectAck(codec.PUBREC, 77)
	publisher := b.connect("publisher")
	for i := range 30 {
		publisher.Publish(fmt.Sprint("t/", i), "v", 1)
	}
	first := c.ExpectMessage("t/0", "v")
	c.ExpectMessage("t/1", "v")
	check := func() api.Session {
		t.Helper()
		s := b.apiSession("device")
		wantList(t, "the subscriptions", s.Subscriptions, api.Subscription{Filter: "t/#", QoS: 2})
		wantList(t, "the ids that await PUBREL", s.AwaitingPubrel, 77)
		wantList(t, "the counts", []int{s.QueuedMessages, s.Inflight, len(s.Queue), len(s.Window), int(s.Caps.MaxMessages), int(s.Caps.MaxTopics)}, 28, 2, 20, 2, 0, 0)
		wantEqual(t, "the head of the queue", s.Queue[0], api.Message{Topic: "t/2", QoS: 1, Bytes: 4})
		wantEqual(t, "the last one shown", s.Queue[19].Topic, "t/21")
		wantEqual(t, "the head of the window", s.Window[0], api.Flight{Message: api.Message{Topic: "t/0", QoS: 1, Bytes: 4}, PacketID: first.ID, Awaits: "PUBACK", OnThisConnection: s.Online})
		wantEqual(t, "the will", fmt.Sprintf("%s %x %d", s.Will.Topic, s.Will.Payload.Base64, s.Will.DelaySeconds), "gone ff 900")
		return s
	}
	conn := check().Connection
	wantEqual(t, "the connection", fmt.Sprint(conn.Remote, conn.KeepAliveSeconds), fmt.Sprint(c.Conn.LocalAddr().String(), 600))
	c.Abandon()
	s := check()
	wantEqual(t, "the last disconnect", s.LastDisconnect.Reason, "connection_lost")
	wantEqual(t, "the expiry", s.ExpiresAt.Sub(*s.OfflineSince).Round(time.Second), time.Hour)
	wantEqual(t, "the will's delay", s.Will.DueAt.Sub(*s.OfflineSince).Round(time.Second), 900*time.Second)
	b.restart() // which leaves the bodies on disk
	check()
}

func TestAPISessionWithManySubscriptions(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	filters := make([]string, 10_000)
	for i := range filters {
		filters[i] = fmt.Sprintf("t/%04d", i)
	}
	c := b.connect("gateway")
	c.Send(subscribePacket(1, 1, filters...))
	c.ExpectAck(codec.SUBACK, 1)
	s := b.apiSession("gateway")
	wantList(t, "the counts", []int{s.SubscriptionCount, len(s.Subscriptions)}, 10_000, 1000)
	wantEqual(t, "the last one shown", s.Subscriptions[999].Filter, "t/0999")
	b.apiWhy("gateway", "t/9999").wantFinding(`The subscription "t/9999" matches`)
}

func TestAPIKickIsALostConnection(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	b.leaveSubscribed("watcher", "#")
	c := b.connect("device", mqtttest.Persistent, mqtttest.Will(mqtttest.Message{Topic: "state", Payload: "down", QoS: 1}))
	b.apiChange("POST /sessions/device/kick", `"device"`, "action=kick", "client=device")
	c.ExpectDisconnect(codec.AdministrativeAction)
	wantEqual(t, "the watcher's backlog", b.backlogOf("watcher"), "state:down")
	wantEqual(t, "the session", b.apiList("client_id=device"), "device")
}

func TestAPIDeleteIsDurable(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	b.leaveSubscribed("away", "#")
	b.publishWords("t:a t:b")
	b.apiChange("DELETE /sessions/away", `"sessions":1,"messages":2,"bytes":4,"client_ids":["away"]`, "action=delete", "client=away")
	c := b.connect("here", mqtttest.Persistent)
	b.apiChange("DELETE /sessions/here", `["here"]`, "action=delete", "client=here")
	c.ExpectDisconnect(codec.AdministrativeAction)
	wantEqual(t, "what is left", b.apiList(""), "")
}

func TestAPIDeleteOfMany(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	for _, id := range []string{"old-1", "old-2", "old-3", "other"} {
		b.leaveSubscribed(id, "#")
	}
	b.publishWords("t:a")
	b.connect("old-online", mqtttest.Persistent)
	b.apiAwaitOffline("other")
	const request, found = "DELETE /sessions?offline_for=1ms&client_id=old-*", `"sessions":3,"messages":3,"bytes":6,"client_ids":["old-1","old-2","old-3"]`
	b.apiWant("DELETE /sessions?offline_for=1h&dry_run=true", 200, `"sessions":0`)
	b.apiWant(request+"&dry_run=true", 200, `"dry_run":true,`+found)
	b.apiChange(request, `"dry_run":false,`+found, "action=delete")
	wantEqual(t, "what is left", b.apiList("sort=id"), "old-online other")
}

func TestAPIPurgeKeepsTheWindowAndWhatComesLater(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	b.leaveSubscribed("away", "#")
	c := b.subscriber("here", "#", 1, mqtttest.Persistent, mqtttest.Property(codec.ReceiveMaximum, 1))
	b.publishWords("t:first")
	c.ExpectMessage("t", "first")
	numberedStream{topic: "t", count: 5000, size: 8, qos: 1}.publish(b.connect("publisher"))
	b.apiChange("POST /sessions/here/purge", `"messages":5000`, "action=purge", "client=here", "messages=5000")
	b.apiChange("POST /sessions/away/purge", `"messages":5001`, "action=purge", "client=away")
	b.publishWords("t:later")
	wantEqual(t, "the other queue", b.apiSession("away").QueuedMessages, 1)
	wantEqual(t, "the backlog", b.backlogOf("here"), "t:first t:later")
}

func TestAPIReleaseFreesTheWindow(t *testing.T) {
	t.Parallel()
	for _, qos := range []byte{1, 2} {
		b := startBroker(t)
		c := b.subscriber("device", "t", qos, mqtttest.Persistent, mqtttest.Property(codec.ReceiveMaximum, 1))
		publishNumbers(b.connect("publisher"), "t", qos, 0, 2)
		id := c.ExpectMessage("t", "0").ID
		b.apiWant(fmt.Sprint("POST /sessions/device/release?packet_id=", id), 200, "")
		id = c.ExpectMessage("t", "1").ID
		b.apiChange(fmt.Sprint("POST /sessions/device/release?packet_id=", id), "", "action=release", fmt.Sprint("packet_id=", id))
		expectNothingBefore(t, b.connect("publisher"), b.connect("device", mqtttest.Persistent), "t")
	}
}

func TestAPIReleaseOfAnIncomingID(t *testing.T) {
	t.Parallel()
	b := startBroker(t, func(c *engine.Config) { c.Limits.ReceiveMaximum = 1 })
	b.leaveSubscribed("watcher", "#")
	send := func(c *mqtttest.Client, payload string) {
		c.Send(mqtttest.Message{Topic: "t", Payload: payload, QoS: 2}.Packet(7))
		c.ExpectAck(codec.PUBREC, 7)
	}
	const release = "POST /sessions/device/release?packet_id=7&incoming=true"
	c := b.connect("device", mqtttest.Persistent)
	send(c, "a")
	b.apiWant(release, 200, `"incoming":true`)
	send(c, "b") // neither a duplicate, nor beyond the Receive Maximum
	b.apiWant(release, 200, "")
	b.crash()
	send(b.connect("device", mqtttest.Persistent), "c")
	wantEqual(t, "the backlog", b.backlogOf("watcher"), "t:a t:b t:c")
}
