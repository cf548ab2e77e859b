package bridge

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/drop"
	"github.com/weirmq/weir/engine/internal/shard"
	"github.com/weirmq/weir/engine/internal/view"
)

const (
	// farewell bounds the wait for each broker to hear that the bridge is leaving.
	farewell    = time.Second
	backlogPoll = 50 * time.Millisecond
)

// A relay joins one connection to each broker.
type relay struct {
	*bridge
	local, remote *link
	// open has the ids of the remote's QoS 2 messages that awaited their PUBREL here when
	// the relay began, until the remote has shown that it remembers them.
	open map[uint16]bool
	// lowered has the ids of QoS 2 messages that went out at QoS 1, as the remote asks.
	lowered sync.Map
	// taken is closed once a broker that had no room has taken a message.
	taken chan struct{}
	ended <-chan struct{}
}

// recallExchanges ends those that the remote has forgotten. Left open, each would make
// a new message under its id pass for a repeat.
func (r *relay) recallExchanges() error {
	ids, err := r.Hub.Received(r.id())
	r.open = make(map[uint16]bool)
	for _, id := range ids {
		if r.remote.resumed {
			r.open[id] = true
		} else if err == nil {
			err = r.forget(id)
		}
	}
	return err
}

func (r *relay) forget(id uint16) error {
	if err := r.Hub.Release(r.id(), id, true); !errors.Is(err, shard.ErrNoExchange) {
		return err
	}
	return nil
}

func (r *relay) subscribe() error {
	return r.remote.write(r.Rules.inward().appendRequests(nil, r.remote.version, r.obsolete))
}

// backlog returns the number of messages that the remote has yet to take.
func (b *bridge) backlog() (all, inflight int) {
	summary, _ := b.Hub.Summary(b.id()) // no session has none
	return summary.QueuedMessages + summary.Inflight, summary.Inflight
}

// subscribeAfter waits until the remote has taken so many messages, counted as by out.
// Sooner, it would answer with retained values that those are about to replace.
func (r *relay) subscribeAfter(ctx context.Context, messages uint64) error {
	for tick := time.Tick(backlogPoll); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-tick:
			sent := r.out.Load()
			if left, inflight := r.backlog(); left == 0 || sent >= messages+uint64(inflight) {
				return r.subscribe()
			}
		}
	}
}

// checkSuback reports the filters that the remote refuses. The rest of the bridge goes on.
func (r *relay) checkSuback(header codec.Header, body []byte) error {
	var suback codec.Suback
	if err := suback.Decode(header, body, r.remote.version); err != nil {
		return r.remote.broke(err)
	}
	r.subscribed = true
	var refused []string
	for i, s := range r.Rules.inward().subscriptions() {
		if i >= len(suback.Reasons) || codec.Reason(suback.Reasons[i]).Failed() {
			refused, r.subscribed = append(refused, string(s.Filter)), false
			r.Logger.Warn("the remote refuses a subscription of the bridge", "filter", string(s.Filter))
		}
	}
	r.update(func(s *view.Bridge) { s.RefusedFilters = refused })
	return nil
}

// run forwards both ways until either connection fails or ctx ends.
func (r *relay) run(ctx context.Context) error {
	ctx, fail := context.WithCancelCause(ctx)
	r.taken, r.ended = make(chan struct{}), ctx.Done()
	inward := &pump{relay: r, from: r.remote, to: r.local, mappings: r.Rules.inward(), count: &r.in, full: &r.remoteFull}
	outward := &pump{relay: r, from: r.local, to: r.remote, mappings: r.Rules.outward(), count: &r.out, full: &r.localFull}
	// Only one may wait: each reads the answer that the other waits for.
	inward.cautious = r.localFull.Load()
	outward.cautious = r.remoteFull.Load() && !inward.cautious
	inward.watched, outward.watched = outward.cautious, inward.cautious
	var remoteSide, localSide sync.WaitGroup
	switch backlog, _ := r.backlog(); {
	case r.subscribed:
	case backlog == 0 || !r.Rules.overlap():
		_ = r.subscribe() // the pumps find a failure too
	default:
		through := r.out.Load() + uint64(backlog)
		remoteSide.Go(func() {
			if err := r.subscribeAfter(ctx, through); err != nil {
				fail(err)
			}
		})
	}
	remoteSide.Go(func() { fail(inward.run()) })
	remoteSide.Go(func() { fail(r.ping(ctx)) })
	localSide.Go(func() {
		fail(outward.run())
		r.drain()
	})
	<-ctx.Done()

	defer time.AfterFunc(farewell, r.remote.close).Stop()
	defer time.AfterFunc(2*farewell, r.local.close).Stop()
	r.remote.disconnect()
	r.remote.close()
	remoteSide.Wait() // so that the acknowledgements that have come reach the session here
	r.local.disconnect()
	localSide.Wait()
	return context.Cause(ctx)
}

func (l *link) disconnect() {
	_ = l.write(new(codec.Disconnect).Append(nil, l.version)) // its failure may be why the relay ends
}

func (r *relay) ping(ctx context.Context) error {
	for tick := time.Tick(r.remote.keepAlive); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-tick:
			if err := r.remote.write(codec.AppendPing(nil, codec.PINGREQ)); err != nil {
				return err
			}
		}
	}
}

// drain counts the QoS 0 messages that were on their way out. The others are sent again.
func (r *relay) drain() {
	for {
		header, body, err := r.local.read()
		if err != nil {
			return
		}
		var p codec.Publish
		if header.Type == codec.PUBLISH && p.Decode(header, body, codec.V5) == nil && p.QoS == 0 {
			r.lost(1)
		}
	}
}

func (r *relay) lost(messages uint64) {
	if messages > 0 {
		r.dropped.Add(messages)
		r.Hub.CountDrops(drop.ConnectionClosed, messages)
	}
}

// parting is the error for a DISCONNECT.
func (l *link) parting(header codec.Header, body []byte) error {
	var p codec.Disconnect
	if err := p.Decode(header, body, l.version); err != nil {
		return l.broke(err)
	}
	return fmt.Errorf("%s ended the connection: %w", l.name, refusal(p.Reason, p.Properties))
}
