package log

// In a cluster the committer is two goroutines, with the cluster's Order between them.
//
// The proposer swaps the open batch as ever, and proposes it until it has been applied. It has one in flight,
// and numbers them, so a batch that lands twice, or late, is known for a repeat.
//
// The follower takes every node's entries in order. It gives their messages the next numbers, writes them
// to this node's log, and has them applied. It does not sync: a majority has them on disk, and after a crash
// the Order gives again what the log has lost. A batch of this node's own then ends as any commit does.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/engine/internal/durable/field"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/wal"
)

const (
	// proposeTimeout bounds one attempt, for so many bytes a second, and proposePause follows one that has failed.
	proposeTimeout = time.Second
	proposeRate    = 4 << 20
	proposePause   = 20 * time.Millisecond
	// notedPositions is how far notes may take the order before this node's log says so too.
	notedPositions = 256
)

// ErrNotJoined reports work that a cluster's node cannot do before its run has begun.
var ErrNotJoined = errors.New("this node has yet to reach a majority of its cluster")

// Replication makes a Log one node's copy of a cluster's.
type Replication struct {
	Order Order
	// Cluster is that one's id, and Node this broker's own, which is random. Neither is 0.
	Cluster, Node uint64
	// Last is what the store has of the order.
	Last record.Entry
	// Admits reports whether a batch is to be applied.
	Admits func(node, sequence uint64) bool
	Pacer  Pacer
}

// A Pacer sees the order go by, and holds the node back where that helps.
type Pacer interface {
	// Passed is called by the follower after each entry. note is nil if that was a batch. The follower goes
	// on when it returns.
	Passed(position, node uint64, note []byte, bytes int)
	// BeforeProposal is called by the proposer, which goes on when it returns.
	BeforeProposal(ctx context.Context)
}

type replicated struct {
	Replication
	ctx    context.Context
	cancel context.CancelFunc
	// joined is closed once the run has begun.
	joined chan struct{}
	// flight is the batch that has been proposed, or nil.
	flight atomic.Pointer[flight]
	// applying holds a token while a batch is applied and posted. A simulation's clock would stop for a mutex.
	applying chan struct{}
	// applied is closed, and replaced, after each batch.
	applied atomic.Pointer[chan struct{}]
}

type flight struct {
	*proposal
	sequence uint64
	landed   chan struct{}
}

// Replicate must come before Start, and before anything is appended.
func (l *Log) Replicate(r Replication) {
	l.replicated = &replicated{Replication: r, joined: make(chan struct{}), applying: make(chan struct{}, 1)}
	l.replicated.ctx, l.replicated.cancel = context.WithCancel(context.Background())
	l.replicated.applied.Store(new(make(chan struct{})))
	l.open.reset() // its Mark is for a log that stands alone
	l.open.ticket = 1
	l.pending.Store(0)
}

// InCluster reports whether the log is replicated.
func (l *Log) InCluster() bool { return l.replicated != nil }

// Note puts bytes in the order that no log keeps. After an error they may be there or not.
func (l *Log) Note(ctx context.Context, note []byte) error {
	return l.replicated.Order.Propose(ctx, seal(append(entry{kind: noteEntry, node: l.replicated.Node}.begin(nil), note...)))
}

// ProposeJoin proposes the record that begins a run, once. Nothing else is proposed before Joined is called.
func (l *Log) ProposeJoin(ctx context.Context, join *record.Join) error {
	b := entry{node: l.replicated.Node, time: l.opts.Now()}.begin(nil)
	return l.replicated.Order.Propose(ctx, seal(field.AppendText(field.AppendText(b, join.Append(nil)), "")))
}

// Joined says that the run with this number has begun.
func (l *Log) Joined(run uint64) {
	l.lastSession.Store(run << record.RunShift)
	close(l.replicated.joined)
}

func (r *replicated) hasJoined() bool {
	select {
	case <-r.joined:
		return true
	default:
		return false
	}
}

// SessionsMade returns how many numbers NewSession has given in a run.
func (l *Log) SessionsMade() uint64 { return l.lastSession.Load() % (1 << record.RunShift) }

// Applied returns a channel that is closed once a further batch has been applied and posted.
func (l *Log) Applied() <-chan struct{} { return *l.replicated.applied.Load() }

// Settle is Flush, but in a cluster it waits only until what has been applied here has been posted, which
// needs no other node.
func (l *Log) Settle() error {
	if l.replicated == nil {
		return l.Flush()
	}
	l.replicated.applying <- struct{}{}
	<-l.replicated.applying
	return l.Err()
}

func (l *Log) runReplicated() {
	defer close(l.done)
	r := l.replicated
	var running sync.WaitGroup
	running.Go(l.runProposer)
	running.Go(func() {
		f := follower{committer: l.newCommitter(), last: r.Last}
		if err := f.follow(); r.ctx.Err() == nil {
			l.Fail(err)
		}
	})
	select {
	case <-l.stop:
	case <-l.failed:
	}
	r.cancel()
	running.Wait()
}

func (l *Log) runProposer() {
	r := l.replicated
	spare := newProposal(l.opts.Shards)
	var buffer []byte
	for sequence := uint64(0); r.await(r.joined) && r.await(l.requested); {
		if l.isIdle() {
			continue
		}
		r.Pacer.BeforeProposal(r.ctx)
		sequence++
		f := &flight{l.swap(spare), sequence, make(chan struct{})}
		if l.Err() != nil { // the batch may say that a message is lost which only this node cannot read
			return
		}
		buffer = seal(f.appendTo(entry{node: r.Node, sequence: sequence, time: l.opts.Now()}.begin(buffer)))
		r.flight.Store(f)
		start := time.Now()
		if !r.land(buffer, f.landed) {
			return
		}
		if l.opts.Synced != nil {
			l.opts.Synced(time.Since(start))
		}
		if spare = f.proposal; cap(buffer) > 2*MaxPending {
			buffer = nil
		}
	}
}

