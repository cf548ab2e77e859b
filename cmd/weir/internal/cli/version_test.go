package cli

import (
	"runtime/debug"
	"testing"
)

func TestTheCommitIsNamedHoweverWeirWasBuilt(t *testing.T) {
	const revision = "0123456789abcdef0123456789abcdef01234567"
	inClone := func(modified string) []debug.BuildSetting {
		return []debug.BuildSetting{{Key: "vcs.revision", Value: revision}, {Key: "vcs.modified", Value: modified}}
	}
	for _, test := range []struct {
		version  string
		settings []debug.BuildSetting
		want     string
	}{
		{"v1.0.0", inClone("false"), "0123456789ab"},
		{"v1.0.0+dirty", inClone("true"), "0123456789ab with changes"},
		{"v0.0.0-20260102030405-0123456789ab", nil, "0123456789ab"},
		{"v1.0.1-0.20260102030405-0123456789ab", nil, "0123456789ab"},
		{"v1.0.0", nil, "tagged v1.0.0"},
		{"(devel)", nil, "unknown"},
	} {
		if got := commitOf(&debug.BuildInfo{Main: debug.Module{Version: test.version}, Settings: test.settings}); got != test.want {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}
