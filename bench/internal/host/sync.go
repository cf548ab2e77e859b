//go:build linux

package host

import (
	"errors"
	"os"
	"slices"
	"time"
)

// SyncTime returns the median time to append a small record to a file in a directory and fsync it.
func SyncTime(directory string) (median time.Duration, err error) {
	file, err := os.CreateTemp(directory, "weir-bench-sync-")
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, file.Close(), os.Remove(file.Name())) }()

	record, times := make([]byte, 128), make([]time.Duration, 201)
	for i := range times {
		start := time.Now()
		if _, err := file.Write(record); err != nil {
			return 0, err
		}
		if err := file.Sync(); err != nil {
			return 0, err
		}
		times[i] = time.Since(start)
	}
	slices.Sort(times)
	return times[len(times)/2], nil
}
