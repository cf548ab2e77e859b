package log

import (
	"runtime"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Waking a goroutine takes Go's scheduler three threads and, if the waker keeps its P, a pause of its own.
// That is a third of a lone client's round trip. So after a commit the committer first waits in the
// kernel, from where one call wakes its thread, and only then on its channel.

const (
	// The runtime takes the P from a goroutine that has not yielded for twice dozeTime and is in a system
	// call, and then looks for more such every 20 µs.
	dozeTime = 5 * time.Millisecond
	// These are FUTEX_WAIT_PRIVATE and FUTEX_WAKE_PRIVATE.
	futexWait, futexWake = 128, 129
)

type dozer struct {
	// dozing is 1 while the committer may be waiting in the kernel.
	dozing    atomic.Uint32
	yieldedAt time.Time
}

// doze returns once there is a request, after dozeTime, or sooner.
func (d *dozer) doze(requested chan struct{}) {
	if now := time.Now(); now.Sub(d.yieldedAt) > dozeTime {
		d.yieldedAt = now
		runtime.Gosched()
	}
	d.dozing.Store(1)
	if len(requested) == 0 {
		timeout := unix.NsecToTimespec(int64(dozeTime))
		_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&d.dozing)), futexWait, 1, uintptr(unsafe.Pointer(&timeout)), 0, 0)
	}
	d.dozing.Store(0)
}

// rouse follows a request.
func (d *dozer) rouse() {
	if d.dozing.CompareAndSwap(1, 0) {
		_, _, _ = unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(&d.dozing)), futexWake, 1)
	}
}
