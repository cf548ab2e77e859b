package clustered

// A trace runs on every node, since its client may connect to any. The peers stream their events into the trace of
// the node that was asked. A peer that drops out is reported as a loss, and followed again once it is back.

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/shard/tracing"
)

const traceCall = "trace"

type traceQuery struct{ ClientID, Filter string }

// A tracePart is some events of a peer. The first has none, and says that the trace has begun there.
type tracePart struct {
	Events []api.Event
	Lost   uint64
}

func (b *Broker) feedTrace(ctx context.Context, q traceQuery, send func(tracePart)) error {
	trace, err := b.own.Operator.StartTrace(q.ClientID, q.Filter)
	defer b.own.Operator.StopTrace(trace)
	if err != nil {
		return err
	}
	for send(tracePart{}); ; {
		select {
		case first := <-trace.Events:
			events := []api.Event{first}
			for range len(trace.Events) {
				events = append(events, <-trace.Events)
			}
			send(tracePart{events, trace.Lost.Swap(0)})
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Trace is a trace of all nodes. An event of a peer has its Node.
type Trace struct {
	*tracing.Trace
	// Notes has the events about the trace itself, which are never lost.
	Notes chan api.Event

	broker  *Broker
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// StartTrace begins a trace, which Stop must end even after an error. It returns once that runs on each node that answers.
func (b *Broker) StartTrace(ctx context.Context, clientID, filter string) (*Trace, error) {
	own, err := b.own.Operator.StartTrace(clientID, filter)
	t := &Trace{Trace: own, Notes: make(chan api.Event), broker: b}
	ctx, t.cancel = context.WithCancel(ctx)
	if err != nil || b.own.Node == nil {
		return t, err
	}
	var starting sync.WaitGroup
	followed := make(map[string]bool)
	followNew := func(starting *sync.WaitGroup) {
		for _, p := range b.own.Node.View().Peers {
			if !p.Self && !followed[p.Name] {
				followed[p.Name] = true
				starting.Add(1)
				t.running.Go(func() { t.follow(ctx, p.Name, sync.OnceFunc(starting.Done)) })
			}
		}
	}
	followNew(&starting)
	t.running.Go(func() {
		for t.rest(ctx) {
			followNew(new(sync.WaitGroup))
		}
	})
	starting.Wait()
	return t, nil
}

// rest waits for a beat, and reports whether the trace goes on.
func (t *Trace) rest(ctx context.Context) bool {
	select {
	case <-time.After(t.broker.own.Node.Timing.Beat):
		return true
	case <-ctx.Done():
		return false
	}
}

// follow calls begun once the peer's events are coming, or are known not to be.
func (t *Trace) follow(ctx context.Context, peer string, begun func()) {
	defer begun()
	for lost := false; ; {
		err := t.broker.checkHeard(peer)
		if err == nil {
			err = listen(ctx, t.broker, peer, traceCall, traceQuery{t.ClientID, t.Filter}, func(p tracePart) bool {
				begun()
				if lost {
					lost = false
					t.note(ctx, "started", peer, "the node is traced again")
				}
				t.take(peer, &p)
				return true
			})
		}
		begun()
		if !lost && ctx.Err() == nil {
			lost = true
			t.note(ctx, "lost", peer, fmt.Sprintf("the events of a node are missing from now on: %v", err))
		}
		if !t.rest(ctx) {
			return
		}
	}
}

func (b *Broker) checkHeard(peer string) error {
	for _, p := range b.own.Node.View().Peers {
		if p.Name == peer && p.Heard {
			return nil
		} else if p.Name == peer {
			return unavailable("%s", silence(p))
		}
	}
	return unavailable("the node %s is out of service", peer)
}

func (t *Trace) take(peer string, p *tracePart) {
	t.Lost.Add(p.Lost)
	for _, e := range p.Events {
		e.Node = peer
		select {
		case t.Events <- e:
		default:
			t.Lost.Add(1)
		}
	}
}

func (t *Trace) note(ctx context.Context, kind, peer, detail string) {
	select {
	case t.Notes <- api.Event{At: time.Now().UTC(), Kind: kind, Node: peer, Detail: detail}:
	case <-ctx.Done():
	}
}

// Stop ends the trace.
func (t *Trace) Stop() {
	t.cancel()
	t.running.Wait()
	t.broker.own.Operator.StopTrace(t.Trace)
}
