package budget

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestEveryPacketFinishesAndOnlyOneOverdraws(t *testing.T) {
	const limit, largest = 1 << 20, 2 << 20
	type packet struct {
		Share
		size, held int64
	}
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		b := &Budget{limit: limit, wake: func(int) {}}
		var packets []*packet
		for range 100 {
			packets = append(packets, &packet{size: 1 + random.Int64N(largest>>random.IntN(8))})
		}
		for len(packets) > 0 {
			if !slices.ContainsFunc(packets, func(p *packet) bool { return !p.waits.Load() }) {
				t.Fatalf("seed %d: all %d packets wait", seed, len(packets))
			}
			i := random.IntN(len(packets))
			switch p := packets[i]; {
			case p.held == p.size || random.IntN(200) == 0: // done with, or its connection is lost
				b.Set(&p.Share, 0)
				packets = slices.Delete(packets, i, i+1)
			case !p.waits.Load():
				if next := min(2*p.held+FreeInput, p.size); b.Grow(&p.Share, next, true) {
					p.held = next
				}
			}
			within := b.used.Load()
			if b.overdrawn != nil {
				within -= b.overdrawn.bytes
			}
			if within > limit {
				t.Fatalf("seed %d: %d bytes are held beside the one overdraft", seed, within)
			}
		}
		if waiting, overdrawn := b.Contention(); b.used.Load() != 0 || waiting || overdrawn != nil {
			t.Fatalf("seed %d: %d bytes are left, waiting %t, overdrawn %t", seed, b.used.Load(), waiting, overdrawn != nil)
		}
	}
}

func TestNewPacketsAreLetInInTheOrderOfAsking(t *testing.T) {
	var woken []int
	b := &Budget{limit: 1 << 20, wake: func(shard int) { woken = append(woken, shard) }}
	shares := make([]Share, 6)
	for i := range shares {
		shares[i].Shard = i
		// Later ones are smaller, and none fits beside another.
		b.Grow(&shares[i], int64(500-10*i)<<10, true)
	}
	for i := range shares {
		b.Set(&shares[i], 0)
	}
	if want := []int{1, 2, 3, 4, 5}; !slices.Equal(woken, want) {
		t.Errorf("the order is %v, want %v", woken, want)
	}
}
