package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/weirmq/weir/tools/internal/workload"
)

const (
	// defaultPause leaves the processor to many clusters. The clients are stirred as each fault strikes.
	defaultPause = time.Second
	// longestAim is the latest that a fault comes after the clients have been stirred.
	longestAim = 15 * time.Millisecond
	// longestCalm is the most time between a cluster's return and the next fault.
	longestCalm   = 300 * time.Millisecond
	progressEvery = 50
)

type options struct {
	binary, dir string
	// schedules has each cluster's faults.
	schedules [][]fault
	seed      uint64
	pause     time.Duration
	within    time.Duration
	plant     bool
	progress  io.Writer
}

// schedule gives each kind its share, and the clusters about equal times.
func schedule(kinds []fault, count, clusters int, seed uint64) [][]fault {
	var all []fault
	taken := make([]int, len(kinds))
	for range count {
		next := 0
		for i, kind := range kinds {
			if taken[i]*kinds[next].weight < taken[next]*kind.weight {
				next = i
			}
		}
		all = append(all, kinds[next])
		taken[next]++
	}
	random := rand.New(rand.NewPCG(seed, 0))
	shuffle := func(list []fault) { random.Shuffle(len(list), func(i, j int) { list[i], list[j] = list[j], list[i] }) }
	shuffle(all)
	slices.SortStableFunc(all, func(a, b fault) int { return cmp.Compare(b.seconds, a.seconds) })
	schedules, seconds := make([][]fault, clusters), make([]int, clusters)
	for _, f := range all {
		i := slices.Index(seconds, slices.Min(seconds))
		schedules[i], seconds[i] = append(schedules[i], f), seconds[i]+f.seconds
	}
	for _, list := range schedules {
		shuffle(list)
	}
	return schedules
}

func run(opts options) *report {
	result := newReport(opts.progress)
	var running sync.WaitGroup
	for index, list := range opts.schedules {
		running.Go(func() {
			c := newCluster(opts, index, result)
			if err := errors.Join(c.undergo(list), c.close()); err != nil {
				result.fail(fmt.Errorf("cluster %d: %w", index, err))
			}
		})
	}
	running.Wait()
	return result
}

// undergo is a cluster's whole life.
func (c *cluster) undergo(list []fault) error {
	if err := c.form(); err != nil {
		return fmt.Errorf("forming: %w", err)
	}
	clients := workload.Options{Seed: c.random.Uint64(), Pause: c.pause}
	for _, n := range c.nodes {
		clients.Nodes = append(clients.Nodes, n.mqtt)
	}
	if c.plant {
		relay, err := c.startRelay(clients.Nodes[0])
		if err != nil {
			return err
		}
		clients.Nodes[0] = relay
	}
	var err error
	if c.clients, err = workload.Start(clients); err != nil {
		return err
	}
	c.note("the clients' history begins")
	if err := c.settle(); err != nil {
		return fmt.Errorf("before any fault: %w", err)
	}
	for i, f := range list {
		if c.within > 0 && time.Since(c.report.began) > c.within {
			c.report.count(notBegun, len(list)-i)
			break
		}
		if err := c.suffer(f); err != nil {
			return fmt.Errorf("fault %d (%s): %w", i+1, f.name, err)
		}
	}
	c.note("the last fault is over")
	if err := c.finish(); err != nil {
		return fmt.Errorf("after the last fault: %w", err)
	}
	return c.stop(c.nodes...)
}

func (c *cluster) suffer(f fault) error {
	if err := c.wait(c.between(0, longestCalm)); err != nil {
		return err
	}
	c.note("fault: %s; the leader is node %d", f.name, c.leader.index)
	start := time.Now()
	err := f.strike(c)
	if skip, ok := errors.AsType[skipped](err); ok {
		c.report.skip(f, skip)
		return c.settle()
	}
	if err == nil {
		err = c.settle()
	}
	if err == nil {
		c.note("the cluster is whole after %v: %s", time.Since(start).Round(time.Millisecond), f.name)
		c.report.struck(f)
	}
	return err
}

// finish goes on looking after the nodes, since damage may come to light as the queues are read.
func (c *cluster) finish() error {
	done := make(chan error, 1)
	go func() {
		h, err := c.clients.Finish()
		c.report.check(c.index, h)
		done <- err
	}()
	var failure error
	for len(done) == 0 && failure == nil {
		failure = c.wait(pollInterval)
	}
	return errors.Join(failure, <-done)
}
