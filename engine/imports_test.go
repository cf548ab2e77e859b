package engine_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// productImports returns what each package of the module imports outside its
// tests. The module's own packages are written "./dir", on both sides.
func productImports(t *testing.T) map[string][]string {
	t.Helper()
	imports := make(map[string][]string)
	err := fs.WalkDir(os.DirFS(".."), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (entry.Name() == "testdata" || strings.HasPrefix(entry.Name(), ".")):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), "../"+name, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		dir := "./" + path.Dir(name)
		list := imports[dir]
		for _, spec := range file.Imports {
			list = append(list, strings.Replace(strings.Trim(spec.Path.Value, `"`), "github.com/weirmq/weir/", "./", 1))
		}
		imports[dir] = list
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return imports
}

func underAny(name string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return name == root || strings.HasPrefix(name, root+"/") })
}

func TestLibrariesHaveOneImporter(t *testing.T) {
	imports := productImports(t)
	for library, owner := range map[string]string{"github.com/panjf2000/gnet": "./engine/internal/transport", "github.com/tidwall/wal": "./wal"} {
		for dir, list := range imports {
			if got := slices.ContainsFunc(list, func(name string) bool { return underAny(name, library) }); got != (dir == owner) {
				t.Errorf("%s belongs to %s, and that %s imports it is %v", library, owner, dir, got)
			}
		}
	}
}

func TestOnlyPackageClusterLinksEtcd(t *testing.T) {
	for name, want := range map[string]bool{".": false, "./api": false, "./logqueue": false, "./cluster": true} {
		linked, err := exec.CommandContext(t.Context(), "go", "list", "-deps", name).Output()
		failOn(t, err)
		found := slices.DeleteFunc(strings.Fields(string(linked)), func(name string) bool {
			return !underAny(name, "go.etcd.io/etcd", "go.etcd.io/raft", "google.golang.org/grpc")
		})
		if len(found) > 0 != want {
			t.Errorf("%s links these of etcd's packages: %v", path.Join("engine", name), found)
		}
	}
}

func TestSessionsHaveNoIOClockOrLock(t *testing.T) {
	imports := productImports(t)
	reached := []string{"./engine/internal/session"}
	for i := 0; i < len(reached); i++ {
		for _, name := range imports[reached[i]] {
			switch {
			case reached[i] == "./codec" && name == "io": // for its Reader, which is looked for below
			case name == "./engine/internal/base/intern": // for making policies, which a session only reads
			case underAny(name, "bufio", "context", "io", "log", "math/rand", "net", "os", "sync", "syscall", "time", "golang.org/x/sys"):
				t.Errorf("%s, which sessions are made of, imports %s", reached[i], name)
			case underAny(name, ".") && !slices.Contains(reached, name):
				reached = append(reached, name)
			}
		}
	}
	if len(reached) == 1 {
		t.Error("the session package was not found")
	}
	streams := regexp.MustCompile(`"io"|\bNewReader\(|\bcodec\.Reader\b`)
	for _, dir := range reached {
		names, err := filepath.Glob(filepath.Join("..", dir, "*.go"))
		failOn(t, err)
		for _, name := range names {
			source, err := os.ReadFile(name)
			failOn(t, err)
			if use := streams.Find(source); use != nil && name != "../codec/reader.go" && !strings.HasSuffix(name, "_test.go") {
				t.Errorf("%s, which sessions are made of, has %s", name, use)
			}
		}
	}
}
