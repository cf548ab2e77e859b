package state

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/record"
)

// describe gives what a mixture corrects and whom it sends to, in an order that does not depend on how it was made.
func (a *audience) describe() (facts []string) {
	extras := make(map[uint64]int)
	for part := a; part != nil; part = part.wider {
		for _, o := range part.overlaps {
			extras[o.session.header.Number] += o.extra
		}
	}
	for _, part := range a.to {
		for _, target := range part.Targets {
			facts = append(facts, fmt.Sprint(part.Shard, target.Session, target.Options))
		}
	}
	slices.Sort(facts)
	return append(facts, fmt.Sprint(extras, a.dormantExtra, a.hasOverlaps()))
}

func TestAMixtureHasOnlyTheOverlapsThatItsNarrowStreamsAdd(t *testing.T) {
	const sessions, devices = 60, 20
	s, random := empty(), rand.New(rand.NewPCG(7, 8))
	subscribe := func(session uint64, filter string) {
		grant := message.NewOptions(byte(random.IntN(3)), false, 0)
		r := &record.Subscribe{Session: session, Subscription: record.Subscription{Filter: filter, Grant: grant}, Sources: []acl.Source{{Filter: filter}}}
		must(t, s.Replay(r.Append(nil)))
	}
	for n := uint64(1); n <= sessions; n++ {
		must(t, s.Replay((&record.Session{Number: n, ClientID: fmt.Sprint(n), Durable: true}).Append(nil)))
		for filter, percent := range [...]int{90, 90, 25} {
			if random.IntN(100) < percent {
				subscribe(n, [...]string{"t/#", "t/+/x", "+/+/x"}[filter])
			}
		}
		subscribe(n, fmt.Sprint("t/", n%devices, "/#"))
	}
	for step := range 400 {
		if n := 1 + random.Uint64N(sessions); step%3 == 0 {
			s.Seat(n, Seat{Shard: uint16(n % 2)}, random.IntN(3) > 0)
		}
		streams := s.match(fmt.Append(nil, "t/", random.IntN(devices), [...]string{"/x", "/y"}[step%2]))
		mixed := s.mixture(streams)
		if got, want := mixed.describe(), mix(streams, nil, &noOverlaps).describe(); !slices.Equal(got, want) {
			t.Fatalf("at step %d the mixture is\n%q, want\n%q", step, got, want)
		}
		if len(mixed.overlaps) > sessions/devices {
			t.Fatalf("at step %d the mixture has %d overlaps of its own", step, len(mixed.overlaps))
		}
	}
}
