//go:build linux

package bench

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weirmq/weir/bench/internal/compare"
	"github.com/weirmq/weir/bench/internal/host"
	"github.com/weirmq/weir/bench/internal/launch"
	"github.com/weirmq/weir/bench/internal/report"
	"github.com/weirmq/weir/bench/internal/workload"
)

// CompareOptions configures Compare.
type CompareOptions struct {
	Options
	// Brokers names those to compare, among weir, weir-cluster, mosquitto, flashmq and floor.
	// None means Weir and whichever of its two peers are installed.
	Brokers []string
	// These are the programs, that of the floor being weir-bench. An empty one is looked for.
	WeirPath, MosquittoPath, FlashMQPath, FloorPath string
	// WeirArguments are added to those of "weir serve".
	WeirArguments []string
	// Roles has Weir keep the user in its store, with a role. Without a User it makes one up.
	Roles bool
	// Runs is how many times each broker runs each workload.
	Runs int
	// Directory receives the brokers' temporary directories. Empty means the system's.
	Directory string
	// OutputDirectory, unless empty, also receives the report, as comparison.md,
	// comparison.json and the chart comparison.svg. It is made if need be.
	OutputDirectory string
	// BrokerProcessor is the one to which brokers are pinned. If it or
	// Options.Processor is nil, Compare chooses.
	BrokerProcessor *int
	// NoPin lets the broker and the driver share all processors.
	NoPin bool
}

// Compare starts each broker afresh for each run, on loopback, and writes a
// report of the medians. It goes on after a run fails, and returns an error at the end.
func Compare(ctx context.Context, o CompareOptions) error {
	if o.Roles && o.User == "" && o.Password == "" {
		o.User, o.Password = "weirbench", "weirbench"
	}
	plan := compare.Plan{Runs: o.Runs, Timing: o.timing(), Progress: o.progress(), User: o.User, Password: o.Password, Roles: o.Roles}
	var err error
	if plan.Workloads, err = o.resolve(); err != nil {
		return usageError{err}
	}
	if o.Runs < 1 {
		return usageError{fmt.Errorf("runs must be 1 or more, not %d", o.Runs)}
	}
	if (o.User == "") != (o.Password == "") || strings.ContainsAny(o.User, ":\r\n") {
		return usageError{errors.New("the brokers' password file needs both a password and a user, with no colon or line break in the name")}
	}
	setsBound := slices.ContainsFunc(o.WeirArguments, func(argument string) bool { return strings.Contains(argument, "store.max_bytes=") })
	for _, w := range plan.Workloads {
		if setsBound && w.StoreBytes > 0 {
			return usageError{fmt.Errorf("%s sets store.max_bytes itself: change it with --scale, not --weir-arg", w.Name)}
		}
	}
	usable, err := host.Processors()
	if err != nil {
		return err
	}
	if err := o.chooseProcessors(usable); err != nil {
		return usageError{err}
	}
	plan.Placement = launch.Placement{Parent: cmp.Or(o.Directory, os.TempDir()), Processor: o.BrokerProcessor}
	inMemory, err := host.InMemory(plan.Placement.Parent)
	if err != nil {
		return usageError{err}
	}
	var notes []string
	if plan.Brokers, notes, err = o.findBrokers(); err != nil {
		return usageError{err}
	}
	for _, broker := range plan.Brokers {
		for _, w := range plan.Workloads {
			if err := broker.Kind.Check(w); err != nil {
				return usageError{err}
			}
		}
	}
	if slices.ContainsFunc(plan.Workloads, func(w workload.Workload) bool { return w.Lockstep() && w.Persistent }) {
		sync, err := host.SyncTime(plan.Placement.Parent)
		if err != nil {
			return err
		}
		notes = append(notes, fmt.Sprintf("On this disk a bare append and sync takes %d microseconds.", sync.Microseconds()))
	}
	if inMemory {
		notes = append(notes, "Warning: "+plan.Placement.Parent+" is on tmpfs, where a sync is free, which flatters Weir on durable workloads.")
	}
	if o.User != "" {
		notes = append(notes, "Every client logged in with a password, stored as PBKDF2-SHA512 with 101 iterations.")
	}
	if o.Roles {
		notes = append(notes, "Weir held every client to a stored role of four rules. The peers had no access rules.")
	}
	for _, note := range notes {
		_, _ = fmt.Fprintln(o.progress(), note)
	}

	if o.OutputDirectory != "" {
		if err := os.MkdirAll(o.OutputDirectory, 0o755); err != nil {
			return usageError{err}
		}
	}
	vacate, err := occupy(o.Processor)
	if err != nil {
		return err
	}
	defer vacate()
	comparison, err := plan.Run(ctx)
	if len(comparison.Rows) == 0 {
		return err
	}
	comparison.Notes = notes
	if err := cmp.Or(err, o.write(comparison), o.save(comparison)); err != nil {
		return err
	}
	if failures := comparison.Failures(); failures > 0 {
		return fmt.Errorf("%d of %d measurements failed", failures, len(plan.Brokers)*len(plan.Workloads))
	}
	return nil
}

