package shard

import (
	"net"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/base/hangup"
	"github.com/weirmq/weir/engine/internal/shard/history"
)

// NoteRefused counts and logs a connection that ended in its handshake.
func (h *Hub) NoteRefused(remote net.Addr, clientID []byte, cause hangup.Cause, user, detail string) {
	h.refusedMu.Lock()
	h.refused[cause]++
	h.refusedMu.Unlock()
	id := string(clientID)
	h.Logger.Closed(cause, id, user, remote, detail)
	if home := h.Shards[h.Home(id)]; id != "" {
		_ = h.Call(home, func() { home.NoteRefusal(id, cause, detail) }) // a broker that has stopped is not asked why
	}
}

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
