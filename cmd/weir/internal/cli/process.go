package cli

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"strings"
	"syscall"

	"github.com/weirmq/weir/cmd/weir/internal/heap"
	"github.com/weirmq/weir/cmd/weir/internal/settings"
)

// spareProcessors is how many Ps are added to the shards' own, so that the
// committer does not wait for one, and a loop may keep its own while it waits.
const spareProcessors = 2

// setLevel makes level that of the settings.
func setLevel(level *slog.LevelVar, log settings.Log) {
	_ = level.UnmarshalText([]byte(log.Level)) // validated on loading
}

func newLogger(out io.Writer, log settings.Log, level *slog.LevelVar) *slog.Logger {
	setLevel(level, log)
	options := &slog.HandlerOptions{Level: level}
	if log.Format == "json" {
		return slog.New(slog.NewJSONHandler(printableJSON{out}, options))
	}
	return slog.New(slog.NewTextHandler(out, options))
}

// reserveProcessors returns the number of shards that a setting stands for,
// and raises GOMAXPROCS to suit it unless the user has chosen that.
func reserveProcessors(shards int, environment []string) int {
	usable := runtime.GOMAXPROCS(0)
	if shards == 0 {
		shards = usable
	}
	if !isSet(environment, "GOMAXPROCS") && usable < shards+spareProcessors {
		runtime.GOMAXPROCS(shards + spareProcessors)
	}
	return shards
}

// paceCollector paces the garbage collector until stop, unless the user has.
func paceCollector(environment []string) (stop func()) {
	ctx, stop := context.WithCancel(context.Background())
	if !isSet(environment, "GOGC") {
		go heap.Pace(ctx)
	}
	return stop
}

// abortOnCrash makes a panic or a fatal error end the process with SIGABRT. Go's own
// status for them is 2, which tells a supervisor that the configuration is wrong and
// another start useless. No core is dumped, unless the user has set GOTRACEBACK.
func abortOnCrash(environment []string) {
	debug.SetTraceback("crash")
	if !isSet(environment, "GOTRACEBACK") {
		_ = syscall.Setrlimit(syscall.RLIMIT_CORE, &syscall.Rlimit{}) // lowering a limit cannot fail
	}
}

func isSet(environment []string, name string) bool { return variable(environment, name) != "" }

func variable(environment []string, name string) string {
	for _, pair := range environment {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value
		}
	}
	return ""
}

// watchSignals returns a channel that receives the first SIGTERM or SIGINT; a
// second one ends the process at once. The watch lasts as long as the process,
// so that a late signal cannot spoil a clean exit.
func watchSignals(logger *slog.Logger) <-chan os.Signal {
	signal.Ignore(syscall.SIGPIPE) // a dead reader of the log must not stop the broker
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT)
	first := make(chan os.Signal, 1)
	go func() {
		received := <-signals
		logger.Info("asked to stop; a second signal exits at once", "signal", received.String())
		first <- received
		<-signals
		os.Exit(exitFailure)
	}()
	return first
}

// watchHangups returns a channel that receives SIGHUP.
func watchHangups() <-chan os.Signal {
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	return hangups
}

// startProfile starts a CPU profile, and returns the function that finishes it.
func startProfile(path string) (finish func() error, err error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o644)
	if err != nil {
		return nil, fmt.Errorf("--cpu-profile: %w", err)
	}
	if err := pprof.StartCPUProfile(file); err != nil {
		_ = file.Close()
		return nil, fmt.Errorf("--cpu-profile: %w", err)
	}
	return func() error {
		pprof.StopCPUProfile()
		return file.Close()
	}, nil
}
