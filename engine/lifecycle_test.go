package engine_test

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine"
	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/testkit/mqtttest"
)

func openDescriptors(t *testing.T) (descriptors []string) {
	t.Helper()
	entries, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		if target, err := os.Readlink("/proc/self/fd/" + entry.Name()); err == nil {
			descriptors = append(descriptors, entry.Name()+" "+target)
		}
	}
	return descriptors
}

// expectNothingLeftBy must not run beside another test.
func expectNothingLeftBy(t *testing.T, use func()) {
	t.Helper()
	startBroker(t).stop()                            // the runtime opens its poller once, for good
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // a finalizer would hide a leak
	before, running := openDescriptors(t), goleak.IgnoreCurrent()
	use()
	goleak.VerifyNone(t, running)
	if left := slices.DeleteFunc(openDescriptors(t), func(d string) bool { return slices.Contains(before, d) }); len(left) > 0 {
		t.Errorf("descriptors left open: %q", left)
	}
}

func TestCloseLeavesNoGoroutineOrDescriptor(t *testing.T) {
	for _, mode := range []string{"always", "interval", "memory"} {
		t.Run(mode, func(t *testing.T) {
			expectNothingLeftBy(t, func() {
				b := startBroker(t, func(c *engine.Config) { c.Store.Sync = mode })
				b.leaveSubscribed("away", "#")
				b.publishWords("t:1")
				b.restart()
				handshaking, online := b.dial(), b.connect("online")
				b.connect("away", mqtttest.Persistent).Close()
				b.metric("weir_connections")
				closed := make(chan error)
				go func() { closed <- b.Close() }()
				online.ExpectDisconnect(codec.ServerShuttingDown)
				if err := <-closed; err != nil {
					t.Error(err)
				}
				handshaking.Close()
			})
		})
	}
}

func TestCloseLeavesNothingOfBlockedAndParkedSockets(t *testing.T) {
	expectNothingLeftBy(t, func() {
		b := startBroker(t)
		deaf := narrowSocket(t, b.connect("deaf"))
		floodUntilUnread(t, deaf)
		b.stop()
		deaf.Close()
	})
}

func liveHeap() int64 {
	for range 3 { // pools and cleanups each hold on for one
		runtime.GC()
	}
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// A cluster's node starts a new broker whenever it rejoins.
func TestAClosedBrokersMemoryIsFreed(t *testing.T) {
	use := func(t *testing.T) {
		b := startWithUsers(t)
		users := make([]api.UserChange, 10_000)
		for i := range users {
			users[i] = storedUser(fmt.Sprint("user-", i), "device")
		}
		b.putUsers(users...)
		b.subscriber("dev-3", "#", 1, login("dev-3"), mqtttest.Persistent).Close()
		b.restart()
		b.subscriber("dev-4", "#", 1, login("dev-4"))
	}
	t.Run("first", use)
	before := liveHeap()
	t.Run("second", use)
	if left := liveHeap() - before; left > 1<<20 {
		t.Errorf("%d KiB are left", left>>10)
	}
}

func TestAFailedStartLeavesNothing(t *testing.T) {
	first := startBroker(t)
	for name, test := range map[string]struct {
		set  func(*engine.Config)
		want string
	}{
		"port in use":       {func(c *engine.Config) { c.Listen = []string{"127.0.0.1:0", first.address()} }, first.address()},
		"admin port in use": {func(c *engine.Config) { c.Admin.Listen = first.address() }, first.address()},
		"locked directory":  {func(c *engine.Config) { c.Store.Dir = first.config.Store.Dir }, first.config.Store.Dir},
	} {
		t.Run(name, func(t *testing.T) {
			config := first.config
			config.Store.Dir = t.TempDir()
			test.set(&config)
			expectNothingLeftBy(t, func() {
				if _, err := engine.Start(config); err == nil || !strings.Contains(err.Error(), test.want) {
					t.Errorf("got %v, want an error that names %s", err, test.want)
				}
			})
		})
	}
	first.connect("c").Ping()
}

func TestTwoBrokersInOneProcessShareNothing(t *testing.T) {
	t.Parallel()
	one, two := startBroker(t), startBroker(t)
	inOne, inTwo := one.connect("same"), two.connect("same")
	inOne.Subscribe("#", 1)
	inTwo.Subscribe("#", 1)
	one.retainWords("t:1")
	inOne.Receive("t", "1")
	one.awaitMetric("weir_messages_received_total", 1)
	two.awaitMetric("weir_messages_received_total", 0)

	inOne.Disconnect()
	one.stop()
	one.stop() // a second Close is harmless
	<-one.Done()
	if got := two.wordsUpToMarker(inTwo); got != "" {
		t.Errorf("the other broker delivered %q", got)
	}
	two.expectRetainedWords("")
}
