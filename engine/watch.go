package engine

// This file has a Broker reload when the files that its settings name have changed.
//
// Half of a password or ACL file is a valid file, which sends devices away or drops their messages for good.
// So one that looks cut off is not taken unasked, and one that may be must rest for longer.

import (
	"errors"
	"fmt"
	"slices"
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

// fewUsers is how many bytes a password file may lose without any doubt, so that a deletion holds soon.
const fewUsers = 1 << 10

var errStillChanging = errors.New("the files have changed while they were read")

func (c *Config) aclFiles() []string {
	paths := []string{c.Auth.ACLFile}
	for _, l := range c.Listeners {
		paths = append(paths, l.ACLFile)
	}
	return paths
}

// ruleFiles returns the ACL and password files.
func (c *Config) ruleFiles() []string {
	paths := append(c.aclFiles(), c.Auth.PasswordFile)
	for _, l := range c.Listeners {
		paths = append(paths, l.PasswordFile)
	}
	return paths
}

// unended returns those of them whose last line has no end.
func (c *Config) unended(stamps filewatch.State) []string {
	return slices.DeleteFunc(c.ruleFiles(), func(path string) bool { return !stamps.EndsWithinLine(path) })
}

// lookAtFiles covers all the files that a reload takes up.
func (c *Config) lookAtFiles() filewatch.State {
	paths := append(c.ruleFiles(), c.Auth.JWT.KeyFile, c.Auth.JWT.CAFile, c.Auth.HTTP.CAFile,
		c.TLS.CertFile, c.TLS.KeyFile, c.TLS.ChainFile, c.TLS.ClientCAFile, c.TLS.CRLFile)
	for _, l := range c.Listeners {
		paths = append(paths, l.CertFile, l.KeyFile, l.ChainFile, l.ClientCAFile, l.CRLFile)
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
		Doubt: b.doubtFiles,
		Take:  b.reloadFiles,
		Restless: func(paths []string) {
			b.logger.Warn("files keep changing, and none is read until all are at rest; a reload reads them now", "files", strings.Join(paths, ","))
		},
	})
}

// doubtFiles reports whether the writer of a password or ACL file may only have paused.
func (b *Broker) doubtFiles(settled filewatch.State, wait time.Duration) bool {
	cfg, inForce := b.Config(), b.loaded.Load()
	for _, path := range cfg.ruleFiles() {
		lost := settled.Lost(path, inForce.stamps)
		if lost > fewUsers || lost > 0 && slices.Contains(cfg.aclFiles(), path) || inForce.lostLineEnd(path, settled) {
			b.logger.Info("a file may be half written, so it must rest for longer; a reload reads it now", "file", path, "wait", wait)
			return true
		}
	}
	return false
}

func (l *loaded) lostLineEnd(path string, now filewatch.State) bool {
	return !slices.Contains(l.unended, path) && now.EndsWithinLine(path)
}

// checkWhole refuses a file as a command leaves it that has failed, or has filled the disk.
func (l *loaded) checkWhole(paths []string, now filewatch.State) error {
	for _, path := range paths {
		if now.Emptied(path, l.stamps) {
			return fmt.Errorf("%s has become empty, so it counts as half written; if that is meant, put a comment in it, or reload", path)
		}
		if now.Lost(path, l.stamps) > 0 && l.lostLineEnd(path, now) {
			return fmt.Errorf("%s has become shorter and ends within a line, so it counts as half written; if it is whole, end that line, or reload", path)
		}
	}
	return nil
}

// reloadFiles is a reload with the settings in force. A failure is reported once, not at each attempt.
func (b *Broker) reloadFiles(settled filewatch.State, again bool) error {
	if !again {
		b.logger.Info("files have changed", "files", strings.Join(settled.Changed(b.loaded.Load().stamps), ","))
	}
	if b.node != nil { // a failure would put off the next attempt, and the node would serve under the old rules
		b.node.AwaitRun()
	}
	b.reloading.Lock()
	defer b.reloading.Unlock()
	inForce := b.loaded.Load()
	_, disconnected, err := b.reload(b.current, func() error {
		if !b.current.lookAtFiles().Equal(settled) {
			return errStillChanging
		}
		return inForce.checkWhole(b.current.ruleFiles(), settled)
	})
	if err == nil || !again && !errors.Is(err, errStillChanging) && !b.stopping() {
		b.reportReload(disconnected, err)
	}
	return err
}
