package ctl

import (
	"net/http"
	"strings"
	"testing"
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
