package sim

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/index"
	"github.com/weirmq/weir/wal"
)

// A race is an order of events that the broker has to get right, and that the
// simulation must therefore reach.
type race int

const (
	recipientGone race = iota
	subscribeDuringCommit
	unfinishedCursor
	resendAfterCut
	publishBehindWill
	recoveredWillAndReturn
	cutWithCappedWindow
	copyAfterAcknowledgement
	readDuringRemoval
	parkedSocket
	unsyncedTailKept
	unsyncedTailTorn
	broadcastSet
	refusedForMemory
	movedToOtherMember
	cutDuringCompaction
	cutDuringRecovery
	comparedWhileBusy
	comparedWhenQuiet
	batchRepeated
	proposalFailed
	unknownProposalKept
	unknownProposalLost
	proposalRepeated
	closedForSilence
	willAfterSilence
	savedByUnreadPing
	shutdownFinished
	willDeliveredInShutdown
	willDiscardedByShutdown
	shutdownWithDelayedWill
	cutDuringShutdown
	checkpointAndTail
	checkpointInDoubtKept
	checkpointInDoubtLost
	appliedCommitLost
	youngerSegmentRemoved
	expiredBodyReclaimed
	headBeforeBacklog
	unstoredBehindBacklog
	dormantArrival
	slicedForGroups
	spilled
	refusedAsOvergrown
	backlogShed
	backlogPurged
	policyChangedOverBacklog
	races
)

var raceNames = [races]string{
	recipientGone:            "a recipient ends or unsubscribes between match and apply",
	subscribeDuringCommit:    "a subscription comes between a value's match and its commit",
	unfinishedCursor:         "a retained cursor is logged unfinished",
	resendAfterCut:           "a packet id is recovered after a power cut",
	publishBehindWill:        "QoS 0 follows a takeover's will",
	recoveredWillAndReturn:   "a device returns after its retained will was recovered",
	cutWithCappedWindow:      "the power is cut while a capped session has messages in flight",
	copyAfterAcknowledgement: "compaction's copy lands after an acknowledgement",
	readDuringRemoval:        "a segment is vacated during a read of it",
	parkedSocket:             "a socket is parked",
	unsyncedTailKept:         "an unsynced tail survives whole",
	unsyncedTailTorn:         "an unsynced tail survives in part",
	broadcastSet:             "a broadcast is logged as one set of recipients",
	refusedForMemory:         "messages are refused, or shed at QoS 0, for the memory budget",
	movedToOtherMember:       "a group's message moves to another member",
	cutDuringCompaction:      "the power is cut during a compaction",
	cutDuringRecovery:        "the power is cut during recovery",
	comparedWhileBusy:        "a queue and a window are compared with the log while records wait for a commit",
	comparedWhenQuiet:        "a queue and a window are compared with the log when all is quiet",
	batchRepeated:            "a batch is applied again after a later one",
	proposalFailed:           "a proposal fails, and nothing of it is written",
	unknownProposalKept:      "a proposal ends in an error, and the next start finds it",
	unknownProposalLost:      "a proposal ends in an error after it was written, and the next start lacks it",
	proposalRepeated:         "a QoS 2 message is sent again whose proposal had failed and yet was kept",
	closedForSilence:         "a connection is closed when its keep-alive runs out",
	willAfterSilence:         "a keep-alive runs out on a connection with a will",
	savedByUnreadPing:        "a keep-alive would run out but for a ping that the loop has not read",
	shutdownFinished:         "a shutdown runs to its end",
	willDeliveredInShutdown:  "a connected client's will reaches a subscriber during a shutdown",
	willDiscardedByShutdown:  "a shutdown discards a will, as the settings say",
	shutdownWithDelayedWill:  "a shutdown meets a will that has a delay",
	cutDuringShutdown:        "the power is cut during a shutdown",
	checkpointAndTail:        "a start reads a checkpoint and a tail",
	checkpointInDoubtKept:    "a checkpoint in doubt survives a power cut",
	checkpointInDoubtLost:    "a checkpoint that readers have seen is lost in a power cut",
	appliedCommitLost:        "a commit that asked for no sync is applied, and then lost",
	youngerSegmentRemoved:    "a segment is removed before an older one",
	expiredBodyReclaimed:     "the body of an expired message is reclaimed while a queue has it",
	headBeforeBacklog:        "a session that is online has a head and a backlog",
	unstoredBehindBacklog:    "a message that the log does not have waits with a backlog",
	dormantArrival:           "a message arrives for a dormant session",
	slicedForGroups:          "a slice of a backlog waits to be handed over",
	spilled:                  "a session that does not persist has a backlog on disk",
	refusedAsOvergrown:       "a message is refused for an overgrown backlog",
	backlogShed:              "a full store sheds a backlog",
	backlogPurged:            "an operator purges a backlog",
	policyChangedOverBacklog: "the access rules change while a session has a backlog",
}

