package packaging

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/tools/internal/wire"
)

var headingOrBlock = regexp.MustCompile("(?ms)^#+ ([^\n]*)$|^```(\\w*)\n(.*?)^```$")

// recipes returns the lines of the sh blocks that have a text in them, by their heading.
func recipes(t *testing.T, having string, pages ...string) map[string][]string {
	found, wanted := make(map[string][]string), regexp.MustCompile(having)
	for _, page := range pages {
		var heading string
		for _, match := range headingOrBlock.FindAllStringSubmatch(read(t, page), -1) {
			if match[1] != "" {
				heading = match[1]
			} else if match[2] == "sh" && wanted.MatchString(match[3]) {
				found[heading] = append(found[heading], strings.Split(strings.TrimSpace(match[3]), "\n")...)
			}
		}
	}
	return found
}

func containerRecipes(t *testing.T) map[string][]string {
	pages := []string{"../../README.md"}
	check(t, filepath.WalkDir("../../docs", func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".md") {
			pages = append(pages, path)
		}
		return err
	}))
	return recipes(t, `\b(docker|kubectl) `, pages...)
}

// A site is where a recipe is followed: a clone, and the image that has been built from it.
type site struct {
	sources, commit string
	image           *image
}

// recipeTests has the test of each section that uses docker or kubectl, by its heading.
var recipeTests = map[string]func(*testing.T, site, []string){
	"Container":     testContainer,
	"Settings":      testMountedSettings,
	"Mounted files": testMountedFiles,
	"Compose":       testCompose,
	"Three nodes":   testComposedCluster,
	"Kubernetes":    testKubernetes,
}

func TestEachContainerRecipeHasATest(t *testing.T) {
	if got, want := slices.Sorted(maps.Keys(containerRecipes(t))), slices.Sorted(maps.Keys(recipeTests)); !slices.Equal(got, want) {
		t.Errorf("the docs have recipes under %q, and there are tests for %q", got, want)
	}
}

func TestContainerRecipesRunAsWritten(t *testing.T) {
	need(t, "buildah", "nsenter", "docker-compose", "kubectl", "kube-apiserver", "kube-controller-manager", "etcd")
	inSandbox(t, func() {
		all := containerRecipes(t)
		var s site
		s.sources, s.commit = clone(t)
		s.image = buildImage(t, s.sources, shell{t: t}.words(all["Container"][0])[2:])
		for heading, test := range recipeTests {
			t.Run(heading, func(t *testing.T) {
				t.Parallel()
				test(t, s, all[heading])
			})
		}
	})
}

// A client logs in as its user, or anonymously without one.
type client struct {
	t    *testing.T
	user string
}

func (c client) try(address string, connect *codec.Connect) (*wire.Conn, error) {
	if c.user != "" {
		connect.HasUserName, connect.UserName, connect.HasPassword, connect.Password = true, []byte(c.user), true, []byte(password)
	}
	conn, err := wire.Dial(address, connect)
	if err == nil {
		c.t.Cleanup(conn.Close)
	}
	return conn, err
}

func (c client) dial(address string, connect *codec.Connect) *wire.Conn {
	c.t.Helper()
	conn, err := c.try(address, connect)
	check(c.t, err)
	return conn
}

func (c client) expect(conn *wire.Conn, kind codec.Type, payload string) {
	c.t.Helper()
	if got, err := conn.Read(); err != nil || got.Type != kind || got.Reason.Failed() || string(got.Publish.Payload) != payload {
		c.t.Fatalf("got %+v with error %v, want %v %q", got, err, kind, payload)
	}
}

// leaveMessage publishes to an absent session.
func (c client) leaveMessage(address string) {
	c.t.Helper()
	device := c.dial(address, wire.Persistent(codec.V5, "device"))
	device.Subscribe("orders", 1)
	c.expect(device, codec.SUBACK, "")
	device.Close()
	publisher := c.dial(address, wire.Clean(codec.V5, ""))
	publisher.Publish(&codec.Publish{Topic: []byte("orders"), Payload: []byte("kept"), QoS: 1, ID: 1})
	c.expect(publisher, codec.PUBACK, "")
}

// findMessage receives that message, and leaves it unacknowledged.
func (c client) findMessage(address string) {
	c.t.Helper()
	device := c.dial(address, wire.Persistent(codec.V5, "device"))
	c.expect(device, codec.PUBLISH, "kept")
	device.Close()
}

