package engine

// This file has a Broker reload when the files that its settings name have changed.

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/weirmq/weir/engine/internal/access/certs"
	"github.com/weirmq/weir/engine/internal/base/filewatch"
)

// WatchConfig has the password, ACL, key, certificate, CA and CRL files read again when they change.
type WatchConfig struct {
	// Interval is the time between two looks at them; 0 leaves them to [Broker.Reload].
	Interval time.Duration `toml:"interval"`
}

var errStillChanging = errors.New("the files have changed while they were read")

func (c *Config) aclFiles() []string {
	paths := []string{c.Auth.ACLFile}
	for _, l := range c.Listeners {
		paths = append(paths, l.ACLFile)
	}
	return paths
}

// lookAtFiles covers all the files that a reload takes up.
func (c *Config) lookAtFiles() filewatch.State {
	paths := append(c.aclFiles(), c.Auth.PasswordFile, c.Auth.JWT.KeyFile, c.Auth.JWT.CAFile, c.Auth.HTTP.CAFile,
		c.TLS.CertFile, c.TLS.KeyFile, c.TLS.ChainFile, c.TLS.ClientCAFile, c.TLS.CRLFile)
	for _, l := range c.Listeners {
		paths = append(paths, l.PasswordFile, l.CertFile, l.KeyFile, l.ChainFile, l.ClientCAFile, l.CRLFile)
	}
	for _, bridge := range c.Bridges {
		paths = append(paths, bridge.CAFile, bridge.CertFile, bridge.KeyFile)
	}
	for _, webhook := range c.Webhooks {
		paths = append(paths, webhook.CAFile)
	}
	return filewatch.Look(certs.Expand(paths))
}

func (b *Broker) watchFiles(interval time.Duration) *filewatch.Watch {
	return filewatch.Start(filewatch.Options{
		Interval: interval,
		Look: func() (now, inForce filewatch.State) {
			cfg := b.Config()
			return cfg.lookAtFiles(), b.loaded.Load().stamps
		},
		Take: b.reloadFiles,
	})
}

// reloadFiles is a reload with the settings in force. A failure is reported once, not at each attempt.
func (b *Broker) reloadFiles(settled filewatch.State, again bool) error {
	b.reloading.Lock()
	defer b.reloading.Unlock()
	earlier := b.loaded.Load().stamps
	if !again {
		b.logger.Info("files have changed", "files", strings.Join(settled.Changed(earlier), ","))
	}
	_, disconnected, err := b.reload(b.current, func() error {
		if !b.current.lookAtFiles().Equal(settled) {
			return errStillChanging
		}
		// That is how a shell leaves it while a slow command runs, and what it denied would be dropped for good.
		for _, path := range b.current.aclFiles() {
			if settled.Emptied(path, earlier) {
				return fmt.Errorf("%s has become empty, so it counts as half written; if it is to allow nothing, put a comment in it", path)
			}
		}
		return nil
	})
	if err == nil || !again && !errors.Is(err, errStillChanging) && !b.stopping() {
		b.reportReload(disconnected, err)
	}
	return err
}
