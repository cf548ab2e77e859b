package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weirmq/weir/engine/api"
)

func TestCtlTokensBansAndBulkDeletions(t *testing.T) {
	t.Parallel()
	b := serve(t)
	b.ctl("publish", "site/a", "classified", "--retain").prints()
	viewer := strings.TrimSpace(b.ctl("tokens", "add", "viewer", "--role", "read").prints(`\Aweir_\w+\n\z`).stdout)
	b.ctl("tokens", "add", "x").fails(2, "--role is needed")
	b.ctl("bans", "add", "--user", "a", "--client", "b").fails(2, "exactly one")
	b.ctl("bans", "add", "--address", "192.0.2.1/24").fails(2, "192.0.2.0/24")
	b.ctl("bans", "add", "--address", "192.0.2.0/24", "--for", "12h", "--note", "a\x1b[2J").prints(`^banned address 192.0.2.0/24 for 12h, and closed 0 connections`)
	ban := decoded[api.Banned](b.ctl("bans", "add", "--user", "dev-3", "--json"))
	b.crash()

	b.ctl("whoami", "--token", viewer).prints(`^viewer, with the role read$`)
	b.ctl("tokens", "list").prints(`^viewer +read +\d+s ago +admin.token$`)
	b.ctl("bans", "list", "--token", viewer).prints(`^`+ban.ID+` +user dev-3 .* - +-$`, `address 192.0.2.0/24 .* in 1[12]h.* "a\\x1b\[2J"$`)
	if page := decoded[api.BanPage](b.ctl("bans", "list", "--limit", "1", "--json")); len(page.Bans) != 1 || page.Total != 2 {
		t.Errorf("the first ban of two: %+v", page)
	}
	b.ctl("retained", "list", "--token", viewer).prints(`^site/a +0 +10 B +\(hidden\)$`)
	b.ctl("retained", "get", "site/a", "--raw", "--token", viewer).fails(1, "role operate")
	b.ctl("bans", "delete", ban.ID, "--token", viewer).fails(1, "needs the role operate")
	b.ctl("bans", "delete", ban.ID).prints(`^lifted the ban on user dev-3$`)
	b.ctl("tokens", "delete", "viewer").prints()
	b.ctl("status", "--token", viewer).fails(1, "refused the token")

	b.ctl("kick", "--user", "dev-3").prints(`^closed 0 connections of the user dev-3$`)
	b.ctl("kick", "a", "--user", "b").fails(2, "not both")
	b.ctl("delete", "--user", "dev-3").prints(`^deleted 0 sessions`)
	b.ctl("retained", "delete", "site/a", "--dry-run").fails(2, "do not go with a TOPIC")
	b.ctl("retained", "delete", "--filter", "site/#", "--dry-run").prints(`^site/a$`, `^would delete 1 retained value `)
	b.ctl("retained", "delete", "--filter", "site/#").prints(`^deleted 1 retained value `)
	b.ctl("retained", "list").prints(`^no retained values$`)
}

// It restores as docs/guides/operate.md says to.
func TestCtlBackupToStandardOutputIsRestored(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("tar"); err != nil {
		unavailable(t, "tar is not installed")
	}
	b, work := serve(t), t.TempDir()
	b.ctl("publish", "state", "on", "--retain", "--qos", "1").prints()
	b.ctl("bans", "add", "--user", "before-the-checkpoint").prints()
	b.stop()
	b.start()
	b.ctl("bans", "add", "--user", "after-the-checkpoint").prints()
	viewer := decoded[api.IssuedToken](b.ctl("tokens", "add", "viewer", "--role", "read", "--json")).Secret
	b.ctl("backup", "-", "--json").fails(2, "--json")
	b.ctl("backup", "-", "--token", viewer).fails(1, "needs the role admin")

	script := b.program("/bin/sh", "-ec", `"$0" ctl backup - > monday.tar
		mkdir restored && tar -xf monday.tar -C restored
		(cd restored && sha256sum -c SHA256SUMS) && "$0" store verify --data restored`, binary)
	script.Dir, script.Env = work, append(script.Env, "PATH="+os.Getenv("PATH"))
	b.finish(script).prints("the log is sound")
	if _, err := os.Stat(filepath.Join(work, "-")); err == nil {
		t.Error("there is a directory named -")
	}
	restored := serveFrom(t, filepath.Join(work, "restored"))
	restored.ctl("retained", "get", "state", "--raw").prints(`\Aon\z`)
	restored.ctl("bans", "list", "--token", viewer).prints("before-the-checkpoint", "after-the-checkpoint")

	var stderr strings.Builder
	command := b.program(binary, "ctl", "backup", "-")
	command.Stdout, command.Stderr = newTerminal(t), &stderr
	if err := command.Run(); command.ProcessState.ExitCode() != 2 || !strings.Contains(stderr.String(), "is a terminal") {
		t.Errorf("to a terminal: %v: %s", err, &stderr)
	}
}

// newTerminal returns the program's end of a new pseudo-terminal.
func newTerminal(t *testing.T) *os.File {
	t.Helper()
	open := func(path string) *os.File {
		file, err := os.OpenFile(path, os.O_RDWR|unix.O_NOCTTY, 0)
		if err != nil {
			unavailable(t, err.Error())
		}
		t.Cleanup(func() { _ = file.Close() })
		return file
	}
	master := int(open("/dev/ptmx").Fd())
	check(t, unix.IoctlSetPointerInt(master, unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(master, unix.TIOCGPTN)
	check(t, err)
	return open("/dev/pts/" + strconv.Itoa(number))
}
