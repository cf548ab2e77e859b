package auth

// An issuer changes its keys when it likes, and the first sign may be a token with a kid that is new.
// Anyone can send such a token, so the fetches that tokens cause are rationed. A token is called bad
// only if a fetch has shown that the issuer lacks its key. If none could be made, or it has failed,
// the login is unavailable.
//
// One goroutine makes all fetches, one at a time. A login that wants one sets KeySource.next and wakes it.
//
// That goroutine also keeps a copy of the keys on disk. The issuer may have withdrawn one while the broker
// was down, so the copy is used only once the first fetch has failed.

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/engine/internal/access/remote"
)

const (
	maxKeySetBytes = 1 << 20
	fetchTimeout   = 10 * time.Second
	// firstFetchTimeout holds where a copy can stand in, so that the logins which wait are still there for it.
	firstFetchTimeout = 2 * time.Second
	// Tokens may cause demandBurst fetches in a row, and then one each demandPeriod.
	demandBurst  = 3
	demandPeriod = 10 * time.Second
	// After a failure the wait doubles from firstRetry to demandPeriod.
	firstRetry = time.Second
	// maxAbsentKeys bounds KeySource.absent.
	maxAbsentKeys = 1024
)

// errRationed says nothing of the issuer's health: anyone can use up the ration.
var errRationed = errors.New("the key is not known, and it is too soon to fetch the keys again")

// KeySource keeps the last good keys of a JWKS URL. Rules share it across reloads for as long as
// the URL and the algorithm stay the same.
type KeySource struct {
	url, algorithm string
	counts         *RemoteCounts
	// ring is never nil, and has no keys until a fetch has succeeded or the copy stands in.
	ring atomic.Pointer[keyRing]
	wake chan struct{}

	// stop and stopped belong to the caller of Follow and Stop.
	stop    context.CancelFunc
	stopped chan struct{}

	mu      sync.Mutex
	client  *remote.Client
	refresh time.Duration
	// running is the fetch under way, and next one that logins wait for and that has not begun.
	running, next *fetch
	// failure is that of the last fetch.
	failure error
	// repaid is when the ration of fetches is full again.
	repaid time.Time
	// absent has the digests of kids that the issuer is known to lack.
	absent map[digest]bool
}

type fetch struct {
	done chan struct{}
	err  error
}

func newFetch() *fetch { return &fetch{done: make(chan struct{})} }

func (f *fetch) wait(ctx context.Context) error {
	select {
	case <-f.done:
		return f.err
	case <-ctx.Done():
		return errors.New("no answer came in time")
	}
}

// NewFetchedTokens is LoadTokens for settings with a URL. It reads their CA file, and fetches nothing
// until Follow. earlier, unless nil, is the Tokens that these replace, whose keys they keep.
func NewFetchedTokens(settings TokenSettings, earlier *Tokens, counts *RemoteCounts) (*Tokens, error) {
	client, err := remote.NewClient(remote.Options{URL: settings.JWKSURL, CAFile: settings.CAFile, MaxAnswer: maxKeySetBytes, MaxConnections: 1})
	if err != nil {
		return nil, err
	}
	source := earlier.Source()
	if source == nil || source.url != settings.JWKSURL || source.algorithm != settings.Algorithm {
		source = &KeySource{url: settings.JWKSURL, algorithm: settings.Algorithm, counts: counts, wake: make(chan struct{}, 1), absent: make(map[digest]bool)}
		source.ring.Store(new(keyRing))
	}
	t := newTokens(settings)
	t.source, t.client = source, client
	return t, nil
}

// Source returns nil unless the keys come from a URL. t may be nil.
func (t *Tokens) Source() *KeySource {
	if t == nil {
		return nil
	}
	return t.source
}

// Follow has the Source, if there is one, fetch now and from now on under these settings. Its first
// call starts the goroutine, which calls keyRemoved after each fetch that has taken a key away, and keeps
// a copy of the keys in dir, unless that is empty.
func (t *Tokens) Follow(dir string, logger *slog.Logger, keyRemoved func()) {
	s := t.Source()
	if s == nil {
		return
	}
	s.mu.Lock()
	s.client, s.refresh = t.client, t.settings.JWKSRefresh
	s.mu.Unlock()
	if s.stop != nil {
		s.wakeUp()
		return
	}
	ctx, stop := context.WithCancel(context.Background())
	s.stop, s.stopped = stop, make(chan struct{})
	s.show(s.ring.Load())
	go s.run(ctx, &keyCopy{dir: dir, url: s.url, logger: logger}, logger, keyRemoved)
}

// show sets the gauges.
func (s *KeySource) show(ring *keyRing) {
	s.counts.Keys.Store(int64(len(ring.keys)))
	s.counts.FetchedAt.Store(max(0, ring.fetchedAt.Unix()))
}

// Stop ends what Follow has started, and waits for that. Another Follow starts it again.
func (s *KeySource) Stop() {
	s.stop()
	<-s.stopped
	s.stop = nil
	s.show(new(keyRing))
}

