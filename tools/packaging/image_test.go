package packaging

import (
	"bufio"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/tools/internal/weirproc"
	"github.com/weirmq/weir/tools/internal/wire"
)

// instruction returns the arguments of the Dockerfile's last instruction of a kind.
func instruction(t *testing.T, kind string) string {
	t.Helper()
	all := regexp.MustCompile(`(?m)^`+kind+` (.*)`).FindAllStringSubmatch(read(t, "Dockerfile"), -1)
	return all[len(all)-1][1]
}

// An imitation stands in for a container, and needs only Go. It has the image's variables, but
// a temporary directory as the volume and free loopback ports.
type imitation struct {
	t           *testing.T
	weir, dir   string
	environment []string
	user        *syscall.Credential
}

func newImitation(t *testing.T, weir string) *imitation {
	t.Helper()
	c := &imitation{t: t, weir: weir, dir: t.TempDir()}
	check(t, os.Mkdir(c.volume(), 0o700))
	c.environment = strings.Fields(strings.NewReplacer("/var/lib/weir", c.volume(), ":1883", "127.0.0.1:0", ":9883", "127.0.0.1:0").Replace(instruction(t, "ENV")))
	writeCertificate(t, c.dir)
	return c
}

func (c *imitation) volume() string { return filepath.Join(c.dir, "volume") }

func (c *imitation) command(args ...string) *exec.Cmd {
	command := exec.CommandContext(c.t.Context(), c.weir, args...)
	command.Dir, command.Env, command.SysProcAttr = c.dir, c.environment, &syscall.SysProcAttr{Credential: c.user}
	return command
}

// from returns the command of ENTRYPOINT or HEALTHCHECK.
func (c *imitation) from(kind string, args ...string) *exec.Cmd {
	var words []string
	_, list, _ := strings.Cut(instruction(c.t, kind), "[")
	check(c.t, json.Unmarshal([]byte("["+list), &words))
	return c.command(append(words[1:], args...)...)
}

// start returns the entry point once it is ready, and its first address.
func (c *imitation) start(args ...string) (broker *exec.Cmd, address string) {
	c.t.Helper()
	broker = c.from("ENTRYPOINT", args...)
	stderr, err := broker.StderrPipe()
	check(c.t, err)
	check(c.t, broker.Start())
	c.t.Cleanup(func() { _ = broker.Wait() }) // the test's context has ended it
	var log strings.Builder
	for lines := bufio.NewScanner(io.TeeReader(stderr, &log)); lines.Scan(); {
		if ready := regexp.MustCompile(`msg=ready listen=(\S+)`).FindStringSubmatch(lines.Text()); ready != nil {
			return broker, ready[1]
		}
	}
	c.t.Fatalf("the broker did not start:\n%s", &log)
	return nil, ""
}

func (c *imitation) awaitHealthy() {
	c.t.Helper()
	for deadline := time.Now().Add(weirproc.Patience / 4); ; time.Sleep(10 * time.Millisecond) {
		output, err := c.from("HEALTHCHECK").CombinedOutput()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			c.t.Fatalf("the health check fails: %s", output)
		}
	}
}

const withTLS = "auth.allow_anonymous = true\ntls = {cert_file = 'server.crt', key_file = 'server.key'}\n"

