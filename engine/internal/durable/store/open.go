package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/weirmq/weir/engine/internal/durable/bodies"
	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/state/saved"
	"github.com/weirmq/weir/wal"
)

// Open recovers a data directory, which it creates if need be. If that is damaged, nothing in it
// is changed, and IsDamage holds for the error.
func Open(dir string, opts Options) (s *Store, err error) {
	var file *checkpoint.File
	var r *Recovery
	defer func() {
		if err != nil && file != nil {
			_ = file.Close() // only read
		}
	}()
	disk, err := wal.Resume(dir, func() (from wal.Position, err error) {
		if file, err = checkpoint.Open(dir); err != nil {
			return from, err
		}
		if r, err = Recover(file, opts, func(damage error) error { return fmt.Errorf("%s: %w", filepath.Join(dir, checkpoint.FileName), damage) }); err != nil {
			return from, err
		}
		return r.From.Position, checkSegments(dir, r.Catalog())
	}, wal.Options{SegmentSize: opts.Space.SegmentSize(), Logger: opts.Logger}, func(item *wal.Replayed) error {
		return r.Replay(item.Place, item.Head, item.Cargo)
	})
	if err != nil && file != nil && !file.Exists() && IsDamage(err) {
		err = fmt.Errorf("%w; without %s, the log is needed from its start", err, checkpoint.FileName)
	}
	if err != nil {
		return nil, err
	}
	s, err = r.Finish(disk, disk.End())
	if err != nil {
		_ = disk.Close() // nothing has been appended
		return nil, &checkpoint.DamageError{File: filepath.Join(dir, checkpoint.FileName), Cause: err.Error()}
	}
	s.keeper.file, s.scrub.cache.dir = file, dir
	return s, nil
}

// checkSegments reports the oldest segment that is missing, or too short for its live bodies.
func checkSegments(dir string, catalog *bodies.Catalog) error {
	var oldest *wal.DamageError
	for use := range catalog.Uses() {
		damage := &wal.DamageError{File: filepath.Join(dir, wal.SegmentName(use.Segment))}
		switch info, err := os.Stat(damage.File); {
		case errors.Is(err, fs.ErrNotExist):
			damage.Cause = "this segment is gone, and it held stored messages"
		case err != nil:
			return err
		case info.Size() < use.Extent:
			damage.Offset, damage.Cause = info.Size(), fmt.Sprintf("its end is missing: the segment has %d bytes, and held messages up to %d", info.Size(), use.Extent)
		default:
			continue
		}
		if oldest == nil || damage.File < oldest.File {
			oldest = damage
		}
	}
	if oldest == nil {
		return nil
	}
	return oldest
}

// IsDamage reports whether an error says that stored data is unreadable or missing.
func IsDamage(err error) bool {
	_, inLog := errors.AsType[*wal.DamageError](err)
	_, inFile := errors.AsType[*checkpoint.DamageError](err)
	_, inValue := errors.AsType[*saved.ValueError](err)
	return inLog || inFile || inValue
}
