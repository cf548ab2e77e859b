package engine_test

import (
	"context"
	"flag"
	"log/slog"
	"net/http"
	"testing"
	"time"

	"github.com/weirmq/weir/engine"
	"github.com/weirmq/weir/engine/internal/cluster/node"
	"github.com/weirmq/weir/engine/internal/testkit/memcluster"
)

var spread = flag.Bool("spread", false, "run each test's broker as three nodes, and spread its clients over them")

// hasty is for the tests that wait for a node to be fenced. The others keep the default, which no load upsets.
var hasty = node.Timing{Beat: 100 * time.Millisecond, Unready: time.Second, GiveUp: 2 * time.Second, Fence: 2500 * time.Millisecond, Yield: 300 * time.Millisecond}

// testCluster is brokers in this process, over an order in memory.
type testCluster struct {
	*memcluster.Cluster
	tb        testing.TB
	timing    node.Timing
	configure []func(*engine.Config)
	nodes     []*testBroker
}

func startCluster(tb testing.TB, timing node.Timing, configure ...func(*engine.Config)) *testCluster {
	tb.Helper()
	c := &testCluster{Cluster: memcluster.New(), tb: tb, timing: timing, configure: configure}
	for range 3 {
		c.add()
	}
	return c
}

// add starts a further node, and waits until it is in service.
func (c *testCluster) add() {
	c.tb.Helper()
	b := newTestBroker(c.tb, append([]func(*engine.Config){func(config *engine.Config) {
		if len(c.nodes) > 0 { // they share one log
			config.Logger = slog.New(c.nodes[0].log.queue)
		}
	}}, c.configure...)...)
	if b.config.Store.Sync != "always" {
		c.tb.Skip("a cluster syncs")
	}
	if len(c.nodes) > 0 {
		b.log = c.nodes[0].log
	}
	b.member = c.Add()
	b.config.Logger = b.config.Logger.With("on", b.member.Name())
	b.config.Cluster.Process = &node.Process{Member: b.member, Timing: c.timing, Life: context.Background()}
	c.nodes = append(c.nodes, b)
	b.start()
}

func (b *testBroker) awaitReady(want bool) {
	b.tb.Helper()
	if !eventually(func() bool { status, _ := b.get("/readyz"); return (status == http.StatusOK) == want }) {
		b.tb.Fatalf("that %s is ready never becomes %t", b.member.Name(), want)
	}
}

// die cuts a node off and stops it, so that the others hear nothing of its end. It leaves its data as a kill would.
func (b *testBroker) die() {
	b.tb.Helper()
	b.member.Cut(true, true)
	b.config.Store.Dir = copyLiveDirectory(b.tb, b.config.Store.Dir)
	old := b.Broker
	go func() { _ = old.Close() }() // the clean-up waits for it
}

// revive starts a node that has died or given up.
func (b *testBroker) revive() {
	b.tb.Helper()
	_ = b.Close() // it has been cut off
	b.member.Cut(false, false)
	b.start()
}

// all returns the nodes that a broker stands for under -spread, and otherwise the broker itself.
func (b *testBroker) all() []*testBroker {
	if b.spread == nil {
		return []*testBroker{b}
	}
	return b.spread.nodes
}

// oneNode keeps a test's clients on the first node under -spread, where it is about what one process does.
func (b *testBroker) oneNode() *testBroker {
	if b.spread != nil {
		for _, other := range b.spread.nodes[1:] {
			other.stop()
		}
	}
	b.spread = nil
	return b
}
