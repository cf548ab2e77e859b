// A bad entry is either a torn tail, which a crash leaves and Open may cut, or damage to
// what was synced, which Open must refuse. Only later entries and the end file can tell
// which. So reading a log goes:
//
//  1. Read the end file and the last segment, for the salt, the oldest segment that must
//     exist and how far the log was synced (survey.go).
//  2. Read every segment from the start. At a bad entry, report it and search for the
//     next good one (walkSegment). Report any jump in the indexes (expectIndex).
//  3. Report it if the segments end before the end file's position (checkEnd).

package wal

import (
	"fmt"
	"math"
	"path/filepath"
	"sync"
)

// walker reads a log to its end, for Open, Resume, Inspect and Reader alike.
type walker struct {
	dir   string
	visit func(at Position, record []byte) error
	// A log of items has these in place of visit (replay.go).
	visitItem func(*Replayed) error
	from      Position
	salvages  bool
	// damaged is told of each damaged stretch; an error from it ends the walk.
	damaged func(*DamageError) error
	// finished, if not nil, is told of each segment that has been read.
	finished func(Segment)

	survey
	removed   []Segment // noted as removed, yet still there
	older     []Segment // before from
	segments  []Segment // the others
	next      uint64    // index that the next entry should have
	skippable uint64    // how much too low next may be, since damage has been skipped
	scarred   bool      // the last segment has damage before from
	prepared  int64     // how many zeros had been written ahead of the last entry
	unsealed  bool      // as in Log
	previous  header    // of the last good entry
	scratch   []byte
	item      Replayed
}

// walk reads the log that consists of the given segments.
func (w *walker) walk(v version, segments []Segment) (err error) {
	var buffer []byte
	w.survey, err = surveyLog(w.dir, v, segments, w.from.Segment, &buffer)
	if err != nil {
		return err
	}
	if err := w.checkEndFile(); err != nil {
		return err
	}
	if v == itemVersion {
		return w.walkFrom(segments, buffer)
	}
	for len(segments) > 0 && segments[0].ID < w.first {
		w.removed, segments = append(w.removed, segments[0]), segments[1:]
	}
	w.segments, w.next = segments, w.first
	if err := w.walkSegments(buffer); err != nil {
		return err
	}
	return w.checkEnd()
}

func (w *walker) checkEndFile() error {
	if !w.endUnreadable {
		return nil
	}
	return w.damaged(&DamageError{File: filepath.Join(w.dir, EndFile), Cause: errEndUnreadable.Error()})
}

func (w *walker) walkSegments(data []byte) (err error) {
	last := len(w.segments) - 1
	if last > 0 {
		data, err = readSegment(w.dir, w.segments[0], data)
		if err != nil {
			return err
		}
	}
	var ahead []byte
	for i, segment := range w.segments {
		// The next segment is read while this one is checked and visited.
		var reading sync.WaitGroup
		var readErr error
		if i == last {
			data = w.tail
		} else if i+1 < last {
			reading.Go(func() { ahead, readErr = readSegment(w.dir, w.segments[i+1], ahead) })
		}
		err := w.walkSegment(segment.ID, data, i == last)
		reading.Wait()
		if err != nil {
			return err
		}
		if readErr != nil {
			return readErr
		}
		if w.finished != nil {
			w.finished(segment)
		}
		data, ahead = ahead, data
	}
	return nil
}

// checkEnd reports it if the segments stop short of where the log was synced.
func (w *walker) checkEnd() error {
	var found Position
	if n := len(w.segments); n > 0 {
		found = Position{w.segments[n-1].ID, w.segments[n-1].Size}
	}
	want := w.end.at
	switch {
	case !found.before(want):
		return nil
	case found.Segment == want.Segment:
		cause := fmt.Sprintf("its end is missing: the segment has %d bytes, and %d were synced", found.Offset, want.Offset)
		return w.report(found, 0, cause, false)
	case found.Segment == 0 && len(w.older) == 0:
		return w.report(Position{Segment: want.Segment}, 0, "every segment is missing, of which this was the newest", false)
	default:
		cause := fmt.Sprintf("the entries from %d on are missing: this segment, the newest, is gone", w.next)
		return w.report(Position{Segment: want.Segment}, 0, cause, false)
	}
}

