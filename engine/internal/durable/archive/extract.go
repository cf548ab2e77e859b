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

// Extract writes the store's files from an archive into an empty directory, and syncs them. size is
// what Write announced. After an error the directory holds part of a store, which must not be used.
func Extract(r io.Reader, size int64, dir string) error {
	files := tar.NewReader(r)
	var sums strings.Builder
	header, err := files.Next()
	for ; err == nil && header.Name != api.BackupChecksumFile; header, err = files.Next() {
		name := header.Name
		if size -= header.Size; size < 0 || name != checkpoint.FileName && name != wal.EndFile && !datadir.IsSegment(name) {
			return fmt.Errorf("the archive holds %.60q, which is no part of the store that was announced", name)
		}
		sum, err := save(filepath.Join(dir, name), files)
		if err != nil {
			return err
		}
		fmt.Fprintf(&sums, "%x  %s\n", sum, name)
	}
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	if err != nil {
		return err
	}
	switch listed, err := io.ReadAll(io.LimitReader(files, int64(sums.Len())+1)); {
	case err != nil:
		return err
	case size != 0 || string(listed) != sums.String():
		return errors.New("what arrived does not match the sender's checksums")
	}
	return datadir.Sync(dir)
}

// save writes a new file durably, all but its name, and returns its checksum.
func save(path string, content io.Reader) ([]byte, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, datadir.FileMode)
	if err != nil {
		return nil, err
	}
	sum := sha256.New()
	_, err = io.Copy(io.MultiWriter(file, sum), content)
	return sum.Sum(nil), cmp.Or(err, file.Sync(), file.Close())
}
