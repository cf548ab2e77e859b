package ring_test

import (
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/weirmq/weir/engine/internal/base/ring"
)

func TestRingMatchesASlice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var r ring.Ring[ring.Position]
		// Each item is its own position, which it must keep whatever the ring does.
		var model []ring.Position
		if rapid.Bool().Draw(t, "near the wrap") {
			for range 2 { // an empty ring moves on without memory
				r.Skip(math.MaxInt32 - 10)
				r.Truncate(r.Head())
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"push": func(*rapid.T) {
				model = append(model, r.Tail())
				r.Push(r.Tail())
			},
			"extend": func(t *rapid.T) {
				for p := r.Extend(rapid.SampledFrom([]int{1, 3, 9, 1100}).Draw(t, "n")); p != r.Tail(); p++ {
					*r.At(p), model = p, append(model, p)
				}
			},
			"pop": func(t *rapid.T) {
				if len(model) == 0 {
					t.Skip()
				}
				if *r.Front() != model[0] {
					t.Fatalf("the front is %d, want %d", *r.Front(), model[0])
				}
				r.Pop()
				model = model[1:]
			},
			"skip": func(t *rapid.T) {
				n := rapid.IntRange(0, len(model)).Draw(t, "n")
				r.Skip(n)
				model = model[n:]
			},
			"truncate": func(t *rapid.T) {
				n := rapid.IntRange(0, len(model)).Draw(t, "n")
				r.Truncate(r.Head() + ring.Position(n))
				model = model[:n]
			},
			"shrink": func(t *rapid.T) { r.Shrink(rapid.IntRange(0, 2*len(model)).Draw(t, "n")) },
			"trim":   func(*rapid.T) { r.Trim() },
			"fit":    func(*rapid.T) { r.Fit() },
			"": func(t *rapid.T) {
				first := r.Span(r.Head())
				got := slices.Concat(first, r.Span(r.Head()+ring.Position(len(first))))
				if r.Len() != len(model) || !slices.Equal(got, model) || r.Head().Before(r.Tail()) != (len(model) > 0) {
					t.Fatalf("from %d to %d the ring has %v, want %v", r.Head(), r.Tail(), got, model)
				}
			},
		})
	})
}

func TestABurstIntoAnEmptyRingIsOneSpanAndAllocatesNothing(t *testing.T) {
	var r ring.Ring[int]
	allocations := testing.AllocsPerRun(10, func() {
		if got := len(r.Span(r.Extend(100))); got != 100 {
			t.Fatalf("the first span has %d items", got)
		}
		r.Skip(100)
		r.Trim()
	})
	if allocations != 0 {
		t.Errorf("%v allocations a burst", allocations)
	}
}

func TestRoomIsGivenBack(t *testing.T) {
	var r ring.Ring[int]
	r.Extend(5000)
	r.Skip(5000 - 8)
	if r.Trim(); !r.Full() {
		t.Error("Trim kept a large buffer for 8 items")
	}
	r.Skip(8)
	if r.Fit(); !r.Full() {
		t.Error("Fit kept a buffer for nothing")
	}
}
