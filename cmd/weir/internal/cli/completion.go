package cli

import "github.com/spf13/cobra"

func completionCommand(p Process) *cobra.Command {
	shell := func(name, load string, write func(root *cobra.Command) error) *cobra.Command {
		return &cobra.Command{
			Use: name, Short: "Print the script for " + name + "; load it with: " + load,
			Args: noArguments, ValidArgsFunction: cobra.NoFileCompletions,
			RunE: func(command *cobra.Command, _ []string) error { return write(command.Root()) },
		}
	}
	return group("completion", "Print a script that completes commands, flags and client ids in a shell",
		shell("bash", "source <(weir completion bash)", func(root *cobra.Command) error { return root.GenBashCompletionV2(p.Stdout, true) }),
		shell("zsh", "source <(weir completion zsh)", func(root *cobra.Command) error { return root.GenZshCompletion(p.Stdout) }),
		shell("fish", "weir completion fish | source", func(root *cobra.Command) error { return root.GenFishCompletion(p.Stdout, true) }),
	)
}
