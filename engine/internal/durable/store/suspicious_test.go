package store

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/stream"
)

func TestANodeReadsPastNoDamageInItsCheckpoint(t *testing.T) {
	t.Parallel()
	page := func(r *rig, session uint64) error {
		_, err := r.ReadPages([]Request{{Session: session, Range: stream.Range{Through: stream.Open}, Most: 1000}})
		return err
	}
	for name, c := range map[string]struct {
		table checkpoint.Table
		use   func(r *rig, session uint64) error
	}{
		"a page with its postings": {checkpoint.Postings, page},
		"a page with its entries":  {checkpoint.Catalog, page},
		"bodies": {checkpoint.Catalog, func(r *rig, _ uint64) error {
			_, err := r.Read([]uint64{1})
			return err
		}},
		"a change": {checkpoint.Catalog, func(r *rig, _ uint64) error {
			return r.checkpoints.Update(func(w checkpoint.Writer) error {
				w.Scan(checkpoint.Catalog, checkpoint.Key{}, func(checkpoint.Key, []byte, bool) bool { return true })
				return nil
			})
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			away, _ := r.sparse()
			r.save()
			r.damageValue(c.table)
			r.wantReplaced(func() error { return c.use(r, away) })
		})
	}
}

func TestNoReadPassesSilentlyOverABlockWhoseKeyIsDamaged(t *testing.T) {
	t.Parallel()
	const last = 2004 // and the bit that flip changes makes it 2000
	for table, lowestByte := range map[checkpoint.Table]int{checkpoint.Catalog: 7, checkpoint.Postings: 15} {
		for _, way := range []string{"node", "page", "list"} {
			r := newRig(t)
			request := Request{Session: r.subscriber("t"), Range: stream.Range{After: 2000, Through: stream.Open}, Most: 1000}
			r.publish(last, 20, "t")
			r.save()
			values := r.savedIn(table)
			data, err := os.ReadFile(filepath.Join(r.dir, checkpoint.FileName))
			r.must(err)
			const keyAndChecksum = 24
			r.flip(checkpoint.FileName, int64(bytes.LastIndex(data, values[len(values)-1])-keyAndChecksum+lowestByte))
			read := func() (err error) {
				if way == "list" {
					_, err = r.List(request)
				} else {
					_, err = r.ReadPages([]Request{request})
				}
				return err
			}
			if way == "node" {
				r.wantReplaced(read)
				continue
			}
			if r.must(errors.Join(read(), read())); r.lines(damagedCheckpoint) != 1 || r.Damaged() != 1 {
				t.Errorf("%s, %s: %d are counted, and the log has\n%s", table, way, r.Damaged(), &r.logged)
			}
		}
	}
}

func TestANodeThatIsReplacedAsksForNoRepair(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.wantReplaced(func() error {
		return r.scrub.unlessDamage(r.checkpoints.View(func(checkpoint.Reader) error { return &checkpoint.DamageError{Cause: "a page"} }))
	})
	if r.lines(damagedCheckpoint) != 0 {
		t.Errorf("the log has\n%s", &r.logged)
	}
}

// wantReplaced makes the store a node's, which a use must then end. It closes the store.
func (r *rig) wantReplaced(use func() error) {
	r.t.Helper()
	asked := 0
	r.Replicate(Replica{Replaces: func(uint64) bool {
		asked++
		return true
	}})
	if err := use(); !errors.Is(err, ErrDamaged) || !errors.Is(r.log.Err(), ErrDamaged) || asked != 1 {
		r.t.Errorf("got %v after %d questions, and the log has %v", err, asked, r.log.Err())
	}
	_ = r.Close() // with the same error
	r.Store = nil
}
