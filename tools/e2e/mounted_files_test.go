package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/weirmq/weir/codec"
)

// A mounting provides a file as a container would get it. It returns the path within
// the container, and the one on the host.
type mounting func(t *testing.T, inside, host, content string) (path, source string)

func bind(t *testing.T, source, target string, flags uintptr) {
	t.Helper()
	check(t, unix.Mount(source, target, "", unix.MS_BIND, ""))
	check(t, unix.Mount("", target, "", unix.MS_BIND|unix.MS_REMOUNT|flags, ""))
}

func singleFile(flags, directoryFlags uintptr) mounting {
	return func(t *testing.T, inside, host, content string) (string, string) {
		path, source := filepath.Join(inside, "file"), filepath.Join(host, "file")
		saveFile(t, path, "")
		saveFile(t, source, content)
		bind(t, inside, inside, directoryFlags)
		bind(t, source, path, flags)
		return path, source
	}
}

var mountings = map[string]mounting{
	"a single file":            singleFile(0, 0),
	"in a read-only directory": singleFile(0, unix.MS_RDONLY),
	"in a mount point": func(t *testing.T, inside, host, content string) (string, string) {
		saveFile(t, filepath.Join(host, "file"), content)
		bind(t, host, inside, 0)
		return filepath.Join(inside, "file"), filepath.Join(host, "file")
	},
	"linked as by Kubernetes": func(t *testing.T, inside, host, content string) (string, string) {
		saveFile(t, filepath.Join(host, "file"), content)
		check(t, os.Symlink(host, filepath.Join(inside, "..data")))
		check(t, os.Symlink("..data/file", filepath.Join(inside, "file")))
		return filepath.Join(inside, "file"), filepath.Join(host, "file")
	},
	"linked to none yet": func(t *testing.T, inside, host, content string) (string, string) {
		if content != "" {
			saveFile(t, filepath.Join(host, "file"), content)
		}
		check(t, os.Symlink("../"+filepath.Base(host)+"/file", filepath.Join(inside, "file")))
		return filepath.Join(inside, "file"), filepath.Join(host, "file")
	},
}

func (m mounting) on(t *testing.T, disk, content string) (path, source string) {
	t.Helper()
	inside, err := os.MkdirTemp(disk, "inside")
	check(t, err)
	host, err := os.MkdirTemp(disk, "host")
	check(t, err)
	return m(t, inside, host, content)
}

func textOf(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	check(t, err)
	return string(content)
}

// runAs returns the output and the error of weir, with a password on its input.
func runAs(t *testing.T, user *syscall.Credential, args ...string) (string, error) {
	command := exec.CommandContext(t.Context(), binary, args...)
	command.Stdin, command.SysProcAttr = strings.NewReader("SECRET\n"), &syscall.SysProcAttr{Credential: user}
	output, err := command.CombinedOutput()
	return string(output), err
}

func TestPasswdEditsAFileHoweverItIsMounted(t *testing.T) {
	onSmallDisk(t, func(disk string) {
		for name, mounting := range mountings {
			path, source := mounting.on(t, disk, "# staff\n")
			passwd(t, path, "ann")
			passwd(t, path, "bob")
			passwd(t, path, "ann", "-D")
			if got := textOf(t, source); !strings.HasPrefix(got, "# staff\nbob:$7$") || strings.Count(got, "\n") != 2 {
				t.Errorf("%s: the host has %q", name, got)
			}
			if left, _ := filepath.Glob(filepath.Join(filepath.Dir(path), ".file*")); left != nil {
				t.Errorf("%s: %q is left", name, left)
			}
		}
		path, _ := singleFile(unix.MS_RDONLY, 0).on(t, disk, "")
		if output, err := runAs(t, nil, "passwd", path, "ann"); err == nil || !strings.Contains(output, "mounted read-only") {
			t.Errorf("a read-only mount gives %q", output)
		}
	})
}

