// Package metrics writes a broker's figures in Prometheus's text format.
//
// It owns the histograms and the few counters in [Metrics], which any goroutine may update. Every
// other figure belongs to the component that counts it, and is asked for at a scrape.
//
// Invariants:
//   - A scrape works during recovery, and a stuck loop delays it by a bounded time ([LoopPatience]).
//   - Every family has a HELP line, and users' text in a label is escaped.
package metrics

import (
	"bytes"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/hangup"
	"github.com/weirmq/weir/engine/internal/cluster/node"
	"github.com/weirmq/weir/engine/internal/conn/attempts"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/engine/internal/egress/bridge"
	"github.com/weirmq/weir/engine/internal/egress/webhook"
	"github.com/weirmq/weir/engine/internal/ops/operator"
	"github.com/weirmq/weir/engine/internal/shard/stats"
)

// LoopPatience is how long a loop may keep a scrape waiting before it counts as
// stuck. It is well within Prometheus's default timeout, even twice over.
const LoopPatience = 3 * time.Second

// Metrics is one broker's metrics.
type Metrics struct {
	// Attempts is where the connections count logins.
	Attempts attempts.Counts
	// Requests is where the API counts those that wait for a reply.
	Requests Requests

	syncSeconds, commitRecords histogram
	loopLag                    histogram
	ready                      atomic.Bool
	settings                   atomic.Pointer[Settings]
	syncs                      atomic.Uint64
	syncTime                   atomic.Int64
	reloads, failedReloads     atomic.Uint64
	source                     atomic.Pointer[source]
	node                       atomic.Pointer[node.Node]
}

type source struct {
	operator *operator.Operator
	store    *store.Store
	bridges  *bridge.Set
	webhooks *webhook.Set
	recovery time.Duration
}

// A histogram has a set of its own, so that it can follow its own HELP line.
type histogram struct {
	*metrics.PrometheusHistogram
	set        *metrics.Set
	name, help string
}

func newHistogram(name, help string, bounds ...float64) histogram {
	set := metrics.NewSet()
	return histogram{set.NewPrometheusHistogramExt(name, bounds), set, name, help}
}

// New returns metrics that describe only the process until Attach.
func New() *Metrics {
	m := &Metrics{
		loopLag: newHistogram("weir_loop_lag_seconds", "Time that a task waited for its loop, measured on each loop once a second.",
			.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10),
		syncSeconds: newHistogram("weir_wal_sync_seconds", "Time that a sync of the log took.",
			.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 10),
		commitRecords: newHistogram("weir_wal_commit_records", "Records in one group commit.", 1, 4, 16, 64, 256, 1024, 4096, 16384, 65536),
	}
	m.Describe(Settings{})
	return m
}

// Lagged notes how long a probe waited for its loop.
func (m *Metrics) Lagged(took time.Duration) { m.loopLag.Update(took.Seconds()) }

// SetReady says whether the broker takes clients.
func (m *Metrics) SetReady(ready bool) { m.ready.Store(ready) }

// Synced notes a sync of the log.
func (m *Metrics) Synced(took time.Duration) {
	m.syncSeconds.Update(took.Seconds())
	m.syncs.Add(1)
	m.syncTime.Add(int64(took))
}

// Syncs returns how many syncs there have been, and the time that they took.
func (m *Metrics) Syncs() (count uint64, took time.Duration) {
	return m.syncs.Load(), time.Duration(m.syncTime.Load())
}

// Committed notes a group commit.
func (m *Metrics) Committed(records int) { m.commitRecords.Update(float64(records)) }

// Reloaded notes a reload of the settings.
func (m *Metrics) Reloaded(ok bool) {
	if ok {
		m.reloads.Add(1)
	} else {
		m.failedReloads.Add(1)
	}
}

// Attach adds the figures of a broker that has recovered.
func (m *Metrics) Attach(op *operator.Operator, st *store.Store, bridges *bridge.Set, webhooks *webhook.Set, recovery time.Duration) {
	m.source.Store(&source{op, st, bridges, webhooks, recovery})
}

// StuckLoops counts the event loops that do not answer within LoopPatience. Before Attach they
// have yet to start, and it is 0.
func (m *Metrics) StuckLoops() int {
	source := m.source.Load()
	if source == nil {
		return 0
	}
	return source.operator.StuckLoops(LoopPatience)
}

