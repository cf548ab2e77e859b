package sim

import (
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/durable/retained"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/engine/internal/route"
	"github.com/weirmq/weir/engine/internal/session/quota"
	"github.com/weirmq/weir/engine/internal/shard/tuning"
)

// Ordinary messages go to plainTopics, and retained ones to retainedTopics.
var (
	plainTopics    = []string{"a/x", "a/y", "b/x", "b/y"}
	retainedTopics = []string{"r/x", "r/y", "r/z"}
	filters        = []string{"#", "a/#", "+/x", "a/x", "b/+", "r/#", "r/x"}
	// A group's subscription identifier is its index and firstGroupID, by which a
	// client tells its messages from the rest.
	groups = []group{{"$share/one/a/#", "a/#", 1}, {"$share/two/+/x", "+/x", 2}}
)

const firstGroupID = 100

type group struct {
	share, filter string
	qos           byte
}

// A profile is the settings and the kind of traffic of one seed. Each seed leaves
// some things out, so that the rest goes deeper.
type profile struct {
	config    tuning.Config
	space     store.Space
	tailBytes int64
	policy    *policy
	caps      []*quota.Caps // for each client
	// allowed has the reasons for which these settings may drop messages.
	allowed map[drop.Reason]bool
	// mayClose says that the settings let the broker close or stall a connection.
	mayClose bool
	// mayStall says that publishers may have to wait for a checkpoint.
	mayStall bool

	weights []int // for each of actions
	cutOdds int
	// slow is the gate at which goroutines wait much longer.
	slow string
	// crowd makes every new session subscribe to everything.
	crowd    bool
	qos      []byte
	expiries []uint32
	padding  int
	shared   bool
	expiring bool
	// keepAlives is in seconds.
	keepAlives            []uint16
	diskFaults, shutdowns bool
	purges, reloads       bool
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func oneIn(r *rand.Rand, n int) bool { return r.IntN(n) == 0 }

func clientID(i int) string { return fmt.Sprint("c", i) }

func newProfile(r *rand.Rand) *profile {
	const forever = math.MaxUint32
	p := &profile{
		config: tuning.Config{
			Caps:       quota.Uncapped,
			Retained:   retained.Caps{MaxMessages: math.MaxInt, MaxBytes: math.MaxInt64, MemoryBytes: pick[int64](r, 0, 1<<20)},
			Strategy:   pick(r, route.RoundRobin, route.Sticky, route.LeastInflight),
			MaxOffline: math.MaxInt, MaxPacket: codec.MaxPacketSize, MaxQueueMemory: math.MaxInt64, MaxInputMemory: math.MaxInt64,
			ReceiveMaximum: math.MaxUint16, MaxTopicLevels: math.MaxInt, StallTimeout: 1000 * time.Hour,
			ReplayOnResume: oneIn(r, 6), Logger: slog.New(slog.DiscardHandler),
		},
		space: store.Space{MinFree: 1}, // for the smallest segments
		allowed: map[drop.Reason]bool{
			drop.NoSubscribers: true, drop.OfflineQoS0: true, drop.SessionEnded: true, drop.SessionExpired: true,
		},
		qos:      pick(r, []byte{0, 1, 2}, []byte{0, 1, 2}, []byte{1}, []byte{2}, []byte{0, 1, 1, 1}, []byte{1, 1, 1, 2}),
		expiries: pick(r, []uint32{forever}, []uint32{0, 2, forever, forever}, []uint32{0, 1, 3, 10}, []uint32{0, 0, forever}),
		cutOdds:  pick(r, 40, 150, 1000), slow: pick(r, "sync", "commit", "post", "read", "read", "append", "remove", "none",
			"pages", "view", "viewed", "update", "updated", "pinned", "copy", "keeper"),
		crowd:   oneIn(r, 5),
		padding: pick(r, 0, 0, 200),
		shared:  oneIn(r, 2), expiring: oneIn(r, 3),
	}
	p.allowed[drop.MessageExpired] = p.expiring
	switch r.IntN(12) {
	case 0, 1:
		p.config.MaxQueueMemory, p.padding = pick[int64](r, 4<<10, 32<<10, 128<<10), 1000
		p.allowed[drop.MaxQueueMemory], p.mayClose = true, true
	case 2:
		p.space.MaxBytes, p.space.Shed, p.padding = 512<<10, !oneIn(r, 3), 40<<10
		p.allowed[drop.StoreMaxBytes], p.mayClose = true, true
	case 4:
		p.config.Retained.MaxBytes, p.padding = 300, 200
		p.allowed[drop.RetainedMaxBytes], p.mayClose = true, true
	case 3:
		p.config.MaxOffline = 2
	}
	p.diskFaults, p.shutdowns, p.config.WillsOnShutdown = oneIn(r, 2), oneIn(r, 2), !oneIn(r, 3)
	p.config.Events = p.cutOdds == 40 && p.shutdowns
	p.config.Head, p.config.SpillCost = pick[int32](r, 0, 1, 1, 2, 2, 3, 4), pick[int64](r, 0, 0, 500, 4000)
	p.config.Crowd = int(p.config.Head % 2) // with 1, wills are held, and offline sessions leave the routes
	p.purges, p.reloads, p.policy = oneIn(r, 4), oneIn(r, 4), openPolicy
	p.allowed[drop.Operator], p.allowed[drop.ACL] = p.purges, p.reloads
	if p.crowd && oneIn(r, 2) {
		p.policy = hookPolicy
	}
	p.tailBytes, p.mayStall = pick[int64](r, 0, 300, 1000, 1000, 4000)*int64(1+p.padding/500), true
	p.keepAlives = []uint16{0}
	if !p.mayClose && oneIn(r, 2) { // keep-alive does not run during a stall, which a client cannot see
		p.keepAlives, p.tailBytes, p.mayStall = []uint16{0, 1, 1, 2}, 1<<20, false
	}
	p.allowed[drop.ConnectionClosed] = p.mayStall // QoS 0 in input that was waiting
	capped, clients := oneIn(r, 2), pick(r, 2, 3, 4, 4, 6)
	if p.crowd && oneIn(r, 2) {
		clients, p.expiries = 24, []uint32{forever}
	}
	for i := range clients {
		caps := *quota.Uncapped
		caps.MaxInflight, caps.MaxInflightV3 = pick(r, 4, 1000), pick(r, 1, 3, 20)
		if capped && oneIn(r, 2) {
			p.limit(r, &caps)
		}
		p.caps = append(p.caps, &caps)
		p.config.Overrides = append(p.config.Overrides, tuning.Override{ClientID: clientID(i), Caps: &caps})
	}
	for _, a := range actions {
		p.weights = append(p.weights, a.weight*pick(r, 1, 2, 2, 6))
	}
	return p
}

func (p *profile) limit(r *rand.Rand, caps *quota.Caps) {
	caps.DropNewest = oneIn(r, 2)
	for range 1 + r.IntN(2) {
		reason := pick(r, drop.SessionMaxMessages, drop.SessionMaxMessages, drop.SessionKeepLatest, drop.SessionKeepLatest,
			drop.SessionMaxBytes, drop.SessionMaxTopics, drop.SessionTopics)
		p.allowed[reason] = true
		switch reason {
		case drop.SessionMaxMessages:
			caps.MaxMessages = pick[int32](r, 1, 3, 8)
		case drop.SessionKeepLatest:
			caps.KeepLatest = []string{pick(r, "#", "a/#")}
		case drop.SessionMaxBytes:
			caps.MaxBytes = int64(20 + pick(r, 1, 4)*p.padding/2)
		case drop.SessionMaxTopics:
			caps.MaxTopics = pick[int32](r, 1, 3)
		default:
			caps.Topics = []string{"+/x"}
		}
	}
}

func isCapped(caps *quota.Caps) bool {
	return caps.MaxMessages != math.MaxInt32 || caps.MaxBytes != math.MaxInt64 || caps.NeedsTopicKeys() || len(caps.Topics) > 0
}

// mayFillStore reports whether the store may have had no room for a session.
func (p *profile) mayFillStore() bool {
	return p.allowed[drop.StoreMaxBytes] || p.allowed[drop.StoreMinFree]
}
