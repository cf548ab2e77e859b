package earlyturns

import "testing"

// playRounds has 1,000 publishers send 8 messages each in every round, to the
// subscribers that to names. It returns the turns and writes of an average late round.
func playRounds(to func(publisher, message int) int) (turns, writes float64) {
	const warmUp, measured = 500, 500
	p := New()
	var rounds [1000]uint16
	dirty := make(map[int]bool)
	for round := range warmUp + measured {
		if round == warmUp {
			turns, writes = 0, 0
		}
		turn := func() {
			for subscriber := range dirty {
				p.Wrote(&rounds[subscriber])
			}
			turns, writes = turns+1, writes+float64(len(dirty))
			clear(dirty)
			p.Turned()
		}
		for publisher := range 1000 {
			for message := range 8 {
				dirty[to(publisher, message)] = true
			}
			if p.publishes += 8; p.Due() {
				turn()
			}
		}
		turn()
	}
	return turns / measured, writes / measured
}

func TestEarlyTurnsAreTakenOnlyWhereTheyCostFewWrites(t *testing.T) {
	for name, c := range map[string]struct {
		to                     func(publisher, message int) int
		leastTurns, mostWrites float64
	}{
		"pairs":     {func(p, _ int) int { return p }, 8, 1000},
		"fan-in":    {func(_, m int) int { return m }, 8, 8000 / publishesPerRepeat * 1.1},
		"scattered": {func(p, m int) int { return (p*37 + m*125) % 1000 }, 1, 1150},
	} {
		if turns, writes := playRounds(c.to); turns < c.leastTurns || writes > c.mostWrites {
			t.Errorf("%s: a round has %.1f turns and %.0f writes, want at least %.0f and at most %.0f", name, turns, writes, c.leastTurns, c.mostWrites)
		}
	}
}
