package manual

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\w -]`)
	// mention is a page's name in a comment, a message or a setting.
	mention = regexp.MustCompile(`\bdocs/[\w/-]+\.(md|png|svg)(#[\w-]+)?`)
)

// anchors returns those of a page's headings, as GitHub makes them.
func anchors(t *testing.T, page string) (all []string) {
	for _, match := range heading.FindAllStringSubmatch(fenced.ReplaceAllString(Read(t, page), ""), -1) {
		all = append(all, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return all
}

func resolves(t *testing.T, target string) bool {
	file, anchor, hasAnchor := strings.Cut(target, "#")
	_, err := os.Stat(Path(t, file))
	return err == nil && (!hasAnchor || slices.Contains(anchors(t, file), anchor))
}

// links returns what a page points to within the repository.
func links(t *testing.T, page string) (targets []string) {
	for _, match := range link.FindAllStringSubmatch(Read(t, page), -1) {
		if strings.HasPrefix(match[1], "#") {
			targets = append(targets, page+match[1])
		} else if !strings.Contains(match[1], "://") {
			targets = append(targets, path.Join(path.Dir(page), match[1]))
		}
	}
	return targets
}

func TestLinksResolve(t *testing.T) {
	for _, page := range Pages(t) {
		for _, target := range links(t, page) {
			if !resolves(t, target) {
				t.Errorf("%s links to %s, which does not exist", page, target)
			}
		}
	}
	if resolves(t, "README.md#absent") || resolves(t, "absent.md") {
		t.Error("a wrong link resolves")
	}
}

func TestTheIndexHasEveryPage(t *testing.T) {
	listed := links(t, "docs/README.md")
	for _, page := range Pages(t) {
		if page != "docs/README.md" && !slices.Contains(listed, page) {
			t.Errorf("docs/README.md does not list %s", page)
		}
	}
}

func TestPagesThatTheSourcesNameExist(t *testing.T) {
	mentions := 0
	for _, top := range []string{".ci", "Makefile", "bench", "cmd", "codec", "engine", "index", "tools", "wal"} {
		err := fs.WalkDir(os.DirFS(Path(t, "")), top, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() {
				return err
			}
			text := Read(t, name)
			if !strings.Contains(text, "docs/") { // which is much quicker than the pattern
				return nil
			}
			for _, target := range mention.FindAllString(text, -1) {
				if mentions++; !resolves(t, target) {
					t.Errorf("%s names %s, which does not exist", name, target)
				}
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	if mentions == 0 {
		t.Error("no source names a page")
	}
}
