// A backup must hold the log as of one moment, while commits append to it and compaction
// deletes segments, for as long as a slow client takes to read:
//
//  1. Have the shards log what they have yet to, and hold compaction off.
//  2. Take a checkpoint. Note the segments and their sizes, and hard-link them in a directory of the backup's.
//  3. Let compaction go on, and send each linked segment up to its noted size.
//
// On a file system without hard links, compaction stays held off until all has been sent.

package admin

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/wal"
)

const (
	// linksPattern names the directories that keep a backup's segments from going.
	linksPattern = ".backup-*"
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

// backup streams the log as of one moment: a tar archive of its checkpoint, its end file, its segments
// and then their checksums. Hard links keep the segments, so compaction goes on
// meanwhile. Where they cannot be made, compaction waits instead.
func (a *service) backup(r *request) error {
	defer a.backups.Add(-1)
	if a.backups.Add(1) > maxBackups {
		return statusError{http.StatusTooManyRequests, fmt.Errorf("%d backups are running; wait for one to end", maxBackups)}
	}
	if err := a.Operator.Quiesce(); err != nil {
		return err
	}
	frozen := frozenLog{dir: a.Dir}
	defer frozen.unlink()
	defer frozen.closeCheckpoint()
	var cutShort error
	err := a.Store.Freeze(r.Context(), func(snapshot *checkpoint.Snapshot, segments []wal.Segment) (err error) {
		frozen.checkpoint, frozen.segments = snapshot, segments
		frozen.end, err = wal.EndFileFor(a.Dir, segments)
		if err != nil {
			return err
		}
		if err := frozen.link(); err != nil {
			a.logger.Warn("compaction waits for a backup, which cannot make hard links", "cause", err.Error())
			cutShort = frozen.send(r)
		}
		return nil
	})
	if store.IsOutOfDescriptors(err) {
		return statusError{http.StatusServiceUnavailable, fmt.Errorf("%w; raise the limit on open files and try again", err)}
	}
	if err != nil {
		return err
	}
	if frozen.links != "" {
		cutShort = frozen.send(r)
	}
	if cutShort != nil {
		a.logger.Warn("a backup was cut short", "token", callerOf(r.Request).Name, "remote", r.RemoteAddr, "cause", cutShort.Error())
		panic(http.ErrAbortHandler) // the only way left to say that the answer is not whole
	}
	a.audit(r.Request, "backup", slog.Int64("bytes", frozen.size()))
	return nil
}

// frozenLog is the log as of one moment.
type frozenLog struct {
	dir        string
	checkpoint *checkpoint.Snapshot
	segments   []wal.Segment
	end        []byte // its end file
	links      string // the directory of hard links to the segments, if there is one
}

func (f *frozenLog) closeCheckpoint() {
	if f.checkpoint != nil {
		_ = f.checkpoint.Close() // only read
	}
}

func (f *frozenLog) size() int64 {
	total := int64(len(f.end)) + f.checkpoint.Size()
	for _, segment := range f.segments {
		total += segment.Size
	}
	return total
}

// link makes all of the links, or none.
func (f *frozenLog) link() (err error) {
	f.links, err = os.MkdirTemp(f.dir, linksPattern)
	for i := 0; i < len(f.segments) && err == nil; i++ {
		name := wal.SegmentName(f.segments[i].ID)
		err = os.Link(filepath.Join(f.dir, name), filepath.Join(f.links, name))
	}
	if err != nil {
		f.unlink()
	}
	return err
}

// unlink goes by name, which needs no descriptor. What it leaves, the next start removes.
func (f *frozenLog) unlink() {
	if f.links == "" {
		return
	}
	for _, segment := range f.segments {
		_ = os.Remove(filepath.Join(f.links, wal.SegmentName(segment.ID)))
	}
	_ = os.Remove(f.links)
	f.links = ""
}

func (f *frozenLog) send(r *request) error {
	setContentType(r.w, "application/x-tar")
	r.w.Header().Set(api.BackupBytesHeader, strconv.FormatInt(f.size(), 10))
	archive, now := tar.NewWriter(patientWriter{r}), time.Now()
	var sums bytes.Buffer
	add := func(name string, size int64, content io.WriterTo) error {
		if err := archive.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o600, ModTime: now}); err != nil {
			return err
		}
		sum := sha256.New()
		_, err := content.WriteTo(io.MultiWriter(archive, sum))
		fmt.Fprintf(&sums, "%x  %s\n", sum.Sum(nil), name)
		return err
	}
	if err := add(checkpoint.FileName, f.checkpoint.Size(), f.checkpoint); err != nil {
		return err
	}
	f.closeCheckpoint() // its pages may be needed
	if err := add(wal.EndFile, int64(len(f.end)), bytes.NewReader(f.end)); err != nil {
		return err
	}
	for _, segment := range f.segments {
		path := filepath.Join(cmp.Or(f.links, f.dir), wal.SegmentName(segment.ID))
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		err = add(wal.SegmentName(segment.ID), segment.Size, bufio.NewReader(io.LimitReader(file, segment.Size)))
		_ = file.Close() // only read
		if err != nil {
			return err
		}
		if f.links != "" {
			_ = os.Remove(path) // its room may be needed
		}
	}
	if err := add(api.BackupChecksumFile, int64(sums.Len()), strings.NewReader(sums.String())); err != nil {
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
	allowWritesFor(p.r.w, writeTimeout)
	return p.r.w.Write(b)
}
