package engine_test

import (
	"crypto/rand"
	"fmt"
	"math"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/cespare/xxhash/v2"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine"
	"github.com/weirmq/weir/engine/internal/testkit/mqtttest"
)

func (b *testBroker) wantMetrics(want map[string]float64) {
	b.tb.Helper()
	for series, value := range want {
		if got := b.metric(series); got != value {
			b.tb.Errorf("%s is %v, want %v", series, got, value)
		}
	}
}

func (b *testBroker) awaitMetricAbove(series string, least float64) {
	b.tb.Helper()
	if !eventually(func() bool { return b.metric(series) > least }) {
		b.tb.Fatalf("%s stays at or below %v", series, least)
	}
}

// awkwardSocket returns a path that a label must escape, and that label's value.
func awkwardSocket(t *testing.T) (path, label string) {
	t.Helper()
	dir, err := os.MkdirTemp("", "weir") // a test's own directory is too long for a socket
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir + "/a\"b\\c\n\t\xff", "unix://" + dir + `/a\"b\\c\n` + "\t\uFFFD"
}

func TestMetricsPassPromtool(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("promtool"); err != nil && os.Getenv("CI") == "" {
		t.Skip("promtool is not installed; Debian has it in the prometheus package")
	}
	path, _ := awkwardSocket(t)
	for _, mode := range []string{"always", "memory"} {
		b := startBroker(t, func(c *engine.Config) {
			c.Metrics.Sessions = []string{"$bridge/*"}
			c.Listen, c.Store.Sync, c.Version = append(c.Listen, "unix://"+path), mode, `1.0 "beta"`
		}, bridgeTo(listenAsRemote(t).address(), "5", both("t")), hookTo(startHookEndpoint(t, answering(200))))
		retain(b.connect("secret-id"), "secret-topic", "x", 1)
		_, page := b.get("/metrics")
		promtool := exec.CommandContext(t.Context(), "promtool", "check", "metrics")
		promtool.Stdin = strings.NewReader(page)
		if output, err := promtool.CombinedOutput(); err != nil || !strings.Contains(page, "\nweir_connections 1\n") || strings.Contains(page, "secret") {
			t.Errorf("%s: %v\n%s\n%s", mode, err, output, page)
		}
		b.stop()
	}
}

func TestMetricsCountConnectionsByListener(t *testing.T) {
	t.Parallel()
	path, label := awkwardSocket(t)
	b := startBroker(t, func(c *engine.Config) { c.Listen = append(c.Listen, "unix://"+path) })
	tcp, unix := `{listener="`+b.address()+`"}`, `{listener="`+label+`"}`
	b.wantMetrics(map[string]float64{"weir_listener_connections" + unix: 0})
	b.connect("a")
	var last *mqtttest.Client
	for _, id := range []string{"b", "c", "d"} {
		conn, err := net.Dial("unix", path)
		if err != nil {
			t.Fatal(err)
		}
		last = mqtttest.New(t, conn).Connect(id)
	}
	last.Disconnect()
	b.awaitMetric("weir_connections", 3)
	b.wantMetrics(map[string]float64{
		"weir_listener_connections" + tcp: 1, "weir_listener_connections_accepted_total" + tcp: 1,
		"weir_listener_connections" + unix: 2, "weir_listener_connections_accepted_total" + unix: 3,
	})
}

func TestMetricsCountAuthentication(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "passwords")
	if _, err := engine.SetPassword(file, "ann", []byte("right"), "scram-sha-256"); err != nil {
		t.Fatal(err)
	}
	b := startBroker(t, func(c *engine.Config) { c.Auth.PasswordFile = file })
	attempt := func(want codec.Reason, option mqtttest.Option) {
		c := b.dial()
		c.SendConnect("device", option)
		c.ExpectReason(codec.CONNACK, want)
	}
	attempt(codec.Success, loggingIn("ann", "right"))
	attempt(codec.BadUserNameOrPassword, loggingIn("ann", "wrong"))
	attempt(codec.BadUserNameOrPassword, loggingIn("bob", "right"))
	attempt(codec.NotAuthorized, func(*codec.Connect) {})
	c := b.dial()
	c.SendConnect("leaver", func(p *codec.Connect) {
		p.Properties = p.Properties.AppendBytes(codec.AuthenticationMethod, []byte("SCRAM-SHA-256")).AppendBytes(codec.AuthenticationData, []byte("n,,n=ann,r=nonce"))
	})
	c.Expect(codec.AUTH)
	c.Close()
	series := func(method, result string) string {
		return fmt.Sprintf("weir_auth_attempts_total{method=%q,result=%q}", method, result)
	}
	b.awaitMetric(series("scram", "abandoned"), 1)
	b.wantMetrics(map[string]float64{
		series("password", "ok"): 1, series("password", "failed"): 2, series("anonymous", "failed"): 1, series("anonymous", "ok"): 0,
	})
}

