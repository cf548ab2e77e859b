package ctl

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/engine/api"
)

func plainGroup(name, _ string, members ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{Use: name, SilenceUsage: true}
	group.AddCommand(members...)
	return group
}

// runAgainst runs a command line, and returns all that it prints.
func runAgainst(t *testing.T, line string, handler http.HandlerFunc) (string, error) {
	var said strings.Builder
	root := Command(Process{Stdout: &said, Stderr: &said}, plainGroup)
	root.SetArgs(append(strings.Fields(line), "--token", "t", "--admin", mock(t, handler).admin))
	root.SetErr(&said)
	err := root.Execute()
	return said.String(), err
}

func TestCommandsInACluster(t *testing.T) {
	const nodes = `"node":"a:1","now":"2030-01-01T00:00:09Z","last_commit_at":"2030-01-01T00:00:04Z","nodes":[
		{"name":"a:1","state":"ready","voter":true,"in_service":true},
		{"name":"b:1","state":"silent","voter":true,"in_service":true,"draining":true,"silent_since":"2030-01-01T00:00:02Z","lag_bytes":2048,"differing_settings":["auth","session"]},
		{"name":"c:1","state":"catching_up"}]}`
	for _, c := range []struct {
		line, request, warning, answer, want string
		fails                                bool
	}{
		{line: "cluster status", request: "GET /cluster?", answer: `{"majority":true,"leader":"a:1","steward":"b:1",` + nodes, want: `Asked     a:1
Majority  yes
Leader    a:1
Steward   b:1

NODE  STATE                    VOTER      LAG  DIFFERING SETTINGS
a:1   ready                    yes        0 B  -
b:1   silent for 7s, draining  yes    2.0 KiB  auth, session
c:1   catching up              no           -  -
`},
		{line: "cluster status", request: "GET /cluster?", answer: "{" + nodes, want: "NO, no commit for 5s", fails: true},
		{line: "cluster drain --force", request: "POST /cluster/drain?force=true", answer: `{"node":"a:1","disconnected":2,"ready":["b:1"]}`, want: "drained the node a:1, and closed 2 connections"},
		{line: "cluster remove [::1]:7", request: "DELETE /cluster/nodes/[::1]:7?", answer: `{"name":"[::1]:7"}`, want: "removed the node [::1]:7"},
		{line: "status", request: "GET /status?", warning: "b:1 is silent", answer: `{"node":"a:1","nodes":["a:1","c:1"]}`, want: "summed over a:1, c:1"},
		{line: "session x", request: "GET /sessions/-?id=x", answer: `{"node":"b:1","drop_gaps":["restart"]}`, want: "before it came to this node"},
		{line: "sessions", request: "GET /sessions?limit=100&offset=0&sort=bytes&state=all", warning: "c:1 is silent", answer: `{"sessions":[{"client_id":"x","node":"b:1"}]}`, want: "-  b:1\n"},
		{line: "kick --user u", request: "POST /kick?user=u", warning: "b:1 is silent", answer: `{"disconnected":1,"incomplete":"b:1 is silent"}`, want: "closed 1 connection", fails: true},
		{line: "bans add --user u", request: "POST /bans?", warning: "b:1 is silent", answer: `{"user":"u","incomplete":"b:1 is silent"}`, want: "banned"},
	} {
		said, err := runAgainst(t, c.line, func(w http.ResponseWriter, r *http.Request) {
			if got := r.Method + " " + strings.TrimPrefix(r.URL.Path, api.Prefix) + "?" + r.URL.RawQuery; got != c.request {
				t.Errorf("%s: asked %s, want %s", c.line, got, c.request)
			}
			w.Header().Set(api.WarningHeader, c.warning)
			_, _ = io.WriteString(w, c.answer)
		})
		if (err != nil) != c.fails || !strings.Contains(said, c.want) || strings.Contains(said, "warning: "+c.warning) != (c.warning != "") {
			t.Errorf("%s: got error %v and\n%s\nwant\n%s", c.line, err, said, c.want)
		}
	}
}

func TestADrainWaitsFirstIfAsked(t *testing.T) {
	began := time.Now()
	_, err := runAgainst(t, "cluster drain --after 50ms", func(w http.ResponseWriter, _ *http.Request) {
		if waited := time.Since(began); waited < 50*time.Millisecond {
			t.Errorf("it asked after %v", waited)
		}
		_, _ = io.WriteString(w, "{}")
	})
	if _, negative := runAgainst(t, "cluster drain --after -1s", nil); err != nil || !errors.As(negative, new(UsageError)) {
		t.Errorf("got %v, and for a negative time %v", err, negative)
	}
}

func TestAllOfAClustersSessionsAreReadByCursorAndKeepWhatIsMissing(t *testing.T) {
	said, err := runAgainst(t, "sessions --all --json", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(api.WarningHeader, "c:1 is silent")
		_, _ = io.WriteString(w, map[string]string{
			"0":  `{"sessions":[{"client_id":"x","node":"a:1"}],"next_offset":1,"incomplete":"c:1 is silent"}`,
			"0x": `{"sessions":[{"client_id":"y","node":"b:1"}]}`,
		}[r.FormValue("offset")+r.FormValue("after")])
	})
	if err != nil || strings.Count(said, "warning: ") != 1 || !strings.Contains(said, `"total":2,"incomplete":"c:1 is silent"`) {
		t.Errorf("got error %v and %s", err, said)
	}
}

func TestReadyNamesANodesCause(t *testing.T) {
	_, err := runAgainst(t, "ready", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "not ready: this node has been drained", http.StatusServiceUnavailable)
	})
	if err == nil || !strings.HasSuffix(err.Error(), "is not ready: this node has been drained") {
		t.Errorf("got %v", err)
	}
}
