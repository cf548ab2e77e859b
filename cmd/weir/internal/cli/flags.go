package cli

import (
	"errors"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/weirmq/weir/cmd/weir/internal/settings"
)

// settingFlags are the flags of every command that loads the settings.
type settingFlags struct {
	all    *pflag.FlagSet
	file   fileName
	listen []string
	sets   []string
}

func addSettingFlags(command *cobra.Command) *settingFlags {
	f := &settingFlags{all: command.Flags()}
	defaults := settings.Default()
	f.all.SortFlags = false
	f.all.Var(&f.file, "config", "read settings from this TOML `FILE`")
	f.all.StringArrayVar(&f.listen, "listen", defaults.Listen, "accept MQTT clients on `ADDR`; may be repeated")
	f.all.String("admin", defaults.Admin.Listen, "serve metrics and health checks on `ADDR`; empty for none")
	f.all.String("data", defaults.Store.Dir, "keep state in `DIR`")
	f.all.StringArrayVar(&f.sets, "set", nil, "give any setting as `KEY=VALUE`; may be repeated")
	f.all.Bool("allow-anonymous", false, "admit clients without credentials, also beyond loopback")
	return f
}

// load gathers the settings, once the flags have been parsed.
func (f *settingFlags) load(p Process) (*settings.Loaded, error) {
	sources := settings.Sources{File: string(f.file), Environment: p.Environment, Sets: f.sets}
	add := func(name, key string, values ...string) {
		if f.all.Changed(name) {
			sources.Flags = append(sources.Flags, settings.Flag{Name: "--" + name, Key: key, Values: values})
		}
	}
	text := func(name string) string { return f.all.Lookup(name).Value.String() }
	add("listen", "listen", f.listen...)
	add("admin", "admin.listen", text("admin"))
	add("data", "store.dir", text("data"))
	add("allow-anonymous", "auth.allow_anonymous", text("allow-anonymous"))
	return settings.Load(sources)
}

// fileName is a flag that refuses what would silently leave a file unread: an
// empty name, as from an unset shell variable, and a second name.
type fileName string

func (n *fileName) String() string { return string(*n) }

func (n *fileName) Type() string { return "file" }

func (n *fileName) Set(name string) error {
	switch {
	case name == "":
		return errors.New("the file's name is empty")
	case *n != "":
		return errors.New("only one file can be read")
	}
	*n = fileName(name)
	return nil
}
