package record

import (
	"bytes"
	"encoding/hex"
	"errors"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/field"
)

func unhex(text string) []byte {
	b, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		panic(err)
	}
	return b
}

func difference(want, got Record) string { return cmp.Diff(want, got, cmpopts.EquateEmpty()) }

// examples pin format 2: data directories hold these bytes, so none may change.
var examples = []struct {
	name   string
	record Record
	bytes  string
}{
	{"mark", &Mark{2, 3, 300}, "01 02 03 ac02"},
	{"session", &Session{Number: 7, ClientID: "c", User: "u", Listener: "l", Expiry: 60, Window: 32, Durable: true, OfflineSince: 128},
		"02 07 01 0163 0175 016c 3c 20 8001"},
	{"session with a will", &Session{Number: 7, ClientID: "c", Assigned: true, Will: &Will{
		Topic: []byte("t"), Properties: []byte{1, 1}, Payload: []byte("p"), Delay: 5, Expiry: 6, HasExpiry: true, QoS: 2, Retain: true,
	}}, "02 07 06 0163 00 00 00 00 00  0e 05 06 0174 020101 0170"},
	{"session that keeps its will", &Session{Number: 7, ClientID: "c", KeepsWill: true}, "02 07 08 0163 00 00 00 00 00"},
	{"session with rights", &Session{Number: 7, ClientID: "c", Rights: &Rights{Roles: []string{"r"}, Rules: []acl.Rule{{Access: "read", Filter: "t"}}}},
		"02 07 10 0163 00 00 00 00 00  01 0172 01 0472656164 0174"},
	{"end", &End{7}, "03 07"},
	{"subscribe", &Subscribe{7, Subscription{"a/#", message.NewOptions(1, true, 3), true}, []acl.Source{{Filter: "a/#"}}}, "04 07 03612f23 35 01  01"},
	{"subscribe without sources", &Subscribe{7, Subscription{"#", 1, false}, nil}, "04 07 0123 01 00  00 00"},
	{"subscribe under an ACL", &Subscribe{7, Subscription{"#", 1, false}, []acl.Source{{Filter: "a/#", Denied: []string{"a/b"}}, {Filter: "c"}}},
		"04 07 0123 01 00  00 02  03612f23 01 03612f62  0163 00"},
	{"unsubscribe", &Unsubscribe{7, "a/#"}, "05 07 03612f23"},
	{"recipients", &Recipients{4, AppendRecipient(AppendRecipient(nil, Recipient{7, 1, nil}),
		Recipient{8, 2, &message.Via{Share: "g", MoreIDs: []uint32{5, 6}}})}, "06 04 09 0701 080a 0167 020506"},
	{"publish to streams", &Publish{Body: Body{Number: 9, QoS: 1, Topic: []byte("t"), PayloadSize: 1}, Streamed: true}, "07 81 09 01 0174 00 01"},
	{"publish", &Publish{
		Body:    Body{Number: 9, Expires: 128, Publisher: 3, QoS: 2, Retain: true, Disallowed: true, Topic: []byte("t"), PropertiesSize: 2, PayloadSize: 300},
		Retains: true, Set: 4, Except: 8, List: AppendRecipient(nil, Recipient{7, 1, nil}),
		Received: Release{3, 300}, WillOf: 5, Moved: Moved{6, 2, Removal{"g", 3, 4, message.One(10)}},
	}, "07 7f 09 3e 8001 03 0174 02 ac02  04 08  020701  03 ac02  05  06 02 0167 03 04 01 0a"},
	{"publish without a body", &Publish{Received: Release{3, 1}}, "07 10 03 01"},
	{"release", &Release{3, 300}, "08 03 ac02"},
	{"progress", &Progress{
		Session: 7, Removed: []Removal{{"", 0, 9, message.Tally{Messages: 2, Bytes: 300}}, {"g", 14, 15, message.One(1)}},
		Released: []IDs{{1, 2}}, Done: []IDs{{3, 4}}, Added: []Flights{
			{Run{First: 8, Count: 2, Options: 1}, 7, Presumed}, {Run{First: 3, Count: 1, Options: 2, Via: &message.Via{Share: "g"}}, 9, Sent},
		},
		LastID: 9, Replays: []Replay{{1, "#", 1, 9, "t"}}, Drops: []drop.Total{{Reason: drop.ACL, Count: 5, At: 128}},
	}, "09 07  02 00000902ac02 01670e0f0101  01 0102  01 0304  02 100201 07 01  09010a016700 09 00  09  01 01 0123 01 09 0174  01 0d617574685f61636c5f66696c65 05 8001"},
	{"commit", &Commit{ID: 5, Time: 128}, "0a 05 8001"},
	{"copy", &Copy{Body{Number: 9, QoS: 1, Topic: []byte("t"), PayloadSize: 1}}, "0b 09 01 0174 00 01"},
	{"objects", Objects{{BanObject, "b", []byte("v")}, {TokenObject, "t", nil}}, "0c 02  03 0162 0176  04 0174 00"},
	{"entry", &Commit{5, 128, Entry{1, 300, 2, 3, 4}}, "0d 05 8001  01 ac02 02 03 04"},
	{"spread", &Publish{
		Body: Body{Number: 9, QoS: 1, Topic: []byte("t"), PayloadSize: 1}, Streamed: true, Spread: Spread{InCluster: true, From: 7},
	}, "0e 00  81 09 01 0174 00 01  07"},
	{"spread with every part", &Publish{Body: Body{Topic: []byte("t")}, Spread: Spread{
		InCluster: true, Fleeting: true, Instant: true, Quiet: true, From: 7, Group: "g", Strategy: Sticky, Key: 300,
		Mark: Objects{{BanObject, "b", []byte("v")}}, Request: "r",
	}}, "0e fd  01 01 00 0174 00 00  07 ac02 0167 03 0162 0176 0172"},
	{"join", &Join{"a:1", 2, 300}, "0f 03613a31 02 ac02"},
	{"fence", &Fence{300}, "10 ac02"},
	{"move", &Move{Adopt, 7, 300}, "11 03 07 ac02"},
	{"lock", &Lock{true}, "12 01"},
}

