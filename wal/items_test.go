package wal

import (
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

func TestItemsComeBackByEveryWay(t *testing.T) {
	dir := t.TempDir()
	l, _ := resume(t, dir, Position{}, 100_000)
	var want []kept
	var ends []Position
	for _, c := range []Compression{Fast, Dense} {
		for _, size := range []int{0, 1, 127, 128, 255, 256, 5000, blockSize, 200_000} {
			group := put(t, l, c, prose(1, size), "", noise(1, size), prose(2, size))
			if plain, packed := int(group[2].place.Length), int(group[0].place.Length); size >= 256 && packed > plain*7/8 {
				t.Errorf("%d bytes of prose take %d", size, packed)
			}
			want, ends = append(want, group...), append(ends, l.End())
		}
	}
	expectFetched(t, l, want)
	salt := l.Salt()
	check(t, l.Close())
	writeFile(t, filepath.Join(dir, "+CHECKPOINT"), []byte("not ours"))
	for _, from := range append(ends, Position{}) {
		expectItems(t, resumed(t, dir, from), itemsFrom(want, from))
	}

	r, err := OpenReader(dir)
	check(t, err)
	defer func() { check(t, r.Close()) }()
	expectFetched(t, r, want)
	var scanned []kept
	for _, segment := range r.Segments() {
		check(t, r.ScanSegment(segment.ID, collectItems(t, &scanned), func(d *DamageError) { t.Error(d) }))
	}
	expectItems(t, scanned, want)
	if r.Salt() != salt {
		t.Errorf("the salt is %x, want %x", r.Salt(), salt)
	}
	var previous Position
	check(t, r.Replay(Position{}, func(item *Replayed) error {
		if item.First != (item.Entry != previous) {
			t.Errorf("First is %v for the item at %v of the entry at %v", item.First, item.Place, item.Entry)
		}
		previous = item.Entry
		return nil
	}, nil))
	expectItems(t, resumed(t, dir, previous), want[len(want)-1:])
}

// Logs outlive releases: these bytes may change only with the version.
func TestItemEntryBytes(t *testing.T) {
	dir := t.TempDir()
	writeFile(t, filepath.Join(dir, EndFile), encodeEnd(itemVersion, 0x0102030405060708, Position{Segment: 1}))
	writeFile(t, segmentPath(dir, 1), nil)
	l, _ := resume(t, dir, Position{}, 0)
	_, _, err := l.AppendItems([]Item{{Head: []byte("a")}, {[]byte("bc"), []byte("def")}}, Fast, nil)
	check(t, err)
	kill(l)
	const want = "29a4b9de79ad7012dff7574549080706050403020102010000000000000000000000000000007dc55b3b" +
		"3f052906cd774a9cd0f7574549080706050403020102020000000000000001000000000000003e6a3ef9" +
		"da9435df020061" + "aa002a58040362636465663af322c8"
	if got := hex.EncodeToString(readFile(t, segmentPath(dir, 1))); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestSmallItemsCostTenBytesAndNoAllocation(t *testing.T) {
	l, _ := resume(t, t.TempDir(), Position{}, 0)
	defer kill(l)
	items := slices.Repeat([]Item{{make([]byte, 35), make([]byte, 64)}}, 1000)
	var places []Place
	// The pools, and the segment in memory, may allocate a little for a call.
	allocations := testing.AllocsPerRun(20, func() {
		var err error
		places, _, err = l.AppendItems(items, Fast, places[:0])
		check(t, err)
		check(t, l.ReadItems(places, func(_ int, _ Item, problem error) {
			if problem != nil {
				t.Fatal(problem)
			}
		}))
	})
	if allocations > 30 || places[0].Length != 35+64+10 {
		t.Errorf("1000 items take %v allocations, and %d bytes each", allocations, places[0].Length)
	}
}

func TestConcurrentAppendsEachLearnTheirOwnEnd(t *testing.T) {
	dir := t.TempDir()
	l, _ := resume(t, dir, Position{}, 2000)
	var appenders sync.WaitGroup
	for range 2 {
		appenders.Go(func() {
			for range 200 {
				places, end, err := l.AppendItems([]Item{{Head: []byte("head")}}, Fast, nil)
				if err != nil {
					t.Error(err)
					return
				}
				if p := places[0]; end != (Position{p.Segment, p.end()}) && (p.end() < 2000 || end.Offset != 0) {
					t.Errorf("the end is %v after the item at %v", end, p)
				}
			}
		})
	}
	appenders.Wait()
	check(t, l.Close())
	if got := len(resumed(t, dir, Position{})); got != 400 {
		t.Errorf("got %d items", got)
	}
}

func TestBadItemsAndClosedLogsAreRefused(t *testing.T) {
	l, _ := resume(t, t.TempDir(), Position{}, 0)
	good := put(t, l, Fast, "cargo")
	end := l.End()
	if _, _, err := l.AppendItems([]Item{{Head: []byte("head")}, {Cargo: []byte("no head")}}, Fast, nil); err == nil || l.End() != end {
		t.Errorf("got %v, and the log ends at %v", err, l.End())
	}
	check(t, l.Close())
	_, _, err := l.AppendItems(nil, Fast, nil)
	for _, err := range []error{err, l.Remove(1), l.ReadItems(placesOf(good), nil)} {
		if !errors.Is(err, fs.ErrClosed) {
			t.Errorf("got %v", err)
		}
	}
}

func TestFromIsAskedUnderTheLock(t *testing.T) {
	dir, failure := filepath.Join(t.TempDir(), "new"), errors.New("no checkpoint")
	_, err := Resume(dir, func([]Segment) (Position, error) {
		if err := Inspect(dir, nil, nil); !errors.Is(err, ErrLocked) {
			t.Errorf("got %v, want ErrLocked", err)
		}
		return Position{}, failure
	}, Options{}, nil)
	if !errors.Is(err, failure) || len(snapshot(t, dir)) > 0 {
		t.Errorf("got %v, and the files %v", err, snapshot(t, dir))
	}
	resumed(t, dir, Position{})
}

func expectVersion(t *testing.T, dir string, want int) {
	t.Helper()
	if got, err := Version(dir); got != want || err != nil {
		t.Errorf("the version is %d, %v; want %d", got, err, want)
	}
}

func TestALogIsOfOneKind(t *testing.T) {
	records, items := t.TempDir(), t.TempDir()
	expectVersion(t, filepath.Join(items, "absent"), 0)
	replayed(t, items) // a log without entries has no kind yet
	expectVersion(t, items, 0)

	ofRecords, _ := open(t, records, 150)
	commit(t, ofRecords, 7)
	check(t, ofRecords.RemoveOldest())
	ofItems, _ := resume(t, items, Position{}, 150)
	expectVersion(t, items, 2)
	commitItems(t, ofItems, 5)
	expectVersion(t, records, 1)
	expectVersion(t, items, 2)
	_, appendErr := ofItems.Append([][]byte{{1}}, Fast, nil)
	_, _, appendItemsErr := ofRecords.AppendItems([]Item{{Head: []byte{1}}}, Fast, nil)
	for i, err := range []error{
		appendErr, ofItems.RemoveOldest(), ofItems.Scan(Position{Segment: 1}, nil),
		appendItemsErr, ofRecords.Remove(4), ofRecords.ReadItems(nil, nil),
	} {
		if err == nil || !strings.Contains(err.Error(), "is for a log of") {
			t.Errorf("call %d got %v", i, err)
		}
	}
	check(t, ofRecords.Close())
	check(t, ofItems.Close())

	for range 2 { // with the end files, and without
		_, readerErr := OpenReader(records)
		for _, err := range []error{resumeRefused(t, records, Position{}), resumeRefused(t, records, Position{Segment: 99}), readerErr} {
			if !errors.Is(err, ErrOlderFormat) {
				t.Errorf("got %v, want ErrOlderFormat", err)
			}
		}
		for _, err := range []error{refused(t, items), Inspect(items, nil, nil)} {
			if !errors.Is(err, ErrNewerFormat) {
				t.Errorf("got %v, want ErrNewerFormat", err)
			}
		}
		_, _ = os.Remove(filepath.Join(records, EndFile)), os.Remove(filepath.Join(items, EndFile))
	}
	for dir, want := range map[string]int{records: 1, items: 2} {
		for name := range snapshot(t, dir) {
			edit(t, filepath.Join(dir, name), func(data []byte) { clear(data[:min(len(data), 5)]) })
		}
		expectVersion(t, dir, want)
	}
}

func TestAnySegmentCanBeRemoved(t *testing.T) {
	dir := t.TempDir()
	l, _ := resume(t, dir, Position{}, 1)
	all := commitItems(t, l, 6) // one in each of the segments 2 to 7
	if err := l.Remove(3, 8); err == nil || len(l.Segments()) != 8 {
		t.Fatalf("got %v, and the segments %v", err, l.Segments())
	}
	// A read under way is not disturbed.
	check(t, l.ReadItems([]Place{all[3].place, all[3].place}, func(_ int, _ Item, problem error) {
		check(t, problem)
		check(t, l.Remove(5, 1, 2, 4, 5))
	}))
	got, problems := fetch(t, l, all)
	for i, gone := range []bool{true, false, true, true, false, false} {
		if errors.Is(problems[i], fs.ErrNotExist) != gone || isMissing(segmentPath(dir, uint64(i+2))) != gone || !gone && got[i] != all[i] {
			t.Errorf("item %d is %v, %v", i, got[i], problems[i])
		}
	}
	segments, size := l.Segments(), l.Size()
	end, err := EndFileFor(dir, segments)
	check(t, err)
	backup := t.TempDir()
	writeFile(t, filepath.Join(backup, EndFile), end)
	for _, s := range segments {
		writeFile(t, segmentPath(backup, s.ID), readFile(t, segmentPath(dir, s.ID))[:s.Size])
		size -= s.Size
	}
	if size != 0 {
		t.Errorf("Size is off by %d", size)
	}
	check(t, l.Close())

	for _, dir := range []string{dir, backup} {
		for _, from := range []Position{{}, {Segment: 3}, {Segment: 5}, {6, 1}, {6, -1}, {6, 9999}, {Segment: 99}} {
			_ = asDamage(t, resumeRefused(t, dir, from))
			if _, damage := readOffline(t, dir, from); len(damage) == 0 {
				t.Errorf("a replay from %v found no damage", from)
			}
		}
		got, damage := readOffline(t, dir, Position{Segment: 6})
		expectItems(t, got, all[4:])
		if len(damage) > 0 {
			t.Errorf("got %v", damage)
		}
		// An older segment is not even looked at.
		edit(t, segmentPath(dir, 3), func(data []byte) { clear(data) })
		l, got = resume(t, dir, Position{Segment: 6}, 1)
		expectItems(t, got, all[4:])
		if !slices.Equal(l.Segments()[:4], segments[:4]) {
			t.Errorf("the segments are %v, want %v", l.Segments(), segments)
		}
		check(t, l.Close())
		check(t, os.Remove(segmentPath(dir, segments[len(segments)-1].ID)))
		_ = asDamage(t, resumeRefused(t, dir, Position{Segment: 6}))
	}
}

func TestRemovingEverythingLeavesAnEntryThatNamesTheLog(t *testing.T) {
	for _, segmentSize := range []int{1, 60} {
		dir := t.TempDir()
		l, _ := resume(t, dir, Position{}, segmentSize)
		commitItems(t, l, 2)
		var full []uint64
		for _, segment := range l.Segments() {
			if segment.Size > 0 {
				full = append(full, segment.ID)
			}
		}
		check(t, l.Remove(full...))
		from, salt := l.End(), l.Salt()
		kill(l)
		check(t, os.Remove(filepath.Join(dir, EndFile)))
		expectVersion(t, dir, 2)
		l, _ = resume(t, dir, from, 0)
		if l.Salt() != salt {
			t.Errorf("the salt is %x, want %x", l.Salt(), salt)
		}
		check(t, l.Close())
	}
}

func TestWithEveryDescriptorTakenALogOfItemsGoesOn(t *testing.T) {
	dir := t.TempDir()
	l, _ := resume(t, dir, Position{}, 1)
	all := commitItems(t, l, 3)
	restore := limitDescriptors(t, 0)
	if err := l.ReadItems(placesOf(all), nil); !errors.Is(err, unix.EMFILE) {
		t.Errorf("a read with no descriptor to be had got %v", err)
	}
	restore()
	expectFetched(t, l, all)
	restore = limitDescriptors(t, 64)
	for range 10 {
		takeEveryDescriptor(t)
		expectFetched(t, l, all)
		takeEveryDescriptor(t)
		l.rolls = maxRolls - 1
		all = append(all, commitItems(t, l, 2)...)
	}
	takeEveryDescriptor(t)
	check(t, l.Remove(2))
	check(t, l.Close())
	restore()
	expectItems(t, resumed(t, dir, Position{Segment: 3}), all[1:])
}

func BenchmarkAppendItems(b *testing.B) {
	l, _ := resume(b, b.TempDir(), Position{}, 0)
	defer kill(l)
	items := slices.Repeat([]Item{{[]byte(noise(1, 35)), []byte(noise(2, 64))}}, 500)
	var places []Place
	b.ReportAllocs()
	for b.Loop() {
		var err error
		places, _, err = l.AppendItems(items, Fast, places[:0])
		check(b, err)
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(items)), "ns/item")
}
