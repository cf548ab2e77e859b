package conn

import (
	"slices"
	"time"

	"github.com/weirmq/weir/engine/internal/base/hangup"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/shard/visits"
)

const (
	// willsGrace is how long subscribers have to take the wills of a shutdown.
	willsGrace   = time.Second
	shutdownPoll = 2 * time.Millisecond
)

// Shutdown publishes the wills of the connected clients that have no delay, lets
// subscribers take them, closes every connection and waits until all of that is
// durable. No connection may be opened during or after it.
func (srv *Server) Shutdown() error {
	wills := 0
	if err := srv.eachSet(func(s *Set) { wills += s.beginShutdown() }); err != nil {
		return err
	}
	deadline := time.Now().Add(willsGrace)
	err := srv.until(func(s *Set) bool { return wills == 0 || s.delivered() || time.Now().After(deadline) })
	if err == nil {
		err = srv.eachSet((*Set).closeAll)
	}
	if err == nil {
		err = srv.until(func(s *Set) bool { return s.Counts.Connections == 0 }) // within linger
	}
	if err == nil { // a visit puts on a session's record what it has missed
		err = srv.EachSession(func(*shard.Session) int { return 0 }, visits.NoPause)
	}
	if err == nil {
		err = srv.Quiesce()
	}
	if err == nil {
		err = srv.EachShard((*shard.Shard).EndLossPeriod)
	}
	return err
}

func (srv *Server) eachSet(f func(*Set)) error {
	return srv.EachShard(func(s *shard.Shard) { f(srv.sets[s.Index]) })
}

// until waits for a condition to hold on every shard, once all is applied.
func (srv *Server) until(condition func(*Set) bool) error {
	for {
		err := srv.Quiesce()
		holds := true
		if err == nil {
			err = srv.eachSet(func(s *Set) { holds = holds && condition(s) })
		}
		if err != nil || holds {
			return err
		}
		time.Sleep(shutdownPoll)
	}
}

// beginShutdown stops taking publishes, and returns the number of wills and disconnects published.
// Those are published early, while their subscribers are still connected.
func (s *Set) beginShutdown() (published int) {
	s.stopping = true
	published = s.SettleWills()
	for _, c := range s.conns {
		if c != nil && c.announceEnd(c.session, hangup.Shutdown) {
			published++
		}
	}
	return published
}

// delivered reports whether every connected client has all its messages.
func (s *Set) delivered() bool {
	return !slices.ContainsFunc(s.conns, func(c *Conn) bool {
		return c != nil && (c.session.State.Backlog() > 0 || c.blocked != nil)
	})
}

func (s *Set) closeAll() {
	for _, c := range s.conns {
		if c != nil {
			c.Close(hangup.Shutdown, "the broker is shutting down")
		}
	}
}
