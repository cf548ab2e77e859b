package e2e

import (
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weirmq/weir/tools/internal/weirproc"
)

// A node is a broker of a cluster. It keeps its addresses from one run to the next.
type node struct {
	*broker
	name, mqtt, admin string
	peers             []string
	secret            string
}

// newNodes returns some that list each other, and have yet to run.
func newNodes(t *testing.T, count int) (nodes []*node) {
	t.Helper()
	for range count {
		nodes = append(nodes, &node{
			broker: &broker{t: t, dir: filepath.Join(t.TempDir(), "data")},
			name:   "127.0.0.1:" + reservePort(t), mqtt: "127.0.0.1:" + reservePort(t), admin: "127.0.0.1:" + reservePort(t),
			secret: "the secret that the nodes of this test share",
		})
	}
	for _, n := range nodes {
		n.peers = namesOf(nodes)
	}
	return nodes
}

func namesOf(nodes []*node) (names []string) {
	for _, n := range nodes {
		names = append(names, n.name)
	}
	return names
}

// launchNodes waits for none.
func launchNodes(nodes ...*node) {
	for _, n := range nodes {
		secretFile := filepath.Join(n.t.TempDir(), "secret")
		saveFile(n.t, secretFile, n.secret)
		n.run(weirproc.Command{Binary: binary, Args: []string{
			"--set", "cluster.listen=" + n.name, "--set", "cluster.peers=" + strings.Join(n.peers, ","), "--set", "cluster.secret_file=" + secretFile,
		}})
	}
}

// run adds to a command all that does not concern the cluster.
func (n *node) run(command weirproc.Command) {
	n.t.Helper()
	command.Args = append([]string{"serve", "--listen", n.mqtt, "--admin", n.admin, "--data", n.dir, "--set", "log.format=json"}, command.Args...)
	n.Process = launch(n.t, command)
	n.Admin = n.admin
}

func awaitNodes(nodes ...*node) {
	for _, n := range nodes {
		n.t.Helper()
		check(n.t, n.Ready())
	}
}

func startNodes(nodes ...*node) []*node {
	launchNodes(nodes...)
	awaitNodes(nodes...)
	return nodes
}

// stopNodes signals them all at once. None may wait for a peer that will not come.
func stopNodes(nodes ...*node) {
	const ample = 15 * time.Second
	for _, n := range nodes {
		n.says("msg") // before its first line, a signal would find no handler
	}
	start := time.Now()
	for _, n := range nodes {
		check(n.t, n.Signal(syscall.SIGTERM))
	}
	for _, n := range nodes {
		if status, err := n.Wait(); status != 0 || err != nil || time.Since(start) > ample {
			n.t.Fatalf("%s, %v after SIGTERM: status %d, error %v", n.name, time.Since(start), status, err)
		}
	}
}

// says waits for a line of output that has all the parts.
func (n *node) says(parts ...string) {
	n.t.Helper()
	_, err := n.AwaitLine(func(line string) bool {
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) })
	}, weirproc.Patience)
	if err != nil {
		n.t.Fatalf("%s does not say %q: %v", n.name, parts, err)
	}
}

// exitsSaying expects a failure.
func (n *node) exitsSaying(parts ...string) {
	n.t.Helper()
	if status, err := n.Wait(); status != 1 {
		n.t.Fatalf("%s has exited with status %d (%v), want 1", n.name, status, err)
	}
	n.says(parts...)
}

func (n *node) isReady() bool {
	n.t.Helper()
	status, _, err := n.Get("/readyz")
	check(n.t, err)
	return status == http.StatusOK
}

var parcels = series{"parcels", 100}

// deposit leaves a retained value, and a queue of so many parcels for each of three clients.
func (b *broker) deposit(count int) {
	b.t.Helper()
	for _, id := range []string{"first", "second", "third"} {
		b.subscriber(id, parcels.topic, 1).leave()
	}
	publisher := b.publisher()
	publisher.send("state", "on", true)
	publisher.sendWindows(parcels, 0, count, 1)
}

// collect expects what deposit has left, and takes one client's queue.
func (b *broker) collect(id string, count int) {
	b.t.Helper()
	c := b.resume(id)
	c.takeSeries(parcels, 0, count)
	c.subscribe("state", 1)
	c.takeText("on")
	c.leave()
}

func collectOnEach(nodes []*node, count int) {
	for i, id := range []string{"first", "second", "third"} {
		nodes[i].t.Helper()
		nodes[i].collect(id, count)
	}
}
