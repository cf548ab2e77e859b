package node

// A session comes to this node in one of three ways:
//
//   - A client asks for it, and its owner yields it: that closes the old connection as any takeover does.
//   - The owner is silent, or does not yield in time, and the session is seized. It is then restored as after a crash.
//   - Its owner has been fenced. The nodes in service share such orphans by their client ids, and the one that
//     adopts a session publishes its will and keeps its time.

import (
	"context"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/state"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/shard/tuning"
)

// adoptedAtOnce bounds the sessions that are restored between two commits.
const adoptedAtOnce = 512

// Holder says where the session with a client id is, as far as this node has applied the order.
func (n *Node) Holder(clientID string) (h state.Holder) {
	n.Server.Store.WithState(func(st *state.State) { h = st.Holder(clientID) })
	return h
}

// Acquire implements conn.Cluster.
func (n *Node) Acquire(ctx context.Context, clientID string, mayTake func(user string) bool) error {
	ctx, cancel := context.WithTimeout(ctx, n.Timing.GiveUp)
	defer cancel()
	if err := n.CatchUp(ctx); err != nil { // so the client is judged by all bans and users as they are now
		return err
	}
	var asked state.Holder
	var seizeAt time.Time
	for {
		applied, h := n.log.Applied(), n.Holder(clientID)
		switch same := h.Session == asked.Session && h.Epoch == asked.Epoch; {
		case h.Session == 0 || h.Owner.Node == n.id && h.Here:
			if ready, err := n.isRestored(clientID); ready || err != nil {
				return err
			}
		case h.Here || h.Owner.Node == n.id: // it is on its way here, or away
		case !same && !mayTake(h.User):
			return nil
		case h.Owner.Number == 0:
			asked = h
			if err := n.adopt(h); err != nil {
				return err
			}
		case !same && n.answers(h.Owner):
			asked, seizeAt = h, time.Now().Add(n.Timing.Yield)
			n.counts.asked.Add(1)
			n.propose(&record.Move{Step: record.Ask, Session: h.Session, Epoch: h.Epoch})
		case !same || time.Now().After(seizeAt):
			asked, seizeAt = h, time.Now().Add(n.Timing.GiveUp)
			n.counts.seized.Add(1)
			n.propose(&record.Move{Step: record.Seize, Session: h.Session, Epoch: h.Epoch})
		}
		select {
		case <-applied:
		case <-time.After(n.Timing.Beat / 25):
		case <-ctx.Done():
			return ctx.Err()
		case <-n.log.Failed():
			return n.log.Err()
		}
	}
}

func (n *Node) answers(r state.Run) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.isHeard(n.peers[r.Node])
}

// isRestored reports whether a client id's session, if there is one, is ready for a connection. Its shard has
// then also heard of all that has been applied.
func (n *Node) isRestored(clientID string) (ready bool, err error) {
	s := n.Server.Shards[n.Server.Home(clientID)]
	err = n.Server.Call(s, func() { ready = !s.IsAdopting(s.ByID(clientID)) })
	return ready && err == nil, err
}

