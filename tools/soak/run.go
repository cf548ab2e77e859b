package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"time"
)

const (
	// A run takes this many samples, but none closer together than leastInterval.
	wantedSamples = 240
	leastInterval = 100 * time.Millisecond
	progressEvery = 12 // samples
)

// baseSettings give abandoned MQTT 3 sessions the short life that MQTT 5 ones ask for.
var baseSettings = []string{fmt.Sprintf(`session.override=[{client_id = "abandon-*", max_expiry = "%ds"}]`, lifeSeconds)}

type options struct {
	binary, dir string
	duration    time.Duration
	// settle is how long the broker has to empty after the churn.
	settle time.Duration
	rate   int
	// nodes is how many make a cluster. With less than 2 there is a single broker.
	nodes    int
	seed     uint64
	scenes   []scene
	settings []string
	progress io.Writer
}

// run returns an error if a client saw a fault or the broker failed. Growth is in the report.
func run(opts options) (result report, err error) {
	p := probe{token: rand.Text(), dir: opts.dir}
	settings := append(append([]string{"admin.token=" + p.token}, baseSettings...), opts.settings...)
	p.brokers, err = startBrokers(opts, p.data(), settings)
	defer func() { err = errors.Join(err, stopBrokers(p.brokers)) }()
	if err != nil {
		return report{}, err
	}

	ctx, fail := context.WithCancelCause(context.Background())
	defer fail(nil)
	load := startChurn(ctx, fail, p.brokers, opts)
	if result.samples, err = watch(ctx, p, opts); err != nil {
		fail(err)
	}
	result.played = load.stop()
	if ctx.Err() != nil {
		return report{}, context.Cause(ctx)
	}
	result.delivered = load.delivered.Load()
	result.leftovers, err = p.awaitEmpty(opts.settle)
	return result, err
}

// watch samples the broker for the length of the run, and returns the samples
// that follow the warm-up. It saves a heap profile at each end of them.
func watch(ctx context.Context, p probe, opts options) ([]sample, error) {
	ticker := time.NewTicker(max(opts.duration/wantedSamples, leastInterval))
	defer ticker.Stop()
	var samples []sample
	for start, taken := time.Now(), 0; time.Since(start) < opts.duration; taken++ {
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-ticker.C:
		}
		s, err := p.sample()
		if err != nil {
			return nil, err
		}
		elapsed := time.Since(start)
		if taken%progressEvery == 0 {
			_, _ = fmt.Fprintf(opts.progress, "%v: %v\n", elapsed.Round(time.Second), s)
		}
		if elapsed < opts.duration/4 {
			continue
		}
		if samples = append(samples, s); len(samples) == 1 {
			if err := p.saveHeap("early.pprof"); err != nil {
				return nil, err
			}
		}
	}
	return samples, p.saveHeap("late.pprof")
}
