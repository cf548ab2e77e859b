// Package workload runs clients against the nodes of a cluster, whatever befalls those, and keeps their history.
//
// Each node has a publisher, a client with a will and a clerk of retained values that use no other, so that
// somebody is always there to see what it does when it is cut off. The other clients move between the nodes, also
// in the middle of an exchange. All keep their side of a session as the standard says.
//
// Each client is a goroutine. Workload.mu guards the history, and the methods are for one other goroutine.
package workload

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/tools/internal/history"
)

const (
	// patience is how long a cluster without a fault may take over anything.
	patience = time.Minute
	// stragglers is how long a message may come after others that were sent later, before it counts as lost.
	stragglers   = 5 * time.Second
	pollInterval = 50 * time.Millisecond
)

// Options describes a workload.
type Options struct {
	// Nodes has the addresses for MQTT.
	Nodes []string
	Seed  uint64
	// Pause is about how long a client rests between two bursts.
	Pause time.Duration
}

// Workload is a cluster's clients.
type Workload struct {
	Options
	// began is the instant 0 of the history.
	began time.Time

	// Those who only cause messages stop first, then the publishers, and then the subscribers.
	extras, publishers, subscribers crew
	clients                         []*client
	archivists                      []*subscriber

	mu      sync.Mutex
	history history.History
	// values counts the retained values that have been written.
	values int
	// wills has, for each node, the will of its own client while that is connected.
	wills map[int]int
}

// A crew is clients that stop together.
type crew struct {
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func (c *crew) stop() {
	c.cancel()
	c.running.Wait()
}

// Start subscribes, which needs all nodes in service, and sets the clients going. Close must follow.
func Start(opts Options) (*Workload, error) {
	w := &Workload{Options: opts, began: time.Now(), wills: make(map[int]int)}
	for _, c := range w.crews() {
		c.ctx, c.cancel = context.WithCancel(context.Background())
	}
	group := w.newInbox("the group", 2, true)
	present := []*subscriber{
		w.newSubscriber("exact", codec.V5, anyNode, w.newInbox("exact", 2, false)),
		w.newSubscriber("lax", codec.V311, anyNode, w.newInbox("lax", 1, false)),
		w.newSubscriber("member-0", codec.V5, anyNode, group),
		w.newSubscriber("member-1", codec.V311, anyNode, group),
		w.newSubscriber("visitor", codec.V311, anyNode, w.newInbox("visitor", 2, false)),
	}
	present[3].absence, present[4].absence = 2*time.Second, 10*time.Second
	// These come only at the end, so each node's store must have kept every message.
	for node := range opts.Nodes {
		name := fmt.Sprint("archivist-", node)
		w.archivists = append(w.archivists, w.newSubscriber(name, codec.V5, node, w.newInbox(name, 2, false)))
	}
	for _, s := range slices.Concat(present, w.archivists) {
		if err := s.enrol(); err != nil {
			w.Close()
			return nil, fmt.Errorf("%s cannot subscribe: %w", s.id, err)
		}
	}
	w.history.Streams = make([][]history.Publish, len(opts.Nodes)+2)
	for stream := range w.history.Streams {
		w.publishers.running.Go(w.newPublisher(stream).run)
	}
	for _, s := range present {
		w.subscribers.running.Go(s.run)
	}
	for node := anyNode; node < len(opts.Nodes); node++ {
		w.extras.running.Go(w.newTestator(node).run)
	}
	for node := range opts.Nodes {
		w.extras.running.Go(w.newClerk(node).run)
	}
	return w, nil
}

func (w *Workload) crews() []*crew { return []*crew{&w.extras, &w.publishers, &w.subscribers} }

// Close stops the clients.
func (w *Workload) Close() {
	for _, c := range w.crews() {
		c.cancel()
	}
	for _, c := range w.crews() {
		c.stop()
	}
}

// Now returns the present instant.
func (w *Workload) Now() history.Instant { return time.Since(w.began) }

// Stir ends every client's rest, so that much is under way at once.
func (w *Workload) Stir() {
	for _, c := range w.clients {
		select {
		case c.stirred <- struct{}{}:
		default:
		}
	}
}

func (w *Workload) with(use func(*history.History)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	use(&w.history)
}

// NoteMinority records that a node has been cut off from an instant until now.
func (w *Workload) NoteMinority(node int, from history.Instant) {
	w.with(func(h *history.History) {
		h.Minorities = append(h.Minorities, history.Minority{Node: node, From: from, Until: w.Now()})
	})
}

// FirstAck returns when a node first acknowledged a message that its own publisher had sent after an instant, or 0.
func (w *Workload) FirstAck(node int, after history.Instant) (at history.Instant) {
	w.with(func(h *history.History) {
		for _, p := range slices.Backward(h.Streams[node]) {
			if p.Sent <= after {
				return
			} else if p.Answered != 0 {
				at = p.Answered
			}
		}
	})
	return at
}

// WillAt returns the will of a node's own client, if that is connected.
func (w *Workload) WillAt(node int) (will history.Message, connected bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	index, connected := w.wills[node]
	return history.Message{Stream: history.WillStream, Index: index}, connected
}

// Arrival returns when a message first reached any subscriber, or 0.
func (w *Workload) Arrival(m history.Message) (at history.Instant) {
	w.with(func(h *history.History) {
		for _, inbox := range h.Inboxes {
			if first := arrival(inbox, m); at == 0 || first != 0 && first < at {
				at = first
			}
		}
	})
	return at
}

func arrival(inbox history.Inbox, m history.Message) history.Instant {
	if i := slices.IndexFunc(inbox.Deliveries, func(d history.Delivery) bool { return d.Message == m }); i >= 0 {
		return inbox.Deliveries[i].At
	}
	return 0
}

// Finish needs all nodes in service. It ends the connections with wills, has each publisher send a last message,
// lets the subscribers take all that there is, and stops. The history is worth checking also after an error.
func (w *Workload) Finish() (*history.History, error) {
	w.extras.stop()
	var failures []error
	for node := range w.Nodes {
		failures = append(failures, w.newClerk(node).readAll())
	}
	w.publishers.stop()
	for _, s := range w.archivists {
		w.subscribers.running.Go(s.run)
	}
	if !w.await(patience, hasEnds) {
		failures = append(failures, fmt.Errorf("after %v, not every stream's last message has been acknowledged and delivered", patience))
	}
	w.await(stragglers, func(h *history.History) bool { return len(h.Missing()) == 0 })
	w.Close()
	return &w.history, errors.Join(failures...)
}

func hasEnds(h *history.History) bool {
	for stream, sent := range h.Streams {
		last := history.Message{Stream: stream, Index: len(sent) - 1}
		if len(sent) == 0 || slices.ContainsFunc(h.Inboxes, func(inbox history.Inbox) bool { return arrival(inbox, last) == 0 }) {
			return false
		}
	}
	return true
}

func (w *Workload) await(limit time.Duration, holds func(*history.History) bool) (held bool) {
	for start := time.Now(); !held && time.Since(start) < limit; time.Sleep(pollInterval) {
		w.Stir()
		w.with(func(h *history.History) { held = holds(h) })
	}
	return held
}

// payload names a message, and goes on with noise that follows from the name.
func payload(m history.Message) []byte {
	random := rand.New(rand.NewPCG(uint64(m.Stream), uint64(m.Index)))
	b := fmt.Appendf(nil, "%d %d ", m.Stream, m.Index)
	for range random.IntN(300) {
		b = append(b, byte(random.Uint32()))
	}
	return b
}

func topic(m history.Message) []byte { return fmt.Appendf(nil, "streams/%d", m.Stream) }
