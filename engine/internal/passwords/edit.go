package passwords

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/weirmq/weir/engine/internal/lines"
)

// CheckUser returns why a name cannot stand in a password file.
func CheckUser(user string) error {
	parsed, err := lines.Split("", []byte(user))
	if err != nil || len(parsed) != 1 || parsed[0].Text != user || user == "" || strings.Contains(user, ":") {
		return fmt.Errorf("%q cannot be a user name: it must be UTF-8 with no colon, control character, leading # or blanks around it", user)
	}
	return nil
}

// Edit gives a user a hash, or with an empty one removes the user, and reports
// whether the user was there. Other lines stay as they are. The file is replaced
// in one step, and is created for its owner alone if it does not exist.
func Edit(path, user, hash string) (existed bool, err error) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return false, err
	}
	defer func() { err = cmp.Or(err, dir.Close()) }()
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX); err != nil { // against another edit
		return false, &fs.PathError{Op: "lock", Path: dir.Name(), Err: err}
	}
	content, err := os.ReadFile(path)
	if err != nil && (hash == "" || !errors.Is(err, fs.ErrNotExist)) {
		return false, err
	}
	old, err := lines.Split(path, content)
	if err != nil {
		return false, err
	}
	entry, ending := "", "\n"
	if bytes.Contains(content, []byte("\r\n")) {
		ending = "\r\n"
	}
	if hash != "" {
		entry = user + ":" + hash + ending
	}
	var text strings.Builder
	for _, line := range old {
		name, _, ok := split(line)
		switch {
		case line.Text != "" && !ok:
			return false, line.Errorf("a line must be user:hash; is this a password file?")
		case ok && name == user:
			text.WriteString(entry)
			existed, entry = true, ""
		default:
			text.WriteString(line.Raw + ending)
		}
	}
	if !existed && hash == "" {
		return false, nil
	}
	return existed, cmp.Or(replace(path, text.String()+entry), dir.Sync())
}

func replace(path, content string) error {
	temporary, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+"-*")
	if err != nil {
		return err
	}
	if info, statErr := os.Stat(path); statErr == nil {
		err = temporary.Chmod(info.Mode().Perm())
		if owner, ok := info.Sys().(*syscall.Stat_t); ok && err == nil {
			err = temporary.Chown(int(owner.Uid), int(owner.Gid)) // or the broker could no longer read it
		}
	}
	_, writeErr := temporary.WriteString(content)
	if err = cmp.Or(err, writeErr, temporary.Sync(), temporary.Close()); err == nil {
		err = os.Rename(temporary.Name(), path)
	}
	if err != nil {
		_ = os.Remove(temporary.Name()) // the first error is the one to report
	}
	return err
}
