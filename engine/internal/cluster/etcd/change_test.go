package etcd

import (
	"bytes"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"go.etcd.io/etcd/api/v3/version"
	"go.etcd.io/etcd/client/pkg/v3/types"
	"go.etcd.io/etcd/server/v3/etcdserver/api/rafthttp"
	"go.etcd.io/etcd/server/v3/storage/datadir"

	"github.com/weirmq/weir/engine/internal/cluster/member"
)

func TestAWipedNodeRejoinsAsNewBehindATrimmedLog(t *testing.T) {
	t.Parallel()
	rigs := startAll(newRigs(t)...)
	wiped, follower, _ := byRole(rigs)
	follower.commit("trimmed", "mark", "kept")
	mark := follower.expect(0, "trimmed", "mark")
	must(t, follower.Trim(follower.ctx, mark))
	old, store := wiped.identity(), wiped.store()
	wiped.wipe()
	startAll(wiped)
	if wiped.identity() == old {
		t.Fatal("it has taken its old identity")
	}
	wiped.wantStore(store)

	// A stale peer still writes to the old identity, and would take 403 for its own removal. etcd means to
	// answer that, and only by accident does not. If a later release does, raftWriter must hide it.
	request, err := http.NewRequest(http.MethodPost, scheme+wiped.Name()+rafthttp.RaftPrefix, nil)
	must(t, err)
	request.Header.Set("X-Server-Version", version.Version)
	request.Header.Set("X-Etcd-Cluster-ID", types.ID(wiped.ID()).String())
	response, err := follower.Peers().RoundTrip(request)
	must(t, err)
	must(t, response.Body.Close())
	if response.StatusCode != http.StatusInternalServerError {
		t.Errorf("a message for another identity gets %s", response.Status)
	}

	follower.stop() // so that its vote is needed
	wiped.commit("new")
	wiped.expect(mark, "kept", "new")
}

func TestAWipedNodeAndAStalePeerDoNotForgetWhatWasAcknowledged(t *testing.T) {
	t.Parallel()
	rigs := startAll(newRigs(t)...)
	holder, wiped, stale := byRole(rigs)
	stale.stop()
	holder.commit("acknowledged")
	wiped.wipe()
	holder.stop()
	startAll(stale)
	wiped.start()
	wiped.awaitLine("no leader that could admit this node", stale.Name())
	if stale.Propose(stale.ctx, []byte("lost")) == nil || stale.Status().Leader != "" || wiped.ID() != 0 {
		t.Fatal("the two have made a majority")
	}
	startAll(holder)
	must(t, <-wiped.prepared)
	for _, r := range rigs {
		r.expect(0, "acknowledged")
		must(t, r.Err())
	}
}

func TestGrowToFiveAndRemove(t *testing.T) {
	t.Parallel()
	names := addresses(t, 6)
	var rigs []*rig
	for i, name := range names[:5] {
		rigs = append(rigs, newRig(t, name, names[:3+i/3*2]))
	}
	startAll(rigs[:3]...)
	rigs[0].commit("three")
	startAll(rigs[3:]...)
	rigs[0].awaitVoters(rigs...)
	rigs[4].expect(0, "three")
	rigs[4].awaitLine("other cluster.peers", "peer="+names[0])

	if err := rigs[0].Remove(rigs[0].ctx, "nobody:1"); !errors.Is(err, member.ErrNoNode) {
		t.Errorf("removing a stranger: %v", err)
	}
	// The first has been the leader, and is asked to remove itself.
	must(t, rigs[0].Remove(rigs[0].ctx, names[0]))
	select {
	case <-rigs[0].Done():
	case <-rigs[0].ctx.Done():
	}
	if _, _, err := rigs[0].Next(rigs[0].ctx, 100); !errors.Is(err, ErrRemoved) || !errors.Is(rigs[0].Err(), ErrRemoved) {
		t.Fatalf("a removed node has the errors %v and %v", err, rigs[0].Err())
	}
	rigs[1].awaitVoters(rigs[1:]...)

	rigs[4].stop()
	rigs[1].commit("four")
	rigs[2].expect(0, "three", "four")
	rigs[3].expect(0, "three", "four")
	must(t, rigs[1].Remove(rigs[1].ctx, names[4]))
	rigs[3].stop()
	rigs[1].commit("two of three")
	err := rigs[1].Remove(rigs[1].ctx, names[2])
	if wantError(t, err, names[3]); !errors.Is(err, member.ErrUnsafe) {
		t.Errorf("removing one of the last two: %v", err)
	}
	// One knows of its removal, and the other was down.
	for _, r := range []*rig{rigs[0], rigs[4]} {
		r.stop()
		r.start()
		if err := <-r.prepared; !errors.Is(err, ErrRemoved) {
			t.Errorf("%s starts again with %v", r.Name(), err)
		}
	}

	// One of three is gone for good, and its successor has another address.
	successor := newRig(t, names[5], []string{names[1], names[2], names[5]})
	successor.start()
	successor.awaitLine("has not admitted this node", "weir ctl cluster remove")
	must(t, rigs[1].Remove(rigs[1].ctx, names[3]))
	must(t, <-successor.prepared)
	successor.expect(0, "three", "four", "two of three")
}

