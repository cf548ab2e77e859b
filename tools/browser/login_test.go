package browser

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
)

func TestLogIn(t *testing.T) {
	b := serve(t)
	p := open(t, "http://"+b.Admin)
	p.failures = []string{"status of 401"}
	p.see("main", "admin.token")
	p.fill("#token", "wröng→"+enterKey)
	p.see(".login [role=alert]", "token is missing, wrong or deleted")
	if kept := evaluate[int](p, "return sessionStorage.length"); kept != 0 {
		t.Error("a wrong token was kept")
	}

	p.logIn(" " + b.token + " ")
	p.see(card("Largest sessions"), "No client has a session yet.")
	p.see(card("Drops"), "Nothing dropped")
	check(t, chromium.call(http.MethodPost, "/refresh", object{}, nil))
	p.click("header a", "Retained")
	p.see("main", "Nothing is retained here.")
	if evaluate[bool](p, "return localStorage.length > 0 || document.cookie !== '' || location.href.includes(arguments[0])", b.token) {
		t.Error("the token is kept beyond the tab")
	}

	p.click("header button", "Log out")
	p.see("h1", "Log in")
	if kept := evaluate[int](p, "return sessionStorage.length"); kept != 0 {
		t.Error("the token outlasted logging out")
	}
}

// relay keeps one address for the browser while brokers come and go behind it.
type relay struct {
	handler atomic.Pointer[http.HandlerFunc]
}

func (r *relay) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	(*r.handler.Load())(w, request)
}

func (r *relay) answer(handler http.HandlerFunc) { r.handler.Store(&handler) }

func (r *relay) forward(b *broker) {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: b.Admin})
	proxy.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	r.answer(proxy.ServeHTTP)
}

func TestTheConsoleOutlastsARestart(t *testing.T) {
	dir := t.TempDir()
	b := serveFrom(t, dir)
	b.publisher().retain("1", "a", "b", "c")
	var front relay
	front.forward(b)
	server := httptest.NewServer(&front)
	t.Cleanup(server.Close)
	p := open(t, server.URL)
	p.failures = []string{"net::ERR_", "status of 503", "status of 401"}
	p.logIn(b.token)
	p.see(".figures div:nth-child(2)", "3 in all")

	b.Kill()
	p.see("#banner", "The broker does not answer.")
	front.answer(func(w http.ResponseWriter, _ *http.Request) { // a real recovery is over too soon
		http.Error(w, `{"error":"the broker is recovering"}`, http.StatusServiceUnavailable)
	})
	p.see("#banner", "The broker is recovering.")

	front.forward(serveFrom(t, dir))
	p.seeOnly("#banner", "")
	p.seeOnly(".figures div:nth-child(2) dd", "0/s", "0 in all")
	p.seeOnly(card("Connections")+" .series-0 .line", "", "") // the line has a gap

	front.forward(serve(t)) // another token
	p.see(".login [role=alert]", "no longer takes this token")
}

func TestAFormOutlastsAnOutage(t *testing.T) {
	b := serveUsers(t)
	var front relay
	front.forward(b)
	files := *front.handler.Load()
	recovering := func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/api/") {
			http.Error(w, `{"error":"the broker is recovering"}`, http.StatusServiceUnavailable)
		} else {
			files(w, r)
		}
	}
	server := httptest.NewServer(&front)
	t.Cleanup(server.Close)
	p := open(t, server.URL)
	p.failures = []string{"status of 503"}
	p.logIn(b.token)
	p.visit("add-user")

	front.answer(recovering) // so the token's role is not known at first
	check(t, chromium.call(http.MethodPost, "/refresh", object{}, nil))
	p.see("#banner", "The broker is recovering.")
	front.forward(b)
	p.fill(named("name"), "pump")
	p.fill(named("password"), "secret")
	front.answer(recovering)
	p.submit("Add", "problem", "The broker is recovering.")
	front.forward(b)
	p.seeOnly("#banner", "")
	p.submit("Add", "ok", "Added pump.")
	if !b.admits(login("pump", "pump", "secret")) {
		t.Error("the user cannot log in")
	}
}
