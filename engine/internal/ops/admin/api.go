package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/pprof"
	"strings"
	"sync/atomic"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/access/bans"
	"github.com/weirmq/weir/engine/internal/cluster/member"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/engine/internal/egress/webhook"
	"github.com/weirmq/weir/engine/internal/ops/accounts"
	"github.com/weirmq/weir/engine/internal/ops/admintoken"
	"github.com/weirmq/weir/engine/internal/ops/clustered"
	"github.com/weirmq/weir/engine/internal/ops/metrics"
	"github.com/weirmq/weir/engine/internal/ops/operator"
	"github.com/weirmq/weir/engine/internal/shard/visits"
)

// Broker is what the API acts on.
type Broker struct {
	// Whole answers for all nodes of a cluster, and the rest is this one's.
	Whole    *clustered.Broker
	Operator *operator.Operator
	Accounts *accounts.Accounts
	Store    *store.Store
	Webhooks *webhook.Set
	// Dir is the data directory, or empty if there is none.
	Dir string
	// Token returns admin.token, or "" if there is none. Tokens has the named ones.
	Token  func() string
	Tokens *admintoken.Set
	// Reload returns the keys of the changed settings that need a restart.
	Reload func() (needRestart []string, err error)
	About  About
}

// About is what does not change while a broker runs.
type About struct {
	Version   string
	StartedAt time.Time
	Listeners []string
	Shards    int
	Sync      string
}

// service serves one broker that has recovered.
type service struct {
	Broker
	metrics *metrics.Metrics
	logger  *slog.Logger
	// traces and backups count those under way.
	traces, backups atomic.Int32
	forbidden       *refusals
	reads           recentReads
}

// A route is one operation. It may have the query parameters named, and no other.
type route struct {
	method, path string
	role         admintoken.Role // the least that may call it
	place        place
	query        []string
	serve        func(*service, *request) error
}

const (
	mayRead    = admintoken.Read
	mayPublish = admintoken.Publish
	mayOperate = admintoken.Operate
	mayAdmin   = admintoken.Admin
)

var selectionQuery = []string{"client_id", "user", "offline_for"}

