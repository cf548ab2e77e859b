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

// Kind is a broker that this package knows how to start.
type Kind string

// The brokers that can be started.
const (
	Weir      Kind = "weir"
	Mosquitto Kind = "mosquitto"
	FlashMQ   Kind = "flashmq"
	// WeirCluster is three nodes of Weir, on the one processor if it is pinned.
	WeirCluster Kind = "weir-cluster"
	// Floor is the relay that only moves the bytes.
	Floor Kind = "floor"
)

// Kinds returns every kind of broker, Weir first.
func Kinds() []Kind { return []Kind{Weir, WeirCluster, Mosquitto, FlashMQ, Floor} }

// IsWeir reports whether the broker is Weir, alone or as a cluster.
func (k Kind) IsWeir() bool { return k == Weir || k == WeirCluster }

// ByName reports whether the broker is compared only when it is asked for.
func (k Kind) ByName() bool { return k == WeirCluster || k == Floor }

// Check says why the broker cannot run a workload, if it cannot.
func (k Kind) Check(w workload.Workload) error {
	switch {
	case k.ByName() && (w.Scenario != workload.Steady || w.Transport != workload.TCP):
		return fmt.Errorf("%s runs only steady traffic over TCP, which %s is not", k, w.Name)
	case k == Floor && w.QoS == 2:
		return fmt.Errorf("%s does not relay QoS 2, which %s needs", k, w.Name)
	}
	return nil
}

func (k Kind) program() string {
	switch k {
	case WeirCluster:
		return string(Weir)
	case Floor:
		return "weir-bench"
	default:
		return string(k)
	}
}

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
	candidates, searched := []string{kind.program()}, "on PATH"
	if self, err := os.Executable(); err == nil && (kind.IsWeir() || kind == Floor) {
		candidates = []string{filepath.Join(filepath.Dir(self), kind.program()), kind.program()}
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
	if b.Kind == Floor {
		return "relay"
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	argument := map[Kind]string{Weir: "version", WeirCluster: "version", Mosquitto: "-h", FlashMQ: "--version"}[b.Kind]
	// The exit status means nothing: Mosquitto prints its version and exits with 3.
	output, _ := exec.CommandContext(ctx, b.Path, argument).Output()
	if match := versionPattern.FindSubmatch(output); match != nil {
		return string(match[1])
	}
	return "unknown"
}