func (w *walker) walkSegment(id uint64, data []byte, isLast bool) error {
	if err := w.expectIndex(id, Position{Segment: id}); err != nil {
		return err
	}
	for offset := 0; offset < len(data); {
		at := Position{id, int64(offset)}
		e, cause := w.version.parseEntry(data[offset:], at, w.salt)
		if isOtherFormat(cause) {
			return errorAt(w.dir, at, cause)
		}
		// A segment is synced before the next is created, so only the last
		// can be torn.
		unsynced := isLast && !at.before(w.from) && w.unsynced(w.next, at)
		var err error
		switch {
		case cause != nil && unsynced && w.version == itemVersion && isPrepared(data, offset):
			offset, w.prepared = len(data), int64(len(data)-offset)
		case cause != nil:
			offset, err = w.skipDamage(data, at, cause, unsynced && mayBeTorn(cause))
			w.scarred = isLast && at.before(w.from) || w.scarred
		case e.spoiled && unsynced:
			offset, err = w.skipDamage(data, at, errChecksum, true)
		default:
			offset, err = offset+e.size, w.walkEntry(&e, at, data)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// skipDamage deals with the bad stretch at a position, and returns the offset of its end.
func (w *walker) skipDamage(data []byte, at Position, cause error, torn bool) (end int, err error) {
	start := int(at.Offset)
	end = w.version.findEntry(data, at.Segment, start, w.salt)
	switch {
	case at.before(w.from):
		// Nobody is told of this, so it must not excuse a missing segment.
		end = min(end, int(w.from.Offset))
		w.skippable += uint64(end-start)/itemHeaderSize + 1
		return end, nil
	case w.version == itemVersion && !torn:
		err = w.salvage(at, data[:end], start, cause)
	default:
		err = w.report(at, end-start, cause.Error(), torn)
	}
	if err == nil {
		w.skippable = math.MaxUint64
	}
	return end, err
}

// expectIndex moves on to the given index, and reports it if that is not the next.
func (w *walker) expectIndex(index uint64, at Position) error {
	want, skippable := w.next, w.skippable
	w.next, w.skippable = index, 0
	switch {
	case index == want, index > want && index-want <= skippable:
		return nil
	case index > want && at.Offset == 0 && index == at.Segment:
		cause := fmt.Sprintf("entries %d to %d are missing: this segment is gone", want, index-1)
		if w.previous.index != 0 {
			cause += ", or the one before it is cut short"
		}
		return w.report(Position{Segment: want}, 0, cause, false)
	default:
		return w.report(at, 0, fmt.Sprintf("entry %d is at offset %d, where entry %d should be", index, at.Offset, want), false)
	}
}

func (w *walker) walkEntry(e *entry, at Position, data []byte) error {
	if err := w.expectIndex(e.index, at); err != nil {
		return err
	}
	isSeal := e.bodySize == 0 && e.synced == e.index-1 && e.first == w.previous.first
	w.next, w.previous, w.unsealed = e.index+1, e.header, !isSeal
	if w.version == itemVersion {
		return w.walkItems(e, at, data)
	}

	body, cause := e.decode(&w.scratch)
	for cause == nil && len(body) > 0 {
		var record []byte
		record, body, cause = cutRecord(body)
		if cause != nil {
			break
		}
		if err := w.visit(at, record); err != nil {
			return errorAt(w.dir, at, err)
		}
	}
	if cause != nil {
		return w.report(at, e.size, cause.Error(), false)
	}
	return nil
}

func (w *walker) report(at Position, length int, cause string, torn bool) error {
	return w.damaged(&DamageError{
		File: segmentPath(w.dir, at.Segment), Offset: at.Offset, Length: int64(length), Cause: cause, Tail: torn,
	})
}
