package manual

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// Row returns a row of a table, without a line end.
func Row(cells ...string) string {
	var row strings.Builder
	for _, cell := range cells {
		row.WriteString(strings.TrimRight("| "+strings.ReplaceAll(cell, "|", `\|`), " ") + " ")
	}
	return row.String() + "|"
}

// Generate checks that a part of a page is these lines.
func Generate(tb testing.TB, page, part string, lines []string) {
	tb.Helper()
	update(tb, page, part, func([]string) []string { return lines })
}

// GenerateRows is for tables whose first cells come from the code, and whose others are written on
// the page. It checks that the part has one row for each of rows, which begins with that and ends
// with a description. A row's first cell is its key, in backquotes. The page decides the order and
// the division into tables, and a new row goes behind the one whose key is most like its own.
func GenerateRows(tb testing.TB, page, part string, rows []string) {
	tb.Helper()
	if len(rows) == 0 {
		tb.Fatalf("the code has no %s", part)
	}
	for _, line := range update(tb, page, part, func(old []string) []string { return mergeRows(old, rows) }) {
		if isRow(line) && strings.HasSuffix(line, "| |") {
			tb.Errorf("%s: describe this in its last cell: %s", page, line)
		}
	}
}

func update(tb testing.TB, page, part string, rewrite func(old []string) []string) []string {
	tb.Helper()
	begin, end := "<!-- generated: "+part+" -->\n\n", "\n\n<!-- end -->\n"
	before, rest, _ := strings.Cut(Read(tb, page), begin)
	text, after, found := strings.Cut(rest, end)
	if !found {
		tb.Fatalf("%s has no generated part %q", page, part)
	}
	old := strings.Split(text, "\n")
	lines := rewrite(old)
	switch diff := cmp.Diff(old, lines); {
	case diff == "":
	case os.Getenv("UPDATE_DOCS") == "":
		tb.Errorf("%s is stale; run make docs (-page +code):\n%s", page, diff)
	default:
		if err := os.WriteFile(Path(tb, page), []byte(before+begin+strings.Join(lines, "\n")+end+after), 0o644); err != nil {
			tb.Fatal(err)
		}
	}
	return lines
}

func isRow(line string) bool { return strings.HasPrefix(line, "| `") }

// keyOf leaves out a metric's labels, so that it keeps its description when they change.
func keyOf(row string) string {
	key, _, _ := strings.Cut(strings.TrimPrefix(row, "| `"), "`")
	key, _, _ = strings.Cut(key, "{")
	return key
}

func mergeRows(old, rows []string) (lines []string) {
	unplaced := slices.Clone(rows)
	for _, line := range old {
		if !isRow(line) {
			lines = append(lines, line)
		} else if i := slices.IndexFunc(unplaced, func(row string) bool { return keyOf(row) == keyOf(line) }); i >= 0 {
			cells := strings.SplitAfterN(line, " |", strings.Count(unplaced[i], " |")+1)
			lines = append(lines, unplaced[i]+cells[len(cells)-1])
			unplaced = slices.Delete(unplaced, i, i+1)
		}
	}
	for _, row := range unplaced {
		place, longest := len(lines), 0
		for i, line := range lines {
			if shared := sharedPrefix(line, row); isRow(line) && shared >= longest {
				place, longest = i+1, shared
			}
		}
		lines = slices.Insert(lines, place, row+" |")
	}
	return lines
}

func sharedPrefix(a, b string) (n int) {
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}
