package engine

import (
	"errors"
	"slices"
	"strings"
)

// Reload applies the settings that source returns, and reads again the files that
// they name. It checks everything first: if source fails or a setting is wrong, the
// old rules stay, and the failure is logged and counted. Only the clients whose
// credentials are gone are disconnected.
//
// Some settings take effect only at a start. Reload keeps their old values, and
// returns the keys of those that differ.
func (b *Broker) Reload(source func() (Config, error)) (needRestart []string, err error) {
	b.reloading.Lock()
	defer b.reloading.Unlock()
	disconnected := 0
	cfg, err := source()
	if err == nil {
		needRestart, disconnected, err = b.reload(cfg, func() error { return nil })
	}
	b.reportReload(disconnected, err)
	if len(needRestart) > 0 {
		b.logger.Warn("some settings take effect only after a restart", "settings", strings.Join(needRestart, ","))
	}
	return needRestart, err
}

func (b *Broker) reportReload(disconnected int, err error) {
	b.metrics.Reloaded(err == nil)
	if err != nil {
		b.logger.Error("reload failed; the old settings and rules stay", "cause", err.Error())
		return
	}
	b.logger.Info("reloaded", "disconnected", disconnected)
}

// reload calls veto when the files have been read, and nothing has changed yet. The caller holds reloading.
func (b *Broker) reload(cfg Config, veto func() error) (needRestart []string, disconnected int, err error) {
	cfg.Hooks = b.current.Hooks
	if bad := cfg.check(); bad != nil { // as the next start would see them
		return nil, 0, publicError(bad)
	}
	needRestart = cfg.keepFixed(&b.current)
	previous := b.loaded.Load().access
	files, bad := cfg.load(previous)
	if bad == nil {
		bad = files.access.CheckListsKept(previous)
	}
	if bad != nil {
		return nil, 0, publicError(bad)
	}
	if err := veto(); err != nil {
		return nil, 0, err
	}
	select {
	case <-b.closing:
		return nil, 0, errors.New("the broker is stopping")
	default:
	}
	if b.node != nil { // or the shards would have the new settings, and the rest the old
		if err := b.log.Flush(); err != nil {
			return nil, 0, err
		}
	}
	fitted := cfg.fittedTo(b.capacity)
	disconnected, err = b.conns.Reload(fitted.shardConfig(files.access.Rules), func() {
		b.loaded.Store(files)
		b.server.Reload(fitted.serverSettings(files.listeners))
	})
	if err != nil {
		return nil, 0, err
	}
	files.access.LogWarnings(b.logger)
	b.remotes.Apply(files.access, b.logger, b.closeRevoked)
	b.runEgress(&cfg, files)
	cfg.Listen, cfg.Listeners = slices.Clone(cfg.Listen), slices.Clone(cfg.Listeners)
	b.current = cfg
	b.describe(fitted)
	return needRestart, disconnected, nil
}

// Config returns the settings in force: those of the start, or of the last reload. The caller must not change
// what they refer to.
func (b *Broker) Config() Config {
	b.reloading.Lock()
	defer b.reloading.Unlock()
	cfg := b.current
	if b.node != nil {
		cfg.Cluster.Loaded = b.loaded.Load()
	}
	return cfg
}

// closeRevoked disconnects the clients whose token's key has left the issuer's set.
func (b *Broker) closeRevoked() {
	if disconnected, _ := b.conns.CloseRevoked(); disconnected > 0 { // it fails only with the store, which stops the broker
		b.logger.Info("disconnected the clients of a key that auth.jwt.jwks_url no longer has", "disconnected", disconnected)
	}
}

