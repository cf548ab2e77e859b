package admin

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/weirmq/weir/wal"
)

const (
	// linksPattern names the directories that keep a backup's segments from going.
	linksPattern = ".backup-*"
	checksumFile = "SHA256SUMS"
	// maxBackups bounds the descriptors and the dead segments that backups hold.
	maxBackups = 4
)

// removeLinks removes what a backup left behind that a crash cut short.
func removeLinks(dir string) {
	entries, _ := os.ReadDir(dir) // the log has just been opened there
	for _, entry := range entries {
		if matched, _ := filepath.Match(linksPattern, entry.Name()); matched {
			_ = os.RemoveAll(filepath.Join(dir, entry.Name())) // it only takes room
		}
	}
}

func segmentName(s wal.Segment) string { return fmt.Sprintf("%020d", s.ID) }

// backup streams the log as of one moment: a tar archive of its segments and then
// their checksums. Hard links keep the segments, so compaction goes on meanwhile.
func (a *api) backup(r *request) error {
	defer a.backups.Add(-1)
	if a.backups.Add(1) > maxBackups {
		return statusError{http.StatusTooManyRequests, fmt.Errorf("%d backups are running; wait for one to end", maxBackups)}
	}
	var links string
	var segments []wal.Segment
	defer func() { _ = os.RemoveAll(links) }() // or else the next start does
	if err := a.Hub.Quiesce(); err != nil {
		return err
	}
	err := a.Store.Freeze(r.Context(), func(frozen []wal.Segment) (err error) {
		segments = frozen
		links, err = os.MkdirTemp(a.Dir, linksPattern)
		for i := 0; i < len(frozen) && err == nil; i++ {
			err = os.Link(filepath.Join(a.Dir, segmentName(frozen[i])), filepath.Join(links, segmentName(frozen[i])))
		}
		return err
	})
	if err != nil {
		return err
	}
	var total int64
	for _, segment := range segments {
		total += segment.Size
	}
	setContentType(r.w, "application/x-tar")
	r.w.Header().Set("Weir-Backup-Bytes", strconv.FormatInt(total, 10))
	if err := writeArchive(r, links, segments); err != nil {
		a.logger.Warn("a backup was cut short", "remote", r.RemoteAddr, "cause", err.Error())
		panic(http.ErrAbortHandler) // the only way left to say that the answer is not whole
	}
	a.logger.Info("operator action", slog.String("action", "backup"), slog.String("remote", r.RemoteAddr), slog.Int64("bytes", total))
	return nil
}

func writeArchive(r *request, links string, segments []wal.Segment) error {
	archive, now := tar.NewWriter(patientWriter{r}), time.Now()
	add := func(name string, size int64, content io.Reader) error {
		err := archive.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o600, ModTime: now})
		if err == nil {
			_, err = io.CopyN(archive, content, size)
		}
		return err
	}
	var sums bytes.Buffer
	for _, segment := range segments {
		path, sum := filepath.Join(links, segmentName(segment)), sha256.New()
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		err = add(segmentName(segment), segment.Size, io.TeeReader(file, sum))
		_, _ = file.Close(), os.Remove(path) // it has been read, and its room may be needed
		if err != nil {
			return err
		}
		fmt.Fprintf(&sums, "%x  %s\n", sum.Sum(nil), segmentName(segment))
	}
	if err := add(checksumFile, int64(sums.Len()), &sums); err != nil {
		return err
	}
	return archive.Close()
}

// A patientWriter lets an answer take any time, as long as it keeps moving.
type patientWriter struct{ r *request }

func (p patientWriter) Write(b []byte) (int, error) {
	if err := p.r.Context().Err(); err != nil {
		return 0, err
	}
	allow(p.r.w, writeTimeout)
	return p.r.w.Write(b)
}
