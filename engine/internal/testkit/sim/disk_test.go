package sim

import (
	"cmp"
	"errors"
	"syscall"

	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/testkit/memcheckpoint"
	"github.com/weirmq/weir/engine/internal/testkit/memdisk"
	"github.com/weirmq/weir/wal"
)

// A disk is a log and a checkpoint, which outlive a broker.
type disk struct {
	*memdisk.Disk
	// saved is the checkpoint. While its last update is in doubt, former is the one before.
	saved, former *memcheckpoint.Store

	// lazy makes Sync return while its records are not yet durable.
	lazy bool

	// fault is going to strike, and to write or sync this share of the records first.
	fault fault
	share float64
	// failed says that the fault failedWith has struck, when doubtFrom records were durable.
	failed     bool
	failedWith fault
	doubtFrom  int
}

// openLog is one broker's handle on the log. It implements store.Disk.
type openLog struct {
	*disk
	world *world
	gates *gates
}

func (l *openLog) AppendItems(items []wal.Item, c wal.Compression, places []wal.Place) (_ []wal.Place, _ wal.Position, err error) {
	if err := l.gates.pass(appendGate(c)); err != nil {
		return places, wal.Position{}, err
	}
	switch {
	case l.failed || l.fault == writeRefused:
		return places, wal.Position{}, l.fail()
	case l.fault == writeInDoubt:
		items, err = items[:max(1, int(l.share*float64(len(items))))], l.fail()
	}
	l.world.appended(items, l.Written())
	places, end := l.Write(items, places)
	return places, end, err
}

func appendGate(c wal.Compression) string {
	if c == wal.Dense {
		return "copy"
	}
	return "append"
}

func (l *openLog) Sync() error {
	covered := l.Written()
	if err := l.gates.pass("sync"); err != nil {
		return err
	}
	if l.failed {
		return errDisk
	}
	if l.fault == syncInDoubt {
		err := l.fail()
		l.SyncFirst(l.Durable() + int(l.share*float64(max(0, covered-l.Durable()))))
		return err
	}
	if l.lazy {
		covered -= 4
	}
	l.SyncFirst(covered)
	return nil
}

func (l *openLog) ReadItems(places []wal.Place, visit func(int, wal.Item, error)) error {
	if err := l.gates.pass("read"); err != nil {
		return err
	}
	for _, place := range places {
		if !l.gates.open.Load() {
			l.world.count(readDuringRemoval, l.world.vacating[place.Segment])
		}
	}
	return l.Disk.ReadItems(places, visit)
}

func (l *openLog) Segments() []wal.Segment {
	_ = l.gates.pass("segments") // what follows fails
	return l.Disk.Segments()
}

// Remove takes two steps, so that a power cut can leave some of the segments.
func (l *openLog) Remove(segments ...uint64) error {
	for _, part := range [][]uint64{segments[len(segments)/2:], segments[:len(segments)/2]} {
		if err := l.gates.pass("remove"); err != nil {
			return err
		}
		if l.failed { // it syncs first
			return errDisk
		}
		oldest := l.Disk.Segments()[0].ID
		if err := l.Disk.Remove(part...); err != nil {
			return err
		}
		l.world.count(youngerSegmentRemoved, len(part) > 0 && l.Has(oldest))
	}
	return nil
}

// openCheckpoint is one broker's handle on the checkpoint. It implements checkpoint.Store.
type openCheckpoint struct {
	*memcheckpoint.Store
	disk  *disk
	gates *gates
}

func (c *openCheckpoint) View(read func(checkpoint.Reader) error) error {
	if err := c.gates.pass("view"); err != nil {
		return err
	}
	return cmp.Or(c.Store.View(read), c.gates.pass("viewed"))
}

// Update shows its changes to readers a step before they are durable.
func (c *openCheckpoint) Update(write func(checkpoint.Writer) error) error {
	d := c.disk
	switch err := c.gates.pass("update"); {
	case err != nil:
		return err
	case d.failed:
		return errDisk
	case d.fault == checkpointRefused:
		d.fault = noFault
		return syscall.ENOSPC
	}
	d.former = c.Clone()
	if err := cmp.Or(c.Store.Update(write), c.gates.pass("updated")); err != nil {
		return err
	}
	if d.fault == checkpointInDoubt {
		return errors.Join(checkpoint.ErrFinal, d.fail())
	}
	d.former = nil
	return nil
}
