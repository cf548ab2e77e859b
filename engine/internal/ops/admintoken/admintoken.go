// Package admintoken knows the admin API's bearer tokens and their roles.
//
// The first token is admin.token, from the settings or else from a file in the data directory,
// which only a broker that holds the directory writes. A [Set] owns the named tokens, of which
// it has only hashes, and hands each change to its Store before that takes effect. No error
// shows a token or a hash.
package admintoken

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/weirmq/weir/engine/internal/base/charset"
)

const (
	tokenFile = "admin.token"
	// minTokenLength is in characters. Nothing else slows down whoever guesses.
	minTokenLength = 16
)

// Clean takes off what an editor or a shell has put around a token.
func Clean(text string) string {
	if decoded, err := charset.Decode([]byte(text)); err == nil {
		text = string(decoded)
	}
	return strings.TrimSpace(text)
}

// checkToken returns why a clean token cannot be used, without showing it.
func checkToken(token string) error {
	switch {
	case !utf8.ValidString(token) || strings.ContainsFunc(token, unicode.IsControl):
		return errors.New("the token is not one line of UTF-8 text")
	case utf8.RuneCountInString(token) < minTokenLength:
		return fmt.Errorf("the token could be guessed: it needs at least %d characters, as from openssl rand -hex 16", minTokenLength)
	}
	return nil
}

// Check returns why the token that a start would use is no good: the configured one, or
// else the one kept in dir. dir is empty for a broker without a disk.
func Check(configured, dir string) error {
	if configured != "" {
		return checkToken(Clean(configured))
	}
	if dir == "" {
		return nil
	}
	_, err := readToken(filepath.Join(dir, tokenFile))
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
		return nil // a fault of the data directory, which the start reports
	}
	return err
}

// readToken returns the token in a file, or "" if the file is empty or missing.
func readToken(path string) (string, error) {
	content, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	token := Clean(string(content))
	if err := checkToken(token); token != "" && err != nil {
		return "", fmt.Errorf("%s: %w; or empty the file, and the next start makes one", path, err)
	}
	return token, nil
}

// Keep returns the token kept in a data directory, and makes one if there is none yet.
func Keep(dir string) (string, error) {
	path := filepath.Join(dir, tokenFile)
	if token, err := readToken(path); token != "" || err != nil {
		return token, err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return "", err
	}
	// The mode of a file that another user has provided is that user's to choose.
	if err := file.Chmod(0o600); err != nil && !errors.Is(err, fs.ErrPermission) {
		return "", cmp.Or(err, file.Close())
	}
	token := rand.Text()
	_, err = file.WriteString(token + "\n")
	return token, cmp.Or(err, file.Sync(), file.Close())
}
