package cli

import (
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/weirmq/weir/cmd/weir/internal/settings"
)

func run(environment []string, args ...string) (status int, stdout, stderr string) {
	var out, errs strings.Builder
	status = Run(Process{Args: args, Environment: environment, Stdout: &out, Stderr: &errs, Version: "v1.2.3"})
	return status, out.String(), errs.String()
}

func TestSuccessfulCalls(t *testing.T) {
	for args, want := range map[string]string{
		"version":             "weir v1.2.3 (go",
		"--version":           "weir v1.2.3 (go",
		"--help":              "config",
		"help config":         "print",
		"config print --help": "--allow-anonymous",
		"config check":        "valid",
		"config check --listen 0.0.0.0:1 --allow-anonymous": "valid",
	} {
		status, stdout, stderr := run(nil, strings.Fields(args)...)
		if status != exitOK || !strings.Contains(stdout, want) || stderr != "" {
			t.Errorf("weir %s: status %d, output %q, errors %q", args, status, stdout, stderr)
		}
	}
}

func TestWrongCallsGetOneLineAndStatusTwo(t *testing.T) {
	for args, want := range map[string]string{
		"":                                     "a command is needed",
		"config":                               "a command is needed, one of: check, print",
		"confg":                                `unknown command "confg"; did you mean config?`,
		"config chek":                          "did you mean check?",
		"version now":                          `unexpected argument "now"`,
		"config check --lisen x":               "unknown flag: --lisen (see weir config check --help)",
		"config check --\x1b[31m\xff":          `--\x1b[31m\xff`,
		"config check --data":                  "needs an argument",
		"config check --config=":               "the file's name is empty",
		"config check --config a --config b":   "only one file",
		"config print --set shards=many":       "--set: shards: ",
		"config check --listen 0.0.0.0:1":      "--allow-anonymous",
		"config check --allow-anonymous=false": "--allow-anonymous: auth.allow_anonymous: ",
	} {
		status, stdout, stderr := run(nil, strings.Fields(args)...)
		if status != exitUsage || stdout != "" || !strings.Contains(stderr, want) || strings.Count(stderr, "\n") != 1 {
			t.Errorf("weir %q: status %d, output %q, errors %q", args, status, stdout, stderr)
		}
	}
}

func TestPrintShowsFlagsOverVariablesAndLoadsBack(t *testing.T) {
	environment := []string{"WEIR_DATA=overruled", "WEIR_SESSION_MAX_BYTES=2048", "WEIR_PORT=tcp://weir:1883"}
	status, printed, stderr := run(environment, "config", "print",
		"--listen", "127.0.0.1:1", "--listen", "[::1]:2", "--admin", "", "--data", "a,b", "--set", "retained.topics=a,b")
	if status != exitOK || !strings.Contains(stderr, "warning") || !strings.Contains(stderr, "WEIR_PORT") {
		t.Fatalf("status %d, errors %q", status, stderr)
	}
	for _, want := range []string{
		`listen = ["127.0.0.1:1", "[::1]:2"]`, "[admin]\n" + `listen = ""`, `dir = "a,b"`, `max_bytes = "2KiB"`, `topics = ["a", "b"]`,
	} {
		if !strings.Contains(printed, want) {
			t.Errorf("%q is not in:\n%s", want, printed)
		}
	}
	path := filepath.Join(t.TempDir(), "weir.toml")
	if err := os.WriteFile(path, []byte(printed), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, again, stderr := run(nil, "config", "print", "--config", path); again != printed {
		t.Errorf("loaded back as:\n%s%s", again, stderr)
	}
}

func TestOutputThatCannotBeWrittenIsAFailure(t *testing.T) {
	closed, err := os.Create(filepath.Join(t.TempDir(), "out"))
	if err != nil || closed.Close() != nil {
		t.Fatal(err)
	}
	var stderr strings.Builder
	if status := Run(Process{Args: []string{"config", "print"}, Stdout: closed, Stderr: &stderr}); status != exitFailure {
		t.Errorf("status %d, errors %q", status, &stderr)
	}
}

func TestLogger(t *testing.T) {
	for log, want := range map[settings.Log]string{
		{Level: "info", Format: "text"}:  "level=WARN msg=hello",
		{Level: "warn", Format: "json"}:  `"level":"WARN","msg":"hello"`,
		{Level: "error", Format: "text"}: "",
	} {
		var out strings.Builder
		newLogger(&out, log, new(slog.LevelVar)).Warn("hello")
		if !strings.Contains(out.String(), want) || want == "" && out.Len() > 0 {
			t.Errorf("%v: got %q, want %q", log, &out, want)
		}
	}
}

func TestReserveProcessors(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, c := range []struct {
		setting            int
		variable           string
		shards, processors int
	}{
		{0, "HOME=/", 4, 6}, {8, "GOMAXPROCS=", 8, 10}, {1, "HOME=/", 1, 4}, {0, "GOMAXPROCS=4", 4, 4},
	} {
		runtime.GOMAXPROCS(4)
		shards := reserveProcessors(c.setting, []string{c.variable})
		if processors := runtime.GOMAXPROCS(0); shards != c.shards || processors != c.processors {
			t.Errorf("%+v: got %d shards and %d processors", c, shards, processors)
		}
	}
}
