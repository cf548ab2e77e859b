package heap

import (
	"context"
	"runtime"
	"runtime/metrics"
	"testing"
	"time"
)

func TestPercent(t *testing.T) {
	const mib = 1 << 20
	for _, test := range []struct {
		name string
		live uint64
		rate float64
		want int
	}{
		{"before the first collection", 0, 0, 100},
		{"small and idle", 4 * mib, 0, 100},
		{"small, with a trickle", 10 * mib, mib / 4, 40},
		{"small, with a fleet", 20 * mib, mib, 120},
		{"small and busy", 10 * mib, 80 * mib, 400},
		{"small and very busy", 10 * mib, 4000 * mib, 500},
		{"middling and very busy", 60 * mib, 4000 * mib, 40},
		{"large, however busy", 400 * mib, 4000 * mib, 25},
	} {
		if got := percent(test.live, test.rate); got != test.want {
			t.Errorf("%s: GOGC %d, want %d", test.name, got, test.want)
		}
	}
}

func TestBurstIsGivenBackOnceIdle(t *testing.T) {
	const burst = 64 << 20
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	held := func() uint64 {
		samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
		metrics.Read(samples)
		return samples[0].Value.Uint64() - samples[1].Value.Uint64()
	}
	garbage := make([]byte, burst)
	runtime.GC() // so that no collection which the burst began frees it
	if held() < burst {
		t.Fatalf("the process holds %d bytes after a burst of %d", held(), burst)
	}
	runtime.KeepAlive(garbage)
	go Pace(ctx)
	for poll := time.Tick(20 * time.Millisecond); held() > burst/2; {
		select {
		case <-poll:
		case <-ctx.Done():
			t.Fatalf("the process still holds %d bytes", held())
		}
	}
}
