package packaging

import (
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/weirmq/weir/tools/internal/weirproc"
)

// noProfile saves compiling every library once more for each architecture.
const noProfile = "PGO=off"

// goInstall adds a way of installing for which Go compiles all of Weir once more.
var goInstall = os.Getenv("TEST_GO_INSTALL") != ""

// otherArch shares no compiled package with the tests, so it is built without optimisation.
var otherArch = map[string]string{"amd64": "arm64", "arm64": "amd64"}[runtime.GOARCH]

func pathWith(dir string) string { return "PATH=" + dir + ":" + os.Getenv("PATH") }

func TestTheCompilerReadsTheProfile(t *testing.T) {
	if edges := run(t, "../..", "go", "tool", "preprofile", "-i", "cmd/weir/weir.pgo"); !strings.Contains(edges, "weir/engine/internal/shard.(*Shard).Turn") {
		t.Error("the profile knows nothing of a shard's turn")
	}
}

// runsTheExample has an installed broker run the README's example, with a kill before its last line.
func runsTheExample(t *testing.T, serve weirproc.Command, commit string, variables ...string) {
	t.Helper()
	example := recipes(t, "mosquitto_sub", "../../README.md")["Weir"]
	s := shell{t, serve.Dir, append(variables, pathWith(filepath.Dir(serve.Binary)))}
	wantCommit(t, s.line("weir version"), commit)
	broker := launch(t, serve)
	awaitOutput(t, broker, "msg=ready")
	for _, line := range example[:len(example)-1] {
		s.line(strings.TrimPrefix(line, "bin/"))
	}
	broker.Kill()
	awaitOutput(t, launch(t, serve), "msg=ready")
	if got := s.line("timeout 60 " + example[len(example)-1]); got != "open\n" {
		t.Errorf("the example ends with %q", got)
	}
}

func serveIn(t *testing.T, bin string) weirproc.Command {
	return weirproc.Command{Binary: filepath.Join(bin, "weir"), Args: []string{"serve"}, Dir: t.TempDir()}
}

func TestEachInstallationRunsTheExample(t *testing.T) {
	need(t, "nfpm", "dpkg", "systemd-analyze", "qemu-aarch64", "mosquitto_sub", "mosquitto_pub")
	inSandbox(t, func() {
		sources, commit := clone(t)
		dist, prefix, fromURL := filepath.Join(t.TempDir(), "dist"), filepath.Join(t.TempDir(), "a prefix"), t.TempDir()
		run(t, sources, "make", "dist", noProfile, "GOGC=400", "FLAGS_"+otherArch+"=-gcflags='all=-N -l -dwarf=false'")
		run(t, sources, "cp", "--recursive", "--link", "dist/linux-"+runtime.GOARCH, "bin") // which Go then need not link again
		run(t, sources, "make", "install", "PREFIX="+prefix, noProfile)
		if goInstall {
			installFromURL(t, "file://"+sources, fromURL)
		}
		check(t, errors.Join(os.Rename(filepath.Join(sources, "dist"), dist), os.RemoveAll(sources)))
		run(t, dist, "sha256sum", "--check", "SHA256SUMS")

		t.Run("make install", func(t *testing.T) { runsTheExample(t, serveIn(t, filepath.Join(prefix, "bin")), commit) })
		if goInstall {
			t.Run("go install from a git URL", func(t *testing.T) { runsTheExample(t, serveIn(t, fromURL), commit) })
		}
		t.Run("the package for arm64, emulated", func(t *testing.T) {
			root := t.TempDir()
			run(t, root, "dpkg-deb", "--extract", findPackage(t, dist, "arm64"), ".")
			wantStatic(t, filepath.Join(root, "usr/bin/weir"))
			check(t, os.WriteFile(filepath.Join(root, "weir"), fmt.Appendf(nil, "#!/bin/sh\nexec qemu-aarch64 '%s/usr/bin/weir' \"$@\"\n", root), 0o700))
			runsTheExample(t, serveIn(t, root), commit)
		})
		t.Run("dpkg", func(t *testing.T) { testPackage(t, findPackage(t, dist, runtime.GOARCH), commit) })
	})
}

