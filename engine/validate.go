package engine

// Settings are taken in two steps. check asks each component about its options, and load
// then has each read its files. The order of both is the order in which faults are reported.

import (
	"cmp"
	"crypto/tls"
	"path/filepath"

	"github.com/weirmq/weir/engine/internal/access"
	"github.com/weirmq/weir/engine/internal/base/filewatch"
	"github.com/weirmq/weir/engine/internal/base/setting"
	"github.com/weirmq/weir/engine/internal/durable/store"
	bridgeoptions "github.com/weirmq/weir/engine/internal/egress/bridge/options"
	"github.com/weirmq/weir/engine/internal/egress/webhook"
	"github.com/weirmq/weir/engine/internal/ops/admin"
	"github.com/weirmq/weir/engine/internal/ops/admintoken"
	"github.com/weirmq/weir/engine/internal/ops/monitor"
	"github.com/weirmq/weir/engine/internal/ops/operator"
	"github.com/weirmq/weir/engine/internal/shard/tuning"
	"github.com/weirmq/weir/engine/internal/transport"
)

const maxShards = 256

// SettingError reports a setting that a broker cannot start with.
type SettingError struct {
	// Key is the setting's name in a configuration file, such as
	// "session.overflow".
	Key string
	// Cause says what is wrong with the value.
	Cause string
	// Choices lists the valid values, where there are only a few.
	Choices []string
}

func (e *SettingError) Error() string { return e.Key + ": " + e.Cause }

// publicError returns a component's error as the *SettingError that callers get, or nil.
func publicError(err *setting.Error) error {
	if err == nil {
		return nil
	}
	return (*SettingError)(err)
}

// Validate returns a *SettingError for the first setting that is wrong. It reads
// the password, ACL, key and certificate files that the settings name. It needs no network.
func (c Config) Validate() error {
	_, err := c.load(nil)
	return publicError(err)
}

// Warnings reads the files that the settings name, as [Config.Validate] does, and
// returns what is allowed in them and yet may not do what was meant, such as a key
// that cannot be used. A broker logs the same at its start and at each reload.
func (c Config) Warnings() []string {
	l, err := c.load(nil)
	if err != nil {
		return nil
	}
	return l.access.Warnings
}

// loaded is what the settings and their files held when they were last read.
type loaded struct {
	access    *access.Files
	listeners []transport.ListenerSettings
	bridgeTLS []*tls.Config
	webhooks  []*webhook.Settings
	// adminToken is empty unless the settings have it.
	adminToken string
	// maxExpiry is session.max_expiry as a Session Expiry Interval.
	maxExpiry uint32
	// stamps is from just before the files were read, so no later change goes unseen.
	stamps filewatch.State
	// unended has the password and ACL files whose last line had no end.
	unended []string
	// digests is what a cluster's node tells the others of all this. describe sets it, once.
	digests map[string]uint64
}

// load checks the settings and reads their files. previous is nil at the start.
func (c *Config) load(previous *access.Files) (*loaded, *setting.Error) {
	if err := c.check(); err != nil {
		return nil, err
	}
	options, stamps := c.accessOptions(), c.lookAtFiles()
	files := access.NewFiles(options, previous)
	if err := cmp.Or(files.ReadGeneral(), files.ReadCertificates(), files.PrepareRemotes(previous)); err != nil {
		return nil, err
	}
	bridgeTLS, err := bridgeoptions.LoadTLS(c.bridgeOptions())
	if err != nil {
		return nil, err
	}
	webhooks, err := webhook.Load(c.webhookOptions())
	if err != nil {
		return nil, err
	}
	if err := files.ReadListeners(previous); err != nil {
		return nil, err
	}
	l := &loaded{access: files, bridgeTLS: bridgeTLS, webhooks: webhooks, adminToken: c.Admin.Token, maxExpiry: c.shardConfig(nil).Caps.MaxExpiry, stamps: stamps}
	l.unended = c.unended(stamps)
	for i, listener := range c.allListeners() {
		l.listeners = append(l.listeners, c.endpoint(listener).Settings(files.TLS[i], options.IsOpen(i)))
	}
	return l, nil
}

func (c *Config) check() *setting.Error {
	options := c.accessOptions()
	return cmp.Or(
		c.checkAdmin(),
		c.checkListeners(options),
		options.Check(),
		setting.Within("shards", c.Shards, maxShards),
		c.tuning().Check(),
		store.Settings(c.Store).Check(),
		c.checkCluster(),
		tuning.Limits(c.Limits).Check(),
		monitor.CheckSysInterval(c.Sys.Interval),
		filewatch.CheckInterval(c.Watch.Interval),
		operator.CheckNamed(c.Metrics.Sessions),
		bridgeoptions.Check(c.bridgeOptions()),
	)
}

func (c *Config) checkAdmin() *setting.Error {
	if c.Admin.Listen == "" {
		return nil
	}
	if err := admin.CheckAddress(c.Admin.Listen, c.TLS.CertFile != "" && c.TLS.KeyFile != ""); err != nil {
		return setting.Wrap("admin.listen", err)
	}
	var dir string
	if c.Store.Sync != "memory" {
		dir = filepath.Clean(c.Store.Dir)
	}
	return setting.Wrap("admin.token", admintoken.Check(c.Admin.Token, dir))
}

func (c *Config) checkListeners(options *access.Options) *setting.Error {
	if len(options.Listeners) == 0 {
		return setting.Errorf("listen", "needs at least one address, such as 127.0.0.1:1883")
	}
	err := setting.Wrap("websocket.origins", transport.CheckOrigins(c.WebSocket.Origins))
	for i, l := range c.allListeners() {
		keys := options.Listeners[i]
		_, addressErr := transport.ParseAddress(l.Address)
		option, endpointErr := c.endpoint(l).Check()
		err = cmp.Or(err, setting.Wrap(keys.AddressKey, addressErr), options.CheckTLS(i), setting.Wrap(keys.KeyPrefix+option, endpointErr))
	}
	return err
}
