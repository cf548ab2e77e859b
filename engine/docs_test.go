package engine_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weirmq/weir/engine"
	"github.com/weirmq/weir/engine/internal/cluster/node"
	"github.com/weirmq/weir/tools/manual"
)

const metricsPage = "docs/reference/metrics.md"

func sortedCaptures(pattern, text string) (captures []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		captures = append(captures, match[1])
	}
	slices.Sort(captures)
	return captures
}

func TestReferenceHasEveryReason(t *testing.T) {
	t.Parallel()
	_, metrics := startBroker(t).get("/metrics")
	for part, family := range map[string]string{"drop reasons": "weir_messages_dropped_total", "close reasons": "weir_connections_closed_total"} {
		var rows []string
		for _, reason := range sortedCaptures(family+`\{reason="(.*?)"\}`, metrics) {
			rows = append(rows, manual.Row("`"+reason+"`"))
		}
		manual.GenerateRows(t, "docs/reference/reasons.md", part, rows)
	}
}

func TestReferenceHasEveryMetric(t *testing.T) {
	t.Parallel()
	_, metrics := startWithScheme(t, "tls", func(c *engine.Config) { c.Store.Sync, c.Metrics.Sessions = "always", []string{"*"} },
		bridgeTo(listenAsRemote(t).address(), "5", both("t")), hookTo(startHookEndpoint(t, answering(200)))).get("/metrics")
	_, ofNode := startCluster(t, node.DefaultTiming).nodes[0].get("/metrics")
	metrics += strings.Join(regexp.MustCompile(`(?m)^(# TYPE )?weir_cluster_.*\n`).FindAllString(ofNode, -1), "")
	var rows, ofProcess []string
	for _, family := range regexp.MustCompile(`(?m)^# TYPE (\w+) (\w+)\n(?:\w+\{(.*)\})?`).FindAllStringSubmatch(metrics, -1) {
		name := family[1]
		if labels := slices.DeleteFunc(sortedCaptures(`(\w+)="`, family[3]), func(l string) bool { return l == "le" || l == "quantile" }); len(labels) > 0 {
			name += "{" + strings.Join(labels, ",") + "}"
		}
		if strings.HasPrefix(name, "weir_") {
			rows = append(rows, manual.Row("`"+name+"`", family[2]))
		} else {
			ofProcess = append(ofProcess, "`"+name+"` ("+family[2]+")")
		}
	}
	slices.Sort(ofProcess)
	manual.GenerateRows(t, metricsPage, "metrics", rows)
	manual.Generate(t, metricsPage, "process metrics", []string{strings.Join(ofProcess, ", ")})

	for _, page := range manual.Pages(t) {
		for _, name := range sortedCaptures("`(weir_[a-z_]+)`", manual.Read(t, page)) {
			if !strings.Contains(metrics, "# TYPE "+name+" ") {
				t.Errorf("%s: there is no metric %s", page, name)
			}
		}
	}
}

func TestTheEmbeddingGuideShowsAnExampleThatRuns(t *testing.T) {
	examples := strings.ReplaceAll(manual.Read(t, "engine/example_test.go"), "\n\t", "\n")
	blocks := manual.Blocks(manual.Read(t, "docs/guides/embed.md"))
	if len(blocks) != 1 || !strings.Contains(examples, blocks[0].Text) {
		t.Errorf("the guide's code is not a part of example_test.go:\n%v", blocks)
	}
}
