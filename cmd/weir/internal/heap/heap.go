// Package heap paces the garbage collector for a broker's load.
//
// Go's default lets the heap double between collections. That is too little for a
// busy broker with a small heap, which then collects dozens of times a second, and
// too much for one that holds a large backlog. And after a burst, such as a wave of
// handshakes, nothing gives the garbage back to the system for minutes. Nor does Go
// know of a container's limit, near which garbage must not be left to grow at all.
package heap

import (
	"context"
	"math"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

const (
	// The heap may grow by a quarter of what is live, and by leastGrowth. Unless the broker is idle it may grow
	// by busyGrowth: on one processor a collection delays messages by milliseconds, so few should meet one.
	// To make a cycle last cycleTime, it may go on up to smallHeap.
	cycleTime   = 500 * time.Millisecond
	leastGrowth = 4 << 20
	busyGrowth  = 24 << 20
	smallHeap   = 60 << 20

	interval = 500 * time.Millisecond
	// quietRate is the bytes a second below which the broker is taken to be idle.
	quietRate = 512 << 10
	// leastBurst is how much must have been allocated for a release to be worth it.
	leastBurst = 8 << 20
	// releaseShare keeps releases to one part in this many of the time.
	releaseShare = 20
)

// percent returns the GOGC for a live heap and a rate of allocation a second.
func percent(live uint64, rate float64) int {
	size := float64(max(live, leastGrowth))
	growth := max(size/4, leastGrowth)
	if rate >= quietRate {
		growth = max(growth, busyGrowth, min(rate*cycleTime.Seconds(), smallHeap-size))
	}
	return int(100 * growth / size)
}

// limitTo has the collector keep Go's memory within three quarters of a cgroup's limit, unless
// GOMEMLIMIT has set another. The rest is for the program's code and the sockets' buffers.
func limitTo(cgroup uint64) {
	if cgroup > 0 && cgroup < math.MaxInt64 && debug.SetMemoryLimit(-1) == math.MaxInt64 {
		debug.SetMemoryLimit(int64(cgroup / 4 * 3))
	}
}

// Pace runs until ctx ends.
func Pace(ctx context.Context) {
	if limit, err := memlimit.FromCgroup(); err == nil { // else there is none
		limitTo(limit)
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/heap/allocs:bytes"}}
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	collected := make(chan struct{}, 1)
	afterEachCollection(ctx, collected)

	var rate float64
	var lastAllocated, released uint64
	var nextRelease time.Time
	lastTick, current := time.Now(), 0
	for {
		ticked := false
		select {
		case <-ctx.Done():
			return
		case <-collected:
		case <-ticker.C:
			ticked = true
		}
		metrics.Read(samples)
		live, allocated, now := samples[0].Value.Uint64(), samples[1].Value.Uint64(), time.Now()
		if ticked {
			rate = float64(allocated-lastAllocated) / max(now.Sub(lastTick), interval/2).Seconds()
			lastAllocated, lastTick = allocated, now
		}
		// Setting it stops the world for a moment, so small changes are let pass.
		if next := percent(live, rate); next > current+current/4 || next < current-current/8 {
			current = next
			debug.SetGCPercent(next)
		}
		if ticked && rate < quietRate && allocated-released > max(leastBurst, live/8) && now.After(nextRelease) {
			debug.FreeOSMemory()
			released, nextRelease = allocated, now.Add(releaseShare*time.Since(now))
		}
	}
}

// afterEachCollection signals on collected whenever a collection has finished.
func afterEachCollection(ctx context.Context, collected chan<- struct{}) {
	runtime.AddCleanup(new([32]byte), func(struct{}) {
		select {
		case collected <- struct{}{}:
		default:
		}
		if ctx.Err() == nil {
			afterEachCollection(ctx, collected)
		}
	}, struct{}{})
}