func loggingIn(user, password string) mqtttest.Option {
	return func(p *codec.Connect) {
		p.HasUserName, p.UserName, p.HasPassword, p.Password = true, []byte(user), true, []byte(password)
	}
}

func TestMetricsShowTheLimitsInForce(t *testing.T) {
	t.Parallel()
	b := startBroker(t, func(c *engine.Config) {
		c.Store.MaxBytes, c.Retained.MaxMessages, c.Retained.MaxBytes, c.Limits.MaxConnections = 1<<30, 7, 0, 20
	})
	b.wantMetrics(map[string]float64{"weir_ready": 1, "weir_retained_max_messages": 7, "weir_retained_max_bytes": 0, "weir_limits_max_connections": 20})
	_, ready := b.get("/readyz")
	wantEqual(t, "/readyz", ready, "ready\n")
	b.config.Store.MaxBytes, b.config.Retained.MaxMessages = 1<<31, 8
	if _, err := b.Reload(func() (engine.Config, error) { return b.config, nil }); err != nil {
		t.Fatal(err)
	}
	b.wantMetrics(map[string]float64{"weir_retained_max_messages": 8, "weir_store_max_bytes": 1 << 30})
}

func TestMetricsSayWhenDurableMessagesAreRefused(t *testing.T) {
	t.Parallel()
	const minFree, maxBytes = `weir_store_refusing{reason="store_min_free"}`, `weir_store_refusing{reason="store_max_bytes"}`
	b := startBroker(t)
	b.wantMetrics(map[string]float64{minFree: 0, maxBytes: 0})
	if free := b.metric("weir_disk_free_bytes"); free <= 0 || free >= math.MaxInt64 {
		t.Errorf("the disk has %v bytes free", free)
	}
	b.config.Store.MinFree = 1 << 62
	b.restart()
	b.wantMetrics(map[string]float64{minFree: 1, maxBytes: 0})
}

func TestMetricsTimeCompaction(t *testing.T) {
	t.Parallel()
	b := startBroker(t, func(c *engine.Config) { c.Store.MaxBytes = 1 << 20 })
	b.wantMetrics(map[string]float64{"weir_compaction_seconds_total": 0})
	c := b.connect("device")
	for b.metric("weir_compactions_total") == 0 {
		var noise strings.Builder
		for noise.Len() < 32<<10 {
			noise.WriteString(rand.Text())
		}
		retain(c, "a", noise.String(), 1)
	}
	b.awaitMetricAbove("weir_compaction_seconds_total", 0)
}

func TestMetricsAnswerWhileALoopIsStuck(t *testing.T) {
	t.Parallel()
	entered, released := make(chan struct{}), make(chan struct{})
	b := startBroker(t, func(c *engine.Config) {
		c.Shards = 2
		c.Hooks.CanPublish = func(id, _, _ string) bool {
			if id == "jam" {
				close(entered)
				<-released
			}
			return true
		}
	})
	release := sync.OnceFunc(func() { close(released) })
	defer release()
	idOn := func(shard uint64, id string) string {
		for xxhash.Sum64String(id)%2 != shard {
			id += "x"
		}
		return id
	}
	stuck := xxhash.Sum64String("jam") % 2
	b.subscriber(idOn(stuck, "reader"), "a", 0).Subscribe("$SYS/broker/connection/#", 0)
	publisher, jam := b.connect(idOn(1-stuck, "publisher")), b.connect("jam")
	b.wantMetrics(map[string]float64{"weir_connections": 3, "weir_loops_stuck": 0})
	jam.Publish("b", "", 0)
	<-entered

	// 16 MiB for the stuck loop stall the publisher, whose own loop still answers.
	for range 16 {
		publisher.Publish("a", strings.Repeat("x", 1<<20), 0)
	}
	b.awaitMetric("weir_backpressure_stalled_connections", 1)
	b.wantMetrics(map[string]float64{"weir_loops_stuck": 1, "weir_connections": 3, "weir_messages_received_total": 16})
	b.awaitMetricAbove("weir_mailbox_backlog_bytes", 16<<20)
	late := idOn(1-stuck, "late")
	b.connect(late).PublishMessage(mqtttest.Message{Topic: "$SYS/broker/connection/" + late + "/state", Payload: "1", QoS: 1, Retain: true})
	b.wantMetrics(map[string]float64{"weir_sys_messages_skipped_total": 1})
	release()
	b.awaitMetric("weir_loops_stuck", 0)
	b.awaitMetric("weir_backpressure_stalled_connections", 0)
	b.awaitMetric("weir_mailbox_backlog_bytes", 0)
	b.awaitMetricAbove("weir_loop_lag_seconds_sum", 1)
}
