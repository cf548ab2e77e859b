package codec

import (
	"bytes"
	"testing"

	"github.com/google/go-cmp/cmp"
)

type example struct {
	name    string
	version Version
	wire    string
	packet  any
}

var (
	topicAB = []byte("a/b")
	because = Properties(nil).AppendBytes(ReasonString, []byte("no"))
)

// canonical examples hold in both directions.
var canonical = []example{
	{"CONNECT 3.1", V31, "10 0f 0006 'MQIsdp' 03 02 003c 0001 'c'",
		&Connect{Version: V31, CleanStart: true, KeepAlive: 60, ClientID: []byte("c")}},
	{"CONNECT of a bridge", V311, "10 0c 0004 'MQTT' 84 00 0000 0000", &Connect{Version: V311, Bridge: true}},
	{"CONNECT with everything", V5,
		"10 27 0004 'MQTT' 05 f6 000a 05 110000000a 0001 'c' 05 1800000003 0003 'a/b' 0001 ff 0001 'u' 0001 00",
		&Connect{
			Version: V5, CleanStart: true, KeepAlive: 10, ClientID: []byte("c"),
			Properties: Properties(nil).AppendUint(SessionExpiryInterval, 10),
			HasWill:    true, Will: Will{
				Topic: topicAB, Payload: []byte{0xff}, QoS: 2, Retain: true,
				Properties: Properties(nil).AppendUint(WillDelayInterval, 3),
			},
			HasUserName: true, UserName: []byte("u"), HasPassword: true, Password: []byte{0},
		}},
	{"CONNECT with an empty password alone", V5, "10 0f 0004 'MQTT' 05 40 0000 00 0000 0000",
		&Connect{Version: V5, HasPassword: true}},
	{"CONNACK resumed", V311, "20 02 01 00", &Connack{SessionPresent: true}},
	{"CONNACK code 1", V311, "20 02 00 01", &Connack{Reason: UnsupportedProtocolVersion}},
	{"CONNACK code 2", V31, "20 02 00 02", &Connack{Reason: ClientIdentifierNotValid}},
	{"CONNACK code 3", V311, "20 02 00 03", &Connack{Reason: ServerUnavailable}},
	{"CONNACK code 4", V311, "20 02 00 04", &Connack{Reason: BadUserNameOrPassword}},
	{"CONNACK code 5", V311, "20 02 00 05", &Connack{Reason: NotAuthorized}},
	{"CONNACK 5", V5, "20 08 00 8a 05 1f0002 'no'", &Connack{Reason: Banned, Properties: because}},
	{"PUBLISH QoS 0", V311, "31 07 0003 'a/b' 'hi'", &Publish{Topic: topicAB, Payload: []byte("hi"), Retain: true}},
	{"PUBLISH resent", V31, "3c 07 0003 'a/b' 0102", &Publish{Topic: topicAB, ID: 0x102, QoS: 2, Dup: true}},
	{"PUBLISH by alias", V5, "32 09 0000 0001 03 230007 'x'",
		&Publish{ID: 1, QoS: 1, Payload: []byte("x"), Properties: Properties(nil).AppendUint(TopicAlias, 7)}},
	{"PUBLISH for two subscriptions", V5, "30 0b 0003 'a/b' 05 0b01 0b8001", &Publish{Topic: topicAB,
		Properties: Properties(nil).AppendUint(SubscriptionIdentifier, 1).AppendUint(SubscriptionIdentifier, 128)}},
	{"PUBLISH with BOM and control character", V311, "30 06 0004 efbbbf 01", &Publish{Topic: []byte("\ufeff\x01")}},
	{"PUBACK", V5, "40 02 0100", &Ack{Type: PUBACK, ID: 256}},
	{"PUBREC with a reason", V5, "50 03 0001 10", &Ack{Type: PUBREC, ID: 1, Reason: NoMatchingSubscribers}},
	{"PUBREL", V311, "62 02 0001", &Ack{Type: PUBREL, ID: 1}},
	{"PUBCOMP with properties", V5, "70 09 0001 00 05 1f0002 'no'", &Ack{Type: PUBCOMP, ID: 1, Properties: because}},
	{"SUBSCRIBE 3.1.1", V311, "82 08 0001 0003 'a/b' 01",
		&Subscribe{ID: 1, Subscriptions: Subscriptions(nil).Append(Subscription{Filter: topicAB, QoS: 1})}},
	{"SUBSCRIBE with options", V5, "82 09 0001 00 0003 'a/b' 2e", &Subscribe{ID: 1, Subscriptions: allOptions}},
	{"SUBSCRIBE with bad filters", V311, "82 0a 0001 0000 00 0002 'a#' 00", &Subscribe{ID: 1,
		Subscriptions: Subscriptions(nil).Append(Subscription{}).Append(Subscription{Filter: []byte("a#")})}},
	{"SUBACK 3.1.1", V311, "90 04 0001 02 80", &Suback{Type: SUBACK, ID: 1, Reasons: []byte{2, 0x80}}},
	{"SUBACK 5", V5, "90 04 0001 00 87", &Suback{Type: SUBACK, ID: 1, Reasons: []byte{0x87}}},
	{"UNSUBSCRIBE", V5, "a2 0f 0001 07 26 0001 'k' 0001 'v' 0003 'a/b'", &Unsubscribe{ID: 1,
		Properties: Properties(nil).AppendUser([]byte("k"), []byte("v")), Filters: Filters(nil).Append(topicAB)}},
	{"UNSUBACK 3.1.1", V311, "b0 02 0001", &Suback{Type: UNSUBACK, ID: 1}},
	{"UNSUBACK 5", V5, "b0 04 0001 00 11", &Suback{Type: UNSUBACK, ID: 1, Reasons: []byte{0x11}}},
	{"PINGREQ", V311, "c0 00", PINGREQ},
	{"PINGRESP", V5, "d0 00", PINGRESP},
	{"DISCONNECT", V5, "e0 00", &Disconnect{}},
	{"DISCONNECT with will", V5, "e0 01 04", &Disconnect{Reason: DisconnectWithWill}},
	{"DISCONNECT with properties", V5, "e0 07 8e 05 1f0002 'no'", &Disconnect{Reason: SessionTakenOver, Properties: because}},
	{"AUTH bare", V5, "f0 00", &Auth{}},
	{"AUTH step", V5, "f0 06 18 04 150001 'm'",
		&Auth{Reason: ContinueAuthentication, Properties: Properties(nil).AppendBytes(AuthenticationMethod, []byte("m"))}},
}

