package browser

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weirmq/weir/engine/api"
)

// asNode serves a broker's console with the answers of a cluster's node, which has no majority while cutOff is set.
func (b *broker) asNode(cutOff *atomic.Bool) (origin string) {
	const cause = "this node cannot reach a majority of its cluster"
	mux := http.NewServeMux()
	mux.Handle("/", httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: b.Admin}))
	status := ask[api.Status](b, http.MethodGet, "/status", "")
	mux.HandleFunc(api.Prefix+"/status", func(w http.ResponseWriter, _ *http.Request) {
		s := status
		s.Now, s.Node, s.Nodes = time.Now(), "a:1", []string{"a:1", "b:1"}
		if cutOff.Load() {
			w.Header().Set(api.WarningHeader, cause)
		}
		_ = json.NewEncoder(w).Encode(s)
	})
	mux.HandleFunc(api.Prefix+"/cluster", func(w http.ResponseWriter, _ *http.Request) {
		_ = json.NewEncoder(w).Encode(api.Cluster{Node: "a:1", Majority: !cutOff.Load(), Leader: "b:1", Steward: "a:1", Nodes: []api.Node{
			{Name: "a:1", State: api.NodeReady, Voter: true, InService: true},
			{Name: "b:1", State: api.NodeDraining, Voter: true, InService: true, Draining: true, DifferingSettings: []string{"auth"}},
			{Name: "<i>c:1", State: api.NodeSilent, Voter: true, InService: true, LagBytes: 2048, SilentSince: new(time.Now().Add(-5 * time.Minute))},
		}})
	})
	mux.HandleFunc(api.Prefix+"/sessions", func(w http.ResponseWriter, _ *http.Request) {
		if cutOff.Load() {
			w.Header().Set(api.WarningHeader, cause)
			w.WriteHeader(http.StatusServiceUnavailable)
			_ = json.NewEncoder(w).Encode(api.Error{Cause: cause})
			return
		}
		_ = json.NewEncoder(w).Encode(api.SessionPage{Total: 1, Sessions: []api.Summary{{ClientID: "pump", Node: "b:1"}}})
	})
	server := httptest.NewServer(mux)
	b.t.Cleanup(server.Close)
	return server.URL
}

func TestTheConsoleOfAClustersNode(t *testing.T) {
	b := serve(t)
	var cutOff atomic.Bool
	p := open(t, b.asNode(&cutOff))
	p.failures = []string{"503"}
	p.logIn(b.token)
	p.see("main", "summed over 2 nodes")
	p.see(card("Largest sessions")+" td", "b:1")
	p.click("#pages a", "Cluster")
	p.seeOnly(card("Nodes")+" td:first-child", "a:1", "b:1", "<i>c:1")
	p.seeOnly(card("Nodes")+" .badge", "ready", "draining", "auth", "silent")
	p.see(card("Nodes"), "min ago")
	p.seeOnly(card("Majority")+" .badge", "yes")
	p.seeOnly("#banner", "")
	p.inspect("cluster")

	cutOff.Store(true)
	p.seeOnly(card("Majority")+" .badge", "no")
	p.see("#banner", "This node cannot reach a majority")
	p.visit("sessions")
	p.see("main .message.problem", "This node cannot reach a majority")
}