func TestExamplesHaveExactlyTheseBytes(t *testing.T) {
	kinds := make(map[byte]bool)
	for _, e := range examples {
		want := unhex(e.bytes)
		kinds[want[0]] = true
		if got := e.record.Append(nil); !bytes.Equal(got, want) {
			t.Errorf("%s: encoded as %x, want %x", e.name, got, want)
		}
		got, err := new(Decoder).Decode(want)
		if diff := difference(e.record, got); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", e.name, err, diff)
		}
	}
	if len(kinds) != int(KindLock) {
		t.Errorf("the examples cover %d kinds of %d", len(kinds), KindLock)
	}
}

func TestMalformedRecordsAreRefused(t *testing.T) {
	for name, text := range map[string]string{
		"object of kind 0":      "0c 01 00 0162 00",
		"unknown object":        "0c 01 3f 0162 00",
		"nothing":               "",
		"kind 0":                "00",
		"number past 64 bits":   "03 ffffffffffffffffff7f",
		"packet id past 16":     "08 03 808004",
		"expiry past 32":        "02 07 01 0163 00 00 8080808010 20 00",
		"unknown session flag":  "02 07 10 0163 00 00 00 00 00",
		"unknown will flag":     "02 07 04 0163 00 00 00 00 00 10 00 00 0174 00 00",
		"unknown body flag":     "07 01 09 41 0174 00 00",
		"size past 32":          "0b 09 01 0174 00 8080808010",
		"message at QoS 3":      "07 01 09 03 0174 00 00",
		"will at QoS 3":         "02 07 04 0163 00 00 00 00 00 03 00 00 0174 00 00",
		"grant of QoS 3":        "04 07 0123 03 00 01",
		"unknown sources":       "04 07 0123 01 00 02 00",
		"unknown stage":         "09 07 00 00 00 01 100201 07 03 08 00 00",
		"recipient cut in half": "06 04 03 0701 08",
		"entry of no cluster":   "0d 05 8001 00 01 02 03 04",
		"unknown strategy":      "0e 03 81 09 01 0174 00 01 07",
		"spread without a body": "0e 00 80 07",
		"unknown mark":          "0e 40 81 09 01 0174 00 01 07 3f 0162 00",
		"unknown step":          "11 04 07 00",
	} {
		if r, err := new(Decoder).Decode(unhex(text)); !errors.Is(err, errMalformed) {
			t.Errorf("%s: got %+v, %v", name, r, err)
		}
	}
}

func TestNewerFormatsAreToldFromDamage(t *testing.T) {
	for _, text := range []string{"01 03", "01 03 00 00 ff", "13", "ff 00"} {
		if _, err := new(Decoder).Decode(unhex(text)); !errors.Is(err, ErrNewerFormat) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestACountReservesNothing(t *testing.T) {
	const claimed = 1 << 20
	for name, prefix := range map[string]string{
		"removed":     "09 07",
		"released":    "09 07 00",
		"added":       "09 07 00 00 00",
		"cursors":     "09 07 00 00 00 00 00",
		"drops":       "09 07 00 00 00 00 00 00",
		"sources":     "04 07 0123 01 00 00",
		"denied":      "04 07 0123 01 00 00 01 0123",
		"identifiers": "09 07 00 00 00 01 02 01 08 00",
	} {
		b := append(field.AppendNumber(unhex(prefix), claimed), bytes.Repeat([]byte{0xff}, claimed)...)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := new(Decoder).Decode(b)
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; err == nil || used > claimed/8 {
			t.Errorf("%s: allocated %d bytes, error %v", name, used, err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, e := range examples {
		f.Add(unhex(e.bytes))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		_, _ = DecodeBody(b) // must not panic
		r, err := new(Decoder).Decode(b)
		if err != nil {
			return
		}
		// Several encodings mean the same record, but ours must be stable.
		first := r.Append(nil)
		again, err := new(Decoder).Decode(first)
		if err != nil {
			t.Fatalf("%x decodes, but not once encoded as %x: %v", b, first, err)
		}
		if second := again.Append(nil); !bytes.Equal(first, second) {
			t.Fatalf("%x became %x", first, second)
		}
	})
}
