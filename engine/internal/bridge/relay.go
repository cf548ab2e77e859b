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
)

// farewell bounds the wait for each broker to hear that the bridge is leaving.
const farewell = time.Second

// A relay joins one connection to each broker.
type relay struct {
	*bridge
	local, remote *link
	// open has the ids of the remote's QoS 2 messages that awaited their PUBREL here when
	// the relay began, until the remote has shown that it remembers them.
	open map[uint16]bool
	// lowered has the ids of QoS 2 messages that went out at QoS 1, as the remote asks.
	lowered sync.Map
	// requests has the subscriptions that await their SUBACK, by its id.
	requests map[uint16]mappings
	refused  []string

	// roomWait is how long a message that has found no room waits for its next try.
	roomWait          time.Duration
	noRoom, roomAgain chan error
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

// run forwards both ways until either connection fails or ctx ends, or until a broker
// has had no room for as long as roomWait.
func (r *relay) run(ctx context.Context) error {
	ctx, fail := context.WithCancelCause(ctx)
	r.noRoom, r.roomAgain = make(chan error, 1), make(chan error, 1)
	in, out := newLane(&r.localFull, !r.CleanStart), newLane(&r.remoteFull, true)
	inward := &pump{relay: r, from: r.remote, to: r.local, mappings: r.Rules.inward(), count: &r.in, lane: in, opposite: out}
	outward := &pump{relay: r, from: r.local, to: r.remote, mappings: r.Rules.outward(), count: &r.out, lane: out, opposite: in}
	var remoteSide, localSide sync.WaitGroup
	if !r.subscribed {
		later := r.subscribe()
		remoteSide.Go(func() { later(ctx) })
	}
	remoteSide.Go(func() { fail(r.watchRoom(ctx, in, out)) })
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
