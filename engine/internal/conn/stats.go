package conn

import (
	"net"

	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/hangup"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/shard/stats"
)

// Stats sums the shards' figures. It includes the effects of every packet that
// has been answered.
func (srv *Server) Stats() (stats.Totals, error) {
	var sum stats.Totals
	err := srv.EachShard(func(s *shard.Shard) { s.AddStats(&sum) })
	if err != nil {
		return stats.Totals{}, err
	}
	srv.addStats(&sum)
	return sum, nil
}

// addStats adds the figures that belong to no shard.
func (srv *Server) addStats(sum *stats.Totals) {
	messages, bytes, expired := srv.Values.Totals()
	sum.Retained, sum.RetainedBytes = int64(messages), bytes
	sum.Dropped[drop.MessageExpired] += expired
	dormant := srv.Store.ArrivedDormant()
	sum.Queued, sum.QueuedBytes = sum.Queued+dormant.Messages, sum.QueuedBytes+dormant.Bytes
	sum.SessionMemory, _ = srv.SessionMemory()
	sum.Subscriptions = int64(srv.Router.Len())
	srv.refusedMu.Lock()
	defer srv.refusedMu.Unlock()
	stats.AddCounts(sum.Closed[:], srv.refused[:])
}

// SharedSample returns the figures that belong to no shard.
func (srv *Server) SharedSample() (sample stats.Sample) {
	srv.addStats(&sample.Totals)
	for _, n := range sample.Closed {
		sample.Sockets += n
	}
	return sample
}

// noteRefused counts and logs a connection that ended in its handshake.
func (srv *Server) noteRefused(remote net.Addr, clientID []byte, cause hangup.Cause, user, detail string) {
	srv.refusedMu.Lock()
	srv.refused[cause]++
	srv.refusedMu.Unlock()
	id := string(clientID)
	srv.Logger.Closed(cause, id, user, remote, detail)
	if home := srv.Shards[srv.Home(id)]; id != "" {
		_ = srv.Call(home, func() { home.NoteRefusal(id, cause, detail) }) // a broker that has stopped is not asked why
	}
}
