package wal

import (
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// Open locks the log in dir, creating it if need be, and calls replay, unless
// that is nil, for each of its records in order. A record is valid only during
// the call. Files in dir other than segments and the [EndFile] are ignored.
//
// Only once all of that has succeeded does Open change anything: it cuts a
// torn tail, writes anew what it has replayed and is not known to be synced,
// and finishes an interrupted removal. Damage that a crash cannot explain is
// returned as a *DamageError, and so is the absence of anything that was synced.
func Open(dir string, opts Options, replay func(at Position, record []byte) error) (*Log, error) {
	return openLog(dir, opts, recordVersion, nil, &walker{visit: orIgnore(replay)})
}

// Resume is [Open] for a log of items. Once dir exists and is locked, and before anything
// is read, it calls from with the segments, oldest first. It replays from the entry at that
// position. The zero Position, like a nil function, stands for the log's very beginning.
//
// From that position on everything must be there, and good in all but cargo: an item
// whose cargo was damaged after its sync is replayed, and [Replayed.Cargo] says so.
// Older segments are listed, but not read, checked or deleted, and may have gaps. The
// error for a log of records wraps [ErrOlderFormat]. A new log is given one entry
// without items, so that its version shows.
func Resume(dir string, from func([]Segment) (Position, error), opts Options, replay func(*Replayed) error) (*Log, error) {
	return openLog(dir, opts, itemVersion, from, &walker{visitItem: replay})
}

func openLog(dir string, opts Options, v version, from func([]Segment) (Position, error), w *walker) (*Log, error) {
	path, err := absolute(dir)
	if err != nil {
		return nil, err
	}
	if opts.SegmentSize < 0 || opts.SegmentSize > maxSegmentSize {
		return nil, fmt.Errorf("open the log in %s: a segment size of %d is outside the limits of 0 and %d",
			path, opts.SegmentSize, maxSegmentSize)
	}
	if err := makeDirectory(path); err != nil {
		return nil, fmt.Errorf("cannot create the log directory %s: %w; create it for this user, or use another directory", path, err)
	}
	locked, err := lockDirectory(path, true)
	if err != nil {
		return nil, err
	}
	l := &Log{dir: locked, version: v, segmentSize: int64(cmp.Or(opts.SegmentSize, defaultSegmentSize))}
	l.logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	l.catalog.dir, l.catalog.reserve.dir = path, path
	if err := l.recover(from, w); err != nil {
		l.endFile.close()
		locked.unlock()
		return nil, err
	}
	l.catalog.reserve.fill()
	if v == itemVersion && l.last == 0 {
		// Releases that know no end file would take a log without entries for their own.
		if err := l.commitHeader(); err != nil {
			_ = l.Close() // it returns the same error
			return nil, err
		}
	}
	return l, nil
}

func (l *Log) recover(from func([]Segment) (Position, error), w *walker) (err error) {
	if err := l.dir.checkWritable(); err != nil {
		return err
	}
	segments, err := listSegments(l.dir.path)
	if err == nil && from != nil {
		w.from, err = from(segments)
	}
	if err != nil {
		return err
	}
	var tear *DamageError
	_, replayed := splitAt(segments, w.from.Segment)
	w.dir, w.finished = l.dir.path, reportProgress(l.logger, l.dir.path, replayed)
	w.damaged = func(damage *DamageError) error {
		if damage.Tail {
			tear = damage
		}
		return damage
	}
	if err := w.walk(l.version, segments); err != nil && tear == nil {
		return err
	}
	if err := l.resume(w, tear); err != nil {
		return fmt.Errorf("cannot open the log in %s for writing: %w", l.dir.path, err)
	}
	return nil
}

// resume makes the disk agree with what the walk has replayed, and sets the
// log up to go on from there.
func (l *Log) resume(w *walker, tear *DamageError) error {
	segments := w.segments
	if len(segments) == 0 {
		segments = []Segment{{ID: 1}}
	}
	tail := &segments[len(segments)-1]
	found := tail.Size
	tail.Size -= w.prepared
	if tear != nil {
		tail.Size = tear.Offset
	}
	var err error
	switch path := segmentPath(l.dir.path, tail.ID); {
	case tail.ID == w.end.at.Segment:
		err = settleTail(path, w.tail[:tail.Size], w.end.at.Offset)
	case tail.Size > 0, tail.ID == w.from.Segment:
		err = settleTail(path, w.tail[:tail.Size], 0)
	default:
		err = beginSegment(path)
	}
	if err != nil {
		return err
	}
	if tear != nil {
		l.logger.Warn("cut a torn tail off the log", "file", tear.File, "offset", tear.Offset, "bytes", found-tear.Offset, "cause", tear.Cause)
	}
	if err := l.dir.sync(); err != nil {
		return err
	}
	changed := len(w.removed) > 0
	for _, segment := range w.removed {
		path := segmentPath(l.dir.path, segment.ID)
		if err := os.Remove(path); err != nil {
			return err
		}
		l.logger.Info("finished removing a log segment", "file", path)
	}
	// tidwall/wal cannot count the entries of a segment whose framing is damaged.
	if tail.Size >= l.segmentSize || w.scarred {
		if w.skippable > 0 {
			w.next++ // the damage has taken at least one entry
		}
		segments, changed = append(segments, Segment{ID: w.next}), true
		tail = &segments[len(segments)-1]
		if err := beginSegment(segmentPath(l.dir.path, tail.ID)); err != nil {
			return err
		}
	}
	if changed {
		if err := l.dir.sync(); err != nil {
			return err
		}
	}

	for _, segment := range slices.Concat(w.older, segments) {
		l.catalog.add(segment)
	}
	l.salt = cmp.Or(w.salt, w.end.salt, newSalt())
	l.end = Position{Segment: tail.ID, Offset: tail.Size}
	l.last, l.synced, l.first, l.unsealed = w.next-1, w.next-1, w.first, w.unsealed
	if err := l.endFile.open(l.dir, w.end, l.version, l.salt, l.end); err != nil {
		return err
	}
	if w.end.salt == 0 && l.last > 0 {
		l.logger.Warn("no file said where this log ends, so a loss there before this start would not have shown",
			"created", filepath.Join(l.dir.path, EndFile))
	}
	return l.openAppender()
}

func newSalt() uint64 {
	var salt [8]byte
	_, _ = rand.Read(salt[:]) // never fails
	return binary.LittleEndian.Uint64(salt[:]) | 1
}

// reportProgress returns a function that counts replayed segments, and logs
// the count once a second.
func reportProgress(logger *slog.Logger, dir string, segments []Segment) func(Segment) {
	var done, total int64
	for _, segment := range segments {
		total += segment.Size
	}
	reported := time.Now()
	return func(segment Segment) {
		done += segment.Size
		if now := time.Now(); now.Sub(reported) >= time.Second {
			reported = now
			logger.Info("replaying the log", "dir", dir, "bytes", done, "total_bytes", total)
		}
	}
}
