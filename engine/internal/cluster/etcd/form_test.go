package etcd

import (
	"errors"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/weirmq/weir/engine/internal/cluster/member"
	"github.com/weirmq/weir/engine/internal/cluster/port"
)

func TestEmptyNodesFormInAnyOrder(t *testing.T) {
	t.Parallel()
	for _, order := range [][3]int{{0, 1, 2}, {2, 1, 0}} {
		t.Run("", func(t *testing.T) {
			t.Parallel()
			rigs := newRigs(t)
			last := rigs[order[2]]
			for _, i := range order[:2] {
				rigs[i].start()
				rigs[i].awaitLine("cannot talk to a peer", last.opts.Listen, "connection refused")
			}
			early := rigs[order[0]]
			early.awaitLine("it forms only when every peer answers")
			if count := early.lines("cannot talk to a peer", last.opts.Listen); count != 1 || early.ID() != 0 {
				t.Errorf("without a peer it has the cluster %d, and has said so %d times", early.ID(), count)
			}
			last.start()
			for _, r := range rigs {
				must(t, <-r.prepared)
				r.awaitVoters(rigs...)
				r.wantStore("made by " + rigs[0].Name())
				if r.ID() == 0 || r.ID() != rigs[0].ID() {
					t.Errorf("the clusters are %d and %d", r.ID(), rigs[0].ID())
				}
			}
			rigs[1].Serve(nil)
			for peer, want := range map[string]int{rigs[1].Name(): http.StatusServiceUnavailable, rigs[2].Name(): http.StatusOK} {
				response, err := (&http.Client{Transport: rigs[0].Peers()}).Get("https://" + peer + member.StorePath)
				must(t, err)
				must(t, response.Body.Close())
				if response.StatusCode != want {
					t.Errorf("got %d, want %d", response.StatusCode, want)
				}
			}
		})
	}
}

func TestTheClusterBeginsWithItsNodesDataThroughRestarts(t *testing.T) {
	t.Parallel()
	rigs := newRigs(t)
	rigs[1].setStore("a backup")
	rigs[2].setStore("a backup")
	for _, r := range rigs {
		r.start()
	}
	// All stop part of the way, wherever each has got to.
	eventually(t, "a node has begun to join", func() bool { return rigs[2].identity() != 0 })
	for _, r := range rigs {
		r.stop()
	}
	for _, r := range startAll(rigs...) {
		r.wantStore("a backup")
	}
	if rigs[1].lines("founds the cluster") != 1 || rigs[2].lines("copying a peer's store") == 0 {
		t.Error("the lowest name with data must be the seed, and its twin take its copy")
	}

	names := append(addresses(t, 1), rigs[0].opts.Peers...)
	stranger := newRig(t, names[0], names)
	stranger.setStore("other data")
	stranger.start()
	wantError(t, <-stranger.prepared, "data of its own", stranger.opts.DataDir)
	stranger.wantUntouched("other data")
}

func TestNodesWithDifferentDataBothRefuse(t *testing.T) {
	t.Parallel()
	rigs := newRigs(t)
	rigs[0].setStore("one")
	rigs[1].setStore("two")
	rigs[0].start()
	rigs[0].awaitLine("waiting for the cluster")
	rigs[1].start()
	wantError(t, <-rigs[1].prepared, "different data", rigs[0].Name())
	rigs[1].stop()
	wantError(t, <-rigs[0].prepared, "different data", rigs[1].Name())
	rigs[0].wantUntouched("one")
	rigs[1].wantUntouched("two")
}

func TestAPeerThatIsSetUpWronglyIsNamed(t *testing.T) {
	t.Parallel()
	names := addresses(t, 7)
	r := newRig(t, names[0], names[:5])

	otherSecret := newRig(t, names[1], names[:5])
	must(t, os.WriteFile(otherSecret.opts.SecretFile, []byte(strings.ToUpper(testSecret)), 0o600))
	otherList := newRig(t, names[2], names[:6])
	otherName := newRig(t, names[3], names[4:])
	otherName.opts.Advertise = names[6]
	otherVersion, err := port.Open(port.Config{Listen: names[4], Name: names[4], Secret: []byte(testSecret), Version: 99, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	otherVersion.Serve(http.NotFoundHandler())
	defer otherVersion.Close()
	for _, each := range []*rig{otherSecret, otherList, otherName, r} {
		each.start()
	}

	r.awaitLine("peer="+names[1], "another secret")
	otherSecret.awaitLine("peer="+names[0], "another secret")
	r.awaitLine("other cluster.peers", "peer="+names[2], names[5])
	r.awaitLine("peer="+names[3], "is named "+names[6])
	response, err := (&http.Client{Transport: r.Peers()}).Get("https://" + names[3] + member.StorePath)
	must(t, err)
	if must(t, response.Body.Close()); response.StatusCode != http.StatusMisdirectedRequest || !response.Close {
		t.Errorf("a request for another node gets %s, and that its connection is closed is %t", response.Status, response.Close)
	}
	r.awaitLine("peer="+names[4], "version 99", "version 1;")
	r.awaitLine("waiting for the cluster")
	if _, err := os.Stat(r.opts.DataDir); len(r.prepared) > 0 || !errors.Is(err, os.ErrNotExist) {
		t.Errorf("it has not gone on waiting with nothing written: %v", err)
	}
}

func TestADirectoryKeepsToItsNameAndItsCluster(t *testing.T) {
	t.Parallel()
	rigs := startAll(newRigs(t)...)
	renamed := rigs[0].opts
	renamed.Listen = rigs[1].Name()
	_, err := Open(renamed)
	wantError(t, err, "stop the process that has it open")
	for _, r := range rigs {
		r.stop()
	}
	_, err = Open(renamed)
	wantError(t, err, "belongs to the node "+rigs[0].Name(), "this one is "+rigs[1].Name())

	stray := rigs[2]
	aside := stray.opts.DataDir + ".old"
	must(t, os.Rename(stray.opts.DataDir, aside))
	rigs[0].wipe()
	rigs[1].wipe()
	startAll(rigs...)
	stray.stop()
	stray.opts.DataDir = aside
	stray.start()
	wantError(t, <-stray.prepared, aside, "another cluster", rigs[0].Name(), rigs[1].Name())
}
