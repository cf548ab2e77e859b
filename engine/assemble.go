package engine

// This file turns the settings into the options of the shards, the transport and the store.
// In the settings 0 means no limit and Auto a size to be chosen; components see only numbers.

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/base/machine"
	"github.com/weirmq/weir/engine/internal/base/setting"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/migrate"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/engine/internal/ops/admin"
	"github.com/weirmq/weir/engine/internal/ops/metrics"
	"github.com/weirmq/weir/engine/internal/shard/tuning"
	"github.com/weirmq/weir/engine/internal/transport"
)

// storeDescriptors is what the log and the rest of the process may hold open.
const storeDescriptors = 64

// capacity is what the sizes that are Auto follow. volume is 0 without a disk.
type capacity struct{ volume, memory int64 }

func (c *Config) measureCapacity() (capacity, error) {
	if c.Store.Sync == "memory" {
		return capacity{memory: machine.Memory()}, nil
	}
	volume, err := machine.Volume(c.Store.Dir)
	if err != nil {
		return capacity{}, fmt.Errorf("the data directory %q cannot be used: %w", c.Store.Dir, err)
	}
	return capacity{volume: volume, memory: machine.Memory()}, nil
}

func (m capacity) buffers() transport.Buffers { return transport.BuffersFor(m.memory) }

// fittedTo returns the settings with a number in place of each Auto.
func (c Config) fittedTo(m capacity) *Config {
	fit := func(field *int64, size int64) {
		if *field == Auto {
			*field = size
		}
	}
	fit(&c.Store.MaxBytes, m.volume/4*3)
	fit(&c.Store.MinFree, min(256<<20, m.volume/10))
	switch queues := c.Limits.MaxQueueMemory; queues {
	case Auto, 0:
		fit(&c.Limits.MaxSessionMemory, min(4<<30, m.memory/4))
	default: // whoever bounds the queues means to bound the process
		fit(&c.Limits.MaxSessionMemory, max(16<<20, queues))
	}
	fit(&c.Limits.MaxQueueMemory, min(1<<30, m.memory/4))
	fit(&c.Limits.MaxInputMemory, min(512<<20, m.memory/8))
	return &c
}

func (c *Config) shardCount() int { return cmp.Or(c.Shards, min(runtime.GOMAXPROCS(0), maxShards)) }

func (c *Config) tuning() *tuning.Settings {
	s := &c.Session
	settings := &tuning.Settings{
		Session: tuning.Session{
			MaxMessages: s.MaxMessages, MaxBytes: s.MaxBytes, MaxQoS0Bytes: s.MaxQoS0Bytes, MaxTopics: s.MaxTopics, Topics: s.Topics,
			KeepLatest: s.KeepLatest, Overflow: s.Overflow, MaxInflight: s.MaxInflight, MaxInflightV3: s.MaxInflightV3, MaxExpiry: s.MaxExpiry,
			MaxAnonymousExpiry: s.MaxAnonymousExpiry, MaxSubscriptions: s.MaxSubscriptions, MaxOffline: s.MaxOffline,
		},
		Retained: tuning.Retained(c.Retained), Limits: tuning.Limits(c.Limits), Strategy: c.Shared.Strategy,
		WillsOnShutdown: c.Wills.OnShutdown, Events: c.Sys.Events, InMemory: c.Store.Sync == "memory", Logger: c.Logger,
	}
	for _, o := range s.Override {
		settings.Session.Override = append(settings.Session.Override, tuning.SessionOverride(o))
	}
	return settings
}

func (c *Config) shardConfig(rules *auth.Rules) *tuning.Config {
	config := c.tuning().Config(rules)
	config.InCluster = c.Cluster.Process != nil
	return config
}

