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

func TestProcessorTicksAgreeWithGetrusage(t *testing.T) {
	usage := func() Ticks {
		var usage unix.Rusage
		if err := unix.Getrusage(unix.RUSAGE_SELF, &usage); err != nil {
			t.Fatal(err)
		}
		return Ticks{User: usage.Utime.Nano() / 1e7, System: usage.Stime.Nano() / 1e7}
	}
	before := usage()
	for ; before.System < 2 || before.User == 0 || before.User == before.System; before = usage() {
		runtime.Gosched() // until the two cannot be mistaken for each other, or for another field
	}
	got, err := ProcessorTicks(os.Getpid())
	after := usage()
	if err != nil || got.User < before.User || got.User > after.User || got.System < before.System || got.System > after.System {
		t.Errorf("got %+v with error %v, want between %+v and %+v", got, err, before, after)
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
