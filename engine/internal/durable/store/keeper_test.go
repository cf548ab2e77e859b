package store

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/wal"
)

// failing is a checkpoint whose Updates are rolled back with an error, as often as it is told.
type failing struct {
	checkpoint.Store
	cause          error
	left, failures atomic.Int64
}

func (r *rig) failCheckpoints(cause error, times int64) *failing {
	f := &failing{Store: r.checkpoints, cause: cause}
	f.left.Store(times)
	r.checkpoints = f
	return f
}

func (f *failing) Update(write func(checkpoint.Writer) error) error {
	return f.Store.Update(func(w checkpoint.Writer) error {
		if err := write(w); err != nil || f.left.Add(-1) < 0 {
			return err
		}
		f.failures.Add(1)
		return f.cause
	})
}

// settle takes the keeper's steps for as long as it wakes itself.
func (r *rig) settle() {
	r.t.Helper()
	r.flush()
	for range 20 {
		r.keeper.cleanFrom = r.keeper.savedAt
		if !r.keeper.survives(r.keeper.step(true)) {
			r.t.Fatal(r.log.Err())
		}
		select {
		case <-r.keeper.woken:
		default:
			return
		}
	}
	r.t.Fatal("the keeper never comes to rest")
}

func TestAFullStoreRefusesAndThenTakesMessagesAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(o *Options) { o.Space.MaxBytes = 2 << 20 })
	away, sent := r.subscriber("t"), 0
	for ; r.Admit(32<<10) == drop.None; sent++ {
		r.publish(1, 32<<10, "t")
		r.settle()
		if r.IsBehind() || sent > 64 {
			t.Fatalf("after %d messages the store has %d bytes, and does not refuse", sent, r.Size())
		}
	}
	if overgrown := r.Overgrown(); sent < 50 || overgrown == nil || !overgrown.Sessions[away] {
		t.Fatalf("%d messages were taken, and the overgrown are %v", sent, overgrown)
	}
	r.wantIntact(away, sent)

	// A backup keeps the room from being freed, and nothing but its end says that it now can be.
	r.keeper.frozen.Add(1)
	r.add(&record.End{Session: away})
	r.settle()
	if r.IsBehind() || r.Admit(32<<10) != drop.StoreMaxBytes {
		t.Fatalf("the frozen store has %d bytes, and does not refuse", r.Size())
	}
	r.keeper.frozen.Add(-1)
	r.settle()
	if passes, _ := r.Compactions(); r.Refusing() != drop.None || r.Size() > 512<<10 || passes != 1 {
		t.Errorf("after %d compactions the store has %d bytes, and refuses for %v", passes, r.Size(), r.Refusing())
	}
}

func TestAClustersNodeTakesOnlyItsShareOfTheReserve(t *testing.T) {
	t.Parallel()
	const reserve = 9 << 20
	r := newRig(t, func(o *Options) {
		o.Space = Space{MinFree: 2 * reserve, Free: func() (int64, error) { return 2 * reserve, nil }}
	})
	for peers, share := range map[int]int{0: reserve, 2: reserve / 9, 4: reserve / 15} {
		r.SetPeers(peers, 0)
		if r.AdmitToReserve(share-100) != drop.None || r.AdmitToReserve(share+100) != drop.StoreMinFree {
			t.Errorf("with %d peers its share is not %d bytes", peers, share)
		}
	}
}

func TestPublishersAreRefusedWhileNoCheckpointCanBeWritten(t *testing.T) {
	t.Parallel()
	for _, cause := range []error{syscall.ENOSPC, syscall.EMFILE} {
		t.Run(cause.Error(), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, func(o *Options) { o.TailBytes = smallestSegment })
			f, away := r.failCheckpoints(cause, 1000), r.subscriber("t")
			r.start()
			r.publish(100, 1000, "t")
			r.await("a checkpoint fails", func() bool { return f.failures.Load() > 0 })
			r.publish(300, 1000, "t")
			r.await("messages are refused, and nobody waits", func() bool { return r.Admit(1) == drop.StoreMinFree && !r.IsBehind() })
			r.wantIntact(away, 400)
			f.left.Store(0)
			r.await("messages are taken", func() bool { return r.Admit(1) == drop.None && !r.IsBehind() })
			r.close()
			r.open()
			r.flush()
			r.wantIntact(away, 400)
		})
	}
}

func TestACheckpointWithoutRoomRemovesDeadSegments(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.publish(40, 10_000, "nobody")
	away := r.subscriber("t")
	_, err := r.keeper.sweep(true)
	r.must(err)
	r.publish(3, 10, "t")
	r.failCheckpoints(syscall.ENOSPC, 1)
	r.save()
	if n := len(r.disk.Segments()); n != 1 {
		t.Errorf("%d segments are left", n)
	}
	r.kill()
	r.open()
	r.flush()
	r.wantIntact(away, 3)
}

