// Command weir is an MQTT broker. "weir help" lists its subcommands, and
// docs/reference/settings.md its settings.
package main

import (
	"os"

	"github.com/weirmq/weir/cmd/weir/internal/cli"
)

// version is set by a release build, with -ldflags "-X main.version=...".
var version string

func main() {
	os.Exit(cli.Run(cli.Process{
		Args:        os.Args[1:],
		Environment: os.Environ(),
		Stdin:       os.Stdin,
		Stdout:      os.Stdout,
		Stderr:      os.Stderr,
		Version:     version,
	}))
}
