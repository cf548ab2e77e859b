package shard

import (
	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/base/hangup"
	"github.com/weirmq/weir/engine/internal/shard/history"
)

// LastDisconnect returns how the session's last connection of this run ended, or nil.
func (sess *Session) LastDisconnect() *api.Closing {
	if sess.times == nil {
		return nil
	}
	return sess.times.lastClose.Describe(sess.Home.APITime)
}

// PubrelLoop describes the exchange that the session's connections keep ending on, or is nil.
func (sess *Session) PubrelLoop() *api.PubrelLoop {
	if sess.times == nil {
		return nil
	}
	return sess.times.pubrelLoop.Describe(sess.State.AwaitsPubcomp)
}

// NoteRefusal remembers why a CONNECT was refused.
func (s *Shard) NoteRefusal(clientID string, cause hangup.Cause, detail string) {
	s.Hub.History.RefusedConnect(clientID, history.NewClosing(s.Env.Now, cause, detail))
	s.TraceNote(clientID, "refused", cause.String()+": "+detail)
}
