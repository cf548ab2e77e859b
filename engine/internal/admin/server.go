// Package admin serves a broker's metrics, health, API and console over HTTP.
package admin

import (
	"bytes"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/net/netutil"

	"github.com/weirmq/weir/engine/internal/console"
)

// MaxConnections bounds the descriptors that HTTP clients can take. More wait.
const MaxConnections = 32

const (
	headerTimeout = 10 * time.Second
	writeTimeout  = 30 * time.Second
	idleTimeout   = 2 * time.Minute
)

// Server is the HTTP server on the admin address. It answers during recovery too.
type Server struct {
	http    http.Server
	metrics *Metrics
	logger  *slog.Logger
	api     atomic.Pointer[http.Handler] // nil during recovery
	ready   atomic.Bool
	done    chan struct{}
}

// Serve takes over a listener, and speaks TLS on it unless secure is nil.
func Serve(listener net.Listener, secure *tls.Config, metrics *Metrics, logger *slog.Logger) *Server {
	s := &Server{metrics: metrics, logger: logger, done: make(chan struct{})}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /metrics", s.serveMetrics)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	mux.HandleFunc("GET /readyz", s.serveReady)
	mux.HandleFunc("/api/", s.serveAPI)
	mux.HandleFunc("/debug/", s.serveAPI)
	mux.Handle("/", console.Handler())
	s.http = http.Server{
		Handler: mux, ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelDebug),
		ReadHeaderTimeout: headerTimeout, WriteTimeout: writeTimeout, IdleTimeout: idleTimeout,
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

func (s *Server) serveAPI(w http.ResponseWriter, r *http.Request) {
	if api := s.api.Load(); api != nil {
		(*api).ServeHTTP(w, r)
	} else {
		fail(w, http.StatusServiceUnavailable, "the broker is recovering")
	}
}

// SetReady says whether the broker takes clients.
func (s *Server) SetReady(ready bool) { s.ready.Store(ready) }

// Close ends the server and its connections.
func (s *Server) Close() {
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
