// tidwall/wal does the writing, and begins a new segment by itself when one is full. It
// does not report where an entry lands, sync the directory, or survive a lack of file
// descriptors. So an append goes:
//
//  1. Pack and compress the records into entries, outside the lock (pack.go).
//  2. Stamp each entry with the position that it will have, and write them (write).
//  3. If that filled the segment, make the next one's name durable (rolled), and if it
//     could not be created, wait for descriptors and create it (renewAppender).

package wal

import (
	"errors"
	"fmt"
	"io/fs"
	"time"

	tidwall "github.com/tidwall/wal"
)

const (
	// maxRolls bounds the segments that one appender begins, because tidwall/wal
	// remembers each of them, removed or not. A new appender lists the directory,
	// so a log of more segments than this allows as many as it has.
	maxRolls = 1024
	// descriptorRetry is the time between two looks for a free descriptor.
	descriptorRetry = 10 * time.Millisecond
)

// Append writes records to the log, next to each other and in order, and
// appends the position of each one's entry to positions. They are durable only
// after a Sync. A record holds from 1 byte to 512 MiB, and is not kept after
// the call. On an error, positions comes back as it was given.
func (l *Log) Append(records [][]byte, c Compression, positions []Position) ([]Position, error) {
	if err := l.checkAppend(recordVersion, c); err != nil {
		return positions, err
	}
	for _, record := range records {
		if len(record) == 0 || len(record) > maxRecordSize {
			return positions, fmt.Errorf("append to the log in %s: a record of %d bytes is outside the limits of 1 and %d",
				l.dir.path, len(record), maxRecordSize)
		}
	}
	p := packers.Get().(*packer)
	defer p.release()
	p.pack(records, c)

	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.writable(); err != nil {
		return positions, err
	}
	extended := positions
	err := l.write(p.data, p.blocks, func(_ []byte, b block, at Position) {
		for range b.records {
			extended = append(extended, at)
		}
	})
	if err != nil {
		return positions, err
	}
	l.unsealed = l.unsealed || len(records) > 0
	return extended, nil
}

func (l *Log) checkAppend(v version, c Compression) error {
	if c != Fast && c != Dense {
		return fmt.Errorf("append to the log in %s: unknown compression %d", l.dir.path, c)
	}
	if v == itemVersion {
		return l.checkVersion(v, "AppendItems")
	}
	return l.checkVersion(v, "Append")
}

// Sync makes durable everything that was appended before the call. It does no
// I/O if that is durable already.
func (l *Log) Sync() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.writable(); err != nil {
		return err
	}
	return l.sync()
}

func (l *Log) sync() error {
	if l.synced == l.last {
		return nil
	}
	if err := l.syncSegment(); err != nil {
		return l.fail(err)
	}
	l.synced = l.last
	if err := l.endFile.write(l.end); err != nil {
		return l.fail(err)
	}
	return nil
}

// commitHeader writes and syncs an entry without records, for what its header says.
func (l *Log) commitHeader() error {
	var data [headerSize]byte
	size := headerSize
	if l.version == itemVersion {
		size = itemHeaderSize
	}
	if err := l.write(data[:], []block{{size: size}}, func([]byte, block, Position) {}); err != nil {
		return err
	}
	return l.sync()
}

// write stamps packed entries and writes them, in one batch for each segment.
// It knows where each will land because tidwall/wal begins a new segment
// straight after the entry that fills one, and tells placed before the stamp.
func (l *Log) write(data []byte, blocks []block, placed func(entry []byte, b block, at Position)) error {
	for len(blocks) > 0 {
		at, index := l.end, l.last
		for len(blocks) > 0 && at.Offset < l.segmentSize {
			next := blocks[0]
			index++
			placed(data[:next.size], next, at)
			h := header{salt: l.salt, index: index, synced: l.synced, first: l.first}
			if l.version == itemVersion {
				stampItems(data[:next.size], h, at)
			} else {
				stamp(data[:next.size], h, at)
			}
			l.batch.Write(index, data[:next.size])
			at.Offset += int64(prefixSize(next.size) + next.size)
			data, blocks = data[next.size:], blocks[1:]
		}
		err := l.appender.WriteBatch(&l.batch)
		if err != nil || at.Offset-l.end.Offset > maxKeptBuffer {
			l.batch = tidwall.Batch{}
		}
		if err != nil && !lacksOnlyNextSegment(err) {
			return l.fail(err)
		}
		l.catalog.grow(at.Offset - l.end.Offset)
		l.end, l.last = at, index
		if at.Offset >= l.segmentSize {
			if err := l.rolled(err == nil); err != nil {
				return l.fail(err)
			}
		}
	}
	return nil
}

// lacksOnlyNextSegment reports whether tidwall/wal has written and synced a
// batch that fills a segment, and then found no descriptor for the next.
func lacksOnlyNextSegment(err error) bool {
	failed, ok := errors.AsType[*fs.PathError](err)
	return ok && failed.Op == "open" && isOutOfDescriptors(err)
}

// rolled catches up with tidwall/wal, which has synced the full segment and,
// if it had a descriptor, created the next. Syncing the directory before
// anything is written there means that a crash can tear only the last segment,
// and lose no other.
func (l *Log) rolled(created bool) error {
	l.synced, l.end = l.last, Position{Segment: l.last + 1}
	l.rolls++
	var err error
	switch {
	case !created:
		err = l.renewAppender()
	case l.rolls < max(maxRolls, l.catalog.count()):
		err = l.appender.ClearCache() // or it keeps the full segment in memory
	default:
		err = l.appender.Close()
		if err == nil {
			err = l.renewAppender()
		}
	}
	if err != nil {
		return err
	}
	l.lendBuffer()
	if err := l.dir.sync(); err != nil {
		return err
	}
	l.catalog.add(Segment{ID: l.end.Segment})
	return l.endFile.sync(l.end)
}

// renewAppender replaces an appender that has closed its file by one at the
// start of a new segment. It waits for as long as there are no descriptors.
func (l *Log) renewAppender() error {
	l.appender = nil
	reserve := &l.catalog.reserve
	defer reserve.fill()
	for waited := false; ; waited = true {
		l.catalog.closeHandles()
		// With too few, tidwall/wal would fail and keep the one that it had.
		if reserve.fill() >= appenderDescriptors {
			reserve.release()
			err := writeSynced(segmentPath(l.dir.path, l.end.Segment), nil)
			if err == nil {
				err = l.openAppender()
			}
			if err == nil && waited {
				l.logger.Info("the log has the file descriptors that it waited for", "dir", l.dir.path)
			}
			if !isOutOfDescriptors(err) {
				return err
			}
		}
		if !waited {
			l.logger.Warn("the log waits for file descriptors to begin a segment; raise the limit on open files", "dir", l.dir.path)
		}
		time.Sleep(descriptorRetry)
	}
}

// openAppender hands the directory to tidwall/wal, and checks that it agrees
// on where the log ends.
func (l *Log) openAppender() error {
	appender, err := tidwall.Open(l.dir.path, &tidwall.Options{
		NoSync:           true,
		SegmentSize:      int(l.segmentSize),
		SegmentCacheSize: 1,
		AllowEmpty:       true,
		DirPerms:         dirMode,
		FilePerms:        fileMode,
	})
	if err != nil {
		return err
	}
	last, err := appender.LastIndex()
	if err == nil && last != l.last {
		err = fmt.Errorf("it ends at entry %d and not at %d: something else is changing its files", last, l.last)
	}
	if err != nil {
		_ = appender.Close()
		return err
	}
	l.appender, l.rolls = appender, 0
	return nil
}
