package log

import (
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Waking a goroutine takes Go's scheduler three threads and, if the waker keeps its P, a pause of its own.
// That is a third of a lone client's round trip. So after a commit the committer first waits in the
// kernel, from where one call wakes its thread, and only then on its channel.

const (
	dozeTime = 10 * time.Millisecond
	// These are FUTEX_WAIT_PRIVATE and FUTEX_WAKE_PRIVATE.
	futexWait, futexWake = 128, 129
)

// A dozer is 1 while the committer may be waiting in the kernel.
type dozer struct{ atomic.Uint32 }

// doze returns once there is a request, after dozeTime, or sooner.
func (d *dozer) doze(requested chan struct{}) {
	d.Store(1)
	if len(requested) == 0 {
		timeout := unix.NsecToTimespec(int64(dozeTime))
		_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(d)), futexWait, 1, uintptr(unsafe.Pointer(&timeout)), 0, 0)
	}
	d.Store(0)
}

// rouse follows a request.
func (d *dozer) rouse() {
	if d.CompareAndSwap(1, 0) {
		_, _, _ = unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(d)), futexWake, 1)
	}
}
