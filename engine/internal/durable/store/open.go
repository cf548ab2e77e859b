package store

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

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
	disk, err := wal.Resume(dir, func(segments []wal.Segment) (from wal.Position, err error) {
		if file, err = checkpoint.Open(dir); err != nil {
			return from, err
		}
		if r, err = Recover(file, opts, func(damage error) error { return fmt.Errorf("%s: %w", filepath.Join(dir, checkpoint.FileName), damage) }); err != nil {
			return from, err
		}
		if damage := CheckSegments(dir, segments, r.Catalog()); len(damage) > 0 {
			return from, &damage[0]
		}
		return r.From.Position, nil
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

// CheckSegments reports, oldest first, the segments that are missing or too short for their live
// bodies. segments has those that dir has, in that order too.
func CheckSegments(dir string, segments []wal.Segment, catalog *bodies.Catalog) (found []wal.DamageError) {
	for use := range catalog.Uses() {
		var damage wal.DamageError
		switch i, exists := slices.BinarySearchFunc(segments, use.Segment, func(s wal.Segment, id uint64) int { return cmp.Compare(s.ID, id) }); {
		case !exists:
			damage.Cause = "this segment is gone, and it held stored messages"
		case segments[i].Size < use.Extent:
			damage.Offset = segments[i].Size
			damage.Cause = fmt.Sprintf("its end is missing: the segment has %d bytes, and held messages up to %d", damage.Offset, use.Extent)
		default:
			continue
		}
		damage.File = filepath.Join(dir, wal.SegmentName(use.Segment))
		found = append(found, damage)
	}
	slices.SortFunc(found, func(a, b wal.DamageError) int { return cmp.Compare(a.File, b.File) })
	return found
}

// IsDamage reports whether an error says that stored data is unreadable or missing.
func IsDamage(err error) bool {
	_, inLog := errors.AsType[*wal.DamageError](err)
	_, inFile := errors.AsType[*checkpoint.DamageError](err)
	_, inValue := errors.AsType[*saved.ValueError](err)
	return inLog || inFile || inValue
}
