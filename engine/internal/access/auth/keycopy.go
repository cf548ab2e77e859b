package auth

// The copy of an issuer's keys that lets a broker start during the issuer's outage. Its file has
//
//	the SHA-256 of all that follows, in hex, and a line break
//	the SHA-256 of the URL, which may hold a secret, in hex; a space; the Unix second of the fetch; a line break
//	the answer as it came

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"time"
)

const (
	// keyCopyName is the file's name in the data directory.
	keyCopyName = "jwks.cache"
	// maxCopyAge outlasts any outage, and keeps a disk that has lain idle from bringing back withdrawn keys.
	maxCopyAge = 7 * 24 * time.Hour
	// renewCopyAfter is how often an answer that has not changed is written again, for its time.
	renewCopyAfter = time.Hour
	maxCopyHeader  = 256
)

// A keyCopy belongs to the goroutine that fetches. With no dir it keeps nothing.
type keyCopy struct {
	dir, url string
	logger   *slog.Logger
	// written stands for the answer that was last written, at writtenAt.
	written   digest
	writtenAt time.Time
	failing   bool
}

func (c *keyCopy) path() string { return filepath.Join(c.dir, keyCopyName) }

func sumLine(content []byte) []byte { return fmt.Appendf(nil, "%x\n", sha256.Sum256(content)) }

func (c *keyCopy) urlPrefix() []byte { return fmt.Appendf(nil, "%x ", sha256.Sum256([]byte(c.url))) }

// load returns nil if there is no copy that may be used.
func (c *keyCopy) load(algorithm string) *keyRing {
	if c.dir == "" {
		return nil
	}
	ring, err := c.read(algorithm)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		c.logger.Warn("the saved keys of auth.jwt.jwks_url are ignored", "file", c.path(), "cause", err.Error())
	}
	return ring
}

func (c *keyCopy) read(algorithm string) (*keyRing, error) {
	file, err := os.Open(c.path())
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // only read
	content, err := io.ReadAll(io.LimitReader(file, maxCopyHeader+maxKeySetBytes))
	if err != nil {
		return nil, err
	}
	_, summed, _ := bytes.Cut(content, []byte("\n"))
	if !bytes.HasPrefix(content, sumLine(summed)) {
		return nil, errors.New("the file is damaged")
	}
	header, answer, _ := bytes.Cut(summed, []byte("\n"))
	stamp, isOurs := bytes.CutPrefix(header, c.urlPrefix())
	if !isOurs {
		return nil, errors.New("they are from another URL")
	}
	second, _ := strconv.ParseInt(string(stamp), 10, 64) // 0 is too old
	fetchedAt := time.Unix(second, 0)
	if time.Since(fetchedAt).Abs() > maxCopyAge {
		return nil, fmt.Errorf("they were fetched at %s, which is more than %d days from now", fetchedAt.UTC().Format(time.RFC3339), maxCopyAge/(24*time.Hour))
	}
	return fetchedRing(algorithm, answer, fetchedAt)
}

// save replaces the copy. If it cannot, it removes one that may have a key which has been withdrawn.
func (c *keyCopy) save(answer []byte, fetchedAt time.Time) {
	sum := sha256.Sum256(answer)
	if c.dir == "" || sum == c.written && fetchedAt.Sub(c.writtenAt) < renewCopyAfter {
		return
	}
	summed := fmt.Appendf(c.urlPrefix(), "%d\n%s", fetchedAt.Unix(), answer)
	err := c.replace(append(sumLine(summed), summed...))
	if err == nil {
		c.written, c.writtenAt, c.failing = sum, fetchedAt, false
		return
	}
	if sum != c.written {
		c.written = digest{}
		if removeErr := os.Remove(c.path()); !errors.Is(removeErr, fs.ErrNotExist) {
			err = errors.Join(err, cmp.Or(removeErr, c.syncDir()))
		}
	}
	if !c.failing {
		c.logger.Warn("the keys of auth.jwt.jwks_url cannot be saved, so a start during an outage may lack them", "cause", err.Error())
	}
	c.failing = true
}

func (c *keyCopy) replace(content []byte) error {
	draft, err := os.OpenFile(c.path()+".tmp", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = draft.Write(content)
	if err := cmp.Or(err, draft.Sync(), draft.Close()); err != nil {
		_ = os.Remove(draft.Name()) // it only takes room
		return err
	}
	return cmp.Or(os.Rename(draft.Name(), c.path()), c.syncDir())
}

func (c *keyCopy) syncDir() error {
	dir, err := os.Open(c.dir)
	if err != nil {
		return err
	}
	return cmp.Or(dir.Sync(), dir.Close())
}