// routes is the API. A client id is a path segment, or where it cannot be one ("."
// and "..") the query parameter id.
var routes = []route{
	{"GET", "/status", mayRead, anywhere, nil, (*service).status},
	{"GET", "/sessions", mayRead, anywhere, append([]string{"state", "sort", "limit", "offset", "after"}, selectionQuery...), (*service).sessions},
	{"DELETE", "/sessions", mayOperate, anywhere, append([]string{"dry_run"}, selectionQuery...), (*service).deleteSessions},
	{"GET", "/sessions/{client_id}", mayRead, atOwner, []string{"id"}, (*service).session},
	{"DELETE", "/sessions/{client_id}", mayOperate, atOwner, []string{"id"}, (*service).deleteSession},
	{"GET", "/sessions/{client_id}/why", mayRead, atOwner, []string{"id", "topic"}, (*service).why},
	{"GET", "/sessions/{client_id}/queue", mayRead, atOwner, []string{"id", "after", "limit"}, (*service).queue},
	{"POST", "/sessions/{client_id}/kick", mayOperate, atOwner, []string{"id"}, (*service).kick},
	{"POST", "/sessions/{client_id}/purge", mayOperate, atOwner, []string{"id"}, (*service).purge},
	{"POST", "/sessions/{client_id}/release", mayOperate, atOwner, []string{"id", "packet_id", "incoming"}, (*service).release},
	{"POST", "/kick", mayOperate, anywhere, []string{"user"}, (*service).kickUser},
	{"GET", "/bans", mayRead, onCopy, []string{"client_id", "user", "address", "limit", "offset"}, (*service).bans},
	{"POST", "/bans", mayOperate, anywhere, nil, (*service).addBan},
	{"DELETE", "/bans/{id}", mayOperate, anywhere, nil, (*service).deleteBan},
	{"GET", "/groups", mayRead, anywhere, []string{"sort", "limit", "offset"}, (*service).groups},
	{"GET", "/webhooks", mayRead, atSteward, nil, (*service).webhooks},
	{"GET", "/webhooks/{name}", mayRead, atSteward, nil, (*service).webhook},
	{"DELETE", "/webhooks/{name}", mayOperate, atSteward, nil, (*service).deleteWebhook},
	{"POST", "/webhooks/{name}/retry", mayOperate, atSteward, nil, (*service).retryWebhook},
	{"POST", "/webhooks/{name}/skip", mayOperate, atSteward, []string{"count"}, (*service).skipWebhook},
	{"GET", "/webhooks/{name}/refused", mayOperate, atSteward, []string{"after", "limit"}, (*service).refusedMessages},
	{"DELETE", "/webhooks/{name}/refused", mayOperate, atSteward, nil, (*service).purgeRefused},
	{"POST", "/webhooks/{name}/refused/resend", mayOperate, atSteward, nil, (*service).resendRefused},
	{"GET", "/users", mayAdmin, onCopy, []string{"search", "role", "disabled", "after", "limit"}, (*service).users},
	{"POST", "/users", mayAdmin, anywhere, []string{"mode"}, (*service).putUsers},
	{"GET", "/users/{name}", mayAdmin, onCopy, []string{"name"}, (*service).user},
	{"PUT", "/users/{name}", mayAdmin, anywhere, []string{"name", "mode"}, (*service).putUser},
	{"DELETE", "/users/{name}", mayAdmin, anywhere, []string{"name"}, (*service).deleteUser},
	{"GET", "/roles", mayAdmin, onCopy, []string{"search", "after", "limit"}, (*service).roles},
	{"GET", "/roles/{name}", mayAdmin, onCopy, []string{"name"}, (*service).role},
	{"PUT", "/roles/{name}", mayAdmin, anywhere, []string{"name"}, (*service).putRole},
	{"DELETE", "/roles/{name}", mayAdmin, anywhere, []string{"name"}, (*service).deleteRole},
	{"GET", "/retained", mayRead, onCopy, []string{"filter", "after", "limit"}, (*service).retainedValues},
	{"DELETE", "/retained", mayOperate, caughtUp, []string{"filter", "dry_run"}, (*service).deleteAllRetained},
	{"GET", "/retained/value", mayRead, onCopy, []string{"topic", "payload_bytes"}, (*service).retainedValue},
	{"GET", "/retained/payload", mayOperate, onCopy, []string{"topic"}, (*service).retainedPayload},
	{"DELETE", "/retained/value", mayOperate, caughtUp, []string{"topic"}, (*service).deleteRetained},
	{"GET", "/disallowed", mayRead, anywhere, nil, (*service).disallowed},
	{"DELETE", "/disallowed", mayOperate, anywhere, nil, (*service).deleteDisallowed},
	{"POST", "/publish", mayPublish, inMajority, nil, (*service).publish},
	{"POST", "/request", mayPublish, inMajority, nil, (*service).request},
	{"GET", "/trace", mayOperate, anywhere, []string{"client_id", "filter", "duration"}, (*service).trace},
	{"POST", "/reload", mayAdmin, caughtUp, nil, (*service).reload},
	{"POST", "/compact", mayOperate, anywhere, nil, (*service).compact},
	{"GET", "/backup", mayAdmin, onCopy, nil, (*service).backup},
	{"GET", "/whoami", mayRead, anywhere, nil, (*service).whoami},
	{"GET", "/tokens", mayAdmin, onCopy, nil, (*service).tokens},
	{"POST", "/tokens", mayAdmin, anywhere, nil, (*service).addToken},
	{"DELETE", "/tokens/{name}", mayAdmin, anywhere, nil, (*service).deleteToken},
	{"GET", "/cluster", mayRead, anywhere, nil, (*service).cluster},
	{"POST", "/cluster/drain", mayAdmin, anywhere, []string{"force"}, (*service).drain},
	{"DELETE", "/cluster/nodes/{name}", mayAdmin, anywhere, nil, (*service).removeNode},
	{"GET", "/openapi.json", mayRead, anywhere, nil, (*service).description},
}

// handler serves the routes that are wanted.
func (a *service) handler(wanted func(route) bool) *http.ServeMux {
	mux, paths := http.NewServeMux(), http.NewServeMux()
	methods := make(map[string][]string)
	for _, r := range routes {
		if !wanted(r) {
			continue
		}
		mux.HandleFunc(r.method+" "+api.Prefix+r.path, func(w http.ResponseWriter, raw *http.Request) {
			if err := a.call(r, w, raw); err != nil {
				if clustered.IsUnavailable(err) {
					warn(w, err.Error())
				}
				allowWritesFor(w, writeTimeout)
				fail(w, statusOf(err), err.Error())
			}
		})
		methods[r.path] = append(methods[r.path], r.method)
	}
	for path, allowed := range methods {
		paths.HandleFunc(api.Prefix+path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Allow", strings.Join(allowed, ", "))
			fail(w, http.StatusMethodNotAllowed, "this path takes "+strings.Join(allowed, " or "))
		})
	}
	paths.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		fail(w, http.StatusNotFound, "there is no such path; "+api.Prefix+"/openapi.json lists them")
	})
	mux.Handle("/", paths)
	for _, stream := range []string{"/backup", "/trace"} { // a GET pattern takes HEAD too, and would do all the work
		mux.Handle("HEAD "+api.Prefix+stream, paths)
	}
	return mux
}

