package node

// Each node puts a heartbeat in the order twice a second, and whenever it has applied much. No store keeps
// those. From them a node learns:
//
//   - that it has caught up, and can commit: it sees its own;
//   - who is dead. Silence is measured by a node's own heartbeats as they come back, so neither its lag nor a
//     time without a majority counts. One that can propose, but is given no entries, says for how long;
//   - who lags, so that its proposals can wait;
//   - how far the order may be trimmed.

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sort"
	"time"

	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/cluster/member"
	"github.com/weirmq/weir/engine/internal/durable/state"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/shard/visits"
)

const (
	// A node's proposals wait while a peer is over lagBytes behind. Each reports after reportBytes.
	lagBytes    = 8 << 20
	reportBytes = 2 << 20
	// A mark is set after each markBytes, and keptMarks are kept.
	markBytes = 256 << 10
	keptMarks = 4096
	// mostCrowded is how many sessions a heartbeat names. With more, it speaks for all.
	mostCrowded = 256
	// mostYield is how long an entry waits for a checkpoint, which may itself be waiting for the log.
	mostYield = 200 * time.Millisecond
)

type heartbeat struct {
	Name string `json:"name"`
	// Sent is the time since the broker started.
	Sent time.Duration `json:"sent"`
	// Deaf is how long it has applied nothing, if that is long. It counts as silence.
	Deaf time.Duration `json:"deaf,omitempty"`
	// Applied and Saved are positions: see store.Store.Saved.
	Applied    uint64 `json:"applied"`
	Saved      uint64 `json:"saved"`
	Ready      bool   `json:"ready,omitempty"`
	Draining   bool   `json:"draining,omitempty"`
	Stewarding bool   `json:"stewarding,omitempty"`
	// Crowded has the node's sessions for which it has no memory left, and Full stands for all.
	Crowded []uint64          `json:"crowded,omitempty"`
	Full    bool              `json:"full,omitempty"`
	Digests map[string]uint64 `json:"digests,omitempty"`
	// Offline counts its sessions for session.max_offline.
	Offline int64 `json:"offline,omitempty"`
	// Spare is store.Store.Spare.
	Spare int64 `json:"spare,omitempty"`
}

// A peer is a broker that has been heard of, this one too.
type peer struct {
	heartbeat
	// heardAt is when its last entry was applied here, and advancedAt when it last reported progress.
	heardAt, advancedAt time.Time
	// here is how far this node had come at that entry.
	here    mark
	silence time.Duration
	// current says that its heartbeat came after this broker's first. An earlier one may be a dead node's.
	current bool
	// dismissed says that its run has been fenced, or will be, because the cluster has removed its node.
	dismissed bool
	// differs has the parts of its settings that have been warned of.
	differs []string
}

// A mark is a position, and the bytes of the order that this broker has seen up to there.
type mark struct {
	position uint64
	bytes    int64
}

// heard is what a node has from the order.
type heard struct {
	started time.Time
	// proposedAt is when a heartbeat was last taken, and passedAt when any entry was last applied.
	proposedAt, passedAt time.Time
	// first is the position of the first entry that this broker has applied, and at that of the last.
	first         uint64
	at            mark
	marks         []mark
	reportedBytes int64
	peers         map[uint64]*peer
	// held has, for each copy of the store that a peer may still be catching up from, its position.
	held map[*uint64]struct{}
	// nodes is how many the cluster has, and mostNodes the most that it has had since this broker started.
	nodes, mostNodes int
}

func (h *heard) init() {
	h.started, h.peers, h.held, h.marks = time.Now(), make(map[uint64]*peer), make(map[*uint64]struct{}), []mark{{}}
}

func (h *heard) peer(id uint64) *peer {
	if h.peers[id] == nil {
		h.peers[id] = new(peer)
	}
	return h.peers[id]
}

// lag returns about how many bytes of the order a peer had yet to apply when it last said.
func (h *heard) lag(p *peer) int64 {
	after := sort.Search(len(h.marks), func(i int) bool { return h.marks[i].position > p.Applied })
	return max(0, h.at.bytes-h.marks[max(0, after-1)].bytes-markBytes)
}

func (n *Node) isHeard(p *peer) bool { return p != nil && time.Since(p.heardAt) < n.Timing.silent() }

// hasHeardItself reports that a heartbeat of this broker has been applied. The caller holds the lock.
func (n *Node) hasHeardItself() bool { return n.peers[n.id] != nil && n.peers[n.id].Name != "" }

