package passwords

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/weirmq/weir/engine/internal/base/textfile"
)

// A password file is changed in place, under an exclusive lock that Load respects. A new
// file cannot be renamed over one that is a mount point or lies in a read-only directory.
// And where it can, a container that has the old file mounted would go on seeing that,
// with the users that have been deleted since.

const (
	// lockTimeout is how long an edit or a load waits for another.
	lockTimeout = 10 * time.Second
	lockPoll    = 5 * time.Millisecond
)

// Load reads and parses a password file, never in the middle of an Edit.
func Load(path string) (*File, error) {
	file, err := textfile.Open(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("%w; weir passwd FILE USER makes a password file", err)
	} else if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // it was only read
	content, err := readLocked(file, syscall.LOCK_SH)
	if err != nil {
		return nil, err
	}
	return Parse(path, content)
}

// readLocked locks a file until it is closed, and reads it. It does without a lock on a
// file system that has none.
func readLocked(file *os.File, how int) ([]byte, error) {
	deadline := time.Now().Add(lockTimeout)
	for errors.Is(syscall.Flock(int(file.Fd()), how|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		if time.Now().After(deadline) {
			return nil, fmt.Errorf("%s: another process has kept it locked for %v", file.Name(), lockTimeout)
		}
		time.Sleep(lockPoll)
	}
	return io.ReadAll(file)
}

// openToEdit opens a file for reading and writing, through any symbolic link.
func openToEdit(path string, create bool) (*os.File, error) {
	info, err := os.Stat(path)
	flags := os.O_RDWR
	switch {
	case create && errors.Is(err, fs.ErrNotExist):
		flags |= os.O_CREATE // only then: /tmp and the like refuse it for another user's file
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file; Docker makes a directory where a file that is to be mounted does not exist yet", path)
	}
	file, err := os.OpenFile(path, flags, 0o600)
	// Its owner may change a file that has been made read-only against slips.
	if errors.Is(err, fs.ErrPermission) && info != nil && os.Chmod(path, info.Mode()|0o600) == nil {
		file, err = os.OpenFile(path, flags, 0)
		_ = os.Chmod(path, info.Mode()) // it has just worked
	}
	if errors.Is(err, syscall.EROFS) {
		return nil, fmt.Errorf("%w; it is mounted read-only, so change it where it comes from, such as the host or the Kubernetes Secret", err)
	}
	return file, textfile.Explain(err)
}

// rewrite changes a file's content from old to text. After an error it is as it was, or
// the error says where a copy is. That copy is also what a power cut would leave.
func rewrite(file *os.File, old, text []byte) error {
	dir := filepath.Dir(file.Name())
	saved := saveCopy(dir, "."+filepath.Base(file.Name())+"-*.old", old)
	err := overwrite(file, old, text)
	if err != nil {
		_, undoErr := file.WriteAt(old, 0)
		if cmp.Or(undoErr, file.Truncate(int64(len(old))), file.Sync()) != nil && saved != "" {
			return fmt.Errorf("%w; what the file held is in %s", err, saved)
		}
	}
	if saved != "" {
		err = cmp.Or(err, os.Remove(saved))
	}
	syncDirectory(dir)
	return err
}

// overwrite leaves a valid file after each step: blank lines take the room that a longer
// text needs before any line is touched, and fill what a shorter one leaves.
func overwrite(file *os.File, old, text []byte) error {
	blankLines := func(count int) []byte { return bytes.Repeat([]byte("\n"), max(count, 0)) }
	if _, err := file.WriteAt(blankLines(len(text)-len(old)), int64(len(old))); err != nil {
		return err
	}
	same := 0
	for same < min(len(old), len(text)) && old[same] == text[same] {
		same++
	}
	if _, err := file.WriteAt(append(bytes.Clone(text[same:]), blankLines(len(old)-len(text))...), int64(same)); err != nil {
		return err
	}
	return cmp.Or(file.Truncate(int64(len(text))), file.Sync())
}

// saveCopy returns the path of a private copy of content, or "" if the directory does
// not take one.
func saveCopy(dir, pattern string, content []byte) string {
	file, err := os.CreateTemp(dir, pattern)
	if err != nil {
		return ""
	}
	_, err = file.Write(content)
	if cmp.Or(err, file.Sync(), file.Close()) != nil {
		_ = os.Remove(file.Name()) // the edit does not depend on it
		return ""
	}
	syncDirectory(dir)
	return file.Name()
}

// syncDirectory does what it can: the directory of a mounted file may be closed to us.
func syncDirectory(path string) {
	if dir, err := os.Open(path); err == nil {
		_, _ = dir.Sync(), dir.Close()
	}
}
