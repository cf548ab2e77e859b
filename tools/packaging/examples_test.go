package packaging

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/weirmq/weir/tools/internal/weirproc"
)

// uncomment switches on the examples in a file: the comments that have no space after the #.
func uncomment(text string) string {
	return regexp.MustCompile(`(?m)^( *)#(\S)`).ReplaceAllString(text, "$1$2")
}

func TestExamplesAreValid(t *testing.T) {
	dir := t.TempDir()
	weir, err := weirproc.Build(dir)
	check(t, err)

	t.Run("the settings, with every example switched on", func(t *testing.T) {
		settings := uncomment(read(t, "weir.toml"))
		writeCertificate(t, dir)
		for name, content := range map[string][]byte{
			"weir.toml": []byte(strings.ReplaceAll(settings, "/etc/weir", dir)), "users": nil, "acl": nil,
		} {
			check(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
		}
		if printed := run(t, dir, weir, "config", "print", "--config", "weir.toml"); !strings.Contains(printed, "[[bridge.forward]]") {
			t.Errorf("the examples were not switched on:\n%s", printed)
		}
		run(t, ".", weir, "config", "check", "--config", "weir.toml")
	})

	t.Run("the image's first start names the flag that it needs", func(t *testing.T) {
		variables := strings.Fields(instruction(t, "ENV"))
		for args, want := range map[string]string{"config check": "pass --allow-anonymous", "config check --allow-anonymous": "the configuration is valid"} {
			command := exec.CommandContext(t.Context(), weir, strings.Fields(args)...)
			command.Env = variables
			if output, err := command.CombinedOutput(); !strings.Contains(string(output), want) {
				t.Errorf("%s: got %q with error %v, want %q", args, output, err, want)
			}
		}
	})
}
