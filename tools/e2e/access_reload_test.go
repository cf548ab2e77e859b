package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/tools/internal/weirproc"
	"github.com/weirmq/weir/tools/internal/wire"
)

func saveFile(t *testing.T, path, content string) {
	t.Helper()
	check(t, os.WriteFile(path, []byte(content), 0o600))
}

// passwd runs weir passwd. A user's password is "SECRET" and the name.
func passwd(t *testing.T, file, user string, flags ...string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), binary, append([]string{"passwd", file, user}, flags...)...)
	command.Stdin = strings.NewReader("SECRET" + user + "\r\n")
	outputOf(t, command)
}

// as returns the CONNECT of a user of passwd, or of an anonymous client.
func as(user, id string) *codec.Connect {
	connect := wire.Clean(codec.V5, id)
	if user != "" {
		connect.HasUserName, connect.UserName, connect.HasPassword, connect.Password = true, []byte(user), true, []byte("SECRET"+user)
	}
	return connect
}

// hangUp sends SIGHUP, and returns the next entry that has the message.
func (b *broker) hangUp(message string) weirproc.Entry {
	b.t.Helper()
	before := len(b.Logged(message))
	check(b.t, syscall.Kill(b.PID(), syscall.SIGHUP))
	eventually(b.t, "the log says "+message, func() bool { return len(b.Logged(message)) > before })
	return b.Logged(message)[before]
}

func TestSIGHUPReloads(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	config, users, rules := filepath.Join(dir, "weir.toml"), filepath.Join(dir, "users"), filepath.Join(dir, "acl")
	saveFile(t, config, "")
	saveFile(t, rules, "pattern old")
	passwd(t, users, "alice", "--hash", "argon2id")
	passwd(t, users, "bob", "--hash", "bcrypt")
	b := &broker{t: t, command: weirproc.Serve(binary, filepath.Join(dir, "data"), "auth.password_file="+users, "auth.acl_file="+rules, "watch.interval=0")}
	b.command.Args = append(b.command.Args, "--config", config)
	b.start()
	alice, bob := b.dial(as("alice", "alice")), b.dial(as("bob", "bob"))
	mayPublish := func(allowed, denied string) {
		t.Helper()
		alice.send(allowed, "", false)
		if reason := alice.offer(codec.Publish{Topic: []byte(denied)}); reason != codec.NotAuthorized {
			t.Fatalf("publishing to %s: %v", denied, reason)
		}
	}

	passwd(t, users, "bob", "--delete")
	passwd(t, users, "carol")
	for _, bad := range []struct{ config, rules, want string }{
		{"", "pattern new\npattern", rules + ":2"},
		{"\nlog.levle = 1", "pattern new", config + ":2"},
	} {
		saveFile(t, config, bad.config)
		saveFile(t, rules, bad.rules)
		if cause := b.hangUp("reload failed; the old settings and rules stay")["cause"]; !strings.Contains(cause, bad.want) {
			t.Errorf("the cause is %q, want %q", cause, bad.want)
		}
		mayPublish("old", "new")
		bob.send("old", "", false)
	}

	saveFile(t, config, "log.level = 'debug'")
	if entry := b.hangUp("reloaded"); entry["disconnected"] != "1" || bob.expect(codec.DISCONNECT).Reason != codec.NotAuthorized {
		t.Errorf("bob has not been told, or the log has %v", entry)
	}
	mayPublish("new", "old")
	const restart = "some settings take effect only after a restart"
	if entries := b.Logged(restart); len(entries) > 0 {
		t.Errorf("with no such change, the log has %v", entries)
	}
	saveFile(t, config, "log.level = 'debug'\nshards = 7\nstore.sync = 'memory'")
	if settings := b.hangUp(restart)["settings"]; !strings.Contains(settings, "store.sync") {
		t.Errorf("the settings are %q", settings)
	}
	b.dial(as("carol", "carol")).leave()
	_, err := b.AwaitLine(func(line string) bool {
		entry := weirproc.ParseEntry(line)
		return entry["level"] == "DEBUG" && entry["user"] == "carol"
	}, weirproc.Patience)
	check(t, err)
	if b.stop(); strings.Contains(b.Output(), "SECRET") {
		t.Error("the log has a password")
	}
}