// adopt has the shards restore some orphans, unless others are quicker.
func (n *Node) adopt(orphans ...state.Holder) error {
	// What Apply has sent a session that was here before must reach its shard first, since a restore counts that too.
	if err := n.log.Settle(); err != nil {
		return err
	}
	n.shareRoom()
	tasks := make([][]func(*shard.Shard), len(n.Server.Shards))
	for _, h := range orphans {
		logged, mark, err := n.Server.Store.Orphan(h.Session)
		if err != nil {
			return err
		} else if logged == nil {
			continue
		}
		window, err := n.Server.Reader.Window(logged.Window)
		if err != nil {
			return err
		}
		home := n.Server.Home(h.ClientID)
		tasks[home] = append(tasks[home], func(s *shard.Shard) {
			if sess := s.Adopt(h, logged.Header.Will, window); sess != nil {
				n.counts.adopted.Add(1)
				n.Server.Adopted(sess, mark)
			}
		})
	}
	for home, own := range tasks {
		if s := n.Server.Shards[home]; len(own) > 0 {
			err := n.Server.Call(s, func() {
				for _, task := range own {
					task(s)
				}
			})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func isStewards(h *state.Holder) bool {
	return h.User == auth.LocalUser && (strings.HasPrefix(h.ClientID, tuning.BridgePrefix) || strings.HasPrefix(h.ClientID, tuning.WebhookPrefix))
}

// heirs returns the brokers that share the orphans, and whether this one is the steward.
func (n *Node) heirs() (ids []uint64, steward bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, r := range n.runs {
		if p := n.peers[r.Node]; n.isHeard(p) && !p.Draining {
			ids = append(ids, r.Node)
		}
	}
	if len(ids) == 0 {
		ids = []uint64{n.id}
	}
	return ids, len(n.runs) > 0 && n.runs[0].Node == n.id
}

func (n *Node) orphans(most int, wanted func(*state.Holder) bool) (found []state.Holder) {
	n.Server.Store.WithState(func(st *state.State) { found = st.Orphans(most, wanted) })
	return found
}

// adoptOrphans takes this node's share, for as long as it runs. One that has been freed is left for a
// while to the node that has asked for it. The urgent ones come first, so that neither a will nor a bridge waits for
// however many sessions were offline.
func (n *Node) adoptOrphans() {
	freedAt := make(map[[2]uint64]time.Time)
	for pause := time.Duration(0); n.pause(pause, n.adoptNow) && !n.stopping.Load(); {
		changed := n.runsChanged.Swap(false)
		heirs, steward := n.heirs()
		now := time.Now()
		isOwn := func(h *state.Holder) bool {
			key := [2]uint64{h.Session, h.Epoch}
			switch {
			case h.Here:
				return false
			case isStewards(h):
				return steward
			case heirs[xxhash.Sum64String(h.ClientID)>>32%uint64(len(heirs))] != n.id:
				return false
			case h.Freed && freedAt[key].IsZero():
				freedAt[key] = now
			}
			return !h.Freed || now.Sub(freedAt[key]) >= n.Timing.Yield
		}
		var own []state.Holder
		if changed {
			own = n.urgentOrphans(isOwn)
		}
		if len(own) == 0 {
			changed, own = false, n.orphans(adoptedAtOnce, isOwn)
		}
		maps.DeleteFunc(freedAt, func(_ [2]uint64, at time.Time) bool { return now.Sub(at) > n.Timing.Fence })
		if pause = n.Timing.Beat / 5; n.adoptInSteps(own, steward) && (changed || len(own) == adoptedAtOnce) {
			pause = 0
		}
	}
}

// urgentOrphans returns all those that isOwn picks, and the steward's first.
func (n *Node) urgentOrphans(isOwn func(*state.Holder) bool) []state.Holder {
	var stewards []state.Holder
	others := n.orphans(math.MaxInt, func(h *state.Holder) bool {
		if !isStewards(h) {
			return h.Urgent && isOwn(h)
		}
		if isOwn(h) {
			stewards = append(stewards, *h)
		}
		return false
	})
	return slices.Insert(others, 0, stewards...)
}

// adoptInSteps adopts some orphans, and settles after each commit. It stops early once others may share them, and
// reports whether all has gone well.
func (n *Node) adoptInSteps(orphans []state.Holder, steward bool) bool {
	for {
		step := orphans[:min(len(orphans), adoptedAtOnce)]
		ok := len(step) == 0 || n.adopt(step...) == nil && n.log.Flush() == nil
		n.settle(steward)
		if orphans = orphans[len(step):]; !ok || len(orphans) == 0 || n.runsChanged.Load() || n.stopping.Load() {
			return ok
		}
	}
}

// settle starts what the steward runs, once that has its sessions. The node is then settled, unless sessions of
// a single broker wait for their first owner: the log does not yet feed all of those.
func (n *Node) settle(steward bool) {
	if steward && !n.stewarding.Load() && len(n.orphans(1, isStewards)) == 0 && !n.restoresStewards() {
		n.Logger.Info("this node is the steward, and runs any bridges and webhooks")
		n.Steward()
		n.stewarding.Store(true)
		nudge(n.beatNow)
		nudge(n.judgeNow)
	}
	unowned := func(h *state.Holder) bool { return h.Epoch == 0 && h.Session>>record.RunShift == 0 }
	if !n.settled.Load() && len(n.orphans(1, unowned)) == 0 && n.objects.await(n.ctx) == nil {
		n.settled.Store(true)
		nudge(n.judgeNow)
	}
}

func (n *Node) restoresStewards() (some bool) {
	err := n.Server.EachShard(func(s *shard.Shard) { some = some || slices.ContainsFunc(s.Adopting(), (*shard.Session).IsLocal) })
	return err != nil || some
}
