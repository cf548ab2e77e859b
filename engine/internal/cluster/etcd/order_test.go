package etcd

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/weirmq/weir/engine/internal/durable/log"
)

func noise(size int) string {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(content) // it cannot fail
	return string(content)
}

func TestAllNodesReadOneOrder(t *testing.T) {
	t.Parallel()
	rigs := startAll(newRigs(t)...)
	proposed := [][]string{
		{"same", "same", "", headMark + "looks like a head 5", noise(partBytes)},
		{"same", noise(partBytes + 1), "b", noise(2 * partBytes)},
		{noise(5*partBytes + 7), "c"},
	}
	type placed struct {
		position uint64
		entry    string
	}
	read := func(r *rig) (order []placed) {
		for after := uint64(0); len(order) == 0 || order[len(order)-1].entry != "end"; {
			position, entry, err := r.Next(r.ctx, after)
			if err != nil || position <= after {
				t.Errorf("after %d: %d, %v", after, position, err)
				break
			}
			order, after = append(order, placed{position, string(entry)}), position
		}
		return order
	}
	// These read as the entries come, and the last node only afterwards.
	orders := make([][]placed, 3)
	var reading, proposing sync.WaitGroup
	for i, r := range rigs {
		if i < 2 {
			reading.Go(func() { orders[i] = read(r) })
		}
		proposing.Go(func() { r.commit(proposed[i]...) })
	}
	proposing.Wait()
	rigs[2].commit("end")
	reading.Wait()
	rigs[2].stop()
	startAll(rigs[2])
	orders[2] = read(rigs[2])
	if !slices.Equal(orders[0], orders[1]) || !slices.Equal(orders[0], orders[2]) {
		t.Fatal("the orders differ")
	}
	owed := map[string]int{}
	for _, entry := range append(slices.Concat(proposed...), "end") {
		owed[entry]++
	}
	for _, p := range orders[0] {
		if _, ok := owed[p.entry]; !ok {
			t.Errorf("nobody proposed the %d bytes at %d", len(p.entry), p.position)
		}
		owed[p.entry]--
	}
	for entry, count := range owed {
		if count > 0 {
			t.Errorf("%.20q of %d bytes is missing", entry, len(entry))
		}
	}
	last := orders[0][len(orders[0])-1].position
	if status := rigs[2].Status(); status.Newest < last || status.Bytes < 8*partBytes {
		t.Errorf("at %d the status is %+v", last, status)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, _, err := rigs[0].Next(ended, last+100); !errors.Is(err, context.Canceled) {
		t.Errorf("beyond the end: %v", err)
	}
	for _, r := range rigs {
		if r.lines("etcd reports") > r.lines("slow fdatasync") {
			t.Errorf("etcd is not quiet")
		}
	}
}

func TestTrimKeepsWhatFollowsAlsoForANodeThatWasFarBehind(t *testing.T) {
	t.Parallel()
	leader, follower, absent := byRole(startAll(newRigs(t)...))
	leader.commit("first")
	first := absent.expect(0, "first")
	absent.stop()
	var filling sync.WaitGroup
	for range 16 { // more than raft keeps, so that it takes a snapshot to catch up
		filling.Go(func() { leader.commit(slices.Repeat([]string{"filler"}, keptEntries/10)...) })
	}
	filling.Wait()
	large := noise(partBytes + 2)
	leader.commit("mark")
	mark := follower.expect(first, "filler", "mark")
	leader.commit(large)
	must(t, follower.Trim(follower.ctx, mark))
	must(t, leader.Trim(leader.ctx, first))
	startAll(absent)
	eventually(t, "the absent node has caught up", func() bool { return absent.Status().Newest > mark })
	absent.commit("last")
	for _, r := range []*rig{leader, follower, absent} {
		r.expect(mark, large, "last")
		for _, after := range []uint64{0, first, mark - 1} {
			if _, _, err := r.Next(r.ctx, after); !errors.Is(err, log.ErrTrimmed) {
				t.Errorf("%s, after %d with %d trimmed: %v", r.Name(), after, mark, err)
			}
		}
	}
}

func TestCommitsOutliveTheLeader(t *testing.T) {
	t.Parallel()
	rigs := startAll(newRigs(t)...)
	leader, follower, other := byRole(rigs)
	follower.commit("before")
	changes := follower.Status().LeaderChanges
	leader.kill()
	killed := time.Now()
	follower.commit("after")
	t.Logf("commits resumed after %v", time.Since(killed))
	other.expect(0, "before", "after")
	eventually(t, "the change is counted", func() bool { return follower.Status().LeaderChanges > changes })

	// A minority confirms nothing, and starts without a peer.
	leader.stop()
	other.stop()
	if err := follower.Propose(follower.ctx, []byte("alone")); err == nil {
		t.Error("a minority has committed")
	}
	follower.stop()
	startAll(follower)
	follower.expect(0, "before", "after")
}

func TestCloseHandsOverTheLeadership(t *testing.T) {
	t.Parallel()
	leader, first, second := byRole(startAll(newRigs(t)...))
	first.commit("a")
	second.commit("b")
	s := leader.server.Load()
	leader.stop()
	if next := s.Lead(); next != first.identity() && next != second.identity() {
		t.Errorf("it has stopped with %x as the leader", next)
	}
	if _, _, err := leader.Next(leader.ctx, 0); err == nil || leader.Err() != nil {
		t.Errorf("after Close, Next gives %v and Err %v", err, leader.Err())
	}
}

func TestLeftoverPartsAreClearedAndMakeNoEntry(t *testing.T) {
	t.Parallel()
	leader, _, _ := byRole(startAll(newRigs(t)...))
	s, entry := leader.server.Load(), []byte(noise(partBytes+3))
	put := func(index int) int64 {
		revision, err := s.putPart(leader.ctx, "given-up", entry, index)
		must(t, err)
		return revision
	}
	has := func() bool {
		part, err := s.get(partKey("given-up", 0), 0, false)
		must(t, err)
		return part.Version > 0
	}
	u, now := &upkeep{server: s}, time.Now()
	begun := put(0)
	u.clearLeftovers(now)
	put(1)
	if u.clearLeftovers(now.Add(2 * leftoverAge)); !has() {
		t.Fatal("a proposal that is under way has been cleared")
	}
	if u.clearLeftovers(now.Add(4 * leftoverAge)); has() {
		t.Fatal("leftovers stay")
	}
	wantError(t, s.putHead(leader.ctx, "given-up", len(entry), begun), "cleared")
	put(0) // a repeat that comes late
	wantError(t, s.putHead(leader.ctx, "given-up", len(entry), begun), "cleared")
	leader.commit("only")
	leader.expect(0, "only")
}

func TestAFullLogTakesEntriesAgainOnceTrimmed(t *testing.T) {
	t.Parallel()
	rigs := newRigs(t)
	for _, r := range rigs {
		r.quota = 2 << 20
	}
	leader, follower, _ := byRole(startAll(rigs...))
	filler := []byte(noise(128 << 10))
	eventually(t, "the log is full", func() bool {
		return leader.Propose(leader.ctx, filler) != nil && len(leader.server.Load().Alarms()) > 0
	})
	leader.awaitLine("the cluster's log is full")
	mark := leader.Status().Newest
	must(t, leader.Trim(leader.ctx, mark))
	follower.commit("again")
	eventually(t, "the file has shrunk", func() bool { return leader.server.Load().Backend().Size() < leader.quota/2 })
	follower.expect(mark, "again")
}