// lastCommit returns when the node last could both propose and apply, and whether it has seen a heartbeat of its own.
func (n *Node) lastCommit() (at time.Time, caughtUp bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if at = n.proposedAt; n.passedAt.Before(at) {
		at = n.passedAt
	}
	return at, n.hasHeardItself()
}

func (n *Node) beat() {
	for pause := time.Duration(0); n.pause(pause, n.beatNow); {
		b := heartbeat{
			Name: n.Member.Name(), Saved: n.Server.Store.Saved(), Ready: n.ready.Load(), Draining: n.draining.Load(),
			Stewarding: n.stewarding.Load(), Digests: *n.digests.Load(), Offline: n.Server.Offline().Count(), Spare: n.Server.Store.Spare(),
		}
		b.Crowded, b.Full = n.crowded()
		n.mu.Lock()
		b.Sent, b.Applied, n.reportedBytes = time.Since(n.started), n.at.position, n.at.bytes
		if deaf := time.Since(n.passedAt); deaf > n.Timing.silent() && n.run.Load() != 0 {
			b.Deaf = min(deaf, n.Timing.GiveUp-n.Timing.silent()) // one that recovers in time must have time to say so
		}
		for position := range n.held {
			b.Saved = min(b.Saved, *position)
		}
		n.mu.Unlock()
		note, _ := json.Marshal(b) // numbers and text
		ctx, cancel := context.WithTimeout(n.ctx, n.Timing.silent())
		err := n.log.Note(ctx, note)
		cancel()
		if pause = n.Timing.Beat / 5; err == nil {
			n.mu.Lock()
			pause, n.proposedAt = n.Timing.Beat, time.Now()
			n.mu.Unlock()
		}
	}
}

// crowded returns the sessions whose queues are in memory, and may not grow.
func (n *Node) crowded() (sessions []uint64, full bool) {
	if !n.Server.IsMemoryShort() {
		return nil, false
	}
	_ = n.Server.EachSession(func(sess *shard.Session) int { // it fails only at a stop
		if len(sessions) <= mostCrowded && sess.Refusing() == drop.MaxQueueMemory {
			sessions = append(sessions, sess.Session)
		}
		return 0
	}, visits.NoPause)
	if len(sessions) > mostCrowded {
		return nil, true
	}
	return sessions, false
}

// Passed implements log.Pacer.
func (n *Node) Passed(position, id uint64, note []byte, bytes int) {
	var b heartbeat
	isBeat := note != nil && json.Unmarshal(note, &b) == nil
	n.mu.Lock()
	n.first = cmp.Or(n.first, position)
	n.at, n.passedAt = mark{position, n.at.bytes + int64(bytes)}, time.Now()
	if n.at.bytes-n.marks[len(n.marks)-1].bytes >= markBytes {
		n.marks = append(n.marks[len(n.marks)/keptMarks:], n.at)
	}
	if n.at.bytes-n.reportedBytes >= reportBytes && n.run.Load() != 0 {
		nudge(n.beatNow)
	}
	p := n.peer(id)
	p.heardAt, p.here = n.passedAt, n.at
	if isBeat {
		n.hear(id, p, &b)
	}
	p.silence = p.Deaf
	n.mu.Unlock()
	n.yield()
}

// hear takes a heartbeat. The caller holds the lock.
func (n *Node) hear(id uint64, p *peer, b *heartbeat) {
	before := p.heartbeat
	if p.heartbeat = *b; b.Applied > before.Applied {
		p.advancedAt = p.heardAt
	}
	if sent := n.started.Add(b.Sent); id == n.id && sent.After(n.proposedAt) { // its proposal may have ended in an error
		n.proposedAt = sent
	}
	switch {
	case id != n.id:
		p.current = n.hasHeardItself()
		n.compareSettings(p)
		if b.Stewarding != before.Stewarding {
			nudge(n.judgeNow)
		}
		if len(b.Crowded) == 0 && !b.Full && n.Server.Crowded.Load() == nil {
			return
		}
	case before.Name == "":
		nudge(n.adoptNow) // it may join
	default:
		for _, r := range n.runs {
			if r.Node != n.id {
				n.peer(r.Node).silence += min(max(0, b.Sent-before.Sent), n.Timing.silent())
			}
		}
		n.forgetReplaced()
	}
	n.gatherCrowded()
}