func TestADiscardedStoreStaysUntilThereIsADonor(t *testing.T) {
	t.Parallel()
	rigs := startAll(newRigs(t)...)
	r, identity := rigs[0], rigs[0].identity()
	rigs[1].Serve(nil)
	rigs[2].Serve(nil)
	r.setStore("behind")
	r.DiscardStore()
	r.stop()
	r.start()
	r.awaitLine("needs a copy of the store")
	r.wantStore("behind")
	rigs[2].setStore("fresh")
	rigs[2].prepare()
	must(t, <-r.prepared)
	if r.wantStore("fresh"); r.identity() != identity {
		t.Error("it has given up its identity too")
	}
}

func TestDiscardAllWaitsForAMajorityWithoutTheNode(t *testing.T) {
	t.Parallel()
	r, follower, absent := byRole(startAll(newRigs(t)...))
	old, store := r.identity(), r.store()
	absent.stop()
	r.setStore("wrong")
	r.DiscardAll()
	r.prepare()
	r.awaitLine("keeps them until a majority without it is running", absent.Name())
	follower.commit("with its vote")
	if r.wantStore("wrong"); r.identity() != old {
		t.Fatal("it has wiped its files")
	}
	startAll(absent)
	must(t, <-r.prepared)
	if r.wantStore(store); r.identity() == old {
		t.Fatal("it has kept its identity")
	}
	r.expect(0, "with its vote")
	must(t, r.Err())
}

func TestANodeWithDamagedFilesRejoinsByItself(t *testing.T) {
	t.Parallel()
	edit := func(pattern string, change func(content []byte)) error {
		paths, _ := filepath.Glob(pattern) // the pattern is valid
		content, err := os.ReadFile(paths[0])
		change(content)
		return errors.Join(err, os.WriteFile(paths[0], content, 0o600))
	}
	for name, damage := range map[string]func(dir string) error{
		"a bit of the log": func(dir string) error {
			return edit(filepath.Join(datadir.ToWALDir(dir), "*.wal"), func(content []byte) { content[bytes.Index(content, []byte("an entry"))] ^= 1 })
		},
		"the pages of the database": func(dir string) error {
			return edit(datadir.ToBackendFileName(dir), func(content []byte) { clear(content[2*os.Getpagesize():]) })
		},
		"no files":                   func(dir string) error { return os.RemoveAll(datadir.ToMemberDir(dir)) },
		"starts that end in a crash": func(dir string) error { return os.WriteFile(filepath.Join(dir, "starts"), []byte(".."), 0o600) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			leader, r, _ := byRole(startAll(newRigs(t)...))
			r.commit("an entry", "another")
			old := r.identity()
			r.stop()
			must(t, damage(r.dir.Path()))
			startAll(r)
			if r.identity() == old {
				t.Fatal("it has kept its identity")
			}
			r.wantStore(leader.store())
			r.expect(0, "an entry", "another")
		})
	}
}

func TestAFailureOfEtcdEndsTheMemberAndNotTheProcess(t *testing.T) {
	t.Parallel()
	r, follower, _ := byRole(startAll(newRigs(t)...))
	follower.commit("before")
	go r.server.Load().Logger().Fatal("out of order")
	_, _, err := r.Next(r.ctx, 100)
	wantError(t, err, "out of order")
	<-r.Done()
	wantError(t, r.Err(), "out of order", "rejoins as new")
	follower.commit("after")
	if !r.dir.Record().Damaged {
		t.Error("its next start would use the same files")
	}
}
