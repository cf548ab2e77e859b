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
		Short: "Print the version",
		Args:  noArguments,
		RunE: func(*cobra.Command, []string) error {
			_, err := fmt.Fprintln(p.Stdout, describeVersion(p.Version))
			return err
		},
	}
}

func describeVersion(release string) string {
	return fmt.Sprintf("weir %s (%s %s/%s)", releaseName(release), runtime.Version(), runtime.GOOS, runtime.GOARCH)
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