func TestTheImage(t *testing.T) {
	dir := t.TempDir()
	weir, err := weirproc.Build(dir)
	check(t, err)

	t.Run("its defaults yield to a mounted file", func(t *testing.T) {
		for _, test := range []struct{ file, variable, want string }{
			{"", "", `listen = [":1883"]|listen = ":9883"|dir = "/var/lib/weir"`},
			{"listen = ['tls://:8883']", "", `listen = ["tls://:8883"]|listen = ":9883"|dir = "/var/lib/weir"`},
			{"[[listener]]\naddress = 'tls://:8883'", "", `listen = []`},
			{"admin.listen = ''\nstore.dir = '/data'", "", `listen = [":1883"]|listen = ""|dir = "/data"`},
			{"listen = ['tls://:8883']", "WEIR_LISTEN=:1884", `listen = [":1884"]`},
		} {
			c := newImitation(t, weir)
			c.environment = strings.Fields(instruction(t, "ENV") + " " + test.variable)
			check(t, os.WriteFile(filepath.Join(c.dir, "weir.toml"), []byte(withTLS+test.file), 0o600))
			printed, err := c.command("config", "print", "--config", "weir.toml").CombinedOutput()
			for want := range strings.SplitSeq(test.want, "|") {
				if err != nil || !strings.Contains(string(printed), want) || strings.Contains(string(printed), "warning") {
					t.Fatalf("%q: no %s in\n%s", test.file, want, printed)
				}
			}
		}
	})

	for name, file := range map[string]string{
		"the defaults":       "",
		"a socket, and data": "admin.listen = 'unix://admin.sock'\nstore.dir = 'elsewhere'",
		"TLS":                "admin.listen = 'tls://127.0.0.1:0'",
		"no admin address":   "admin.listen = ''",
	} {
		t.Run("its health check follows "+name, func(t *testing.T) {
			c := newImitation(t, weir)
			check(t, os.WriteFile(filepath.Join(c.dir, "weir.toml"), []byte(withTLS+file), 0o600))
			broker, _ := c.start("--config", "weir.toml")
			c.awaitHealthy()
			output, _ := c.command("ctl", "--json", "status").CombinedOutput()
			want := map[string]string{"TLS": "--ca", "no admin address": "no admin address"}[name]
			if want == "" {
				want = `"version"`
			}
			if !strings.Contains(string(output), want) {
				t.Errorf("weir ctl status gives %s, want %s", output, want)
			}
			check(t, broker.Process.Kill())
			_ = broker.Wait() // it has been killed
			if c.from("HEALTHCHECK").Run() == nil {
				t.Error("a broker that has been killed is healthy")
			}
		})
	}

	t.Run("its user reads a new password file, and others do not", func(t *testing.T) {
		if os.Getuid() != 0 && os.Getenv("CI") == "" {
			t.Skip("running as the image's user needs root")
		}
		c := newImitation(t, weir)
		name, _, _ := strings.Cut(instruction(t, "USER"), ":")
		id, err := strconv.Atoi(name)
		check(t, err)
		for _, path := range []string{weir, dir, filepath.Dir(dir), c.dir, filepath.Dir(c.dir)} {
			check(t, os.Chmod(path, 0o755))
		}
		check(t, os.Chown(c.volume(), id, id))
		const owner, neighbour, everyone = 1001, 1002, 100 // as where all users have one group
		check(t, os.Chown(c.dir, owner, everyone))
		c.user = &syscall.Credential{Uid: owner, Gid: everyone}
		passwd := c.command("passwd", "users", "alice")
		passwd.Stdin = strings.NewReader("secret\n")
		check(t, passwd.Run())
		c.environment = append(c.environment, "WEIR_AUTH_PASSWORD_FILE=users")

		c.user = &syscall.Credential{Uid: uint32(id), Gid: uint32(id)}
		_, address := c.start()
		connect := wire.Clean(codec.V5, "")
		connect.HasUserName, connect.UserName, connect.HasPassword, connect.Password = true, []byte("alice"), true, []byte("secret")
		conn, err := wire.Dial(address, connect)
		check(t, err)
		conn.Close()

		c.user = &syscall.Credential{Uid: neighbour, Gid: everyone}
		output, _ := c.command("config", "check").CombinedOutput()
		if want := "belongs to user 1001 and group 100 with mode 0640, and this process is user 1002"; !strings.Contains(string(output), want) {
			t.Errorf("another user gets %q, want %q", output, want)
		}
	})

	t.Run("the unit restarts after a crash, and not after a wrong configuration", func(t *testing.T) {
		final := regexp.MustCompile(`(?m)^RestartPreventExitStatus=(\d+)$`).FindStringSubmatch(read(t, "weir.service"))[1]
		c := newImitation(t, weir)
		wrong := c.command("serve", "--set", "store.sync=never")
		if _ = wrong.Run(); strconv.Itoa(wrong.ProcessState.ExitCode()) != final {
			t.Errorf("a wrong configuration ends with %v", wrong.ProcessState)
		}
		broker, _ := c.start()
		check(t, broker.Process.Signal(syscall.SIGSEGV)) // a fatal error, to Go
		_ = broker.Wait()                                // ProcessState has the outcome
		if status := broker.ProcessState.Sys().(syscall.WaitStatus); status.Signal() != syscall.SIGABRT {
			t.Errorf("a crash ends with %v", broker.ProcessState)
		}
	})
}
