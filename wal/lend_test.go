package wal

import (
	"crypto/rand"
	"runtime"
	"testing"
)

func TestFillingSegmentsLeavesLittleGarbage(t *testing.T) {
	const segmentSize, segments = 1 << 20, 8
	l, err := Resume(t.TempDir(), func([]Segment) (Position, error) { return Position{}, nil }, Options{SegmentSize: segmentSize}, nil)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = l.Close() }()
	items := []Item{{Head: make([]byte, 16<<10)}}
	_, _ = rand.Read(items[0].Head) // never fails
	fill := func(segments int) (allocated uint64) {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		for until := len(l.Segments()) + segments; len(l.Segments()) < until; {
			if _, _, err := l.AppendItems(items, Fast, nil); err != nil {
				t.Fatal(err)
			}
		}
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc
	}
	fill(1)
	// Left to itself, tidwall/wal allocates over four times what it writes.
	if allocated := fill(segments); allocated > segments*segmentSize {
		t.Errorf("writing %d bytes allocated %d", segments*segmentSize, allocated)
	}
}
