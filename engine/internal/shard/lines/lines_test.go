package lines_test

import (
	"testing"

	"github.com/weirmq/weir/engine/internal/shard/lines"
)

func TestWaitersAreServedInOrderUntilOneStopsItsLine(t *testing.T) {
	var set lines.Set[int, rune]
	want := func(served string, stopAt rune, change func(rune)) {
		t.Helper()
		got := ""
		set.Serve(func(key int, waiter rune) bool {
			got += string('0'+rune(key)) + string(waiter)
			change(waiter)
			return waiter == stopAt
		})
		if got != served {
			t.Fatalf("served %s, want %s", got, served)
		}
	}
	for i, waiter := range "abcdef" {
		set.Join(i%2, waiter)
	}
	set.Join(0, 'a')
	want("0a0c1b1d1f", 'c', func(rune) {})
	set.Join(1, 'c')
	set.Leave('d')
	want("0a0e1b1f1c", 0, func(waiter rune) { set.Join(2, waiter) })
	if set.Len() != 5 || set.Lines() != 1 {
		t.Errorf("%d wait in %d lines", set.Len(), set.Lines())
	}
	want("2a2e2b2f2c", 0, set.Leave)
	want("", 0, set.Leave)
}
