package etcd

import (
	"context"
	"log/slog"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"go.uber.org/zap"

	"github.com/weirmq/weir/engine/internal/cluster/nodedir"
)

const (
	upkeepInterval = time.Second
	// leftoverAge is how long a proposal may add no part. One that is under way gives up well before.
	leftoverAge = 5 * requestTimeout
	// A database of at least shrinkFrom is rewritten once three quarters of it have been free for shrinkAfter.
	// Under load it is that empty after each trim, and will need the room again.
	shrinkFrom, shrinkAfter = 64 << 20, time.Minute
	// maxRewriteBytes bounds what such a rewrite copies, since the node applies nothing meanwhile.
	maxRewriteBytes = 64 << 20
	// etcd holds what it has applied in memory until it commits its database, and its own log has it on disk meanwhile.
	// A commit follows within busyCommitInterval once busyRevisions wait, and else within idleCommitInterval.
	busyCommitInterval, idleCommitInterval, busyRevisions = 100 * time.Millisecond, 5 * time.Second, 16
)

// upkeep keeps what etcd has on the disk in bounds.
type upkeep struct {
	*server
	notes *notes
	// proposals has those with parts.
	proposals map[string]progress
	// needed is when the database last was not worth a rewrite.
	needed time.Time
}

// progress is the revision of a proposal's last part, and when that was first seen.
type progress struct {
	revision int64
	seen     time.Time
}

func (s *server) keepUp(dir *nodedir.Dir, notes *notes) {
	// etcd would remove the segments that it has let go of only every 30 s.
	purged, failed := fileutil.PurgeFileWithDoneNotify(zap.NewNop(), s.Cfg.WALDir(), "wal", 1, upkeepInterval, s.ctx.Done())
	defer func() { <-purged }()
	u := &upkeep{server: s, notes: notes, needed: time.Now()}
	for {
		select {
		case now := <-time.After(upkeepInterval):
			u.clearLeftovers(now)
			u.reclaim(now)
			s.bytes.Store(dir.Size())
		case err := <-failed:
			s.fault.trip(err)
		case <-s.ctx.Done():
			return
		}
	}
}

// commitWhenBusy stands in for etcd's own short timer, with which the heartbeats of an idle cluster would each cost
// several pages and two syncs.
func (s *server) commitWhenBusy() {
	for committed := s.KV().Rev(); s.ctx.Err() == nil; pause(s.ctx, busyCommitInterval) {
		if revision := s.KV().Rev(); revision-committed >= busyRevisions {
			committed = revision
			s.KV().Commit()
		}
	}
}

// clearLeftovers has the leader delete the parts of proposals that have been given up.
func (u *upkeep) clearLeftovers(now time.Time) {
	key, end := keysUnder(partsPrefix)
	parts, err := u.KV().Range(u.ctx, key, end, mvcc.RangeOptions{FastKeysOnly: true})
	if err != nil {
		return
	}
	proposals := make(map[string]progress)
	for _, part := range parts.KVs {
		proposal, _, _ := strings.Cut(string(part.Key[len(partsPrefix):]), "/")
		proposals[proposal] = progress{max(part.ModRevision, proposals[proposal].revision), now}
	}
	for proposal, present := range proposals {
		last := u.proposals[proposal]
		if last.revision != present.revision {
			continue
		}
		proposals[proposal] = last
		if now.Sub(last.seen) > leftoverAge && u.Leader() == u.MemberID() {
			_ = u.request(u.ctx, func(ctx context.Context) error { // the next round tries again
				_, err := u.DeleteRange(ctx, deleteParts(proposal))
				return err
			})
		}
	}
	u.proposals = proposals
}

// reclaim rewrites a database that is mostly free, and lifts the alarm with which a full one stops all
// entries. The quota is on the file's size, which trimming alone never lowers.
func (u *upkeep) reclaim(now time.Time) {
	quota, alarms := u.Cfg.QuotaBackendBytes, u.Alarms()
	nearlyFull := func() bool { return u.Backend().Size() > quota/4*3 }
	if len(alarms) > 0 {
		u.KV().Commit() // only that updates the sizes
	}
	size, used := u.Backend().Size(), u.Backend().SizeInUse()
	if size < shrinkFrom || used > min(size/4, maxRewriteBytes) {
		u.needed = now
	}
	if now.Sub(u.needed) > shrinkAfter || nearlyFull() && used < quota/2 {
		u.needed = now
		if err := u.Defragment(); err != nil {
			u.notes.say(slog.LevelWarn, "cannot shrink the cluster's log", slog.String("cause", err.Error()))
		}
	}
	if len(alarms) > 0 && nearlyFull() {
		u.notes.say(slog.LevelError, "the cluster's log is full, and takes no entries until it has been trimmed", slog.Int64("quota", quota))
		return
	}
	// A node that is still full raises it again. One that is down could never lift its own.
	for _, alarm := range alarms {
		_ = u.request(u.ctx, func(ctx context.Context) error { // the next round tries again
			_, err := u.Alarm(ctx, &pb.AlarmRequest{Action: pb.AlarmRequest_DEACTIVATE, MemberID: alarm.MemberID, Alarm: alarm.Alarm})
			return err
		})
	}
}
