package wal

import (
	"bytes"
	"log/slog"
	"testing"
)

// commitSmall makes enough small commits for zeros to be written, and for some to pass them.
func commitSmall(t *testing.T, l *Log, bytes int64) (added []kept) {
	t.Helper()
	for before := l.Size(); len(added) <= smallCommits || l.Size()-before < bytes; {
		added = append(added, put(t, l, Fast, noise(byte(len(added)), 2000))...)
		check(t, l.Sync())
	}
	return added
}

func TestZerosAheadOfSmallCommitsAreNoTear(t *testing.T) {
	dir := t.TempDir()
	l, _ := resume(t, dir, Position{}, 0)
	want := commitSmall(t, l, 0)
	end := l.End()
	kill(l)
	if size := len(readFile(t, segmentPath(dir, end.Segment))); size != prepareUnit {
		t.Fatalf("the segment has %d bytes, for entries of %d", size, end.Offset)
	}
	got, damage := readOffline(t, dir, Position{})
	if expectItems(t, got, want); len(damage) > 0 {
		t.Errorf("a reader finds %v", damage)
	}

	var logged bytes.Buffer
	l, err := Resume(dir, nil, Options{Logger: slog.New(slog.NewTextHandler(&logged, nil))}, nil)
	check(t, err)
	if l.End() != end || logged.Len() > 0 {
		t.Errorf("it goes on at %v, not %v, and says %q", l.End(), end, &logged)
	}
	want = append(want, commitSmall(t, l, 0)...)
	check(t, l.Close())
	expectItems(t, resumed(t, dir, Position{}), want)
}

func TestZerosOverASyncedEntryAreDamage(t *testing.T) {
	dir := t.TempDir()
	l, _ := resume(t, dir, Position{}, 0)
	commitSmall(t, l, 0)
	last := l.End()
	commitItems(t, l, 1)
	kill(l)
	edit(t, segmentPath(dir, last.Segment), func(data []byte) { clear(data[last.Offset:]) })
	if damage := asDamage(t, resumeRefused(t, dir, Position{})); damage.Offset != last.Offset {
		t.Errorf("the damage is put at %d, not %d", damage.Offset, last.Offset)
	}
}

func TestNoZerosAreLeftInAFullOrAClosedSegment(t *testing.T) {
	dir := t.TempDir()
	l, _ := resume(t, dir, Position{}, prepareUnit+prepareUnit/8)
	want := commitSmall(t, l, prepareUnit*3/2)
	if !l.End().before(l.prepared.end) {
		t.Fatal("no zeros have been written")
	}
	check(t, l.Close())
	for _, segment := range l.Segments() {
		if size := len(readFile(t, segmentPath(dir, segment.ID))); int64(size) != segment.Size {
			t.Errorf("segment %d has %d bytes, for entries of %d", segment.ID, size, segment.Size)
		}
	}
	expectItems(t, resumed(t, dir, Position{}), want)
}
