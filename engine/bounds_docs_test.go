package engine_test

import (
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/weirmq/weir/engine"
)

func readPage(t *testing.T, name string) string {
	t.Helper()
	page, err := os.ReadFile("../docs/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(page)
}

func sortedCaptures(pattern, text string) (captures []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		captures = append(captures, match[1])
	}
	slices.Sort(captures)
	return captures
}

func TestLimitsPageListsTheReasonsThatMetricsHave(t *testing.T) {
	t.Parallel()
	page := readPage(t, "limits.md")
	_, metrics := startBroker(t).get("/metrics")
	for heading, family := range map[string]string{"Drop reasons": "weir_messages_dropped_total", "Close reasons": "weir_connections_closed_total"} {
		_, section, _ := strings.Cut(page, "\n## "+heading+"\n")
		section, _, _ = strings.Cut(section, "\n## ")
		served := sortedCaptures(family+`\{reason="(.*?)"\}`, metrics)
		if diff := cmp.Diff(served, sortedCaptures("(?m)^\\| `(.*?)`", section)); diff != "" || len(served) == 0 {
			t.Errorf("%s (-metrics +page):\n%s", heading, diff)
		}
	}
	for _, name := range sortedCaptures("`(weir_[a-z_]+)`", page) {
		if !strings.Contains(metrics, "# TYPE "+name+" ") {
			t.Errorf("there is no metric %s", name)
		}
	}
}

func TestLimitsPageCoversEveryBound(t *testing.T) {
	page := readPage(t, "limits.md")
	numericSettings(reflect.ValueOf(engine.DefaultConfig()), "", func(key string, _ reflect.Value) {
		if key != "shards" && key != "store.sync_interval" && key != "store.scrub_interval" && key != "sys.interval" && key != "watch.interval" && !strings.Contains(page, "`"+key+"`") {
			t.Errorf("%s is missing from limits.md", key)
		}
	})
}
