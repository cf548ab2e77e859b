package admin

// In a cluster any node takes any request. A route's place says what must happen before its handler runs.

import (
	"bytes"
	"context"
	"log/slog"
	"maps"
	"net/http"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/ops/admintoken"
	"github.com/weirmq/weir/engine/internal/ops/clustered"
	"github.com/weirmq/weir/engine/internal/ops/metrics"
)

type place uint8

const (
	// anywhere is for a handler that is about this node alone, or asks the others itself.
	anywhere place = iota
	// onCopy reads what every node has, once this one has caught up. Without a majority it reads what there is.
	onCopy
	// caughtUp is the same for a change, which is refused without a majority.
	caughtUp
	// inMajority is for a change that reads nothing, and so need not wait to catch up.
	inMajority
	// atOwner runs on the node that has the session, and atSteward on the one that has the webhooks.
	atOwner
	atSteward
)

func (a *service) serveIn(p place, r *request, serve func(*service, *request) error) (err error) {
	switch p {
	case anywhere:
	case onCopy:
		if err = a.Whole.CatchUp(r.Context()); clustered.IsUnavailable(err) {
			warn(r.w, "the answer may be out of date: "+err.Error())
			r.stale, err = true, nil
		}
	case caughtUp:
		err = a.Whole.CatchUp(r.Context())
	case inMajority:
		err = a.Whole.CheckMajority()
	case atOwner:
		return a.serveAt(clustered.Target{ClientID: r.clientID()}, r, serve)
	case atSteward:
		return a.serveAt(clustered.Target{}, r, serve)
	}
	if err != nil {
		return err
	}
	return serve(a, r)
}

func (a *service) serveAt(target clustered.Target, r *request, serve func(*service, *request) error) error {
	here := func() error { return serve(a, r) }
	if f := forwardingOf(r.Request); f != nil {
		f.err = a.Whole.Here(target, here)
		return f.err
	}
	return a.Whole.At(r.Context(), target, here, func(node string) error {
		caller := callerOf(r.Request)
		response, err := a.Whole.Forward(r.Context(), node, clustered.Request{
			Method: r.Method, URI: r.URL.RequestURI(), Token: caller.Name, Role: caller.Role.String(), Remote: r.RemoteAddr,
		})
		if err != nil {
			return err
		}
		maps.Copy(r.w.Header(), response.Header)
		allowWritesFor(r.w, writeTimeout)
		r.w.WriteHeader(response.Status)
		_, _ = r.w.Write(response.Body) // a client that has left needs no answer
		return nil
	})
}

// A forwarding is a request that a peer has passed on, and takes its answer.
type forwarding struct {
	via string
	// err is that of the handler.
	err    error
	status int
	header http.Header
	bytes.Buffer
}

func (f *forwarding) Header() http.Header    { return f.header }
func (f *forwarding) WriteHeader(status int) { f.status = status }

type forwardingKey struct{}

// forwardingOf returns nil for a request that has come to the admin address.
func forwardingOf(r *http.Request) *forwarding {
	f, _ := r.Context().Value(forwardingKey{}).(*forwarding)
	return f
}

// ServePeers has a cluster's node answer the requests that other nodes pass on, whether or not it has an admin
// address. They have shown the cluster's secret, so it takes their word for who the caller is.
func ServePeers(broker Broker, metrics *metrics.Metrics, logger *slog.Logger) {
	routes := (&service{Broker: broker, metrics: metrics, logger: logger, forbidden: new(refusals)}).handler(func(r route) bool {
		return r.place == atOwner || r.place == atSteward
	})
	broker.Whole.ServeForwarded(func(ctx context.Context, passed clustered.Request) (none clustered.Response, err error) {
		caller, err := admintoken.Vouched(passed.Token, passed.Role)
		if err != nil {
			return none, err
		}
		f := &forwarding{via: passed.Via, status: http.StatusOK, header: make(http.Header)}
		ctx = context.WithValue(admintoken.NewContext(ctx, caller), forwardingKey{}, f)
		r, err := http.NewRequestWithContext(ctx, passed.Method, passed.URI, http.NoBody)
		if err != nil {
			return none, err
		}
		r.RemoteAddr = passed.Remote
		routes.ServeHTTP(f, r)
		if clustered.IsPassing(f.err) { // the peer looks for the owner again
			return none, f.err
		}
		return clustered.Response{Status: f.status, Header: f.header, Body: f.Bytes()}, nil
	})
}

// warn adds what a person should know of an answer.
func warn(w http.ResponseWriter, text string) {
	w.Header().Set(api.WarningHeader, string(api.AppendEscaped(nil, text, func(r rune) bool { return r >= ' ' && r <= '~' })))
}

// warnIfIncomplete takes the Incomplete of an answer that has been put together from the nodes' parts.
func (r *request) warnIfIncomplete(cause string) {
	if cause != "" {
		warn(r.w, "this does not cover the whole cluster: "+cause)
	}
}

// warnIfUnconfirmed takes that of a change to what every node has.
func (r *request) warnIfUnconfirmed(cause string) {
	if cause != "" {
		warn(r.w, "the change is stored, but a node has yet to confirm it, and is in no count: "+cause)
	}
}

// incompleteAttr is for the audit line of a change. It is empty if there is no cause.
func incompleteAttr(cause string) slog.Attr {
	if cause == "" {
		return slog.Attr{}
	}
	return slog.String("incomplete", cause)
}