var allOptions = Subscriptions(nil).Append(
	Subscription{Filter: topicAB, QoS: 2, NoLocal: true, RetainAsPublished: true, RetainHandling: 2})

// tolerated examples are decoded but never produced.
var tolerated = []example{
	{"padded length before 5", V311, "40 8200 0001", &Ack{Type: PUBACK, ID: 1}},
	{"3.1 PUBREL retry", V31, "6a 02 0001", &Ack{Type: PUBREL, ID: 1}},
	{"3.1 SUBSCRIBE retry", V31, "8a 06 0001 0001 'a' 00", &Subscribe{ID: 1, Subscriptions: wire("0001 'a' 00")}},
	{"3.1 UNSUBSCRIBE retry", V31, "aa 05 0001 0001 'a'", &Unsubscribe{ID: 1, Filters: wire("0001 'a'")}},
	{"3.1 credentials promised and absent", V31, "10 0f 0006 'MQIsdp' 03 c0 0000 0001 'c'",
		&Connect{Version: V31, ClientID: []byte("c")}},
	{"3.1 unused CONNECT flags", V31, "12 0f 0006 'MQIsdp' 03 79 0000 0001 'c'", &Connect{Version: V31, ClientID: []byte("c")}},
	{"3.1 DUP at QoS 0", V31, "38 05 0003 'a/b'", &Publish{Topic: topicAB}},
	{"3.1 SUBSCRIBE to nothing", V31, "82 02 0001", &Subscribe{ID: 1}},
	{"3.1 CONNACK unused byte", V31, "20 02 ff 00", &Connack{}},
	{"old server refuses 5", V5, "20 02 00 01", &Connack{Reason: UnsupportedProtocolVersion}},
	{"long PUBACK", V5, "40 04 0001 00 00", &Ack{Type: PUBACK, ID: 1}},
	{"long DISCONNECT", V5, "e0 02 00 00", &Disconnect{}},
	{"long AUTH", V5, "f0 02 00 00", &Auth{}},
}

