package main

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const smallDiskBytes = 192 << 20

// giveSmallDisk moves a node that has yet to start to a tmpfs. That is mounted in the namespace of a process which
// ends with its input, so no mount can be left behind. Others reach it through that process's root.
func (c *cluster) giveSmallDisk(n *node) {
	if c.noDisk = os.Mkdir(n.dir, 0o700); c.noDisk != nil {
		return
	}
	for _, attributes := range []*syscall.SysProcAttr{{}, {
		Cloneflags:  syscall.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}} {
		attributes.Unshareflags = syscall.CLONE_NEWNS
		holder := exec.Command("sh", "-c", `exec 2>&1; mount -t tmpfs -o "size=$1" tmpfs "$2" && echo mounted && read -r _`, "sh", fmt.Sprint(smallDiskBytes), n.dir)
		holder.SysProcAttr = attributes
		input, inputErr := holder.StdinPipe()
		output, outputErr := holder.StdoutPipe()
		if c.noDisk = cmp.Or(inputErr, outputErr, holder.Start()); c.noDisk != nil {
			continue
		}
		c.cleanUps = append(c.cleanUps, func() {
			_ = input.Close()
			_ = holder.Wait() // read fails at the end of its input
		})
		if line, _ := bufio.NewReader(output).ReadString('\n'); line != "mounted\n" {
			c.noDisk = errors.New(strings.TrimSpace(line))
			continue
		}
		dir, err := filepath.Abs(n.dir)
		if c.noDisk = err; err == nil {
			c.small, n.dir = n, fmt.Sprintf("/proc/%d/root%s/data", holder.Process.Pid, dir)
		}
		return
	}
}

// fullDisk has another program take all the room, until the node has exited, and once more after a new start.
func (c *cluster) fullDisk() error {
	n := c.small
	if n == nil {
		return skipped{fmt.Errorf("mounting a small file system needs root or user namespaces: %w", c.noDisk)}
	}
	ballast, err := os.Create(filepath.Join(filepath.Dir(n.dir), "ballast"))
	if err != nil {
		return err
	}
	defer func() { _ = ballast.Close() }() // its bytes mean nothing
	c.note("the disk of node %d is filled", n.index)
	c.full = true
	defer func() { c.full = false }()
	for again := range 2 {
		if again > 0 {
			if err := c.start(n); err != nil {
				return err
			}
		}
		err := c.await("the node on the full disk exits", func() bool {
			c.clients.Stir()
			fill(ballast)
			return n.process.HasExited()
		})
		if err != nil {
			return err
		}
		if n != c.suspect && !strings.Contains(n.process.Output(), syscall.ENOSPC.Error()) {
			return fmt.Errorf("node %d has exited, and does not name the full disk: %s", n.index, lastWords(n.process))
		}
		if err := c.reap(1, n); err != nil {
			return err
		}
	}
	c.note("the disk of node %d has room", n.index)
	return cmp.Or(ballast.Truncate(0), c.start(n))
}

// fill has a file take whatever is free on its disk.
func fill(file *os.File) {
	var stat unix.Statfs_t
	if size, err := file.Seek(0, io.SeekEnd); err == nil && unix.Fstatfs(int(file.Fd()), &stat) == nil && stat.Bavail > 0 {
		_ = unix.Fallocate(int(file.Fd()), 0, size, int64(stat.Bavail)*stat.Bsize) // if the node has been quicker, the next call does
	}
}

// flip changes one bit in one of the files that match a pattern, while their node is down.
func flip(pattern string) func(*cluster) error {
	return func(c *cluster) error {
		n, end := cmp.Or(c.suspect, c.victim()), c.kill
		if c.random.IntN(2) == 0 || pattern == "+CHECKPOINT" { // which a young node has only after a stop
			end = c.stop
		}
		c.aim()
		if err := end(n); err != nil {
			return err
		}
		c.suspect = n
		return cmp.Or(c.flipIn(n, pattern), c.start(n), c.wait(c.between(0, time.Second)))
	}
}

// peerAddress is in etcd's files. One with a flipped bit would have the node dial a port or a host that is not the test's.
var peerAddress = regexp.MustCompile(`https://127\.0\.0\.1:\d+`)

// flipIn takes a byte that is not 0, since most of some files is room for later.
func (c *cluster) flipIn(n *node, pattern string) error {
	paths, err := filepath.Glob(filepath.Join(n.dir, pattern))
	if err != nil {
		return err
	}
	c.random.Shuffle(len(paths), func(i, j int) { paths[i], paths[j] = paths[j], paths[i] })
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		content = bytes.TrimRight(content, "\x00")
		for _, address := range peerAddress.FindAll(content, -1) {
			clear(address)
		}
		if !slices.ContainsFunc(content, func(b byte) bool { return b != 0 }) {
			continue
		}
		offset := c.random.IntN(len(content))
		for content[offset] == 0 {
			offset = c.random.IntN(len(content))
		}
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return err
		}
		bit := c.random.IntN(8)
		c.note("bit %d of byte %d of %d is flipped in %s of node %d", bit, offset, len(content), filepath.Base(path), n.index)
		_, err = file.WriteAt([]byte{content[offset] ^ 1<<bit}, int64(offset))
		return cmp.Or(err, file.Close())
	}
	return skipped{fmt.Errorf("a node that was mending itself had nothing in %s", pattern)}
}
