package ctl

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func TestReadyFollowsReadyzAndSendsNoToken(t *testing.T) {
	for status, want := range map[int]string{
		http.StatusOK:                 "ready\n",
		http.StatusServiceUnavailable: "recovering or stopping",
		http.StatusNotFound:           "404",
	} {
		c := mock(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path != "/readyz" || r.Header.Get("Authorization") != "" {
				t.Errorf("asked for %s with %v", r.URL, r.Header)
			}
			w.WriteHeader(status)
		})
		var said strings.Builder
		c.Stdout = &said
		command := c.readyCommand()
		command.SetArgs([]string{})
		command.SetOut(&said)
		command.SetErr(&said)
		if err := command.Execute(); (err == nil) != (status == http.StatusOK) || !strings.Contains(said.String(), want) {
			t.Errorf("after %d: got %q and error %v, want %q", status, &said, err, want)
		}
	}
}

func TestReadyWaitsUntilTheTimeout(t *testing.T) {
	var failures atomic.Int64
	c := mock(t, func(w http.ResponseWriter, _ *http.Request) {
		if failures.Add(-1) >= 0 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	failures.Store(2)
	c.timeout = time.Minute
	if err := c.awaitReady(t.Context()); err != nil || failures.Load() != -1 {
		t.Errorf("got error %v, with %d failures to come", err, failures.Load())
	}
	failures.Store(1000)
	c.timeout = 2 * readyInterval
	if err := c.awaitReady(t.Context()); err == nil || !strings.Contains(err.Error(), "not ready within 100ms") {
		t.Errorf("got error %v from a broker that is never ready", err)
	}
	c.admin, c.timeout = "no address", 0
	if err := c.awaitReady(t.Context()); err == nil || !strings.Contains(err.Error(), "not an admin address") {
		t.Errorf("got error %v for a wrong call", err)
	}
}
