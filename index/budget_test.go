package index_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/weirmq/weir/index"
)

func TestScanWithinGoesOnWhereItsBudgetRanOut(t *testing.T) {
	const topics, each = 1000, 7
	var values index.Topics[int]
	var want []int
	for i := range topics {
		last := "miss"
		if i%2 == 0 { // so often that no topic is passed over
			last, want = "hit", append(want, i)
		}
		values.Set(fmt.Sprintf("d/%04d/%s", i, last), i)
	}
	var got []int
	calls := 0
	for after := ""; calls == 0 || after != ""; calls++ {
		budget := each
		after = values.ScanWithin("d/+/hit", after, &budget, func(_ string, i int) bool {
			got = append(got, i)
			return true
		})
	}
	if !slices.Equal(got, want) || calls < topics/each {
		t.Errorf("%d calls gave %v, want %d or more and %v", calls, got, topics/each, want)
	}
}