func TestAUserDeletedOnTheHostLeavesTheContainer(t *testing.T) {
	onSmallDisk(t, func(disk string) {
		path, source := singleFile(unix.MS_RDONLY, 0).on(t, disk, "")
		passwd(t, source, "ann")
		b := serve(t, "auth.password_file="+path)
		ann := b.dial(as("ann", "first"))
		passwd(t, source, "bob")
		passwd(t, source, "ann", "-D")
		if reason := ann.expect(codec.DISCONNECT).Reason; reason != codec.NotAuthorized {
			t.Errorf("ann is sent away with %v", reason)
		}
		b.dial(as("bob", "second"))
	})
}

func TestPasswdOnAFullDiskChangesNothing(t *testing.T) {
	onSmallDisk(t, func(disk string) {
		path, before := filepath.Join(disk, "users"), "ann:old\n#"+strings.Repeat("-", os.Getpagesize()-20)+"\n"
		saveFile(t, path, before)
		if os.WriteFile(filepath.Join(disk, "filler"), make([]byte, diskSize), 0o600) == nil {
			t.Fatal("the disk is not full")
		}
		if output, err := runAs(t, nil, "passwd", path, "ann"); err == nil || !strings.Contains(output, "no space") || textOf(t, path) != before {
			t.Errorf("got %q, and the file %.100q", output, textOf(t, path))
		}
		passwd(t, path, "ann", "-D")
	})
}

func TestImportFillsAFileHoweverItIsMounted(t *testing.T) {
	onSmallDisk(t, func(disk string) {
		conf := filepath.Join(disk, "mosquitto.conf")
		saveFile(t, conf, "max_inflight_messages 7\n")
		for name, mounting := range mountings {
			path, source := mounting.on(t, disk, "")
			data, err := os.MkdirTemp(disk, "data")
			check(t, err)
			check(t, unix.Mount("tmpfs", data, "tmpfs", 0, ""))
			check(t, os.Mkdir(filepath.Join(data, "lost+found"), 0o700))
			if output, err := runAs(t, nil, "import", "mosquitto", conf, "--data", data, "--out", path); err != nil {
				t.Fatalf("%s: %s", name, output)
			}
			if got := textOf(t, source); !strings.Contains(got, " = 7") {
				t.Errorf("%s: the host has %q", name, got)
			}
		}
	})
}

func TestAnotherUsersFileKeepsItsOwnerAndMode(t *testing.T) {
	t.Parallel()
	if os.Getuid() != 0 {
		unavailable(t, "acting as other users needs root")
	}
	const owner, group = 4001, 4002
	dir := t.TempDir() // which only root may write to
	for _, path := range []string{dir, filepath.Dir(dir)} {
		check(t, os.Chmod(path, 0o711))
	}
	conf := filepath.Join(dir, "mosquitto.conf")
	check(t, os.WriteFile(conf, nil, 0o644))
	for i, test := range []struct {
		user    uint32
		mode    os.FileMode
		command string
		want    string
	}{
		{0, 0o440, "passwd @ ann", "added"},
		{owner, 0o400, "passwd @ ann", "added"},
		{4003, 0o660, "passwd @ ann", "added"},
		{4003, 0o640, "passwd @ ann", "belongs to user 4001 and group 4002 with mode 0640, and this process is user 4003"},
		{4003, 0o660, "import mosquitto " + conf + " --data @.data --out @", "wrote"},
	} {
		path := filepath.Join(dir, fmt.Sprint(i))
		saveFile(t, path, "")
		check(t, os.Mkdir(path+".data", 0o700))
		check(t, os.Chown(path+".data", int(test.user), group))
		check(t, os.Chown(path, owner, group))
		check(t, os.Chmod(path, test.mode))
		output, failure := runAs(t, &syscall.Credential{Uid: test.user, Gid: group}, strings.Fields(strings.ReplaceAll(test.command, "@", path))...)
		info, err := os.Stat(path)
		check(t, err)
		if !strings.Contains(output, test.want) || (failure == nil) != (info.Size() > 0) || info.Mode() != test.mode || info.Sys().(*syscall.Stat_t).Uid != owner {
			t.Errorf("%+v: got %q, and %d bytes with mode %v", test, output, info.Size(), info.Mode())
		}
	}
}
