package store

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/wal"
)

func objectName(o record.Object) string { return o.Kind.String() + " " + o.Name }

func (r *rig) wantObjects(when string, want map[string]string) {
	r.t.Helper()
	got := make(map[string]string)
	r.must(r.Objects(func(o record.Object) {
		if _, twice := got[objectName(o)]; twice {
			r.t.Errorf("%s: %s comes twice", when, objectName(o))
		}
		got[objectName(o)] = string(o.Value)
	}))
	if diff := cmp.Diff(want, got); diff != "" {
		r.t.Fatalf("objects %s (-want +got):\n%s", when, diff)
	}
}

// changeObjects puts, replaces and deletes a few, and keeps a model of them.
func (r *rig) changeObjects(random *rand.Rand, model map[string]string) {
	var changes []record.Object
	for range 1 + random.IntN(8) {
		o := record.Object{Kind: record.UserObject + record.ObjectKind(random.IntN(4)), Name: strings.Repeat("n", random.IntN(6))}
		delete(model, objectName(o))
		if random.IntN(3) > 0 {
			o.Value = payload(random.Uint64(), 1+random.IntN(5000))
			model[objectName(o)] = string(o.Value)
		}
		changes = append(changes, o)
	}
	r.must(r.PutObjects(changes...))
}

func TestObjectsOutlastCheckpointsCompactionAndKills(t *testing.T) {
	t.Parallel()
	r, random, model := newRig(t), rand.New(rand.NewPCG(1, 2)), make(map[string]string)
	for step := range 60 {
		r.changeObjects(random, model)
		switch random.IntN(6) {
		case 0:
			r.save()
		case 1:
			r.compact()
		case 2:
			r.kill()
			r.open()
		case 3:
			r.close()
			r.open()
		}
		r.wantObjects(fmt.Sprint("after step ", step), model)
	}
	if first := r.disk.Segments()[0].ID; first == 1 {
		t.Error("objects have kept the first segment from being removed")
	}
}

func TestABackupHasTheObjectsOfItsMoment(t *testing.T) {
	t.Parallel()
	r, random, model := newRig(t), rand.New(rand.NewPCG(3, 4)), make(map[string]string)
	for i := range 20 {
		if r.changeObjects(random, model); i == 15 {
			r.compact()
		}
	}
	r.start()
	dir := t.TempDir()
	r.must(r.Freeze(t.Context(), func(snapshot *checkpoint.Snapshot, segments []wal.Segment) error {
		r.changeObjects(random, make(map[string]string))
		var saved strings.Builder
		_, err := snapshot.WriteTo(&saved)
		r.must(err)
		r.must(os.WriteFile(filepath.Join(dir, checkpoint.FileName), []byte(saved.String()), 0o600))
		for _, segment := range segments {
			data, err := os.ReadFile(filepath.Join(r.dir, wal.SegmentName(segment.ID)))
			r.must(err)
			r.must(os.WriteFile(filepath.Join(dir, wal.SegmentName(segment.ID)), data[:segment.Size], 0o600))
		}
		return snapshot.Close()
	}))
	r.close()
	r.dir = dir
	r.open()
	r.wantObjects("in the backup", model)
}

func TestADamagedObjectStopsTheStart(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.must(r.PutObjects(record.Object{Kind: record.BanObject, Name: "user=stolen", Value: []byte("for ever")}))
	r.save()
	r.damageValue(checkpoint.Objects)
	r.kill()
	if _, err := Open(r.dir, r.opts); !IsDamage(err) {
		t.Errorf("got %v", err)
	}
}

func TestAFullStoreTakesABanAndNoImport(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(o *Options) { o.Space.Free = func() (int64, error) { return o.Space.MinFree / 2, nil } })
	if err := r.PutObjects(record.Object{Kind: record.UserObject, Name: "large", Value: make([]byte, ordinaryObjects)}); !errors.Is(err, ErrFull) {
		t.Errorf("got %v", err)
	}
	r.must(r.Saver(record.BanObject)(map[string][]byte{"user=stolen": []byte("{}")}))
	r.wantObjects("in the full store", map[string]string{"ban user=stolen": "{}"})
}