// page writes the text format. The library writes samples; it has no HELP text.
type page struct{ *bytes.Buffer }

func (p page) family(name, kind, help string) {
	fmt.Fprintf(p.Buffer, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, kind)
}

func (p page) gauge(name, help string, value int64) {
	p.family(name, "gauge", help)
	metrics.WriteGaugeUint64(p, name, uint64(value))
}

func (p page) counter(name, help string, value uint64) {
	p.family(name, "counter", help)
	metrics.WriteCounterUint64(p, name, value)
}

// labelEscapes are all that the format has. Go's %q has more, which are errors there.
var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// sample writes a series. Its labels are names and values by turns.
func (p page) sample(name string, value uint64, labels ...string) {
	pairs := make([]string, len(labels)/2)
	for i := range pairs {
		pairs[i] = labels[2*i] + `="` + labelEscapes.Replace(strings.ToValidUTF8(labels[2*i+1], "\uFFFD")) + `"`
	}
	fmt.Fprintf(p.Buffer, "%s{%s} %d\n", name, strings.Join(pairs, ","), value)
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}

// Scrape appends every family to buffer.
func (m *Metrics) Scrape(buffer *bytes.Buffer, server Server) error {
	p, settings := page{buffer}, m.settings.Load()
	p.gauge("weir_ready", "1 while the broker takes clients, 0 while it recovers or stops.", oneIf(m.ready.Load()))
	p.settings(settings)
	if source := m.source.Load(); source != nil {
		sample, err := source.operator.Sample(LoopPatience)
		if err != nil {
			return err
		}
		p.connections(&sample.Totals)
		p.listeners(settings.Listeners, sample.Listeners)
		p.bans(source.operator.Bans)
		p.messages(&sample.Totals)
		// The survey comes second, since it moves counts between the parts of a sample.
		p.backlogs(source.operator.Survey(settings.Sessions, LoopPatience*time.Duration(oneIf(sample.Stuck == 0))))
		p.loops(&sample)
		p.log(source)
		p.bridges(source.bridges.Status(false))
		p.webhooks(source.webhooks.Status(false))
	}
	p.cluster(m.node.Load())
	p.attempts(&m.Attempts)
	p.remotes(m.settings.Load().Remote)
	p.family("weir_reloads_total", "counter", "Reloads of the settings and the files that they name.")
	metrics.WriteCounterUint64(p, `weir_reloads_total{result="ok"}`, m.reloads.Load())
	metrics.WriteCounterUint64(p, `weir_reloads_total{result="failed"}`, m.failedReloads.Load())
	for _, h := range []histogram{m.syncSeconds, m.commitRecords, m.loopLag} {
		p.family(h.name, "histogram", h.help)
		h.set.WritePrometheus(p)
	}
	p.process()
	p.server(server, &m.Requests)
	return nil
}

func (p page) connections(s *stats.Totals) {
	p.gauge("weir_connections", "Open connections that have been admitted.", s.Connections)
	p.counter("weir_connections_accepted_total", "Connections admitted.", s.Accepted)
	p.family("weir_connections_closed_total", "counter", "Connections ended or refused, by reason.")
	for cause, n := range s.Closed {
		metrics.WriteCounterUint64(p, fmt.Sprintf("weir_connections_closed_total{reason=%q}", hangup.Cause(cause)), n)
	}
	p.family("weir_sessions", "gauge", "Sessions, with and without a connection.")
	metrics.WriteGaugeUint64(p, `weir_sessions{state="online"}`, uint64(s.Online))
	metrics.WriteGaugeUint64(p, `weir_sessions{state="offline"}`, uint64(s.Offline))
	p.counter("weir_sessions_evicted_total", "Offline sessions ended by a limit.", s.Evicted)
	p.gauge("weir_subscriptions", "Subscriptions of all sessions.", s.Subscriptions)
	p.counter("weir_received_bytes_total", "Bytes read from clients after their CONNECT.", s.BytesReceived)
	p.counter("weir_sent_bytes_total", "Bytes written to admitted clients.", s.BytesSent)
	p.gauge("weir_input_memory_bytes", "Memory held by packets that are partly received, or wait for the log or a mailbox.", s.InputMemory)
	p.counter("weir_backpressure_stalls_total", "Times that a connection's input was made to wait.", s.Stalls)
	p.counter("weir_rate_limit_stalls_total", "Times that a connection was slowed to limits.publish_rate or limits.byte_rate.", s.Throttles)
}

