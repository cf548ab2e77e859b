package settings

import (
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func readReference(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile("../../../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestReferenceHasEverySettingAndItsDefault(t *testing.T) {
	want := make(map[string]string)
	var describe func(table target, inArray bool)
	describe = func(table target, inArray bool) {
		for _, s := range table.settings() {
			switch key := plainKey(s.key); {
			case s.kind() == kindTables:
				describe(s.extend(), true)
			case s.value.IsZero() && (s.value.Kind() == reflect.Pointer || inArray && s.kind() == kindList):
				want[key] = "not set"
			default:
				want[key] = "`" + format(s) + "`"
			}
		}
	}
	defaults := Default()
	describe(newLoader(reflect.ValueOf(&defaults)).root, false)

	got := make(map[string]string)
	_, tables, _ := strings.Cut(readReference(t), "\n## Settings\n")
	for _, row := range regexp.MustCompile("(?m)^\\| `([\\w.]+)` \\| (.*?) \\|").FindAllStringSubmatch(tables, -1) {
		got[row[1]] = row[2]
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("docs/configuration.md (+) differs from the code (-):\n%s", diff)
	}
}

func TestReferenceExampleLoads(t *testing.T) {
	_, example, _ := strings.Cut(readReference(t), "```toml\n")
	example, _, _ = strings.Cut(example, "```")
	if got := load(t, Sources{File: file(t, example)}); len(got.Session.Override) == 0 {
		t.Error("the example has no override")
	}
}
