// Package cli holds the subcommands of weir, and what belongs to the process and not to
// the broker: signals, the runtime's settings, the log's format and the service manager.
//
// [Run] takes its arguments, environment and streams from a [Process], so that tests can
// call it. Results go to standard output and all else to standard error. The exit status
// is 0, 1 for a failure, or 2 for a wrong call or configuration.
package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/cmd/weir/internal/ctl"
	"github.com/weirmq/weir/cmd/weir/internal/migrate"
	"github.com/weirmq/weir/cmd/weir/internal/settings"
)

const (
	exitOK      = 0
	exitFailure = 1
	exitUsage   = 2 // a wrong call or configuration
)

// lastLinePatience is how long serve waits for standard error to take its last line.
const lastLinePatience = 2 * time.Second

// Process is what a subcommand is given by the outside world.
type Process struct {
	// Args are the arguments after the program's name.
	Args []string
	// Environment holds NAME=VALUE pairs.
	Environment []string
	// Stdin gives passwd its password, and ctl publish its payload.
	Stdin io.Reader
	// Stdout takes results; Stderr takes errors, warnings and the log.
	Stdout, Stderr io.Writer
	// Version is the release's name, or empty to take it from the build.
	Version string
}

func rootCommand(p Process) *cobra.Command {
	return group("weir", "Weir is an MQTT broker", serveCommand(p), configCommand(p), passwdCommand(p), storeCommand(p), importCommand(p), versionCommand(p),
		ctl.Command(ctl.Process{Environment: p.Environment, Stdin: p.Stdin, Stdout: p.Stdout, Stderr: p.Stderr, ReadPassword: func() ([]byte, error) { return readPassword(p) }}, group), completionCommand(p))
}

// Run runs the subcommand that the arguments name, and returns the exit status.
func Run(p Process) int {
	root := rootCommand(p)
	root.SilenceErrors, root.SilenceUsage = true, true
	root.CompletionOptions.DisableDefaultCmd = true
	root.Version = describeVersion(p.Version)
	root.SetVersionTemplate("{{.Version}}\n")
	root.SetArgs(append([]string{}, p.Args...)) // nil would mean os.Args
	root.SetOut(p.Stdout)
	root.SetErr(p.Stderr)
	// Cobra gets this far only once it has accepted the flags and arguments.
	called := false
	root.PersistentPreRun = func(*cobra.Command, []string) { called = true }

	command, err := root.ExecuteC()
	if err == nil {
		return exitOK
	}
	message, status := err.Error(), exitFailure
	if _, ok := errors.AsType[*settings.Error](err); ok {
		status = exitUsage
	} else if _, ok := errors.AsType[ctl.UsageError](err); ok {
		status = exitUsage
	} else if _, ok := errors.AsType[*migrate.Error](err); ok {
		status = exitUsage
	} else if !called {
		message, status = fmt.Sprintf("%s (see %s --help)", message, command.CommandPath()), exitUsage
	}
	if command.Name() == "serve" {
		// A broker that has failed must exit, and be restarted, even if nobody reads why.
		within(lastLinePatience, func() { p.complain(message) })
	} else {
		p.complain(message)
	}
	return status
}

// within runs f, and waits for it no longer than patience.
func within(patience time.Duration, f func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		f()
	}()
	select {
	case <-done:
	case <-time.After(patience):
	}
}

// group returns a command that only holds others.
func group(name, summary string, members ...*cobra.Command) *cobra.Command {
	command := &cobra.Command{
		Use:                        name,
		Short:                      summary,
		SuggestionsMinimumDistance: 2,
		// Arguments are left over only if they name no member.
		Args: func(command *cobra.Command, args []string) error {
			if len(args) == 0 {
				names := make([]string, len(members))
				for i, member := range members {
					names[i] = member.Name()
				}
				return fmt.Errorf("a command is needed, one of: %s", strings.Join(names, ", "))
			}
			if near := command.SuggestionsFor(args[0]); len(near) > 0 {
				return fmt.Errorf("unknown command %q; did you mean %s?", args[0], near[0])
			}
			return fmt.Errorf("unknown command %q", args[0])
		},
		// Without a Run, cobra would skip Args, print the help and succeed.
		Run: func(*cobra.Command, []string) {},
	}
	command.AddCommand(members...)
	return command
}

// noArguments is cobra.NoArgs without its guess that a command was meant.
func noArguments(command *cobra.Command, args []string) error {
	if len(args) > 0 {
		if command.Flags().Changed("set") { // not quoted: it may be a secret that lost its key
			return errors.New("unexpected argument; --set takes KEY=VALUE as one word")
		}
		return fmt.Errorf("unexpected argument %q", args[0])
	}
	return nil
}

// complain writes one line to standard error. Paths and flags reach it inside
// other packages' errors, so it escapes whatever is not plain text.
func (p Process) complain(message string) {
	_, _ = fmt.Fprintf(p.Stderr, "weir: %s\n", ctl.Escape(message)) // nowhere left to report a failure
}
