package port

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func open(t *testing.T, secret string, version int, handler http.Handler) (p *Port, address string) {
	t.Helper()
	p, err := Open(Config{Listen: "127.0.0.1:0", Name: "10.0.0.1:7883", Secret: []byte(secret), Version: version, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	p.Serve(handler)
	t.Cleanup(p.Close)
	return p, p.listener.Addr().String()
}

func TestOnlyANodeWithTheSecretAndTheVersionIsServed(t *testing.T) {
	var served atomic.Int32
	server, address := open(t, "secret", 1, Answer(func(_ context.Context, text string) (string, error) {
		served.Add(1)
		return text + " too", nil
	}))
	otherSecret, _ := open(t, "another", 1, nil)
	otherVersion, _ := open(t, "secret", 2, nil)
	for want, p := range map[string]*Port{"another secret": otherSecret, "speaks version 1 of the protocol between nodes, and the node that asks it version 2": otherVersion} {
		if _, err := Ask[string](t.Context(), p, address, "/", "me"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}

	get := func(change func(*tls.Config)) error {
		config := server.credentials.config(server.ServerName())
		change(config)
		response, err := (&http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}).Post("https://"+address, "", strings.NewReader(`"me"`))
		if err != nil {
			return err
		}
		return response.Body.Close()
	}
	for name, change := range map[string]func(*tls.Config){
		"no certificate": func(c *tls.Config) { c.Certificates = nil },
		"a foreign one":  func(c *tls.Config) { c.Certificates[0] = otherSecret.credentials.node },
		"TLS 1.2":        func(c *tls.Config) { c.MinVersion, c.MaxVersion = tls.VersionTLS12, tls.VersionTLS12 },
	} {
		if get(change) == nil {
			t.Errorf("%s gets an answer", name)
		}
	}
	if response, err := http.Post("http://"+address, "", strings.NewReader(`"me"`)); err == nil {
		_ = response.Body.Close()
	}
	if served.Load() != 0 {
		t.Fatal("the handler has been reached")
	}

	for _, year := range []int{1970, 3000} {
		if err := get(func(c *tls.Config) { c.Time = func() time.Time { return time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC) } }); err != nil {
			t.Errorf("in %d: %v", year, err)
		}
	}
	peer, _ := open(t, "secret", 1, nil)
	if reply, err := Ask[string](t.Context(), peer, address, "/", "me"); reply != "me too" || err != nil {
		t.Errorf("got %q, %v", reply, err)
	}
	if name := peer.ServerName(); name != "v1-10-0-0-1-7883.node.weir" {
		t.Errorf("the server name is %s", name)
	}
}

func TestAnotherServiceIsToldFromAPeer(t *testing.T) {
	p, _ := open(t, "secret", 1, nil)
	for _, server := range []*httptest.Server{httptest.NewServer(nil), httptest.NewTLSServer(nil)} {
		_, err := Ask[string](t.Context(), p, server.Listener.Addr().String(), "/", "")
		if _, refused := errors.AsType[*Refusal](err); err == nil || refused || !strings.Contains(err.Error(), "not the cluster port") {
			t.Errorf("%s: %v", server.URL, err)
		}
		server.Close()
	}
}
