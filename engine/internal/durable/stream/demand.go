package stream

import (
	"math"
	"slices"
)

// A Demand is what the intervals of a stream want.
type Demand struct {
	Plain  Ranges
	Gapped []Gapped
}

// Gapped wants all of a range that is not gone.
type Gapped struct {
	Range
	Gone Ranges
}

// Ranges returns ranges that have the wanted postings, and no others.
func (d Demand) Ranges() Ranges {
	all := slices.Clone(d.Plain)
	for _, g := range d.Gapped {
		all = g.Gone.AppendOutside(all, g.Range, math.MaxInt)
	}
	return Join(all)
}

// RangesFor is Ranges for a stream that has only these postings.
func (d Demand) RangesFor(numbers []uint64) Ranges {
	all := slices.Clone(d.Plain)
	for _, number := range numbers {
		if slices.ContainsFunc(d.Gapped, func(g Gapped) bool { return g.After < number && number <= g.Through && !g.Gone.Has(number) }) {
			all = append(all, Range{After: number - 1, Through: number})
		}
	}
	return Join(all)
}
