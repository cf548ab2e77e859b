// Package admin serves a broker's metrics, health, API and console over HTTP.
package admin

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/netutil"

	"github.com/weirmq/weir/engine/internal/console"
	"github.com/weirmq/weir/engine/internal/store"
)

// MaxConnections bounds the descriptors that HTTP clients can take. At the bound,
// one that is not being served is closed; if all are, more wait.
const MaxConnections = 32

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
	metrics *Metrics
	logger  *slog.Logger
	api     atomic.Pointer[http.Handler] // nil during recovery and after Detach
	ready   atomic.Bool
	done    chan struct{}

	// Each request to the API holds serving for reading. stopping is the parent of
	// their contexts, and cutOff follows it by stopGrace.
	serving          sync.RWMutex
	stopping, cutOff context.Context
	stop, cut        context.CancelFunc
}

type connKey struct{}

// Serve takes over a listener, and speaks TLS on it unless secure is nil.
func Serve(listener net.Listener, secure *tls.Config, metrics *Metrics, logger *slog.Logger) *Server {
	s := &Server{metrics: metrics, logger: logger, done: make(chan struct{})}
	s.stopping, s.stop = context.WithCancel(context.Background())
	s.cutOff, s.cut = context.WithCancel(context.Background())
	mux := http.NewServeMux()
	mux.HandleFunc("GET /metrics", s.serveMetrics)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", s.serveReady)
	mux.HandleFunc("/api/", s.serveAPI)
	mux.HandleFunc("/debug/", s.serveAPI)
	mux.Handle("/", console.Handler())
	s.http = http.Server{
		Handler: mux, ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelDebug),
		ReadHeaderTimeout: headerTimeout, ReadTimeout: readTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout,
		ConnState:   new(connections).changed,
		BaseContext: func(net.Listener) context.Context { return s.stopping },
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, conn)
		},
	}
	if listener = netutil.LimitListener(listener, MaxConnections); secure != nil {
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
	s.api.Store(new((&api{Broker: broker, metrics: s.metrics, logger: s.logger}).handler()))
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
		fail(w, http.StatusServiceUnavailable, store.ErrStopped.Error())
	case api == nil:
		fail(w, http.StatusServiceUnavailable, "the broker is recovering")
	default:
		conn := r.Context().Value(connKey{}).(net.Conn)
		defer context.AfterFunc(s.cutOff, func() { _ = conn.Close() })() // which ends a read or a write under way
		(*api).ServeHTTP(w, r)
	}
}

// SetReady says whether the broker takes clients.
func (s *Server) SetReady(ready bool) { s.ready.Store(ready) }

// Close ends the server and its connections.
func (s *Server) Close() {
	s.Detach()
	_ = s.http.Close() // only the listener can fail to close, and nothing follows from that
	<-s.done
}

func (s *Server) serveReady(w http.ResponseWriter, _ *http.Request) {
	if !s.ready.Load() {
		http.Error(w, "not ready: the broker is recovering or stopping", http.StatusServiceUnavailable)
		return
	}
	_, _ = io.WriteString(w, "ready\n")
}

func (s *Server) serveMetrics(w http.ResponseWriter, _ *http.Request) {
	var page bytes.Buffer
	if err := s.metrics.write(&page); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	_, _ = w.Write(page.Bytes()) // a scraper that has left needs no answer
}
