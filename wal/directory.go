package wal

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
	dirMode    = 0o700
	fileMode   = 0o600
	nameDigits = 20
)

// directory is a log's directory, locked. The lock is on the directory itself,
// so taking it creates nothing and there is no lock file to delete by mistake.
type directory struct {
	path string // absolute
	file *os.File
}

// SegmentName returns the name of a segment's file in the log's directory.
func SegmentName(id uint64) string { return fmt.Sprintf("%0*d", nameDigits, id) }

// ParseSegmentName is the inverse of [SegmentName]. It reports false for any other name.
func ParseSegmentName(name string) (id uint64, ok bool) {
	id, err := strconv.ParseUint(name, 10, 64)
	if err != nil || id == 0 || len(name) != nameDigits {
		return 0, false
	}
	return id, true
}

func segmentPath(dir string, id uint64) string { return filepath.Join(dir, SegmentName(id)) }

// Lock takes the lock of a log's open directory without waiting, for a tool that works
// on the files. [Open] holds it exclusively and [Inspect] shared. The error for a lock
// that is held against the caller wraps [ErrLocked].
//
// A second call changes the kind of lock. If that fails, the first may have been lost.
func Lock(dir *os.File, exclusive bool) error {
	how := unix.LOCK_SH
	if exclusive {
		how = unix.LOCK_EX
	}
	switch err := unix.Flock(int(dir.Fd()), how|unix.LOCK_NB); {
	case errors.Is(err, unix.EWOULDBLOCK):
		return fmt.Errorf("%s: %w: stop the process that has it open, or use another directory", dir.Name(), ErrLocked)
	case err != nil:
		return fmt.Errorf("cannot lock %s: %w", dir.Name(), err)
	}
	return nil
}

// Unlock releases what [Lock] took. Closing the directory is not enough while a child
// that has forked, but not yet executed its program, shares the descriptor.
func Unlock(dir *os.File) {
	_ = unix.Flock(int(dir.Fd()), unix.LOCK_UN) // it fails only if dir is closed
}

func lockDirectory(path string, exclusive bool) (*directory, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, fmt.Errorf("cannot use the log directory: %w; name a directory that this user may read and write", err)
	}
	if err := Lock(file, exclusive); err != nil {
		_ = file.Close()
		return nil, err
	}
	return &directory{path: path, file: file}, nil
}

func (d *directory) unlock() {
	Unlock(d.file)
	_ = d.file.Close()
}

func (d *directory) sync() error { return d.file.Sync() }

// checkWritable finds out now what would otherwise end the log at its next segment.
func (d *directory) checkWritable() error {
	if err := unix.Faccessat(unix.AT_FDCWD, d.path, unix.W_OK|unix.X_OK, unix.AT_EACCESS); err != nil {
		return fmt.Errorf("cannot write to the log directory %s: %w; let this user write there, or use another directory", d.path, err)
	}
	return nil
}

// listSegments lists the segment files, oldest first.
func listSegments(dir string) ([]Segment, error) {
	ids, err := listSegmentIDs(dir)
	if err != nil {
		return nil, err
	}
	var segments []Segment
	for _, id := range ids {
		segment, err := statSegment(dir, id)
		if err != nil {
			return nil, err
		}
		segments = append(segments, segment)
	}
	return segments, nil
}

// listSegmentIDs goes by the names alone, which saves a system call for each.
func listSegmentIDs(dir string) (ids []uint64, err error) {
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("cannot list the log directory: %w", err)
	}
	for _, file := range files {
		name := file.Name()
		if len(name) < nameDigits {
			continue
		}
		id, ok := ParseSegmentName(name[:nameDigits])
		if !ok {
			continue
		}
		switch name[nameDigits:] {
		case "":
			ids = append(ids, id)
		case ".START", ".END":
			// tidwall/wal would delete every segment before or after it.
			return nil, fmt.Errorf("%s is not part of this log, and its name is reserved: move it out of the directory", filepath.Join(dir, name))
		}
	}
	return ids, nil
}

func statSegment(dir string, id uint64) (Segment, error) {
	path := segmentPath(dir, id)
	info, err := os.Stat(path)
	if err != nil {
		return Segment{}, fmt.Errorf("cannot read a segment: %w", err)
	}
	if !info.Mode().IsRegular() || info.Size() > maxSegmentSize+maxEntrySize {
		return Segment{}, fmt.Errorf("%s is named like a segment but cannot be one: move it out of the directory", path)
	}
	return Segment{ID: id, Size: info.Size()}, nil
}

func isMissing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// makeDirectory creates path and its missing parents, durably.
func makeDirectory(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(path)
	if err := makeDirectory(parent); err != nil {
		return err
	}
	if err := os.Mkdir(path, dirMode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	file, err := os.Open(parent)
	if err != nil {
		return err
	}
	return syncAndClose(file)
}

// replace gives a file these contents, durably and in one step.
func (d *directory) replace(path string, data []byte) error {
	draft := path + ".tmp"
	if err := writeSynced(draft, data); err != nil {
		_ = os.Remove(draft) // it only takes room
		return err
	}
	if err := os.Rename(draft, path); err != nil {
		return err
	}
	return d.sync()
}

// writeSynced writes a file that is durable, all but its name.
func writeSynced(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, fileMode)
	if err != nil {
		return err
	}
	if _, err := file.Write(data); err != nil {
		_ = file.Close()
		return err
	}
	return syncAndClose(file)
}

func syncAndClose(file *os.File) error {
	if err := file.Sync(); err != nil {
		_ = file.Close()
		return err
	}
	return file.Close()
}

// readSegment reads a whole segment, into buffer if it fits.
func readSegment(dir string, s Segment, buffer []byte) ([]byte, error) {
	file, err := os.Open(segmentPath(dir, s.ID))
	if err != nil {
		return nil, fmt.Errorf("cannot read a segment: %w", err)
	}
	defer func() { _ = file.Close() }()
	buffer = sized(buffer, int(s.Size))
	if _, err := file.ReadAt(buffer, 0); err != nil {
		return nil, fmt.Errorf("cannot read the %d bytes of %s: %w", s.Size, file.Name(), err)
	}
	return buffer, nil
}
