package nodedir

import (
	"context"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirmq/weir/engine/internal/durable/datadir"
	"github.com/weirmq/weir/engine/internal/durable/migrate"
	"github.com/weirmq/weir/engine/internal/durable/offline"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/wal"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// joined returns a node with a real store.
func joined(t *testing.T) *Dir {
	data := filepath.Join(t.TempDir(), "data")
	must(t, store.Build(context.Background(), data, store.Space{}, func(b *store.Builder) error {
		return b.Add(record.Objects{{Kind: record.UserObject, Name: "ann", Value: []byte("x")}})
	}))
	d, err := Open(data, "a:1")
	must(t, err)
	t.Cleanup(d.Close)
	must(t, d.Create())
	must(t, d.Update(func(r *Record) { r.Cluster, r.Member, r.NeedsStore = math.MaxUint64, 7, true }))
	return d
}

func TestTheRecordSurvivesAFlippedBitAnywhere(t *testing.T) {
	d := joined(t)
	d.Close()
	content, err := os.ReadFile(d.join(recordFile))
	must(t, err)
	reopen := func(flips ...int) (*Dir, error) {
		damaged := []byte(string(content))
		for _, at := range flips {
			damaged[at] ^= 1
		}
		must(t, os.WriteFile(d.join(recordFile), damaged, 0o600))
		return Open(d.data, "a:1")
	}
	for at := range content {
		again, err := reopen(at)
		must(t, err)
		if again.Close(); again.Record() != d.Record() {
			t.Fatalf("a flip at %d gives %+v", at, again.Record())
		}
	}
	if _, err := reopen(20, len(content)-5); err == nil || !strings.Contains(err.Error(), "is damaged") {
		t.Errorf("with both copies damaged: %v", err)
	}
}

func TestTheOldStoreOutlastsAFailedCopyIfThereIsRoom(t *testing.T) {
	d := joined(t)
	before, err := d.Fingerprint(t.Context())
	must(t, err)
	for _, c := range []struct {
		size int64
		want string
	}{{-spareBytes, before}, {math.MaxInt64, ""}} { // any disk has room for the first, and none for the second
		if d.ReplaceStore(strings.NewReader(""), c.size) == nil {
			t.Fatal("nothing has passed for a store")
		}
		after, err := d.Fingerprint(t.Context())
		if before == "" || after != c.want || err != nil || !d.Record().NeedsStore || datadir.Exists(filepath.Join(d.data, copyDir)) {
			t.Errorf("after a copy of %d bytes: %q, %v, %+v", c.size, after, err, d.Record())
		}
	}
}

func TestTheStoresToolsLeaveTheClustersFilesAlone(t *testing.T) {
	d := joined(t)
	d.Close()
	var report strings.Builder
	must(t, offline.Verify(d.data, &report))
	must(t, offline.Dump(d.data, &report, false))
	if needed, err := migrate.Needed(d.data); needed || err != nil {
		t.Errorf("a migration is needed: %v, %v", needed, err)
	}
	must(t, os.WriteFile(filepath.Join(d.data, wal.EndFile), []byte("damage"), 0o600))
	if offline.Verify(d.data, &report) == nil {
		t.Fatal("there is nothing to repair")
	}
	must(t, offline.Repair(d.data, &report))
	must(t, offline.Verify(d.data, &report))
	again, err := Open(d.data, "a:1")
	must(t, err)
	if again.Close(); again.Record() != d.Record() {
		t.Errorf("after a repair the record is %+v", again.Record())
	}
}
