package engine_test

import (
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/engine/internal/testkit/mqtttest"
)

// Every later release must open the samples, so they are never written again: a new format gets a
// new directory. formatOne was written by makeSample, and formatTwo by TestTodaysFormatHoldsTheSame.
const (
	formatOne = "testdata/format-1"
	formatTwo = "testdata/format-2"
)

var sampleTarget = flag.String("write-sample", "", "copy the sample data directory to this new `directory`")

const (
	sampleFleet = 20
	// sampleSeconds is more than a century.
	sampleSeconds = 4_000_000_000
)

var (
	sampleText       = strings.Repeat("water level steady; ", 30)
	sampleProperties = codec.Properties(nil).AppendBytes(codec.ContentType, []byte("text/plain")).AppendUser([]byte("site"), []byte("weir"))
)

// forEver resumes an MQTT 5 session that never expires.
func forEver(p *codec.Connect) {
	mqtttest.Resume(p)
	mqtttest.Expiry(math.MaxUint32)(p)
}

// sampleIn lifts the ceiling on expiry, since the sample grows older.
func sampleIn(dir string) func(*engine.Config) {
	return func(c *engine.Config) { c.Store.Dir, c.Session.MaxExpiry = dir, 0 }
}

func copyOfSample(t *testing.T) string {
	t.Helper()
	return copyLiveDirectory(t, formatOne)
}

func TestFormatOneOpens(t *testing.T) { checkSample(t, copyOfSample(t)) }

func TestFormatTwoOpens(t *testing.T) { checkWholeSample(t, copyLiveDirectory(t, formatTwo)) }

// The checkpoint has all that comes before the restart, and the log's tail the rest.
func TestTodaysFormatHoldsTheSame(t *testing.T) {
	b := startBroker(t, sampleIn(makeSample(t)))
	for i := range sampleFleet {
		c := b.connect(fmt.Sprint("crowd-", i), forEver)
		c.Subscribe("crowd", 1)
		c.Subscribe(fmt.Sprint("$share/", i, "/chores"), 1)
		c.Disconnect()
	}
	b.connect("publisher").Publish("crowd", "dropped", 0)
	b.publishWords("crowd:streamed chores:shared")
	b.apiWant(`POST /bans {"user":"in the checkpoint"}`, 200, "")
	// Under a hook, records list their recipients.
	b.config.Hooks.CanReceive = func(_, _, _ string) bool { return true }
	b.restart()
	b.publishWords("crowd:listed")
	b.apiWant(`POST /bans {"address":"192.0.2.0/24","for":"30000d","note":"in the tail"}`, 200, "")
	b.issueToken("viewer", "read")
	makeKilledPart(b.connect)
	dir := copyLiveDirectory(t, b.config.Store.Dir)
	failOn(t, os.Remove(filepath.Join(dir, "admin.token")))
	if *sampleTarget != "" {
		failOn(t, os.CopyFS(*sampleTarget, os.DirFS(dir)))
	}
	checkWholeSample(t, dir)
}

func checkWholeSample(t *testing.T, dir string) {
	b := checkSample(t, dir)
	checkKilledPart(b)
	for i := range sampleFleet {
		c := b.connect(fmt.Sprint("crowd-", i), forEver)
		c.Receive("crowd", "streamed")
		c.Receive("chores", "shared")
		c.Receive("crowd", "listed")
	}
	if totals := b.apiSession("crowd-0").DropTotals; len(totals) != 1 || totals[0].Reason != "offline_qos0" {
		t.Errorf("the drops are %+v", totals)
	}
	b.apiWant("GET /bans", 200, `"total":2`)
	b.apiWant("GET /tokens", 200, `"name":"viewer","role":"read"`)
	deleted, err := b.DeleteDisallowed()
	failOn(t, err)
	wantEqual(t, "the messages with a disallowed character", deleted, 1)
}

// wantInDump checks that the dump of dir has each of some words, and those that both formats have.
func wantInDump(t *testing.T, dir, words string) {
	t.Helper()
	var dump strings.Builder
	failOn(t, engine.DumpStore(dir, &dump, false))
	words += ` kind=mark kind=session kind=end kind=subscribe kind=unsubscribe kind=publish kind=release kind=progress
		kind=snapshot kind=retain will={ will_of= moved={ received={ expires= share= more_ids= cursors=[ released=[ done=[
		added=[ window=[ received_ids=[`
	for _, word := range strings.Fields(words) {
		if !strings.Contains(dump.String(), " "+word) {
			t.Errorf("no line has %s", word)
		}
	}
}

