package checkpoint_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
)

var flipEvery = flag.Int("flip-every", 250, "flip one of this many bits of the pages' headers and elements")

const pageSize = 4096

// sample is a small file with branches, overflow, free pages and old copies of its leaves.
type sample struct {
	dir, path         string
	content           []byte
	previous, current model
}

func newSample(t *testing.T) *sample {
	s := &sample{dir: t.TempDir(), current: model{}}
	s.path = filepath.Join(s.dir, checkpoint.FileName)
	f, random := open(t, s.dir), rand.New(rand.NewPCG(3, 4))
	for range 3 {
		s.previous = maps.Clone(s.current)
		must(t, f.Update(func(w checkpoint.Writer) error {
			s.current.put(w, checkpoint.Meta, key{}, randomBytes(random, 30))
			s.current.put(w, checkpoint.Wills, key{Major: 1}, randomBytes(random, 5000))
			for i := range uint64(32) {
				s.current.put(w, checkpoint.Catalog, key{Minor: i * 2}, randomBytes(random, 450))
			}
			return nil
		}))
	}
	must(t, f.Close())
	var err error
	s.content, err = os.ReadFile(s.path)
	must(t, err)
	return s
}

func isDamage(err error) bool {
	_, ok := errors.AsType[*checkpoint.DamageError](err)
	return ok
}

// compare returns a *DamageError if the store admits to damage, and another error if it lies.
func (m model) compare(store checkpoint.Store) error {
	var lie error
	whole := true
	err := store.View(func(r checkpoint.Reader) error {
		found, _ := readAll(r)
		for p, value := range found {
			if !bytes.Equal(m[p], value) {
				lie = fmt.Errorf("%v has a wrong value", p)
			}
		}
		whole = len(found) == len(m)
		for p := range m { // A seek depends on the branches' keys, which a whole Scan does not.
			seen := false
			r.Scan(p.table, p.key, func(k key, _ []byte, _ bool) bool { seen = k == p.key; return false })
			whole = whole && seen
		}
		return checkAll(r)
	})
	switch {
	case lie != nil:
		return lie
	case err == nil && !whole:
		return errors.New("a value is missing, and nothing says so")
	}
	return err
}

// use reads and changes a damaged file, and returns the first error, or any that is no damage.
func (s *sample) use(t *testing.T, content []byte, metaDamaged bool) error {
	file, err := os.OpenFile(s.path, os.O_WRONLY, 0)
	must(t, err)
	_, err = file.Write(content)
	must(t, errors.Join(err, file.Truncate(int64(len(content))), file.Close()))
	f, err := checkpoint.Open(s.dir)
	if isDamage(err) {
		salvage, failure := checkpoint.OpenReadOnly(s.dir)
		if failure != nil {
			return failure
		}
		defer func() { must(t, salvage.Close()) }()
		if failure := s.current.compare(salvage); !isDamage(failure) {
			return fmt.Errorf("Open found damage, but reading gave %v", failure) //nolint:errorlint // It may be nil.
		}
	}
	if err != nil {
		return err
	}
	defer func() { must(t, f.Close()) }()
	m := maps.Clone(s.current)
	if metaDamaged && s.previous.compare(f) == nil {
		m = maps.Clone(s.previous)
	}
	first := m.compare(f)
	if first != nil && !isDamage(first) {
		return first
	}
	for round := range uint64(2) {
		next := maps.Clone(m)
		err := f.Update(func(w checkpoint.Writer) error {
			for i := range uint64(7) {
				next.remove(w, checkpoint.Catalog, key{Minor: round*32 + i*2})
				next.put(w, checkpoint.Postings, key{Major: i, Minor: round}, make([]byte, 2000))
			}
			next.put(w, checkpoint.Meta, key{Minor: 1}, []byte("x"))
			return nil
		})
		if err == nil {
			m = next
			err = m.compare(f)
		}
		if err != nil && (first == nil || !isDamage(err)) {
			return fmt.Errorf("after an Update: %v", err) //nolint:errorlint // Damage that only shows now is a fault.
		}
	}
	return first
}

func TestAFlippedBitIsHarmlessOrReported(t *testing.T) {
	s, reported := newSample(t), 0
	random := rand.New(rand.NewPCG(5, 6))
	for bit := range len(s.content) * 8 {
		every := *flipEvery
		if bit/8%pageSize >= 256 {
			every *= 40
		}
		if random.IntN(every) != 0 {
			continue
		}
		content := bytes.Clone(s.content)
		content[bit/8] ^= 1 << (bit % 8)
		if err := s.use(t, content, bit/8 < 2*pageSize); isDamage(err) {
			reported++
		} else if err != nil {
			t.Fatalf("page %d, byte %d, bit %d: %v", bit/8/pageSize, bit/8%pageSize, bit%8, err)
		}
	}
	if t.Log(reported, "flips were reported"); reported == 0 {
		t.Fail()
	}
}

func TestAFileCutShortIsReported(t *testing.T) {
	s := newSample(t)
	for size := 0; size < len(s.content); size += pageSize / 2 {
		if err := s.use(t, s.content[:size], false); !isDamage(err) {
			t.Fatalf("at %d bytes: %v", size, err)
		}
	}
}

// newestMeta returns the fields of the meta page in use.
func (s *sample) newestMeta(content []byte) []byte {
	a, b := content[16:], content[pageSize+16:]
	if binary.LittleEndian.Uint64(a[48:]) > binary.LittleEndian.Uint64(b[48:]) {
		return a
	}
	return b
}