// forgetReplaced keeps only the last broker of each node, apart from those that have a run.
func (n *Node) forgetReplaced() {
	maps.DeleteFunc(n.peers, func(id uint64, p *peer) bool {
		return id != n.id && (p.Name == "" || n.latest(p.Name) != p) && !slices.ContainsFunc(n.runs, func(r state.Run) bool { return r.Node == id })
	})
}

// latest returns the broker of a node that was heard last, or nil.
func (h *heard) latest(name string) (found *peer) {
	for _, p := range h.peers {
		if p.Name == name && (found == nil || p.here.position > found.here.position) {
			found = p
		}
	}
	return found
}

func (n *Node) gatherCrowded() {
	all, full := make(map[uint64]bool), false
	for _, p := range n.peers {
		if n.isHeard(p) {
			full = full || p.Full
			for _, number := range p.Crowded {
				all[number] = true
			}
		}
	}
	switch {
	case full:
		n.Server.Crowded.Store(&store.Overgrown{Bound: drop.MaxQueueMemory})
	case len(all) > 0:
		n.Server.Crowded.Store(&store.Overgrown{Sessions: all, Bound: drop.MaxQueueMemory})
	default:
		n.Server.Crowded.Store(nil)
	}
}

func (n *Node) compareSettings(p *peer) {
	if n.run.Load() == 0 { // the heartbeat may be old
		return
	}
	var differs []string
	for part, digest := range *n.digests.Load() {
		if theirs, ok := p.Digests[part]; ok && theirs != digest {
			differs = append(differs, part)
		}
	}
	slices.Sort(differs)
	if len(differs) > 0 && !slices.Equal(differs, p.differs) {
		n.Logger.Warn("a node has other settings or files than this one, so clients are treated differently there", "node", p.Name, "settings", differs)
	}
	p.differs = differs
}

// yield holds the follower back while the shards or the checkpoint are behind.
func (n *Node) yield() {
	for start := time.Now(); slices.ContainsFunc(n.Server.Shards, (*shard.Shard).IsBehind) || n.Server.Store.IsFarBehind() && time.Since(start) < mostYield; {
		if !n.pause(time.Millisecond, nil) {
			return
		}
	}
}

// BeforeProposal implements log.Pacer. It waits for a peer that serves clients, lags, and is not stuck.
func (n *Node) BeforeProposal(context.Context) {
	lags := func() bool {
		n.mu.Lock()
		defer n.mu.Unlock()
		for id, p := range n.peers {
			if id != n.id && p.Ready && n.lag(p) > lagBytes && time.Since(p.advancedAt) < n.Timing.silent() {
				return true
			}
		}
		return false
	}
	for lags() && n.pause(time.Millisecond, nil) {
		n.counts.held.Add(int64(time.Millisecond))
	}
}

// takeSilent returns the runs to fence, each once in a while.
func (n *Node) takeSilent() (silent []state.Run) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, r := range n.runs {
		if p := n.peers[r.Node]; p != nil && p.silence >= n.Timing.Fence {
			silent, p.silence = append(silent, r), n.Timing.Fence/2
		}
	}
	return silent
}

// countNodes keeps nodes and mostNodes, and returns the cluster's nodes.
func (n *Node) countNodes() []member.Node {
	nodes := n.Member.Status().Nodes
	n.mu.Lock()
	defer n.mu.Unlock()
	n.nodes, n.mostNodes = cmp.Or(len(nodes), n.nodes), max(n.mostNodes, len(nodes))
	return nodes
}

// takeRemoved returns the runs whose nodes the cluster has removed, each once.
func (n *Node) takeRemoved() (removed []state.Run) {
	n.mu.Lock()
	runs := n.runs
	n.mu.Unlock()
	nodes := n.countNodes() // afterwards, since a node is admitted before it joins
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, r := range runs {
		listed := slices.ContainsFunc(nodes, func(node member.Node) bool { return node.Name == r.Name })
		if !listed && len(nodes) > 0 && r.Node != n.id && !n.peer(r.Node).dismissed {
			removed, n.peer(r.Node).dismissed = append(removed, r), true
		}
	}
	return removed
}

// awaitsSteward reports whether the bridges and the webhooks are about to be started, and would miss messages.
func (n *Node) awaitsSteward() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.runs) == 0 || n.runs[0].Node == n.id {
		return !n.stewarding.Load()
	}
	p := n.peers[n.runs[0].Node]
	return n.isHeard(p) && !p.Stewarding
}
