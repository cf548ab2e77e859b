package engine_test

import (
	"errors"
	"log/slog"
	"math"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine"
	"github.com/weirmq/weir/engine/internal/durable/field"
	"github.com/weirmq/weir/engine/internal/durable/migrate"
	"github.com/weirmq/weir/engine/internal/testkit/mqtttest"
	"github.com/weirmq/weir/wal"
)

// These were left by kill -9, with the settings of the tests that open them.
const (
	// formatOneKilled has makeKilledPart, and "up/1:a up/2:b" queued for a bridge whose remote was
	// never there. Commit c889a99 wrote it.
	formatOneKilled = "testdata/format-1-killed"
	// formatOneLate has what format 1 gained after that, by commit d0b0286. It has an end file. The
	// session "inside" of the second listener has "#" and the message "site/a:queued". The bridge's
	// remote has refused "up/denied:held" and gone, and then came "up/1:queued" and, retained at QoS 0,
	// "up/value:noted" and the deletion of "up/gone".
	formatOneLate = "testdata/format-1-late"
)

func TestAKilledBrokersDirectoryIsMigratedWhole(t *testing.T) {
	t.Parallel()
	dir, remote := copyLiveDirectory(t, formatOneKilled), playRemote(t, nil, nil)
	const token = "the-token-of-the-older-release"
	failOn(t, os.WriteFile(filepath.Join(dir, "admin.token"), []byte(token+"\n"), 0o600))
	b := startBroker(t, sampleIn(dir), bridgeTo(remote.address(), "5", outgoing("up/#")))
	b.awaitLog("from format 1 to format 2")
	b.awaitLog("msg=migrated", "queued=1105")
	wantEqual(t, "the admin token", b.apiToken(), token)
	remote.awaitTaken("up/1:a up/2:b")
	checkKilledPart(b)
	b.restart()
	wantEqual(t, "migrations", b.log.count("msg=migrated"), 1)
}

func TestMigratedSubscriptionsQueueBehindWhatWasThere(t *testing.T) {
	t.Parallel()
	b := startBroker(t, sampleIn(copyLiveDirectory(t, formatOneKilled)))
	b.publishWords("busy:3")
	b.crash()
	b.publishWords("busy:4")
	busy := b.connect("busy", forEver)
	for _, payload := range []string{"0", "1", "2", "3", "4"} {
		busy.Receive("busy", payload)
	}
}

func TestAListenersSessionAndAllOfABridgesAreMigrated(t *testing.T) {
	t.Parallel()
	remote := playRemote(t, nil, refusing("up/denied", notAuthorized))
	b := startBroker(t, sampleIn(copyLiveDirectory(t, formatOneLate)),
		bridgeTo(remote.address(), "5", outgoing("up/#")), beside(engine.ListenerAccess{MountPoint: "site/"}))
	// Catching up keeps no order between two topics' values.
	remote.awaitTaken("up/1:queued up/value:noted up/gone:", "up/1:queued up/gone: up/value:noted")
	b.awaitHeld(1)
	remote.relent()
	remote.awaitTaken("up/1:queued up/value:noted up/gone: up/denied:held", "up/1:queued up/gone: up/value:noted up/denied:held")

	b.publishWords("site/b:new")
	inside := b.dialBeside().Connect("inside", forEver)
	inside.Receive("a", "queued")
	inside.Receive("b", "new")
}

// formatOneWith returns a log of format 1 in which the session "slow" has a stream queued.
func formatOneWith(t *testing.T, messages numberedStream) string {
	session := field.AppendText(field.AppendText([]byte{2, 1, 1}, "slow"), "")
	session = append(field.AppendNumber(session, uint32(math.MaxUint32)), 10, 1)
	records := [][]byte{session, append(field.AppendText([]byte{4, 1}, messages.topic), 1, 0)}
	for i := range messages.count {
		publish := field.AppendText(append(field.AppendNumber([]byte{7, 9}, i+1), 1), messages.topic)
		records = append(records, append(field.AppendText(append(publish, 0), messages.message(i).Payload), 2, 1, 1))
	}
	dir := t.TempDir()
	log, err := wal.Open(dir, wal.Options{}, nil)
	failOn(t, err)
	_, err = log.Append(records, wal.Fast, nil)
	failOn(t, errors.Join(err, log.Close()))
	return dir
}

func TestAStoreThatOutgrowsItsCapInTheMigrationDrainsWhole(t *testing.T) {
	t.Parallel()
	const smallCap = 1 << 20
	smallMessages := numberedStream{topic: "small", count: 6000, size: 200, qos: 1}
	for _, overflow := range []string{engine.DefaultConfig().Store.Overflow, "shed"} {
		b := startBroker(t, sampleIn(formatOneWith(t, smallMessages)), func(c *engine.Config) { c.Store.MaxBytes, c.Store.Overflow = smallCap, overflow })
		b.awaitLog("level=WARN", "over store.max_bytes")
		if size := b.metric("weir_wal_bytes"); size <= smallCap {
			t.Fatalf("the store has only %v bytes", size)
		}
		b.apiWant("POST /compact", 200, "")
		slow := b.connect("slow", forEver)
		smallMessages.receive(slow, 0, smallMessages.count)
		p := b.connect("publisher")
		if !eventually(func() bool {
			return b.metric("weir_wal_bytes") < smallCap/2 && offer(p, mqtttest.Message{Topic: "small", Payload: "new", QoS: 1}) == codec.Success
		}) {
			t.Fatalf("with %s, the drained store has %v bytes", overflow, b.metric("weir_wal_bytes"))
		}
		slow.Receive("small", "new")
	}
}

func TestAStartThatFailsForItsSettingsMigratesNothing(t *testing.T) {
	t.Parallel()
	taken, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	failOn(t, err)
	defer func() { failOn(t, taken.Close()) }()
	for name, change := range map[string]func(*engine.Config){
		"a port":         func(c *engine.Config) { c.Listen = []string{taken.Addr().String()} },
		"the admin port": func(c *engine.Config) { c.Admin.Listen = taken.Addr().String() },
		"a setting":      func(c *engine.Config) { c.Store.Sync = "sometimes" },
		"a file":         func(c *engine.Config) { c.Auth.ACLFile = filepath.Join(t.TempDir(), "absent") },
	} {
		config := engine.DefaultConfig()
		config.Listen, config.Admin.Listen, config.Store.Dir = []string{"127.0.0.1:0"}, "", copyOfSample(t)
		config.Logger = slog.New(slog.DiscardHandler)
		change(&config)
		if b, err := engine.Start(config); err == nil {
			t.Fatal(name, "has not stopped the start", b.Close())
		}
		needed, err := migrate.Needed(config.Store.Dir)
		entries, listErr := os.ReadDir(config.Store.Dir)
		if err := errors.Join(err, listErr); err != nil || !needed || len(entries) != 1 {
			t.Errorf("%s: the directory has %v; %v", name, entries, err)
		}
	}
}
