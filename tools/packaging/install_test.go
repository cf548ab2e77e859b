package packaging

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/tools/internal/weirproc"
	"github.com/weirmq/weir/tools/internal/wire"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// need skips a test that lacks a program, except in CI.
func need(t *testing.T, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil && os.Getenv("CI") == "" {
			t.Skipf("%s is not installed; .ci/run installs it", program)
		}
	}
}

func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), program, args...)
	command.Dir = dir
	// The make that runs the tests, or a hook of git's, must not steer these.
	command.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "MAKE") || strings.HasPrefix(v, "GIT_") })
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", command, err, output)
	}
	return string(output)
}

// clone commits the sources as they are now to a new repository, and clones that.
func clone(t *testing.T) (dir, commit string) {
	t.Helper()
	need(t, "git")
	origin, dir := t.TempDir(), t.TempDir()
	sources, err := filepath.Abs("../..")
	check(t, err)
	run(t, origin, "git", "init", "--quiet")
	run(t, origin, "git", "--work-tree", sources, "add", "--all")
	run(t, origin, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false", "commit", "--quiet", "-m", "sources")
	run(t, dir, "git", "clone", "--quiet", "file://"+origin, ".")
	return dir, run(t, dir, "git", "rev-parse", "HEAD")[:12]
}

// survivesAKill publishes to an absent session, kills the broker and receives.
func survivesAKill(t *testing.T, weir, commit string, args ...string) {
	t.Helper()
	if version := run(t, "/", weir, "version"); !strings.Contains(version, "commit "+commit+")") {
		t.Errorf("got %q, want the commit %s", version, commit)
	}
	command := weirproc.Serve(weir, t.TempDir())
	command.Args = append(command.Args, args...)
	start := func() (*weirproc.Process, *wire.Conn) {
		process, err := command.Start()
		check(t, err)
		t.Cleanup(func() { process.Kill() })
		conn, err := wire.Dial(process.Addr, wire.Persistent(codec.V5, "device"))
		check(t, err)
		t.Cleanup(conn.Close)
		return process, conn
	}
	expect := func(conn *wire.Conn, kind codec.Type, payload string) {
		t.Helper()
		if got, err := conn.Read(); err != nil || got.Type != kind || got.Reason.Failed() || string(got.Publish.Payload) != payload {
			t.Fatalf("got %+v with error %v, want %v %q", got, err, kind, payload)
		}
	}
	process, device := start()
	device.Subscribe("orders", 1)
	expect(device, codec.SUBACK, "")
	device.Close()
	publisher, err := wire.Dial(process.Addr, wire.Clean(codec.V5, ""))
	check(t, err)
	defer publisher.Close()
	publisher.Publish(&codec.Publish{Topic: []byte("orders"), Payload: []byte("kept"), QoS: 1, ID: 1})
	expect(publisher, codec.PUBACK, "")
	process.Kill()
	_, device = start()
	expect(device, codec.PUBLISH, "kept")
}

// noProfile saves compiling every library once more for each architecture.
const noProfile = "PGO=off"

func TestTheCompilerReadsTheProfile(t *testing.T) {
	if edges := run(t, "../..", "go", "tool", "preprofile", "-i", "cmd/weir/weir.pgo"); !strings.Contains(edges, "weir/engine/internal/shard.(*Shard).Turn") {
		t.Error("the profile knows nothing of a shard's turn")
	}
}

func TestInstallFromAClone(t *testing.T) {
	dir, commit := clone(t)
	prefix := filepath.Join(t.TempDir(), "a prefix")
	run(t, dir, "make", "install", "PREFIX="+prefix, noProfile)
	check(t, os.RemoveAll(dir))
	survivesAKill(t, filepath.Join(prefix, "bin/weir"), commit)
}

func TestInstallFromThePackage(t *testing.T) {
	need(t, "nfpm", "dpkg-deb", "systemd-analyze")
	dir, commit := clone(t)
	run(t, dir, "make", "dist", noProfile)
	run(t, filepath.Join(dir, "dist"), "sha256sum", "--check", "SHA256SUMS")
	roots := make(map[string]string)
	for arch, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		debs, err := filepath.Glob(filepath.Join(dir, "dist", "weir_0~*_"+arch+".deb"))
		if len(debs) != 1 {
			t.Fatalf("the packages for %s are %q (%v)", arch, debs, err)
		}
		roots[arch] = t.TempDir()
		run(t, dir, "dpkg-deb", "--raw-extract", debs[0], roots[arch])
		binary, err := elf.Open(filepath.Join(roots[arch], "usr/bin/weir"))
		check(t, err)
		if static := binary.Section(".interp") == nil; binary.Machine != machine || !static {
			t.Errorf("the binary for %s is for %v, and static: %t", arch, binary.Machine, static)
		}
		check(t, binary.Close())
	}
	check(t, os.RemoveAll(dir))

	root := roots[runtime.GOARCH]
	weir := filepath.Join(root, "usr/bin/weir")
	survivesAKill(t, weir, commit, "--config", filepath.Join(root, "etc/weir/weir.toml"))
	if kept := read(t, filepath.Join(root, "DEBIAN/conffiles")); !strings.Contains(kept, "/etc/weir/weir.toml") {
		t.Errorf("an upgrade would keep only %q", kept)
	}
	unit := filepath.Join(t.TempDir(), "weir.service")
	text := strings.NewReplacer("/usr/bin/weir", weir, "/bin/kill", "/bin/true").Replace(read(t, filepath.Join(root, "lib/systemd/system/weir.service")))
	check(t, os.WriteFile(unit, []byte(text), 0o600))
	if complaints := run(t, "/", "systemd-analyze", "verify", "--man=no", unit); strings.Contains(complaints, "weir.service:") {
		t.Errorf("systemd says of the unit:\n%s", complaints)
	}
	run(t, "/", "systemd-analyze", "security", "--offline=true", "--threshold=25", unit)
}
