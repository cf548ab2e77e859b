package wal

import (
	"errors"
	"fmt"
	"sync"
)

// walker reads a log from start to end, for Open and Inspect alike.
type walker struct {
	dir   string
	visit func(at Position, record []byte) error
	// damaged is told of each damaged stretch; an error from it ends the walk.
	damaged func(*DamageError) error
	// finished, if not nil, is told of each segment that has been read.
	finished func(Segment)

	survey
	removed  []Segment // noted as removed, yet still there
	segments []Segment // the others
	next     uint64    // index that the next entry should have
	adrift   bool      // damage has been skipped, so next may be too low
	unsealed bool      // as in Log
	previous header    // of the last good entry
	scratch  []byte
}

// walk reads the log that consists of the given segments.
func (w *walker) walk(segments []Segment) (err error) {
	var data, ahead []byte
	if w.survey, err = surveyLog(w.dir, segments, &data); err != nil {
		return err
	}
	for len(segments) > 0 && segments[0].ID < w.first {
		w.removed, segments = append(w.removed, segments[0]), segments[1:]
	}
	w.segments, w.next = segments, w.first
	if len(segments) == 0 {
		return nil
	}
	if data, err = readSegment(w.dir, segments[0], data); err != nil {
		return err
	}
	for i, segment := range segments {
		// The next segment is read while this one is checked and visited.
		isLast := i == len(segments)-1
		var reading sync.WaitGroup
		var readErr error
		if !isLast {
			reading.Go(func() { ahead, readErr = readSegment(w.dir, segments[i+1], ahead) })
		}
		err := w.walkSegment(segment.ID, data, isLast)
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

func (w *walker) walkSegment(id uint64, data []byte, isLast bool) error {
	if err := w.reach(id, Position{Segment: id}); err != nil {
		return err
	}
	for offset := 0; offset < len(data); {
		at := Position{id, int64(offset)}
		e, cause := parseEntry(data[offset:], at, w.salt)
		if errors.Is(cause, ErrNewerFormat) {
			return errorAt(w.dir, at, cause)
		}
		if cause == nil {
			if err := w.walkEntry(&e, at); err != nil {
				return err
			}
			offset += e.size
			continue
		}
		// A segment is synced before the next is created, so only the last
		// can be torn.
		torn := isLast && mayBeTorn(cause) && w.next > w.synced
		end := findEntry(data, id, offset, w.salt)
		if err := w.report(at, end-offset, cause.Error(), torn); err != nil {
			return err
		}
		offset, w.adrift = end, true
	}
	return nil
}

// reach moves on to the given index, and reports it if that is not the next.
func (w *walker) reach(index uint64, at Position) error {
	want, adrift := w.next, w.adrift
	w.next, w.adrift = index, false
	switch {
	case index == want, index > want && adrift:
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

func (w *walker) walkEntry(e *entry, at Position) error {
	if err := w.reach(e.index, at); err != nil {
		return err
	}
	isSeal := e.bodySize == 0 && e.synced == e.index-1 && e.first == w.previous.first
	w.next, w.previous, w.unsealed = e.index+1, e.header, !isSeal

	body, cause := e.decode(&w.scratch)
	for cause == nil && len(body) > 0 {
		var record []byte
		if record, body, cause = cutRecord(body); cause != nil {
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