func TestNoCheckpointFollowsOneThatAStopCutShort(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	away := r.subscriber("t")
	r.publish(10, 100, "t")
	r.failCheckpoints(syscall.ENOSPC, 1)
	close(r.keeper.stop)
	for range 2 { // the second would find room
		if err := r.keeper.checkpoint(nil); !errors.Is(err, log.ErrStopped) {
			t.Fatalf("the checkpoint ends with %v", err)
		}
		r.publish(10, 100, "t")
	}
	r.close()
	r.open()
	r.flush()
	r.wantIntact(away, 30)
}

// sparse leaves a session with one message in ten, over many segments.
func (r *rig) sparse() (session uint64, messages int) {
	session = r.subscriber("t")
	r.publish(2000, 2000, "t", "u", "u", "u", "u", "u", "u", "u", "u", "u")
	return session, 200
}

func TestACheckpointThatFallsBackAfterACompactionLosesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	away, messages := r.sparse()
	r.compact()
	r.kill()
	data, err := os.ReadFile(filepath.Join(r.dir, checkpoint.FileName))
	r.must(err)
	const pageSize, transaction = 4096, 64
	newest := int64(0)
	if binary.NativeEndian.Uint64(data[pageSize+transaction:]) > binary.NativeEndian.Uint64(data[transaction:]) {
		newest = pageSize
	}
	r.flip(checkpoint.FileName, newest+transaction)
	r.open()
	r.flush()
	r.wantIntact(away, messages)
}

func TestALongCompactionTakesCheckpointsBehindItsCopies(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(o *Options) { o.TailBytes = smallestSegment })
	away, messages := r.sparse()
	r.compact()
	if _, rewritten := r.Compactions(); rewritten < 5*smallestSegment {
		t.Fatalf("only %d bytes were copied", rewritten)
	}
	var tail int64
	for _, segment := range r.disk.Segments() {
		if segment.ID >= r.keeper.saved.Segment {
			tail += segment.Size
		}
	}
	if tail -= r.keeper.saved.Offset; tail > 2*smallestSegment {
		t.Errorf("a start would read %d bytes", tail)
	}
	r.wantIntact(away, messages)
}

func TestCompactionLeavesTheLastOfTheDiskAlone(t *testing.T) {
	t.Parallel()
	var free atomic.Int64
	r := newRig(t, func(o *Options) { o.Space.Free = func() (int64, error) { return free.Load(), nil } })
	away, messages := r.sparse()
	if err := r.keeper.clean(true); !errors.Is(err, ErrNoRoom) {
		t.Fatalf("the compaction ends with %v", err)
	}
	r.settle()
	free.Store(1 << 30)
	r.settle()
	if r.Size() > 2<<20 {
		t.Errorf("with room again, the store stays at %d bytes", r.Size())
	}
	r.wantIntact(away, messages)
}

func TestCompactWaitsForABackup(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.sparse()
	compacted := make(chan error, 1)
	r.keeper.cleanFrom = r.keeper.savedAt.AddDate(1, 0, 0)
	r.start()
	r.must(r.Freeze(t.Context(), func(snapshot *checkpoint.Snapshot, segments []wal.Segment) error {
		go func() { compacted <- r.Compact(t.Context()) }()
		hasty, cancel := context.WithTimeout(t.Context(), 3*thawPoll)
		defer cancel()
		if err := r.Compact(hasty); !errors.Is(err, context.DeadlineExceeded) || len(r.disk.Segments()) != len(segments) {
			t.Errorf("a compaction ends with %v, and leaves %d of %d segments", err, len(r.disk.Segments()), len(segments))
		}
		return snapshot.Close()
	}))
	r.must(<-compacted)
	if r.Size() > 1<<20 {
		t.Errorf("the store has %d bytes", r.Size())
	}
}

func TestTheStreamsOfAFleetAreTrimmedInTurns(t *testing.T) {
	t.Parallel()
	const devices = 1500
	r := newRig(t, func(o *Options) { o.Space = Space{} })
	var sessions []uint64
	var own []string
	for i := range devices {
		own = append(own, fmt.Sprint(i))
		sessions = append(sessions, r.subscriber(own[i]))
	}
	for range 6 { // each checkpoint seals the open blocks of only some
		r.publish(7*devices, 0, own...)
		r.save()
	}
	r.wantIntact(sessions[devices-1], 42)
	for _, session := range sessions {
		r.add(&record.End{Session: session})
	}
	r.flush()
	r.close()
	r.open()
	if !r.state.Untrimmed() {
		t.Fatal("one checkpoint has trimmed them all")
	}
	r.compact()
	if live := r.keeper.catalog.Live(); live != 0 || r.state.Untrimmed() {
		t.Errorf("%d bytes are still live", live)
	}
}

func TestBacklogsAreJudgedAmongManySessions(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(o *Options) { o.Space.MaxBytes = 16 << 20 })
	for range 2 * judgedAtOnce {
		r.subscriber("quiet")
	}
	away := r.subscriber("t")
	r.start()
	r.must(r.Compact(t.Context()))
	r.publish(int(14<<20-r.Size())/100_000, 100_000, "t")
	r.await("a backlog is overgrown", func() bool { return r.Overgrown() != nil })
	if found := r.Overgrown().Sessions; len(found) != 1 || !found[away] {
		t.Errorf("%d sessions are overgrown", len(found))
	}
}
