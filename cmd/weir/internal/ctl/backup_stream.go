package ctl

import (
	"context"
	"fmt"
	"io"
	"os"

	"golang.org/x/term"
)

// streamBackup writes the broker's archive to standard output, and checks its checksums as it
// passes. Unlike a directory, it is not replayed.
func (c *ctl) streamBackup(ctx context.Context) error {
	file, isFile := c.Stdout.(*os.File)
	switch {
	case isFile && term.IsTerminal(int(file.Fd())):
		return wrongCall("standard output is a terminal, and a backup is a tar archive: redirect it to a file or a pipe")
	case c.json:
		return wrongCall("--json does not go with -, since standard output is the archive")
	}
	total, err := c.receive(ctx, c.Stdout, func(_ string, content io.Reader) error {
		_, err := io.Copy(io.Discard, content)
		return err
	})
	if err == nil && isFile {
		err = syncIfRegular(file)
	}
	if err != nil {
		return fmt.Errorf("no backup was made, so discard what was written: %w", err)
	}
	c.remark("wrote %s as a tar archive, whose checksums match; unpack it into an empty directory to restore it", size(total))
	return nil
}

func syncIfRegular(file *os.File) error {
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return err
	}
	return file.Sync()
}
