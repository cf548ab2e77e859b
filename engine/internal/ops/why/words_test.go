package why

import "testing"

func TestTheReleaseCommandCanBePasted(t *testing.T) {
	for id, want := range map[string]string{
		"pump-7/a": `weir ctl release pump-7/a 9`,
		"a b;$c":   `weir ctl release 'a b;$c' 9`,
		"it's":     `weir ctl release 'it'\''s' 9`,
		"-x":       `weir ctl release -- -x 9`,
		"a\n'\x1b": `weir ctl release $'a\n\'\x1b' 9`,
	} {
		if got := releaseCommand(id, 9); got != want {
			t.Errorf("for %q: %s, want %s", id, got, want)
		}
	}
}
