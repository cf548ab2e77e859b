package bridge

import (
	"bytes"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/view"
)

// When a broker has no room for a message, that message stays unanswered, and so with its
// sender. Its lane shuts: later messages are passed over, and stay there too. The other
// lane and all acknowledgements go on, since they may be what makes room. Only a new
// connection has a sender offer its messages again, so after a while the relay ends in
// good order. The next one tries the first message alone, and if that is taken it makes
// way for one that carries everything.

// poll is how often a relay looks at a count that it waits for.
const poll = 20 * time.Millisecond

// errRoomAgain ends a relay whose trial message has been taken.
var errRoomAgain = errors.New("there is room again")

// A noRoomError ends a relay that has waited for room.
type noRoomError struct{ error }

// A lane is one direction of a relay's messages.
type lane struct {
	// full is the bridge's memory that the receiver had no room, and trial what that was
	// when the relay began.
	full  *atomic.Bool
	trial bool
	shut  atomic.Bool
	// unanswered counts the messages whose first answer has not been passed back.
	unanswered atomic.Int64
}

func newLane(full *atomic.Bool) *lane { return &lane{full: full, trial: full.Load()} }

// lacksRoom reports a refusal that is likely to pass. A cap on retained values, which
// Weir names, lasts.
func lacksRoom(ack *codec.Ack) bool {
	cause, _ := ack.Properties.Bytes(codec.ReasonString)
	return ack.Reason == codec.QuotaExceeded && !bytes.Contains(cause, []byte("retained.max_"))
}

// watchRoom returns when the relay should end for another try, with nothing unanswered.
func (r *relay) watchRoom(ctx context.Context, patience time.Duration, lanes ...*lane) (cause error) {
	defer r.update(func(s *view.Bridge) { s.NoRoom = "" })
	select {
	case cause = <-r.noRoom:
		r.update(func(s *view.Bridge) { s.NoRoom = describe(cause) })
		select {
		case <-time.After(patience):
		case <-r.roomAgain:
		case <-ctx.Done():
		}
	case cause = <-r.roomAgain:
	case <-ctx.Done():
	}
	for _, l := range lanes {
		l.shut.Store(true)
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	for _, l := range lanes {
		await(ctx, func() bool { return l.unanswered.Load() <= 0 })
	}
	return cause
}

// await reports whether a condition came to hold before ctx ended.
func await(ctx context.Context, holds func() bool) bool {
	for tick := time.Tick(poll); ; {
		select {
		case <-ctx.Done():
			return false
		case <-tick:
			if holds() {
				return true
			}
		}
	}
}

func signal(to chan<- error, value error) {
	select {
	case to <- value:
	default: // the first is enough
	}
}
