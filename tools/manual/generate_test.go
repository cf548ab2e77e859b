package manual

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// complaints notes errors in place of failing.
type complaints struct {
	testing.TB
	text string
}

func (c *complaints) Errorf(format string, args ...any) { c.text += fmt.Sprintf(format, args...) }

func TestAStalePageFailsUntilItIsRewrittenAndDescribed(t *testing.T) {
	page := func(rows ...string) string {
		return "Before.\n<!-- generated: keys -->\n\n| key | default | meaning |\n" + strings.Join(rows, "\n") + "\n\n<!-- end -->\nAfter.\n"
	}
	stale := page("| `a.x` | 1 | first |", "| `gone` | 1 | second |", "| `b.x{old}` | | third |")
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{"go.mod": "", "page.md": stale} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	generate := func(update, wantPage, wantComplaint string) {
		t.Helper()
		t.Setenv("UPDATE_DOCS", update)
		c := &complaints{TB: t}
		GenerateRows(c, "page.md", "keys", []string{Row("`b.x{new}`", "3"), Row("`a.x`", ""), Row("`a.y`", "a|b")})
		if diff := cmp.Diff(wantPage, Read(t, "page.md")); diff != "" || !strings.Contains(c.text, wantComplaint) {
			t.Errorf("the complaints are %q, want %q; the page (-want +got):\n%s", c.text, wantComplaint, diff)
		}
	}
	generate("", stale, "run make docs")
	rewritten := page("| `a.x` | | first |", "| `a.y` | a\\|b | |", "| `b.x{new}` | 3 | third |")
	generate("1", rewritten, "describe this")
	generate("", rewritten, "describe this")
}