func (s *KeySource) wakeUp() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *KeySource) run(ctx context.Context, onDisk *keyCopy, logger *slog.Logger, keyRemoved func()) {
	defer close(s.stopped)
	var saved *keyRing
	if len(s.ring.Load().keys) == 0 {
		saved = onDisk.load(s.algorithm)
	}
	var warned time.Time
	for retry := firstRetry; ctx.Err() == nil; {
		client, pause := s.begin()
		timeout := fetchTimeout
		if saved != nil {
			timeout = firstFetchTimeout
		}
		ring, err := s.download(ctx, client, timeout, onDisk)
		if err != nil && saved != nil && ctx.Err() == nil {
			s.ring.Store(saved)
			s.show(saved)
			logger.Info("using the saved keys of auth.jwt.jwks_url until a fetch succeeds", "keys", len(saved.keys), "fetched_at", saved.fetchedAt.UTC())
		}
		saved = nil
		before := s.ring.Load()
		removed, previousErr := s.finish(ring, err)
		switch {
		case ctx.Err() != nil:
			return
		case err != nil:
			if previousErr == nil || time.Since(warned) >= time.Minute {
				warned = time.Now()
				logger.Warn("the keys of auth.jwt.jwks_url cannot be fetched; those in use stay", "keys", len(before.keys), "cause", err.Error())
			}
			pause, retry = min(pause, retry), min(2*retry, demandPeriod)
		default:
			retry = firstRetry
			if previousErr != nil || !slices.Equal(before.warnings(), ring.warnings()) || len(before.keys) != len(ring.keys) || removed > 0 {
				logger.Info("fetched the keys of auth.jwt.jwks_url", "keys", len(ring.keys), "removed", removed)
				for _, warning := range ring.warnings() {
					logger.Warn("a key of auth.jwt.jwks_url is left out", "detail", warning)
				}
			}
		}
		if removed > 0 {
			keyRemoved()
		}
		select {
		case <-s.wake:
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

// begin makes a fetch the running one, and returns the settings for it.
func (s *KeySource) begin() (client *remote.Client, refresh time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-s.wake: // this fetch serves whoever has asked so far
	default:
	}
	s.running, s.next = s.next, nil
	if s.running == nil {
		s.running = newFetch()
	}
	return s.client, s.refresh
}

// download saves the keys before they are used, so that a crash brings back none that was seen to go.
func (s *KeySource) download(ctx context.Context, client *remote.Client, timeout time.Duration, onDisk *keyCopy) (*keyRing, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	defer client.Rest()
	content, err := client.Get(ctx)
	if err != nil {
		return nil, err
	}
	ring, err := fetchedRing(s.algorithm, content, time.Now())
	if err == nil {
		onDisk.save(content, ring.fetchedAt)
	}
	return ring, err
}

// fetchedRing fails for a set with no usable key, which is more likely a fault than the end of all tokens.
func fetchedRing(algorithm string, content []byte, fetchedAt time.Time) (*keyRing, error) {
	ring := &keyRing{algorithm: algorithm, fetchedAt: fetchedAt}
	if err := cmp.Or(ring.addKeySet(content), ring.checkUsable()); err != nil {
		return nil, err
	}
	return ring, nil
}

// finish publishes the outcome of the running fetch. It returns how many keys are gone, and the
// failure of the fetch before.
func (s *KeySource) finish(ring *keyRing, err error) (removed int, previous error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		for _, old := range s.ring.Swap(ring).keys {
			if !slices.ContainsFunc(ring.keys, func(key tokenKey) bool { return key.digest == old.digest }) {
				s.noteAbsent(old.id)
				removed++
			}
		}
		s.show(ring)
		s.counts.Fetched.Add(1)
	} else {
		s.counts.FetchFailed.Add(1)
	}
	previous, s.failure, s.running.err = s.failure, err, err
	close(s.running.done)
	s.running = nil
	return removed, previous
}

// noteAbsent is called under the lock.
func (s *KeySource) noteAbsent(kid string) {
	if len(s.absent) >= maxAbsentKeys {
		clear(s.absent)
	}
	s.absent[sha256.Sum256([]byte(kid))] = true
}

// lookFor returns nil once the ring has a kid or the issuer is known to lack it, and else why nobody can tell.
func (s *KeySource) lookFor(ctx context.Context, kid string) error {
	s.mu.Lock()
	running := s.running
	s.mu.Unlock()
	// A fetch that began before the token came may bring its key, but does not prove that there is none.
	if running != nil {
		if err := running.wait(ctx); err != nil {
			return err
		}
	}
	next, err := s.demand(kid)
	if next == nil {
		return err
	}
	if err := next.wait(ctx); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.ring.Load().names(kid) {
		s.noteAbsent(kid)
	}
	return nil
}

// demand returns a fetch that has not begun. If none is needed or the ration allows none, it returns
// what lookFor does.
func (s *KeySource) demand(kid string) (*fetch, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch owed := max(0, time.Until(s.repaid)); {
	case s.ring.Load().names(kid):
		return nil, nil
	case s.next != nil:
		return s.next, nil
	case owed <= (demandBurst-1)*demandPeriod:
		s.next, s.repaid = newFetch(), time.Now().Add(owed+demandPeriod)
		s.wakeUp()
		return s.next, nil
	case s.failure != nil, s.absent[sha256.Sum256([]byte(kid))]:
		return nil, s.failure
	}
	return nil, errRationed
}
