package admin

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/ops/admintoken"
)

// refusalInterval is the least time between two lines about one kind of refusal.
const refusalInterval = time.Second

// callerOf returns the token of a request that has passed the guard.
func callerOf(r *http.Request) *admintoken.Token {
	return admintoken.FromContext(r.Context())
}

// guard lets through the requests that have a token, and ends them if that is deleted.
func (s *Server) guard(broker *Broker, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header, first := r.Header.Get("Authorization"), broker.Token()
		scheme, secret, _ := strings.Cut(header, " ")
		caller := broker.Tokens.Identify(strings.TrimSpace(secret), first)
		if caller == nil || !strings.EqualFold(scheme, "Bearer") {
			if header != "" { // of which nothing is logged: any part of it may be a secret that is nearly right
				s.wrongTokens.note(s.logger, r, "refused a wrong admin token")
			}
			cause := "the bearer token is missing, wrong or deleted; it is one from weir ctl tokens add, or admin.token, or the file admin.token in the data directory, of which each node of a cluster has its own"
			if first == "" {
				cause = "the broker has no token, and makes one only at a start with a data directory; set admin.token"
			}
			w.Header().Set("WWW-Authenticate", `Bearer realm="weir"`)
			fail(w, http.StatusUnauthorized, cause)
			return
		}
		conn := connectionOf(r)
		streaming := r.Method == http.MethodGet && (r.URL.Path == api.Prefix+"/backup" || r.URL.Path == api.Prefix+"/trace")
		if !conn.authorize(streaming) {
			w.Header().Set("Retry-After", "1")
			fail(w, http.StatusServiceUnavailable, "too many requests are under way, and this one was not begun; try again")
			return
		}
		ctx, cancel := context.WithCancel(admintoken.NewContext(r.Context(), caller))
		defer cancel()
		served := make(chan struct{})
		defer close(served)
		defer caller.OnRevoke(func() {
			cancel()
			select {
			case <-served:
			case <-time.After(stopGrace):
				_ = conn.Close() // which ends a read or a write under way
			}
		})()
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}

// permit refuses a request, for a route such as "GET /trace", whose token lacks a role.
func (a *service) permit(r *http.Request, route string, needed admintoken.Role) error {
	switch caller := callerOf(r); {
	case caller.Revoked(): // while the request waited for its place
		return admintoken.ErrRevoked
	case caller.Role < needed:
		a.forbidden.note(a.logger, r, "refused a call beyond a token's role", slog.String("token", caller.Name), slog.String("route", route))
		return statusError{http.StatusForbidden, fmt.Errorf("%s needs the role %v, and the token %q has the role %v", route, needed, caller.Name, caller.Role)}
	}
	return nil
}

// profile guards one of Go's profiles, which show the insides of the process.
func (a *service) profile(serve http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := a.permit(r, "/debug/pprof/", mayAdmin); err != nil {
			fail(w, statusOf(err), err.Error())
			return
		}
		a.audit(r, "profile", slog.String("request", r.URL.RequestURI()))
		serve(w, r)
	}
}

// refusals counts the requests that were refused for one cause, and bounds the lines about them.
type refusals struct {
	total atomic.Uint64

	mu         sync.Mutex
	last       time.Time
	suppressed int
}

func (l *refusals) note(logger *slog.Logger, r *http.Request, line string, attrs ...slog.Attr) {
	l.total.Add(1)
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.last) < refusalInterval {
		l.suppressed++
		return
	}
	attrs = append(attrs, slog.String("remote", r.RemoteAddr))
	if l.suppressed > 0 {
		attrs = append(attrs, slog.Int("suppressed", l.suppressed))
	}
	logger.LogAttrs(r.Context(), slog.LevelWarn, line, attrs...)
	l.last, l.suppressed = time.Now(), 0
}