// save writes the report in every form to the output directory, if there is one.
func (o CompareOptions) save(comparison report.Comparison) error {
	if o.OutputDirectory == "" {
		return nil
	}
	for name, write := range map[string]func(io.Writer) error{
		"comparison.md": comparison.WriteMarkdown, "comparison.json": comparison.WriteJSON, "comparison.svg": comparison.WriteSVG,
	} {
		var content bytes.Buffer
		if err := write(&content); err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(o.OutputDirectory, name), content.Bytes(), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// chooseProcessors fills in the processors that were left open. It takes them
// from the two ends of the list, which are least likely to be threads of one core.
func (o *CompareOptions) chooseProcessors(usable []int) error {
	if o.NoPin {
		if o.Processor != nil || o.BrokerProcessor != nil {
			return errors.New("a processor was chosen, but pinning is off")
		}
		return nil
	}
	if len(usable) < 2 {
		return errors.New("pinning needs two processors: use --no-pin")
	}
	first, last := usable[0], usable[len(usable)-1]
	if o.Processor != nil && *o.Processor == first || o.BrokerProcessor != nil && *o.BrokerProcessor == last {
		first, last = last, first
	}
	o.BrokerProcessor, o.Processor = cmp.Or(o.BrokerProcessor, &first), cmp.Or(o.Processor, &last)
	if *o.BrokerProcessor == *o.Processor {
		return fmt.Errorf("the broker and the driver cannot both be pinned to processor %d", *o.Processor)
	}
	return cmp.Or(checkProcessor(*o.BrokerProcessor, usable), checkProcessor(*o.Processor, usable))
}

// findBrokers returns the brokers to compare, and a note for each peer left out.
func (o CompareOptions) findBrokers() (brokers []launch.Broker, notes []string, err error) {
	for _, name := range o.Brokers {
		if !slices.Contains(launch.Kinds(), launch.Kind(name)) {
			return nil, nil, fmt.Errorf("unknown broker %q: choose from weir, weir-cluster, mosquitto, flashmq, floor", name)
		}
	}
	paths := map[launch.Kind]string{
		launch.Weir: o.WeirPath, launch.WeirCluster: o.WeirPath, launch.Mosquitto: o.MosquittoPath, launch.FlashMQ: o.FlashMQPath, launch.Floor: o.FloorPath,
	}
	for _, kind := range launch.Kinds() {
		named := slices.Contains(o.Brokers, string(kind))
		if (len(o.Brokers) > 0 || kind.ByName()) && !named {
			continue
		}
		broker, err := launch.Find(kind, paths[kind])
		switch absent := errors.Is(err, launch.ErrNotInstalled); {
		case absent && !named && kind != launch.Weir:
			notes = append(notes, fmt.Sprintf("Left out: %v.", err))
			continue
		case absent:
			return nil, nil, fmt.Errorf("%w: give its path with --%s, or leave it out of --brokers", err, strings.TrimSuffix(string(kind), "-cluster"))
		case err != nil:
			return nil, nil, err
		}
		if kind.IsWeir() {
			broker.Arguments = o.WeirArguments
		}
		brokers = append(brokers, broker)
	}
	return brokers, notes, nil
}
