package e2e

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

func TestClusterNodeThatFindsDamageAloneWaitsForItsPeers(t *testing.T) {
	t.Parallel()
	nodes := startNodes(newNodes(t, 3)...)
	nodes[0].deposit(3)
	nodes[1].collect("second", 3)
	nodes[0].collect("first", 3)
	stopNodes(nodes...)
	damaged := nodes[0]
	for _, path := range damaged.segments() {
		content, err := os.ReadFile(path)
		check(t, err)
		if at := bytes.Index(content, parcels.message(1).Payload); at >= 0 {
			content[at+50] ^= 1
			saveFile(t, path, string(content))
		}
	}
	launchNodes(damaged)
	damaged.says("this node's store is damaged")
	startNodes(nodes[1:]...)
	awaitNodes(damaged)
	damaged.collect("third", 3)
}

// etcd fails on this while it holds the lock of its members, which the node needs for almost anything.
func TestClusterNodeThatEtcdDoesNotKnowExitsAndRejoins(t *testing.T) {
	t.Parallel()
	nodes := startNodes(newNodes(t, 3)...)
	nodes[0].deposit(3)
	damaged := nodes[2]
	stopNodes(damaged)
	path := filepath.Join(damaged.dir, "cluster/member/snap/db")
	content, err := os.ReadFile(path)
	check(t, err)
	// A member's key is its id in hexadecimal.
	for _, found := range regexp.MustCompile(`[0-9a-f]\{"id":\d+,"peerURLs":\["https://`+damaged.name+`"`).FindAll(content, -1) {
		if found[0] == '0' {
			found[0] = '1'
		} else {
			found[0] = '0'
		}
	}
	saveFile(t, path, string(content))
	launchNodes(damaged)
	damaged.exitsSaying("at its next start this node rejoins as new")
	startNodes(damaged)
	damaged.collect("first", 3)
}
