package admin

import (
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/weirmq/weir/engine/internal/base/preview"
)

const (
	// repeatInterval is how long the same read of payloads is not logged again: the console
	// repeats its page's requests every few seconds.
	repeatInterval = time.Minute
	maxRecentReads = 256
)

// audit logs what a caller has done.
func (a *service) audit(r *http.Request, action string, attrs ...slog.Attr) {
	who := []slog.Attr{slog.String("action", action), slog.String("token", callerOf(r).Name), slog.String("remote", r.RemoteAddr)}
	if f := forwardingOf(r); f != nil {
		who = append(who, slog.String("via", f.via))
	}
	a.logger.LogAttrs(r.Context(), slog.LevelInfo, "operator action", append(who, attrs...)...)
}

// logAndAnswer logs a change that an operator has made, which is durable, and answers.
func logAndAnswer[T any](a *service, r *request, action string, body T, attrs ...slog.Attr) error {
	a.audit(r.Request, action, attrs...)
	return answer(r, body)
}

// answer is the one way out for JSON. In the answer to a GET, payloads are hidden or their
// reading is logged.
func answer[T any](r *request, body T) error {
	switch {
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
	case callerOf(r.Request).Role < mayOperate:
		preview.Hide(&body)
	case preview.Shows(&body):
		r.service.auditRead(r)
	}
	allowWritesFor(r.w, writeTimeout) // the work may have taken long
	respond(r.w, http.StatusOK, body)
	return nil
}

// auditRead logs that a caller is being shown payloads.
func (a *service) auditRead(r *request) {
	if a.reads.isNew(read{callerOf(r.Request).Name, r.URL.RequestURI()}) {
		a.audit(r.Request, "read payloads", slog.String("request", r.URL.RequestURI()))
	}
}

type read struct{ token, request string }

// recentReads has the reads that have been logged since a time.
type recentReads struct {
	mu     sync.Mutex
	since  time.Time
	logged map[read]bool
}

func (l *recentReads) isNew(r read) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.since) > repeatInterval || len(l.logged) == maxRecentReads {
		l.since, l.logged = time.Now(), make(map[read]bool)
	}
	known := l.logged[r]
	l.logged[r] = true
	return !known
}
