package log

// A sync takes far longer than making a record, so each sync has to serve many records, and no
// shard may wait for one. Shards therefore fill an open batch while the committer is busy with
// the one before. The slower the disk, the larger the batches become. The shards say when one is due.
//
// A commit goes:
//
//  1. Swap the open batch for an empty one.
//  2. Write its records and sync them, unless Options.SyncInterval leaves that to a timer.
//  3. Apply them, which says what the durable sessions that are awake receive.
//  4. Post that, and what the publishers have routed themselves, to the shards in log order.
//  5. Advance Synced, and wake the shards that wait for it.

import (
	"cmp"
	"fmt"
	"time"

	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/wal"
)

// appendBytes is how much goes to the disk in one call. A wal.Log copies that three
// times, and its buffers should stay in the processor's cache.
const appendBytes = 256 << 10

// Batch is the records of one commit, in log order.
type Batch struct {
	// ID is one more than that of the batch before.
	ID uint64
	// Items has the records as heads. The first is a record.Commit.
	Items []wal.Item
	// Messages, unless it is nil, has the message of each record that has one in memory.
	Messages []*message.Message
	// Places is where the items lie, and End is behind the last. Without a disk both are zero.
	Places []wal.Place
	End    wal.Position
	// Contents is nil outside a cluster. It has each record's content, stored or not, from which Apply can make
	// another node's message. Time is then the Commit's, and Skew what the wall clock is ahead of the shards'.
	Contents   [][]byte
	Time, Skew int64
}

// Applier gives batches their meaning.
type Applier interface {
	// Apply is called on the committer's goroutine, after a batch is written and before any shard
	// hears of it. It appends the deliveries that follow from it, in the order of their records,
	// and keeps nothing of the batch but its messages. An error fails the log.
	Apply(batch *Batch, effects []Routed) ([]Routed, error)
}

// A committer is the goroutine that commits, and its buffers.
type committer struct {
	*Log
	batch   Batch
	effects []Routed
	// deliveries has each shard's share of a commit, and uncharged the cost of the effects in it.
	deliveries [][]message.Delivery
	uncharged  []int64
	// posting has the shards that have been posted something, and have yet to be woken.
	posting []bool
	// unsynced says that the last batch has been written without a sync.
	unsynced bool
}

func (l *Log) newCommitter() *committer {
	shards := l.opts.Shards
	return &committer{Log: l, deliveries: make([][]message.Delivery, shards), uncharged: make([]int64, shards), posting: make([]bool, shards)}
}

func (l *Log) runCommitter() {
	defer close(l.done)
	var interval <-chan time.Time
	if l.disk != nil && l.opts.SyncInterval > 0 {
		ticker := time.NewTicker(l.opts.SyncInterval)
		defer ticker.Stop()
		interval = ticker.C
	}
	c := l.newCommitter()
	spare := newProposal(l.opts.Shards)
	for stopping := false; !stopping; {
		var err error
		select {
		case <-l.failed:
			return
		case <-interval:
			err = l.sync()
		case <-l.requested:
			if spare, err = c.commit(spare); err == nil && l.opts.Dozes {
				l.dozer.doze(l.requested)
			}
		case <-l.stop:
			stopping = true
			spare, err = c.commit(spare)
		}
		if err != nil {
			l.Fail(err)
			return
		}
	}
}

// commit opens next in place of the open proposal, makes that one durable, hands it
// out, and returns it empty.
func (c *committer) commit(next *proposal) (*proposal, error) {
	if c.opts.BeforeCommit != nil {
		c.opts.BeforeCommit()
	}
	p := c.swap(next)

	var err error
	if syncs := p.mustSync && c.opts.SyncInterval == 0; p.size > 0 {
		err = c.persist(p, syncs)
	} else if syncs && c.unsynced {
		c.unsynced, err = false, c.sync()
	}
	if err := cmp.Or(err, c.Err()); err != nil { // a checkpoint or a reader may have found the disk broken
		return nil, err
	}
	c.finish(p)
	return p, nil
}

