package engine_test

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine"
	"github.com/weirmq/weir/engine/internal/ops/admin"
	"github.com/weirmq/weir/engine/internal/testkit/mqtttest"
)

// A caller has sent POST /request, and has yet to read the answer.
type caller struct {
	net.Conn
	tb testing.TB
}

func (b *testBroker) ask(fields string) caller {
	b.tb.Helper()
	return b.askAs(b.apiToken(), fields)
}

func (b *testBroker) askAs(token, fields string) caller {
	b.tb.Helper()
	conn, err := net.Dial("tcp", b.AdminAddr().String())
	if err != nil {
		b.tb.Fatal(err)
	}
	b.tb.Cleanup(func() { _ = conn.Close() })
	_, err = fmt.Fprintf(conn, "POST /api/v1/request HTTP/1.1\r\nHost: weir\r\nAuthorization: Bearer %s\r\nContent-Length: %d\r\n\r\n{%s}", token, len(fields)+2, fields)
	if err != nil {
		b.tb.Fatal(err)
	}
	return caller{conn, b.tb}
}

func (c caller) want(status int, part string) {
	c.tb.Helper()
	_ = c.SetReadDeadline(time.Now().Add(mqtttest.Patience))
	request, _ := http.NewRequestWithContext(c.tb.Context(), http.MethodPost, "/request", nil)
	response, err := http.ReadResponse(bufio.NewReader(c), request)
	if err != nil {
		c.tb.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	wantAnswer(c.tb, apiAnswer{response}, status, part)
}

// replyTo is what an MQTT 5 device makes of a request.
func replyTo(request mqtttest.Packet, payload string, qos byte) mqtttest.Message {
	return mqtttest.Message{
		Topic: request.Text(codec.ResponseTopic), Payload: payload, QoS: qos,
		Properties: codec.Properties(nil).AppendBytes(codec.CorrelationData, []byte(request.Text(codec.CorrelationData))),
	}
}

func expectPuback(c *mqtttest.Client, m mqtttest.Message, reason codec.Reason) {
	c.Send(m.Packet(c.NextID()))
	c.ExpectReason(codec.PUBACK, reason)
}

func TestARequestNeedsNoRuleAndNobodyElseReadsOrForgesItsReply(t *testing.T) {
	t.Parallel()
	b := startBroker(t, secured(t, "user alice\ntopic read cmd/alice\nuser bob\ntopic readwrite $SYS/#"))
	device := b.subscriber("device", "cmd/alice", 0, login("alice"), mqtttest.Persistent)
	other := b.subscriber("other", "$SYS/reply/#", 1, login("bob"))
	for qos := range byte(3) {
		call := b.ask(`"topic":"cmd/alice","text":"ping","timeout":"1m"`)
		request := device.ExpectMessage("cmd/alice", "ping")
		if left := request.Number(codec.MessageExpiryInterval); left < 30 || left > 60 {
			t.Errorf("the request expires in %d s, want its timeout", left)
		}
		guessed, miscorrelated := replyTo(request, "forged", 1), replyTo(mqtttest.Packet{}, "wrong", 1)
		guessed.Topic, miscorrelated.Topic = "$SYS/reply/guess", request.Text(codec.ResponseTopic)
		expectPuback(other, guessed, codec.NoMatchingSubscribers)
		expectPuback(device, miscorrelated, codec.NoMatchingSubscribers)
		device.PublishMessage(replyTo(request, "pong", qos))
		call.want(200, `"client_id":"device","user":"alice","text":"pong"`)
		expectPuback(device, replyTo(request, "again", 1), codec.NoMatchingSubscribers)
	}
	other.Ping()
	b.wantMetrics(map[string]float64{`weir_requests_total{result="answered"}`: 3, "weir_requests_waiting": 0, droppedFor("no_subscribers"): 9})
	b.awaitLog("operator action", "action=request", "topic=cmd/alice")
}

func TestTheRolePublishReadsOnlyTheRepliesToItsOwnRequests(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	token, device, meter := b.issueToken("backend", "publish"), b.subscriber("device", "cmd", 0), b.connect("meter")
	call := b.askAs(token, `"topic":"cmd","response_topic":"readings"`)
	request := device.ExpectMessage("cmd", "")
	meter.Publish("readings", "classified", 1)
	device.PublishMessage(replyTo(request, "pong", 1))
	call.want(200, `"text":"pong"`)
	b.askAs(token, `"topic":"nobody","response_topic":"readings","timeout":"1ms"`).want(504, "role operate")
	for _, field := range []string{`"correlation":"1"`, `"correlation_base64":"AQ=="`} {
		b.askAs(token, `"topic":"cmd","response_topic":"readings",`+field).want(403, "needs the role operate")
	}
	device.Ping() // those were not published

	call = b.askAs(token, `"topic":"cmd","correlation":"1"`)
	device.Publish(device.ExpectMessage("cmd", "").Text(codec.ResponseTopic), "private", 1)
	call.want(200, `"text":"private"`)
	call = b.askAs(b.issueToken("oncall", "operate"), `"topic":"cmd","response_topic":"readings"`)
	device.ExpectMessage("cmd", "")
	meter.Publish("readings", "any", 1)
	call.want(200, `"text":"any"`)
}

func TestTheLowerRolesAreNotShownWhereToReply(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	token, device := b.issueToken("viewer", "read"), b.subscriber("device", "cmd", 1, mqtttest.Persistent)
	b.ask(`"topic":"cmd","text":"ping","qos":1,"retain":true`)
	topic := device.ExpectMessage("cmd", "ping").Text(codec.ResponseTopic)
	for _, path := range []string{"/sessions/device", "/sessions/device/queue", "/retained", "/retained/value?topic=cmd"} {
		if body := wantAnswer(t, b.apiAs(token, "GET "+path), 200, ""); strings.Contains(string(body), topic) {
			t.Errorf("%s shows the response topic", path)
		}
	}
}

func TestARequestIsAnsweredFromBehindAMountPoint(t *testing.T) {
	t.Parallel()
	b := startBroker(t, beside(engine.ListenerAccess{MountPoint: "site/"}))
	device, neighbour := b.dialBeside().Connect("device"), b.dialBeside().Connect("neighbour")
	device.Subscribe("cmd", 0)
	neighbour.Subscribe("#", 0)
	call := b.ask(`"topic":"site/cmd"`)
	device.PublishMessage(replyTo(device.ExpectMessage("cmd", ""), "\xff", 1))
	call.want(200, `"base64":"/w=="`)
	neighbour.ExpectMessage("cmd", "")
	neighbour.Ping()

	outside := b.subscriber("outside", "cmd", 0)
	elsewhere := b.ask(`"topic":"cmd","response_topic":"back"`)
	outside.ExpectMessage("cmd", "")
	call = b.ask(`"topic":"site/cmd","response_topic":"back"`)
	device.Publish(device.ExpectMessage("cmd", "").Text(codec.ResponseTopic), "inside", 1)
	call.want(200, `"topic":"site/back"`)
	outside.Publish("back", "outside", 1)
	elsewhere.want(200, `"text":"outside"`)
}

func TestAnMQTT3DeviceAnswersRequestsInTurn(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	device, stranger := b.subscriber("device", "cmd", 0, mqtttest.Version(codec.V311)), b.connect("stranger")
	stranger.PublishMessage(mqtttest.Message{Topic: "back", Payload: "stale", QoS: 1, Retain: true})
	var calls []caller
	for _, text := range []string{"1", "2"} {
		calls = append(calls, b.ask(`"topic":"cmd","response_topic":"back","responder":"device","text":"`+text+`"`))
		device.ExpectMessage("cmd", text)
	}
	expectPuback(stranger, mqtttest.Message{Topic: "back", Payload: "forged", QoS: 1}, codec.NoMatchingSubscribers)
	device.Publish("back", "one", 0)
	device.Publish("back", "two", 1)
	calls[0].want(200, `"text":"one"`)
	calls[1].want(200, `"text":"two"`)
	wantEqual(t, "the messages that nobody took", b.metric(droppedFor("no_subscribers")), 1)
}

func TestARequestExpiresWithItsTimeoutUnlessTheCallerSaysOtherwise(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	b.subscriber("device", "cmd", 1, mqtttest.Persistent).Disconnect()
	b.apiWant(`POST /request {"topic":"nobody","timeout":0.01}`, 504, "no subscription matched")
	b.apiWant(`POST /request {"topic":"cmd","text":"now","qos":1,"timeout":"10ms"}`, 504, `no reply came within 10ms"`)
	b.apiWant(`POST /request {"topic":"cmd","text":"whenever","qos":1,"timeout":"10ms","expiry":0}`, 504, "")
	b.awaitMetric(droppedFor("message_expired"), 1)
	b.connect("device", mqtttest.Persistent).Receive("cmd", "whenever")
	wantEqual(t, "the timeouts", b.metric(`weir_requests_total{result="timed_out"}`), 3)
}

func TestRequestsAreBoundedLeaveTheAPIFreeAndEndWithTheirCallersOrTheBroker(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	device := b.subscriber("device", "cmd", 0)
	calls, requests := make([]caller, admin.MaxWaiting()), make([]mqtttest.Packet, admin.MaxWaiting())
	for i := range calls {
		calls[i] = b.ask(`"topic":"cmd","timeout":"5m"`)
		requests[i] = device.ExpectMessage("cmd", "")
	}
	b.apiWant(`POST /request {"topic":"cmd"}`, 429, "not published")
	b.apiWant("GET /status", 200, "")
	device.Ping()
	for _, call := range calls[1:] {
		_ = call.Close()
	}
	b.awaitMetric("weir_requests_waiting", 1)
	expectPuback(device, replyTo(requests[1], "late", 1), codec.NoMatchingSubscribers)

	call := b.ask(`"topic":"cmd","response_topic":"$SYS/reply/` + strings.Repeat("x", 16) + `"`)
	request := device.ExpectMessage("cmd", "")
	if err := b.Publish(engine.Message{Topic: request.Text(codec.ResponseTopic), Payload: []byte("from the program")}); err != nil {
		t.Fatal(err)
	}
	call.want(200, "from the program")
	device.Close()
	b.stop()
	calls[0].want(503, "stopping")
}
