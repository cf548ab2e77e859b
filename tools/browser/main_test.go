package browser

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/weirmq/weir/tools/internal/weirproc"
)

var (
	binary string
	// chromium is nil, and missing says why, on a machine that does not have it. The tests
	// take turns in it; each has a broker, and so an origin, of its own.
	chromium *driver
	missing  error
)

func TestMain(m *testing.M) {
	if err := prepareAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func prepareAndRun(m *testing.M) error {
	browserPath, browserErr := exec.LookPath("chromium")
	driverPath, driverErr := exec.LookPath("chromedriver")
	if missing = errors.Join(browserErr, driverErr); missing != nil {
		m.Run()
		return nil
	}
	dir, err := os.MkdirTemp("", "weir-browser-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	if binary, err = weirproc.Build(dir); err != nil {
		return err
	}
	if chromium, err = startDriver(driverPath, browserPath, filepath.Join(dir, "profile")); err != nil {
		return err
	}
	defer chromium.stop()
	m.Run()
	return nil
}

// needBrowser skips a test that this machine cannot run, except in CI.
func needBrowser(t *testing.T) {
	t.Helper()
	if missing != nil && os.Getenv("CI") != "" {
		t.Fatal(missing)
	} else if missing != nil {
		t.Skip(missing)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