// swap opens next in place of the open proposal, and returns that one.
func (l *Log) swap(next *proposal) *proposal {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.open
	l.open, next.ticket = next, p.ticket+1
	if l.replicated == nil {
		p.lastMessage = l.lastMessage
	}
	return p
}

// finish hands out a proposal that has been applied, and empties it.
func (c *committer) finish(p *proposal) {
	// Every shard has its messages before any shard can see the ticket. Otherwise
	// a publisher released by it could overtake them on the direct path.
	c.post(p.routed)
	c.posted.Store(p.lastMessage)
	c.synced.Store(uint64(p.ticket))
	for shard, wake := range p.wake {
		c.posting[shard] = c.posting[shard] || wake
	}
	c.wake(p.wakeAll)
	if p.done != nil {
		close(p.done)
	}
	p.reset()
}

func (c *committer) wake(all bool) {
	for shard, wake := range c.posting {
		if wake || all {
			c.mailboxes.Wake(shard)
		}
	}
	clear(c.posting)
}

// persist writes a proposal's records and applies them.
func (c *committer) persist(p *proposal, syncs bool) error {
	b := &c.batch
	b.ID, b.Messages = c.lastBatch+1, p.messages
	b.Items = p.appendItems(b.Items, &record.Commit{ID: b.ID, Time: c.opts.Now()})
	if c.disk != nil {
		if err := c.write(syncs); err != nil {
			return err
		}
	}
	if err := c.applyBatch(); err != nil {
		return err
	}
	c.pending.Add(-p.size)
	return nil
}

// applyBatch applies the batch, which has been written, and empties it.
func (c *committer) applyBatch() (err error) {
	b := &c.batch
	c.effects, err = c.applier.Apply(b, c.effects)
	if err != nil {
		return fmt.Errorf("applying a commit: %w", err)
	}
	c.lastBatch = b.ID
	*b = Batch{Items: emptied(b.Items), Places: emptied(b.Places), Contents: emptied(b.Contents)}
	return nil
}

func (c *committer) write(sync bool) (err error) {
	b, size := &c.batch, 0
	for i, item := range b.Items {
		size += len(item.Head) + len(item.Cargo)
		if size < appendBytes && i < len(b.Items)-1 {
			continue
		}
		b.Places, b.End, err = c.disk.AppendItems(b.Items[len(b.Places):i+1], wal.Fast, b.Places)
		if err != nil {
			return err
		}
		size = 0
	}
	if c.unsynced = !sync; sync {
		err = c.sync()
	}
	if err == nil && c.opts.Committed != nil {
		c.opts.Committed(len(b.Items) - 1)
	}
	return err
}

// post hands each shard its deliveries. Of one record, the effects come first: a queue has a
// message for a subscription before it has the same for a group.
func (c *committer) post(routed []Routed) {
	for effects := c.effects; len(effects)+len(routed) > 0; {
		var next *Routed
		if len(routed) == 0 || len(effects) > 0 && effects[0].Record <= routed[0].Record {
			next, effects = &effects[0], effects[1:]
			c.uncharged[next.Shard] += next.Cost()
		} else {
			next, routed = &routed[0], routed[1:]
		}
		c.deliveries[next.Shard] = append(c.deliveries[next.Shard], next.Delivery)
	}
	c.effects = emptied(c.effects)
	for shard, deliveries := range c.deliveries {
		if len(deliveries) > 0 {
			c.deliveries[shard] = c.mailboxes.Post(shard, deliveries, c.uncharged[shard])
			c.uncharged[shard], c.posting[shard] = 0, true
		}
	}
}

func (l *Log) sync() error {
	start := time.Now()
	err := l.disk.Sync()
	if l.opts.Synced != nil {
		l.opts.Synced(time.Since(start))
	}
	return err
}
