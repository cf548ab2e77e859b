//go:build linux

package host

import (
	"fmt"
	"os"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// Describe names the processor, memory and kernel in one line, leaving out what cannot be read.
func Describe() string {
	parts := []string{fmt.Sprintf("%d x %s", runtime.NumCPU(), processorModel())}
	if memory := TotalMemory(); memory > 0 {
		parts = append(parts, fmt.Sprintf("%.1f GiB", float64(memory)/(1<<30)))
	}
	var kernel unix.Utsname
	if unix.Uname(&kernel) == nil {
		parts = append(parts, "Linux "+unix.ByteSliceToString(kernel.Release[:]))
	}
	return strings.Join(parts, ", ")
}

func processorModel() string {
	if info, err := os.ReadFile("/proc/cpuinfo"); err == nil {
		for line := range strings.Lines(string(info)) {
			if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == "model name" {
				return strings.TrimSpace(value)
			}
		}
	}
	return runtime.GOARCH
}

// InMemory reports whether a directory is on a file system where a sync costs nothing.
func InMemory(directory string) (bool, error) {
	var fileSystem unix.Statfs_t
	if err := unix.Statfs(directory, &fileSystem); err != nil {
		return false, fmt.Errorf("examine %s: %w", directory, err)
	}
	kind := uint32(fileSystem.Type)
	return kind == unix.TMPFS_MAGIC || kind == unix.RAMFS_MAGIC, nil
}

// RaiseDescriptorLimit lifts the soft limit on open files to the hard one, and
// returns it. Go does as much for itself at start, but hands children the old
// limit unless the program has set one.
func RaiseDescriptorLimit() (uint64, error) {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return 0, fmt.Errorf("read the limit on open files: %w", err)
	}
	limit.Cur = limit.Max
	if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return 0, fmt.Errorf("raise the limit on open files to %d: %w", limit.Max, err)
	}
	return limit.Cur, nil
}
