package wal

import (
	"bytes"
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// A sync of a file that has grown must also write its inode, and on most file systems their journal. So
// while commits are small, a log of items writes zeros ahead of them, and their syncs have only data to write.
// The zeros never reach past a segment's size, Close cuts them off, and after a crash so does Resume.

const (
	// prepareUnit divides the size of a segment that ends in such zeros.
	prepareUnit = 256 << 10
	// smallCommit is the most for which they are worth writing, once there have been smallCommits in a row.
	smallCommit, smallCommits = 16 << 10, 64
)

// prepared is the state of the zeros.
type prepared struct {
	// end is behind the last, and syncedEnd was the log's end at the last sync.
	end, syncedEnd Position
	small          int
}

// syncSegment makes the last segment durable.
func (l *Log) syncSegment() error {
	file := segmentFile(l.appender)
	if file == nil || l.version != itemVersion {
		return l.appender.Sync()
	}
	l.prepare(file)
	for {
		if err := unix.Fdatasync(int(file.Fd())); err == nil {
			return nil
		} else if !errors.Is(err, unix.EINTR) {
			return &fs.PathError{Op: "sync", Path: file.Name(), Err: err}
		}
	}
}

func (l *Log) prepare(file *os.File) {
	p := &l.prepared
	if p.small++; l.end.Offset-p.syncedEnd.Offset > smallCommit {
		p.small = 0
	}
	p.syncedEnd = l.end
	end := Position{l.end.Segment, (l.end.Offset/prepareUnit + 1) * prepareUnit}
	if p.small < smallCommits || !p.end.before(end) || end.Offset > l.segmentSize {
		return
	}
	// They go a page at a time, or the kernel would cache them in one large folio and write all of it at each sync.
	// Without room for them, the commits go on as appends.
	page := make([]byte, os.Getpagesize())
	for at := l.end.Offset; at < end.Offset; {
		n, err := file.WriteAt(page[at%int64(len(page)):], at)
		if err != nil {
			break
		}
		at += int64(n)
	}
	p.end = end
}

// cutPrepared is for a log that is closing.
func (l *Log) cutPrepared() {
	if l.end.before(l.prepared.end) {
		_ = segmentFile(l.appender).Truncate(l.end.Offset) // else the next start does it
	}
}

// isPrepared reports whether a segment has only such zeros from an offset on.
func isPrepared(segment []byte, offset int) bool {
	return len(segment)%prepareUnit == 0 && len(bytes.TrimLeft(segment[offset:], "\x00")) == 0
}
