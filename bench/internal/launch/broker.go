//go:build linux

// Package launch finds, configures, starts and stops the brokers under comparison.
package launch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"time"

	"github.com/weirmq/weir/bench/internal/workload"
)

// Kind is a broker that this package knows how to start. It is also the name of its program.
type Kind string

// The brokers that can be started.
const (
	Weir      Kind = "weir"
	Mosquitto Kind = "mosquitto"
	FlashMQ   Kind = "flashmq"
)

// Kinds returns every kind of broker, Weir first.
func Kinds() []Kind { return []Kind{Weir, Mosquitto, FlashMQ} }

// ErrNotInstalled means that a broker's program is in none of the usual places.
var ErrNotInstalled = errors.New("not found")

// Broker is an installed broker.
type Broker struct {
	Kind Kind
	Path string
	// Arguments follow those that Start supplies.
	Arguments []string
	Needs
}

// Needs is what a workload asks of a broker's settings.
type Needs struct {
	// Persistence has a peer save its sessions when it stops.
	Persistence bool
	// Bounded limits what a peer queues for one client, so that it may drop.
	Bounded bool
	// StoreBytes, unless 0, bounds Weir's store. The peers have no such bound.
	StoreBytes int
	// Transport is that of the one listener: TCP, TLS or WebSocket.
	Transport workload.Transport
	// User, unless empty, is the only one let in, with Password.
	User, Password string
	// Roles has Weir keep that user in its store, with a role.
	Roles bool
}

// Find locates a broker's program: at path if that is not empty, or else in the usual places.
func Find(kind Kind, path string) (Broker, error) {
	if path != "" {
		found, err := exec.LookPath(path)
		if err != nil {
			return Broker{}, fmt.Errorf("cannot run %s: %w", kind, err)
		}
		return Broker{Kind: kind, Path: found}, nil
	}
	candidates, searched := []string{string(kind)}, "on PATH"
	if self, err := os.Executable(); err == nil && kind == Weir {
		candidates = []string{filepath.Join(filepath.Dir(self), string(kind)), string(kind)}
		searched = "beside this program or on PATH"
	}
	if kind == Mosquitto {
		candidates = append(candidates, "/usr/sbin/mosquitto")
		searched = "on PATH or in /usr/sbin"
	}
	for _, candidate := range candidates {
		if found, err := exec.LookPath(candidate); err == nil {
			return Broker{Kind: kind, Path: found}, nil
		}
	}
	return Broker{}, fmt.Errorf("%s was %w %s", kind, ErrNotInstalled, searched)
}

// versionPattern takes what follows the program's name, as in "mosquitto
// version 2.0.11", "FlashMQ Version 1.26.2 with SSE4.2 support" or "weir 1.0.0".
var versionPattern = regexp.MustCompile(`(?im)^(?:weir|mosquitto|flashmq) +(?:version +)?([^\s,]+)`)

// Version asks the program for its version. It returns "unknown" if it does not say.
func (b Broker) Version(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	argument := map[Kind]string{Weir: "version", Mosquitto: "-h", FlashMQ: "--version"}[b.Kind]
	// The exit status means nothing: Mosquitto prints its version and exits with 3.
	output, _ := exec.CommandContext(ctx, b.Path, argument).Output()
	if match := versionPattern.FindSubmatch(output); match != nil {
		return string(match[1])
	}
	return "unknown"
}
