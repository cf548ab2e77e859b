package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/tools/internal/weirproc"
)

const (
	// maxRate keeps closed connections from using up loopback's ports.
	maxRate = 150
	// maxPlaying bounds the scenes under way. A slow machine then starts fewer.
	maxPlaying = 64
)

// churn starts scenes at a steady rate, beside the residents.
type churn struct {
	brokers   []*weirproc.Process
	seed      uint64
	fail      context.CancelCauseFunc
	halt      context.CancelFunc
	running   sync.WaitGroup
	delivered atomic.Int64
	played    map[string]int
}

// startChurn runs until stop is called or ctx ends. It passes a fault to fail.
func startChurn(ctx context.Context, fail context.CancelCauseFunc, brokers []*weirproc.Process, opts options) *churn {
	c := &churn{brokers: brokers, seed: opts.seed, fail: fail, played: make(map[string]int)}
	ctx, c.halt = context.WithCancel(ctx)
	interval := time.Second / time.Duration(opts.rate)
	c.running.Go(func() {
		c.play("residents", 0, func(s *stage) { residents(ctx, s, interval) })
	})
	c.running.Go(func() { c.direct(ctx, opts.scenes, interval) })
	return c
}

// stop lets the scenes under way finish, and returns how many of each were played.
func (c *churn) stop() map[string]int {
	c.halt()
	c.running.Wait()
	return c.played
}

// direct deals the scenes in a fixed rotation, so that any two stretches of a run have the same load.
func (c *churn) direct(ctx context.Context, scenes []scene, interval time.Duration) {
	var rotation []scene
	for _, s := range scenes {
		for range s.weight {
			rotation = append(rotation, s)
		}
	}
	rand.New(rand.NewPCG(c.seed, 0)).Shuffle(len(rotation), func(i, j int) { rotation[i], rotation[j] = rotation[j], rotation[i] })
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	playing := make(chan struct{}, maxPlaying)
	for number := 1; ctx.Err() == nil; number++ {
		<-ticker.C
		playing <- struct{}{}
		next := rotation[number%len(rotation)]
		c.played[next.name]++
		c.running.Go(func() {
			c.play(next.name, number, next.play)
			<-playing
		})
	}
}

func (c *churn) play(name string, number int, script func(*stage)) {
	s := &stage{churn: c, name: fmt.Sprint(name, "-", number), random: rand.New(rand.NewPCG(c.seed, uint64(number)))}
	script(s)
	for _, client := range s.clients {
		client.Close()
	}
	if s.err != nil {
		c.fail(fmt.Errorf("scene %s: %w", s.name, s.err))
	}
}
