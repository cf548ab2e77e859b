package packaging

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"flag"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/weirmq/weir/tools/internal/weirproc"
)

// sandboxVariable is set in the process that runs a test within its sandbox.
const sandboxVariable = "PACKAGING_TEST_SANDBOX"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	check(t, err)
	return string(content)
}

// unavailable skips a test, except in CI.
func unavailable(t *testing.T, why string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal(why)
	}
	t.Skip(why)
}

func need(t *testing.T, programs ...string) {
	t.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			unavailable(t, program+" is not installed; .ci/run installs it")
		}
	}
}

// A shell is where commands run: a directory, and variables beside the test's own.
type shell struct {
	t           *testing.T
	dir         string
	environment []string
}

// password is the first line on the input of every command.
const password = "a secret"

func (s shell) try(program string, args ...string) (string, error) {
	command := exec.CommandContext(s.t.Context(), program, args...)
	command.Dir, command.Stdin = s.dir, strings.NewReader(password+"\n")
	// The make that runs the tests, or a hook of git's, must not steer these.
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "MAKE") || strings.HasPrefix(v, "GIT_") || strings.HasPrefix(v, "WEIR_")
	})
	command.Env = slices.Concat(inherited, s.environment)
	output, err := command.CombinedOutput()
	return string(output), err
}

func (s shell) run(program string, args ...string) string {
	s.t.Helper()
	output, err := s.try(program, args...)
	if err != nil {
		s.t.Fatalf("%s %q: %v\n%s", program, args, err, output)
	}
	return output
}

// line runs a line as a user would type it.
func (s shell) line(line string) string {
	s.t.Helper()
	return s.run("bash", "-o", "pipefail", "-c", line)
}

func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	return shell{t: t, dir: dir}.run(program, args...)
}

func goEnv(t *testing.T, name string) string {
	t.Helper()
	return strings.TrimSpace(run(t, ".", "go", "env", name))
}

// launch starts a program that ends with the test at the latest.
func launch(t *testing.T, command weirproc.Command) *weirproc.Process {
	t.Helper()
	process, err := command.Launch()
	check(t, err)
	t.Cleanup(func() {
		if process.Kill(); t.Failed() {
			output := process.Output()
			t.Logf("%s wrote:\n%s", command.Binary, output[max(0, len(output)-1500):])
		}
	})
	return process
}

func awaitOutput(t *testing.T, process *weirproc.Process, text string) {
	t.Helper()
	if _, err := process.AwaitLine(func(line string) bool { return strings.Contains(line, text) }, weirproc.Patience); err != nil {
		t.Fatalf("waiting for %q: %v", text, err)
	}
}

func eventually(t *testing.T, attempt func() error) {
	t.Helper()
	deadline := time.Now().Add(weirproc.Patience)
	for err := attempt(); err != nil; err = attempt() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// inSandbox runs a top-level test in a process with its own network, mounts and processes. There it may
// use the real ports, reaches nothing outside, and leaves nothing running or mounted.
func inSandbox(t *testing.T, test func()) {
	if os.Getenv(sandboxVariable) != "" {
		check(t, syscall.Mount("tmpfs", "/run", "tmpfs", 0, ""))
		run(t, "/", "ip", "link", "set", "lo", "up")
		test()
		return
	}
	t.Parallel()
	need(t, "unshare", "ip", "bash", "git", "make")
	unshare := []string{"--net", "--mount", "--pid", "--mount-proc", "--kill-child"}
	if output, err := (shell{t: t}).try("unshare", append(unshare, "true")...); err != nil {
		unavailable(t, "making namespaces needs root: "+output)
	}
	run(t, ".", "go", "mod", "download")
	self, err := os.Executable()
	check(t, err)
	runtime.LockOSThread() // Pdeathsig watches the thread
	defer runtime.UnlockOSThread()
	_, subtests, _ := strings.Cut(flag.Lookup("test.run").Value.String(), "/")
	child := exec.CommandContext(t.Context(), "unshare", append(unshare, self, "-test.v", "-test.parallel=6", "-test.timeout=11m", "-test.run=^"+t.Name()+"$/"+subtests)...)
	child.Env, child.SysProcAttr = append(os.Environ(), sandboxVariable+"=1"), &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	output, err := child.CombinedOutput()
	t.Logf("%s", output)
	check(t, err)
}

// clone commits the sources as they are now to a new repository, and clones that.
func clone(t *testing.T) (dir, commit string) {
	t.Helper()
	origin, dir := t.TempDir(), t.TempDir()
	sources, err := filepath.Abs("../..")
	check(t, err)
	run(t, origin, "git", "init", "--quiet")
	run(t, origin, "git", "--work-tree", sources, "add", "--all")
	run(t, origin, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false", "commit", "--quiet", "-m", "sources")
	run(t, dir, "git", "clone", "--quiet", "file://"+origin, ".")
	return dir, run(t, dir, "git", "rev-parse", "HEAD")[:12]
}

func wantCommit(t *testing.T, version, commit string) {
	t.Helper()
	if !strings.Contains(version, "commit "+commit+")") {
		t.Errorf("got %q, want the commit %s", version, commit)
	}
}

// writeCertificate makes server.crt and server.key for localhost, and returns a pool that trusts them.
func writeCertificate(t *testing.T, dir string) *x509.CertPool {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	template := &x509.Certificate{DNSNames: []string{"localhost"}, IPAddresses: []net.IP{{127, 0, 0, 1}}, NotAfter: time.Now().AddDate(1, 0, 0)}
	template.Subject.CommonName = "localhost"
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	private, keyErr := x509.MarshalPKCS8PrivateKey(key)
	check(t, errors.Join(err, keyErr))
	for name, block := range map[string]*pem.Block{"server.crt": {Type: "CERTIFICATE", Bytes: certificate}, "server.key": {Type: "PRIVATE KEY", Bytes: private}} {
		check(t, os.WriteFile(filepath.Join(dir, name), pem.EncodeToMemory(block), 0o600))
	}
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM([]byte(read(t, filepath.Join(dir, "server.crt"))))
	return pool
}
