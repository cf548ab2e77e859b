package shard

import (
	"github.com/weirmq/weir/engine/internal/base/drop"
)

func (s *Shard) keepOfflineLimit() {
	for {
		e := s.Hub.offline.TakeExcess(s.Config.MaxOffline)
		if e == nil {
			return
		}
		sess, home := e.Session, e.Session.Home
		home.Post(func() {
			switch {
			case sess.times.offline != e: // it has come back meanwhile
			case !e.IsEmpty(): // it has been sent something meanwhile
				sess.times.offline = home.Hub.offline.Add(sess)
			default:
				home.Counts.Evicted++
				home.Hub.Logger.Evicted(sess.ID, "session.max_offline")
				home.End(sess, drop.SessionMaxOffline)
			}
		})
	}
}
