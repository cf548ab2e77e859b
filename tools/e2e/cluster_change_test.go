package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/weirmq/weir/tools/internal/workload"
)

func TestClusterTakesAWipedNodeBackBehindATrimmedLog(t *testing.T) {
	t.Parallel()
	const count = 520 // more entries than etcd keeps of its own log
	nodes := startNodes(newNodes(t, 3)...)
	nodes[0].deposit(count)
	// A restart saves all, and frees the log that is kept for a minute after a copy of the store.
	stopNodes(nodes...)
	startNodes(nodes...)
	for _, n := range nodes {
		eventually(t, "etcd has recorded a trim", func() bool {
			time.Sleep(100 * time.Millisecond) // each look reads the whole file
			database, err := os.ReadFile(filepath.Join(n.dir, "cluster/member/snap/db"))
			check(t, err)
			return bytes.Contains(database, []byte("finishedCompactRev"))
		})
	}
	wiped := nodes[0]
	wiped.kill()
	check(t, os.RemoveAll(wiped.dir))
	startNodes(wiped)
	wiped.says("copying a peer's store")
	stopNodes(nodes[1]) // so that its vote is needed
	wiped.collect("first", count)
}

func TestClusterGrowsToFiveAndLosesOne(t *testing.T) {
	t.Parallel()
	nodes := newNodes(t, 5)
	for _, n := range nodes[:3] {
		n.peers = n.peers[:3]
	}
	startNodes(nodes[:3]...)
	nodes[0].deposit(5)
	startNodes(nodes[3:]...)
	nodes[3].ctl("cluster", "status").prints(namesOf(nodes)...)

	nodes[4].ctl("cluster", "remove", nodes[0].name).prints()
	nodes[0].exitsSaying("removed from its cluster")
	launchNodes(nodes[0])
	nodes[0].exitsSaying("removed from its cluster")
	stopNodes(nodes[1]) // three of four remain, and both new ones are needed
	collectOnEach(nodes[2:], 5)
}

func TestClusterRollingRestartUnderLoadLosesNothing(t *testing.T) {
	t.Parallel()
	nodes := startNodes(newNodes(t, 3)...)
	clients, err := workload.Start(workload.Options{Nodes: []string{nodes[0].mqtt, nodes[1].mqtt, nodes[2].mqtt}, Seed: 1, Pause: 30 * time.Millisecond})
	check(t, err)
	defer clients.Close()
	awaitAcks := func() {
		since := clients.Now()
		for i := range nodes {
			eventually(t, "each node acknowledges", func() bool { return clients.FirstAck(i, since) != 0 })
		}
	}
	for _, n := range nodes {
		awaitAcks()
		if n.ctl("cluster", "drain").prints(); n.isReady() {
			t.Errorf("%s is ready after a drain", n.name)
		}
		stopNodes(n)
		launchNodes(n)
		n.ctl("ready", "--wait").prints()
	}
	awaitAcks()
	h, err := clients.Finish()
	if violations := h.Check(); len(violations) > 0 || err != nil {
		t.Errorf("%v; %d violations: %v", err, len(violations), violations[:min(10, len(violations))])
	}
}
