package admin

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/ops/clustered"
)

const (
	defaultTrace = time.Minute
	longestTrace = time.Hour
	maxTraces    = 8
)

// trace streams events, one JSON object a line, until its time is up.
func (a *service) trace(r *request) error {
	clientID, filter, duration := r.query.Get("client_id"), r.filter("filter"), r.duration("duration", defaultTrace)
	switch {
	case r.err != nil:
		return r.err
	case clientID == "" && filter == "":
		return badRequest("a trace needs a client_id or a filter")
	case duration > longestTrace:
		return badRequest("duration: a trace lasts %v at most", longestTrace)
	}
	defer a.traces.Add(-1)
	if a.traces.Add(1) > maxTraces {
		return statusError{http.StatusTooManyRequests, errors.New("too many traces are running; end one first")}
	}
	trace, err := a.Whole.StartTrace(r.Context(), clientID, filter)
	defer trace.Stop()
	if err != nil {
		return err
	}
	a.audit(r.Request, "trace", slog.String("client", clientID), slog.String("filter", filter), slog.Duration("duration", duration))
	setContentType(r.w, "application/x-ndjson")
	allowWritesFor(r.w, duration+writeTimeout)
	stream(r, trace, duration)
	return nil
}

// stream ignores the errors of its writes: one that fails cancels the request.
func stream(r *request, trace *clustered.Trace, duration time.Duration) {
	encoder, control := json.NewEncoder(r.w), http.NewResponseController(r.w)
	note := func(kind, detail string) {
		_ = encoder.Encode(api.Event{At: time.Now().UTC(), Kind: kind, Detail: detail})
	}
	// The request's context ends a moment after its token does, which would let events through.
	send := func(event api.Event) {
		event.Node = cmp.Or(event.Node, r.service.Whole.Name())
		if !callerOf(r.Request).Revoked() {
			_ = encoder.Encode(event)
		}
	}
	// catchUp writes what waits now, so that a busy trace still ends and counts its losses.
	catchUp := func() {
		for range len(trace.Events) {
			send(<-trace.Events)
		}
		if lost := trace.Lost.Swap(0); lost > 0 {
			note("lost", fmt.Sprintf("%d events came faster than they were read", lost))
		}
	}
	note("started", fmt.Sprintf("for %v", duration))
	for end, ending := time.After(duration), ""; ending == ""; {
		_ = control.Flush()
		select {
		case event := <-trace.Events:
			send(event)
		case event := <-trace.Notes:
			send(event)
		case <-end:
			ending = "the time is up"
		case <-r.Context().Done():
			ending = r.whyEnded().Error()
		}
		catchUp()
		if ending != "" {
			note("ended", ending)
		}
	}
	_ = control.Flush()
}
