// Package engine is the Weir MQTT broker, for the weir command and for programs that
// embed it.
//
// [Start] a broker from [DefaultConfig], and Close it to stop. [Broker.Publish] and
// [Broker.Subscribe] reach it from within the process, and [Hooks] decide on its
// clients. Brokers in one process share nothing.
package engine

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/engine/internal/access"
	"github.com/weirmq/weir/engine/internal/access/certs"
	"github.com/weirmq/weir/engine/internal/base/filewatch"
	"github.com/weirmq/weir/engine/internal/cluster/node"
	"github.com/weirmq/weir/engine/internal/conn"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/engine/internal/egress/bridge"
	"github.com/weirmq/weir/engine/internal/egress/bridge/sessions"
	"github.com/weirmq/weir/engine/internal/egress/embedded"
	"github.com/weirmq/weir/engine/internal/egress/watch"
	"github.com/weirmq/weir/engine/internal/egress/webhook"
	"github.com/weirmq/weir/engine/internal/ops/accounts"
	"github.com/weirmq/weir/engine/internal/ops/admin"
	"github.com/weirmq/weir/engine/internal/ops/admintoken"
	"github.com/weirmq/weir/engine/internal/ops/clustered"
	"github.com/weirmq/weir/engine/internal/ops/metrics"
	"github.com/weirmq/weir/engine/internal/ops/monitor"
	"github.com/weirmq/weir/engine/internal/ops/operator"
	"github.com/weirmq/weir/engine/internal/ops/reclaim"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/shard/stats"
	"github.com/weirmq/weir/engine/internal/shard/visits"
	"github.com/weirmq/weir/engine/internal/transport"
	"github.com/weirmq/weir/engine/logqueue"
)

// Broker is a running broker.
type Broker struct {
	logger    *slog.Logger
	logQueue  *logqueue.Handler // behind logger
	listeners *transport.Bound
	admin     *admin.Server // nil without an admin address
	server    *transport.Server
	loops     *transport.Loops
	hub       *shard.Hub
	conns     *conn.Server
	operator  *operator.Operator
	accounts  *accounts.Accounts
	whole     *clustered.Broker
	log       *log.Log
	store     *store.Store
	bridges   *bridge.Set
	webhooks  *webhook.Set
	node      *node.Node // nil outside a cluster
	logReady  func()

	tokens   *admintoken.Set
	metrics  *metrics.Metrics
	monitor  *monitor.Monitor
	expiries certs.Watch
	remotes  access.Remotes
	files    *filewatch.Watch

	subscriptions *embedded.Set[Message]
	watch         *watch.Queue // nil without connect and disconnect hooks

	// loaded is the present rules, and current the settings in force.
	loaded    atomic.Pointer[loaded]
	reloading sync.Mutex
	current   Config // under reloading
	stewards  bool   // under reloading: this node of a cluster runs its bridges and webhooks
	capacity  capacity

	closeOnce sync.Once
	closing   chan struct{}
	done      chan struct{}
	err       error
}

// Start recovers what the data directory holds and serves clients. If it returns
// an error before it has opened the log, nothing stored has been changed.
func Start(cfg Config) (_ *Broker, err error) {
	logQueue := logqueue.New(cmp.Or(cfg.Logger, slog.Default()).Handler())
	cfg.Logger = slog.New(logQueue)
	defer func() {
		if err != nil {
			logQueue.Flush()
		}
	}()
	files, bad := cfg.loadAtStart()
	if bad != nil {
		return nil, publicError(bad)
	}
	b := &Broker{logger: cfg.Logger, logQueue: logQueue, metrics: metrics.New(), current: cfg, closing: make(chan struct{}), done: make(chan struct{})}
	b.current.Listen, b.current.Listeners = slices.Clone(cfg.Listen), slices.Clone(cfg.Listeners)
	b.loaded.Store(files)
	b.capacity, err = cfg.measureCapacity()
	if err != nil {
		return nil, err
	}
	cfg = *cfg.fittedTo(b.capacity)
	files.access.LogWarnings(b.logger)
	cfg.Shards = cfg.shardCount()
	// The addresses are bound before the log is opened, so that a port in use changes nothing stored.
	if err := b.bind(&cfg); err != nil {
		return nil, err
	}
	if err := b.recover(&cfg); err != nil {
		b.listeners.Close()
		b.closeAdmin()
		return nil, err
	}
	b.subscriptions = b.newSubscriptions()
	b.startMonitor(&cfg)
	b.watchConnections(cfg.Hooks)
	settings := cfg.serverSettings(files.listeners)
	b.server = transport.NewServer(b.listeners.MQTT, b.loops, b.conns, settings)
	b.runEgress(&cfg, files) // before any client can publish
	b.remotes.Apply(files.access, b.logger, b.closeRevoked)
	b.server.Accept()
	b.logReady = sync.OnceFunc(func() {
		b.logger.Info("ready", "listen", strings.Join(b.listeners.Names(), ","), "admin", b.listeners.Admin.String(),
			"shards", cfg.Shards, "max_connections", settings.MaxConnections, "sync", cfg.Store.Sync)
	})
	err = b.serveAPI(&cfg)
	if b.node != nil {
		b.node.Start() // which says when it is ready
	}
	b.files = b.watchFiles(cfg.Watch.Interval)
	go b.supervise()
	if err != nil {
		return nil, cmp.Or(b.Close(), err)
	}
	if b.node == nil {
		b.logDisallowed(&cfg)
		b.setReady(true)
		b.logReady()
	}
	return b, nil
}

