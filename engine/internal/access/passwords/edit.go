package passwords

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strings"
	"syscall"

	"github.com/weirmq/weir/engine/internal/base/charset"
	"github.com/weirmq/weir/engine/internal/base/lines"
)

// Set adds a user to a file or changes the password, and reports whether it has added.
func Set(file, user string, password []byte, scheme string) (added bool, err error) {
	if err := CheckUser(user); err != nil {
		return false, err
	}
	if len(password) == 0 {
		return false, errors.New("the password is empty")
	}
	hash, err := NewHash(scheme, password)
	if err != nil {
		return false, err
	}
	existed, err := Edit(file, user, hash)
	return !existed, err
}

// Delete removes a user, who must be in the file.
func Delete(file, user string) error {
	existed, err := Edit(file, user, "")
	if err == nil && !existed {
		return fmt.Errorf("%s has no user %q", file, user)
	}
	return err
}

// CheckUser returns why a name cannot stand in a password file.
func CheckUser(user string) error {
	parsed, err := lines.Split("", []byte(user))
	if err != nil || len(parsed) != 1 || parsed[0].Text != user || user == "" || strings.Contains(user, ":") {
		return fmt.Errorf("%q cannot be a user name: it must be UTF-8 with no colon, control character, leading # or blanks around it", user)
	}
	return nil
}

// Edit gives a user a hash, or with an empty one removes the user, and reports
// whether the user was there. Other lines stay as they are, in UTF-8. The file is
// changed in place, and is created for its owner alone if it does not exist.
func Edit(path, user, hash string) (existed bool, err error) {
	file, err := openToEdit(path, hash != "")
	if err != nil {
		return false, err
	}
	defer func() { err = cmp.Or(err, file.Close()) }()
	stored, err := readLocked(file, syscall.LOCK_EX)
	if err != nil {
		return false, err
	}
	content, err := charset.Decode(stored)
	if err != nil {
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
	if text.Len() == 0 && entry == "" {
		entry = ending // a broker takes an empty file for a half-written one
	}
	return existed, rewrite(file, stored, []byte(text.String()+entry))
}