// keepFixed gives the settings that cannot change the values that they have in old,
// and returns the keys of those that differed.
func (c *Config) keepFixed(old *Config) (keys []string) {
	c.Logger, c.Version, c.OnReload = old.Logger, old.Version, old.OnReload
	keep(&keys, "shards", &c.Shards, old.Shards)
	keep(&keys, "admin.listen", &c.Admin.Listen, old.Admin.Listen)
	keep(&keys, "auth.max_hashes", &c.Auth.MaxHashes, old.Auth.MaxHashes)
	keep(&keys, "store.dir", &c.Store.Dir, old.Store.Dir)
	keep(&keys, "store.sync", &c.Store.Sync, old.Store.Sync)
	keep(&keys, "store.sync_interval", &c.Store.SyncInterval, old.Store.SyncInterval)
	keep(&keys, "store.max_bytes", &c.Store.MaxBytes, old.Store.MaxBytes)
	keep(&keys, "store.overflow", &c.Store.Overflow, old.Store.Overflow)
	keep(&keys, "store.min_free", &c.Store.MinFree, old.Store.MinFree)
	keep(&keys, "store.scrub_interval", &c.Store.ScrubInterval, old.Store.ScrubInterval)
	keep(&keys, "limits.max_queue_memory", &c.Limits.MaxQueueMemory, old.Limits.MaxQueueMemory)
	keep(&keys, "limits.max_input_memory", &c.Limits.MaxInputMemory, old.Limits.MaxInputMemory)
	keep(&keys, "limits.max_session_memory", &c.Limits.MaxSessionMemory, old.Limits.MaxSessionMemory)
	keep(&keys, "sys.interval", &c.Sys.Interval, old.Sys.Interval)
	keep(&keys, "watch.interval", &c.Watch.Interval, old.Watch.Interval)
	keep(&keys, "cluster.listen", &c.Cluster.Listen, old.Cluster.Listen)
	keep(&keys, "cluster.advertise", &c.Cluster.Advertise, old.Cluster.Advertise)
	keep(&keys, "cluster.secret_file", &c.Cluster.SecretFile, old.Cluster.SecretFile)
	if !slices.Equal(c.Cluster.Peers, old.Cluster.Peers) {
		keys = append(keys, "cluster.peers")
	}
	c.Cluster = old.Cluster
	return append(keys, c.keepListeners(old)...)
}

// keepListeners keeps the running listeners if the settings name others. What
// decides whom a listener admits is then kept too: the new rules were written for
// the new listeners, and could open the old ones or shut everyone out of them.
func (c *Config) keepListeners(old *Config) (keys []string) {
	if !slices.Equal(c.Listen, old.Listen) {
		keys = append(keys, "listen")
	}
	if !slices.EqualFunc(c.Listeners, old.Listeners, func(a, b ListenerConfig) bool { return a.Address == b.Address }) {
		keys = append(keys, "listener")
	}
	if keys == nil {
		return nil
	}
	options := c.accessOptions()
	wanted := options.AllowsAnonymous()
	anonymous := old.accessOptions().AllowsAnonymous() && (wanted || !options.ChecksPasswords())
	c.Auth.AllowAnonymous = &anonymous
	if anonymous != wanted {
		keys = append(keys, "auth.allow_anonymous")
	}
	c.keepAccessFiles(&keys, old)
	c.Listen, c.Listeners = old.Listen, old.Listeners
	keep(&keys, "tls", &c.TLS, old.TLS)
	if !slices.Equal(c.WebSocket.Origins, old.WebSocket.Origins) {
		keys, c.WebSocket = append(keys, "websocket.origins"), old.WebSocket
	}
	return keys
}

// keepAccessFiles is for a reload that keeps the old listeners. If the new ones have
// files of their own, the new general files may not be meant for the old, which keep
// theirs: a file that has moved to a listener would leave the running ones open.
func (c *Config) keepAccessFiles(keys *[]string, old *Config) {
	if slices.ContainsFunc(c.Listeners, func(l ListenerConfig) bool { return l.PasswordFile != "" }) {
		keep(keys, "auth.password_file", &c.Auth.PasswordFile, old.Auth.PasswordFile)
	}
	if slices.ContainsFunc(c.Listeners, func(l ListenerConfig) bool { return l.ACLFile != "" }) {
		keep(keys, "auth.acl_file", &c.Auth.ACLFile, old.Auth.ACLFile)
	}
}

func keep[T comparable](keys *[]string, key string, value *T, old T) {
	if *value != old {
		*keys, *value = append(*keys, key), old
	}
}
