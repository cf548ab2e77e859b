// An archive must hold the log as of one moment, while commits append to it and compaction
// deletes segments, for as long as a slow client takes to read:
//
//  1. Hold compaction off.
//  2. Take a checkpoint. Note the segments and their sizes, and hard-link them in a directory of the archive's.
//  3. Let compaction go on, and send each linked segment up to its noted size.
//
// On a file system without hard links, compaction stays held off until all has been sent.

package archive

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/wal"
)

// linksPattern names the directories that keep an archive's segments from going.
const linksPattern = ".backup-*"

// RemoveLinks removes what a Write left in dir that a crash cut short. None may be running.
func RemoveLinks(dir string) {
	entries, _ := os.ReadDir(dir) // whoever uses the directory reports that
	for _, entry := range entries {
		if matched, _ := filepath.Match(linksPattern, entry.Name()); matched {
			_ = os.RemoveAll(filepath.Join(dir, entry.Name())) // it only takes room
		}
	}
}

// Write sends w the store that is open in dir. Before the first byte it calls begin with the size of
// the store's files together, so an error after that call means that the archive is cut short.
func Write(ctx context.Context, w io.Writer, st *store.Store, dir string, logger *slog.Logger, begin func(size int64)) error {
	frozen := frozenLog{dir: dir}
	defer frozen.unlink()
	defer frozen.closeCheckpoint()
	send := func() error {
		begin(frozen.size())
		return frozen.send(w)
	}
	err := st.Freeze(ctx, func(snapshot *checkpoint.Snapshot, segments []wal.Segment) (err error) {
		frozen.checkpoint, frozen.segments = snapshot, segments
		frozen.end, err = wal.EndFileFor(dir, segments)
		if err != nil {
			return err
		}
		if err := frozen.link(); err != nil {
			logger.Warn("compaction waits for a backup, which cannot make hard links", "cause", err.Error())
			return send()
		}
		return nil
	})
	if err != nil || frozen.links == "" {
		return err
	}
	return send()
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

func (f *frozenLog) send(w io.Writer) error {
	archive, now := tar.NewWriter(w), time.Now()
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
