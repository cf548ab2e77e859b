package main

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/weirmq/weir/tools/internal/weirproc"
	"github.com/weirmq/weir/tools/internal/workload"
)

const (
	clusterSize  = 3
	pollInterval = 20 * time.Millisecond
)

// A cluster is three nodes, the network between them and their clients. It belongs to one goroutine.
type cluster struct {
	options
	index   int
	random  *mathrand.Rand
	report  *report
	journal journal
	secret  string

	nodes   []*node
	network *network
	clients *workload.Workload
	// cleanUps are for close to call, the last first.
	cleanUps []func()

	// leader is as of when the cluster was last whole.
	leader *node
	// suspect has had a bit flipped since it was last wiped, or is nil. A cluster outlives the loss of one disk, so
	// all damage goes to that node. It may find some at any time, and exit.
	suspect *node
	// small is the node whose disk can be filled, unless noDisk says why none is.
	small  *node
	noDisk error
	// full says that it is, and that whoever has filled it looks after the node.
	full bool
}

type node struct {
	index                  int
	dir, name, mqtt, admin string
	command                weirproc.Command
	// process is nil while the node is meant to be down.
	process *weirproc.Process
}

func newCluster(opts options, index int, result *report) *cluster {
	opts.dir = filepath.Join(opts.dir, fmt.Sprint("cluster-", index))
	return &cluster{options: opts, index: index, random: mathrand.New(mathrand.NewPCG(opts.seed, uint64(index)+1)), report: result, secret: rand.Text() + rand.Text()}
}

func (c *cluster) form() error {
	secretFile := filepath.Join(c.dir, "secret")
	if err := cmp.Or(os.MkdirAll(c.dir, 0o700), os.WriteFile(secretFile, []byte(c.secret), 0o600)); err != nil {
		return err
	}
	var listens []string
	for index := range clusterSize {
		n := &node{index: index, dir: filepath.Join(c.dir, fmt.Sprint("node-", index))}
		var listen string
		for _, address := range []*string{&n.mqtt, &n.admin, &listen} {
			port, err := weirproc.ReservePort()
			if err != nil {
				return err
			}
			*address, c.cleanUps = port.Address(), append(c.cleanUps, port.Release)
		}
		c.nodes, listens = append(c.nodes, n), append(listens, listen)
	}
	var err error
	if c.network, err = newNetwork(listens); err != nil {
		return err
	}
	c.cleanUps = append(c.cleanUps, c.network.close)
	c.giveSmallDisk(c.anyNode())
	for i, n := range c.nodes {
		n.name = c.network.names[i]
		n.command = weirproc.Command{Binary: c.binary, Args: []string{
			"serve", "--listen", n.mqtt, "--admin", n.admin, "--data", n.dir, "--set", "log.format=json", "--set", fmt.Sprint("shards=", 1+i),
			"--set", "cluster.listen=" + listens[i], "--set", "cluster.advertise=" + n.name,
			"--set", "cluster.peers=" + strings.Join(c.network.names, ","), "--set", "cluster.secret_file=" + secretFile,
		}}
	}
	if err := c.start(c.nodes...); err != nil {
		return err
	}
	return c.await("all nodes are ready", c.isWhole)
}

// close ends whatever still runs, and writes the log.
func (c *cluster) close() error {
	if c.clients != nil {
		c.clients.Close()
	}
	for _, n := range c.nodes {
		if n.process != nil {
			n.process.Kill()
			c.bury(n)
		}
	}
	for _, cleanUp := range slices.Backward(c.cleanUps) {
		cleanUp()
	}
	return c.journal.write(filepath.Join(c.dir, "log"))
}

func (c *cluster) note(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if c.clients != nil {
		text = fmt.Sprintf("at %v: %s", c.clients.Now().Round(time.Millisecond), text)
	}
	c.journal.note(text)
}

func (c *cluster) start(nodes ...*node) (err error) {
	for _, n := range nodes {
		c.note("node %d is started", n.index)
		if n.process, err = n.command.Launch(); err != nil {
			return err
		}
		n.process.Admin = n.admin
	}
	return nil
}

// bury takes the log of a process that has ended.
func (c *cluster) bury(n *node) {
	c.journal.add(n.index, n.process.Output())
	c.report.count(storesReplaced, strings.Count(n.process.Output(), `"msg":"this node's store is damaged`))
	c.report.count(logsReplaced, len(n.process.Logged("this node wipes its copy of the cluster's log, and rejoins as new")))
	n.process = nil
}

// signal reaches all the nodes before it returns.
func (c *cluster) signal(signal syscall.Signal, nodes ...*node) {
	for _, n := range nodes {
		_ = n.process.Signal(signal) // whoever waits for it next sees that it has exited
		c.note("node %d is %v", n.index, signal)
	}
}

