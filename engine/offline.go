package engine

// This file has the functions that work on a broker's files without a running broker.

import (
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/weirmq/weir/engine/internal/access"
	"github.com/weirmq/weir/engine/internal/access/passwords"
	"github.com/weirmq/weir/engine/internal/durable/archive"
	"github.com/weirmq/weir/engine/internal/durable/migrate"
	"github.com/weirmq/weir/engine/internal/durable/offline"
	"github.com/weirmq/weir/engine/internal/durable/offline/mosquitto"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/engine/internal/egress/bridge"
)

// SetPassword adds a user to a password file or changes the user's password, and
// reports which. It creates the file if need be. The scheme is "pbkdf2", which
// Mosquitto reads too, "bcrypt", "argon2id" or "scram-sha-256".
func SetPassword(file, user string, password []byte, scheme string) (added bool, err error) {
	return passwords.Set(file, user, password, scheme)
}

// DeletePassword removes a user from a password file.
func DeletePassword(file, user string) error { return passwords.Delete(file, user) }

// ErrMessagesDamaged is wrapped by the error of [VerifyStore] and [DumpStore] if the only
// damage is to the bodies of messages. A broker serves all the others without a repair.
var ErrMessagesDamaged = offline.ErrMessagesDamaged

// VerifyStore checks the checkpoint and the log in a data directory that is not in use,
// and writes to w, for people to read, what it holds and what is damaged. It changes
// nothing. Damage is an error, unless it is a torn tail, which Start cuts, or lies in
// bytes that are no longer needed.
func VerifyStore(dir string, w io.Writer) error {
	if hasOlderFormat(dir) {
		return migrate.Verify(dir, w)
	}
	return offline.Verify(dir, w)
}

// ReadBackup takes apart the archive with which the admin API answers GET /backup; size is that answer's
// Weir-Backup-Bytes. It gives each file to save, which must read it to its end. After an error the files must not be used.
func ReadBackup(r io.Reader, size int64, save func(name string, content io.Reader) error) error {
	return archive.Read(r, size, save)
}

// DumpStore writes the checkpoint and then the records of the log in a data directory that
// is not in use to w, one a line, as text or as JSON objects. It changes nothing. It goes on
// past damage, and then returns an error.
func DumpStore(dir string, w io.Writer, asJSON bool) error {
	if hasOlderFormat(dir) {
		return migrate.Dump(dir, w, asJSON)
	}
	return offline.Dump(dir, w, asJSON)
}

// RepairStore replaces a damaged store, in a data directory that is not in use, by
// one with all that can be saved. It keeps the original files in a
// subdirectory, and writes to w, for people to read, what was lost. It leaves
// alone a store that VerifyStore accepts. If it is interrupted, Start refuses the
// directory until it has been called again.
func RepairStore(dir string, w io.Writer) error {
	if hasOlderFormat(dir) {
		return migrate.Repair(dir, w)
	}
	return offline.Repair(dir, w)
}

func hasOlderFormat(dir string) bool {
	needed, err := migrate.Needed(dir)
	return needed && err == nil // the tools for the present format report any fault
}

// MosquittoSource is what [ImportMosquitto] reads.
type MosquittoSource struct {
	// Database is the path of a mosquitto.db.
	Database string
	// KeepAllRetained stands for Mosquitto's "check_retain_source false". It turns off
	// Retained.CheckSource in the settings.
	KeepAllRetained bool
	// Bridges maps the local client id of each of Mosquitto's bridges to the name of
	// the bridge that takes over its queue.
	Bridges map[string]string
}

// ImportMosquitto writes the sessions, messages and retained values of a Mosquitto
// database into cfg.Store.Dir, which must be empty or not exist. It raises those caps
// of cfg that would cut what it wrote, and reports to w, for people to read. After an
// error the directory must not be used.
func ImportMosquitto(ctx context.Context, from MosquittoSource, cfg *Config, w io.Writer) error {
	rules, rulesByPort, bad := access.ReadOffline(cfg.accessOptions())
	if bad != nil {
		return publicError(bad)
	}
	capacity, err := cfg.measureCapacity()
	if err != nil {
		return err
	}
	if from.KeepAllRetained {
		cfg.Retained.CheckSource = false
	}
	fitted := cfg.fittedTo(capacity).Store
	options := mosquitto.Options{
		Now: time.Now().UnixMilli(), MaxExpiry: uint32(cfg.Session.MaxExpiry / time.Second), CheckRetainSource: cfg.Retained.CheckSource,
		Rules: rules, Ports: rulesByPort,
		Bridges: make(map[string]string), Space: store.Space{MaxBytes: fitted.MaxBytes, MinFree: fitted.MinFree},
	}
	for id, name := range from.Bridges {
		options.Bridges[id] = bridge.Prefix + name
	}
	report, err := mosquitto.Import(ctx, from.Database, cfg.Store.Dir, options)
	if err != nil {
		return err
	}
	lines := report.Lines()
	raise(&lines, "session.max_messages", &cfg.Session.MaxMessages, report.LongestQueue)
	raise(&lines, "session.max_bytes", &cfg.Session.MaxBytes, report.LargestQueue)
	raise(&lines, "session.max_subscriptions", &cfg.Session.MaxSubscriptions, report.MostSubscriptions)
	raise(&lines, "session.max_offline", &cfg.Session.MaxOffline, report.Sessions)
	raise(&lines, "retained.max_messages", &cfg.Retained.MaxMessages, report.Retained)
	raise(&lines, "retained.max_bytes", &cfg.Retained.MaxBytes, report.RetainedBytes)
	raise(&lines, "store.max_bytes", &cfg.Store.MaxBytes, 2*max(report.BodyBytes, report.StoredBytes))
	inMemory := report.InFlight
	if cfg.Session.capsTopics() || len(from.Bridges) > 0 {
		inMemory += report.Queued
	}
	raise(&lines, "limits.max_queue_memory", &cfg.Limits.MaxQueueMemory, referenceBytes*int64(inMemory))
	for _, line := range lines {
		if _, err := fmt.Fprintln(w, line); err != nil {
			return err
		}
	}
	return nil
}

// referenceBytes is ample for what a message on disk costs a window, or a queue that is kept in memory.
const referenceBytes = 128

// capsTopics reports whether some session may have a cap that keeps its whole queue in memory.
func (c *SessionConfig) capsTopics() bool {
	return c.MaxTopics > 0 || len(c.KeepLatest) > 0 || slices.ContainsFunc(c.Override, func(o SessionOverride) bool {
		return o.MaxTopics != nil && *o.MaxTopics > 0 || len(o.KeepLatest) > 0
	})
}

func raise[N int | int64](lines *[]string, key string, limit *N, needed N) {
	if *limit > 0 && *limit < needed {
		*limit, *lines = needed, append(*lines, fmt.Sprintf("raised to hold what was imported: %s = %d", key, needed))
	}
}
