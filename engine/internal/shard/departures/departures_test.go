package departures_test

import (
	"testing"

	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/shard/departures"
)

// A loop has a queue, and counts the sessions that have departed from it.
type loop struct {
	departures.Queue[int]
	departed int
}

func newLoop(waves *departures.Waves) *loop { return &loop{Queue: departures.Queue[int]{Waves: waves}} }

// release gives each will the ticket after synced.
func (l *loop) release(now int64, synced log.Ticket) (more bool) {
	return l.Release(now, synced, func(int) (bool, log.Ticket) {
		l.departed++
		return true, synced + 1
	})
}

func TestWillsWaitUntilEveryShardIsQuiet(t *testing.T) {
	waves := new(departures.Waves)
	early, late := newLoop(waves), newLoop(waves)
	early.Lose(0, 0)
	for now := range int64(100) {
		late.Lose(int(now), now)
		late.release(now, 0)
		early.release(now, 0)
	}
	late.Lose(100, 100)
	if late.release(200, 0); early.departed+late.departed > 0 { // it has not looked at its sockets since
		t.Fatalf("%d and %d have departed during the wave", early.departed, late.departed)
	}
	if !late.Remove(7) || late.Admit(8, true, 200) {
		t.Error("a session that waits cannot be taken out, or can pass the others")
	}
	if late.release(201, 0) || early.release(201, 0) || early.departed != 1 || late.departed != 100 {
		t.Errorf("%d and %d have departed after it", early.departed, late.departed)
	}
}

func TestAnEndlessWaveKeepsNobodyLong(t *testing.T) {
	l := newLoop(new(departures.Waves))
	for now := range int64(departures.MaxWait + 10) {
		l.Lose(int(now), now)
		l.release(now, log.Ticket(now))
	}
	if l.departed != 10 {
		t.Errorf("%d have departed, want 10", l.departed)
	}
}

func TestAMassDepartsInSlicesBehindItsCommits(t *testing.T) {
	l, admitted := newLoop(new(departures.Waves)), 0
	for s := range 2000 {
		if l.Admit(s, false, 1) {
			admitted++
		}
	}
	if l.release(1, 0); admitted != departures.Slice || l.departed > 0 {
		t.Fatalf("%d and %d have departed in the first millisecond", admitted, l.departed)
	}
	l.release(2, 0)
	slice := l.departed
	if l.release(3, 0); slice == 0 || slice >= departures.Slice || l.departed != slice {
		t.Fatalf("%d wills are a slice, and %d have gone before its commit", slice, l.departed)
	}
	if l.release(4, 1); l.departed != 2*slice {
		t.Errorf("%d have departed after that, want %d", l.departed, 2*slice)
	}
	l.Drain(func(int) (bool, log.Ticket) { admitted++; return false, 0 })
	if admitted+l.departed != 2000 {
		t.Errorf("%d have departed in all", admitted+l.departed)
	}
}
