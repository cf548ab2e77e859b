// Package monitor runs the periodic work that watches a broker: it looks for room that has
// come free, probes the loops' lag, surveys the backlogs, warns of certificates that expire,
// removes the bans that have ended, and updates $SYS.
//
// A Monitor owns one goroutine for each of these, and nothing else. They call into the
// shards, so it must be closed before the loops stop.
package monitor

import (
	"log/slog"
	"sync"
	"time"

	"github.com/weirmq/weir/engine/internal/access/certs"
	"github.com/weirmq/weir/engine/internal/base/setting"
	"github.com/weirmq/weir/engine/internal/ops/metrics"
	"github.com/weirmq/weir/engine/internal/ops/operator"
	"github.com/weirmq/weir/engine/internal/ops/sys"
	"github.com/weirmq/weir/engine/internal/shard"
)

const (
	probeInterval  = time.Second
	expiryInterval = time.Second
	// minSysInterval keeps $SYS from being most of what the loops do.
	minSysInterval = 10 * time.Millisecond
)

// Options says what is watched.
type Options struct {
	Hub      *shard.Hub
	Operator *operator.Operator
	Expiries *certs.Watch
	Logger   *slog.Logger
	// Metrics is told of the loops' lag. If it is nil, they are not probed, nor backlogs surveyed.
	Metrics *metrics.Metrics
	// SysInterval is the time between updates of $SYS, or 0 for none.
	SysInterval time.Duration
	// Version is what $SYS reports.
	Version string
}

// CheckSysInterval checks a value for Options.SysInterval.
func CheckSysInterval(interval time.Duration) *setting.Error {
	if interval != 0 && interval < minSysInterval {
		return setting.Errorf("sys.interval", "must be at least %v, or 0 for no updates", minSysInterval)
	}
	return nil
}

// Monitor is the running work.
type Monitor struct {
	stop    chan struct{}
	running sync.WaitGroup
}

// Start returns once $SYS has its first values.
func Start(o Options) *Monitor {
	m := &Monitor{stop: make(chan struct{})}
	m.running.Go(func() { o.Operator.WatchRoom(m.stop) })
	m.every(expiryInterval, func() { o.Expiries.Report(o.Logger, time.Now()) })
	if o.Metrics != nil {
		m.running.Go(func() { o.Operator.MakeSurveys(m.stop) })
		m.every(probeInterval, func() { o.Operator.Probe(o.Metrics.Lagged) })
	}
	if o.SysInterval == 0 {
		return m
	}
	tree := sys.NewTree(o.Version, time.Now())
	update := func() {
		if sample, err := o.Operator.Sample(metrics.LoopPatience); err == nil {
			_ = o.Hub.Announce(tree.Update(&sample, time.Now())) // the loops stop after the monitor
		}
	}
	update()
	m.every(o.SysInterval, update)
	return m
}

// EndBans has expire remove the bans that have ended, from now on. It must come before Close.
func (m *Monitor) EndBans(expire func() (ended int, err error), logger *slog.Logger) {
	m.every(expiryInterval, func() {
		// After an error they are still stored, and keep nobody out.
		if ended, _ := expire(); ended > 0 {
			logger.Info("bans have ended", "bans", ended)
		}
	})
}

func (m *Monitor) every(interval time.Duration, f func()) {
	m.running.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-m.stop:
				return
			case <-ticker.C:
				f()
			}
		}
	})
}

// Close returns once all the work has stopped.
func (m *Monitor) Close() {
	close(m.stop)
	m.running.Wait()
}