func (c client) wantRefused(address string) {
	c.t.Helper()
	if _, err := c.try(address, wire.Clean(codec.V5, "")); err == nil || !strings.Contains(err.Error(), "was refused") {
		c.t.Errorf("%q gets %v at %s, and no refusal", c.user, err, address)
	}
}

func shakeHands(address string, trusted *x509.CertPool) error {
	conn, err := tls.Dial("tcp", address, &tls.Config{RootCAs: trusted, ServerName: "localhost"})
	if err != nil {
		return err
	}
	return conn.Close()
}

// survivesAKill also gives the container another address.
func survivesAKill(c *container, user client) {
	c.t.Helper()
	user.leaveMessage(c.address(1883))
	c.stop(syscall.SIGKILL)
	if c.checkHealth() == nil {
		c.t.Error("a broker that has been killed is healthy")
	}
	c.move()
	c.start()
	c.awaitHealthy()
	user.findMessage(c.address(1883))
}

func testContainer(t *testing.T, s site, recipe []string) {
	d := newDocker(t, s.image, s.sources)
	d.follow(recipe)
	c := d.containers["weir"]
	wantCommit(t, c.exec("weir", "version"), s.commit)
	if status := read(t, fmt.Sprintf("/proc/%d/status", c.pid())); !strings.Contains(status, "Uid:\t65532\t65532\t") {
		t.Errorf("the broker runs as\n%s", status)
	}
	client{t: t}.dial(d.published["1883"](), wire.Clean(codec.V5, ""))
	survivesAKill(c, client{t: t})
	c.stop(syscall.SIGTERM)
}

func testMountedSettings(t *testing.T, s site, recipe []string) {
	d := newDocker(t, s.image, t.TempDir())
	conf := filepath.Join(d.dir, "conf")
	check(t, os.Mkdir(conf, 0o755))
	trusted := writeCertificate(t, conf)
	check(t, os.WriteFile(filepath.Join(conf, "weir.toml"), []byte(`listen = ["tls://:8883"]
admin.listen = "127.0.0.1:9000"
auth.allow_anonymous = true
tls = {cert_file = "/etc/weir/server.crt", key_file = "/etc/weir/server.key"}`), 0o600))
	d.line("chown -R 65532 conf")
	d.follow(recipe)
	check(t, shakeHands(d.published["8883"](), trusted))
	if _, err := (client{t: t}).try(d.containers["weir"].address(1883), wire.Clean(codec.V5, "")); err == nil {
		t.Error("the image's default port is open too")
	}
}

func testMountedFiles(t *testing.T, s site, recipe []string) {
	d := newDocker(t, s.image, t.TempDir())
	d.follow(recipe)
	awaitOutput(t, d.containers["weir"].process, "msg=reloaded")
	for _, user := range []string{"alice", "bob"} {
		client{t, user}.dial(d.published["1883"](), wire.Clean(codec.V5, ""))
	}
	client{t: t}.wantRefused(d.published["1883"]())
}

func testCompose(t *testing.T, s site, recipe []string) {
	d := newDocker(t, s.image, s.sources)
	d.follow(recipe)
	client{t: t}.wantRefused(d.published["1883"]())
	survivesAKill(d.containers["weir"], client{t, "alice"})
}

// addAlice has the commands by which the docs add a user.
var addAlice = [][]string{{"weir", "ctl", "roles", "set", "all", "--read", "#", "--write", "#"}, {"weir", "ctl", "users", "add", "alice", "--role", "all"}}

func testComposedCluster(t *testing.T, s site, recipe []string) {
	d := newDocker(t, s.image, s.sources)
	if status := d.follow(recipe); !strings.Contains(status, "weir-3:7883") {
		t.Errorf("the status is\n%s", status)
	}
	for _, command := range addAlice {
		d.containers["weir-1"].exec(command...)
	}
	alice := client{t, "alice"}
	alice.leaveMessage(d.published["1883"]())
	alice.findMessage(d.published["1884"]())

	// When the machine has started again, each container has the address that another had.
	first, second, third := d.containers["weir-1"], d.containers["weir-2"], d.containers["weir-3"]
	for _, c := range d.containers {
		c.stop(syscall.SIGKILL)
	}
	first.host, second.host, third.host = second.host, third.host, first.host
	for name := range d.containers {
		d.start(name)
	}
	for _, c := range d.containers {
		c.awaitHealthy()
	}
	alice.findMessage(d.published["1885"]())
}
