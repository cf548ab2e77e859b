package settings

import (
	"errors"
	"slices"
	"strings"

	"github.com/weirmq/weir/engine"
)

func (l *Loaded) validate() error {
	for _, setting := range []struct {
		key, value string
		choices    []string
	}{
		{"log.level", l.Log.Level, []string{"debug", "info", "warn", "error"}},
		{"log.format", l.Log.Format, []string{"text", "json"}},
	} {
		if !slices.Contains(setting.choices, setting.value) {
			return l.explain(setting.key, "unknown value "+quote(setting.value), setting.choices)
		}
	}
	return l.Explain(l.Validate())
}

// Explain turns an *engine.SettingError into an *Error that also says where
// the setting was given. It returns any other error as it is.
func (l *Loaded) Explain(err error) error {
	if bad, ok := errors.AsType[*engine.SettingError](err); ok {
		return l.explain(bad.Key, bad.Cause, bad.Choices)
	}
	return err
}

func (l *Loaded) explain(key, cause string, choices []string) error {
	from, given := l.origins[key]
	// A key that was not given itself is laid to the table of an array, or the
	// list, that it is part of.
	for outer := key; !given && strings.Contains(outer, "["); {
		outer = outer[:strings.LastIndexAny(outer, ".[")]
		from, given = l.origins[outer]
	}
	if len(choices) > 0 {
		if all := strings.Join(choices, ", "); !strings.Contains(cause, all) {
			cause += " (the choices are " + all + ")"
		}
		if from.text != "" {
			cause += didYouMean(nearest(from.text, choices))
		}
	}
	return &Error{place: from.place, key: key, cause: cause}
}