// recover brings up the store and the shards, and returns once the wills that the
// last run left behind are published.
func (b *Broker) recover(cfg *Config) error {
	start := time.Now()
	settings := cfg.shardConfig(b.loaded.Load().access.Rules)
	var err error
	b.loops, err = transport.StartLoops(cfg.Shards, b.capacity.buffers(), cfg.Logger)
	if err != nil {
		return err
	}
	b.store, err = openStore(cfg, settings, b.metrics)
	if err != nil {
		_ = b.loops.Stop() // they have done nothing
		return err
	}
	loops := make([]shard.Loop, cfg.Shards)
	for i := range loops {
		loops[i] = b.loops.Loop(i)
	}
	b.log = b.store.Log()
	b.hub = shard.NewHub(settings, b.store, loops)
	b.conns = conn.NewServer(b.hub, &b.metrics.Attempts)
	b.operator = operator.New(b.conns)
	b.accounts = accounts.New(b.conns)
	if settings.InCluster {
		b.becomeNode(cfg)
	}
	if err := accounts.Load(settings.Auth.Directory, b.store); err != nil { // before any session is judged
		b.log.Fail(err)
	} else if err := cmp.Or(b.restoreBansAndTokens(), b.conns.Restore()); err != nil {
		b.log.Fail(err) // so that what it has begun to log is not
	}
	b.store.Start(reclaim.Owner{Visitor: visits.Visitor{Hub: b.hub}})
	b.log.Start(b.hub)
	for i := range loops {
		b.loops.Loop(i).Bind(b.hub.Shards[i].Turn)
	}
	var stats stats.Totals
	if err = b.log.Err(); b.node == nil {
		err = cmp.Or(b.hub.EachShard((*shard.Shard).SettleDepartures), b.hub.Quiesce())
	}
	if err == nil {
		stats, err = b.conns.Stats()
	}
	if err != nil {
		return cmp.Or(b.stopEngine(), err)
	}
	took := time.Since(start)
	b.bridges = bridge.NewSet(bridge.Broker{Hub: sessions.Hub{Server: b.conns}, Dial: b.dialLocal, Logger: b.logger})
	b.webhooks = webhook.NewSet(b.conns, b.operator, b.logger)
	b.metrics.Attach(b.operator, b.store, b.bridges, b.webhooks, took)
	if b.log.OnDisk() && b.node == nil {
		b.logger.Info("recovered", "dir", cfg.Store.Dir, "sessions", stats.Offline, "queued", stats.Queued+stats.Inflight,
			"retained", stats.Retained, "took", took.Round(time.Millisecond))
	}
	return nil
}

// dialLocal opens an MQTT connection from within the process. Whatever its CONNECT
// says, it is auth.LocalUser's: no authentication, access rule, rate, stall time-out
// or ceiling on expiry applies, and no other client can have its session.
func (b *Broker) dialLocal(ctx context.Context) (net.Conn, error) { return b.server.Dial(ctx) }

// Addrs returns the addresses that clients connect to, in the order of
// Config.Listen and then Config.Listeners.
func (b *Broker) Addrs() []net.Addr {
	addresses := make([]net.Addr, len(b.listeners.MQTT))
	for i, listener := range b.listeners.MQTT {
		addresses[i] = listener.Addr()
	}
	return addresses
}

// AdminAddr returns the address of the HTTP server, or nil if there is none.
func (b *Broker) AdminAddr() net.Addr {
	if b.listeners.Admin.Listener == nil {
		return nil
	}
	return b.listeners.Admin.Addr()
}

// Done is closed once the broker has stopped: after Close, or by itself because
// its log has failed. Close then says why.
func (b *Broker) Done() <-chan struct{} { return b.done }

// Close stops the broker, within a few seconds however slow its clients are. It
// returns the error that the broker failed with, if it did.
func (b *Broker) Close() error {
	b.closeOnce.Do(func() { close(b.closing) })
	<-b.done
	return b.err
}

func (b *Broker) stopping() bool {
	select {
	case <-b.closing:
		return true
	case <-b.done:
		return true
	default:
		return false
	}
}

// supervise waits for Close or a failure of the log, and stops the components in order.
func (b *Broker) supervise() {
	defer close(b.done)
	defer b.logQueue.Flush()
	failed := false
	select {
	case <-b.closing:
	case <-b.log.Failed():
		failed = true
	}
	if b.node != nil {
		b.node.BeginStop()
	}
	b.setReady(false)
	b.stopAPI()
	b.files.Close()
	b.bridges.Close()
	b.webhooks.Close()
	b.subscriptions.Close()
	b.server.Close()
	b.remotes.Close()
	b.monitor.Close()
	if !failed {
		b.logger.Info("stopping")
		_ = b.conns.Shutdown() // fails only with the store, which stopEngine reports
	}
	if b.node != nil && b.log.Err() != nil {
		b.conns.SendAway("this node is out of its cluster for now; use another")
	}
	b.err = b.stopEngine()
	b.endWatch()
	b.closeAdmin()
	if b.err == nil {
		b.logger.Info("stopped")
	}
}

func (b *Broker) stopEngine() error {
	if b.node != nil {
		b.node.Stop()
	}
	b.store.StopKeeping()
	loopsErr := b.loops.Stop()
	b.hub.Stop()
	if err := b.store.Close(); err != nil && b.node != nil {
		return err
	} else if err != nil {
		return fmt.Errorf("the log has failed, and nothing has been acknowledged since: %w; mend the cause and start again to recover", err)
	}
	return loopsErr
}
