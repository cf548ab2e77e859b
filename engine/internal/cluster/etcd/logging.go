package etcd

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

const (
	repeatAfter = time.Minute
	// maxNotes bounds the different lines within that time.
	maxNotes = 50
)

// notes logs what may recur: at once, and then now and then.
type notes struct {
	logger *slog.Logger
	mu     sync.Mutex
	said   map[string]time.Time
}

func newNotes(logger *slog.Logger) *notes {
	return &notes{logger: logger, said: make(map[string]time.Time)}
}

func (n *notes) say(level slog.Level, message string, attrs ...slog.Attr) {
	if n.isDue(fmt.Sprint(message, attrs)) {
		n.logger.LogAttrs(context.Background(), level, message, attrs...)
	}
}

func (n *notes) isDue(key string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(n.said, func(_ string, at time.Time) bool { return now.Sub(at) >= repeatAfter })
	if _, said := n.said[key]; said || len(n.said) >= maxNotes {
		return false
	}
	n.said[key] = now
	return true
}

// routine has parts of those warnings of etcd's that come with a peer that is down, busy or joining, with
// a stop, or with a failure that this package reports in its own words.
var routine = []string{
	"TCP streaming connection", "peer became inactive", "prober ", "Raft message", "rate limit on stream reader",
	"failed to reach the peer URL", "failed to get version", "failed to unmarshal response", "cluster version", "remote peer", "ID mismatch",
	"heartbeat on time", "A tick missed", "stepped down to follower", "read index", "ReadIndex",
	"publish", "rejecting ", "Validation on configuration change", "skipped ", "schema version", "storage version",
	"server error", "data-dir used by this member", "server has stopped", "server stopping", "Failed compaction",
	"failed to apply request", "bootstrap failed", "ignored file in WAL directory",
}

// etcdLog passes etcd's warnings and errors on, each message once in a while.
type etcdLog struct{ notes *notes }

// newEtcdLogger has notes of its own, so that etcd's lines cannot crowd out the member's.
func newEtcdLogger(logger *slog.Logger, fault *fault) *zap.Logger {
	return zap.New(etcdLog{newNotes(logger)}, zap.WithFatalHook(fault), zap.WithPanicHook(fault))
}

func (etcdLog) Enabled(level zapcore.Level) bool    { return level >= zapcore.WarnLevel }
func (l etcdLog) With([]zapcore.Field) zapcore.Core { return l }
func (etcdLog) Sync() error                         { return nil }

// Check leaves what is fatal to the fault.
func (l etcdLog) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if !l.Enabled(entry.Level) || entry.Level >= zapcore.PanicLevel ||
		slices.ContainsFunc(routine, func(part string) bool { return strings.Contains(entry.Message, part) }) {
		return checked
	}
	return checked.AddCore(entry, l)
}

func (l etcdLog) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	if !l.notes.isDue(entry.Message) {
		return nil
	}
	level, attrs := slog.LevelWarn, []slog.Attr{slog.String("text", entry.Message)}
	if entry.Level > zapcore.WarnLevel {
		level = slog.LevelError
	}
	if cause := causeIn(fields); cause != "" {
		attrs = append(attrs, slog.String("cause", cause))
	}
	l.notes.logger.LogAttrs(context.Background(), level, "etcd reports a problem", attrs...)
	return nil
}

// causeIn leaves out all other fields, since some hold whole entries.
func causeIn(fields []zapcore.Field) string {
	for _, field := range fields {
		if field.Key == "error" || field.Key == "panic" {
			values := zapcore.NewMapObjectEncoder()
			field.AddTo(values)
			return fmt.Sprintf("%.500v", values.Fields[field.Key])
		}
	}
	return ""
}