func TestFormatOneSampleHasEveryKindAndEncoding(t *testing.T) {
	dir := copyOfSample(t)
	wantInDump(t, dir, "kind=recipients except= queue=[")
	encodings := make(map[byte]bool)
	for _, e := range storedEntries(t, dir) {
		encodings[e.encoding] = true
	}
	if !encodings[0] || !encodings[1] || !encodings[2] {
		t.Errorf("the encodings are %v, want plain, s2 and zstd", encodings)
	}
}

func TestFormatTwoSampleHasEveryKindAndTable(t *testing.T) {
	dir := copyLiveDirectory(t, formatTwo)
	failOn(t, engine.VerifyStore(dir, io.Discard))
	wantInDump(t, dir, "kind=recipients kind=commit kind=copy kind=objects removed=[ drops=[ groups=[ publisher=")
	file, err := checkpoint.OpenReadOnly(dir)
	failOn(t, err)
	failOn(t, errors.Join(file.View(func(r checkpoint.Reader) error {
		for table := checkpoint.Meta; table <= checkpoint.LastTable; table++ {
			empty := true
			r.Scan(table, checkpoint.Key{}, func(checkpoint.Key, []byte, bool) bool {
				empty = false
				return false
			})
			if empty {
				t.Errorf("the table %v is empty", table)
			}
		}
		return nil
	}), file.Close()))
}

type storedEntry struct {
	segment  string
	fields   int // the offset behind the length
	encoding byte
}

// storedEntries finds the entries of a log of format 1.
func storedEntries(t *testing.T, dir string) (entries []storedEntry) {
	t.Helper()
	files, err := os.ReadDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		if len(file.Name()) != 20 {
			continue
		}
		data, err := os.ReadFile(filepath.Join(dir, file.Name()))
		if err != nil {
			t.Fatal(err)
		}
		for offset := 0; offset < len(data); {
			length, prefix := binary.Uvarint(data[offset:])
			entries = append(entries, storedEntry{file.Name(), offset + prefix, data[offset+prefix+21]})
			offset += prefix + int(length)
		}
	}
	return entries
}

// storeWithDisallowed returns a directory with a retained value that only a migration can bring in.
func storeWithDisallowed(t *testing.T) string {
	dir, m := t.TempDir(), message.New([]byte("odd\x01"), nil, []byte("value"))
	m.Number, m.Retain = 1, true
	failOn(t, store.Build(t.Context(), dir, store.Space{}, func(b *store.Builder) error { return b.Publish(m, record.Publish{Retains: true}) }))
	return dir
}

