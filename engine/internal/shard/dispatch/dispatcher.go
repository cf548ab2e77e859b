// Package dispatch takes a publish from its sender to the log or to the shards' mailboxes: it decides what
// the message does to a retained value, matches it, chooses its groups' members, and refuses it if there is
// no room. It knows of a session only its Sender, and nothing of queues or connections.
//
// A publish must reach each subscriber in the order published, though only some publishes need the log and
// the log is slower than a mailbox. So there are two ways:
//
//   - Direct: into the outboxes, which a turn posts to the other shards. This is for a message that logs
//     nothing, from a sender with no record still on its way.
//   - Through the committer, which posts the deliveries in log order after the sync. Any later publish of
//     that sender takes this way too, until its Fence is synced. The durable subscribers of a message at
//     QoS 1 or 2 are not worked out here at all: Apply finds them.
//
// Send (retain.go) is the way in. route (route.go) takes the direct way where it can; routeInFull chooses the
// members, asks for room (room.go) and builds the record; dispatch (outbox.go) sends that one way or the other.
// In a cluster, spread (spread.go) stands in for route.
//
// Each shard has a Dispatcher, which only its loop uses. The methods of Shared are safe for concurrent use.
package dispatch

import (
	"sync"
	"sync/atomic"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/retained"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/engine/internal/route"
	"github.com/weirmq/weir/engine/internal/session"
	"github.com/weirmq/weir/engine/internal/shard/clientlog"
	"github.com/weirmq/weir/engine/internal/shard/commits"
	"github.com/weirmq/weir/engine/internal/shard/ledger"
	"github.com/weirmq/weir/engine/internal/shard/mailbox"
	"github.com/weirmq/weir/engine/internal/shard/memory"
	"github.com/weirmq/weir/engine/internal/shard/notes"
	"github.com/weirmq/weir/engine/internal/shard/refusal"
	"github.com/weirmq/weir/engine/internal/shard/replies"
	"github.com/weirmq/weir/engine/internal/shard/room"
	"github.com/weirmq/weir/engine/internal/shard/roster"
	"github.com/weirmq/weir/engine/internal/shard/tuning"
)

// A Sender is a session as its publishes see it. Its shard keeps the fields current.
type Sender struct {
	ID, User string
	// Fence is the ticket of the last record that this client id's publishes must not
	// overtake. Until it is synced, they go through the committer.
	Fence log.Ticket
	route.Recipient
	// listener is the index of the one that accepted the last connection, plus one, or 0 for none.
	listener uint16
	// Online says that there is a connection.
	Online bool
	// NoLocal says that a subscription has had that option.
	NoLocal bool
	// Stored says that the log knows the session.
	Stored bool
}

// SetListener takes a listener's index. All bits set stand for none.
func (s *Sender) SetListener(index int) { s.listener = uint16(index + 1) }

// RulesIn returns those of a configuration that hold for the sender. They may be nil.
func (s *Sender) RulesIn(config *tuning.Config) *auth.Rules {
	return config.Auth.On(int(s.listener) - 1)
}

// IsLocal reports whether the session is one of the broker's own.
func (s *Sender) IsLocal() bool { return s.User == auth.LocalUser }

// KeepBehind keeps what the session publishes from now on behind the record with a ticket.
func (s *Sender) KeepBehind(ticket log.Ticket) { s.Fence = max(s.Fence, ticket) }

// Outcome is what became of a publish.
type Outcome struct {
	// Rejection, if not nil, says why nothing was done.
	Rejection *refusal.Rejection
	Code      codec.Reason
	// Ticket is 0 if the publish did not go through the log.
	Ticket log.Ticket
	// SlowMailbox is a mailbox that the publisher should wait for.
	SlowMailbox *mailbox.Mailbox
}

// Shared is what all dispatchers have in common. The pointers are set before the first is made.
type Shared struct {
	Log     *log.Log
	Store   *store.Store
	Values  *retained.Values
	Router  route.Router
	Replies replies.Table
	Queues  memory.Budget
	Ledger  *ledger.Ledger
	Room    *room.Watch
	Logger  *clientlog.Log

	// In a cluster, Curious counts the sessions of all nodes that want origins, and Crowded is nil or has those
	// for which their nodes have no memory left.
	Curious atomic.Int64
	Crowded atomic.Pointer[store.Overgrown]

	// dispatchers is by shard.
	dispatchers []*Dispatcher
	// slowMailbox is the last that a commit has found to be behind, or nil.
	slowMailbox atomic.Pointer[mailbox.Mailbox]
	// retainedTicket is that of the last retained change. It and bridges are under Values.Order.
	retainedTicket log.Ticket
	bridges        notes.Bridges[Sender]
	hasBridges     atomic.Bool
}

// LogRefusal logs a publish that has been refused. It does not count it.
func (all *Shared) LogRefusal(clientID string, topic []byte, r *refusal.Rejection) {
	all.Logger.RefusedPublish(clientID, topic, r.Reason, r.Detail, all.Room.LargestHolder(r.Reason))
}

// Home is what a dispatcher uses of its shard.
type Home struct {
	Env     *session.Env
	Commits *commits.Schedule
	Roster  *roster.Roster
	Mailbox *mailbox.Mailbox
	// Wake asks for a turn, from any goroutine.
	Wake func()
	// SweepValues has expired retained values removed at a time.
	SweepValues func(at int64)
	// KeepBridgeState takes the state that a remote bridge retains under $SYS.
	KeepBridgeState func(from *Sender, m *message.Message, will bool)
}

// A Dispatcher sends one shard's publishes on their way.
type Dispatcher struct {
	Routes *route.Cache

	all       *Shared
	home      Home
	config    *tuning.Config
	index     int
	inCluster bool

	// routing is held from the match of a message at QoS 1 or 2 until it is in the log.
	routing  sync.Mutex
	outboxes [][]message.Delivery
	outboxed []int // the shards whose outboxes hold something
	// SentHome says that a delivery for the shard itself has been made since the shard cleared it.
	SentHome bool

	// self publishes in the broker's own name. It is no session.
	self Sender
	// mark goes with the event being published: see own.go.
	mark record.Objects
	// request likewise goes with a request of the API, in a cluster: see reply.go.
	request string

	// Scratch space.
	packedOrigin []byte
	publication  log.Publication
	choices      []route.Choice
	// backlogRefusal is kept to be used again.
	backlogRefusal backlogRefusal
	reached        [2]refusal.Reached
}

// Add readies the dispatcher of the next of some shards.
func (all *Shared) Add(d *Dispatcher, home Home, config *tuning.Config, shards int) {
	d.all, d.home, d.config, d.index, d.inCluster = all, home, config, len(all.dispatchers), config.InCluster
	d.Routes, d.outboxes = route.NewCache(&all.Router), make([][]message.Delivery, shards)
	all.dispatchers = append(all.dispatchers, d)
}

// Follow gives the dispatcher other settings.
func (d *Dispatcher) Follow(config *tuning.Config) { d.config = config }

// Wall converts a time for the log. 0 stays 0.
func (d *Dispatcher) Wall(t int64) int64 {
	if t == 0 {
		return 0
	}
	return t + d.config.Clock.Skew()
}

// countDrop counts so many drops of a message, and traces one.
func (d *Dispatcher) countDrop(from *Sender, m *message.Message, reason drop.Reason, count int) {
	env := d.home.Env
	env.Dropped[reason] += uint64(count)
	if env.Watch != nil {
		env.Watch(from.ID, m.Topic(), reason)
	}
}
