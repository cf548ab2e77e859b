// Package inspect verifies, dumps and repairs a data directory that no broker
// has open. docs/storage-format.md describes what it reads and writes.
package inspect

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

const (
	nameDigits = 20
	dirMode    = 0o700
	fileMode   = 0o600
)

// directory is a data directory, under the lock that the log itself uses.
type directory struct {
	path string // absolute
	file *os.File
	// interrupted says that a repair has begun and not finished.
	interrupted bool
	segments    []segment
}

type segment struct {
	name     string
	size     int64
	uid, gid uint32
}

// openDirectory takes the shared lock, which keeps brokers and repairs out and
// lets wal.Inspect in.
func openDirectory(dir string) (*directory, error) {
	if dir == "" {
		return nil, errors.New("the data directory's name is empty")
	}
	path, err := filepath.Abs(dir)
	if err != nil {
		return nil, fmt.Errorf("cannot use the data directory %s: %w", dir, err)
	}
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, fmt.Errorf("cannot use the data directory: %w", err)
	}
	d := &directory{path: path, file: file}
	if err := d.read(); err != nil {
		d.close()
		return nil, err
	}
	return d, nil
}

func (d *directory) read() (err error) {
	if err := d.lock(unix.LOCK_SH); err != nil {
		return err
	}
	if d.segments, err = listSegments(d.path); err != nil {
		return err
	}
	if d.interrupted, err = exists(d.join(guardName)); err == nil && !d.interrupted && len(d.segments) == 0 {
		return fmt.Errorf("%s is not a data directory: it has no log segments", d.path)
	}
	return err
}

// openWhole opens a directory for reading its log.
func openWhole(dir string) (*directory, error) {
	d, err := openDirectory(dir)
	if err == nil && d.interrupted {
		d.close()
		return nil, fmt.Errorf("a repair of %s was interrupted: run weir store repair again to finish it", d.path)
	}
	return d, err
}

func (d *directory) lock(how int) error {
	switch err := unix.Flock(int(d.file.Fd()), how|unix.LOCK_NB); {
	case errors.Is(err, unix.EWOULDBLOCK):
		return d.inUse()
	case err != nil:
		return fmt.Errorf("cannot lock %s: %w", d.path, err)
	}
	return nil
}

func (d *directory) inUse() error {
	return fmt.Errorf("%s is in use: stop the broker or the command that has it open", d.path)
}

func (d *directory) close() {
	// A child that has forked but not yet executed its program shares the descriptor.
	_ = unix.Flock(int(d.file.Fd()), unix.LOCK_UN)
	_ = d.file.Close() // only read
}

func (d *directory) join(name string) string { return filepath.Join(d.path, name) }

func segmentName(id uint64) string { return fmt.Sprintf("%0*d", nameDigits, id) }

// listSegments returns the segments in dir, oldest first and without the guard.
func listSegments(dir string) ([]segment, error) {
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("cannot list the data directory: %w", err)
	}
	var segments []segment
	for _, file := range files {
		name := file.Name()
		if id, err := strconv.ParseUint(name, 10, 64); err != nil || id == 0 || len(name) != nameDigits || name == guardName {
			continue
		}
		var stat unix.Stat_t
		if err := unix.Stat(filepath.Join(dir, name), &stat); err != nil {
			return nil, fmt.Errorf("cannot read the segment %s: %w", filepath.Join(dir, name), err)
		}
		segments = append(segments, segment{name, stat.Size, stat.Uid, stat.Gid})
	}
	return segments, nil
}

func totalSize(segments []segment) (size int64) {
	for _, s := range segments {
		size += s.size
	}
	return size
}

func exists(path string) (bool, error) {
	_, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// syncPath makes a file's contents or a directory's names durable.
func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

func freeSpace(dir string) (int64, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return 0, fmt.Errorf("cannot find out the free space of %s: %w", dir, err)
	}
	return int64(stat.Bavail) * stat.Frsize, nil
}
