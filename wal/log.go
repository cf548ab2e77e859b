// Package wal is a checksummed, segmented log of opaque records, for Linux.
//
// A writer calls [Log.Append] for a group of records and [Log.Sync] to commit
// it. [Open] replays what the log holds; it cuts the torn tail that a crash
// leaves, and refuses any other damage, a missing end too, without changing a
// byte. [Inspect] reads what is left of a damaged log. Space comes back a
// segment at a time, through [Log.RemoveOldest].
//
// That is a log of records. A log of items has the same segments and guarantees, for a
// caller that keeps checkpoints: [Resume] replays only its tail, [Log.ReadItems] reads
// single items, [Log.Remove] takes any segment, and damage to an item's cargo costs only
// that item. [OpenReader] is its Inspect. A log is of one kind, which [Version] tells.
//
// A group is not atomic: a crash before its Sync has returned may keep any
// number of its leading records. A record is kept whole or not at all.
//
// An open Log owns its directory, under the lock that [Lock] takes. Of the entries'
// indexes, synced <= last; the end file never claims more than is synced; and only
// the last segment can be torn, since each is synced before the next is created.
package wal

import (
	"fmt"
	"io/fs"
	"log/slog"
	"sync"

	tidwall "github.com/tidwall/wal"
)

const (
	defaultSegmentSize = 8 << 20
	maxSegmentSize     = 1 << 30
)

// Position locates an entry: a block of one or more records.
type Position struct {
	// Segment is the index of the segment's first entry, and its file's name.
	Segment uint64
	// Offset is where the entry starts in that file.
	Offset int64
}

// Segment describes one file of the log.
type Segment struct {
	// ID is the Segment of the positions in it.
	ID uint64
	// Size is the number of bytes written to it.
	Size int64
}

// Options tunes a log. The zero value is ready to use.
type Options struct {
	// SegmentSize is the size at which a segment ends, at most 1 GiB; its last
	// entry may reach beyond. 0 means 8 MiB. The segment being written is also
	// held in memory.
	SegmentSize int
	// Logger is told of repairs, of a slow replay's progress and of a wait for
	// descriptors; nil discards.
	Logger *slog.Logger
}

// Log is an open log. Its methods are safe for concurrent use.
//
// The first error in writing, syncing or removing is final: what reached the
// disk is then unknown, so every later change returns that error. Reading goes
// on until Close.
//
// A lack of file descriptors is never final. The log keeps a few in reserve.
// If those do not help, a read returns the error, and a change that must begin
// a segment waits for them.
type Log struct {
	dir         *directory
	segmentSize int64
	version     version
	salt        uint64
	logger      *slog.Logger
	catalog     catalog

	// removing orders removals, and Close after them. It is taken before mu.
	removing sync.Mutex

	// mu is the write lock. It is held across syncs, so readers never take it.
	mu       sync.Mutex
	appender *tidwall.Log // nil after a failure to begin a segment
	batch    tidwall.Batch
	lent     []byte // nil until a segment has been filled
	prepared prepared
	endFile  endWriter
	end      Position // of the next entry; its offset is below segmentSize
	last     uint64   // index of the last entry written
	synced   uint64   // index of the last entry known to be durable
	first    uint64   // oldest segment that must exist, in a log of records
	unsealed bool     // no entry says that the last record or removal was synced
	rolls    int      // segments begun by this appender
	failure  error
	closed   bool
}

// Segments lists the segments, oldest first. The last is the one being
// written. It never waits for a sync.
func (l *Log) Segments() []Segment { return l.catalog.list() }

// Size returns the number of bytes in all segments. It takes no lock.
func (l *Log) Size() int64 { return l.catalog.bytes.Load() }

// Salt identifies the log: it is random, never 0, and the same in a copy.
func (l *Log) Salt() uint64 { return l.salt }

// End returns the position of the next entry. It waits for a write or sync under way.
func (l *Log) End() Position {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.end
}

// checkVersion refuses a method that is for the other kind of log.
func (l *Log) checkVersion(want version, method string) error {
	switch l.version {
	case want:
		return nil
	case itemVersion:
		return fmt.Errorf("the log in %s holds items, and %s is for a log of records", l.dir.path, method)
	default:
		return fmt.Errorf("the log in %s holds records, and %s is for a log of items", l.dir.path, method)
	}
}

// RemoveOldest deletes the oldest segment, unless that is the one being
// written. It first makes durable all that was appended, with a note that the
// log now starts at the next segment.
func (l *Log) RemoveOldest() error {
	if err := l.checkVersion(recordVersion, "RemoveOldest"); err != nil {
		return err
	}
	l.removing.Lock()
	defer l.removing.Unlock()
	oldest, err := l.noteRemoval()
	if err != nil {
		return err
	}
	return l.unlink(l.catalog.drop([]uint64{oldest})...)
}

func (l *Log) noteRemoval() (oldest uint64, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.writable(); err != nil {
		return 0, err
	}
	oldest = l.first
	next, ok := l.catalog.secondOldest()
	if !ok {
		return 0, fmt.Errorf("%s: cannot remove the segment that is being written", segmentPath(l.dir.path, oldest))
	}
	l.first, l.unsealed = next, true
	return oldest, l.commitHeader()
}

// Close syncs the log and releases its directory. It returns the log's final
// error, if it has one. Scans under way finish normally.
func (l *Log) Close() error {
	l.removing.Lock()
	defer l.removing.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return l.failure
	}
	if l.failure == nil && l.sync() == nil && l.unsealed {
		// With an entry behind it that says it was synced, damage to the last
		// commit cannot pass for a torn tail.
		_ = l.commitHeader() // kept in l.failure
	}
	if l.failure == nil {
		l.cutPrepared()
		if err := l.endFile.sync(l.end); err != nil {
			_ = l.fail(err)
		}
	}
	if l.appender != nil {
		if err := l.appender.Close(); err != nil {
			_ = l.fail(err)
		}
	}
	l.endFile.close()
	l.closed, l.appender, l.batch = true, nil, tidwall.Batch{}
	l.catalog.close()
	l.dir.unlock()
	return l.failure
}

// writable returns the reason why the log cannot be changed, if there is one.
func (l *Log) writable() error {
	if l.failure == nil && l.closed {
		return closedError(l.dir.path)
	}
	return l.failure
}

// fail ends all writing, and returns the first error that did so.
func (l *Log) fail(err error) error {
	if l.failure == nil {
		l.failure = fmt.Errorf("the log in %s has failed: %w", l.dir.path, err)
	}
	return l.failure
}

func closedError(dir string) error {
	return fmt.Errorf("the log in %s: %w", dir, fs.ErrClosed)
}
