package sim

// A proposal can fail, or end so that the broker cannot tell whether it was written. The log takes
// the first error as final. The broker here is left running for a while after it, as a real one is
// until its supervisor acts, and must acknowledge nothing that the next start does not find.

import (
	"errors"

	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/durable/record"
)

var errDisk = errors.New("the disk has failed")

// A fault is how the disk is going to fail. The broker gets the same error from each.
type fault int

const (
	noFault fault = iota
	// writeRefused writes nothing, and writeInDoubt some or all of the records.
	writeRefused
	writeInDoubt
	// syncInDoubt may or may not make the records durable.
	syncInDoubt
	// checkpointInDoubt may or may not make a checkpoint durable.
	checkpointInDoubt
	// checkpointRefused is one lack of room, which is not final.
	checkpointRefused
)

// breakDisk has one of the next writes or syncs fail.
func (w *world) breakDisk() {
	if d := w.disk; w.diskMayFail && !d.failed {
		d.fault, d.share = pick(w.rand, writeRefused, writeInDoubt, syncInDoubt, checkpointInDoubt), pick(w.rand, 0, 0.5, 1)
		if w.profile.mayClose && oneIn(w.rand, 2) {
			d.fault, w.profile.allowed[drop.StoreMinFree] = checkpointRefused, true
		}
		w.tracef("the disk gets fault %d, with a share of %v", d.fault, d.share)
	}
}

// perhapsFailSync now and then has the sync fail that follows the write under way.
func (w *world) perhapsFailSync() {
	if d := w.disk; w.diskMayFail && d.fault == noFault && oneIn(w.rand, 30) {
		d.fault, d.share = syncInDoubt, pick(w.rand, 0.0, 1)
		w.tracef("the next sync will fail, with a share of %v", d.share)
	}
}

// mendDisk takes back a fault that has not struck, and restarts the broker after one that has.
func (w *world) mendDisk() {
	w.diskMayFail, w.disk.fault = false, noFault
	if w.disk.failed {
		w.cutPower()
	}
}

// recoveringFromFault notes what has become of the proposals that ended with the disk's error.
func (w *world) recoveringFromFault(kept int) {
	d := w.disk
	inDoubt := d.failedWith != writeRefused && d.Written() > d.doubtFrom
	w.count(proposalFailed, d.failedWith == writeRefused)
	w.count(unknownProposalKept, inDoubt && kept == d.Written())
	w.count(unknownProposalLost, inDoubt && kept <= d.doubtFrom)
	for _, r := range d.Items()[d.doubtFrom:kept] {
		decoded, _ := w.decoder.Decode(r.Head) // recovery reports an error
		if p, ok := decoded.(*record.Publish); ok && p.Received.Session != 0 {
			if m := w.messageOf(payloadOf(&p.Body, r.Cargo)); m != nil {
				m.keptUnknowingly = true
			}
		}
	}
	d.failed, d.fault = false, noFault
}

// fail makes the armed fault strike. Like a wal.Log, the handle is of no use after that.
func (d *disk) fail() error {
	if !d.failed {
		d.failed, d.failedWith, d.doubtFrom = true, d.fault, d.Durable()
	}
	return errDisk
}
