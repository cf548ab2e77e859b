package webhook

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"reflect"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/shard"
)

const (
	// stopGrace is how long a hook that stops goes on sending what it holds.
	stopGrace = time.Second
	// refillPatience is how long a skip waits for the queue's next messages, which may all turn out to have expired.
	refillPatience = 2 * time.Second
)

// The commands that do not fit a webhook's state.
var (
	ErrNotStuck  = errors.New("the webhook is not stuck, so it has nothing to skip")
	ErrResending = errors.New("the webhook is already sending its refused messages again")
)

// A pause is the wait after some attempts in a row have been in vain.
type pause struct {
	count int
	until time.Time
}

// extend doubles the wait, less a random part so that brokers do not come back in step.
func (p *pause) extend(s *Settings, atLeast time.Duration) (until time.Time) {
	wait := s.MinBackoff
	for i := 0; i < p.count && wait < s.MaxBackoff; i++ {
		wait *= 2
	}
	wait = min(wait, s.MaxBackoff)
	p.count, p.until = p.count+1, time.Now().Add(max(wait-rand.N(wait/4+1), atLeast))
	return p.until
}

// A hook is one webhook that is in the settings.
type hook struct {
	sessions
	queues   Queues
	logger   *slog.Logger
	endpoint atomic.Pointer[endpoint]
	woken    chan struct{}
	// commands are run by the hook's goroutine, between rounds.
	commands chan func()
	// hurried asks it to end its pauses, and stopping to end once it has nothing to send at once.
	hurried, stopping atomic.Bool
	cancel            context.CancelFunc
	done              chan struct{}

	mu    sync.Mutex
	state api.Webhook
	// live is the lane of the queue, and again that of a resend, or nil. Only the hook's goroutine changes
	// them, and reads them without the lock.
	live, again *lane
	// interrupt cuts the present round short.
	interrupt context.CancelFunc

	// The rest is the goroutine's.

	// pause follows failures, and holds for both lanes.
	pause       pause
	acceptances uint64
	// tooLarge is the size of the last body that got 413, and tooSlow counts the last batch that timed out.
	tooLarge                              int64
	tooSlow                               int
	tooLargeAt, tooSlowAt, setAsideLogged time.Time
}

