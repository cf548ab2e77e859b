package admin

import (
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

// MaxConnections bounds the descriptors that HTTP clients can take.
const MaxConnections = 32

const (
	// maxAuthorized is how many requests with the token are served at once. The other
	// connections stay free for health checks and metrics.
	maxAuthorized = 24
	// A client may keep a connection waiting for maxGrace while another needs its place.
	// Each one that loses its place takes graceStep off that, down to minGrace and until
	// gracePeriod is over, so that a long queue of stalled clients is soon passed.
	maxGrace, minGrace, graceStep = 500 * time.Millisecond, 20 * time.Millisecond, 15 * time.Millisecond
	gracePeriod                   = 5 * time.Second
	// turnPatience is how long a request with the token waits for its turn while no
	// other gets one.
	turnPatience = time.Second
	// roomPoll is how often whoever waits for a place looks again.
	roomPoll = 2 * time.Millisecond
)

// connections is a listener that keeps to MaxConnections without letting stalled clients
// lock others out. At any time a connection waits either for the broker or for its peer:
// for a handshake, a request, a body, or room to write. When a place is needed, the one
// that has waited longest for its peer is closed.
//
// Requests with the token have maxAuthorized places, and lose them only to each other.
type connections struct {
	net.Listener

	mu   sync.Mutex
	open []*connection
	// evictions counts the connections that have lost their places since periodStart.
	evictions   int
	periodStart time.Time
	// authorized is when a request with the token last got a place.
	authorized time.Time
	// waiting counts the requests that wait for a reply: see waiting.go.
	waiting, maxWaiting int
}

// A connection's fields are guarded by its owner's lock.
type connection struct {
	net.Conn
	owner *connections

	// handling says that a handler runs, and receiving that it has yet to read the end
	// of the body.
	handling, receiving bool
	// reading and writing say that a call on the socket is under way. While a handler
	// works, net/http has a read under way that only watches for the peer to leave.
	reading, writing bool
	// authorized says that the request has one of the token's places, and streaming that
	// it is a trace or a backup. Those have bounds of their own, and may be read slowly.
	authorized, streaming bool
	// waits says that it counts among the owner's waiting.
	waits bool
	// since is when the present wait for the peer began.
	since time.Time
}

func (c *connection) waitsForPeer() bool { return !c.handling || c.receiving || c.writing }

// update changes a connection's state, and notes when it begins to wait for its peer.
func (c *connection) update(change func()) {
	c.owner.mu.Lock()
	defer c.owner.mu.Unlock()
	waited := c.waitsForPeer()
	change()
	if !waited {
		c.since = time.Now()
	}
}

func (c *connection) Read(b []byte) (int, error) {
	c.update(func() { c.reading = true })
	defer c.update(func() { c.reading = false })
	return c.Conn.Read(b)
}

func (c *connection) Write(b []byte) (int, error) {
	c.update(func() { c.writing = true })
	defer c.update(func() { c.writing = false })
	return c.Conn.Write(b)
}

func (c *connection) Close() error {
	c.owner.mu.Lock()
	defer c.owner.mu.Unlock()
	return c.owner.remove(c)
}

func (l *connections) remove(c *connection) error {
	l.open = slices.DeleteFunc(l.open, func(other *connection) bool { return other == c })
	l.releaseWait(c)
	return c.Conn.Close()
}

// Accept returns a connection once it has a place. One descriptor is kept for the
// connection that waits.
func (l *connections) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.open) >= MaxConnections-1 && !l.evict(false) {
		l.pause()
	}
	c := &connection{Conn: conn, owner: l, since: time.Now()}
	l.open = append(l.open, c)
	return c, nil
}

// pause lets go of the lock for a moment.
func (l *connections) pause() {
	l.mu.Unlock()
	time.Sleep(roomPoll)
	l.mu.Lock()
}

// evict closes the connection that has waited longest for its peer, among those with or
// without one of the token's places. It reports false if none has used up its grace.
func (l *connections) evict(authorized bool) bool {
	if time.Since(l.periodStart) > gracePeriod {
		l.periodStart, l.evictions = time.Now(), 0
	}
	grace := max(maxGrace-time.Duration(l.evictions)*graceStep, minGrace)
	var oldest *connection
	for _, c := range l.open {
		if c.authorized == authorized && !c.streaming && c.waitsForPeer() && (c.reading || c.writing) && (oldest == nil || c.since.Before(oldest.since)) {
			oldest = c
		}
	}
	if oldest == nil || time.Since(oldest.since) < grace {
		return false
	}
	_ = l.remove(oldest) // its goroutine sees the error, and ends
	l.evictions++
	return true
}

// authorize gives the request one of the token's places. It reports false if they are
// all taken by requests that the broker is slow to finish.
func (c *connection) authorize(streaming bool) bool {
	l := c.owner
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.countAuthorized() >= maxAuthorized && !l.evict(true) {
		if time.Since(l.authorized) > turnPatience {
			return false
		}
		l.pause()
	}
	c.authorized, c.streaming = true, streaming
	c.since, l.authorized = time.Now(), time.Now()
	return true
}

func (l *connections) countAuthorized() (count int) {
	for _, c := range l.open {
		if c.authorized {
			count++
		}
	}
	return count
}

// serve runs a handler, and keeps the connection's state meanwhile.
func (c *connection) serve(next http.Handler, w http.ResponseWriter, r *http.Request) {
	hasBody, fewPlacesLeft := r.ContentLength != 0, false
	c.update(func() {
		c.handling, c.receiving, c.since = true, hasBody, time.Now()
		fewPlacesLeft = len(c.owner.open) > maxAuthorized
	})
	defer c.update(func() { c.handling, c.receiving, c.authorized, c.streaming = false, false, false, false })
	// To keep the connection, net/http would wait for an unread body before it answers.
	// When places are few, a client is told to leave rather than cut off while idle.
	if hasBody || fewPlacesLeft {
		w.Header().Set("Connection", "close")
	}
	if hasBody {
		r = r.WithContext(r.Context()) // a copy, since net/http goes on to use its own body
		r.Body = watchedBody{r.Body, func() {
			c.update(func() { c.receiving = false })
			if !fewPlacesLeft {
				w.Header().Del("Connection")
			}
		}}
	}
	next.ServeHTTP(w, r)
}

// watchedBody calls ended when it has been read to its end.
type watchedBody struct {
	io.ReadCloser
	ended func()
}

func (b watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err == io.EOF {
		b.ended()
	}
	return n, err
}
