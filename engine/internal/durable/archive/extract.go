package archive

import (
	"archive/tar"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/datadir"
	"github.com/weirmq/weir/wal"
)

// Read takes a store's files of size bytes in all, then their checksums, and nothing else. It gives each file to save,
// which must read it to its end. The checksums come last, and only if they hold.
func Read(r io.Reader, size int64, save func(name string, content io.Reader) error) error {
	files := tar.NewReader(r)
	var sums strings.Builder
	for {
		header, err := files.Next()
		switch {
		case errors.Is(err, io.EOF):
			return io.ErrUnexpectedEOF
		case err != nil:
			return err
		case header.Typeflag == tar.TypeReg && header.Name == api.BackupChecksumFile:
			given, err := io.ReadAll(io.LimitReader(files, int64(sums.Len())+1))
			if err != nil {
				return err
			}
			if string(given) != sums.String() || size != 0 {
				return errors.New("what arrived does not match the broker's checksums")
			}
			if _, err := files.Next(); !errors.Is(err, io.EOF) {
				return cmp.Or(err, errors.New("the archive goes on after its checksums"))
			}
			return save(api.BackupChecksumFile, strings.NewReader(sums.String()))
		case header.Typeflag != tar.TypeReg || !isStoreFile(header.Name) || header.Size > size:
			return fmt.Errorf("the archive holds %.60q, which is not a segment that was announced", header.Name)
		}
		sum := sha256.New()
		if err := save(header.Name, io.TeeReader(files, sum)); err != nil {
			return err
		}
		size -= header.Size
		fmt.Fprintf(&sums, "%x  %s\n", sum.Sum(nil), header.Name)
	}
}

func isStoreFile(name string) bool {
	return name == checkpoint.FileName || name == wal.EndFile || datadir.IsSegment(name)
}

// Extract writes the store's files from an archive into an empty directory, and syncs them. size is
// what Write announced. After an error the directory holds part of a store, which must not be used.
func Extract(r io.Reader, size int64, dir string) error {
	return Read(r, size, func(name string, content io.Reader) error {
		if name == api.BackupChecksumFile {
			return datadir.Sync(dir)
		}
		file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, datadir.FileMode)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		return cmp.Or(err, file.Sync(), file.Close())
	})
}
