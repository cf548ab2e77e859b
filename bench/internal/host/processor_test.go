//go:build linux

package host

import (
	"os"
	"runtime"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

func TestProcessorTimeCountsAllThreadsInUserAndSystemMode(t *testing.T) {
	var usage unix.Rusage
	if err := unix.Getrusage(unix.RUSAGE_SELF, &usage); err != nil {
		t.Fatal(err)
	}
	earlier := time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	if got, err := ProcessorTime(os.Getpid()); err != nil || got < earlier {
		t.Errorf("got %v with error %v after getrusage had counted %v", got, err, earlier)
	}
}

func TestPinProcessReachesOtherThreads(t *testing.T) {
	usable, err := Processors()
	if err != nil {
		t.Fatal(err)
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer func() { _ = PinProcess(usable...) }()

	pinned := make(chan error)
	go func() { pinned <- PinProcess(usable[0]) }()
	if err := <-pinned; err != nil {
		t.Fatal(err)
	}
	if got, err := Processors(); err != nil || !slices.Equal(got, usable[:1]) {
		t.Errorf("this thread may use %v (error %v), want %v", got, err, usable[:1])
	}
}
