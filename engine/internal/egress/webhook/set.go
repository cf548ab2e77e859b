package webhook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/conn"
)

// The names that a command cannot act on.
var (
	ErrNoWebhook  = errors.New("no webhook has this name")
	ErrRemoved    = errors.New("the webhook is not in the settings")
	ErrInSettings = errors.New("the webhook is in the settings; take it out and reload first")
)

// Set is a broker's webhooks. Its methods are safe for concurrent use.
type Set struct {
	srv    *conn.Server
	queues Queues
	logger *slog.Logger
	// changing is held over Apply and Close.
	changing  sync.Mutex
	closed    chan struct{}
	measuring sync.WaitGroup

	mu    sync.Mutex
	hooks map[string]*hook
	// removed has the webhooks that have left the settings, and their sessions behind.
	removed map[string]api.Webhook
}

// NewSet returns a set in which each webhook of an earlier run counts as removed. No client is connected yet.
func NewSet(srv *conn.Server, queues Queues, logger *slog.Logger) *Set {
	s := &Set{srv: srv, queues: queues, logger: logger, closed: make(chan struct{}), hooks: make(map[string]*hook), removed: make(map[string]api.Webhook)}
	s.NoteStored()
	s.measuring.Go(func() {
		for tick := time.Tick(time.Second); ; {
			select {
			case <-tick:
				s.measure()
			case <-s.closed:
				return
			}
		}
	})
	return s
}

// NoteStored has each webhook that has a session here count as removed, until Apply names it.
func (s *Set) NoteStored() {
	names, _ := storedNames(s.srv) // a failure stops the broker, which says why
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range names {
		s.removed[name] = removedNow(name)
	}
}

func removedNow(name string) api.Webhook {
	return api.Webhook{Name: name, State: api.WebhookRemoved, Since: time.Now().UTC()}
}

// Apply makes these the webhooks. When it returns, their sessions are queueing, durably.
func (s *Set) Apply(all []*Settings) {
	s.changing.Lock()
	defer s.changing.Unlock()
	select {
	case <-s.closed:
		return
	default:
	}
	old, hooks := s.running(), make(map[string]*hook, len(all))
	for _, settings := range all { // a failure stops the broker, which says why
		if h := old[settings.Name]; h != nil {
			hooks[settings.Name] = h
			delete(old, settings.Name)
			_ = h.reconfigure(settings)
		} else if h, err := startHook(sessions{s.srv, settings.Name}, s.queues, settings, s.logger); err == nil {
			hooks[settings.Name] = h
		}
	}
	stopAll(old)
	s.mu.Lock()
	s.hooks = hooks
	for name := range old {
		s.removed[name] = removedNow(name)
	}
	maps.DeleteFunc(s.removed, func(name string, _ api.Webhook) bool { return hooks[name] != nil })
	s.mu.Unlock()
	if len(hooks) > 0 {
		_ = s.srv.Quiesce()
	}
	// A slip in the settings must not cost a backlog.
	for _, w := range s.Status(true) {
		if w.State == api.WebhookRemoved {
			s.logger.Warn("a webhook that is not in the settings still has its session, which goes on queueing; remove it with weir ctl webhook delete",
				"webhook", w.Name, "queued", w.QueuedMessages, "refused", w.RefusedMessages)
		}
	}
}

// running returns a copy of the hooks.
func (s *Set) running() map[string]*hook {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.hooks)
}

func stopAll(hooks map[string]*hook) {
	var stopping sync.WaitGroup
	for _, h := range hooks {
		stopping.Go(h.stop)
	}
	stopping.Wait()
}

// Close stops the webhooks for good.
func (s *Set) Close() {
	s.changing.Lock()
	defer s.changing.Unlock()
	close(s.closed)
	stopAll(s.running())
	s.measuring.Wait()
}

func (s *Set) measure() {
	for _, h := range s.running() {
		h.measure()
	}
	s.mu.Lock()
	removed := maps.Clone(s.removed)
	s.mu.Unlock()
	for name, w := range removed {
		c, err := sessions{s.srv, name}.count()
		s.mu.Lock()
		switch {
		case err != nil || s.removed[name].Since != w.Since: // it has come back meanwhile
		case c.exists:
			w.QueuedMessages, w.RefusedMessages, w.Dropped = c.queued, c.refused, c.dropped
			s.removed[name] = w
		default:
			delete(s.removed, name)
		}
		s.mu.Unlock()
	}
}

// Status describes the webhooks, removed ones too, by name. The counts of what they hold are up to a second
// old, unless fresh is set.
func (s *Set) Status(fresh bool) []api.Webhook {
	if fresh {
		s.measure()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	all := slices.AppendSeq([]api.Webhook{}, maps.Values(s.removed))
	for _, h := range s.hooks {
		all = append(all, h.status())
	}
	slices.SortFunc(all, func(a, b api.Webhook) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

// Describe is Status for one webhook.
func (s *Set) Describe(name string) (api.Webhook, error) {
	for _, w := range s.Status(true) {
		if w.Name == name {
			return w, nil
		}
	}
	return api.Webhook{}, fmt.Errorf("%q: %w", name, ErrNoWebhook)
}

func (s *Set) find(name string) (*hook, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if h := s.hooks[name]; h != nil {
		return h, nil
	}
	if _, ok := s.removed[name]; ok {
		return nil, fmt.Errorf("%q: %w", name, ErrRemoved)
	}
	return nil, fmt.Errorf("%q: %w", name, ErrNoWebhook)
}

// Retry ends a webhook's pause.
func (s *Set) Retry(name string) error {
	h, err := s.find(name)
	if err == nil {
		h.hurry()
	}
	return err
}

// Skip sets aside up to most messages from the front of a webhook that is stuck, and returns their number.
func (s *Set) Skip(ctx context.Context, name string, most int) (int, error) {
	h, err := s.find(name)
	if err != nil {
		return 0, err
	}
	return h.do(ctx, func() (int, error) { return h.skip(most) })
}

// Resend begins to send again what a webhook has set aside, and returns the number of messages.
func (s *Set) Resend(ctx context.Context, name string) (int, error) {
	h, err := s.find(name)
	if err != nil {
		return 0, err
	}
	return h.do(ctx, h.resend)
}

// PurgeRefused drops what a webhook has set aside, and returns the number of messages.
func (s *Set) PurgeRefused(ctx context.Context, name string) (int, error) {
	h, err := s.find(name)
	switch {
	case errors.Is(err, ErrRemoved):
		return sessions{s.srv, name}.end(false)
	case err != nil:
		return 0, err
	}
	return h.do(ctx, func() (int, error) { return h.end(false) }) // so that no copy is on its way there
}

// Delete ends the sessions of a webhook that has been removed, and returns how many messages they held.
func (s *Set) Delete(name string) (int, error) {
	s.changing.Lock()
	defer s.changing.Unlock()
	switch _, err := s.find(name); {
	case err == nil:
		return 0, fmt.Errorf("%q: %w", name, ErrInSettings)
	case !errors.Is(err, ErrRemoved):
		return 0, err
	}
	defer s.measure()
	return sessions{s.srv, name}.end(true)
}
