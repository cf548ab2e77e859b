// Package admission says whether the bounds on sessions, their memory and the disk have room for a CONNECT.
// It changes nothing, and runs on the loop of the session's shard. The broker's own clients are never refused.
package admission

import (
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/hangup"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/shard/ledger"
	"github.com/weirmq/weir/engine/internal/shard/refusal"
)

// Admit returns why there is no room for what a CONNECT asks, or an empty detail.
func Admit(s *shard.Shard, a *shard.Attachment) (cause hangup.Cause, detail string) {
	if a.Local {
		return 0, ""
	}
	if lacksOfflineRoom(s, a) {
		return hangup.MaxOffline, "offline sessions that hold messages have reached session.max_offline, so no new session can be persistent"
	}
	var replaced int64
	rights := (*record.Rights)(a.Rights)
	need := store.Adds
	switch old := s.ByID(a.ClientID); {
	case old == nil:
	case old.Expiry == 0 || a.CleanStart:
		replaced = old.Held()
	default:
		replaced, need = old.Account().Own, store.Resumes
	}
	granted := need == store.Resumes && len(a.User)+a.Will.Size()+rights.Size() <= ledger.GrantedBytes
	if !granted && !s.Hub.Ledger.Admits(replaced, ledger.Own(a.ClientID, a.User, a.Will)+ledger.Rights(rights), a.Expiry > 0) {
		return hangup.MaxSessionMemory, shard.NoSessionMemory
	}
	size := len(a.ClientID) + len(a.User) + a.Will.Size() + rights.Size()
	if size > shard.OrdinaryBytes {
		need = store.Hoards
	}
	if a.Expiry == 0 && a.Will == nil { // nothing is logged
		return 0, ""
	}
	switch reason := s.Store.AdmitSession(size, need); reason {
	case drop.None:
		return 0, ""
	case drop.StoreMaxBytes:
		return hangup.StoreMaxBytes, refusal.OverQuota[reason].Detail
	default:
		return hangup.StoreMinFree, refusal.OverQuota[reason].Detail
	}
}

// lacksOfflineRoom reports whether a CONNECT would add a persistent session for which
// session.max_offline could make no room.
func lacksOfflineRoom(s *shard.Shard, a *shard.Attachment) bool {
	if a.Expiry == 0 || !s.Hub.Offline().IsFull(s.Config.MaxOffline) {
		return false
	}
	old := s.ByID(a.ClientID)
	return old == nil || old.Expiry == 0
}
