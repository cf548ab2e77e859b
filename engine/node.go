package engine

// This file makes a Broker a node of a cluster.

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/weirmq/weir/engine/internal/base/setting"
	"github.com/weirmq/weir/engine/internal/cluster/member"
	"github.com/weirmq/weir/engine/internal/cluster/node"
	"github.com/weirmq/weir/engine/internal/cluster/settings"
	"github.com/weirmq/weir/engine/internal/durable/archive"
	"github.com/weirmq/weir/engine/internal/durable/datadir"
	"github.com/weirmq/weir/engine/internal/durable/record"
	bridgeoptions "github.com/weirmq/weir/engine/internal/egress/bridge/options"
	"github.com/weirmq/weir/engine/internal/transport"
)

// ClusterConfig makes the broker one of three or more that serve as one. Such a broker is started by
// package [github.com/weirmq/weir/engine/cluster], so that other programs do not link etcd.
type ClusterConfig struct {
	// Listen is this node's host:port for its peers; empty means no cluster.
	Listen string `toml:"listen"`
	// Advertise is how its peers reach it, if that differs.
	Advertise string `toml:"advertise"`
	// Peers has all nodes' addresses, its own too.
	Peers []string `toml:"peers"`
	// SecretFile has a secret of at least 32 bytes that all nodes share.
	SecretFile string `toml:"secret_file"`

	// Process is for package cluster to set.
	Process *node.Process `toml:"-"`
	// Loaded is for [Broker.Config] to set: what that broker had read of its files, with which the next starts.
	Loaded *loaded `toml:"-"`
}

func (c *Config) checkCluster() *setting.Error {
	cluster := &c.Cluster
	if (cluster.Listen != "" || cluster.Process != nil) && c.Store.Sync != "always" {
		return setting.Errorf("store.sync", `must be "always" in a cluster, whose log is synced on a majority before any acknowledgement`)
	}
	return settings.Settings{Listen: cluster.Listen, Advertise: cluster.Advertise, Peers: cluster.Peers, SecretFile: cluster.SecretFile}.Check()
}

// loadAtStart reads no file for a node that rejoins. One that is broken or half written just then would stop the
// node, or change its rules without the checks of a reload. What has changed is left to the watch of the files.
func (c *Config) loadAtStart() (*loaded, *setting.Error) {
	if c.Cluster.Loaded == nil {
		return c.load(nil)
	}
	files := *c.Cluster.Loaded
	files.access, c.Cluster.Loaded = files.access.ForNextBroker(), nil
	return &files, nil
}

// bind binds the broker's addresses, and serves the admin address. A cluster's node first waits for its data, and
// until then refuses connections.
func (b *Broker) bind(cfg *Config) (err error) {
	var addresses []string
	for _, l := range cfg.allListeners() {
		addresses = append(addresses, l.Address)
	}
	process, early := cfg.Cluster.Process, addresses
	switch files := filepath.Join(cfg.Store.Dir, member.Dir); {
	case process != nil:
		early = nil
	case cfg.Cluster.Listen != "":
		return errors.New("a broker with Cluster.Listen must be started by package github.com/weirmq/weir/engine/cluster")
	case cfg.Store.Sync != "memory" && datadir.Exists(files):
		return fmt.Errorf("%q is the data directory of a cluster's node, and cluster.listen is not set; to run it alone, and never again in that cluster, remove %q", cfg.Store.Dir, files)
	}
	if b.listeners, err = transport.Bind(early, cfg.Admin.Listen, b.capacity.buffers()); err != nil {
		return err
	}
	b.describe(cfg)
	b.serveAdmin()
	if process == nil {
		return nil
	}
	var late *transport.Bound
	if err = process.Member.Prepare(process.Life); err == nil {
		late, err = transport.Bind(addresses, "", b.capacity.buffers())
	}
	if err != nil {
		b.listeners.Close()
		b.closeAdmin()
		return err
	}
	b.listeners.MQTT = late.MQTT
	return nil
}

// becomeNode comes before the store is used.
func (b *Broker) becomeNode(cfg *Config) {
	b.node = node.New(cfg.Cluster.Process, node.Options{
		Logger: b.logger, Server: b.conns, Store: archive.Handler(b.store, cfg.Store.Dir, b.logger),
		Steward: func() {
			b.reloading.Lock()
			defer b.reloading.Unlock()
			b.stewards = true
			b.webhooks.NoteStored()
			b.runEgress(&b.current, b.loaded.Load())
		},
		Absorb: func(take func(record.ObjectKind) map[string][]byte) error {
			return cmp.Or(
				b.tokens.Absorb(func() map[string][]byte { return take(record.TokenObject) }),
				b.operator.AbsorbBans(func() map[string][]byte { return take(record.BanObject) }),
				b.accounts.Absorb(take))
		},
		Ready: func(ready bool) {
			if b.setReady(ready); ready {
				b.logReady()
			}
		},
	})
	b.describe(cfg)
}

// runEgress starts or changes the bridges and the webhooks, unless another node has them. The caller holds reloading.
func (b *Broker) runEgress(cfg *Config, files *loaded) {
	if b.node == nil || b.stewards {
		b.webhooks.Apply(files.webhooks)
		b.bridges.Apply(bridgeoptions.Settings(cfg.bridgeOptions()), files.bridgeTLS)
	}
}

// digests stands for the parts of the settings that should be the same on every node. Of a file it takes
// what that holds, and not where it is.
func (c *Config) digests() map[string]uint64 {
	auth, listeners := c.Auth, slices.Clone(c.Listeners)
	files := []*string{&auth.PasswordFile, &auth.ACLFile, &auth.JWT.KeyFile, &auth.JWT.CAFile, &auth.HTTP.CAFile}
	var access []*ListenerAccess
	for i := range listeners {
		l := &listeners[i].ListenerAccess
		access, files = append(access, l), append(files, &l.PasswordFile, &l.ACLFile)
	}
	for _, path := range files {
		content, _ := os.ReadFile(*path) // one that cannot be read differs, until a reload
		*path = fmt.Sprint(xxhash.Sum64(content))
	}
	auth.MaxHashes = 0
	return map[string]uint64{
		"auth": digest(auth), "listener": digest(access), "session": digest(c.Session), "shared": digest(c.Shared), "retained": digest(c.Retained),
		"wills": digest(c.Wills), "sys.events": digest(c.Sys.Events), "bridge": digest(c.Bridges), "webhook": digest(c.Webhooks),
	}
}

func digest[T any](settings T) uint64 {
	text, _ := json.Marshal(settings) // numbers and text
	return xxhash.Sum64(text)
}
