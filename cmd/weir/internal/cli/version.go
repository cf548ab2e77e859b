package cli

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

func versionCommand(p Process) *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version and the commit",
		Args:  noArguments,
		RunE: func(*cobra.Command, []string) error {
			_, err := fmt.Fprintln(p.Stdout, describeVersion(p.Version))
			return err
		},
	}
}

func describeVersion(release string) string {
	return fmt.Sprintf("weir %s (%s %s/%s, commit %s)", releaseName(release), runtime.Version(), runtime.GOOS, runtime.GOARCH, commit())
}

// commit returns the commit that Go recorded in the binary.
func commit() string {
	revision, modified := "unknown", ""
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range build.Settings {
			switch {
			case setting.Key == "vcs.revision":
				revision = setting.Value
			case setting.Key == "vcs.modified" && setting.Value == "true":
				modified = " with changes"
			}
		}
	}
	return fmt.Sprintf("%.12s%s", revision, modified)
}

// releaseName falls back on the version that Go derives from the commit.
func releaseName(release string) string {
	if release == "" {
		release = "devel"
		if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" && build.Main.Version != "(devel)" {
			release = build.Main.Version
		}
	}
	return release
}
