package admin

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/ops/console"
	"github.com/weirmq/weir/engine/internal/ops/metrics"
	"github.com/weirmq/weir/engine/logqueue"
)

const (
	headerTimeout = 10 * time.Second
	readTimeout   = time.Minute
	writeTimeout  = 30 * time.Second
	idleTimeout   = 2 * time.Minute
	// stopGrace is how long a client has, at a stop, to take the end of its answer.
	stopGrace = 500 * time.Millisecond
)

// Server is the HTTP server on the admin address. It answers during recovery too.
type Server struct {
	http    http.Server
	metrics *metrics.Metrics
	logger  *slog.Logger
	api     atomic.Pointer[http.Handler] // nil during recovery and after Detach
	ready   atomic.Bool
	// whyUnready is nil outside a cluster.
	whyUnready atomic.Pointer[func() string]
	done       chan struct{}

	logQueue               *logqueue.Handler // behind logger
	wrongTokens, forbidden refusals

	// Each request to the API holds serving for reading. stopping is the parent of
	// their contexts, and cutOff follows it by stopGrace.
	serving          sync.RWMutex
	stopping, cutOff context.Context
	stop, cut        context.CancelFunc
}

type connKey struct{}

func connectionOf(r *http.Request) *connection { return r.Context().Value(connKey{}).(*connection) }

// Serve takes over a listener, and speaks TLS on it unless secure is nil. The
// metrics count the lines dropped by the logger's handler, which is a logqueue.Handler.
func Serve(listener net.Listener, secure *tls.Config, metrics *metrics.Metrics, logger *slog.Logger) *Server {
	s := &Server{metrics: metrics, logger: logger, logQueue: logqueue.New(logger.Handler()), done: make(chan struct{})}
	s.stopping, s.stop = context.WithCancel(context.Background())
	s.cutOff, s.cut = context.WithCancel(context.Background())
	mux := http.NewServeMux()
	mux.HandleFunc("GET /metrics", s.serveMetrics)
	mux.HandleFunc("GET /healthz", s.serveHealth)
	mux.HandleFunc("GET /readyz", s.serveReady)
	mux.HandleFunc("/api/", s.serveAPI)
	mux.HandleFunc("/debug/", s.serveAPI)
	mux.Handle("/", console.Handler())
	s.http = http.Server{
		Handler:           http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { connectionOf(r).serve(mux, w, r) }),
		ErrorLog:          slog.NewLogLogger(logger.Handler(), slog.LevelDebug),
		ReadHeaderTimeout: headerTimeout, ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout,
		BaseContext: func(net.Listener) context.Context { return s.stopping },
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			if secure, ok := conn.(*tls.Conn); ok {
				conn = secure.NetConn() // closing which never waits for the peer
			}
			return context.WithValue(ctx, connKey{}, conn)
		},
	}
	listener = &connections{Listener: listener, maxWaiting: MaxWaiting()}
	if secure != nil {
		listener = tls.NewListener(listener, secure)
	}
	go func() {
		defer close(s.done)
		_ = s.http.Serve(listener) // it retries what passes, and ends at Close
	}()
	return s
}

// Attach opens the API, of a broker that has recovered.
func (s *Server) Attach(broker Broker) {
	if broker.Dir != "" {
		removeLinks(broker.Dir)
	}
	routes := (&service{Broker: broker, metrics: s.metrics, logger: s.logger, forbidden: &s.forbidden}).publicHandler()
	s.api.Store(new(s.guard(&broker, routes)))
}

// Detach closes the API. When it returns, no request to it uses the broker any more.
func (s *Server) Detach() {
	s.stop()
	defer time.AfterFunc(stopGrace, s.cut).Stop()
	s.serving.Lock()
	defer s.serving.Unlock()
	s.api.Store(nil)
}

func (s *Server) serveAPI(w http.ResponseWriter, r *http.Request) {
	s.serving.RLock()
	defer s.serving.RUnlock()
	switch api := s.api.Load(); {
	case s.stopping.Err() != nil:
		fail(w, http.StatusServiceUnavailable, log.ErrStopped.Error())
	case api == nil:
		fail(w, http.StatusServiceUnavailable, s.cause("the broker is recovering"))
	default:
		conn := connectionOf(r)
		defer context.AfterFunc(s.cutOff, func() { _ = conn.Close() })() // which ends a read or a write under way
		(*api).ServeHTTP(w, r)
	}
}

// SetReady says whether the broker takes clients.
func (s *Server) SetReady(ready bool) { s.ready.Store(ready) }

// ExplainUnready has the server ask a cluster's node why it is not ready.
func (s *Server) ExplainUnready(why func() string) { s.whyUnready.Store(&why) }

func (s *Server) cause(otherwise string) string {
	if why := s.whyUnready.Load(); why != nil {
		return (*why)()
	}
	return otherwise
}

// Close ends the server and its connections.
func (s *Server) Close() {
	s.Detach()
	_ = s.http.Close() // only the listener can fail to close, and nothing follows from that
	<-s.done
}

// failIfStuck answers 503, and reports true, if an event loop does not run its tasks.
func (s *Server) failIfStuck(w http.ResponseWriter) bool {
	if s.stopping.Err() != nil { // the loops may have ended
		return false
	}
	stuck := s.metrics.StuckLoops()
	if stuck > 0 {
		http.Error(w, fmt.Sprintf("stuck: %d of the event loops have not answered for %v", stuck, metrics.LoopPatience), http.StatusServiceUnavailable)
	}
	return stuck > 0
}

func (s *Server) serveHealth(w http.ResponseWriter, _ *http.Request) {
	if !s.failIfStuck(w) {
		_, _ = io.WriteString(w, "ok\n")
	}
}

func (s *Server) serveReady(w http.ResponseWriter, _ *http.Request) {
	if !s.ready.Load() {
		http.Error(w, "not ready: "+s.cause("the broker is recovering or stopping"), http.StatusServiceUnavailable)
		return
	}
	if !s.failIfStuck(w) {
		_, _ = io.WriteString(w, "ready\n")
	}
}

func (s *Server) serveMetrics(w http.ResponseWriter, _ *http.Request) {
	var text bytes.Buffer
	own := metrics.Server{WrongTokens: s.wrongTokens.total.Load(), Forbidden: s.forbidden.total.Load(), DroppedLines: s.logQueue.Dropped()}
	if err := s.metrics.Scrape(&text, own); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, _ = w.Write(text.Bytes()) // a scraper that has left needs no answer
}
