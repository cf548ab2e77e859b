// Package engine is the Weir MQTT broker: its settings and its life cycle.
//
// Start a broker from DefaultConfig, and Close it to stop.
package engine

import (
	"cmp"
	"fmt"
	"log/slog"
	"net"
	"runtime"
	"sync"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/admin"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/store"
	"github.com/weirmq/weir/engine/internal/transport"
)

// Broker is a running broker.
type Broker struct {
	logger    *slog.Logger
	listeners *listeners
	admin     *admin.Server // nil without an admin address
	server    *transport.Server
	loops     *transport.Loops
	hub       *shard.Hub
	store     *store.Store

	closeOnce sync.Once
	closing   chan struct{}
	done      chan struct{}
	err       error
}

// Start recovers what the data directory holds and serves clients. If it returns
// an error before it has opened the log, nothing stored has been changed.
func Start(cfg Config) (*Broker, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	cfg.Shards = cmp.Or(cfg.Shards, min(runtime.GOMAXPROCS(0), maxShards))
	listeners, err := listen(&cfg)
	if err != nil {
		return nil, err
	}
	b := &Broker{logger: cfg.Logger, listeners: listeners, closing: make(chan struct{}), done: make(chan struct{})}
	metrics := admin.NewMetrics()
	if listeners.admin != nil {
		b.admin = admin.Serve(listeners.admin, metrics, cfg.Logger)
	}
	if err := b.recover(&cfg, metrics); err != nil {
		listeners.close()
		b.closeAdmin()
		return nil, err
	}
	b.server = transport.Serve(listeners.mqtt, b.loops, gate{b.hub}, transport.HandshakeLimits{
		Timeout: cfg.Limits.ConnectTimeout, MaxPacket: int(cmp.Or(cfg.Limits.MaxPacketSize, codec.MaxPacketSize)),
	})
	b.setReady(true)
	b.logger.Info("ready", "listen", listeners.String(), "admin", addressOf(listeners.admin), "shards", cfg.Shards, "sync", cfg.Store.Sync)
	go b.supervise()
	return b, nil
}

// recover brings up the store and the shards, and returns once the wills that the
// last run left behind are published.
func (b *Broker) recover(cfg *Config, metrics *admin.Metrics) error {
	start := time.Now()
	settings := cfg.shardConfig()
	var err error
	if b.loops, err = transport.StartLoops(cfg.Shards, cfg.Logger); err != nil {
		return err
	}
	var state *store.State
	if b.store, state, err = openStore(cfg, settings.TopicNeeds(), metrics); err != nil {
		_ = b.loops.Stop() // they have done nothing
		return err
	}
	loops := make([]shard.Loop, cfg.Shards)
	for i := range loops {
		loops[i] = b.loops.Loop(i)
	}
	b.hub = shard.NewHub(settings, b.store, loops)
	b.hub.Restore(state)
	b.store.Start(b.hub, b.hub)
	for i := range loops {
		b.loops.Loop(i).Bind(b.hub.Shard(i).Turn)
	}
	var stats shard.Stats
	if err = b.hub.Quiesce(); err == nil {
		stats, err = b.hub.Stats()
	}
	if err != nil {
		return cmp.Or(b.stopEngine(), err)
	}
	took := time.Since(start)
	metrics.Attach(b.hub, b.store, took)
	if b.store.OnDisk() {
		b.logger.Info("recovered", "dir", cfg.Store.Dir, "sessions", stats.Offline, "queued", stats.Queued+stats.Inflight,
			"retained", stats.Retained, "took", took.Round(time.Millisecond))
	}
	return nil
}

// Addrs returns the addresses that clients connect to, in the order of
// Config.Listen.
func (b *Broker) Addrs() []net.Addr {
	addresses := make([]net.Addr, len(b.listeners.mqtt))
	for i, listener := range b.listeners.mqtt {
		addresses[i] = listener.Addr()
	}
	return addresses
}

// AdminAddr returns the address of the HTTP server, or nil if there is none.
func (b *Broker) AdminAddr() net.Addr {
	if b.listeners.admin == nil {
		return nil
	}
	return b.listeners.admin.Addr()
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

func (b *Broker) supervise() {
	defer close(b.done)
	failed := false
	select {
	case <-b.closing:
	case <-b.store.Failed():
		failed = true
	}
	b.setReady(false)
	b.server.Close()
	if !failed {
		b.logger.Info("stopping")
		_ = b.hub.Shutdown() // fails only with the store, which stopEngine reports
	}
	b.err = b.stopEngine()
	b.closeAdmin()
	if b.err == nil {
		b.logger.Info("stopped")
	}
}

func (b *Broker) stopEngine() error {
	b.store.StopCompacting()
	loopsErr := b.loops.Stop()
	b.hub.Stopped()
	if err := b.store.Close(); err != nil {
		return fmt.Errorf("the log has failed, and nothing has been acknowledged since: %w; mend the cause and start again to recover", err)
	}
	return loopsErr
}

func (b *Broker) setReady(ready bool) {
	if b.admin != nil {
		b.admin.SetReady(ready)
	}
}

func (b *Broker) closeAdmin() {
	if b.admin != nil {
		b.admin.Close()
	}
}

// gate joins the transport's handshakes to the shards.
type gate struct{ *shard.Hub }

func (g gate) Admit(connect *codec.Connect, remote net.Addr) (int, func(*transport.Socket) transport.Receiver, error) {
	hello, err := g.Hub.Admit(connect, remote)
	if err != nil {
		return 0, nil, err
	}
	return hello.Shard, func(socket *transport.Socket) transport.Receiver { return g.Shard(hello.Shard).Open(socket, hello) }, nil
}