// installFromURL has go install fetch the module from a repository. It borrows the libraries of the
// machine's module cache, and leaves nothing there. Go compiles the module's own packages anew for each
// version, so the flags ask for as little work as they can.
func installFromURL(t *testing.T, url, bin string) {
	const module = "github.com/weirmq/weir"
	own, borrowed := t.TempDir(), goEnv(t, "GOMODCACHE")
	for _, dir := range []string{"github.com", "cache/download/github.com", "cache/download", "."} {
		entries, err := os.ReadDir(filepath.Join(borrowed, dir))
		check(t, errors.Join(err, os.MkdirAll(filepath.Join(own, dir), 0o700)))
		for _, entry := range entries {
			if name := entry.Name(); name != "github.com" && name != "cache" && name != "weirmq" {
				check(t, os.Symlink(filepath.Join(borrowed, dir, name), filepath.Join(own, dir, name)))
			}
		}
	}
	shell{t, bin, []string{
		"GOBIN=" + bin, "GOGC=400", "GOMODCACHE=" + own, "GOPROXY=off", "GOSUMDB=off", "GOPRIVATE=" + module,
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url." + url + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
	}}.run("go", "install", "-modcacherw", "-gcflags="+module+"/...=-N -l -dwarf=false", "-ldflags=-w", module+"/cmd/weir@latest")
}

func findPackage(t *testing.T, dist, arch string) string {
	debs, err := filepath.Glob(filepath.Join(dist, "weir_0~*_"+arch+".deb"))
	if len(debs) != 1 {
		t.Fatalf("the packages for %s are %q (%v)", arch, debs, err)
	}
	return debs[0]
}

func wantStatic(t *testing.T, path string) {
	binary, err := elf.Open(path)
	check(t, err)
	if binary.Section(".interp") != nil {
		t.Errorf("%s is not static", path)
	}
	check(t, binary.Close())
}

// testPackage installs over the sandbox's view of the system, and starts the unit's command as the unit's user.
func testPackage(t *testing.T, deb, commit string) {
	for _, dir := range []string{"/etc", "/var", "/usr", "/lib"} {
		if _, err := os.Readlink(dir); err == nil { // it leads into /usr
			continue
		}
		upper, work := "/run/upper"+dir, "/run/work"+dir
		check(t, errors.Join(os.MkdirAll(upper, 0o755), os.MkdirAll(work, 0o755)))
		check(t, syscall.Mount("overlay", dir, "overlay", 0, "lowerdir="+dir+",upperdir="+upper+",workdir="+work))
	}
	run(t, "/", "dpkg", "--install", deb)
	wantStatic(t, "/usr/bin/weir")
	read(t, regexp.MustCompile(`/usr/share/doc/\S+`).FindString(read(t, "weir.toml")))
	if kept := run(t, "/", "dpkg-query", "--show", "--showformat=${Conffiles}", "weir"); !strings.Contains(kept, "/etc/weir/weir.toml") {
		t.Errorf("an upgrade would keep only %q", kept)
	}

	const unit = "/lib/systemd/system/weir.service"
	setting := func(key string) string {
		return regexp.MustCompile(`(?m)^` + key + `=(.*)`).FindStringSubmatch(read(t, unit))[1]
	}
	account, err := user.Lookup(setting("User"))
	check(t, err)
	uid, uidErr := strconv.Atoi(account.Uid)
	gid, gidErr := strconv.Atoi(account.Gid)
	check(t, errors.Join(uidErr, gidErr))
	words := strings.Fields(setting("ExecStart"))
	serve := weirproc.Command{Binary: words[0], Args: words[1:], Dir: setting("WorkingDirectory"), User: &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}
	runsTheExample(t, serve, commit, "WEIR_DATA=/var/lib/weir")

	if complaints := run(t, "/", "systemd-analyze", "verify", "--man=no", unit); strings.Contains(complaints, "weir.service:") {
		t.Errorf("systemd says of the unit:\n%s", complaints)
	}
	run(t, "/", "systemd-analyze", "security", "--offline=true", "--threshold=25", unit)
}
