package nodedir

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/weirmq/weir/engine/internal/cluster/member"
	"github.com/weirmq/weir/engine/internal/durable/archive"
	"github.com/weirmq/weir/engine/internal/durable/datadir"
	"github.com/weirmq/weir/wal"
)

const (
	// copyDir is beside the store, since the directory cluster may be on a disk of its own.
	copyDir = member.Dir + ".copy"
	// spareBytes is what a copy leaves free for etcd, which goes on writing.
	spareBytes = 256 << 20
)

func isStore(files datadir.Files) bool {
	return slices.ContainsFunc(files, func(f datadir.File) bool { return f.Name != wal.EndFile })
}

// HasStore reports whether there is a segment or a checkpoint, in any format.
func (d *Dir) HasStore() (bool, error) {
	files, err := datadir.List(d.data)
	return isStore(files), err
}

// Fingerprint is the same for stores whose files are, and empty if there is no store.
func (d *Dir) Fingerprint(ctx context.Context) (string, error) {
	if !datadir.Exists(d.data) {
		return "", nil
	}
	locked, err := datadir.Open(d.data, false)
	if err != nil {
		return "", err
	}
	defer locked.Close()
	if err := locked.RefuseUnfinishedRepair(); err != nil {
		return "", err
	}
	if locked.Has(datadir.MigrationGuard) {
		return "", fmt.Errorf("the migration of %s was interrupted: start a single broker on it once, which finishes that", d.data)
	}
	files, err := datadir.List(d.data)
	if err != nil || !isStore(files) {
		return "", err
	}
	sum := sha256.New()
	for _, f := range files {
		file, err := os.Open(locked.Join(f.Name))
		if err != nil {
			return "", err
		}
		_, _ = fmt.Fprintf(sum, "%s %d\n", f.Name, f.Size) // a hash takes all
		_, err = io.Copy(sum, file)
		if err := errors.Join(err, file.Close(), ctx.Err()); err != nil {
			return "", err
		}
	}
	return hex.EncodeToString(sum.Sum(nil)), nil
}

// ReplaceStore puts the store in an archive, of the size that was announced, in place of the one that is
// there. That one stays until the new one has been checked, unless there is no room for both. The record must
// have NeedsStore, which stays until the end, so that after a crash at any step the node copies again.
func (d *Dir) ReplaceStore(content io.Reader, size int64) error {
	locked, err := datadir.Open(d.data, true)
	if err != nil {
		return err
	}
	defer locked.Close()
	staging := filepath.Join(d.data, copyDir)
	defer func() { _ = os.RemoveAll(staging) }() // the next copy tries again
	removeOld := func() error { return locked.Move(d.data, "") }
	archive.RemoveLinks(d.data)
	return locked.Do(
		func() error { return os.RemoveAll(staging) },
		func() error {
			free, err := datadir.Free(d.data)
			if err != nil || free-spareBytes >= size {
				return err
			}
			return removeOld()
		},
		func() error { return os.Mkdir(staging, datadir.DirMode) },
		func() error { return archive.Extract(content, size, staging) },
		removeOld,
		func() error { return locked.Move(staging, d.data) },
		func() error { return d.Update(func(r *Record) { r.NeedsStore, r.Seed = false, false }) },
	)
}