func (p page) listeners(names []string, used []stats.Listener) {
	all := make([]stats.Listener, len(names))
	copy(all, used)
	p.family("weir_listener_connections", "gauge", "Open connections that have been admitted, by listener.")
	for i, name := range names {
		p.sample("weir_listener_connections", uint64(all[i].Connections), "listener", name)
	}
	p.family("weir_listener_connections_accepted_total", "counter", "Connections admitted, by listener.")
	for i, name := range names {
		p.sample("weir_listener_connections_accepted_total", all[i].Accepted, "listener", name)
	}
}

func (p page) loops(s *stats.Sample) {
	p.gauge("weir_loops_stuck", "Loops that did not answer this scrape in time. Their share of each figure is from their last answer.", s.Stuck)
	p.gauge("weir_backpressure_stalled_connections", "Connections whose input is waiting now, rate limits aside.", s.Stalled)
	p.gauge("weir_mailbox_backlog_bytes", "Deliveries that have been routed and have not reached their queues.", s.Backlog)
	p.counter("weir_sys_messages_skipped_total", "$SYS messages that a loop was too far behind to be given.", s.Unannounced)
	p.counter("weir_sys_events_dropped_total", "Connects and disconnects that there was no room to queue for their subscribers.", s.EventsDropped)
}

func (p page) messages(s *stats.Totals) {
	p.counter("weir_messages_received_total", "Messages published by clients.", s.Received)
	p.counter("weir_messages_delivered_total", "PUBLISH packets sent, resends included.", s.Delivered)
	p.counter("weir_wills_published_total", "Wills published.", s.Wills)
	p.family("weir_messages_dropped_total", "counter", "Messages refused or not delivered, by reason.")
	for reason := drop.None + 1; int(reason) < len(s.Dropped); reason++ {
		metrics.WriteCounterUint64(p, fmt.Sprintf("weir_messages_dropped_total{reason=%q}", reason), s.Dropped[reason])
	}
	p.gauge("weir_queued_messages", "Messages waiting in queues, in-flight ones aside.", s.Queued)
	p.gauge("weir_queued_bytes", "Topics, properties and payloads of the queued messages.", s.QueuedBytes)
	p.gauge("weir_inflight_messages", "Messages sent and not yet acknowledged.", s.Inflight)
	p.gauge("weir_queue_memory_bytes", "Memory held by queues and windows.", s.QueueMemory)
	p.gauge("weir_session_memory_bytes", "Memory charged for sessions, wills, subscriptions and retained topics.", s.SessionMemory)
	p.gauge("weir_retained_messages", "Topics with a retained value.", s.Retained)
	p.gauge("weir_retained_bytes", "Topics, properties and payloads of the retained values.", s.RetainedBytes)
}

func (p page) log(s *source) {
	passes, rewritten := s.store.Compactions()
	p.gauge("weir_wal_bytes", "Size of the log and the checkpoint on disk.", s.store.Size())
	p.gauge("weir_wal_pending_bytes", "Records that wait to be written to the log.", s.store.Log().Pending())
	if s.store.Log().OnDisk() {
		p.upkeep(s.store)
	}
	p.family("weir_store_refusing", "gauge", "1 while new durable messages are refused, for some sessions or for all, by the setting that causes it.")
	refusing := s.store.Refusing()
	for _, reason := range []drop.Reason{drop.StoreMaxBytes, drop.StoreMinFree} {
		p.sample("weir_store_refusing", uint64(oneIf(refusing == reason)), "reason", reason.String())
	}
	p.family("weir_compaction_seconds_total", "counter", "Time that passes of compaction have taken.")
	metrics.WriteCounterFloat64(p, "weir_compaction_seconds_total", s.store.CompactionTime().Seconds())
	p.counter("weir_compactions_total", "Passes of compaction.", passes)
	p.counter("weir_compaction_copied_bytes_total", "Bytes that compaction has copied forward.", rewritten)
	p.family("weir_recovery_seconds", "gauge", "Time that the last start took to recover the log.")
	metrics.WriteGaugeFloat64(p, "weir_recovery_seconds", s.recovery.Seconds())
}
