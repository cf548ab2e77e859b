package cli

import (
	"cmp"
	"context"
	"log/slog"
	"sync"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/cmd/weir/internal/settings"
	"github.com/weirmq/weir/engine"
	"github.com/weirmq/weir/engine/cluster"
	"github.com/weirmq/weir/engine/logqueue"
)

func serveCommand(p Process) *cobra.Command {
	command := &cobra.Command{Use: "serve", Short: "Run the broker", Args: noArguments}
	flags := addSettingFlags(command)
	profile := command.Flags().String("cpu-profile", "", "write a CPU profile to `FILE`")
	command.Flags().Lookup("cpu-profile").Hidden = true
	command.RunE = func(*cobra.Command, []string) error {
		abortOnCrash(p.Environment)
		loaded, err := flags.load(p)
		if err != nil {
			return err
		}
		return serve(p, flags, loaded, *profile)
	}
	return command
}

// serve runs the broker until it fails or a signal asks it to stop.
func serve(p Process, flags *settingFlags, loaded *settings.Loaded, profile string) (err error) {
	var level slog.LevelVar
	logQueue := logqueue.New(newLogger(p.Stderr, loaded.Log, &level).Handler())
	defer logQueue.Flush()
	logger := slog.New(logQueue)
	slog.SetDefault(logger) // for libraries that use the standard loggers
	// A signal that arrives during recovery waits here until that has ended.
	stop, hangups := watchSignals(logger), watchHangups()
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
	config.Version = releaseName(p.Version)
	var reloading sync.Mutex // so that the level is that of the last reload
	config.OnReload = func(broker *engine.Broker) ([]string, error) {
		reloading.Lock()
		defer reloading.Unlock()
		return reload(broker, logger, &level, loaded.Settings, config.Shards, func() (*settings.Loaded, error) { return flags.load(p) })
	}
	life, end := context.WithCancel(context.Background())
	defer end()
	go func() {
		select {
		case <-stop:
			end()
		case <-life.Done():
		}
	}()
	manager := notifier{logger}
	attend := func(broker *engine.Broker) {
		defer announce(p.Environment, broker, &config, logger)()
		for manager.ready(); ; manager.ready() {
			select {
			case <-hangups:
				manager.reloading()
				_, _ = config.OnReload(broker) // the outcome has been logged
			case <-life.Done():
				manager.stopping()
				return
			case <-broker.Done():
				return
			}
		}
	}
	if config.Cluster.Listen != "" {
		manager.ready() // or it would time out while the node waits for its peers
		return loaded.Explain(cluster.Run(life, config, attend))
	}
	broker, err := engine.Start(config)
	if err != nil {
		return loaded.Explain(err)
	}
	attend(broker)
	return broker.Close()
}

// reload has the broker apply the settings as they are now. shards is the number
// that the settings of the start stood for.
func reload(broker *engine.Broker, logger *slog.Logger, level *slog.LevelVar, start settings.Settings, shards int, load func() (*settings.Loaded, error)) (needRestart []string, err error) {
	var next *settings.Loaded
	needRestart, err = broker.Reload(func() (config engine.Config, err error) {
		next, err = load()
		if err != nil {
			return config, err
		}
		config = next.Config
		if config.Shards == start.Shards {
			config.Shards = shards
		}
		return config, nil
	})
	if err != nil {
		return nil, err // the broker has logged it
	}
	setLevel(level, next.Log)
	if next.Log.Format != start.Log.Format {
		logger.Warn("some settings take effect only after a restart", "settings", "log.format")
		needRestart = append(needRestart, "log.format")
	}
	return needRestart, nil
}
