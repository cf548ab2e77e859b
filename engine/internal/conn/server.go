package conn

import (
	"sync"
	"sync/atomic"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/access/bans"
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/hangup"
	"github.com/weirmq/weir/engine/internal/conn/announce"
	"github.com/weirmq/weir/engine/internal/conn/attempts"
	"github.com/weirmq/weir/engine/internal/conn/budget"
	"github.com/weirmq/weir/engine/internal/conn/earlyturns"
	"github.com/weirmq/weir/engine/internal/conn/reload"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/shard/tuning"
	"github.com/weirmq/weir/engine/internal/shard/visits"
)

// Server is the connections of all shards. Its methods are safe for concurrent use,
// unless they say otherwise.
type Server struct {
	visits.Visitor
	// Watcher may be nil. It is set before the first connection.
	Watcher Watcher

	// Bans is set before the first handshake, or is nil.
	Bans *bans.List
	// Cluster is set before the first handshake, or is nil.
	Cluster Cluster

	sets        []*Set
	inputBudget *budget.Budget
	// rules are those that handshakes use.
	rules    atomic.Pointer[auth.Rules]
	attempts *attempts.Counts
	connects atomic.Uint64

	// refused counts the connections that have ended in their handshakes.
	refusedMu sync.Mutex
	refused   hangup.Counts
}

// NewServer binds connections to a hub's shards. It counts the attempts to authenticate in logins.
func NewServer(hub *shard.Hub, logins *attempts.Counts) *Server {
	srv, config := &Server{Visitor: visits.Visitor{Hub: hub}, attempts: logins}, hub.Settings.Load()
	srv.rules.Store(config.Auth)
	srv.inputBudget = budget.New(config.MaxInputMemory, hub.Wake)
	for _, s := range hub.Shards {
		set := &Set{Shard: s, server: srv, events: announce.New(s), earlyTurns: earlyturns.New()}
		set.claims, set.closing, set.review.Owner = make(map[*Conn]*claim), make(map[*Conn]uint64), claimReviewer{set}
		set.inputPart = config.MaxInputMemory / int64(len(hub.Shards))
		s.Bind(set)
		srv.sets = append(srv.sets, set)
	}
	return srv
}

// Restore is Hub.Restore, and has the shards' first turns publish the disconnects that the last run left owing.
func (srv *Server) Restore() error {
	return srv.Hub.Restore(func() error {
		return srv.Store.Objects(func(o record.Object) {
			if o.Kind == record.ConnectionObject {
				srv.sets[srv.Home(o.Name)].events.Recover(o)
			}
		})
	})
}

// Of returns a session's connection, or nil. It is called on the session's loop.
func (srv *Server) Of(sess *shard.Session) *Conn { return srv.sets[sess.Shard].of(sess) }

// Connects returns how many CONNECT packets have come.
func (srv *Server) Connects() uint64 { return srv.connects.Load() }

// Stalled counts the connections of a shard whose input waits. It is called on that loop.
func (srv *Server) Stalled(index int) (n int64) {
	for _, st := range srv.sets[index].stalled {
		if st.conn.stall == st {
			n++
		}
	}
	return n
}

// Reload is reload.Apply, and also closes the connections whose credentials no longer
// hold. It calls admit when handshakes begin to use the new rules.
func (srv *Server) Reload(config *tuning.Config, admit func()) (disconnected int, err error) {
	err = reload.Apply(srv.Visitor, config, func() {
		srv.rules.Store(config.Auth)
		admit()
	}, func(sess *shard.Session) {
		if srv.closeIfRevoked(sess) {
			disconnected++
		}
	})
	return disconnected, err
}

// CloseRevoked closes the connections whose credentials have ceased to hold with no reload.
func (srv *Server) CloseRevoked() (disconnected int, err error) {
	err = srv.EachSession(func(sess *shard.Session) int {
		if srv.closeIfRevoked(sess) {
			disconnected++
		}
		return 0
	}, visits.NoPause)
	return disconnected, err
}

// Rejudge is reload.Rejudge, and also closes the connections whose credentials no longer hold. It calls judged
// for each session, on one loop at a time.
func (srv *Server) Rejudge(users []string, role string, judged func(user string, closed bool)) error {
	return reload.Rejudge(srv.Hub, users, role, func(sess *shard.Session) { judged(sess.User, srv.closeIfRevoked(sess)) })
}

// closeIfRevoked closes a session's connection if the rules in force end it, and reports whether they do.
func (srv *Server) closeIfRevoked(sess *shard.Session) bool {
	conn := srv.Of(sess)
	if conn == nil {
		return false
	}
	detail := conn.revoked()
	if detail != "" {
		conn.Close(hangup.Revoked, detail)
	}
	return detail != ""
}

// EndSession ends a session for an operator, and closes its connection. It is called on
// the session's loop.
func (srv *Server) EndSession(sess *shard.Session) {
	conn := srv.Of(sess)
	if conn == nil {
		sess.Home.End(sess, drop.Operator)
		return
	}
	sess.Expiry, sess.EndReason = 0, drop.Operator
	conn.Close(hangup.Operator, "an operator has deleted the session")
}

// ForgetReceived closes the exchange of an incoming QoS 2 message without its PUBREL, and
// reports whether it was open. It is called on the session's loop.
func (srv *Server) ForgetReceived(sess *shard.Session, id uint16) bool {
	_, open := sess.Home.Release(sess, id)
	if conn := srv.Of(sess); open && conn != nil {
		conn.exchanges = max(0, conn.exchanges-1)
	}
	return open
}

// Describe returns what the API shows of the connection.
func (c *Conn) Describe() *api.Connection {
	v := &api.Connection{
		Remote: c.remote().String(), Protocol: c.wire.Version.String(), KeepAliveSeconds: c.keepAlive,
		Since: *c.set.APITime(c.opened), LastHeard: *c.set.APITime(c.lastHeard), MaxPacketSize: c.wire.MaxPacket,
		WaitsForDisk: c.outputTicket != 0 || c.session.AwaitsDisk(),
	}
	if c.isDirect() {
		v.Remote = "direct"
	} else if !c.remote().IsValid() {
		v.Remote = "unix"
	}
	if c.blocked != nil {
		v.NotReadingSince = c.set.APITime(c.blocked.since)
	}
	switch {
	case c.stall == nil:
	case c.stall.until != 0:
		v.InputPaused = "rate limit"
	case c.stall.mailbox != nil || c.stall.log || c.stall.isForMemory():
		v.InputPaused = "backpressure"
	default:
		v.InputPaused = "unread replies"
	}
	return v
}
