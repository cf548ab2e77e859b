// Package manual is for the tests that keep README.md, CHANGELOG.md and docs/ true. It reads
// their pages, and checks the parts that are generated from the code.
//
// Such a part lies between the lines <!-- generated: NAME --> and <!-- end -->. The test of the
// package that knows the facts hands them to [Generate] or [GenerateRows], which fail if the page
// differs. With UPDATE_DOCS=1, as under make docs, they rewrite the page instead.
//
// Pages are named by their paths from the top of the repository. The package holds no state.
package manual

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// Path returns where a file of the repository is, for a test that runs anywhere within that.
func Path(tb testing.TB, name string) string {
	tb.Helper()
	dir, err := os.Getwd()
	if err != nil {
		tb.Fatal(err)
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return filepath.Join(dir, name)
		}
	}
	tb.Fatal("the test runs outside the repository")
	return ""
}

// Read returns a page.
func Read(tb testing.TB, page string) string {
	tb.Helper()
	text, err := os.ReadFile(Path(tb, page))
	if err != nil {
		tb.Fatal(err)
	}
	return string(text)
}

// Section returns what stands under a heading of the second level.
func Section(tb testing.TB, page, heading string) string {
	tb.Helper()
	_, section, found := strings.Cut(Read(tb, page), "\n## "+heading+"\n")
	if !found {
		tb.Fatalf("%s has no section %q", page, heading)
	}
	section, _, _ = strings.Cut(section, "\n## ")
	return section
}

// Pages returns the names of all pages.
func Pages(tb testing.TB) []string {
	tb.Helper()
	pages := []string{"README.md", "CHANGELOG.md"}
	err := fs.WalkDir(os.DirFS(Path(tb, "")), "docs", func(name string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(name, ".md") {
			pages = append(pages, name)
		}
		return err
	})
	if err != nil {
		tb.Fatal(err)
	}
	return pages
}

// A Block is a fenced block of a page.
type Block struct{ Language, Text string }

var fenced = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")

// Blocks returns the fenced blocks of a text, in order.
func Blocks(text string) (blocks []Block) {
	for _, match := range fenced.FindAllStringSubmatch(text, -1) {
		blocks = append(blocks, Block{match[1], match[2]})
	}
	return blocks
}