// startHook returns once the webhook's session is queueing.
func startHook(s sessions, queues Queues, settings *Settings, logger *slog.Logger) (*hook, error) {
	h := &hook{
		sessions: s, queues: queues, logger: logger.With("webhook", s.name), woken: make(chan struct{}, 1), commands: make(chan func()),
		done: make(chan struct{}), state: api.Webhook{Name: s.name, State: api.WebhookOK, Since: time.Now().UTC()}, interrupt: func() {},
	}
	h.endpoint.Store(newEndpoint(settings))
	if err := h.attachLive(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	h.cancel = cancel
	go h.run(ctx)
	return h, nil
}

func (h *hook) wake() {
	select {
	case h.woken <- struct{}{}:
	default:
	}
}

// hurry has the next attempt made at once.
func (h *hook) hurry() {
	h.hurried.Store(true)
	h.wake()
}

// attachLive gives the queue a new lane: at the start, and after an operator has kicked or deleted its session.
func (h *hook) attachLive() error {
	l := newLane(h, h.queueID())
	if old := h.live; old != nil {
		h.detach(old)
		l.salts = old.salts
		for _, it := range old.pending {
			if it.Number == 0 && it.ID != 0 {
				l.salts[weak.Make(it.Message)] = it.salt
			}
		}
	}
	return h.attach(l, func() {
		h.mu.Lock()
		h.live = l
		h.mu.Unlock()
		h.followTopics()
	})
}

// queueClosed is called on the queue's loop when its lane has been closed. An operator may be deleting the
// session, and what is published once that has been answered must find a new one.
func (h *hook) queueClosed() {
	h.mu.Lock()
	h.interrupt()
	h.mu.Unlock()
	home := h.home(h.queueID())
	home.Post(func() {
		if home.ByID(h.queueID()) == nil {
			_, _ = subscribe(home.Provide(h.queueID()), h.endpoint.Load().Topics) // the next lane reports a refusal
		}
	})
}

// followTopics is called on the queue's loop, which orders a reload and a new lane.
func (h *hook) followTopics() {
	h.mu.Lock()
	l := h.live
	h.mu.Unlock()
	sess := l.conn.Session()
	if sess == nil { // the next lane does it
		return
	}
	ticket, err := subscribe(sess, h.endpoint.Load().Topics)
	l.conn.Await(ticket)
	sess.Touch()
	warning := ""
	if err != nil {
		warning = err.Error()
		h.logger.Error("webhook misses messages", "cause", warning)
	}
	h.update(func(s *api.Webhook) { s.Warning = warning })
}

// reconfigure keeps what the hook holds. Settings that have changed are tried at once.
func (h *hook) reconfigure(settings *Settings) error {
	old := h.endpoint.Load()
	if !reflect.DeepEqual(old.Options, settings.Options) || !old.tls.RootCAs.Equal(settings.tls.RootCAs) {
		h.endpoint.Store(newEndpoint(settings))
		old.transport.CloseIdleConnections() // and the one in use, once it is idle
		h.mu.Lock()
		if old.URL != settings.URL {
			h.interrupt()
		}
		h.mu.Unlock()
		h.hurry()
	}
	return h.srv.Call(h.home(h.queueID()), h.followTopics)
}

func (h *hook) stop() {
	h.stopping.Store(true)
	h.wake()
	defer time.AfterFunc(stopGrace, h.cancel).Stop()
	<-h.done
	h.cancel()
}

func (h *hook) run(ctx context.Context) {
	defer close(h.done)
	defer func() {
		h.endResend()
		h.detach(h.live)
		h.endpoint.Load().transport.CloseIdleConnections()
	}()
	timer := time.NewTimer(0)
	defer timer.Stop()
	for ctx.Err() == nil {
		if h.live.closed.Load() {
			if h.attachLive() != nil {
				return
			}
			h.hurry()
		}
		if h.hurried.Swap(false) {
			h.pause.until, h.live.pause.until, h.tooLargeAt = time.Time{}, time.Time{}, time.Time{}
		}
		wait := h.work(ctx, h.live)
		if h.again != nil {
			wait = min(wait, h.work(ctx, h.again))
			if _, left := h.again.outside(); left == 0 || h.again.closed.Load() {
				h.endResend()
			}
		}
		if wait > 0 && h.stopping.Load() {
			if qos0, _ := h.live.outside(); h.pause.count+h.live.pause.count > 0 || qos0 == 0 && h.isEmpty() {
				return
			}
			wait = min(wait, time.Millisecond)
		}
		timer.Reset(wait)
		select {
		case command := <-h.commands:
			command()
		case <-h.woken:
		case <-timer.C:
		case <-ctx.Done():
		}
	}
}

// isEmpty reports whether the queue has nothing more for its lane.
func (h *hook) isEmpty() bool {
	backlog := 0
	_ = h.withLane(h.live, func(sess *shard.Session) { backlog = sess.State.Backlog() }) // a broker that has stopped has none
	return backlog == 0
}

// work makes a round if one is due, and returns how long the lane can then be left alone.
func (h *hook) work(ctx context.Context, l *lane) (wait time.Duration) {
	l.collect()
	h.noteOldest(l)
	if l.untilArrival && l.suspects < len(l.pending) {
		l.pause.until, l.untilArrival = time.Time{}, false
	}
	if wait = max(time.Until(h.pause.until), time.Until(l.pause.until)); wait > 0 {
		return wait
	}
	h.dropStale(l)
	if len(l.pending) == 0 {
		h.noteOldest(l)
		if l.pause.count > 0 { // the suspects have gone
			l.pause = pause{}
			h.recovered()
		}
		return time.Hour
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	h.mu.Lock()
	h.interrupt = cancel
	h.mu.Unlock()
	h.round(ctx, l)
	return 0
}

func (h *hook) noteOldest(l *lane) {
	if !l.again {
		oldest := l.oldest()
		h.update(func(s *api.Webhook) { s.OldestAt = oldest })
	}
}

// do runs a command once the round under way has ended.
func (h *hook) do(ctx context.Context, command func() (int, error)) (messages int, err error) {
	finished := make(chan struct{})
	select {
	case h.commands <- func() {
		messages, err = command()
		close(finished)
	}:
		<-finished
		return messages, err
	case <-ctx.Done():
		return 0, ctx.Err()
	case <-h.done:
		return 0, log.ErrStopped
	}
}

// skip sets aside up to most of the first messages. It is a command.
func (h *hook) skip(most int) (skipped int, err error) {
	l, s := h.live, h.status()
	l.collect()
	if s.State == api.WebhookOK || len(l.pending) == 0 {
		return 0, ErrNotStuck
	}
	why := answer{status: s.LastStatus, kind: s.LastErrorKind, cause: s.LastError, text: "an operator has skipped the message"}
	for ; skipped < most && h.awaitPending(); skipped++ {
		h.setAside(l, &why)
	}
	if len(l.pending) == 0 && h.isEmpty() { // no further request may come to say so
		h.pause, l.pause = pause{}, pause{}
		h.recovered()
	}
	h.hurry()
	return skipped, h.srv.Quiesce()
}

// awaitPending reports whether the queue's lane has a message. If it has none, it waits for those that the queue has.
func (h *hook) awaitPending() bool {
	l := h.live
	for late := time.After(refillPatience); !l.closed.Load() && !h.stopping.Load(); {
		if l.collect(); len(l.pending) > 0 {
			return true
		}
		if h.isEmpty() {
			return false
		}
		select {
		case <-h.woken:
		case <-late:
			return false
		}
	}
	return false
}

// resend begins to send the messages that have been set aside so far. It is a command.
func (h *hook) resend() (messages int, err error) {
	if h.again != nil {
		return 0, ErrResending
	}
	l := newLane(h, h.refusedID())
	l.again = true
	messages, err = h.attachRefused(l)
	if messages > 0 {
		h.mu.Lock()
		h.again = l
		h.mu.Unlock()
	}
	return messages, err
}

func (h *hook) endResend() {
	if h.again != nil {
		h.detach(h.again)
		h.mu.Lock()
		h.again = nil
		h.mu.Unlock()
	}
}
