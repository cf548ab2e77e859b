package e2e

import (
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/weirmq/weir/tools/internal/weirproc"
	"github.com/weirmq/weir/tools/manual"
)

func TestClusterStartsAsItsPageSaysAndStopsAtOnce(t *testing.T) {
	t.Parallel()
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```.*?```toml\n(.*?)```").FindStringSubmatch(manual.Section(t, "docs/guides/cluster.md", "Start one"))
	if blocks == nil {
		t.Fatal("the page has no command and settings")
	}
	nodes, dir := newNodes(t, 3), t.TempDir()
	shell := exec.CommandContext(t.Context(), "sh", "-ec", blocks[1])
	shell.Dir = dir
	check(t, shell.Run())
	start := func() {
		for i, n := range nodes {
			settings := strings.NewReplacer(`listen = "10.0.0.1:7883"`, fmt.Sprintf("listen = %q", n.name),
				"10.0.0.1:7883", n.peers[0], "10.0.0.2:7883", n.peers[1], "10.0.0.3:7883", n.peers[2]).Replace(blocks[2])
			if strings.Count(settings, `:`) != strings.Count(settings, `"127.0.0.1:`) {
				t.Fatalf("the page has addresses that this test does not know:\n%s", settings)
			}
			file := fmt.Sprint(i, ".toml")
			saveFile(t, filepath.Join(dir, file), settings)
			n.run(weirproc.Command{Binary: binary, Dir: dir, Args: []string{"--config", file}})
		}
		awaitNodes(nodes...)
	}
	start()
	nodes[2].ctl("cluster", "status").prints(namesOf(nodes)...)
	nodes[0].deposit(3)
	stopNodes(nodes...)
	start()
	collectOnEach(nodes, 3)
	stopNodes(nodes...)

	files := contents(t, nodes[0].dir)
	alone := &node{broker: &broker{t: t, Process: launch(t, weirproc.Serve(binary, nodes[0].dir))}}
	alone.exitsSaying("is the data directory of a cluster's node", "cluster.listen is not set")
	if !maps.Equal(files, contents(t, nodes[0].dir)) {
		t.Error("a single broker that refused a node's directory has changed it")
	}
}

func TestClusterBeginsWithASingleBrokersData(t *testing.T) {
	t.Parallel()
	nodes := newNodes(t, 3)
	single := serveFrom(t, nodes[1].dir)
	single.deposit(20)
	single.stop()
	collectOnEach(startNodes(nodes...), 20)
}

func TestClusterRefusesDifferentData(t *testing.T) {
	t.Parallel()
	nodes := newNodes(t, 3)
	var before []map[string]string
	for i, n := range nodes[:2] {
		single := serveFrom(t, n.dir)
		single.deposit(1 + i)
		single.stop()
		before = append(before, contents(t, n.dir))
	}
	launchNodes(nodes...)
	for i, n := range nodes[:2] {
		n.exitsSaying("have different data", nodes[1-i].name)
		if !maps.Equal(before[i], contents(t, n.dir)) {
			t.Errorf("the directory of %s has changed", n.name)
		}
	}
	stopNodes(nodes[2])
}

func TestClusterNamesWhatItWaitsForAndStopsMeanwhile(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(n *node, unused string) (wanted []string){
		"a wrong secret": func(n *node, _ string) []string {
			n.secret += "!"
			return []string{n.peers[1], "another secret", "cluster.secret_file"}
		},
		"a mistyped peer": func(n *node, unused string) []string {
			n.peers[1] = unused
			return []string{unused, "mistyped"}
		},
		"a differing list": func(n *node, unused string) []string {
			n.peers = append(n.peers, unused)
			return []string{n.peers[1], "other cluster.peers", unused}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			nodes := newNodes(t, 3)
			wanted := spoil(nodes[0], "127.0.0.1:"+reservePort(t))
			launchNodes(nodes...)
			nodes[0].says(wanted...)
			for _, n := range nodes {
				if n.says("waiting for the cluster"); n.isReady() {
					t.Errorf("%s is ready", n.name)
				}
			}
			stopNodes(nodes...)
		})
	}
}

func TestClusterBackupRestoresAloneAndAsANewCluster(t *testing.T) {
	t.Parallel()
	old, restored, alone := startNodes(newNodes(t, 3)...), newNodes(t, 3), filepath.Join(t.TempDir(), "backup")
	old[0].deposit(20)
	old[1].ctl("backup", alone).prints()
	old[2].ctl("backup", restored[2].dir).prints()
	for _, n := range old {
		n.kill()
	}
	serveFrom(t, alone).collect("first", 20)
	collectOnEach(startNodes(restored...), 20)
}