// reduced examples hold more than their encoding can carry.
var reduced = []example{
	{"3.1 Session Present", V31, "20 02 00 00", &Connack{SessionPresent: true}},
	{"Session Present on a refusal", V5, "20 03 00 87 00", &Connack{SessionPresent: true, Reason: NotAuthorized}},
	{"CONNACK reason with no return code", V311, "20 02 00 03", &Connack{Reason: ServerBusy, Properties: because}},
	{"CONNACK of a ban", V311, "20 02 00 05", &Connack{Reason: Banned}},
	{"CONNACK to an unknown version", 0, "20 02 00 01", &Connack{Reason: UnsupportedProtocolVersion}},
	{"bridge bit in 5", V5, "10 0d 0004 'MQTT' 05 00 0000 00 0000", &Connect{Version: V5, Bridge: true}},
	{"QoS 0 id, DUP and properties", V311, "30 05 0003 'a/b'", &Publish{Topic: topicAB, ID: 1, Dup: true, Properties: because}},
	{"PUBACK reason", V311, "40 02 0001", &Ack{Type: PUBACK, ID: 1, Reason: NotAuthorized, Properties: because}},
	{"subscription options", V311, "82 08 0001 0003 'a/b' 02", &Subscribe{ID: 1, Subscriptions: allOptions}},
	{"SUBACK failure", V311, "90 04 0001 01 80", &Suback{Type: SUBACK, ID: 1, Reasons: []byte{1, 0x87}}},
	{"UNSUBACK reasons", V311, "b0 02 0001", &Suback{Type: UNSUBACK, ID: 1, Reasons: []byte{0x11}}},
	{"DISCONNECT reason", V311, "e0 00", &Disconnect{Reason: ServerBusy, Properties: because}},
	{"AUTH before 5", V311, "", &Auth{}},
}

func TestEncodeExamples(t *testing.T) {
	for _, e := range append(reduced, canonical...) {
		want := append([]byte("kept"), wire(e.wire)...)
		if got := encode([]byte("kept"), e.packet, e.version); !bytes.Equal(got, want) {
			t.Errorf("%s:\n got % x\nwant % x", e.name, got, want)
		}
	}
}

func TestDecodeExamples(t *testing.T) {
	var d decoder
	for _, e := range append(canonical, tolerated...) {
		b := wire(e.wire)
		got, err := d.decode(b, e.version)
		if diff := cmp.Diff(e.packet, got); err != nil || diff != "" {
			t.Errorf("%s: error %v, -want +got:\n%s", e.name, err, diff)
		}
		if n := testing.AllocsPerRun(10, func() { _, _ = d.decode(b, e.version) }); n != 0 {
			t.Errorf("%s: %v allocations", e.name, n)
		}
	}
}

func TestEncodeDoesNotAllocate(t *testing.T) {
	buf := make([]byte, 0, 256)
	for _, e := range append(reduced, canonical...) {
		if n := testing.AllocsPerRun(10, func() { buf = encode(buf[:0], e.packet, e.version) }); n != 0 {
			t.Errorf("%s: %v allocations", e.name, n)
		}
	}
}

func TestFieldsAreViewsWithoutSpareCapacity(t *testing.T) {
	const packet = "30 0001 't' 02 0101 'payload'"
	b := frame(packet)
	var d decoder
	if _, err := d.decode(b, V5); err != nil {
		t.Fatal(err)
	}
	_ = d.publish.Properties.AppendUint(TopicAlias, 1)
	_ = append(d.publish.Topic, 'x')
	if !bytes.Equal(b, frame(packet)) {
		t.Errorf("appending to a field changed the input to % x", b)
	}
	if &d.publish.Payload[0] != &b[len(b)-len("payload")] {
		t.Error("the payload was copied")
	}
}

func TestNames(t *testing.T) {
	for _, c := range [][2]string{
		{V31.String(), "3.1"}, {V311.String(), "3.1.1"}, {V5.String(), "5"}, {Version(0).String(), "Version(0)"},
		{UNSUBACK.String(), "UNSUBACK"}, {Type(0).String(), "Type(0)"}, {Type(16).String(), "Type(16)"},
		{NotAuthorized.String(), "not authorized"}, {Reason(0xfe).String(), "Reason(0xFE)"},
		{errPublishQoS.Error(), "malformed packet: PUBLISH QoS is 3"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %q, want %q", c[0], c[1])
		}
	}
}