// publicHandler serves the admin address.
func (a *service) publicHandler() http.Handler {
	mux := a.handler(func(route) bool { return true })
	mux.HandleFunc("/debug/pprof/", a.profile(pprof.Index))
	mux.HandleFunc("/debug/pprof/profile", a.profile(pprof.Profile))
	mux.HandleFunc("/debug/pprof/trace", a.profile(pprof.Trace))
	mux.HandleFunc("/debug/pprof/symbol", a.profile(pprof.Symbol))
	return withSlashID(mux)
}

// call serves a request that has a token.
func (a *service) call(r route, w http.ResponseWriter, raw *http.Request) error {
	if err := a.permit(raw, r.method+" "+r.path, r.role); err != nil {
		return err
	}
	request, err := a.newRequest(w, raw, r.query)
	if err == nil {
		err = a.serveIn(r.place, request, r.serve)
	}
	if errors.Is(err, context.Canceled) {
		return request.whyEnded()
	}
	return err
}

// withSlashID moves the client id "/" to the query, since a ServeMux takes a segment
// that is only %2F for a trailing slash.
func withSlashID(next http.Handler) http.Handler {
	const sessions = api.Prefix + "/sessions/"
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		rest, ok := strings.CutPrefix(r.URL.EscapedPath(), sessions)
		if id, _, _ := strings.Cut(rest, "/"); ok && strings.EqualFold(id, "%2F") {
			r = r.Clone(r.Context())
			r.URL.Path, r.URL.RawPath = sessions+"-"+rest[len(id):], ""
			if !r.URL.Query().Has("id") {
				r.URL.RawQuery += "&id=%2F"
			}
		}
		next.ServeHTTP(w, r)
	})
}

// A statusError is a failure with its HTTP status.
type statusError struct {
	status int
	error
}

func badRequest(format string, args ...any) error {
	return statusError{http.StatusBadRequest, fmt.Errorf(format, args...)}
}

func statusOf(err error) int {
	if known, ok := errors.AsType[statusError](err); ok {
		return known.status
	}
	if refusal, ok := errors.AsType[*codec.Error](err); ok {
		if refusal.Reason == codec.QuotaExceeded {
			return http.StatusInsufficientStorage
		}
		return http.StatusBadRequest
	}
	switch {
	case errors.As(err, new(bans.InvalidError)), errors.As(err, new(admintoken.InvalidError)):
		return http.StatusBadRequest
	case errors.Is(err, admintoken.ErrRevoked):
		return http.StatusUnauthorized
	case errors.Is(err, bans.ErrNoBan), errors.Is(err, admintoken.ErrNoToken):
		return http.StatusNotFound
	case errors.Is(err, visits.ErrNoSession), errors.Is(err, operator.ErrNoValue), errors.Is(err, operator.ErrNoExchange):
		return http.StatusNotFound
	case errors.Is(err, operator.ErrNotConnected), errors.Is(err, store.ErrNoLog), errors.Is(err, admintoken.ErrTaken):
		return http.StatusConflict
	case errors.Is(err, store.ErrNoRoom), errors.Is(err, store.ErrFull):
		return http.StatusInsufficientStorage
	case errors.Is(err, member.ErrNoNode):
		return http.StatusNotFound
	case errors.Is(err, clustered.ErrNoCluster), errors.Is(err, clustered.ErrLastReady), errors.Is(err, member.ErrUnsafe):
		return http.StatusConflict
	case errors.Is(err, log.ErrStopped), clustered.IsUnavailable(err):
		return http.StatusServiceUnavailable
	}
	return http.StatusInternalServerError
}

func fail(w http.ResponseWriter, status int, cause string) {
	respond(w, status, api.Error{Cause: cause})
}

func respond[T any](w http.ResponseWriter, status int, body T) {
	setContentType(w, "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // a client that has left needs no answer
}

func setContentType(w http.ResponseWriter, contentType string) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
}