type raceCounts [races]int

// watcher is what is learnt from the broker's use of the disk.
type watcher struct {
	decoder  record.Decoder
	changes  []change
	ranks    int
	pinnedAt moment
	// vacating has the segments that the keeper has copied from, and segmentOf where each body was last written.
	vacating   map[uint64]bool
	segmentOf  map[uint64]uint64
	compacting bool
}

func payloadOf(body *record.Body, cargo []byte) []byte { return cargo[body.PropertiesSize:] }

// appended looks at the items of one AppendItems. The scheduler waits meanwhile.
func (w *world) appended(items []wal.Item, before int) {
	var recipients []uint64
	var values [][]byte
	for i, item := range items {
		decoded, _ := w.decoder.Decode(item.Head) // the shadow reports an error
		if *verbose {
			w.tracef("  record %d: %.400s", before+i, describe(decoded, item.Cargo))
		}
		switch r := decoded.(type) {
		case *record.Copy:
			m := w.messageOf(payloadOf(&r.Body, item.Cargo))
			w.count(copyAfterAcknowledgement, m != nil && w.pinnedAt.order < m.finishedAt.order)
			w.vacating[w.segmentOf[r.Body.Number]], w.segmentOf[r.Body.Number] = true, w.disk.End().Segment
		case *record.Publish:
			m := w.messageOf(payloadOf(&r.Body, item.Cargo))
			w.segmentOf[r.Body.Number] = w.disk.End().Segment
			for number, l := range w.shadow.bySession {
				if r.Streamed && l.matches(r.Body.Topic) {
					recipients = append(recipients, number)
				}
			}
			if r.Retains {
				w.ranks++
				if m != nil {
					m.rank = w.ranks
				}
				w.changes, values = append(w.changes, change{string(r.Body.Topic), m, before + i, w.moment()}), append(values, r.Body.Topic)
			}
			for to := range w.decoder.All(r.List) {
				recipients = append(recipients, to.Session)
			}
			if r.Received.Session != 0 { // its publisher will propose it again
				w.perhapsFailSync()
			}
			w.count(movedToOtherMember, r.Moved.Session != 0)
			w.count(broadcastSet, r.Set != 0 && r.Except == 0)
		case *record.End:
			w.count(recipientGone, slices.Contains(recipients, r.Session))
		case *record.Unsubscribe:
			w.count(recipientGone, slices.Contains(recipients, r.Session))
		case *record.Subscribe:
			w.count(subscribeDuringCommit, slices.ContainsFunc(values, func(topic []byte) bool { return index.Match(r.Filter, topic) }))
		case *record.Progress:
			w.count(unfinishedCursor, slices.ContainsFunc(r.Replays, func(r record.Replay) bool { return r.After != "" }))
		}
	}
}

func (w *world) count(r race, reached bool) {
	if reached {
		w.reached[r]++
	}
}

// atGate notes that a goroutine is about to pass a gate.
func (w *world) atGate(name string) {
	w.tracef("%s", name)
	switch name {
	case "pinned":
		w.pinnedAt = w.moment()
	case "copy", "remove":
		w.compacting = true
	case "shed":
		for _, s := range w.broker.hub.Shards {
			for sess := range s.Sessions() {
				w.count(backlogShed, !sess.Online && sess.State.Lags())
			}
		}
	}
}

// cutting notes the state in which the power is cut.
func (w *world) cutting(kept, unsynced int) {
	w.count(unsyncedTailKept, kept > 0 && kept == unsynced)
	w.count(unsyncedTailTorn, kept > 0 && kept < unsynced)
	w.count(cutDuringRecovery, !w.broker.ready.Load())
	w.count(cutDuringShutdown, w.broker.stopping() && len(w.broker.shutdown) == 0)
	w.count(cutDuringCompaction, w.compacting)
	w.count(cutWithCappedWindow, slices.ContainsFunc(w.clients, func(c *client) bool {
		return c.online() && isCapped(c.caps) && c.session.expiry > 0 && len(c.conn.inflight) > 0
	}))
	clear(w.vacating)
	w.compacting = false
}

func describe(r record.Record, cargo []byte) string {
	if p, ok := r.(*record.Publish); ok {
		name, _, _ := strings.Cut(string(payloadOf(&p.Body, cargo)), " ")
		return fmt.Sprintf("Publish m%s as number %d, retains %t, streamed %t, set %d, list %v, received %v, will of %d, moved %v",
			name, p.Body.Number, p.Retains, p.Streamed, p.Set, p.List, p.Received, p.WillOf, p.Moved)
	}
	return strings.TrimPrefix(fmt.Sprintf("%T %+v", r, r), "*record.")
}
