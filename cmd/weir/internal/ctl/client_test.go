package ctl

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/engine/api"
)

// mock returns a run whose broker is a handler.
func mock(t *testing.T, handler http.HandlerFunc) *ctl {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return &ctl{Process: Process{Stdout: io.Discard, Stderr: io.Discard}, admin: server.URL, token: "t", timeoutGiven: func() bool { return false }}
}

func TestAddresses(t *testing.T) {
	if got := new(ctl).address(); got != "127.0.0.1:9883" {
		t.Errorf("the default is %s", got)
	}
	for text, want := range map[string]string{
		"host:1": "http://host:1", ":1": "http://127.0.0.1:1", "tls://0.0.0.0:1": "https://127.0.0.1:1", "https://[::1]:1/": "https://[::1]:1",
		"host": "", "ws://host:1": "", "unix://": "", "user@host:1": "", "host:1/api": "", "host:70000": "",
	} {
		if got, err := parseEndpoint(text); got.base != want || (err != nil) != (want == "") {
			t.Errorf("%s: got %q and error %v, want %q", text, got.base, err, want)
		}
	}
}

func TestFlagsBeatVariablesForTheToken(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, tokenFile), []byte("file"), 0o600); err != nil {
		t.Fatal(err)
	}
	both := Process{Environment: []string{"WEIR_DATA=" + dir, "WEIR_ADMIN_TOKEN=variable"}}
	for want, c := range map[string]ctl{"flag": {Process: both, token: "flag"}, "file": {Process: both, data: dir}, "variable": {Process: both}} {
		if got, _, err := c.findToken(); got != want {
			t.Errorf("got %q and error %v, want %q", got, err, want)
		}
	}
}

func TestAMissingTokenIsExplained(t *testing.T) {
	dir := t.TempDir()
	for data, want := range map[string]string{dir: "ask weir ctl ready", filepath.Join(dir, "absent"): "directory; name the broker's data directory"} {
		if _, _, err := (&ctl{data: data}).findToken(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got error %v, want %q", err, want)
		}
	}
}

func TestNoRedirectIsFollowedAndNoProxyUsed(t *testing.T) {
	other := mock(t, func(http.ResponseWriter, *http.Request) { t.Error("the request went elsewhere") })
	c := mock(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, other.admin, http.StatusTemporaryRedirect)
	})
	if _, err := fetch[api.Status](c, request{path: "/status"}); err == nil || !strings.Contains(err.Error(), "307") {
		t.Errorf("got %v", err)
	}
	// Go never proxies loopback, so no request here could show it.
	if transport, err := c.transport(endpoint{}, 0); err != nil || transport.Proxy != nil {
		t.Errorf("the transport has a proxy, or failed: %v", err)
	}
}

func TestASilentBrokerIsGivenUp(t *testing.T) {
	c := mock(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	c.timeout = 200 * time.Millisecond
	if _, err := fetch[api.Status](c, request{path: "/status"}); err == nil || !strings.Contains(err.Error(), "--timeout") {
		t.Errorf("got %v", err)
	}
}

func TestAllPagesListEachSessionOnceWhileOthersEnd(t *testing.T) {
	gone := 0
	c := mock(t, func(w http.ResponseWriter, r *http.Request) {
		offset, _ := strconv.Atoi(r.FormValue("offset"))
		var items []string
		for i := gone + offset; i < min(gone+offset+20, 50); i++ {
			items = append(items, fmt.Sprintf(`{"client_id":"%02d","queued_bytes":%[1]d,"novel":1}`, i))
		}
		next := when(gone+offset+20 < 50, fmt.Sprintf(`,"next_offset":%d`, offset+20))
		gone++
		_, _ = fmt.Fprintf(w, `{"sessions":[%s]%s}`, strings.Join(items, ","), next)
	})
	list, err := c.listSessions(nil, "bytes", 1000, 20)
	if err != nil || len(list.value.Sessions) != 50 || !strings.HasPrefix(string(list.raw), `{"sessions":[{"client_id":"49","queued_bytes":49,"novel":1}`) {
		t.Errorf("got %s and error %v", list.raw, err)
	}
}
