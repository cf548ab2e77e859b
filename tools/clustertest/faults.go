package main

import (
	"cmp"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/weirmq/weir/tools/internal/history"
)

// A fault strikes a cluster that is whole, and takes its own cause away again.
type fault struct {
	name string
	// weight is its share of a run, and seconds about how long it takes.
	weight, seconds int
	strike          func(*cluster) error
}

// A span is how long a fault lasts.
type span struct{ shortest, longest time.Duration }

var (
	// brief lies around the time of an election, nearFence around that at which a node gives up or is fenced.
	brief       = span{200 * time.Millisecond, 2500 * time.Millisecond}
	nearFence   = span{7500 * time.Millisecond, 11 * time.Second}
	beyondFence = span{12500 * time.Millisecond, 13500 * time.Millisecond}
)

var faults = []fault{
	{"kill-follower", 16, 1, func(c *cluster) error { return c.killAndRestart(c.follower()) }},
	{"kill-leader", 14, 3, func(c *cluster) error { return c.killAndRestart(c.leader) }},
	{"kill-all", 6, 3, (*cluster).killAll},
	{"kill-until-fenced", 3, 12, (*cluster).killUntilFenced},
	{"restart", 10, 1, (*cluster).restart},
	{"pause", 11, 2, pause(brief)},
	{"pause-near-fence", 1, 10, pause(nearFence)},
	{"pause-beyond-fence", 2, 14, pause(beyondFence)},
	{"partition", 8, 2, partition(brief, isolated)},
	{"partition-one-way", 8, 2, partition(brief, deaf, mute)},
	{"partition-one-link", 4, 2, partition(brief, oneLink)},
	{"partition-near-fence", 1, 10, partition(nearFence, isolated, deaf, mute, oneLink)},
	{"partition-beyond-fence", 2, 14, partition(beyondFence, isolated, deaf, mute, oneLink)},
	{"wipe-with-stale-peer", 3, 11, (*cluster).wipeWithStalePeer},
	{"flip-in-segment", 2, 2, flip("0*")},
	{"flip-in-checkpoint", 2, 2, flip("+CHECKPOINT")},
	{"flip-in-etcd-log", 2, 7, flip("cluster/member/wal/*.wal")},
	{"flip-in-etcd-database", 2, 2, flip("cluster/member/snap/db")},
	{"full-disk", 3, 5, (*cluster).fullDisk},
}

func faultNames() (names []string) {
	for _, f := range faults {
		names = append(names, f.name)
	}
	return names
}

// skipped is the error of a fault that this machine cannot have.
type skipped struct{ error }

// resumeLimit is how long a killed node stays down for the others to go on without it. They cannot, if one of them
// finds damage just then.
const resumeLimit = 10 * time.Second

// killAndMeasure returns once the other nodes acknowledge.
func (c *cluster) killAndMeasure(n *node) (killed history.Instant, err error) {
	timing := afterFollower
	if n == c.leader {
		timing = afterLeader
	}
	one, another := c.others(n)
	c.aim()
	killed = c.clients.Now()
	if err := c.kill(n); err != nil {
		return 0, err
	}
	took, err := c.measureAcks(resumeLimit, one, another)
	c.measured(timing, took-killed)
	return killed, err
}

// measureAcks returns when the last of some nodes has acknowledged a message that is sent from now on, or else the end of the wait.
func (c *cluster) measureAcks(limit time.Duration, nodes ...*node) (last history.Instant, err error) {
	since := c.clients.Now()
	c.clients.Stir()
	held, err := c.watch(limit, func() bool {
		for _, n := range nodes {
			at := c.clients.FirstAck(n.index, since)
			if last = max(last, at); at == 0 {
				return false
			}
		}
		return true
	})
	if !held {
		last = c.clients.Now()
	}
	return last, err
}

func (c *cluster) measured(t timing, took time.Duration) {
	c.note("%s: %v", t.name, took.Round(time.Millisecond))
	c.report.measured(t, took)
}

