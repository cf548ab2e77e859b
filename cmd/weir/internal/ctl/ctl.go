package ctl

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// A UsageError is a wrong call, whether this program or the broker found it so.
type UsageError struct{ error }

func wrongCall(format string, args ...any) error { return UsageError{fmt.Errorf(format, args...)} }

// Process is what the commands are given by the outside world.
type Process struct {
	// Environment holds NAME=VALUE pairs.
	Environment    []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// ReadPassword asks at the terminal, or reads a line of Stdin.
	ReadPassword func() ([]byte, error)
}

// ctl is one run of a command, with the flags that all of them share.
type ctl struct {
	Process
	admin, data, token, ca string
	json                   bool
	timeout                time.Duration
	timeoutGiven           func() bool
	// warned says that a warning of the broker has been passed on.
	warned bool
}

// Group makes a command that only holds others.
type Group func(name, summary string, members ...*cobra.Command) *cobra.Command

// Command returns weir ctl.
func Command(p Process, group Group) *cobra.Command {
	c := &ctl{Process: p}
	root := group("ctl", "Look into a running broker, and mend it",
		c.statusCommand(), c.readyCommand(), c.sessionsCommand(), c.sessionCommand(), c.peekCommand(), c.groupsCommand(), c.whyCommand(), c.traceCommand(),
		c.kickCommand(), c.deleteCommand(), c.purgeCommand(), c.releaseCommand(),
		c.bansCommand(group), c.tokensCommand(group), c.whoamiCommand(),
		group("retained", "List, get or delete retained values", c.retainedListCommand(), c.retainedGetCommand(), c.retainedDeleteCommand()),
		c.webhookCommand(group), c.disallowedCommand(group),
		c.usersCommand(group), c.rolesCommand(group), c.clusterCommand(group),
		c.publishCommand(), c.publishBatchCommand(), c.requestCommand(), c.reloadCommand(), c.compactCommand(), c.backupCommand())
	flags := root.PersistentFlags()
	flags.StringVar(&c.admin, "admin", "", "the admin address, `ADDR`: host:port, tls://host:port or unix://PATH (WEIR_ADMIN, or "+defaultAdmin+")")
	flags.StringVar(&c.data, "data", "", "read the token from the broker's data directory, `DIR` (WEIR_DATA, or "+defaultData+")")
	flags.StringVar(&c.token, "token", "", "the bearer `TOKEN`; other users can see it here, but not in WEIR_ADMIN_TOKEN")
	flags.StringVar(&c.ca, "ca", "", "trust the certificates in this PEM `FILE` for tls://, not the system's")
	flags.BoolVar(&c.json, "json", false, "print the API's answer, for scripts")
	flags.DurationVar(&c.timeout, "timeout", time.Minute, "give up when the broker is silent for this `TIME`; by default compact, backup, trace and deleting many wait")
	c.timeoutGiven = func() bool { return flags.Changed("timeout") }
	suggest(root, "admin", defaultAdmin)
	suggest(root, "token")
	suggest(root, "timeout")
	_ = root.MarkPersistentFlagDirname("data") // the flag exists
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() != "" {
			// Its own message would repeat all of -token=SECRET.
			return fmt.Errorf("unknown flag -%s; flags start with --, and an argument that starts with - goes after --", unknown.GetSpecifiedName())
		}
		return err
	})
	return root
}

// command returns a command that takes the arguments named in use: those in
// brackets may be left out.
func command(use, summary string, run func(command *cobra.Command, args []string) error) *cobra.Command {
	names := strings.Fields(use)[1:]
	return &cobra.Command{
		Use: use, Short: summary, RunE: run, ValidArgsFunction: cobra.NoFileCompletions,
		Args: func(command *cobra.Command, args []string) (err error) {
			if len(args) > len(names) {
				return fmt.Errorf("unexpected argument %q", args[len(names)])
			}
			// An empty value, as from an unset shell variable, must not widen a selection.
			for i, name := range names {
				if i >= len(args) && name[0] != '[' {
					return fmt.Errorf("%s is needed", name)
				} else if i < len(args) && args[i] == "" && name != "[PAYLOAD]" {
					return fmt.Errorf("%s is empty", strings.Trim(name, "[]"))
				}
			}
			command.Flags().Visit(func(flag *pflag.Flag) {
				if flag.Value.String() == "" {
					err = fmt.Errorf("--%s is empty", flag.Name)
				}
			})
			return err
		},
	}
}

// query makes parameters of names and values in turn, and leaves out the empty.
func query(pairs ...string) url.Values {
	values := make(url.Values)
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			values.Set(pairs[i], pairs[i+1])
		}
	}
	return values
}

// sessionRequest names the session in the query, which unlike a path can hold any id.
func sessionRequest(method, id, action string, pairs ...string) request {
	return request{method: method, path: "/sessions/-" + action, query: query(append(pairs, "id", id)...)}
}

// show makes a request and prints the answer.
func show[T any](c *ctl, r request, describe func(*page, T)) error {
	answer, err := fetch[T](c, r)
	if err != nil {
		return err
	}
	if err := present(c, answer, describe); err != nil {
		return err
	}
	var whole struct{ Incomplete string }
	if r.onEachNode && json.Unmarshal(answer.raw, &whole) == nil && whole.Incomplete != "" {
		return errors.New("it has not been done on all nodes; run it again once weir ctl cluster status shows none that is silent")
	}
	return nil
}

// present prints an answer as JSON, or as describe words it.
func present[T any](c *ctl, answer verbatim[T], describe func(*page, T)) error {
	p := page{now: time.Now()}
	if c.json {
		p.WriteString(escapeJSON(answer.raw) + "\n")
	} else {
		describe(&p, answer.value)
	}
	_, err := io.WriteString(c.Stdout, p.String())
	return err
}

// remark tells a person something that is not part of the result.
func (c *ctl) remark(format string, args ...any) {
	_, _ = fmt.Fprintln(c.Stderr, Escape(fmt.Sprintf(format, args...))) // the result does not depend on it
}
