package state

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/durable/record"
)

// An ACL cuts hundreds of filters to three, so each stream has each session many times or not at all.
func TestASessionWithManyIntervalsCountsThem(t *testing.T) {
	s, random := empty(), rand.New(rand.NewPCG(5, 6))
	apply := func(r record.Record) {
		if err := s.Replay(r.Append(nil)); err != nil {
			t.Fatal(err)
		}
	}
	apply(&record.Session{Number: 1, ClientID: "a", Durable: true})
	apply(&record.Session{Number: 2, ClientID: "b", Durable: true})
	for step := range 2000 {
		session, filter := 1+random.Uint64N(2), fmt.Sprint("f/", random.IntN(100))
		if step < 1000 && random.IntN(3) > 0 || random.IntN(50) == 0 {
			apply(&record.Subscribe{Session: session, Subscription: record.Subscription{Filter: filter}, Sources: []acl.Source{{Filter: topics[random.IntN(3)]}}})
		} else {
			apply(&record.Unsubscribe{Session: session, Filter: filter})
		}
		if step == 1000 && s.sessions[1].openCounts == nil {
			t.Fatal("the session's intervals are still searched")
		}
		for _, st := range s.match([]byte(topics[step%3])) {
			var doubled int32
			for _, sess := range s.sessions {
				doubled += int32(max(0, len(sess.openOn([]*postings{st}))-1))
			}
			if st.doubled != doubled {
				t.Fatalf("at step %d the stream counts %d doubled intervals, want %d", step, st.doubled, doubled)
			}
		}
	}
}