func (c *Config) serverSettings(listeners []transport.ListenerSettings) *transport.Settings {
	limits := &c.Limits
	return &transport.Settings{
		Listeners:      listeners,
		ConnectTimeout: cmp.Or(limits.ConnectTimeout, setting.Forever),
		MaxBuffered:    cmp.Or(limits.MaxInputMemory, math.MaxInt64) / 4,
		MaxConnect:     int(cmp.Or(limits.MaxConnectSize, codec.MaxPacketSize)),
		MaxPacket:      int(cmp.Or(limits.MaxPacketSize, codec.MaxPacketSize)),
		MaxConnections: min(cmp.Or(limits.MaxConnections, math.MaxInt), c.roomForConnections(len(listeners))),
		MaxPerAddress:  cmp.Or(limits.MaxConnectionsPerAddress, math.MaxInt),
		MaxHandshakes:  cmp.Or(limits.MaxHandshakes, math.MaxInt),
	}
}

// roomForConnections keeps clients from taking the descriptors that the log needs:
// failing to open a segment would stop the broker.
func (c *Config) roomForConnections(listeners int) int {
	descriptors, known := machine.Descriptors()
	if !known {
		return math.MaxInt
	}
	spare := storeDescriptors + admin.MaxConnections + admin.MaxWaiting() + transport.SpareDescriptors(c.shardCount(), listeners)
	if c.Auth.HTTP.URL != "" {
		spare += c.Auth.HTTP.MaxRequests
	}
	if descriptors-spare < descriptors/4 {
		c.Logger.Warn("the descriptor limit is too low to keep a reserve for the log; raise it with ulimit -n or LimitNOFILE", "limit", descriptors, "reserve", spare)
	}
	return max(descriptors-spare, descriptors/4)
}

// openStore opens the data directory and recovers its state, if the settings call for one.
func openStore(cfg *Config, settings *tuning.Config, metrics *metrics.Metrics) (*store.Store, error) {
	opts := store.Options{
		Log:      log.Options{Shards: cfg.Shards, Dozes: true, Committed: metrics.Committed, Synced: metrics.Synced},
		Retained: settings.Retained, Clock: settings.Clock, Logger: cfg.Logger, ScrubInterval: cfg.Store.ScrubInterval,
	}
	if cfg.Store.Sync == "memory" {
		return store.InMemory(opts), nil
	}
	if cfg.Store.Sync == "interval" {
		opts.Log.SyncInterval = cfg.Store.SyncInterval
	}
	dir := cfg.Store.Dir
	opts.Space = store.Space{
		MaxBytes: cfg.Store.MaxBytes, Shed: cfg.Store.Overflow == "shed", MinFree: cfg.Store.MinFree,
		Free: func() (int64, error) {
			var fs unix.Statfs_t
			err := unix.Statfs(dir, &fs)
			return int64(fs.Bavail) * fs.Frsize, err
		},
	}
	opened, err := migrateAndOpen(dir, opts)
	if store.IsDamage(err) {
		err = fmt.Errorf("%w; nothing has been changed: restore the directory from a backup, or run weir store repair --data %q", err, dir)
	}
	return opened, err
}

func migrateAndOpen(dir string, opts store.Options) (*store.Store, error) {
	// Whatever keeps Needed from telling keeps Open from opening, which says so better.
	if needed, _ := migrate.Needed(dir); !needed {
		return store.Open(dir, opts)
	}
	if err := migrate.Run(context.Background(), dir, migrate.Options{Space: opts.Space, Logger: opts.Logger}); err != nil {
		return nil, err
	}
	size, err := migrate.Size(dir)
	if err != nil {
		return nil, err
	}
	// The same messages may take more room now, which is no reason to shed them.
	if space := &opts.Space; space.MaxBytes > 0 && size > space.MaxBytes/4*3 {
		effect := "messages for its backlogs may be refused until they drain"
		if space.Shed {
			effect = "the cap is raised to hold it, but the next start sheds what has not drained"
			space.MaxBytes = size / 3 * 4
		}
		opts.Logger.Warn("the migrated store is near or over store.max_bytes; raise that", "bytes", size, "effect", effect)
	}
	return store.Open(dir, opts)
}