func makeSample(t *testing.T) string {
	b := startBroker(t, sampleIn(storeWithDisallowed(t)), func(c *engine.Config) { c.Store.MaxBytes = 2 << 20 })
	p := b.connect("publisher")
	makeCompactedPart(b, p)

	// A message too large for a segment, once it is dead, brings on a compaction.
	filler := make([]byte, 400<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(filler)
	p.PublishMessage(mqtttest.Message{Topic: "filler", Payload: string(filler), QoS: 1, Retain: true})
	p.PublishMessage(mqtttest.Message{Topic: "filler", QoS: 1, Retain: true})
	b.awaitMetric("weir_compactions_total", 1)

	makeRecentPart(b, p)
	p.Disconnect()
	b.stop()
	return b.config.Store.Dir
}

// makeCompactedPart makes the state that compaction copies.
func makeCompactedPart(b *testBroker, p *mqtttest.Client) {
	old := b.connect("old", mqtttest.Version(codec.V311), mqtttest.Resume)
	old.Subscribe("old/#", 1)
	p.Publish("old/1", "in flight", 1)
	old.ExpectMessage("old/1", "in flight")
	old.Disconnect()
	p.Publish("old/2", sampleText, 1)
	p.PublishMessage(mqtttest.Message{
		Topic: "state/a", Payload: sampleText, QoS: 1, Retain: true,
		Properties: sampleProperties[:len(sampleProperties):len(sampleProperties)].AppendUint(codec.MessageExpiryInterval, sampleSeconds),
	})

	sender := b.connect("sender", forEver)
	sender.Send(mqtttest.Message{Topic: "old/3", Payload: "once", QoS: 2}.Packet(77))
	sender.ExpectAck(codec.PUBREC, 77)
	sender.Disconnect()
}

// makeRecentPart makes the state that stays in the records that first told of it.
func makeRecentPart(b *testBroker, p *mqtttest.Client) {
	for i := range sampleFleet {
		c := b.connect(fmt.Sprint("fleet-", i), forEver)
		c.SubscribeWith(codec.Subscription{Filter: []byte("fleet"), QoS: 1, NoLocal: true}, nil)
		if i == sampleFleet-1 {
			c.Publish("fleet", sampleText, 1)
		}
		c.Disconnect()
	}

	exact := b.connect("exact", forEver)
	for id, filter := range []string{"exact/#", "exact/+", "unwanted"} {
		exact.SubscribeWith(codec.Subscription{Filter: []byte(filter), QoS: 2}, codec.Properties(nil).AppendUint(codec.SubscriptionIdentifier, uint32(id+1)))
	}
	exact.Unsubscribe("unwanted")
	p.Publish("exact/1", "finished", 2)
	exact.Receive("exact/1", "finished")
	p.Publish("exact/2", "released", 2)
	exact.Send(&codec.Ack{Type: codec.PUBREC, ID: exact.ExpectMessage("exact/2", "released").ID})
	exact.Expect(codec.PUBREL)
	p.Publish("exact/3", "sent", 2)
	exact.ExpectMessage("exact/3", "sent")
	exact.Disconnect()
	p.Publish("exact/4", "queued", 2)

	sender := b.connect("sender", forEver)
	sender.Publish("old/4", "complete", 2)
	sender.Disconnect()

	first := b.connect("worker-1", forEver)
	first.Subscribe("$share/crew/jobs", 1)
	first.Disconnect()
	p.Publish("jobs", "handed over", 1)
	second := b.connect("worker-2", forEver)
	second.Subscribe("$share/crew/jobs", 1)
	second.ExpectMessage("jobs", "handed over")
	second.Disconnect()

	p.PublishMessage(mqtttest.Message{Topic: "state/b", Payload: "b", QoS: 1, Retain: true})
	reader := b.connect("reader", forEver, mqtttest.Property(codec.ReceiveMaximum, 1))
	reader.Subscribe("state/+", 1)
	reader.ExpectMessage("state/a", sampleText)
	reader.Disconnect()

	ended := b.connect("ended", forEver)
	ended.Subscribe("fleet", 1)
	ended.Abandon()
	b.connect("ended").Disconnect()

	b.connect("lost", forEver, mqtttest.Will(mqtttest.Message{Topic: "wills/lost", Payload: "down", QoS: 1, Retain: true})).Abandon()
	will := mqtttest.Message{Topic: "wills/late", Payload: "down", QoS: 1, Properties: sampleProperties[:len(sampleProperties):len(sampleProperties)]}
	b.connect("late", forEver, mqtttest.Will(will), mqtttest.WillDelay(sampleSeconds)).Abandon()
}

// checkSample starts a broker on dir, and checks all that makeSample left there.
func checkSample(t *testing.T, dir string) *testBroker {
	b := startBroker(t, sampleIn(dir))
	p := b.connect("publisher")
	resume := func(id string, options ...mqtttest.Option) *mqtttest.Client {
		t.Helper()
		if len(options) == 0 {
			options = append(options, forEver)
		}
		c := b.connect(id, options...)
		if !c.Connack.SessionPresent {
			t.Fatalf("the session of %s is gone", id)
		}
		return c
	}
	expect := func(m mqtttest.Packet, holds bool) {
		t.Helper()
		if !holds {
			t.Errorf("unexpected %v", m)
		}
	}
	hasProperties := func(m mqtttest.Packet) bool {
		return m.Text(codec.ContentType) == "text/plain" && strings.Contains(string(m.Properties), "\x00\x04site\x00\x04weir")
	}

	// The open QoS 2 id takes no second message; the released one takes a new one.
	sender := resume("sender")
	sender.Send(mqtttest.Message{Topic: "old/3", Payload: "once", QoS: 2}.Packet(77))
	sender.ExpectAck(codec.PUBREC, 77)
	sender.Publish("old/5", "new", 2)
	old := resume("old", mqtttest.Version(codec.V311), mqtttest.Resume)
	m := old.Receive("old/1", "in flight")
	expect(m, m.Dup && m.ID == 1)
	m = old.Receive("old/2", sampleText)
	expect(m, !m.Dup && m.ID == 2)
	old.Receive("old/3", "once")
	old.Receive("old/4", "complete")
	old.Receive("old/5", "new")

	p.Publish("fleet", "marker", 1)
	for i := range sampleFleet {
		c := resume(fmt.Sprint("fleet-", i))
		if i < sampleFleet-1 {
			c.Receive("fleet", sampleText)
		}
		c.Receive("fleet", "marker")
	}

	p.Publish("unwanted", "no", 1)
	p.Publish("exact/5", "marker", 2)
	exact := resume("exact")
	exact.ExpectAck(codec.PUBREL, 2)
	m = exact.ExpectMessage("exact/3", "sent")
	expect(m, m.Dup && m.ID == 3 && m.QoS == 2)
	m = exact.ExpectMessage("exact/4", "queued")
	expect(m, !m.Dup && strings.Contains(string(m.Properties), "\x0b\x01") && strings.Contains(string(m.Properties), "\x0b\x02"))
	exact.ExpectMessage("exact/5", "marker")

	second := resume("worker-2")
	m = second.Receive("jobs", "handed over")
	expect(m, m.Dup)
	second.Disconnect()
	first := resume("worker-1")
	p.Publish("jobs", "marker", 1)
	first.Receive("jobs", "marker")

	reader := resume("reader")
	m = reader.Receive("state/a", sampleText)
	expect(m, m.Dup && m.Retain && hasProperties(m) && m.Number(codec.MessageExpiryInterval) > 0)
	m = reader.Receive("state/b", "b")
	expect(m, m.Retain)

	if b.connect("ended", forEver).Connack.SessionPresent {
		t.Error("an ended session is back")
	}

	watcher := b.connect("watcher")
	watcher.Subscribe("filler", 1)
	watcher.Subscribe("state/a", 1)
	m = watcher.Receive("state/a", sampleText)
	expect(m, m.Retain && hasProperties(m))
	watcher.Subscribe("wills/#", 1)
	watcher.Receive("wills/lost", "down")
	// A session's end publishes the will that it still has.
	b.connect("lost").Disconnect()
	b.connect("late").Disconnect()
	m = watcher.Receive("wills/late", "down")
	expect(m, hasProperties(m))
	return b
}

// sampleJobs is more than an online member of a group is handed at once.
var sampleJobs = numberedStream{topic: "left", count: 1100, size: 8, qos: 1}

// makeKilledPart makes the state that only a kill leaves: its clients stay connected.
func makeKilledPart(connect func(id string, options ...mqtttest.Option) *mqtttest.Client) {
	p := connect("killed-publisher", mqtttest.Will(mqtttest.Message{Topic: "killed/will", Payload: "down", QoS: 1, Retain: true}))

	busy := connect("busy", forEver, mqtttest.Property(codec.ReceiveMaximum, 2))
	busy.SubscribeWith(codec.Subscription{Filter: []byte("busy"), QoS: 1, RetainAsPublished: true}, codec.Properties(nil).AppendUint(codec.SubscriptionIdentifier, 7))
	p.Publish("busy", "0", 1)
	p.Publish("busy", "1", 2)
	p.PublishMessage(mqtttest.Message{Topic: "busy", Payload: "2", QoS: 1, Retain: true})
	busy.ExpectMessage("busy", "0")
	busy.ExpectMessage("busy", "1")

	gone := connect("gone", forEver)
	gone.Subscribe("$share/shift/left", 1)
	gone.Disconnect()
	sampleJobs.publish(p)
	stays := connect("stays", forEver, mqtttest.Property(codec.ReceiveMaximum, 1))
	stays.Subscribe("$share/shift/left", 1)
	stays.Expect(codec.PUBLISH)
	connect("gone").Disconnect()
	p.PublishMessage(mqtttest.Message{Topic: "killed/last", Payload: "synced", QoS: 1, Retain: true})
}

func checkKilledPart(b *testBroker) {
	watcher := b.connect("killed-watcher")
	watcher.Subscribe("killed/+", 1)
	watcher.Receive("killed/last", "synced")
	watcher.Receive("killed/will", "down")

	busy := b.connect("busy", forEver)
	for i := range 3 {
		m := busy.Receive("busy", fmt.Sprint(i))
		if i < 2 && !m.Dup || int(m.ID) != i+1 || m.QoS != 1 || m.Retain != (i == 2) || m.Number(codec.SubscriptionIdentifier) != 7 {
			b.tb.Errorf("unexpected %v", m)
		}
	}
	sampleJobs.receive(b.connect("stays", forEver), 0, sampleJobs.count)
}
