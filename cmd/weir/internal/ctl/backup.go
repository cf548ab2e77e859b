package ctl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/weirmq/weir/cmd/weir/internal/staging"
	"github.com/weirmq/weir/engine"
	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/wal"
)

// backup is what weir ctl backup --json prints. The broker does not send it.
type backup struct {
	Dir      string `json:"dir"`
	Segments int64  `json:"segments"`
	Bytes    int64  `json:"bytes"`
}

func (c *ctl) backupCommand() *cobra.Command {
	made := command("backup DIR", "Copy the broker's state, as of one moment, into a new or empty directory, or with - to standard output", func(command *cobra.Command, args []string) error {
		if args[0] == "-" {
			return c.streamBackup(command.Context())
		}
		ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
		defer stop()
		context.AfterFunc(ctx, stop) // a second signal ends the process
		result, err := c.backUp(ctx, args[0])
		if err != nil {
			return err
		}
		return present(c, compose(result), func(p *page, b backup) {
			dir := shellWord(b.Dir)
			p.line("backed up %s in %s to %s, synced and verified", size(b.Bytes), counted(b.Segments, "segment"), name(b.Dir))
			p.line("to check it later:  (cd %s && sha256sum -c %s) && weir store verify --data %[1]s", dir, api.BackupChecksumFile)
			p.line("to restore it:      weir serve --data %s   (this writes to it, so keep a copy)", dir)
		})
	})
	made.Example = "  weir ctl backup /backups/monday\n  weir ctl backup - > monday.tar"
	made.ValidArgsFunction = first(cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs))
	return made
}

func shellWord(text string) string {
	if len(offer(nil, text, "")) > 0 {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

func (c *ctl) backUp(ctx context.Context, dir string) (backup, error) {
	to, err := staging.Claim(dir, "backup")
	if err != nil {
		return backup{}, err
	}
	total, segments, err := c.download(ctx, to.Stage())
	damaged := false
	if err == nil {
		damaged, err = verify(to.Stage())
	}
	if ctx.Err() != nil {
		err = errors.New("interrupted")
	}
	if err == nil {
		err = to.Finish()
	}
	if err != nil {
		if left := to.Abandon(); left != nil {
			return backup{}, fmt.Errorf("no backup was made: %w; delete what is left in %s: %w", err, dir, left)
		}
		return backup{}, fmt.Errorf("no backup was made: %w", err)
	}
	if damaged {
		_, _ = fmt.Fprintf(c.Stderr, "warning: some of the broker's stored messages are damaged, and so are their copies; weir store verify --data %s names them\n", shellWord(dir))
	}
	return backup{dir, segments, total}, nil
}

// verify is stricter than a start: the broker sends whole entries only, so what would
// pass for a torn tail is damage. Damaged bodies cost only their own messages, and are no
// reason to go without a backup of the rest.
func verify(dir string) (messagesDamaged bool, err error) {
	var report strings.Builder
	err = engine.VerifyStore(dir, &report)
	if errors.Is(err, engine.ErrMessagesDamaged) {
		messagesDamaged, err = true, nil
	}
	if err == nil && strings.Contains(report.String(), "\ntorn tail") {
		err = errors.New("its end cannot be read")
	}
	if err != nil {
		return false, fmt.Errorf("the copy is true, but the broker's log is not sound: %w", err)
	}
	return messagesDamaged, nil
}

func (c *ctl) download(ctx context.Context, to string) (total, segments int64, err error) {
	total, err = c.receive(ctx, io.Discard, func(name string, content io.Reader) error {
		if _, isSegment := wal.ParseSegmentName(name); isSegment {
			segments++
		}
		return staging.WriteNew(filepath.Join(to, name), content)
	})
	return total, segments, err
}

// A saver takes one file of a backup, and reads it to its end.
type saver func(name string, content io.Reader) error

// receive asks for a backup. It gives the archive's bytes to whole, and its files to save.
func (c *ctl) receive(ctx context.Context, whole io.Writer, save saver) (total int64, err error) {
	response, err := c.open(ctx, request{path: "/backup", slow: true})
	if err != nil {
		return 0, err
	}
	defer func() { _ = response.Body.Close() }()
	total, err = strconv.ParseInt(response.Header.Get(api.BackupBytesHeader), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%s did not answer with a backup", c.address())
	}
	meter := newProgress(c.Stderr, total)
	defer meter.end()
	err = engine.ReadBackup(io.TeeReader(response.Body, whole), total, func(name string, content io.Reader) error {
		if name != api.BackupChecksumFile {
			content = io.TeeReader(content, meter)
		}
		return save(name, content)
	})
	if errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("the copy was cut short after %s of %s: %w", size(meter.done), size(total), err)
	}
	return total, err
}