func TestADamagedMetaPageGivesThePreviousCheckpoint(t *testing.T) {
	s := newSample(t)
	s.newestMeta(s.content)[20] ^= 1
	must(t, os.WriteFile(s.path, s.content, 0o600))
	must(t, open(t, s.dir).View(s.previous.verify))
}

func TestNoWrongPointerIsFollowed(t *testing.T) {
	s := newSample(t)
	pages := uint64(len(s.content) / pageSize)
	// The first id of each free list, and the first child of each branch, old copies included.
	firstPointer, reported := map[byte]uint64{0x10: 16, 0x01: 24}, 0
	for page := uint64(2); page < pages; page++ {
		at, ok := firstPointer[s.content[page*pageSize+8]]
		for target := uint64(0); ok && target <= pages; target++ {
			content := bytes.Clone(s.content)
			binary.LittleEndian.PutUint64(content[page*pageSize+at:], target)
			if err := s.use(t, content, false); isDamage(err) {
				reported++
			} else if err != nil {
				t.Fatalf("page %d pointing to %d: %v", page, target, err)
			}
		}
	}
	if reported != 2*int(pages) {
		t.Errorf("%d wrong pointers were reported, want %d", reported, 2*pages)
	}
}

func TestValuesCanBeSavedDespiteADamagedFreeList(t *testing.T) {
	s := newSample(t)
	s.content[binary.LittleEndian.Uint64(s.newestMeta(s.content)[32:])*pageSize+16] ^= 64
	must(t, os.WriteFile(s.path, s.content, 0o600))
	f, err := checkpoint.OpenReadOnly(s.dir)
	must(t, err)
	defer func() { must(t, f.Close()) }()
	must(t, f.View(func(r checkpoint.Reader) error {
		if found, _ := readAll(r); !found.equal(s.current) || !isDamage(checkAll(r)) {
			t.Error("want every value, and a Check that fails")
		}
		return nil
	}))
}

func TestReplacingADamagedValueMendsItsTable(t *testing.T) {
	for name, offset := range map[string]int{"checksum": -1, "bytes": 1} {
		t.Run(name, func(t *testing.T) {
			s := newSample(t)
			at := place{checkpoint.Meta, key{}}
			s.content[bytes.Index(s.content, s.current[at])+offset] ^= 1
			must(t, os.WriteFile(s.path, s.content, 0o600))
			f := open(t, s.dir)
			must(t, f.Update(func(w checkpoint.Writer) error {
				if _, damaged := readAll(w); damaged != 1 || !isDamage(checkAll(w)) {
					t.Errorf("%d values are damaged", damaged)
				}
				s.current.put(w, at.table, at.key, []byte("new"))
				return nil
			}))
			must(t, f.View(s.current.verify))
		})
	}
}

func TestAFileCutShortWhileOpenHangsNothing(t *testing.T) {
	s := newSample(t)
	f := open(t, s.dir)
	for _, size := range []int64{3 * pageSize, 0} {
		must(t, os.Truncate(s.path, size))
		for range 2 {
			viewed := s.current.compare(f)
			updated := f.Update(func(w checkpoint.Writer) error { w.Delete(checkpoint.Catalog, key{}); return nil })
			if !isDamage(viewed) || !isDamage(updated) {
				t.Fatalf("at %d bytes: %v, %v", size, viewed, updated)
			}
		}
	}
}

func TestACallbacksPanicIsItsOwn(t *testing.T) {
	s := newSample(t)
	f := open(t, s.dir)
	visit := func(r checkpoint.Reader) error {
		r.Scan(checkpoint.Meta, key{}, func(key, []byte, bool) bool {
			r.Scan(checkpoint.Catalog, key{}, func(key, []byte, bool) bool { panic("bug") })
			return true
		})
		return nil
	}
	for _, call := range []func() error{
		func() error { return f.View(visit) },
		func() error { return f.Update(func(w checkpoint.Writer) error { return visit(w) }) },
	} {
		func() {
			defer func() {
				if cause := recover(); cause != "bug" {
					t.Errorf("recovered %v", cause)
				}
			}()
			t.Errorf("returned %v", call())
		}()
	}
	must(t, f.Update(func(w checkpoint.Writer) error { return s.current.verify(w) }))
}
func TestAValueWhoseKeyIsLoweredIsNotPassedOver(t *testing.T) {
	s, found := newSample(t), 0
	for i := range uint64(32) {
		k, content := key{Minor: i * 2}, bytes.Clone(s.content)
		if i > 0 { // the first round has no damage
			const keyEndToValue = 9
			value := s.current[place{checkpoint.Catalog, k}]
			content[bytes.Index(content, value)-keyEndToValue]--
		}
		must(t, os.WriteFile(s.path, content, 0o600))
		f, damaged := open(t, s.dir), false
		err := f.View(func(r checkpoint.Reader) error {
			for from := range uint64(66) {
				if before, is := checkpoint.DamagedBefore(r, checkpoint.Catalog, key{Minor: from}); is && (i == 0 || before.Minor != k.Minor-1) {
					t.Errorf("with the key %v changed, %v is called damaged", k, before)
				}
			}
			_, damaged = checkpoint.DamagedBefore(r, checkpoint.Catalog, k)
			return nil
		})
		if damaged {
			found++
		} else if i > 0 && !isDamage(err) { // which is what the first key of a leaf gives
			t.Errorf("a Scan from %v would pass over its value: %v", k, err)
		}
		must(t, f.Close())
	}
	if found < 16 {
		t.Errorf("only %d of the values were found by their neighbours", found)
	}
}
