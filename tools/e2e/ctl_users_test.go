package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirmq/weir/engine/api"
)

func TestCtlKeepsUsersAndRoles(t *testing.T) {
	t.Parallel()
	b := serveWith(t, "--set", "auth.users=true")
	piped := func(input string, args ...string) outcome {
		command := b.program(binary, args...)
		command.Stdin = strings.NewReader(input)
		return b.finish(command)
	}
	b.ctl("roles", "set", "device", "--write", "fleet/%u/#", "--read", "a,b").prints("^set the role device, with 2 rules, held by 0 users$")
	b.ctl("roles", "set", "device").fails(2, "--no-rules")
	b.ctl("roles", "set", "device", "--read", "a/#/b").fails(2, "filter")
	piped("secret\n", "ctl", "users", "add", "..", "--role", "device", "--client-id", "%u").prints(`^added \.\.$`)
	b.ctl("users", "add", "..", "--no-password").fails(1, "already")
	b.ctl("users", "add", "silent").fails(2, "the password is empty")
	b.ctl("users", "disable", "ghost").fails(1, "no stored user")

	file := filepath.Join(t.TempDir(), "passwords")
	piped("secret\n", "passwd", file, "filed").prints()
	b.ctl("users", "import", file, "--role", "device").prints("^added 1 user and changed 0$")
	b.ctl("users", "import", file, "--new").fails(1, "already")
	check(t, os.WriteFile(file, []byte("\xef\xbb\xbf# devices\r\ndev-1:one\r\n\r\ndev-2:t:wo\r\n"), 0o600))
	b.ctl("users", "import", file).fails(2, "line 2 has no hash")
	b.ctl("users", "import", file, "--plain").prints("^added 2 users")
	piped(`[{"name": "dev-3"}, {"name": "dev-4", "roles": ["none"]}]`, "ctl", "users", "import", "-").fails(2, `user 2, "dev-4": roles`)
	piped(`[{"name": "dev-1", "roles": ["device"]}]`, "ctl", "users", "import", "-").prints("^added 0 users and changed 1$")

	b.ctl("users", "disable", "dev-1").prints("^disabled dev-1$")
	b.ctl("users", "set", "..", "--no-roles", "--any-client-id", "--no-password").prints("^changed")
	b.ctl("users", "delete", "dev-2").prints("^deleted dev-2$")
	b.ctl("users", "list").prints(`^\.\. +enabled +- +- +-$`, `^dev-1 +disabled +set +- +device$`, `^filed +enabled +set +- +device$`)
	if page := decoded[api.UserPage](b.ctl("--json", "users", "list", "--role", "device", "--limit", "1")); page.Total != 2 || page.NextAfter != "dev-1" {
		t.Errorf("got %+v", page)
	}
	b.ctl("roles", "list").prints(`^device +2 +read +"?a,b"?$`, `^ +write +fleet/%u/#$`)
	b.ctl("roles", "delete", "device").prints("held by 2 users$")
	b.ctl("roles", "get", "device").fails(1, "no role")
}
