package shard

import (
	"cmp"
	"errors"
	"time"

	"github.com/weirmq/weir/engine/api"
)

const (
	// StepWork is how many sessions or references one turn spends on a walk.
	StepWork = 32 << 10
	// SessionWork is what one session counts for in that.
	SessionWork = 32
)

// EachSession visits every session that exists throughout the call, on its shard,
// a few in each turn. visit returns how much work it was; pause follows each turn.
func (h *Hub) EachSession(visit func(*Session) int, pause func() error) error {
	for _, s := range h.Shards {
		for next, more := 0, true; more; {
			err := h.Call(s, func() {
				for work := 0; next < len(s.sessions) && work < StepWork; next++ {
					if sess := s.sessions[next]; sess != nil {
						sess.Refresh()
						work += SessionWork + visit(sess)
					}
				}
				more = next < len(s.sessions)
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
func (h *Hub) WithSession(clientID string, f func(*Session) error) (err error) {
	s := h.Shards[h.Home(clientID)]
	callErr := h.Call(s, func() {
		if sess := s.ByID(clientID); sess != nil {
			sess.Refresh()
			err = f(sess)
		} else {
			err = ErrNoSession
		}
	})
	return cmp.Or(callErr, err)
}

// ShowProgress logs what the session has done, and reports whether the store may lag behind that
// until the log is flushed.
func (sess *Session) ShowProgress() (lags bool) {
	s := sess.Home
	s.LogProgress(sess)
	return s.appended > s.Synced
}

// HasGroups reports whether the session has a shared subscription.
func (sess *Session) HasGroups() bool { return sess.groups > 0 }

// Summary describes the session briefly. It leaves out OldestAt, which may take a read of the disk.
func (sess *Session) Summary() api.Summary {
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
func (h *Hub) AwaitCuts(sessions ...*Session) error {
	for len(sessions) > 0 {
		cutting := false
		err := h.Call(sessions[0].Home, func() {
			for home := sessions[0].Home; len(sessions) > 0 && sessions[0].Home == home; sessions = sessions[1:] {
				if cutting = sessions[0].State.Cutting(); cutting {
					return
				}
			}
		})
		if err == nil {
			err = h.Log.Err()
		}
		if err != nil {
			return err
		}
		if cutting {
			time.Sleep(cutPoll)
		}
	}
	return h.Quiesce()
}
