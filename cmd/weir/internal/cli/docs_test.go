package cli

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weirmq/weir/tools/manual"
)

// markup keeps a help text's characters from being taken for Markdown.
var markup = strings.NewReplacer("*", `\*`, "<", `\<`)

func describeFlags(flags *pflag.FlagSet) (lines []string) {
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden {
			return
		}
		placeholder, usage := pflag.UnquoteUsage(flag)
		name := strings.TrimSpace("--" + flag.Name + " " + placeholder)
		if flag.Shorthand != "" {
			name = "-" + flag.Shorthand + ", " + name
		}
		if standard := strings.Trim(flag.DefValue, "[]"); !slices.Contains([]string{"", "false", "0", "0s"}, standard) {
			usage += " (default " + standard + ")"
		}
		lines = append(lines, "`"+name+"` "+markup.Replace(usage))
	})
	return lines
}

// commandTable has a row for each command below parent, but for those below except.
func commandTable(parent, except *cobra.Command) []string {
	lines := []string{"| command | does | flags |", "| --- | --- | --- |"}
	var add func(*cobra.Command)
	add = func(command *cobra.Command) {
		if !command.HasSubCommands() {
			use := strings.TrimPrefix(command.Parent().CommandPath()+" "+command.Use, parent.CommandPath()+" ")
			flags := strings.Join(describeFlags(command.LocalNonPersistentFlags()), "<br>")
			if command.Parent().Name() == "config" {
				flags = "as for `serve`"
			}
			lines = append(lines, manual.Row("`"+use+"`", markup.Replace(command.Short), flags))
		}
		for _, member := range command.Commands() {
			if member != except {
				add(member)
			}
		}
	}
	add(parent)
	return lines
}

func TestReferenceHasEveryCommand(t *testing.T) {
	root := rootCommand(Process{})
	ctl, _, err := root.Find([]string{"ctl"})
	if err != nil {
		t.Fatal(err)
	}
	lines := append([]string{"## weir", ""}, commandTable(root, ctl)...)
	lines = append(lines, "", "## weir ctl", "", "All of these take:", "")
	for _, flag := range describeFlags(ctl.PersistentFlags()) {
		lines = append(lines, "- "+flag)
	}
	lines = append(append(lines, ""), commandTable(ctl, nil)...)
	manual.Generate(t, "docs/reference/commands.md", "commands", lines)
}

// call is a use of weir in a line of commands or between backquotes, up to what ends it.
var call = regexp.MustCompile("(?m)(?:^ *|`|[;|&] |do )(?:bin/)?weir ([a-z][^`\n;|&#]*)")

// checkCall looks at a call's commands and flags, and not at its arguments.
func checkCall(root *cobra.Command, words []string) error {
	command, rest, err := root.Find(words)
	if err != nil {
		return err
	}
	if command.HasSubCommands() && len(rest) > 0 && !strings.HasPrefix(rest[0], "-") {
		return fmt.Errorf("there is no command %s", rest[0])
	}
	for _, word := range rest {
		if name, isFlag := strings.CutPrefix(word, "--"); isFlag && command.Flag(name) == nil {
			return fmt.Errorf("there is no flag %s", word)
		}
	}
	return nil
}

func TestTheManualNamesOnlyCommandsAndFlagsThatExist(t *testing.T) {
	root, calls := rootCommand(Process{}), 0
	for _, page := range manual.Pages(t) {
		for _, match := range call.FindAllStringSubmatch(manual.Read(t, page), -1) {
			calls++
			if err := checkCall(root, strings.Fields(match[1])); err != nil {
				t.Errorf("%s: weir %s: %v", page, match[1], err)
			}
		}
	}
	if calls == 0 || checkCall(root, []string{"ctl", "whence"}) == nil || checkCall(root, []string{"serve", "--port"}) == nil {
		t.Errorf("%d calls were found, or a wrong one passes", calls)
	}
}