// killAndRestart sometimes kills the node again as it starts.
func (c *cluster) killAndRestart(n *node) error {
	if _, err := c.killAndMeasure(n); err != nil {
		return err
	}
	if c.random.IntN(4) == 0 {
		if err := c.start(n); err != nil {
			return err
		}
		if err := cmp.Or(c.wait(c.between(0, 400*time.Millisecond)), c.kill(n)); err != nil {
			return err
		}
	}
	return c.start(n)
}

func (c *cluster) killAll() error {
	c.aim()
	if err := c.kill(c.nodes...); err != nil {
		return err
	}
	started := c.clients.Now()
	if err := c.start(c.nodes...); err != nil {
		return err
	}
	took, err := c.measureAcks(time.Minute, c.nodes...)
	c.measured(afterAll, took-started)
	return err
}

func (c *cluster) killUntilFenced() error {
	n := c.victim()
	var will history.Message
	err := c.await("the node has a client with a will", func() (connected bool) {
		will, connected = c.clients.WillAt(n.index)
		return connected
	})
	if err != nil {
		return err
	}
	killed, err := c.killAndMeasure(n)
	if err == nil {
		err = c.await(fmt.Sprintf("%v, from the dead node, arrives", will), func() bool { return c.clients.Arrival(will) != 0 })
	}
	if err != nil {
		return err
	}
	c.measured(untilWill, c.clients.Arrival(will)-killed)
	return c.start(n)
}

func (c *cluster) restart() error {
	n := c.victim()
	c.aim()
	return cmp.Or(c.stop(n), c.start(n))
}

// hold lets a fault last, and keeps the clients busy as it begins and ends.
func (c *cluster) hold(s span) error {
	c.clients.Stir()
	defer c.aim()
	return c.wait(c.between(s.shortest, s.longest))
}

func pause(s span) func(*cluster) error {
	return func(c *cluster) error {
		n := c.victim()
		c.aim()
		c.signal(syscall.SIGSTOP, n)
		defer c.signal(syscall.SIGCONT, n)
		return c.hold(s)
	}
}

// A shape says which of the ways between a node and two others a partition cuts.
type shape struct {
	name string
	// peers is how many of the others it concerns.
	peers   int
	in, out bool
}

var (
	isolated = shape{"neither hears nor reaches the others", 2, true, true}
	deaf     = shape{"hears nothing", 2, true, false}
	mute     = shape{"reaches nobody", 2, false, true}
	oneLink  = shape{"is cut off from one other", 1, true, true}
)

func partition(s span, shapes ...shape) func(*cluster) error {
	return func(c *cluster) error {
		n, cut := c.victim(), shapes[c.random.IntN(len(shapes))]
		one, another := c.others(n)
		c.aim()
		for _, peer := range []*node{one, another}[:cut.peers] {
			if cut.in {
				c.network.cut(peer.index, n.index)
			}
			if cut.out {
				c.network.cut(n.index, peer.index)
			}
		}
		from := c.clients.Now()
		c.note("node %d %s", n.index, cut.name)
		err := c.hold(s)
		if cut.peers == clusterSize-1 {
			c.clients.NoteMinority(n.index, from)
		}
		c.network.heal()
		c.note("the network is healed")
		return err
	}
}

// wipeWithStalePeer leaves some acknowledged messages on one node alone, and runs the other two without it. If
// the wiped one could vote as before, they would go on without those.
func (c *cluster) wipeWithStalePeer() error {
	wiped := cmp.Or(c.suspect, c.anyNode())
	stale, holder := c.others(wiped)
	if _, err := c.killAndMeasure(stale); err != nil {
		return err
	}
	c.aim()
	if err := cmp.Or(c.kill(wiped, holder), os.RemoveAll(wiped.dir)); err != nil {
		return err
	}
	c.note("node %d is wiped", wiped.index)
	c.suspect = nil
	from := c.clients.Now()
	if err := cmp.Or(c.start(stale, wiped), c.hold(span{2500 * time.Millisecond, 3500 * time.Millisecond})); err != nil {
		return err
	}
	c.clients.NoteMinority(stale.index, from)
	c.clients.NoteMinority(wiped.index, from)
	return c.start(holder)
}
