package log

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/wal"
)

const (
	// MaxPending is how many bytes may wait for the committer before publishers must wait too.
	MaxPending = 4 << 20
	// largeCommit is the size from which FlushIfLarge flushes.
	largeCommit = 1 << 20
	// inlineRecipients is the longest list that is repeated in each Publish.
	inlineRecipients = 32
)

// ErrStopped reports work that the shards can no longer do.
var ErrStopped = errors.New("the broker is stopping")

var errClosed = fmt.Errorf("the store is closed: %w", ErrStopped)

// Disk is what this package needs of a wal.Log.
type Disk interface {
	AppendItems(items []wal.Item, c wal.Compression, places []wal.Place) (_ []wal.Place, end wal.Position, err error)
	Sync() error
}

// Mailboxes is where committed work goes. Neither method may block.
type Mailboxes interface {
	// Post hands messages to a shard. It keeps the list, and returns an empty one. uncharged
	// is the cost of those that Apply has added, of which their publishers knew nothing.
	Post(shard int, deliveries []message.Delivery, uncharged int64) []message.Delivery
	// Wake makes a shard take a turn.
	Wake(shard int)
}

// Options sets up a Log.
type Options struct {
	Shards int
	// Now tells the wall clock's time.
	Now func() int64
	// Skew tells what that is ahead of the shards' clock. Only a cluster needs it.
	Skew func() int64
	// SyncInterval, if not 0, lets commits go on before their sync.
	SyncInterval time.Duration
	// Committed is told how many records a commit had, and Synced how long a
	// sync took. Either may be nil.
	Committed func(records int)
	Synced    func(time.Duration)
	// Dozes lets the committer wait in the kernel, which a simulation's clock cannot see.
	Dozes bool
	// BeforeCommit, if not nil, is called before each commit takes what has been
	// appended. A simulation blocks in it to choose that instant.
	BeforeCommit func()
	// Proposed, if not nil, gets each record as it is appended, under the log's lock.
	Proposed func(record.Record)
}

// Counters is the highest number of each kind that a log has used. None is used again.
type Counters struct {
	LastSession, LastMessage, LastSet, LastBatch uint64
}

// Ticket names a commit. What was appended under a ticket is durable, and has
// been posted to the shards, once Synced has reached it. The zero Ticket always
// has been.
type Ticket uint64

// Log is a broker's log. Its methods are safe for concurrent use, unless they say otherwise.
type Log struct {
	disk      Disk // nil if nothing is kept on disk
	opts      Options
	mailboxes Mailboxes
	applier   Applier
	// replicated is nil outside a cluster. In one, lastMessage is the follower's own.
	replicated *replicated

	mu          sync.Mutex
	open        *proposal
	lastMessage uint64
	lastSet     uint64

	lastBatch   uint64 // the committer's own
	lastSession atomic.Uint64
	synced      atomic.Uint64
	posted      atomic.Uint64
	pending     atomic.Int64

	requested chan struct{}
	dozer     dozer
	stop      chan struct{}
	done      chan struct{} // closed when the committer has ended
	failed    chan struct{}
	failure   error
	failOnce  sync.Once
	stopOnce  sync.Once
}

// New returns a log that goes on from the counters that recovery has found. With a nil disk
// it only keeps order.
func New(disk Disk, applier Applier, from Counters, opts Options) *Log {
	l := &Log{
		disk: disk, applier: applier, opts: opts, open: newProposal(opts.Shards),
		lastMessage: from.LastMessage, lastSet: from.LastSet, lastBatch: from.LastBatch,
		requested: make(chan struct{}, 1), stop: make(chan struct{}), done: make(chan struct{}), failed: make(chan struct{}),
	}
	l.open.ticket = 1
	l.lastSession.Store(from.LastSession)
	l.posted.Store(from.LastMessage)
	l.add(&record.Mark{Format: record.Format, LastSession: from.LastSession, LastMessage: from.LastMessage}, true)
	return l
}

// Start runs the committer.
func (l *Log) Start(mailboxes Mailboxes) {
	l.mailboxes = mailboxes
	if l.replicated != nil {
		go l.runReplicated()
	} else {
		go l.runCommitter()
	}
}

// OnDisk reports whether records are kept.
func (l *Log) OnDisk() bool { return l.disk != nil }

// NewSession returns a session number that no record has used.
func (l *Log) NewSession() uint64 { return l.lastSession.Add(1) }

// Synced returns the newest ticket whose commit has finished.
func (l *Log) Synced() Ticket { return Ticket(l.synced.Load()) }

// Posted returns a number up to which the shards have been posted every message. It is at
// least the last of the commit that Synced has named.
func (l *Log) Posted() uint64 { return l.posted.Load() }

// Pending returns the bytes of the records that have not reached the disk.
func (l *Log) Pending() int64 { return l.pending.Load() }

// Append adds a record to the next commit, which will wake the shard. Unless the record is
// durable, it asks for no sync.
func (l *Log) Append(shard int, r record.Record, durable bool) Ticket {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.add(r, durable)
	l.open.wake[shard] = true
	return l.open.ticket
}

// RequireSync has the next commit sync all that has been appended, and wake the shard.
func (l *Log) RequireSync(shard int) Ticket {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open.mustSync, l.open.wake[shard] = true, true
	return l.open.ticket
}

func (l *Log) add(r record.Record, durable bool) {
	if l.disk != nil {
		l.propose(r, nil, durable)
	}
}

func (l *Log) propose(r record.Record, m *message.Message, durable bool) {
	l.pending.Add(l.open.add(r, m))
	l.open.mustSync = l.open.mustSync || durable
	if l.opts.Proposed != nil {
		l.opts.Proposed(r)
	}
}

