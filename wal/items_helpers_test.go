package wal

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
)

// kept is an item and its place. lostCargo stands for cargo that is reported as damaged.
type kept struct {
	place       Place
	head, cargo string
}

const lostCargo = "(damaged)"

func startAt(from Position) func([]Segment) (Position, error) {
	return func([]Segment) (Position, error) { return from, nil }
}

func collectItems(t tester, into *[]kept) func(*Replayed) error {
	return func(r *Replayed) error {
		cargo, err := r.Cargo()
		if err != nil {
			if damage := asDamage(t, err); damage.Offset != r.Place.Offset {
				t.Fatalf("the item at %v has the damage %v", r.Place, damage)
			}
			cargo = []byte(lostCargo)
		}
		*into = append(*into, kept{r.Place, string(r.Head), string(cargo)})
		return nil
	}
}

// resume returns a log of items and what it replayed.
func resume(t tester, dir string, from Position, segmentSize int) (*Log, []kept) {
	t.Helper()
	var got []kept
	l, err := Resume(dir, startAt(from), Options{SegmentSize: segmentSize}, collectItems(t, &got))
	check(t, err)
	return l, got
}

// resumed opens and closes a log of items.
func resumed(t tester, dir string, from Position) []kept {
	t.Helper()
	l, got := resume(t, dir, from, 0)
	check(t, l.Close())
	return got
}

// resumeRefused returns the error of a Resume that must fail and change nothing.
func resumeRefused(t tester, dir string, from Position) error {
	t.Helper()
	before := snapshot(t, dir)
	l, err := Resume(dir, startAt(from), Options{}, nil)
	if err == nil {
		_ = l.Close()
		t.Fatalf("Resume from %v succeeded", from)
	}
	if !maps.EqualFunc(before, snapshot(t, dir), bytes.Equal) {
		t.Fatalf("Resume changed the directory, and then said: %v", err)
	}
	return err
}

// put appends one group of items with these cargoes, without a sync.
func put(t tester, l *Log, c Compression, cargoes ...string) []kept {
	t.Helper()
	items, start := make([]Item, len(cargoes)), l.End()
	for i, cargo := range cargoes {
		items[i] = Item{fmt.Appendf(nil, "head %v %d", start, i), []byte(cargo)}
	}
	places, end, err := l.AppendItems(items, c, nil)
	check(t, err)
	if len(places) != len(items) || end != l.End() {
		t.Fatalf("got %d places for %d items, and the end %v for %v", len(places), len(items), end, l.End())
	}
	added := make([]kept, len(items))
	for i := range added {
		added[i] = kept{places[i], string(items[i].Head), cargoes[i]}
	}
	return added
}

// commitItems appends and syncs n groups of one short item each.
func commitItems(t tester, l *Log, n int) (added []kept) {
	t.Helper()
	for i := range n {
		added = append(added, put(t, l, Fast, fmt.Sprintf("cargo %d", i))...)
		check(t, l.Sync())
	}
	return added
}

func placesOf(items []kept) (places []Place) {
	for _, item := range items {
		places = append(places, item.place)
	}
	return places
}

type itemSource interface {
	ReadItems([]Place, func(int, Item, error)) error
}

// fetch reads the items again from their places, and returns each one's problem too.
func fetch(t tester, from itemSource, items []kept) (got []kept, problems []error) {
	t.Helper()
	check(t, from.ReadItems(placesOf(items), func(i int, item Item, problem error) {
		if i != len(got) {
			t.Fatalf("item %d was visited in turn %d", i, len(got))
		}
		if problem != nil {
			item.Cargo = []byte(lostCargo)
		}
		got, problems = append(got, kept{items[i].place, string(item.Head), string(item.Cargo)}), append(problems, problem)
	}))
	return got, problems
}

func expectFetched(t tester, from itemSource, want []kept) {
	t.Helper()
	got, _ := fetch(t, from, want)
	expectItems(t, got, want)
}

func expectItems(t tester, got, want []kept) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if g, w := got[i], want[i]; g != w {
			t.Fatalf("item %d is %q, %.40q at %v, want %q, %.40q at %v", i, g.head, g.cargo, g.place, w.head, w.cargo, w.place)
		}
	}
	if len(got) != len(want) {
		t.Fatalf("got %d items, want %d", len(got), len(want))
	}
}

func itemsFrom(items []kept, from Position) []kept {
	return slices.DeleteFunc(slices.Clone(items), func(k kept) bool { return Position{k.place.Segment, k.place.Offset}.before(from) })
}

// readOffline replays a log with a Reader.
func readOffline(t tester, dir string, from Position) (got []kept, damage []DamageError) {
	t.Helper()
	r, err := OpenReader(dir)
	check(t, err)
	check(t, r.Replay(from, collectItems(t, &got), func(d *DamageError) { damage = append(damage, *d) }))
	check(t, r.Close())
	return got, damage
}
