package packaging

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/weirmq/weir/tools/internal/weirproc"
)

// An image has been built from the Dockerfile. All its containers share one copy of its files, which
// their user cannot change.
type image struct {
	buildah    []string // the command, with its storage
	copy, root string
	config     imageConfig
}

type imageConfig struct {
	Entrypoint  []string
	Healthcheck struct{ Test []string }
	Volumes     map[string]struct{}
}

// buildImage takes the arguments of docker build. The Go image is a stand-in that has this machine's
// programs and caches mounted, so nothing is fetched, and little is compiled.
func buildImage(t *testing.T, sources string, args []string) *image {
	storage := t.TempDir()
	i := &image{buildah: []string{"buildah", "--root", storage + "/root", "--runroot", storage + "/run", "--storage-driver", "vfs"}}
	buildah := func(args ...string) string {
		t.Helper()
		return strings.TrimSpace(run(t, sources, i.buildah[0], slices.Concat(i.buildah[1:], args)...))
	}
	base := buildah("from", "scratch")
	shell{t: t, dir: buildah("mount", base)}.line("mkdir -p tmp etc/ssl/certs && echo authorities >etc/ssl/certs/ca-certificates.crt")
	settings := []string{"config"}
	for _, variable := range []string{"PATH=/goroot/bin:/usr/bin:/bin", "GOMODCACHE=/modules", "GOCACHE=/cache", "GOPROXY=off", "GOFLAGS=" + os.Getenv("GOFLAGS"), noProfile} {
		settings = append(settings, "--env", variable)
	}
	buildah(append(settings, base)...)
	buildah("commit", "--quiet", base, regexp.MustCompile(`(?m)^FROM (\S+)`).FindStringSubmatch(read(t, "Dockerfile"))[1])

	build := []string{"bud", "--isolation", "chroot", "--pull-never", "--format", "docker", "--iidfile", storage + "/id",
		"-v", goEnv(t, "GOROOT") + ":/goroot:ro", "-v", goEnv(t, "GOMODCACHE") + ":/modules", "-v", goEnv(t, "GOCACHE") + ":/cache"}
	for _, dir := range []string{"/usr", "/bin", "/lib", "/lib64"} {
		if source, err := filepath.EvalSymlinks(dir); err == nil {
			build = append(build, "-v", source+":"+dir+":ro")
		}
	}
	buildah(append(build, args...)...)
	i.copy = buildah("from", "--pull-never", "--dns", "none", strings.TrimPrefix(read(t, storage+"/id"), "sha256:"))
	i.root = buildah("mount", i.copy)
	check(t, json.Unmarshal([]byte(buildah("inspect", "--format", `{{printf "%s" .Config}}`, i.copy)), &struct{ Config *imageConfig }{&i.config}))
	for volume := range i.config.Volumes { // or buildah would put its own over the one that is mounted
		buildah("config", "--volume", volume+"-", i.copy)
	}
	return i
}

// volume returns a named volume in dir. As with Docker, a new one has the owner and mode of the image's directory.
func (i *image) volume(t *testing.T, dir, name, target string) string {
	path := filepath.Join(dir, name)
	if _, err := os.Stat(path); err != nil {
		run(t, "/", "cp", "--archive", filepath.Join(i.root, target), path)
	}
	return path
}

// A container runs the image on a host of a network.
type container struct {
	t       *testing.T
	image   *image
	network *network
	host    netip.Addr
	// options are buildah's, and args follow the entry point.
	options, args []string
	process       *weirproc.Process
}

func (i *image) newContainer(n *network) *container {
	c := &container{t: n.t, image: i, network: n, host: n.addHost()}
	c.mount(n.resolvConf, "/etc/resolv.conf", true)
	return c
}

func (c *container) mount(source, target string, readOnly bool) {
	if readOnly {
		target += ":ro"
	}
	c.options = append(c.options, "-v", source+":"+target)
}

func (c *container) setVariable(name, value string) {
	c.options = append(c.options, "--env", name+"="+value)
}

func (c *container) address(port int) string { return fmt.Sprint(c.host, ":", port) }

// enter returns the arguments with which nsenter runs a command in the container.
func (c *container) enter(command []string) []string {
	return slices.Concat([]string{"--net=/run/netns/" + c.host.String()}, c.image.buildah,
		[]string{"run", "--isolation", "chroot", "--no-hosts"}, c.options, []string{c.image.copy, "--"}, command)
}

func (c *container) start() {
	c.process = launch(c.t, weirproc.Command{Binary: "nsenter", Args: c.enter(slices.Concat(c.image.config.Entrypoint, c.args))})
}

func (c *container) exec(command ...string) string {
	c.t.Helper()
	return run(c.t, "/", "nsenter", c.enter(command)...)
}

func (c *container) checkHealth() error {
	output, err := shell{t: c.t}.try("nsenter", c.enter(c.image.config.Healthcheck.Test[1:])...)
	if err != nil {
		return fmt.Errorf("the health check gives %w: %s", err, output)
	}
	return nil
}

func (c *container) awaitHealthy() {
	c.t.Helper()
	awaitOutput(c.t, c.process, "msg=ready")
	eventually(c.t, c.checkHealth)
}

// pid returns that of the entry point.
func (c *container) pid() int {
	c.t.Helper()
	for pid := range strings.FieldsSeq(run(c.t, "/", "ip", "netns", "pids", c.host.String())) {
		if command, _ := os.ReadFile("/proc/" + pid + "/cmdline"); strings.HasPrefix(string(command), strings.Join(c.image.config.Entrypoint, "\x00")) {
			number, err := strconv.Atoi(pid)
			check(c.t, err)
			return number
		}
	}
	c.t.Fatal("the entry point is not running")
	return 0
}

// stop fails the test unless SIGTERM ends the broker cleanly.
func (c *container) stop(signal syscall.Signal) {
	c.t.Helper()
	check(c.t, syscall.Kill(c.pid(), signal))
	status, err := c.process.Wait()
	if signal == syscall.SIGTERM && status != 0 {
		err = cmp.Or(err, fmt.Errorf("SIGTERM gives the status %d", status))
	}
	check(c.t, err)
}

// move gives a stopped container another address.
func (c *container) move() {
	c.network.removeHost(c.host)
	c.host = c.network.addHost()
}