// Publication is one publish on its way through the log.
type Publication struct {
	// Record is what is durable about it. The log numbers its Body and fills in
	// its Set. If it is empty and not Numbered, nothing is written, and the
	// deliveries only keep their place behind earlier ones.
	Record  record.Publish
	Message *message.Message
	// Numbered says that Record has the body of Message, which gets its Number.
	Numbered bool
	// Durable says that a recipient in its lists would outlive a crash.
	Durable bool
	// Recipients is a list that other publishes share, and that never changes.
	Recipients record.RecipientList
	// Deliveries is for the sessions that no stream feeds with this message.
	Deliveries []Routed
	// Mark, unless nil, is one object that changes in the same commit. It is set before the message and
	// deleted behind it, in case a crash leaves only a part of the commit.
	Mark record.Objects
}

// Routed is a delivery and its shard.
type Routed struct {
	Shard int32
	// Record is the index, in its batch, of the record that the delivery goes with or follows.
	Record int32
	message.Delivery
}

// Publish adds a publication to the next commit, which will wake the shard.
func (l *Log) Publish(shard int, p *Publication) Ticket {
	l.mu.Lock()
	defer l.mu.Unlock()
	open, r := l.open, &p.Record
	if p.Mark != nil && len(p.Mark[0].Value) > 0 {
		l.add(p.Mark, true)
	}
	var body *message.Message
	if p.Numbered {
		l.lastMessage++
		body, p.Message.Number, r.Body.Number = p.Message, l.lastMessage, l.lastMessage
	} else {
		p.Message.Follows = l.lastMessage
	}
	if len(p.Recipients) <= inlineRecipients && r.Except == 0 {
		r.List = append(r.List, p.Recipients...)
	} else if len(p.Recipients) > 0 {
		r.Set = l.set(p.Recipients)
	}
	if r.Retains || l.disk != nil && !r.Empty() { // retained values are applied also without a disk
		l.propose(r, body, p.Durable || r.Streamed || r.Retains || r.Received.Session|r.WillOf|r.Moved.Session != 0)
	}
	for _, d := range p.Deliveries {
		d.Record = int32(len(open.ends) - 1)
		open.routed = append(open.routed, d)
	}
	if p.Mark != nil && len(p.Mark[0].Value) == 0 {
		l.add(p.Mark, true)
	}
	// Any shard may have a cursor that waits for a retained change.
	open.wakeAll = open.wakeAll || r.Retains
	open.wake[shard] = true
	return open.ticket
}

// Spread is Publish for a cluster, in which every message is logged, and the order numbers it.
func (l *Log) Spread(shard int, p *Publication) Ticket {
	l.mu.Lock()
	defer l.mu.Unlock()
	open := l.open
	p.Record.Body.Number, p.Record.Spread.InCluster = record.Unnumbered, true
	l.propose(&p.Record, p.Message, true)
	for _, d := range p.Deliveries {
		d.Record = int32(len(open.ends) - 1)
		open.routed = append(open.routed, d)
	}
	open.wake[shard] = true
	return open.ticket
}

// set returns the number of a list, and writes the list once a commit.
func (l *Log) set(list record.RecipientList) uint64 {
	sets := l.open.sets
	if set, ok := sets[&list[0]]; ok {
		return set
	}
	if len(sets) == record.MaxSets {
		clear(sets)
	}
	l.lastSet++
	sets[&list[0]] = l.lastSet
	l.add(&record.Recipients{Set: l.lastSet, List: list}, false)
	return l.lastSet
}

// RequestCommit starts a commit of what has been appended. A shard calls it once a turn,
// so that a burst from one read makes one commit.
func (l *Log) RequestCommit() {
	select {
	case l.requested <- struct{}{}:
		l.dozer.rouse()
	default:
	}
}

// Flush waits until all that has been appended is synced and posted. In a cluster, so then is all
// that any node had committed before the call.
func (l *Log) Flush() error { return l.FlushWithin(context.Background()) }

// FlushWithin is Flush for a caller who may give up.
func (l *Log) FlushWithin(ctx context.Context) error {
	if l.replicated != nil && !l.replicated.hasJoined() {
		return ErrNotJoined
	}
	l.mu.Lock()
	if l.open.done == nil {
		l.open.done = make(chan struct{})
	}
	done := l.open.done
	l.open.mustSync = true
	l.mu.Unlock()
	l.RequestCommit()
	select {
	case <-done:
		return nil
	case <-l.failed:
		return l.failure
	case <-l.done:
		return errClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

// FlushIfLarge flushes if much has been appended. Whoever appends a long run of records calls
// it in between, so that acknowledgements do not wait behind one large commit.
func (l *Log) FlushIfLarge() error {
	if l.pending.Load() < largeCommit {
		return nil
	}
	return l.Flush()
}

// Failed is closed when the log has failed. From then on no ticket is synced.
func (l *Log) Failed() <-chan struct{} { return l.failed }

// Err returns the error that the log has failed with, or nil.
func (l *Log) Err() error {
	select {
	case <-l.failed:
		return l.failure
	default:
		return nil
	}
}

// Fail stops the log for good. The first error is the one that Err returns.
func (l *Log) Fail(err error) {
	l.failOnce.Do(func() {
		l.failure = err
		close(l.failed)
	})
}

// Stop ends the committer. Outside a cluster, that first commits what has been appended.
func (l *Log) Stop() {
	l.stopOnce.Do(func() { close(l.stop) })
	<-l.done
}
