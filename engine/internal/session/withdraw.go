package session

import (
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
)

// Withdraw drops the unwanted messages from the queue and the window, and has the
// cursors look again at the retained values that they were about to send.
//
// A QoS 2 message that the client may have goes on to PUBREL without its body, so that
// the client does not keep its id. Withdraw returns the ids whose PUBREL the caller must
// send now, once the Progress is logged. The others follow a PUBREC or the next Attach.
func (s *Session) Withdraw(reason drop.Reason, unwanted func(message.Ref) bool) (pubrels []uint16) {
	for _, r := range s.replays() {
		r.releaseBatch(s.env.Table)
	}
	w := &s.window
	for f := range w.withMessages {
		if unwanted(f.ref) && s.dropFlight(f, reason) && s.online && !f.is(flightOnWire) {
			w.putOnWire(f)
			pubrels = append(pubrels, f.id)
		}
	}
	w.trim()
	s.removeIf(reason, unwanted)
	return pubrels
}