// reap waits for nodes to exit with a status, which is -1 after SIGKILL.
func (c *cluster) reap(want int, nodes ...*node) (failure error) {
	for _, n := range nodes {
		status, err := n.process.Wait()
		if err == nil && status != want && n != c.suspect {
			err = fmt.Errorf("node %d has exited with status %d, not %d: %s", n.index, status, want, lastWords(n.process))
		}
		c.bury(n)
		failure = errors.Join(failure, err)
	}
	return failure
}

func lastWords(p *weirproc.Process) string {
	output := strings.TrimSpace(p.Output())
	return output[max(0, len(output)-600):]
}

func (c *cluster) kill(nodes ...*node) error {
	c.signal(syscall.SIGKILL, nodes...)
	return c.reap(-1, nodes...)
}

func (c *cluster) stop(nodes ...*node) error {
	c.signal(syscall.SIGTERM, nodes...)
	return c.reap(0, nodes...)
}

// supervise starts the suspect again if it has exited, as a service manager would. No other node has cause to.
func (c *cluster) supervise() error {
	for _, n := range c.nodes {
		if n.process == nil || !n.process.HasExited() || c.full && n == c.small {
			continue
		}
		status, _ := n.process.Wait() // which has no need to wait
		if n != c.suspect {
			return fmt.Errorf("node %d has exited by itself with status %d: %s", n.index, status, lastWords(n.process))
		}
		c.note("node %d has exited with status %d", n.index, status)
		c.report.count(exits, 1)
		c.bury(n)
		if err := c.start(n); err != nil {
			return err
		}
	}
	return nil
}

// watch supervises the nodes until something holds, or for so long.
func (c *cluster) watch(limit time.Duration, holds func() bool) (held bool, err error) {
	for until := time.Now().Add(limit); ; time.Sleep(min(pollInterval, time.Until(until))) {
		if holds() {
			return true, nil
		}
		if err := c.supervise(); err != nil || time.Now().After(until) {
			return false, err
		}
	}
}

func (c *cluster) wait(d time.Duration) error {
	_, err := c.watch(d, func() bool { return false })
	return err
}

func (c *cluster) await(what string, holds func() bool) error {
	held, err := c.watch(weirproc.Patience, holds)
	if err == nil && !held {
		for _, n := range c.nodes {
			if n.process != nil {
				c.signal(syscall.SIGQUIT, n) // for its stacks in the log
				_ = c.reap(-1, n)
			}
		}
		err = fmt.Errorf("gave up after %v of waiting until %s", weirproc.Patience, what)
	}
	return err
}

// isWhole reports whether all nodes are ready and one leads them.
func (c *cluster) isWhole() bool {
	for _, n := range c.nodes {
		if status, _, _ := n.process.Get("/readyz"); status != http.StatusOK {
			time.Sleep(4 * pollInterval) // asking is not free
			return false
		}
	}
	i := slices.IndexFunc(c.nodes, (*node).leads)
	if i >= 0 {
		c.leader = c.nodes[i]
	}
	return i >= 0
}

func (n *node) leads() bool {
	samples, _ := n.process.Metrics() // one that does not answer is asked again
	return samples["weir_cluster_is_leader"] == 1
}

// settle waits until each node acknowledges again.
func (c *cluster) settle() error {
	since := c.clients.Now()
	c.clients.Stir()
	return c.await("all nodes are ready and acknowledge", func() bool {
		return !slices.ContainsFunc(c.nodes, func(n *node) bool { return c.clients.FirstAck(n.index, since) == 0 }) && c.isWhole()
	})
}

func (c *cluster) between(shortest, longest time.Duration) time.Duration {
	return shortest + time.Duration(c.random.Int64N(int64(longest-shortest)))
}

func (c *cluster) anyNode() *node { return c.nodes[c.random.IntN(len(c.nodes))] }

// others returns the rest of the nodes, in any order.
func (c *cluster) others(n *node) (one, another *node) {
	step := 1 + c.random.IntN(2)
	return c.nodes[(n.index+step)%clusterSize], c.nodes[(n.index+2*step)%clusterSize]
}

func (c *cluster) follower() *node {
	n, _ := c.others(c.leader)
	return n
}

// victim is the leader half the time.
func (c *cluster) victim() *node {
	if n := c.follower(); c.random.IntN(2) == 0 {
		return n
	}
	return c.leader
}

// aim has the next step come while exchanges are under way.
func (c *cluster) aim() {
	c.clients.Stir()
	time.Sleep(c.between(0, longestAim))
}
