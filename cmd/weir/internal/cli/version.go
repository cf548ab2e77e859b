package cli

import (
	"fmt"
	"regexp"
	"runtime"
	"runtime/debug"
	"strings"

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
	build, _ := debug.ReadBuildInfo()
	return fmt.Sprintf("weir %s (%s %s/%s, commit %s)", releaseName(release), runtime.Version(), runtime.GOOS, runtime.GOARCH, commitOf(build))
}

// pseudoVersion ends in the time and the name of a commit.
var pseudoVersion = regexp.MustCompile(`\d{14}-([0-9a-f]{12})$`)

// commitOf returns the commit that Go recorded in a binary. One that it has built from a module, as for go install
// with a version, has only that version: a tag, or one that Go has made of the commit.
func commitOf(build *debug.BuildInfo) string {
	if build == nil {
		return "unknown"
	}
	settings := make(map[string]string)
	for _, setting := range build.Settings {
		settings[setting.Key] = setting.Value
	}
	switch revision, version := settings["vcs.revision"], build.Main.Version; {
	case settings["vcs.modified"] == "true":
		return fmt.Sprintf("%.12s with changes", revision)
	case revision != "":
		return fmt.Sprintf("%.12s", revision)
	case pseudoVersion.MatchString(version):
		return pseudoVersion.FindStringSubmatch(version)[1]
	case strings.HasPrefix(version, "v"):
		return "tagged " + version
	}
	return "unknown"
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