// isIdle reports whether a request has come too late: the last batch has taken what it was for.
func (l *Log) isIdle() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.open.size == 0 && l.open.done == nil
}

// await reports false if the log ends first.
func (r *replicated) await(event <-chan struct{}) bool {
	select {
	case <-event:
		return r.ctx.Err() == nil
	case <-r.ctx.Done():
		return false
	}
}

// land proposes an entry until it is in the order, and waits until it has been applied.
func (r *replicated) land(b []byte, landed <-chan struct{}) bool {
	for patience := proposeTimeout; ; patience = min(2*patience, 4*proposeTimeout) {
		ctx, cancel := context.WithTimeout(r.ctx, patience+time.Duration(len(b))*time.Second/proposeRate)
		err := r.Order.Propose(ctx, b)
		cancel()
		if err == nil {
			return r.await(landed)
		}
		if !errors.Is(err, context.DeadlineExceeded) {
			patience /= 2
		}
		select {
		case <-landed:
			return true
		case <-r.ctx.Done():
			return false
		case <-time.After(proposePause):
		}
	}
}

type follower struct {
	*committer
	// last is that of the last batch in this node's log.
	last record.Entry
	// heads has those that have been given numbers, and the Commit.
	heads []byte
}

func (f *follower) follow() error {
	r := f.replicated
	for after := Resume(f.last); ; {
		position, b, err := r.Order.Next(r.ctx, after)
		if err != nil {
			return err
		}
		e, err := decodeEntry(b)
		var note []byte
		switch {
		case err != nil:
		case position == f.last.Position: // a crash has cut it short
			err = f.apply(position, &e, int(f.last.Records))
		case e.kind == batchEntry && r.Admits(e.node, e.sequence):
			err = f.apply(position, &e, -1)
		case e.kind == noteEntry:
			if note = e.rest; f.last.Position != 0 && position-f.last.Position >= notedPositions {
				err = f.apply(position, &entry{time: f.opts.Now()}, -1)
			}
		}
		if err != nil {
			return err
		}
		after = position
		r.Pacer.Passed(position, e.node, note, len(b))
	}
}

// Resume returns the position after which a log goes on whose last batch has this entry.
func Resume(last record.Entry) uint64 { return last.Position - min(1, last.Records) }

// apply takes a batch, or unless only is negative so many records from its end.
func (f *follower) apply(position uint64, e *entry, only int) error {
	r, b := f.replicated, &f.batch
	own := r.flight.Load()
	if own == nil || e.node != r.Node || e.sequence != own.sequence {
		own = nil
	}
	if err := f.unpack(e, only, own); err != nil {
		return err
	}
	f.last = record.Entry{Cluster: r.Cluster, Position: position, Node: e.node, Sequence: e.sequence, Records: uint64(len(b.Items) - 1)}
	b.ID, b.Time, b.Skew = f.lastBatch+1, e.time, f.opts.Skew()
	b.Items[0].Head = (&record.Commit{ID: b.ID, Time: e.time, Entry: f.last}).Append(f.heads[len(f.heads):])
	f.last.Records = 0
	if err := f.write(false); err != nil {
		return err
	}
	r.applying <- struct{}{}
	defer func() { <-r.applying }()
	if err := cmp.Or(f.applyBatch(), f.Err()); err != nil {
		return err
	}
	if own == nil {
		f.post(nil)
		f.posted.Store(f.lastMessage)
		f.wake(false)
	} else {
		for i := range own.routed {
			f.uncharged[own.routed[i].Shard] += own.routed[i].Cost()
		}
		own.lastMessage = f.lastMessage
		f.pending.Add(-own.size)
		f.finish(own.proposal)
		close(own.landed)
	}
	close(*r.applied.Swap(new(make(chan struct{}))))
	return nil
}

// unpack fills the batch, but for its first item.
func (f *follower) unpack(e *entry, only int, own *flight) error {
	b, in := &f.batch, field.Reader{Rest: e.rest}
	b.Items, b.Contents = append(b.Items, wal.Item{}), append(b.Contents, nil)
	for len(in.Rest) > 0 {
		head, content := in.Bytes(), in.Bytes()
		b.Items, b.Contents = append(b.Items, wal.Item{Head: head}), append(b.Contents, content)
	}
	if in.Failed || only >= len(b.Items) {
		return fmt.Errorf("%w: it is malformed", ErrBadEntry)
	}
	if only >= 0 {
		b.Items, b.Contents = append(b.Items[:1], b.Items[len(b.Items)-only:]...), append(b.Contents[:1], b.Contents[len(b.Contents)-only:]...)
	}
	if own != nil {
		b.Messages = own.messages
	}
	if f.heads = f.heads[:0]; cap(f.heads) > MaxPending {
		f.heads = nil
	}
	for i := range b.Items {
		if item := &b.Items[i]; record.WantsNumber(item.Head) {
			f.lastMessage++
			start := len(f.heads)
			f.heads = record.AppendNumbered(f.heads, item.Head, f.lastMessage)
			item.Head, item.Cargo = f.heads[start:len(f.heads):len(f.heads)], b.Contents[i]
			if own != nil {
				b.Messages[i].Number = f.lastMessage
			}
		}
	}
	return nil
}
