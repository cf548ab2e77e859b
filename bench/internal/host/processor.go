//go:build linux

// Package host reads and sets what a measurement needs from Linux: processor
// clocks, affinity, limits and a description of the machine.
package host

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// ProcessorTime returns the processor time, user and system, that all threads
// of a process have used.
func ProcessorTime(pid int) (time.Duration, error) {
	// This is the identifier that clock_getcpuclockid(3) makes: the complement
	// of the pid, over three bits that choose the scheduler's nanosecond count.
	const schedulerClock = 2
	var now unix.Timespec
	if pid <= 0 || pid >= 1<<28 || unix.ClockGettime(int32(^pid<<3|schedulerClock), &now) != nil {
		return 0, fmt.Errorf("cannot read the processor time of pid %d: no such process", pid)
	}
	return time.Duration(now.Nano()), nil
}

// Ticks says how often the kernel's timer found a process in each mode, in hundredths of a second.
type Ticks struct{ User, System int64 }

// ProcessorTicks returns the ticks of all threads of a process.
func ProcessorTicks(pid int) (Ticks, error) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return Ticks{}, fmt.Errorf("read the processor time of pid %d: %w", pid, err)
	}
	// The fields are counted from the end of the program's name, which may hold anything.
	const userField, systemField = 11, 12
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= systemField {
		return Ticks{}, fmt.Errorf("read the processor time of pid %d: it has ended", pid)
	}
	user, userErr := strconv.ParseInt(fields[userField], 10, 64)
	system, systemErr := strconv.ParseInt(fields[systemField], 10, 64)
	return Ticks{User: user, System: system}, errors.Join(userErr, systemErr)
}

// Processors lists the processors on which the calling thread may run.
func Processors() ([]int, error) {
	var set unix.CPUSet
	if err := unix.SchedGetaffinity(0, &set); err != nil {
		return nil, fmt.Errorf("read processor affinity: %w", err)
	}
	var processors []int
	for processor := range int(unsafe.Sizeof(set)) * 8 {
		if set.IsSet(processor) {
			processors = append(processors, processor)
		}
	}
	return processors, nil
}

// PinThread confines the calling thread, and any process that it starts, to
// the given processors. The caller must be locked to its thread.
func PinThread(processors ...int) error { return pin(0, processors) }

// PinProcess confines every thread of this process to the given processors.
func PinProcess(processors ...int) error {
	// A thread not yet pinned can start another, so go on until a pass finds no new one.
	pinned := map[int]bool{}
	for before := -1; before != len(pinned); {
		before = len(pinned)
		tasks, err := os.ReadDir("/proc/self/task")
		if err != nil {
			return fmt.Errorf("list threads: %w", err)
		}
		for _, task := range tasks {
			thread, err := strconv.Atoi(task.Name())
			if err != nil || pinned[thread] {
				continue
			}
			if err := pin(thread, processors); err != nil && !errors.Is(err, unix.ESRCH) {
				return err
			}
			pinned[thread] = true
		}
	}
	return nil
}

func pin(thread int, processors []int) error {
	var set unix.CPUSet
	for _, processor := range processors {
		set.Set(processor)
	}
	if err := unix.SchedSetaffinity(thread, &set); err != nil {
		return fmt.Errorf("pin to processors %v: %w", processors, err)
	}
	return nil
}
