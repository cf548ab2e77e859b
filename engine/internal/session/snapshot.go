package session

import (
	"maps"
	"slices"

	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/record"
)

// Snapshot fills in what the log should say of the session once its Progress is there, but for the
// header and the subscriptions' sources. Each flight is a run of its own.
func (s *Session) Snapshot(v *record.Snapshot) {
	table := s.env.Table
	if b := s.backlog; b != nil {
		v.Waiting, v.Shared = b.stored, b.shared
	}
	for _, ref := range s.queue.all() {
		if one := message.One(table.At(ref.Slot).Size()); ref.Options.IsStored() {
			v.Waiting = v.Waiting.Plus(one)
			if table.Via(ref.Slot).Group() != "" {
				v.Shared = v.Shared.Plus(one)
			}
		}
	}
	if !s.durable {
		return
	}
	for sub := range s.Subscriptions() {
		v.Subscriptions = append(v.Subscriptions, record.Subscribe{Session: v.Header.Number, Subscription: sub})
	}
	v.Received, v.LastID = slices.Sorted(maps.Keys(s.received())), s.window.lastID
	for p := s.window.flights.Head(); p != s.window.flights.Tail(); p++ {
		if f := s.window.flights.At(p); f.is(flightLive) && f.id != 0 {
			v.Window = append(v.Window, f.describe(table))
		}
	}
	for _, r := range s.replays() {
		v.Replays = append(v.Replays, r.Replay)
	}
	v.Drops = s.Drops().AppendTotals(v.Drops)
}

func (f *flight) describe(table *message.Table) record.Flights {
	run := record.Flights{Run: record.Run{Count: 1, Options: f.ref.Options &^ message.Stored}, ID: f.id, Stage: record.Released}
	if !f.is(flightReleased) {
		run.First, run.Via, run.Stage = table.At(f.ref.Slot).Number, table.Via(f.ref.Slot), record.Sent
		if f.is(flightPresumed) {
			run.Stage = record.Presumed
		}
	}
	return run
}
