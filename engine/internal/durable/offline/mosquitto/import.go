package mosquitto

import (
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/durable/store"
)

// Options is what an import needs to know beside the file.
type Options struct {
	// Now is the time in Unix milliseconds.
	Now int64
	// MaxExpiry, unless 0, is the ceiling on session expiry, in seconds.
	MaxExpiry uint32
	// Rules are the broker's, or nil, and Ports has those of the listeners on each port.
	Rules *auth.Rules
	Ports map[uint16][]*auth.Rules
	// CheckRetainSource has the report count the retained values that their publishers may
	// no longer write. They are imported in any case.
	CheckRetainSource bool
	// Bridges gives the sessions of Mosquitto's own bridges their ids in Weir.
	Bridges map[string]string
	// Space sets the size of the segments.
	Space store.Space
}

// Import writes what a database holds as a store in dir, which must be empty or not
// exist. It checks the whole database before it writes.
func Import(ctx context.Context, path, dir string, options Options) (*Report, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0) // a pipe would block
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // only read
	report, err := importFile(ctx, file, dir, options)
	if err != nil {
		return nil, fmt.Errorf("cannot import %s: %w", path, err)
	}
	return report, nil
}

func importFile(ctx context.Context, file *os.File, dir string, options Options) (*Report, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	d, err := read(ctx, file, info.Size())
	if err != nil {
		return nil, err
	}
	p, err := makePlan(d, options)
	if err != nil {
		return nil, err
	}
	if files, _ := os.ReadDir(dir); len(files) > 0 { // opening the log reports any other fault
		return nil, fmt.Errorf("%s is not empty", dir)
	}
	if err := store.Build(ctx, dir, p.Space, func(b *store.Builder) error { return p.write(b) }); err != nil {
		return nil, err
	}
	report := p.Report
	report.StoredBytes, err = sizeOf(dir)
	return &report, err
}

func sizeOf(dir string) (size int64, err error) {
	files, err := os.ReadDir(dir)
	for _, file := range files {
		info, err := file.Info()
		if err != nil {
			return 0, err
		}
		size += info.Size()
	}
	return size, err
}
