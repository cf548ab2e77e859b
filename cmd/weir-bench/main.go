//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/bench"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, stop) // A second interrupt does not wait for the clean-up.
	os.Exit(execute(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

// execute runs the command line and returns the exit status.
func execute(ctx context.Context, arguments []string, stdout, stderr io.Writer) int {
	parsed := false
	root := &cobra.Command{
		Use:                "weir-bench",
		Short:              "Measure MQTT 5 brokers",
		SilenceErrors:      true,
		SilenceUsage:       true,
		DisableSuggestions: true,
		CompletionOptions:  cobra.CompletionOptions{DisableDefaultCmd: true},
		PersistentPreRunE: func(command *cobra.Command, _ []string) error {
			err := command.ValidateRequiredFlags()
			parsed = err == nil
			return err
		},
	}
	root.AddCommand(runCommand(), compareCommand(), floorCommand())
	root.SetArgs(arguments)
	root.SetOut(stdout)
	root.SetErr(stderr)

	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	if errors.Is(err, context.Canceled) {
		err = errors.New("interrupted")
	}
	_, _ = fmt.Fprintln(stderr, "weir-bench:", err)
	if !parsed || errors.Is(err, bench.ErrUsage) {
		return exitUsage
	}
	return exitFailure
}

func runCommand() *cobra.Command {
	var o bench.RunOptions
	command := &cobra.Command{
		Use:   "run --addr ADDRESS [flags] [WORKLOAD...]",
		Short: "Drive a broker that is already running",
		Long: `Drive a broker that is already running, and report the deliveries received.
A message lost, duplicated or reordered fails the run. The driver uses client
ids that start with "weirbench" and topics under "fleet/".` + workloadHelp(),
		Example: "  weir-bench run --addr 127.0.0.1:1883 --pid $(pidof weir) --cpu 1 fanout-q0 pairs-q0",
		RunE: func(command *cobra.Command, workloads []string) error {
			o.Workloads, o.Output, o.Progress = workloads, command.OutOrStdout(), command.ErrOrStderr()
			return bench.Run(command.Context(), o)
		},
	}
	flags := command.Flags()
	flags.StringVar(&o.Address, "addr", "", "the broker's `ADDRESS`: HOST:PORT, or a tls://, ws:// or wss:// URL")
	flags.StringVar(&o.AuthorityFile, "ca", "", "trust the PEM certificates in `FILE` (default the system's)")
	flags.IntVar(&o.PID, "pid", 0, "the broker's `PID`, to report its processor time and memory")
	flags.BoolVar(&o.ReadOn, "read-on", false, "have subscribers that stalled above QoS 0 read on, and fail if they miss a message")
	addCommonFlags(flags, &o.Options)
	_ = command.MarkFlagRequired("addr") // It fails only for a flag that does not exist.
	return command
}

func compareCommand() *cobra.Command {
	var o bench.CompareOptions
	command := &cobra.Command{
		Use:   "compare [flags] [WORKLOAD...]",
		Short: "Start Weir and its peers in turn and compare them",
		Long: `Start each broker afresh for each run, on loopback, pinned to one processor with
the driver on another, and report the medians. Weir runs on its defaults. Peers
run with TCP_NODELAY, no persistence and limits wide enough never to drop,
except where a workload needs otherwise and the report says so.` + workloadHelp(),
		Example: "  weir-bench compare --brokers weir,flashmq --runs 5 fanout-durable",
		RunE: func(command *cobra.Command, workloads []string) error {
			o.Workloads, o.Output, o.Progress = workloads, command.OutOrStdout(), command.ErrOrStderr()
			return bench.Compare(command.Context(), o)
		},
	}
	flags := command.Flags()
	flags.StringSliceVar(&o.Brokers, "brokers", nil, "`NAMES` among weir,weir-cluster,mosquitto,flashmq,floor (default weir and every peer found)")
	flags.StringVar(&o.WeirPath, "weir", "", "`PATH` of weir (default beside this program, then on PATH)")
	flags.StringVar(&o.MosquittoPath, "mosquitto", "", "`PATH` of mosquitto (default on PATH, then in /usr/sbin)")
	flags.StringVar(&o.FlashMQPath, "flashmq", "", "`PATH` of flashmq (default on PATH)")
	flags.StringArrayVar(&o.WeirArguments, "weir-arg", nil, "one more `ARGUMENT` for weir serve; repeatable")
	flags.BoolVar(&o.Roles, "roles", false, "have Weir hold every client to a stored role")
	flags.IntVar(&o.Runs, "runs", 3, "take the median of `N` runs")
	flags.StringVar(&o.Directory, "dir", "", "`DIRECTORY` for the brokers' temporary data, best on a real disk (default $TMPDIR)")
	flags.StringVar(&o.OutputDirectory, "out", "", "also write the tables, JSON and an SVG chart to `DIRECTORY`")
	flags.BoolVar(&o.NoPin, "no-pin", false, "let the broker and the driver share all processors")
	flags.Var(number(&o.BrokerProcessor), "broker-cpu", "pin the brokers to processor `N`")
	addCommonFlags(flags, &o.Options)
	return command
}

func floorCommand() *cobra.Command {
	var address string
	command := &cobra.Command{
		Use:   "floor [--listen HOST:PORT]",
		Short: "Run the relay that only moves the bytes",
		Long:  "Run the relay that compare knows as floor. It is no broker: it shows the least that a steady workload can cost.",
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return bench.Floor(command.Context(), address) },
	}
	command.Flags().StringVar(&address, "listen", "127.0.0.1:1883", "a loopback `HOST:PORT`")
	return command
}

func workloadHelp() string {
	return "\n\nWorkloads, as publishers > subscribers (default the first eight):\n  " + strings.Join(bench.Workloads(), "\n  ")
}
