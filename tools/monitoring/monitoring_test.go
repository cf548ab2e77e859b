// Package monitoring_test checks the dashboard and the alert rules against a
// running broker, and with promtool.
package monitoring_test

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weirmq/weir/engine"
	"github.com/weirmq/weir/tools/manual"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	check(t, err)
	return string(content)
}

func captures(pattern, text string) (list []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		list = append(list, match[1])
	}
	return list
}

func promtool(t *testing.T, args ...string) {
	t.Helper()
	if _, err := exec.LookPath("promtool"); err != nil && os.Getenv("CI") == "" {
		t.Skip("promtool is not installed; Debian has it in the prometheus package")
	}
	if output, err := exec.CommandContext(t.Context(), "promtool", args...).CombinedOutput(); err != nil {
		t.Fatalf("promtool %s: %v\n%s", strings.Join(args, " "), err, output)
	}
}

var (
	selector = regexp.MustCompile(`\b((?:weir|process|go)_\w+)(?:\{(.*?)\})?`)
	matcher  = regexp.MustCompile(`(\w+)(?:=~|!~|!=|=)"(.*?)"`)
)

// served has the values of each label of each metric.
type served map[string]map[string][]string

func scrape(t *testing.T) served {
	t.Helper()
	config := engine.DefaultConfig()
	config.Listen, config.Admin.Listen = []string{"127.0.0.1:0"}, "127.0.0.1:0"
	config.Store.Dir, config.Logger = t.TempDir(), slog.New(slog.DiscardHandler)
	config.Metrics.Sessions = []string{"$bridge/*"}
	remote, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	check(t, err)
	defer func() { check(t, remote.Close()) }()
	config.Bridges = []engine.BridgeConfig{{Name: "up", Addresses: []string{remote.Addr().String()}, Forward: []engine.BridgeForward{{Filter: "#"}}}}
	config.Webhooks = []engine.WebhookConfig{{Name: "archive", URL: "http://" + remote.Addr().String(), Topics: []string{"t"}}}
	broker, err := engine.Start(config)
	check(t, err)
	defer func() { check(t, broker.Close()) }()
	response, err := http.Get("http://" + broker.AdminAddr().String() + "/metrics")
	check(t, err)
	defer func() { _ = response.Body.Close() }()
	page, err := io.ReadAll(response.Body)
	check(t, err)
	metrics := make(served)
	for line := range strings.Lines(string(page)) {
		series := selector.FindStringSubmatch(line)
		if series == nil || line[0] == '#' {
			continue
		}
		if metrics[series[1]] == nil {
			metrics[series[1]] = make(map[string][]string)
		}
		for _, label := range matcher.FindAllStringSubmatch(series[2], -1) {
			metrics[series[1]][label[1]] = append(metrics[series[1]][label[1]], label[2])
		}
	}
	return metrics
}

// addThoseOfNodes takes a cluster's metrics from the manual, which the engine's tests compare with a running node.
func (s served) addThoseOfNodes(t *testing.T) {
	t.Helper()
	for _, series := range captures("(?m)^\\| `(weir_cluster_.*?)`", read(t, "../../docs/reference/metrics.md")) {
		name, label, _ := strings.Cut(strings.TrimSuffix(series, "}"), "{")
		s[name] = map[string][]string{label: {}}
	}
}

type query struct{ Expr, LegendFormat string }

// missing returns the metrics, labels and label values that a query names and the
// broker does not have.
func (s served) missing(q query) (names []string) {
	selectors := selector.FindAllStringSubmatch(q.Expr, -1)
	if len(selectors) == 0 && !strings.HasPrefix(q.Expr, "up{") {
		return []string{"any metric"}
	}
	for _, used := range selectors {
		labels, ok := s[used[1]]
		if !ok {
			names = append(names, used[1])
		}
		for _, m := range matcher.FindAllStringSubmatch(used[2], -1) {
			for value := range strings.SplitSeq(m[2], "|") {
				if m[1] != "instance" && !slices.ContainsFunc(labels[m[1]], regexp.MustCompile("^"+value+"$").MatchString) {
					names = append(names, m[1]+"="+value)
				}
			}
		}
		for _, label := range captures(`\{\{(\w+)\}\}`, q.LegendFormat) {
			if labels[label] == nil {
				names = append(names, label)
			}
		}
	}
	return names
}

func dashboardQueries(t *testing.T) (queries []query) {
	t.Helper()
	var dashboard struct {
		Panels []struct {
			Type, Title string
			Targets     []query
		}
	}
	check(t, json.Unmarshal([]byte(read(t, "dashboard.json")), &dashboard))
	for _, panel := range dashboard.Panels {
		if panel.Type != "row" && len(panel.Targets) == 0 {
			t.Errorf("the panel %q has no query", panel.Title)
		}
		queries = append(queries, panel.Targets...)
	}
	if len(queries) == 0 {
		t.Fatal("the dashboard has no query")
	}
	return queries
}

func TestAllThatIsNamedExists(t *testing.T) {
	metrics, queries := scrape(t), dashboardQueries(t)
	metrics.addThoseOfNodes(t)
	for _, expr := range slices.Concat(captures(`expr: (.*)`, read(t, "alerts.yml")), captures(`"(label_values.*?)"`, read(t, "dashboard.json"))) {
		queries = append(queries, query{Expr: expr})
	}
	for _, q := range queries {
		if names := metrics.missing(q); names != nil {
			t.Errorf("%s: the broker does not have %q", q.Expr, names)
		}
	}
	wrong := query{`weir_sessions{state=~"online|asleep"} + weir_nothing`, "{{state}}"}
	if got := metrics.missing(wrong); !slices.Equal(got, []string{"state=asleep", "weir_nothing", "state"}) {
		t.Errorf("in a wrong query, only %q was found missing", got)
	}
}

func TestDashboardQueriesParse(t *testing.T) {
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, q := range dashboardQueries(t) {
		rules += fmt.Sprintf("  - {record: query%d, expr: %q}\n", i, strings.ReplaceAll(q.Expr, "$__rate_interval", "1m"))
	}
	path := filepath.Join(t.TempDir(), "rules.yml")
	check(t, os.WriteFile(path, []byte(rules), 0o600))
	promtool(t, "check", "rules", path)
}

func TestAlertsFireWhenTheyShould(t *testing.T) {
	promtool(t, "check", "rules", "alerts.yml")
	promtool(t, "test", "rules", "alerts_test.yml")
}

func TestEachAlertIsTested(t *testing.T) {
	alerts, cases := captures(`- alert: (\w+)`, read(t, "alerts.yml")), read(t, "alerts_test.yml")
	for what, names := range map[string][]string{
		"fire in a test":   captures(`alertname: (\w+)\s+exp_alerts:\s+- `, cases),
		"are quiet in one": captures(`alertname: (\w+), exp_alerts: \[\]`, cases),
	} {
		if names = slices.Compact(names); !slices.Equal(names, alerts) || len(alerts) == 0 {
			t.Errorf("the alerts that %s are %v, want %v", what, names, alerts)
		}
	}
	for _, page := range manual.Pages(t) {
		for _, name := range captures("`(Weir[A-Z]\\w+)`", manual.Read(t, page)) {
			if !slices.Contains(alerts, name) {
				t.Errorf("%s: there is no alert %s", page, name)
			}
		}
	}
}
