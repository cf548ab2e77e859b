package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// sample is a copy of a Mosquitto installation, and where its import should go.
type sample struct{ from, data, out string }

func newSample(t *testing.T) sample {
	t.Helper()
	to := t.TempDir()
	s := sample{filepath.Join(t.TempDir(), "etc"), filepath.Join(to, "data"), filepath.Join(to, "weir.toml")}
	if err := os.CopyFS(s.from, os.DirFS("testdata/mosquitto")); err != nil {
		t.Fatal(err)
	}
	return s
}

func (s sample) run() (int, string, string) {
	return run(nil, "import", "mosquitto", filepath.Join(s.from, "mosquitto.conf"), "--data", s.data, "--out", s.out)
}

func TestImportOfTheSample(t *testing.T) {
	s := newSample(t)
	status, stdout, stderr := s.run()
	if status != 0 {
		t.Fatalf("status %d: %s", status, stderr)
	}
	_, printed, _ := run(nil, "config", "print", "--config", s.out)
	_, dump, _ := run(nil, "store", "dump", "--data", s.data)
	for _, check := range []struct{ text, wanted string }{
		{stdout, "mosquitto.conf:2: pid_file: |sessions: 3\n|subscriptions: 4\n|retained values: 5\n|queued messages: 8\n|must subscribe again"},
		{printed, `listen = ["127.0.0.1:1883"]|allow_anonymous = false|max_messages = 1000` + "\n" + `|max_inflight_v3 = 20|max_packet_size = "1MiB"|` +
			filepath.Join(s.from, "passwd") + "|" + filepath.Join(s.from, "acl") + `|dir = "` + s.data + `"`},
		{dump, "dev-311|dev-v5|worker-1|site/main hall/temp|public/blob"},
	} {
		for want := range strings.SplitSeq(check.wanted, "|") {
			if !strings.Contains(check.text, want) {
				t.Errorf("no %q in\n%s", want, check.text)
			}
		}
	}
	if info, err := os.Stat(s.out); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the file may hold a bridge's password, and is %v (%v)", info, err)
	}
}

func TestAFailedImportLeavesNothingAndOverwritesNothing(t *testing.T) {
	write := func(path, content string) error { return os.WriteFile(path, []byte(content), 0o600) }
	for want, spoil := range map[string]func(sample) error{
		"it is truncated":             func(s sample) error { return os.Truncate(filepath.Join(s.from, "mosquitto.db"), 1000) },
		"not a Mosquitto database":    func(s sample) error { return write(filepath.Join(s.from, "mosquitto.db"), "SQLite format 3") },
		"auth.acl_file":               func(s sample) error { return os.Remove(filepath.Join(s.from, "acl")) },
		"mosquitto.conf:1: listener:": func(s sample) error { return write(filepath.Join(s.from, "mosquitto.conf"), "listener http") },
		"--out needs a new file":      func(s sample) error { return write(s.out, "mine") },
		"is not empty":                func(s sample) error { return os.CopyFS(s.data, os.DirFS(s.from)) },
	} {
		s := newSample(t)
		if err := spoil(s); err != nil {
			t.Fatal(err)
		}
		list := func() string {
			top, _ := filepath.Glob(filepath.Dir(s.out) + "/*")
			within, _ := filepath.Glob(s.data + "/*")
			content, _ := os.ReadFile(s.out)
			return strings.Join(append(top, within...), " ") + string(content)
		}
		before := list()
		if status, _, stderr := s.run(); status == 0 || !strings.Contains(stderr, want) {
			t.Errorf("got status %d and %q, want a failure with %q", status, stderr, want)
		}
		if after := list(); after != before {
			t.Errorf("%s: there was %q, and is %q", want, before, after)
		}
	}
}
