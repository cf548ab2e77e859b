package main

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"strconv"
	"time"

	"github.com/weirmq/weir/tools/internal/weirproc"
)

const (
	// longestTraffic is the latest that an unaimed kill comes after the ready line.
	longestTraffic = 160 * time.Millisecond
	// compactionWait is how long a kill that is aimed at a compaction waits for one.
	compactionWait = 200 * time.Millisecond
	progressEvery  = 100

	compactionBegins = "compacting the log"
	compactionEnds   = "compacted the log"
)

// baseSettings lift the caps, so that no message may be dropped, and make
// segments small, so that compaction is frequent.
var baseSettings = []string{"log.level=debug", "session.max_messages=0", "session.max_bytes=0", "store.max_bytes=0", "store.min_free=512KiB"}

type options struct {
	binary, dir string
	kills       int
	seed        uint64
	settings    []string
	progress    io.Writer
}

// A killer runs the broker again and again on one data directory.
type killer struct {
	options
	random *rand.Rand
	fleet  *fleet
	report report
	// How long the last recovery and compaction took, to aim kills at the next.
	recovery, compaction time.Duration
}

func run(opts options) (report, error) {
	k := &killer{options: opts, random: rand.New(rand.NewPCG(opts.seed, 0)), fleet: newFleet(), compaction: 10 * time.Millisecond}
	if err := k.undisturbed(k.fleet.enrol); err != nil {
		return report{}, fmt.Errorf("creating the sessions: %w", err)
	}
	for k.report.kills < k.kills {
		if err := k.cycle(); err != nil {
			return report{}, fmt.Errorf("after %d kills: %w", k.report.kills, err)
		}
		if k.report.kills++; k.report.kills%progressEvery == 0 {
			_, _ = fmt.Fprintf(k.progress, "%d of %d kills\n", k.report.kills, k.kills)
		}
	}
	if err := k.undisturbed(k.fleet.finish); err != nil {
		return report{}, fmt.Errorf("draining the queues: %w", err)
	}
	k.fleet.count(&k.report)
	return k.report, nil
}

// command varies the number of shards, on which nothing stored may depend.
func (k *killer) command() weirproc.Command {
	settings := append([]string{fmt.Sprint("shards=", 1+k.random.IntN(4))}, baseSettings...)
	return weirproc.Serve(k.binary, filepath.Join(k.dir, "data"), append(settings, k.settings...)...)
}

// undisturbed is a run that ends with SIGTERM.
func (k *killer) undisturbed(clients func(address string) error) error {
	broker, err := k.command().Start()
	if err != nil {
		return err
	}
	k.learn(broker)
	err = clients(broker.Addr)
	if status, stopErr := broker.Stop(); stopErr != nil || status != 0 {
		err = errors.Join(err, stopErr, fmt.Errorf("weir stopped with status %d:\n%s", status, broker.Output()))
	}
	return err
}

// cycle is a run that ends with SIGKILL.
func (k *killer) cycle() error {
	broker, err := k.command().Launch()
	if err != nil {
		return err
	}
	defer broker.Kill()
	aim, share := k.random.Float64(), k.random.Float64()
	sleep := func(longest time.Duration) { time.Sleep(time.Duration(share * float64(longest))) }
	clients, recovering := func() error { return nil }, false
	if aim < 0.2 {
		recovering = broker.AwaitOpen(filepath.Join(k.dir, "data"))
		sleep(k.recovery)
	} else {
		if err := broker.Ready(); err != nil {
			return err
		}
		clients = k.fleet.traffic(broker.Addr, k.random)
		if aim >= 0.5 {
			sleep(longestTraffic)
		} else if _, err := broker.Await(compactionBegins, compactionWait); err == nil {
			// Some passes must end, or their last steps would never be tested.
			if aim < 0.3 {
				_, _ = broker.Await(compactionEnds, 10*compactionWait) // or the kill falls within it
			} else {
				sleep(min(k.compaction, longestTraffic))
			}
		}
	}
	killed := broker.Kill()
	if err := clients(); err != nil {
		return err
	}
	if !killed {
		return fmt.Errorf("weir ended by itself:\n%s", broker.Output())
	}
	k.learn(broker)
	if recovering && len(broker.Logged("ready")) == 0 {
		k.report.inRecovery++
	}
	if begun := len(broker.Logged(compactionBegins)); begun > 0 {
		k.report.compacted++
		k.report.inCompaction += begun - len(broker.Logged(compactionEnds))
	}
	return nil
}

func (k *killer) learn(broker *weirproc.Process) {
	for message, took := range map[string]*time.Duration{"recovered": &k.recovery, compactionEnds: &k.compaction} {
		for _, entry := range broker.Logged(message) {
			if nanoseconds, err := strconv.ParseInt(entry["took"], 10, 64); err == nil {
				*took = time.Duration(nanoseconds)
			}
		}
	}
}
