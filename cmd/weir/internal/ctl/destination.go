package ctl

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const (
	// guardFile has a name that the log reserves, so no broker opens a directory
	// that holds it. It is made first and removed last.
	guardFile  = "00000000000000000001.START"
	guardText  = "This backup is still being taken, or was cut short. If it was, delete the whole directory.\n"
	stagingDir = "incomplete-backup"
)

// destination is a directory that is becoming a backup. Files gather in a directory
// within it, since it may be a mount point.
type destination struct {
	dir     string
	created bool
	files   []string
}

func (d *destination) staging() string { return filepath.Join(d.dir, stagingDir) }

// claim takes a directory that is empty or does not exist.
func claim(dir string) (*destination, error) {
	dir = filepath.Clean(dir)
	entries, err := os.ReadDir(dir)
	d := &destination{dir: dir, created: errors.Is(err, fs.ErrNotExist)}
	if len(entries) > 0 {
		return nil, fmt.Errorf("%s is not empty; a backup needs a new or empty directory", dir)
	}
	if d.created {
		err = makeDirectory(dir)
	}
	if err == nil {
		err = os.Mkdir(d.staging(), 0o700) // of two backups at once, one fails here
	}
	if err != nil {
		return nil, fmt.Errorf("cannot back up to %s: %w", dir, err)
	}
	if err := cmp.Or(writeFile(filepath.Join(dir, guardFile), strings.NewReader(guardText)), syncDirectory(dir)); err != nil {
		return nil, cmp.Or(err, d.abandon())
	}
	return d, nil
}

func (d *destination) add(name string, content io.Reader) error {
	d.files = append(d.files, name)
	return writeFile(filepath.Join(d.staging(), name), content)
}

// finish moves the files into place, the checksums last, and then takes the guard away.
func (d *destination) finish() error {
	for _, name := range d.files {
		if err := os.Rename(filepath.Join(d.staging(), name), filepath.Join(d.dir, name)); err != nil {
			return err
		}
	}
	if err := cmp.Or(os.Remove(d.staging()), syncDirectory(d.dir)); err != nil {
		return err
	}
	return cmp.Or(os.Remove(filepath.Join(d.dir, guardFile)), syncDirectory(d.dir))
}

// abandon removes what has been written. If that fails, the guard stays.
func (d *destination) abandon() error {
	for _, name := range append(append([]string{stagingDir, checksumFile}, d.files...), guardFile) {
		if err := os.RemoveAll(filepath.Join(d.dir, name)); err != nil {
			return err
		}
	}
	if d.created {
		return os.Remove(d.dir)
	}
	return nil
}

func writeFile(path string, content io.Reader) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return cmp.Or(err, file.Sync(), file.Close())
}

// makeDirectory creates a directory and its missing parents, durably.
func makeDirectory(dir string) error {
	parent := filepath.Dir(dir)
	if _, err := os.Stat(parent); errors.Is(err, fs.ErrNotExist) && parent != dir {
		if err := makeDirectory(parent); err != nil {
			return err
		}
	}
	return cmp.Or(os.Mkdir(dir, 0o700), syncDirectory(parent))
}

func syncDirectory(dir string) error {
	file, err := os.Open(dir)
	if err != nil {
		return err
	}
	return cmp.Or(file.Sync(), file.Close())
}
