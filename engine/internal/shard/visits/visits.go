// Package visits lets other goroutines look at the sessions and act on them, a little in each turn of
// their shards, so that no loop is held for long. It has no state, and no loop calls a Visitor.
package visits

import (
	"cmp"
	"errors"
	"time"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/shard"
)

const (
	// StepWork is how many sessions or references one turn spends on a walk.
	StepWork = 32 << 10
	// SessionWork is what one session counts for in that.
	SessionWork = 32
)

// A Visitor reaches the sessions of a hub.
type Visitor struct{ *shard.Hub }

// EachSession visits every session that exists throughout the call, on its shard,
// a few in each turn. visit returns how much work it was; pause follows each turn.
func (v Visitor) EachSession(visit func(*shard.Session) int, pause func() error) error {
	for _, s := range v.Shards {
		for next, more := 0, true; more; {
			err := v.Call(s, func() {
				for work := 0; next < s.Places() && work < StepWork; next++ {
					if sess := s.At(uint32(next)); sess != nil {
						sess.Refresh()
						work += SessionWork + visit(sess)
					}
				}
				more = next < s.Places()
			})
			if err == nil {
				err = pause()
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// NoPause is the pause of a walk that needs none.
func NoPause() error { return nil }

// ErrNoSession reports a client id that has no session.
var ErrNoSession = errors.New("no session has this client id")

// WithSession calls f with a session, on its shard.
func (v Visitor) WithSession(clientID string, f func(*shard.Session) error) (err error) {
	s := v.Shards[v.Home(clientID)]
	callErr := v.Call(s, func() {
		if sess := s.ByID(clientID); sess != nil {
			sess.Refresh()
			err = f(sess)
		} else {
			err = ErrNoSession
		}
	})
	return cmp.Or(callErr, err)
}

// Summary describes a session briefly, on its loop. It leaves out OldestAt, which may take a read of the disk.
func Summary(sess *shard.Session) api.Summary {
	queued, bytes := sess.State.Waiting()
	return api.Summary{
		ClientID: sess.ID, User: sess.User, Online: sess.Online, Persistent: sess.Expiry > 0,
		QueuedMessages: queued, QueuedBytes: bytes, Inflight: sess.State.Backlog() - queued, InflightBytes: sess.State.WindowBytes(),
		SubscriptionCount: sess.State.SubscriptionCount(), OfflineSince: sess.Home.APITime(sess.OfflineSince()),
	}
}

// cutPoll is how often a queue is looked at that is being cut.
const cutPoll = time.Millisecond

// AwaitCuts waits until some sessions have dropped what they must, and that is durable.
func (v Visitor) AwaitCuts(sessions ...*shard.Session) error {
	for len(sessions) > 0 {
		cutting := false
		err := v.Call(sessions[0].Home, func() {
			for home := sessions[0].Home; len(sessions) > 0 && sessions[0].Home == home; sessions = sessions[1:] {
				if cutting = sessions[0].State.Cutting(); cutting {
					return
				}
			}
		})
		if err == nil {
			err = v.Log.Err()
		}
		if err != nil {
			return err
		}
		if cutting {
			time.Sleep(cutPoll)
		}
	}
	return v.Quiesce()
}
