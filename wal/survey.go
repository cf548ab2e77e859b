package wal

import (
	"errors"
	"slices"
)

// survey is what has to be known from the end of a log before it can be read
// from the start.
type survey struct {
	salt   uint64 // 0 if no segment starts with a good entry
	first  uint64 // oldest segment that must exist, by the last entry that counts
	synced uint64 // highest index that an entry of the last segment says was synced
}

// surveyLog reads the last segment, and those before it only if that is not
// enough. It leaves damage for the walk to report.
func surveyLog(dir string, segments []Segment, buffer *[]byte) (s survey, err error) {
	for _, segment := range slices.Backward(segments) {
		if *buffer, err = readSegment(dir, segment, *buffer); err != nil {
			return s, err
		}
		// Only at offset 0 can an entry be trusted without knowing the salt.
		if e, err := parseEntry(*buffer, Position{Segment: segment.ID}, 0); err == nil {
			s.salt = e.salt
			break
		}
	}
	for i, segment := range slices.Backward(segments) {
		if *buffer, err = readSegment(dir, segment, *buffer); err != nil {
			return s, err
		}
		if err := s.read(dir, *buffer, segment.ID, i == len(segments)-1); err != nil || s.first != 0 {
			return s, err
		}
	}
	s.first = 1
	return s, nil
}

// read takes first, and for the last segment synced, from a segment's contents.
func (s *survey) read(dir string, data []byte, id uint64, isLast bool) error {
	type hole struct{ index, firstBefore uint64 }
	var holes []hole
	next := id
	for offset := 0; offset < len(data); {
		at := Position{id, int64(offset)}
		e, err := parseEntry(data[offset:], at, s.salt)
		if errors.Is(err, ErrNewerFormat) {
			return errorAt(dir, at, err)
		}
		if err != nil {
			holes = append(holes, hole{next, s.first})
			offset = findEntry(data, id, offset, s.salt)
			continue
		}
		if isLast {
			s.synced = max(s.synced, e.synced)
		}
		s.first, next = e.first, e.index+1
		offset += e.size
	}
	// A removal noted behind a tear was never carried out, and the copies that
	// it relied on may have been in the tear.
	for _, h := range holes {
		if isLast && h.index > s.synced {
			s.first = h.firstBefore
			break
		}
	}
	return nil
}
