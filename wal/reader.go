package wal

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
)

// Reader reads a log of items that is not open, changes nothing, and goes on past
// damage. Its methods are safe for concurrent use.
type Reader struct {
	catalog catalog
	survey  survey
}

// OpenReader opens the log of items in dir. The caller holds the directory's [Lock]
// until it has closed the Reader.
func OpenReader(dir string) (*Reader, error) {
	path, err := absolute(dir)
	if err != nil {
		return nil, err
	}
	segments, err := listSegments(path)
	if err != nil {
		return nil, err
	}
	r := new(Reader)
	r.survey, err = surveyLog(path, itemVersion, segments, 0, new([]byte))
	if err != nil {
		return nil, err
	}
	r.catalog.dir, r.catalog.reserve.dir = path, path
	for _, segment := range segments {
		r.catalog.add(segment)
	}
	return r, nil
}

// Segments lists the segments, oldest first.
func (r *Reader) Segments() []Segment { return r.catalog.list() }

// Salt identifies the log. It is 0 if nothing in the directory tells it.
func (r *Reader) Salt() uint64 { return r.survey.salt }

// ReadItems is [Log.ReadItems].
func (r *Reader) ReadItems(places []Place, visit func(i int, item Item, problem error)) error {
	return readItems(&r.catalog, r.survey.salt, places, visit)
}

// Replay reads what [Resume] would from that position. In log order, it calls visit for
// each item whose head verifies, in a damaged entry too, and damaged for each stretch
// that is unreadable or missing. Either may be nil. Damage to cargo alone, which Resume
// accepts, shows only in [Replayed.Cargo].
//
// The items of a torn entry are not visited. Those of good entries behind it are, as
// in [Inspect]. An error from visit ends the reading.
func (r *Reader) Replay(from Position, visit func(*Replayed) error, damaged func(*DamageError)) error {
	w, err := r.walker(visit, damaged)
	if err != nil {
		return err
	}
	w.from = from
	if err := w.checkEndFile(); err != nil {
		return err
	}
	return w.walkFrom(r.Segments(), nil)
}

// ScanSegment is Replay for one whole segment. The error for one that is not there
// wraps fs.ErrNotExist.
func (r *Reader) ScanSegment(id uint64, visit func(*Replayed) error, damaged func(*DamageError)) error {
	w, err := r.walker(visit, damaged)
	if err != nil {
		return err
	}
	segment, isLast, err := r.catalog.describe(id)
	if err != nil {
		return err
	}
	data := w.tail
	if !isLast {
		data, err = readSegment(w.dir, segment, nil)
		if err != nil {
			return err
		}
	}
	w.segments, w.next = []Segment{segment}, id
	if err := w.walkSegment(id, data, isLast); err != nil || !isLast {
		return err
	}
	return w.checkEnd()
}

func (r *Reader) walker(visit func(*Replayed) error, damaged func(*DamageError)) (*walker, error) {
	if r.catalog.isClosed() {
		return nil, closedError(r.catalog.dir)
	}
	return &walker{dir: r.catalog.dir, survey: r.survey, visitItem: visit, damaged: goOn(damaged), salvages: true}, nil
}

// Close releases the Reader's descriptors.
func (r *Reader) Close() error {
	r.catalog.close()
	return nil
}

// Version reports the entry version of the log in dir without locking or changing it: 1
// for records, 2 for items, and 0 if it has no good entry or dir does not exist. The
// error for a later version wraps [ErrNewerFormat].
func Version(dir string) (int, error) {
	path, err := absolute(dir)
	if err != nil {
		return 0, err
	}
	ids, err := listSegmentIDs(path)
	if errors.Is(err, fs.ErrNotExist) && isMissing(path) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	end, _ := readEnd(path) // its salt only narrows the search
	var data []byte
	// What a search finds may lie in a record, so the starts of the segments come first.
	for _, search := range []bool{false, true} {
		for _, id := range slices.Backward(ids) {
			segment, err := statSegment(path, id)
			if err == nil {
				data, err = readSegment(path, segment, data)
			}
			if errors.Is(err, fs.ErrNotExist) {
				continue // an open log has removed it
			}
			if err != nil {
				return 0, err
			}
			offset := 0
			if search {
				offset = itemVersion.findEntry(data, segment.ID, 0, end.salt)
			}
			switch _, err := parseItemEntry(data[offset:], Position{segment.ID, int64(offset)}, 0); {
			case err == nil:
				return int(itemVersion), nil
			case errors.Is(err, ErrOlderFormat):
				return int(recordVersion), nil
			case errors.Is(err, ErrNewerFormat):
				return 0, fmt.Errorf("%s: %w", segmentPath(path, segment.ID), err)
			}
		}
	}
	return 0, nil
}
