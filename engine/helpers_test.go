package engine_test

import (
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirmq/weir/engine"
	"github.com/weirmq/weir/engine/internal/cluster/node"
	"github.com/weirmq/weir/engine/internal/testkit/memcluster"
	"github.com/weirmq/weir/engine/internal/testkit/mqtttest"
	"github.com/weirmq/weir/engine/logqueue"
)

// testBroker is a broker in this process, on free loopback ports. It is closed
// when the test ends.
type testBroker struct {
	*engine.Broker
	tb     testing.TB
	config engine.Config // what the next start uses
	log    *logBuffer    // of all its runs

	member *memcluster.Member // nil outside a cluster
	// spread is the cluster that this node stands for under -spread, and dials counts the connections to that.
	spread *testCluster
	dials  atomic.Int32
}

// startBroker starts a broker with four shards on an empty directory.
func startBroker(tb testing.TB, configure ...func(*engine.Config)) *testBroker {
	tb.Helper()
	if *spread {
		c := startCluster(tb, node.DefaultTiming, configure...)
		c.nodes[0].spread = c
		return c.nodes[0]
	}
	b := newTestBroker(tb, configure...)
	b.start()
	return b
}

func newTestBroker(tb testing.TB, configure ...func(*engine.Config)) *testBroker {
	b := &testBroker{tb: tb, config: engine.DefaultConfig(), log: new(logBuffer)}
	b.config.Listen = []string{"127.0.0.1:0"}
	b.config.Admin.Listen = "127.0.0.1:0"
	b.config.Shards = 4
	b.config.Watch.Interval = 0 // or it would race with the tests' own reloads
	b.config.Store.Dir = tb.TempDir()
	b.config.Logger = b.log.logger(slog.LevelDebug)
	for _, change := range configure {
		change(&b.config)
	}
	tb.Cleanup(func() {
		if tb.Failed() {
			log := b.log.String()
			tb.Logf("the end of the broker's log:\n%s", log[max(0, len(log)-4000):])
		}
	})
	return b
}

// start starts a stopped broker again, on new ports.
func (b *testBroker) start() {
	b.tb.Helper()
	broker, err := engine.Start(b.config)
	if err != nil {
		b.tb.Fatal(err)
	}
	b.Broker = broker
	b.tb.Cleanup(func() { _ = broker.Close() }) // a test that cares calls stop
	switch {
	case b.member == nil:
	case b.AdminAddr() == nil:
		b.awaitLog("msg=ready", "listen="+b.Addrs()[0].String())
	default:
		b.awaitReady(true)
	}
}

// stop stops the broker as SIGTERM does.
func (b *testBroker) stop() {
	b.tb.Helper()
	if err := b.Close(); err != nil {
		b.tb.Fatal(err)
	}
}

func (b *testBroker) restart() {
	b.tb.Helper()
	for _, node := range b.all() {
		node.stop()
		node.start()
	}
}

// crash starts the broker again on what kill -9 would have left of its data now.
// Clients of the old run are not told: they should be dropped.
func (b *testBroker) crash() {
	b.tb.Helper()
	if b.member != nil {
		for _, node := range b.all() {
			node.die()
		}
		for _, node := range b.all() {
			node.revive()
		}
		return
	}
	b.config.Store.Dir = copyLiveDirectory(b.tb, b.config.Store.Dir)
	old := b.Broker
	go func() { _ = old.Close() }() // the clean-up waits for it
	b.start()
}

// copyLiveDirectory copies a data directory that is in use. A copy during which
// a segment came or went is of no one instant, and is made again.
func copyLiveDirectory(tb testing.TB, dir string) string {
	tb.Helper()
	names := func() (list []string) {
		_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error { // a file may vanish
			list = append(list, path)
			return nil
		})
		return list
	}
	for {
		target, before := tb.TempDir(), names()
		err := os.CopyFS(target, os.DirFS(dir))
		changed := !slices.Equal(before, names())
		if err != nil && (!changed || !errors.Is(err, fs.ErrNotExist)) {
			tb.Fatal(err)
		}
		if !changed {
			return target
		}
	}
}

func (b *testBroker) address() string {
	nodes := b.all()
	return nodes[int(b.dials.Add(1))%len(nodes)].Addrs()[0].String()
}

// dial opens a connection and sends nothing.
func (b *testBroker) dial() *mqtttest.Client {
	b.tb.Helper()
	return mqtttest.Dial(b.tb, b.address())
}

// connect returns a client whose CONNECT has been accepted.
func (b *testBroker) connect(id string, options ...mqtttest.Option) *mqtttest.Client {
	b.tb.Helper()
	return b.dial().Connect(id, options...)
}

// get returns the status and body of a path on the admin address.
func (b *testBroker) get(path string) (int, string) {
	b.tb.Helper()
	request, err := http.NewRequestWithContext(b.tb.Context(), http.MethodGet, "http://"+b.AdminAddr().String()+path, nil)
	if err != nil {
		b.tb.Fatal(err)
	}
	client := http.Client{Timeout: mqtttest.Patience, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		b.tb.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		b.tb.Fatal(err)
	}
	return response.StatusCode, string(body)
}

// metric returns one series, named with its labels: weir_sessions{state="offline"}.
func (b *testBroker) metric(series string) (sum float64) {
	b.tb.Helper()
	for _, node := range b.all() {
		if sum += node.ownMetric(series); strings.HasPrefix(series, "weir_retained_") { // which every node has
			break
		}
	}
	return sum
}

func (b *testBroker) ownMetric(series string) float64 {
	b.tb.Helper()
	_, body := b.get("/metrics")
	for line := range strings.Lines(body) {
		if text, ok := strings.CutPrefix(line, series+" "); ok {
			value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
			if err != nil {
				b.tb.Fatal(err)
			}
			return value
		}
	}
	b.tb.Fatalf("/metrics has no %s", series)
	return 0
}

// awaitMetric waits until a series has the wanted value.
func (b *testBroker) awaitMetric(series string, want float64) {
	b.tb.Helper()
	var got float64
	if !eventually(func() bool { got = b.metric(series); return got == want }) {
		b.tb.Fatalf("%s is %v, want %v", series, got, want)
	}
}

// awaitLog waits for a line of the log that holds all the parts.
func (b *testBroker) awaitLog(parts ...string) {
	b.tb.Helper()
	if !eventually(func() bool { return b.log.count(parts...) > 0 }) {
		b.tb.Fatalf("no line of the log holds %q", parts)
	}
}

// eventually polls for a state that no packet announces, and reports whether it
// came.
func eventually(holds func() bool) bool {
	deadline := time.Now().Add(mqtttest.Patience)
	for !holds() {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(10 * time.Millisecond)
	}
	return true
}

// logBuffer collects a broker's log as text.
type logBuffer struct {
	mutex sync.Mutex
	text  strings.Builder
	queue *logqueue.Handler
}

// logger returns a logger whose lines are all in the buffer by the time that it is read.
func (l *logBuffer) logger(level slog.Level) *slog.Logger {
	l.queue = logqueue.New(slog.NewTextHandler(l, &slog.HandlerOptions{Level: level}))
	return slog.New(l.queue)
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.text.Write(p)
}

func (l *logBuffer) String() string {
	if l.queue != nil {
		l.queue.Flush()
	}
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.text.String()
}

// count returns the number of lines that hold all the parts.
func (l *logBuffer) count(parts ...string) (lines int) {
	for line := range strings.Lines(l.String()) {
		if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) }) {
			lines++
		}
	}
	return lines
}
