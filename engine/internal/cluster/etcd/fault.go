package etcd

// etcd ends the process when it cannot go on, from whichever goroutine finds out. Here that goroutine stops
// for good instead, so nothing that depends on it is acknowledged, and the member says why it has ended.

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/server/v3/config"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.uber.org/zap/zapcore"
)

// A fault is the first thing that has gone wrong for good in one server.
type fault struct {
	once  sync.Once
	cause error
	done  chan struct{}
}

func newFault() *fault { return &fault{done: make(chan struct{})} }

func (f *fault) trip(cause error) {
	f.once.Do(func() {
		f.cause = cause
		close(f.done)
	})
}

func (f *fault) err() error {
	select {
	case <-f.done:
		return f.cause
	default:
		return nil
	}
}

// OnWrite is what follows a fatal line in etcd's log.
func (f *fault) OnWrite(entry *zapcore.CheckedEntry, fields []zapcore.Field) {
	text := entry.Message
	if cause := causeIn(fields); cause != "" {
		text += ": " + cause
	}
	f.trip(errors.New(text))
	select {}
}

// guard has spawn run work, which reads etcd's files and so may panic or never return.
func guard[T any](ctx context.Context, f *fault, spawn func(func()), work func() (T, error)) (T, error) {
	var result, none T
	done := make(chan error, 1)
	spawn(func() {
		defer func() {
			if cause := recover(); cause != nil {
				f.trip(fmt.Errorf("%v", cause))
			}
		}()
		debug.SetPanicOnFault(true)
		var err error
		result, err = work()
		done <- err
	})
	select {
	case err := <-done:
		return result, err
	case <-f.done:
		return none, f.cause
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}

// isEnvironment reports whether a failure is the machine's, which new files would not mend. It goes by the
// text, since etcd and bbolt do not always wrap their causes.
func isEnvironment(err error) bool {
	causes := []error{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG, syscall.EACCES, syscall.EPERM, syscall.EROFS, syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM}
	return slices.ContainsFunc(causes, func(cause error) bool { return strings.Contains(err.Error(), cause.Error()) })
}

// checkFiles finds what etcd would take for a first start, and the damage that bbolt would meet on a
// goroutine of its own, where a panic ends the process.
func checkFiles(settings config.ServerConfig) error {
	if _, err := os.ReadDir(settings.WALDir()); err != nil {
		return err
	}
	if !wal.Exist(settings.WALDir()) {
		return fmt.Errorf("%s is empty", settings.WALDir())
	}
	switch info, err := os.Stat(settings.BackendPath()); {
	case errors.Is(err, fs.ErrNotExist), err == nil && info.Size() == 0:
		return nil // etcd makes it again from its log, or says that it cannot
	case err != nil:
		return err
	}
	db, err := bolt.Open(settings.BackendPath(), 0, &bolt.Options{ReadOnly: true, Timeout: time.Second})
	if err != nil {
		return fmt.Errorf("%s: %w", settings.BackendPath(), err)
	}
	defer func() { _ = db.Close() }() // only read
	return db.View(func(tx *bolt.Tx) error {
		return tx.ForEach(func(name []byte, bucket *bolt.Bucket) error {
			var last []byte
			return bucket.ForEach(func(key, _ []byte) error {
				if found, _ := bucket.Cursor().Seek(key); !bytes.Equal(found, key) || bytes.Compare(last, key) >= 0 {
					return fmt.Errorf("the keys of %.20q in %s are out of order", name, settings.BackendPath())
				}
				last = key
				return nil
			})
		})
	})
}
