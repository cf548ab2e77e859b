package wal

import (
	"errors"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
	tidwall "github.com/tidwall/wal"
	"golang.org/x/sys/unix"
)

// These tests pin down what this package relies on, or works around, in
// tidwall/wal. If an upgrade breaks one, the package needs another look.

func openTidwall(dir string) (*tidwall.Log, error) {
	return tidwall.Open(dir, &tidwall.Options{NoSync: true, SegmentSize: 8, SegmentCacheSize: 1, AllowEmpty: true})
}

// tidwallOn opens a directory with the given segments.
func tidwallOn(t *testing.T, segments map[uint64]string) (*tidwall.Log, string) {
	t.Helper()
	dir := t.TempDir()
	for id, data := range segments {
		writeFile(t, segmentPath(dir, id), []byte(data))
	}
	l, err := openTidwall(dir)
	check(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l, dir
}

// withFileSizeLimit makes writes beyond size fail, as on a full disk. The limit
// is the whole process's, so no test in this package may be parallel.
func withFileSizeLimit(t *testing.T, size int64, do func()) {
	t.Helper()
	var old unix.Rlimit
	check(t, unix.Getrlimit(unix.RLIMIT_FSIZE, &old))
	check(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: uint64(size), Max: old.Max}))
	defer func() { check(t, unix.Setrlimit(unix.RLIMIT_FSIZE, &old)) }()
	do()
}

func TestTidwallFramesEntriesAndRollsAfterTheOneThatFillsASegment(t *testing.T) {
	l, dir := tidwallOn(t, nil)
	var batch tidwall.Batch
	for i, data := range []string{"abc", "def", "ghijkl", "mnopq"} {
		batch.Write(uint64(i+1), []byte(data))
	}
	check(t, l.WriteBatch(&batch))
	check(t, l.WriteBatch(&batch)) // out of order, had the batch not been cleared
	want := map[string][]byte{
		"00000000000000000001": []byte("\x03abc\x03def"),
		"00000000000000000003": []byte("\x06ghijkl\x05mnopq"),
		"00000000000000000005": {},
	}
	if diff := cmp.Diff(want, snapshot(t, dir)); diff != "" {
		t.Error(diff)
	}
}

func TestTidwallRefusesATornTail(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, segmentPath(dir, 1), []byte("\x03abc\x03d"))
	if _, err := openTidwall(dir); !errors.Is(err, tidwall.ErrCorrupt) {
		t.Errorf("got %v", err)
	}
}

func TestTidwallTakesZerosForEntries(t *testing.T) {
	l, _ := tidwallOn(t, map[uint64]string{1: "\x01a\x00\x00\x00"})
	if last, err := l.LastIndex(); last != 4 {
		t.Errorf("got %d, %v", last, err)
	}
}

func TestTidwallGoesOnFromAnEmptySegmentAndPastUnlinkedOnes(t *testing.T) {
	l, dir := tidwallOn(t, map[uint64]string{7: ""})
	check(t, l.Write(7, []byte("fills it")))
	check(t, os.Remove(segmentPath(dir, 7)))
	check(t, l.Write(8, []byte("fills it")))
	check(t, l.Write(9, []byte("a")))
	if got := readFile(t, segmentPath(dir, 9)); string(got) != "\x01a" {
		t.Errorf("got %q", got)
	}
}

func TestTidwallDoesNotLock(t *testing.T) {
	_, dir := tidwallOn(t, nil)
	second, err := openTidwall(dir)
	check(t, err)
	check(t, second.Close())
}

func TestTidwallDeletesSegmentsForStartAndEndFiles(t *testing.T) {
	for suffix, victim := range map[string]uint64{".START": 1, ".END": 3} {
		dir := t.TempDir()
		for _, path := range []string{segmentPath(dir, 1), segmentPath(dir, 2) + suffix, segmentPath(dir, 3)} {
			writeFile(t, path, []byte("\x01a"))
		}
		l, err := openTidwall(dir)
		check(t, err)
		check(t, l.Close())
		if _, err := os.Stat(segmentPath(dir, victim)); err == nil {
			t.Errorf("%s left segment %d alone", suffix, victim)
		}
	}
}

func TestTidwallShiftsEntriesAfterAFailedWrite(t *testing.T) {
	l, _ := tidwallOn(t, nil)
	var err error
	withFileSizeLimit(t, 0, func() { err = l.Write(1, []byte("a")) })
	if !errors.Is(err, unix.EFBIG) {
		t.Fatalf("got %v", err)
	}
	check(t, l.Write(1, []byte("b")))
	if got, err := l.Read(1); string(got) != "a" {
		t.Errorf("got %q, %v, want the entry whose write failed", got, err)
	}
}
