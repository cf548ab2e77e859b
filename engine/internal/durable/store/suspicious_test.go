package store

import (
	"errors"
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
			r.replica = &Replica{Replaces: func(uint64) bool { return true }}
			r.checkpoints = suspicious{r.checkpoints, r.Store}
			if err := c.use(r, away); !errors.Is(err, ErrDamaged) || !errors.Is(r.log.Err(), ErrDamaged) {
				t.Errorf("got %v, and the log has %v", err, r.log.Err())
			}
			_ = r.Close() // with the same error
			r.Store = nil
		})
	}
}
