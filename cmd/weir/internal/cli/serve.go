package cli

import (
	"cmp"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/cmd/weir/internal/settings"
	"github.com/weirmq/weir/engine"
)

func serveCommand(p Process) *cobra.Command {
	command := &cobra.Command{Use: "serve", Short: "Run the broker", Args: noArguments}
	flags := addSettingFlags(command)
	profile := command.Flags().String("cpu-profile", "", "write a CPU profile to `FILE`")
	command.Flags().Lookup("cpu-profile").Hidden = true
	command.RunE = func(*cobra.Command, []string) error {
		loaded, err := flags.load(p)
		if err != nil {
			return err
		}
		return serve(p, loaded, *profile)
	}
	return command
}

// serve runs the broker until it fails or a signal asks it to stop.
func serve(p Process, loaded *settings.Loaded, profile string) (err error) {
	logger := newLogger(p.Stderr, loaded.Log)
	slog.SetDefault(logger) // for libraries that use the standard loggers
	// A signal that arrives during recovery waits here until that has ended.
	stop := watchSignals(logger)
	for _, variable := range loaded.Ignored {
		logger.Warn(ignoredVariable, "variable", variable)
	}
	if profile != "" {
		finish, startErr := startProfile(profile)
		if startErr != nil {
			return startErr
		}
		defer func() { err = cmp.Or(err, finish()) }()
	}

	defer paceCollector(p.Environment)()

	config := loaded.Config
	config.Logger = logger
	config.Shards = reserveProcessors(config.Shards, p.Environment)
	broker, err := engine.Start(config)
	if err != nil {
		return loaded.Explain(err)
	}
	select {
	case <-stop:
	case <-broker.Done():
	}
	return broker.Close()
}
