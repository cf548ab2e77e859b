package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestStoreCommandsAndTheirStatuses(t *testing.T) {
	dir := t.TempDir()
	expect := func(args string, wantStatus int, wantOut, wantError string) {
		t.Helper()
		words := strings.Fields(args)
		if words[len(words)-1] == "--data" {
			words = append(words, dir)
		}
		status, stdout, stderr := run(nil, words...)
		if status != wantStatus || !strings.Contains(stdout, wantOut) || !strings.Contains(stderr, wantError) ||
			strings.Count(stderr, "\n") != min(status, 1) {
			t.Errorf("weir %s: status %d, output %.300q, errors %q", args, status, stdout, stderr)
		}
	}
	expect("store", exitUsage, "", "one of: verify, dump, repair")
	expect("store repair", exitUsage, "", "--data DIR is needed")
	expect("store verify now --data", exitUsage, "", `unexpected argument "now"`)
	expect("store verify --json --data", exitUsage, "", "unknown flag")
	expect("store verify --data", exitFailure, "", "is not a data directory")

	if err := os.CopyFS(dir, os.DirFS("../../../../engine/testdata/format-1")); err != nil {
		t.Fatal(err)
	}
	expect("store verify --data", exitOK, "the log is sound", "")
	expect("store dump --data", exitOK, " kind=snapshot ", "")
	expect("store dump --json --data", exitOK, `"kind":"snapshot"`, "")
	expect("store repair --data", exitOK, "nothing was changed", "")

	files, err := os.ReadDir(dir)
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(dir, files[0].Name())
	data, err := os.ReadFile(path)
	if err == nil {
		data[len(data)/2] ^= 1
		err = os.WriteFile(path, data, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	expect("store verify --data", exitFailure, "damage: segment "+files[0].Name(), "weir store repair")
	expect("store dump --data", exitFailure, "kind=damage", "weir store repair")
	expect("store repair --data", exitOK, "before-repair-1", "")
	expect("store verify --data", exitOK, "the log is sound", "")
}
