package checkpoint_test

import (
	"bytes"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/testkit/memcheckpoint"
)

type (
	key   = checkpoint.Key
	place struct {
		table checkpoint.Table
		key   key
	}
	// model is what a store should hold.
	model map[place][]byte
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, dir string) *checkpoint.File {
	t.Helper()
	f, err := checkpoint.Open(dir)
	must(t, err)
	t.Cleanup(func() { must(t, f.Close()) })
	return f
}

// readAll returns the intact values and how many others there are.
func readAll(r checkpoint.Reader) (found model, damaged int) {
	found = model{}
	for table := checkpoint.Meta; table <= checkpoint.LastTable; table++ {
		r.Scan(table, key{}, func(k key, value []byte, intact bool) bool {
			if intact {
				found[place{table, k}] = bytes.Clone(value)
			} else {
				damaged++
			}
			return true
		})
	}
	return found, damaged
}

func checkAll(r checkpoint.Reader) error {
	for table := checkpoint.Meta; table <= checkpoint.LastTable; table++ {
		if err := checkpoint.Check(r, table); err != nil {
			return err
		}
	}
	return nil
}

func (m model) equal(other model) bool { return maps.EqualFunc(m, other, bytes.Equal) }

func (m model) verify(r checkpoint.Reader) error {
	if found, damaged := readAll(r); damaged > 0 || !m.equal(found) {
		return errors.New("the store does not hold what was written")
	}
	return checkAll(r)
}

func (m model) put(w checkpoint.Writer, table checkpoint.Table, k key, value []byte) {
	m[place{table, k}] = bytes.Clone(value)
	w.Put(table, k, value)
	clear(value)
}

func (m model) remove(w checkpoint.Writer, table checkpoint.Table, k key) {
	delete(m, place{table, k})
	w.Delete(table, k)
}

func (m model) keys(table checkpoint.Table, from key) (keys []key) {
	for p := range m {
		if p.table == table && p.key.Compare(from) >= 0 {
			keys = append(keys, p.key)
		}
	}
	slices.SortFunc(keys, key.Compare)
	return keys
}

func randomBytes(random *rand.Rand, size int) []byte {
	value := make([]byte, size)
	for i := range min(size, 24) {
		value[size-1-i] = byte(random.Uint32())
	}
	return value
}

func randomPlace(random *rand.Rand) (checkpoint.Table, key) {
	tables := []checkpoint.Table{checkpoint.Meta, checkpoint.Postings, checkpoint.Postings, checkpoint.Catalog, checkpoint.Disallowed}
	return tables[random.IntN(len(tables))], key{Major: random.Uint64N(3) << 62, Minor: random.Uint64N(600)}
}

// changeRandomly writes or deletes a run of keys.
func (m model) changeRandomly(w checkpoint.Writer, random *rand.Rand) {
	table, k := randomPlace(random)
	deleting, size := random.IntN(5) < 2, []int{1, 20, 600, 600, 6000}[random.IntN(5)]
	for range 1 << random.IntN(9) {
		if deleting {
			m.remove(w, table, k)
		} else {
			m.put(w, table, k, randomBytes(random, random.IntN(size)))
		}
		k.Minor++
	}
}

// scanRandomly compares a few values, and scans again from within the Scan.
func (m model) scanRandomly(t *testing.T, r checkpoint.Reader, random *rand.Rand, depth int) {
	table, from := randomPlace(random)
	wanted := m.keys(table, from)
	limit := 1 + random.IntN(30)
	var found []key
	r.Scan(table, from, func(k key, value []byte, intact bool) bool {
		if depth > 0 && len(found) == 1 {
			m.scanRandomly(t, r, random, depth-1)
		}
		if !intact || value == nil || !bytes.Equal(value, m[place{table, k}]) {
			t.Fatalf("%v %v has a wrong value", table, k)
		}
		found = append(found, k)
		return len(found) < limit
	})
	if wanted = wanted[:min(limit, len(wanted))]; !slices.Equal(found, wanted) {
		t.Fatalf("%v from %v: got %v, want %v", table, from, found, wanted)
	}
}

func TestStoresFollowTheModel(t *testing.T) {
	t.Run("file", func(t *testing.T) {
		dir := t.TempDir()
		followModel(t, open(t, dir), func(checkpoint.Store) checkpoint.Store { return open(t, dir) })
	})
	t.Run("memory", func(t *testing.T) {
		followModel(t, memcheckpoint.New(), func(s checkpoint.Store) checkpoint.Store { return s.(*memcheckpoint.Store).Clone() })
	})
}

func followModel(t *testing.T, store checkpoint.Store, reopen func(checkpoint.Store) checkpoint.Store) {
	random, committed, refused := rand.New(rand.NewPCG(1, 2)), model{}, errors.New("refused")
	for round := range 60 {
		// The Update runs inside a View, which must not see it.
		before := committed
		must(t, store.View(func(r checkpoint.Reader) error {
			next, outcome := maps.Clone(committed), error(nil)
			if round%7 == 0 {
				outcome = refused
			}
			err := store.Update(func(w checkpoint.Writer) error {
				for range random.IntN(8) {
					next.changeRandomly(w, random)
					next.scanRandomly(t, w, random, 1)
				}
				must(t, checkAll(w))
				return outcome
			})
			if !errors.Is(err, outcome) {
				t.Fatalf("round %d: got %v, want %v", round, err, outcome)
			}
			if err == nil {
				committed = next
			}
			before.scanRandomly(t, r, random, 2)
			return before.verify(r)
		}))
		if round%5 == 4 {
			must(t, store.Close())
			if err := store.View(committed.verify); !errors.Is(err, checkpoint.ErrClosed) {
				t.Fatalf("a View after Close: %v", err)
			}
			store = reopen(store)
		}
	}
	must(t, store.View(committed.verify))
}

// Small tables lie in the list of tables, which then needs several pages.
func TestAFileOfSmallTablesOpens(t *testing.T) {
	dir, m := t.TempDir(), model{}
	for _, size := range []int{1, 400, 900, 3000, 900, 1} {
		file := open(t, dir)
		must(t, file.View(m.verify))
		must(t, file.Update(func(w checkpoint.Writer) error {
			for table := checkpoint.Meta; table <= checkpoint.LastTable; table++ {
				m.put(w, table, key{}, make([]byte, size))
			}
			return nil
		}))
		must(t, file.Close())
	}
	must(t, open(t, dir).View(m.verify))
}
